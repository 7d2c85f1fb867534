"""A tile's two audit fields in a small file of their own, and laid over the delivered points.

After `_HEAD` comes the zlib of each span of rows, and last where each starts and the final one
ends, in uint64. A span holds two uint32 counts; that many levels of `label_error`, in float16; the
place and then the float16 of that many unusual suggestions; and a byte a point, its level.
"""

import os
import struct
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.errors import InputError, OutputError
from terrasigma.io.extra_bytes import describe_floats, parse_fields
from terrasigma.io.las import Points, Tile, reading
from terrasigma.io.outputs import whole_file, writing

LABEL_ERROR, SUGGESTED_CLASS = "label_error", "suggested_class"
FIELDS = {
    LABEL_ERROR: "Probability the class is wrong",
    SUGGESTED_CLASS: "The likeliest class",
}

_MAGIC, _HEAD = b"tsSc", struct.Struct("<4sIQ")
"""Then the rows in a span, and in the tile."""
_SPAN_POINTS = 50_000
_COUNTS = struct.Struct("<II")
_BITS_BEYOND_HALF = 13
"""A float32 that is exact in float16 ends in this many zeros."""
_FIELD_BYTES = 4 * len(FIELDS)
_SPARSE_STEPS = 128
"""Few enough for a byte, and each is exact in float16."""


def scores_name(name: str) -> str:
    """Within an audit's folder, for the tile of this name."""
    return f"scores/{name}.scores"


class ScoresWriter:
    """Takes the points of a tile in order."""

    notes: tuple[str, ...] = ()

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._offsets = file, [file.tell()]
        self._codes, self._fields = np.empty(_SPAN_POINTS, np.uint8), _blank(_SPAN_POINTS)
        self.n_points = 0

    def write(self, points: Points, codes: NDArray[np.uint8], fields: NDArray[np.float32]) -> None:
        """`codes` are the delivered ones, and `fields` has a column for each of `FIELDS`."""
        if codes.shape != (len(points),) or fields.shape != (len(points), len(FIELDS)):
            raise ValueError(f"{len(points)} points cannot take {codes.shape} and {fields.shape}")
        while len(codes):
            at = self.n_points % _SPAN_POINTS
            count = min(len(codes), _SPAN_POINTS - at)
            self._codes[at : at + count], codes = codes[:count], codes[count:]
            self._fields[at : at + count], fields = fields[:count], fields[count:]
            self.n_points += count
            if at + count == _SPAN_POINTS:
                self._flush(_SPAN_POINTS)

    def finish(self) -> None:
        if rest := self.n_points % _SPAN_POINTS:
            self._flush(rest)
        self._file.write(np.array(self._offsets, "<u8").tobytes())

    def _flush(self, count: int) -> None:
        self._file.write(_encode(self._codes[:count], self._fields[:count]))
        self._offsets.append(self._file.tell())


@contextmanager
def write_scores(tile: Tile, path: Path) -> Iterator[ScoresWriter]:
    """Every point must be written, in order. Nothing appears at `path` otherwise."""
    with writing(path):
        path.parent.mkdir(exist_ok=True)
    with whole_file(path) as partial, partial.open("wb") as file:
        file.write(_HEAD.pack(_MAGIC, _SPAN_POINTS, tile.point_count))
        yield (writer := ScoresWriter(file))
        if writer.n_points != tile.point_count:
            raise OutputError(
                f"{path} was given {writer.n_points:,} of {tile.point_count:,} points; not written"
            )
        writer.finish()


def write_sparse_scores(
    path: Path, n_points: int, rows: NDArray[np.int64], fields: NDArray[np.float32]
) -> None:
    """Only these rising `rows` are assessed. `fields` has a column for each of `FIELDS`."""
    levels = np.r_[np.nan, np.arange(_SPARSE_STEPS + 1) / _SPARSE_STEPS]
    spans = []
    for first in range(0, n_points, _SPAN_POINTS):
        count = min(_SPAN_POINTS, n_points - first)
        own = slice(*rows.searchsorted([first, first + count]))
        if own.start == own.stop:
            spans.append(_unassessed_span(count))
        else:
            places, chosen = (rows[own] - first).astype("<u2"), np.zeros(count, np.uint8)
            chosen[places] = 1 + np.rint(fields[own, 0] * _SPARSE_STEPS)
            spans.append(_pack(levels, places, fields[own, 1], chosen))
    offsets = np.cumsum([_HEAD.size, *map(len, spans)]).astype("<u8")
    head = _HEAD.pack(_MAGIC, _SPAN_POINTS, n_points)
    path.write_bytes(b"".join([head, *spans, offsets.tobytes()]))


def is_scores(content: bytes) -> bool:
    return content.startswith(_MAGIC)


@lru_cache(2)
def _unassessed_span(count: int) -> bytes:
    nothing = np.empty(0, "<u2")
    return _pack(np.array([np.nan]), nothing, nothing, np.zeros(count, np.uint8))


