"""Compress points to LAZ, with the chunks of several files sharing the cores."""

import io
import struct
from collections import defaultdict
from typing import BinaryIO

import lazrs
import numpy as np

_VARIABLE_CHUNKS = b"\xff" * 4
_BATCH_POINTS = 1_000_000


class Compressor:
    """For one thread. It holds on to the records that it is given, until it has a batch."""

    def __init__(self) -> None:
        self._waiting: dict[bytes, list[tuple[LazStream, np.ndarray]]] = defaultdict(list)
        self._n_points = 0

    def add(self, stream: LazStream, chunk: np.ndarray) -> None:
        self._waiting[stream.record].append((stream, chunk))
        self._n_points += len(chunk)
        if self._n_points >= _BATCH_POINTS:
            self.flush()

    def flush(self) -> None:
        waiting, self._waiting, self._n_points = self._waiting, defaultdict(list), 0
        for record, chunks in waiting.items():
            # A chunk's bytes do not depend on how its file says where chunks end.
            vlr, packed = lazrs.LazVlr(record[:12] + _VARIABLE_CHUNKS + record[16:]), io.BytesIO()
            codec = lazrs.ParLasZipCompressor(packed, vlr)
            codec.compress_chunks([chunk.reshape(-1).data for _, chunk in chunks])
            codec.done()
            packed.seek(0)
            table = lazrs.read_chunk_table(packed, vlr)
            for (stream, _), (count, size) in zip(chunks, table, strict=True):
                stream.compressed.append((count, packed.read(size)))


class LazStream:
    """The points of one file, from its present position on."""

    def __init__(self, file: BinaryIO, record: bytes, compressor: Compressor) -> None:
        self.record = record
        self.compressed: list[tuple[int, bytes]] = []
        self._file, self._compressor, self._vlr = file, compressor, lazrs.LazVlr(record)
        self._start, self._table = file.tell(), list[tuple[int, int]]()
        self._rest = np.empty((0, self._vlr.item_size()), np.uint8)
        file.write(bytes(8))

    def append(self, records: np.ndarray, is_last: bool) -> None:
        size = self._vlr.chunk_size()
        records = np.concatenate([self._rest, records]) if len(self._rest) else records
        stop = len(records) if is_last else len(records) // size * size
        for first in range(0, stop, size):
            self._compressor.add(self, records[first : first + size])
        self._rest = records[stop:].copy()
        self._write()

    def finish(self) -> None:
        self.append(self._rest[:0], is_last=True)
        self._compressor.flush()
        self._write()
        lazrs.write_chunk_table(table := io.BytesIO(), self._table, self._vlr)
        table_start = self._file.tell()
        self._file.write(table.getvalue())
        self._file.seek(self._start)
        self._file.write(struct.pack("<q", table_start))

    def _write(self) -> None:
        for count, data in self.compressed:
            self._file.write(data)
            self._table.append((count, len(data)))
        self.compressed.clear()
