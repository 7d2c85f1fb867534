"""Read LAS and LAZ files as raw point records."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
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

_LONGEST_PADDING = 65_536


@dataclass(frozen=True)
class Layout:
    """Where a family of point formats keeps its returns, flags and class."""

    return_bits: int
    class_byte: int
    max_class: int
    synthetic_bit: int
    withheld_bit: int
    overlap_bit: int = 0


RETURNS_BYTE, FLAGS_BYTE = 14, 15
LEGACY = Layout(return_bits=3, class_byte=15, max_class=31, synthetic_bit=0x20, withheld_bit=0x80)
EXTENDED = Layout(
    return_bits=4, class_byte=16, max_class=255, synthetic_bit=1, withheld_bit=4, overlap_bit=8
)


class Tile:
    """A checked LAS or LAZ file. It holds no points and no open handle; see `open_tile`.

    `mins` and `maxs` are the header's, so they can be stale. `notes` lists tolerated defects.
    """

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path = path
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

        size = os.fstat(file.fileno()).st_size
        end = min((evlr.start for evlr in self.header.evlrs), default=size)
        self._span = range(int(fields["points_start"]), end)
        self._laz = None
        notes = []
        if fields["point_format"] & COMPRESSED_BIT:
            record = b"".join(self.header.payloads(file, LASZIP)[:1])
            self._laz = laz.check_points(
                file, path, record, self._span, self.record_length, self.point_count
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

    def chunks(self, size: int = 1_000_000) -> Generator["Points", None, None]:
        """Every point in order, at most `size` at a time, each chunk in memory of its own."""
        if size < 1:
            raise ValueError(f"a chunk holds at least one point, not {size}")
        if not self.point_count:
            return
        with reading(self.path) as file:
            file.seek(self._span.start)
            decompress = self._laz.decompressor(file) if self._laz else None
            for done in range(0, self.point_count, size):
                count = min(size, self.point_count - done)
                if decompress:
                    decompress(flat := np.empty(count * self.record_length, np.uint8))
                    yield self.points(flat)
                else:
                    yield self._read_uncompressed(file, range(done, done + count))

    def spans(self, spans: Sequence[range], *, brief: bool = False) -> list["Points"]:
        """The points of each range of rows, without reading the rest of the file.

        `brief` is quicker, but only the fields that `Points` names are then to be trusted.
        """
        if not all(0 <= s.start < s.stop <= self.point_count and s.step == 1 for s in spans):
            raise ValueError(f"spans must be runs of the {self.point_count:,} rows, not {spans}")
        with reading(self.path) as file:
            if self._laz and spans:
                return list(map(self.points, self._laz.spans(file, spans, brief)))
            return [self._read_uncompressed(file, span) for span in spans]

    def points(self, records: np.ndarray) -> "Points":
        """Wrap raw records of this tile, as bytes in rows or flat."""
        rows = np.ascontiguousarray(records).view(np.uint8).reshape(-1, self.record_length)
        return Points(self, rows)

    def payloads(self, key: Key) -> list[bytes]:
        """The data of every VLR and EVLR with this user and record id."""
        with reading(self.path) as file:
            return self.header.payloads(file, key)

    @cached_property
    def has_several_channels(self) -> bool:
        """Whether points come from more than one scanner channel. Reads the whole file."""
        if self.layout is LEGACY:
            return False
        channels = (np.unique(points.records[:, FLAGS_BYTE] & 0x30) for points in self.chunks())
        return len(set().union(*channels)) > 1

    def _read_uncompressed(self, file: BinaryIO, rows: range) -> "Points":
        file.seek(self._span.start + rows.start * self.record_length)
        flat = np.empty(len(rows) * self.record_length, np.uint8)
        if (read := file.readinto(flat)) < flat.size:  # type: ignore[attr-defined]
            raise wrong_count(self.path, self.point_count, rows.start + read // self.record_length)
        return self.points(flat)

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

    def field(self, name: str) -> np.ndarray:
        """An extra dimension, with its scale and offset applied."""
        tile = self.tile
        if name not in tile.field_names:
            raise InputError(
                f"{tile.path} has no field {name!r}; "
                f"its extra fields are: {', '.join(tile.field_names) or 'none'}"
            )
        return tile.extra_fields[tile.field_names.index(name)].values(self.records)


def open_tile(path: str | Path) -> Tile:
    """Check a file's header, records and point count; raise InputError if it cannot be used."""
    path = Path(path)
    with reading(path) as file:
        return Tile(path, file)


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    """Open an input, and turn failures to read or decompress it into InputError."""
    try:
        with path.open("rb") as file, laz.codec_errors():
            yield file
    except laz.CodecError as error:
        raise damaged(path, f"its points cannot be decompressed ({error})") from error
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist; check the path") from error
    except OSError as error:
        raise InputError(
            f"{path} cannot be read ({error.strerror}); give a readable LAS or LAZ file"
        ) from error
