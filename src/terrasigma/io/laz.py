"""LAZ through lazrs, with the checks that lazrs leaves to its caller."""

import io
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import lazrs
import numpy as np

from terrasigma.compiled.workers import available_cores
from terrasigma.errors import InputError
from terrasigma.io.las_header import STANDARD_LENGTHS, damaged, wrong_count
from terrasigma.io.locations import Location

_UNCHUNKED, _CHUNKED, _LAYERED = 1, 2, 3
_ITEMS_START = 34
_WAVEPACKET13, _BYTE14 = 9, 14
_LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}
_NEWEST_ITEM_VERSION = 3
_BATCH = 50_000
_UNWRITTEN = 0xA5
_HOLE = "a stretch of them is all zeros"
_BRIEF = (
    lazrs.SELECTIVE_DECOMPRESS_Z
    | lazrs.SELECTIVE_DECOMPRESS_INTENSITY
    | lazrs.SELECTIVE_DECOMPRESS_FLAGS
    | lazrs.SELECTIVE_DECOMPRESS_CLASSIFICATION
    | lazrs.SELECTIVE_DECOMPRESS_POINT_SOURCE_ID
    | lazrs.SELECTIVE_DECOMPRESS_GPS_TIME
    | lazrs.SELECTIVE_DECOMPRESS_ALL_EXTRA_BYTES
)

Chunk = tuple[int, bytes]
"""A number of points, and their compressed bytes."""


class CodecError(OSError):
    """lazrs failed or panicked."""


@contextmanager
def codec_errors() -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A Rust panic is a BaseException whose class cannot be imported.
        if isinstance(error, lazrs.LazrsError) or type(error).__name__ == "PanicException":
            raise CodecError(" ".join(str(error).split())) from error
        raise


def compression_record(point_format: int, record_length: int) -> bytes:
    """The data of the LASzip VLR for new points."""
    extra = record_length - STANDARD_LENGTHS[point_format]
    record = bytearray(lazrs.LazVlr.new_for_compression(point_format, extra).record_data())
    items = _items(record)
    # lazrs labels these version 2, which does not exist and which LASzip refuses.
    items[items[:, 0] == _WAVEPACKET13, 2] = 1
    return bytes(record)