class ScoredTile(Tile):
    """Reads as the audited copy would: each delivered record, and then `FIELDS`."""

    def __init__(self, delivered: Tile, scores: Path, command: str = "audit") -> None:
        vars(self).update(vars(delivered))
        self._delivered, self._scores, self._command = delivered, scores, command
        self.record_length = delivered.record_length + _FIELD_BYTES
        added, _ = parse_fields(
            [describe_floats(FIELDS)], delivered.record_length, self.record_length
        )
        kept = (field for field in delivered.extra_fields if field.name.casefold() not in FIELDS)
        self.extra_fields = (*kept, *added)
        self.field_names = tuple(field.name for field in self.extra_fields)
        with self._reading() as file:
            magic, self._span_points, count = _HEAD.unpack(file.read(_HEAD.size))
            if magic != _MAGIC or count != self.point_count or not self._span_points:
                raise ValueError(f"it does not score the points of {self.path}")
            file.seek(-8 * (1 + -(-count // self._span_points)), os.SEEK_END)
            self._offsets = np.frombuffer(file.read(), "<u8").tolist()

    def chunks(self, size: int = 1_000_000, *, brief: bool = False) -> Generator[Points]:
        for number, points in enumerate(self._delivered.chunks(size, brief=brief)):
            yield self._scored(points, number * size)

    def spans(self, spans: Sequence[range], *, brief: bool = False) -> list[Points]:
        delivered = self._delivered.spans(spans, brief=brief)
        return [self._scored(p, span.start) for p, span in zip(delivered, spans, strict=True)]

    def _scored(self, points: Points, first_row: int) -> Points:
        size, stop = self._span_points, first_row + len(points)
        fields, codes = _blank(len(points)), points.classification
        with self._reading() as file:
            for number in range(first_row // size, -(-stop // size)):
                file.seek(self._offsets[number])
                packed = file.read(self._offsets[number + 1] - self._offsets[number])
                start = max(number * size, first_row)
                part = slice(start - first_row, (number + 1) * size - first_row)
                _decode(packed, start - number * size, codes[part], fields[part])
        return self.points(np.hstack([points.records, fields.view(np.uint8)]))

    @contextmanager
    def _reading(self) -> Iterator[BinaryIO]:
        with reading(self._scores) as file:
            try:
                yield file
            except (ValueError, IndexError, OSError, struct.error, zlib.error) as error:
                raise InputError(
                    f"{self._scores} is damaged ({error}); run `{self._command} --overwrite` again"
                ) from error


def _blank(count: int) -> NDArray[np.float32]:
    return np.empty((count, len(FIELDS)), "<f4")


@kernel
def _split(codes: NDArray[np.uint8], fields: NDArray[np.float32]) -> tuple[NDArray, ...]:
    """The first row at each level, the rows with unusual suggestions, and each row's level."""
    bits, level_of = fields.view(np.uint32), np.zeros(1 << (32 - _BITS_BEYOND_HALF), np.uint16)
    firsts, unusual = np.empty(len(codes), np.uint16), np.empty(len(codes), np.uint16)
    chosen, n_levels, n_unusual = np.empty(len(codes), np.uint8), 0, 0
    for i in range(len(codes)):
        key = bits[i, 0] >> _BITS_BEYOND_HALF
        if not level_of[key]:
            firsts[n_levels] = i
            n_levels += 1
            level_of[key] = n_levels
        chosen[i] = level_of[key] - 1
        if not (np.isnan(fields[i, 1]) if np.isnan(fields[i, 0]) else fields[i, 1] == codes[i]):
            unusual[n_unusual] = i
            n_unusual += 1
    return firsts[:n_levels], unusual[:n_unusual], chosen


def _encode(codes: NDArray[np.uint8], fields: NDArray[np.float32]) -> bytes:
    firsts, places, chosen = _split(codes, fields)
    if len(firsts) > 256:
        raise ValueError(f"label_error takes at most 256 values, not {len(firsts)}")
    return _pack(fields[firsts, 0], places, fields[places, 1], chosen)


def _pack(levels: NDArray, places: NDArray, suggested: NDArray, chosen: NDArray) -> bytes:
    parts = levels.astype("<f2"), places, suggested.astype("<f2"), chosen
    # Searching for repeats would take three times as long, and these bytes have few.
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    plain = _COUNTS.pack(len(levels), len(places)) + b"".join(part.tobytes() for part in parts)
    return packer.compress(plain) + packer.flush()


def _decode(packed: bytes, skip: int, codes: NDArray[np.uint8], fields: NDArray) -> None:
    """Fill `fields` from a span's rows after the first `skip`."""
    plain = zlib.decompress(packed)
    n_levels, n_places = _COUNTS.unpack_from(plain)
    halves = np.frombuffer(plain, "<f2", n_levels + 2 * n_places, _COUNTS.size)
    levels, places, suggested = np.split(halves, [n_levels, n_levels + n_places])
    chosen = np.frombuffer(plain, np.uint8, len(codes), _COUNTS.size + halves.nbytes + skip)
    fields[:, 0] = label_error = levels.astype(np.float32).take(chosen)
    # The usual suggestion is the delivered code, or NaN where a point is not assessed.
    fields[:, 1] = codes + 0 * label_error
    rows = places.view("<u2").astype(np.intp) - skip
    within = (rows >= 0) & (rows < len(codes))
    fields[rows[within], 1] = suggested[within]
