"""Read LAS and LAZ files as raw point records."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO

import numpy as np

from terrasigma.errors import InputError
from terrasigma.io import laz
from terrasigma.io.extra_bytes import parse_fields
from terrasigma.io.las_header import (
    COMPRESSED_BIT,
    EXTRA_BYTES,
    LASZIP,
    STANDARD_LENGTHS,
    Header,
    Key,
    damaged,
    promised_points,
    read_header,
    wrong_count,
)
from terrasigma.io.locations import Location, locate

_LONGEST_PADDING = 65_536
_HOLE_POINTS = 8
_UNTIMED_FORMATS = (0, 2)


@dataclass(frozen=True)
class Layout:
    """Where a family of point formats keeps its returns, flags and class."""

    return_bits: int
    class_byte: int
    max_class: int
    synthetic_bit: int
    withheld_bit: int
    source_byte: int
    """Where the point source id starts. Any GPS time follows it."""
    overlap_bit: int = 0


RETURNS_BYTE, FLAGS_BYTE = 14, 15
LEGACY = Layout(
    return_bits=3,
    class_byte=15,
    max_class=31,
    synthetic_bit=0x20,
    withheld_bit=0x80,
    source_byte=18,
)
EXTENDED = Layout(
    return_bits=4,
    class_byte=16,
    max_class=255,
    synthetic_bit=1,
    withheld_bit=4,
    source_byte=20,
    overlap_bit=8,
)


class Tile:
    """A checked LAS or LAZ file. It holds no points and no open handle; see `open_tile`.

    `mins` and `maxs` are the header's, so they can be stale. `notes` lists tolerated defects.
    Messages call it `path`. Its bytes are at `stored`, which for another format is a conversion.
    """

    def __init__(self, path: Location, stored: Location, file: BinaryIO, quick: bool) -> None:
        self.path, self.stored = path, stored
        self.header: Header = read_header(file, path)
        fields = self.header.fields
        self.version = "{}.{}".format(*fields["version"])
        self.point_count = promised_points(fields)
        self.point_format = int(fields["point_format"]) & 0x3F
        self.record_length = int(fields["record_length"])
        self.layout = LEGACY if self.point_format < 6 else EXTENDED
        self.max_class = self.layout.max_class
        self.scales: np.ndarray = fields["scales"].copy()
        self.offsets: np.ndarray = fields["offsets"].copy()
        self.mins: np.ndarray = fields["max_and_min"][:, 1].copy()
        self.maxs: np.ndarray = fields["max_and_min"][:, 0].copy()

        size = file.seek(0, os.SEEK_END)
        end = min((evlr.start for evlr in self.header.evlrs), default=size)
        self._span = range(int(fields["points_start"]), end)
        self._laz = None
        notes = []
        if fields["point_format"] & COMPRESSED_BIT:
            record = b"".join(self.header.payloads(file, LASZIP)[:1])
            self._laz = laz.check_points(
                file, path, record, self._span, self.record_length, self.point_count, quick
            )
        else:
            notes += self._check_uncompressed(file)
        self._check_evlrs(size)

        self.extra_fields, field_notes = parse_fields(
            self.header.payloads(file, EXTRA_BYTES),
            STANDARD_LENGTHS[self.point_format],
            self.record_length,
        )
        self.field_names = tuple(field.name for field in self.extra_fields)
        self.notes = (*notes, *field_notes)

    def reading(self) -> AbstractContextManager[BinaryIO]:
        return reading(self.stored, self.path)

    def chunks(self, size: int = 1_000_000, *, brief: bool = False) -> Generator[Points]:
        """Every point in order, at most `size` at a time, each chunk in memory of its own.

        `brief` is quicker, but only the fields that `Points` names are then to be trusted.
        """
        if size < 1:
            raise ValueError(f"a chunk holds at least one point, not {size}")
        if not self.point_count:
            return
        if self._laz and not self._laz.is_counted:
            open_tile(self.path, self.stored)
        with self.reading() as file:
            file.seek(self._span.start)
            decompress = self._laz.decompressor(file, brief) if self._laz else None
            for done in range(0, self.point_count, size):
                count = min(size, self.point_count - done)
                if decompress:
                    decompress(flat := np.empty(count * self.record_length, np.uint8))
                    yield self.points(flat)
                else:
                    yield self._read_uncompressed(file, range(done, done + count))

    def spans(self, spans: Sequence[range], *, brief: bool = False) -> list[Points]:
        """The points of each range of rows, without reading the rest of the file."""
        if not all(0 <= s.start < s.stop <= self.point_count and s.step == 1 for s in spans):
            raise ValueError(f"spans must be runs of the {self.point_count:,} rows, not {spans}")
        with self.reading() as file:
            if self._laz and spans:
                return list(map(self.points, self._laz.spans(file, spans, brief)))
            return [self._read_uncompressed(file, span) for span in spans]

    def points(self, records: np.ndarray) -> Points:
        """Wrap raw records of this tile, as bytes in rows or flat."""
        rows = np.ascontiguousarray(records).view(np.uint8).reshape(-1, self.record_length)
        return Points(self, rows)

    def payloads(self, key: Key) -> list[bytes]:
        """The data of every VLR and EVLR with this user and record id."""
        if all(evlr.key != key for evlr in self.header.evlrs):
            return [vlr.data for vlr in self.header.vlrs if vlr.key == key]
        with self.reading() as file:
            return self.header.payloads(file, key)

    @cached_property
    def has_several_channels(self) -> bool:
        """Whether points come from more than one scanner channel. Reads the whole file."""
        if self.layout is LEGACY:
            return False
        channels = (np.unique(points.records[:, FLAGS_BYTE] & 0x30) for points in self.chunks())
        return len(set().union(*channels)) > 1

    def _read_uncompressed(self, file: BinaryIO, rows: range) -> Points:
        file.seek(self._span.start + rows.start * self.record_length)
        flat = np.empty(len(rows) * self.record_length, np.uint8)
        if (read := file.readinto(flat)) < flat.size:  # type: ignore[attr-defined]
            raise wrong_count(self.path, self.point_count, rows.start + read // self.record_length)
        self._check_no_hole(points := self.points(flat), rows.start)
        return points

    def _check_no_hole(self, points: Points, first_row: int) -> None:
        """A download that stops leaves zeros, which would pass for points at the offset."""
        runs = points.records[: len(points) // _HOLE_POINTS * _HOLE_POINTS]
        runs = runs.reshape(-1, _HOLE_POINTS * self.record_length)
        unnumbered = np.flatnonzero(runs[:, RETURNS_BYTE] == 0)
        if not len(unnumbered):
            return
        # Without return numbers, a record of zeros may be a real point.
        fields = self.header.fields
        numbered = fields["count_by_return"].sum(), fields["legacy_count_by_return"].sum()
        if self.point_count not in numbered:
            return
        holes = unnumbered[~runs.any(axis=1)[unnumbered]]
        # Some writers count every point as a first return, and number none. A hole has two ends.
        is_miscounted = len(unnumbered) == len(runs) > len(holes) + 2
        if len(holes) and not is_miscounted:
            row = first_row + _HOLE_POINTS * holes[0] + 1
            raise damaged(self.path, f"it holds only zeros around point {row:,}")

    def _check_uncompressed(self, file: BinaryIO) -> list[str]:
        held = len(self._span) // self.record_length
        spare = len(self._span) - self.point_count * self.record_length
        if held < self.point_count:
            raise wrong_count(self.path, self.point_count, held)
        # With EVLRs unaccounted for, the spare bytes may be theirs; that is reported next.
        if held > self.point_count and not self._lost_evlrs():
            file.seek(self._span.stop - spare)
            if spare > _LONGEST_PADDING or any(file.read(spare)):
                raise wrong_count(self.path, self.point_count, held)
        return [f"{spare:,} bytes of padding after the points are ignored"] if spare else []

    def _lost_evlrs(self) -> int:
        found = sum(evlr.counted for evlr in self.header.evlrs)
        return int(self.header.fields["evlr_count"]) - found

    def _check_evlrs(self, size: int) -> None:
        if self._lost_evlrs() or any(evlr.end > size for evlr in self.header.evlrs):
            raise damaged(
                self.path,
                f"it holds all {self.point_count:,} points, but the records that follow them "
                "(EVLRs) are cut off or miscounted",
            )


@dataclass(frozen=True, eq=False)
class Points:
    """Consecutive records of a tile: C-contiguous uint8, shape (n, record_length)."""

    tile: Tile
    records: np.ndarray

    def __len__(self) -> int:
        return len(self.records)

    @property
    def integer_xyz(self) -> np.ndarray:
        return self.records[:, :12].view("<i4")

    @property
    def intensity(self) -> np.ndarray:
        return self.records[:, 12:14].view("<u2")[:, 0]

    @property
    def classification(self) -> np.ndarray:
        return self.records[:, self.tile.layout.class_byte] & self.tile.max_class

    @property
    def return_number(self) -> np.ndarray:
        return self.records[:, RETURNS_BYTE] & (2**self.tile.layout.return_bits - 1)

    @property
    def number_of_returns(self) -> np.ndarray:
        bits = self.tile.layout.return_bits
        return (self.records[:, RETURNS_BYTE] >> bits) & (2**bits - 1)

    @property
    def withheld(self) -> np.ndarray:
        return (self.records[:, FLAGS_BYTE] & self.tile.layout.withheld_bit) != 0

    @property
    def synthetic(self) -> np.ndarray:
        return (self.records[:, FLAGS_BYTE] & self.tile.layout.synthetic_bit) != 0

    @property
    def overlap(self) -> np.ndarray:
        return (self.records[:, FLAGS_BYTE] & self.tile.layout.overlap_bit) != 0

    @property
    def point_source_id(self) -> np.ndarray:
        first = self.tile.layout.source_byte
        return self.records[:, first : first + 2].view("<u2")[:, 0]

    @property
    def gps_time(self) -> np.ndarray:
        """NaN in the point formats that have none."""
        if self.tile.point_format in _UNTIMED_FORMATS:
            return np.full(len(self), np.nan)
        first = self.tile.layout.source_byte + 2
        return self.records[:, first : first + 8].view("<f8")[:, 0]

    def field(self, name: str) -> np.ndarray:
        """An extra dimension, with its scale and offset applied."""
        tile = self.tile
        if name not in tile.field_names:
            raise InputError(
                f"{tile.path} has no field {name!r}; "
                f"its extra fields are: {', '.join(tile.field_names) or 'none'}"
            )
        return tile.extra_fields[tile.field_names.index(name)].values(self.records)


def open_tile(path: str | Location, stored: Location | None = None, *, quick: bool = False) -> Tile:
    """Check a file's header, records and point count; raise InputError if it cannot be used.

    `quick` leaves any check that needs decoding until the points are read.
    """
    path = locate(path)
    stored = (stored or path).absolute()
    with reading(stored, path) as file:
        return Tile(path, stored, file, quick)


def read_together(tiles: Sequence[Tile], *, brief: bool = False) -> list[Points]:
    """All the points of some small tiles. Alone, one of a single LAZ chunk would use one core.

    An InputError may not name the tile that caused it.
    """
    parts: list[list[np.ndarray]] = [[] for _ in tiles]
    # By LASzip record: those of each tile's chunks that are counted, and those that are not.
    waiting: dict[bytes, tuple[list[tuple[int, laz.Chunk]], ...]] = defaultdict(lambda: ([], []))
    for k, tile in enumerate(tiles):
        packed = tile._laz
        if not (packed and packed.is_chunked and tile.point_count):
            parts[k] = [points.records for points in tile.chunks(max(tile.point_count, 1))]
            continue
        with tile.reading() as file:
            *whole, last = packed.chunks(file, range(len(packed.rows) - 1))
        waiting[packed.record][0].extend((k, chunk) for chunk in whole)
        waiting[packed.record][not packed.is_counted].append((k, last))
    for record, (counted, uncounted) in waiting.items():
        with input_errors(tiles[0].path):
            stops = np.cumsum([count for _, (count, _) in counted], dtype=int)
            decoded = np.split(laz.decode(record, [c for _, c in counted], brief), stops)[:-1]
            decoded += laz.decode_last(record, [chunk for _, chunk in uncounted])
        for (k, _), records in zip(counted + uncounted, decoded, strict=True):
            parts[k].append(records)
    return [
        tile.points(own[0] if len(own) == 1 else np.concatenate(own or [np.empty(0, np.uint8)]))
        for tile, own in zip(tiles, parts, strict=True)
    ]


def file_sha256(path: Location) -> str:
    with reading(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


@contextmanager
def reading(path: Location, name: Location | None = None) -> Iterator[BinaryIO]:
    """Open an input, and turn failures to read or decompress it into InputError."""
    with input_errors(name or path), path.open("rb") as file:
        yield file


@contextmanager
def input_errors(path: Location | str) -> Iterator[None]:
    try:
        with laz.codec_errors():
            yield
    except laz.CodecError as error:
        raise damaged(path, f"its points cannot be decompressed ({error})") from error
    except FileNotFoundError as error:
        remedy = (
            "check the URL, and that its server answers" if "://" in str(path) else "check the path"
        )
        raise InputError(f"{path} does not exist; {remedy}") from error
    except OSError as error:
        raise InputError(
            f"{path} cannot be read ({error.strerror}); give a readable file"
        ) from error