@dataclass(frozen=True, eq=False)
class LazPoints:
    """Compressed points that were found to match their header."""

    record: bytes
    rows: np.ndarray
    """Where each chunk starts and the last one ends, in points."""
    offsets: np.ndarray
    """The same, in bytes of the file."""
    is_counted: bool = True
    """False if only decoding the last chunk can show whether it ends where the header says."""

    @property
    def is_chunked(self) -> bool:
        return self.record[0] != _UNCHUNKED

    def decompressor(self, file: BinaryIO, brief: bool) -> Callable[[np.ndarray], None]:
        """A function that fills a flat byte array with the next points of `file`."""
        # The parallel reader allocates a whole nominal chunk, which a lone one may set to billions.
        kind = lazrs.ParLasZipDecompressor if len(self.rows) > 2 else lazrs.LasZipDecompressor
        watched = _Watched(file, self)
        decoder = kind(watched, self.record, _selection(brief))

        def fill(flat: np.ndarray) -> None:
            decoder.decompress_many(flat)
            if watched.has_hole:
                raise CodecError(_HOLE)

        return fill

    def has_hole(self, data: bytes) -> bool:
        """A download that stops leaves zeros, from which layers decode as if nothing were wrong."""
        return self.record[0] == _LAYERED and self._shortest_hole in data

    @cached_property
    def _shortest_hole(self) -> bytes:
        """Far more zeros than a constant field, or the sizes of empty layers, can give."""
        most_points = int(np.diff(self.rows).max(initial=0))
        return bytes(max(4096, most_points // 16, 8 * lazrs.LazVlr(self.record).item_size()))

    def spans(self, file: BinaryIO, spans: Sequence[range], brief: bool) -> list[np.ndarray]:
        """The records of each span. Only the chunks that hold them are decoded, in parallel."""
        firsts = self.rows.searchsorted([span.start for span in spans], "right") - 1
        stops = self.rows.searchsorted([span.stop for span in spans])
        chosen = np.unique(np.concatenate(list(map(np.arange, firsts, stops, strict=True))))
        counts = np.diff(self.rows)[chosen]
        records = decode(self.record, self.chunks(file, chosen.tolist()), brief)
        shifts = (counts.cumsum() - counts)[chosen.searchsorted(firsts)] - self.rows[firsts]
        return [records[s.start + k : s.stop + k] for s, k in zip(spans, shifts, strict=True)]

    def chunks(self, file: BinaryIO, numbers: Iterable[int]) -> list[Chunk]:
        found = []
        for k in numbers:
            size = int(self.offsets[k + 1]) - file.seek(int(self.offsets[k]))
            if len(data := file.read(size)) < size:
                raise CodecError("the file ends within a chunk")
            if self.has_hole(data):
                raise CodecError(_HOLE)
            found.append((int(self.rows[k + 1] - self.rows[k]), data))
        return found


class _Watched:
    """A file for lazrs, which looks at the compressed points as they pass."""

    def __init__(self, file: BinaryIO, points: LazPoints) -> None:
        self._file, self._points = file, points
        self.seek, self.has_hole = file.seek, False

    def read(self, size: int) -> bytes:
        left = max(int(self._points.offsets[-1]) - self._file.tell(), 0)
        data = self._file.read(size)
        self.has_hole |= self._points.has_hole(data[:left])
        return data


def decode(record: bytes, chunks: Sequence[Chunk], brief: bool) -> np.ndarray:
    """In parallel. The chunks may come from several files, if their `record` is the same."""
    records = _room(record, chunks)
    _decode_into(records, record, chunks, brief)
    return records


def decode_last(record: bytes, chunks: Sequence[Chunk]) -> Iterator[np.ndarray]:
    """The records of chunks that store no count, if they are as many as promised.

    The decoder that can show its bytes to be used up takes one core. The parallel one is asked for
    too many points instead, and must fail at the first of those.
    """
    # The first failure keeps further chunks from starting, so each core gets one.
    step = available_cores()
    for first in range(0, len(chunks), step):
        longer = [(count + 2, data) for count, data in chunks[first : first + step]]
        (records := _room(record, longer)).fill(_UNWRITTEN)
        with suppress(CodecError), codec_errors():
            _decode_into(records, record, longer, brief=False)
        parts = np.split(records, np.cumsum([count for count, _ in longer[:-1]], dtype=int))
        for own, (_, data) in zip(parts, longer, strict=True):
            promised, partly, beyond = own[-3:] == _UNWRITTEN
            is_proven = not promised[-1] and partly[-1] and beyond.all()
            yield own[:-2] if is_proven else _decode_exactly(record, len(own) - 2, data)


def _decode_exactly(record: bytes, count: int, data: bytes) -> np.ndarray:
    decoder = lazrs.LasZipDecompressor(io.BytesIO(data), _unchunked(record))
    decoder.decompress_many((records := _room(record, [(count, data)])).reshape(-1))
    if not _is_used_up(decoder):
        raise CodecError("bytes are left after the last point")
    return records


def _room(record: bytes, chunks: Sequence[Chunk]) -> np.ndarray:
    n_points = sum(count for count, _ in chunks)
    return np.empty((n_points, lazrs.LazVlr(record).item_size()), np.uint8)


def _decode_into(records: np.ndarray, record: bytes, chunks: Sequence[Chunk], brief: bool) -> None:
    table = [(count, len(data)) for count, data in chunks]
    data = b"".join(data for _, data in chunks)
    lazrs.decompress_points_with_chunk_table(
        data, record, records.reshape(-1), table, _selection(brief)
    )


def _selection(brief: bool) -> lazrs.DecompressionSelection:
    return lazrs.DecompressionSelection(_BRIEF if brief else lazrs.SELECTIVE_DECOMPRESS_ALL)


def check_points(
    file: BinaryIO,
    path: Location,
    record: bytes,
    span: range,
    record_length: int,
    promised: int,
    quick: bool,
) -> LazPoints:
    """Raise unless the bytes in `span` hold exactly the promised number of points.

    A `quick` check decodes nothing in a file that seems whole, so it may leave it uncounted.
    """
    vlr, is_counted = _parse_record(path, record, record_length), True
    if not promised and len(span) < 8 + record_length:
        return LazPoints(record, np.zeros(1, int), np.array([span.start]))
    file.seek(span.start)
    if record[0] == _UNCHUNKED:
        chunks = [(promised, len(span))]
        held = _count_pointwise(file.read(len(span)), record, promised)
    else:
        try:
            chunks = _chunk_table(file, vlr, span)
        except CodecError:
            held = _count_without_table(file, record, span, promised)
            if held < promised:
                raise wrong_count(path, promised, held) from None
            raise damaged(
                path,
                f"its header promises {promised:,} points and it holds {held:,}, "
                "but its LAZ chunk table is cut off or unreadable",
            ) from None
        if quick and record[0] == _CHUNKED and not vlr.uses_variable_size_chunks():
            is_counted = not (0 < promised <= _BATCH * len(chunks)) or (
                -(-promised // vlr.chunk_size()) != len(chunks)
            )
        held = promised
        if is_counted:
            held = _count_with_table(file, record, span.start + 8, chunks, promised)
    if held != promised:
        raise wrong_count(path, promised, held)
    rows, offsets = np.cumsum([(0, span.start + 8 * (record[0] != _UNCHUNKED)), *chunks], axis=0).T
    return LazPoints(record, rows.clip(max=promised), offsets, is_counted)


def _items(record: bytes | bytearray) -> np.ndarray:
    """Rows of type, size and version."""
    count = int.from_bytes(record[_ITEMS_START - 2 : _ITEMS_START], "little")
    return np.frombuffer(record, "<u2", 3 * count, _ITEMS_START).reshape(-1, 3)


def _parse_record(path: Location, record: bytes, record_length: int) -> lazrs.LazVlr:
    try:
        vlr = lazrs.LazVlr(record)
    except lazrs.LazrsError as error:
        raise damaged(path, f"its LASzip record is missing or unreadable ({error})") from error
    items = _items(record)
    if record[0] not in (_UNCHUNKED, _CHUNKED, _LAYERED) or items[:, 1].sum() != record_length:
        raise damaged(path, "its LASzip record does not match its point format")
    if (version := items[:, 2].max()) > _NEWEST_ITEM_VERSION:
        raise InputError(
            f"{path} uses LASzip item version {version}, which lazrs cannot read; "
            "decompress it to LAS with a current laszip"
        )
    return vlr


def _chunk_table(file: BinaryIO, vlr: lazrs.LazVlr, span: range) -> list[tuple[int, int]]:
    """The points and bytes of each chunk. With fixed-size chunks the last count is nominal."""
    start = int.from_bytes(file.read(8), "little", signed=True)
    if start == -1:  # A writer that cannot seek puts the position last.
        file.seek(-8, io.SEEK_END)
        start = int.from_bytes(file.read(8), "little", signed=True)
    if not span.start + 8 <= start <= span.stop - 8:
        raise CodecError("no chunk table")
    file.seek(start)
    version, count = struct.unpack("<II", file.read(8))
    # lazrs allocates for any count, and a failed allocation ends the process.
    if version != 0 or count > len(span) // 4:
        raise CodecError("not a chunk table")
    file.seek(span.start)
    with codec_errors():
        chunks = lazrs.read_chunk_table(file, vlr)
    if span.start + 8 + sum(size for _, size in chunks) > start:
        raise CodecError("chunks overrun their table")
    # Some writers end with an empty chunk.
    while chunks and chunks[-1][1] < vlr.item_size():
        chunks.pop()
    return chunks


def _count_with_table(
    file: BinaryIO, record: bytes, start: int, chunks: list[tuple[int, int]], promised: int
) -> int:
    if not chunks or lazrs.LazVlr(record).uses_variable_size_chunks():
        return sum(count for count, _ in chunks)
    before = sum(count for count, _ in chunks[:-1])
    file.seek(start + sum(size for _, size in chunks[:-1]))
    nominal, size = chunks[-1]
    if record[0] == _LAYERED:
        return before + _count_layered(file, record, file.tell() + size)
    return before + min(nominal, _count_pointwise(file.read(size), record, promised - before))


def _count_without_table(file: BinaryIO, record: bytes, span: range, promised: int) -> int:
    file.seek(span.start + 8)
    if record[0] == _LAYERED:
        return _count_layered(file, record, span.stop)
    data = file.read(max(len(span) - 8, 0))
    # lazrs does not start without a table: lend it an empty one, then take that away.
    end = 8 + len(data)
    stream = io.BytesIO(struct.pack("<q", end) + data + bytes(8))
    return _decodable(stream, record, promised, end)


def _count_layered(file: BinaryIO, record: bytes, end: int) -> int:
    """Add up the whole chunks before `end`. Each states its count after a first, raw point."""
    items = _items(record).tolist()
    layers = sum(size if kind == _BYTE14 else _LAYERS.get(kind, 0) for kind, size, _ in items)
    head = struct.Struct(f"<{sum(size for _, size, _ in items)}xI{layers}I")
    held = 0
    while file.tell() + head.size <= end:
        count, *sizes = head.unpack(file.read(head.size))
        if file.seek(sum(sizes), io.SEEK_CUR) <= end:
            held += count
    return held


def _count_pointwise(chunk: bytes, record: bytes, expected: int) -> int:
    """Count a chunk that stores no count: the true one uses up its bytes exactly."""
    record = _unchunked(record)
    length = lazrs.LazVlr(record).item_size()
    with suppress(CodecError):
        with codec_errors():
            decoder = lazrs.LasZipDecompressor(io.BytesIO(chunk), record)
            for done in range(0, expected, _BATCH):
                decoder.decompress_many(bytearray(min(_BATCH, expected - done) * length))
        if _is_used_up(decoder):
            return expected
    return _decodable(io.BytesIO(chunk), record, 2**32, len(chunk))


def _unchunked(record: bytes) -> bytes:
    return struct.pack("<H10sI", _UNCHUNKED, record[2:12], 2**32 - 2) + record[16:]


def _is_used_up(decoder: lazrs.LasZipDecompressor) -> bool:
    try:
        decoder.read_raw_bytes_into(bytearray(1))
    except OSError, lazrs.LazrsError:
        return True
    return False


def _decodable(stream: io.BytesIO, record: bytes, limit: int, end: int) -> int:
    """How many points decode before byte `end`. Slow, and only for damaged files."""
    count = 0
    point = bytearray(lazrs.LazVlr(record).item_size())
    with suppress(CodecError), codec_errors():
        decoder = lazrs.LasZipDecompressor(stream, record)
        stream.truncate(end)
        while count < limit:
            decoder.decompress_many(point)
            count += 1
    return count
