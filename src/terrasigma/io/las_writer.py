"""Write LAS and LAZ: a tile again, with new classes and fields."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from terrasigma.errors import InputError, OutputError
from terrasigma.io import laz
from terrasigma.io.census import Census
from terrasigma.io.extra_bytes import describe_floats, describe_gap
from terrasigma.io.las import Points, Tile, open_tile, reading
from terrasigma.io.las_header import (
    COMPRESSED_BIT,
    EXTRA_BYTES,
    LASZIP,
    STANDARD_LENGTHS,
    Evlr,
    Header,
    Key,
    Vlr,
)
from terrasigma.io.laz_writer import Compressor, LazStream
from terrasigma.io.locations import Location, locate
from terrasigma.io.outputs import BeforeRename, is_temporary, temporary_file, whole_file

_LARGEST_VLR = 65_535
_COPY_BYTES = 1 << 24
_SPATIAL_INDEX = ("LAStools", 30)

Append = Callable[[np.ndarray], object]


@dataclass(frozen=True)
class _RowPlan:
    """An output record: the runs of input bytes that are kept, then the new floats."""

    kept: list[range]
    field_count: int
    descriptors: bytes
    notes: tuple[str, ...]

    @property
    def record_length(self) -> int:
        return sum(map(len, self.kept)) + 4 * self.field_count


class TileWriter:
    """Takes the points of a tile in order. `notes` names fields that are replaced or left out."""

    def __init__(self, tile: Tile, path: Location, plan: _RowPlan, append: Append) -> None:
        self._tile, self._path, self._plan, self._append = tile, path, plan, append
        self.notes = plan.notes

    def write(self, points: Points, classification: np.ndarray, values: np.ndarray) -> None:
        """Append `points` with these classes (n,) and field values (n, len(fields))."""
        count, tile, plan = len(points), self._tile, self._plan
        if classification.shape != (count,) or values.shape != (count, plan.field_count):
            raise ValueError(
                f"{count} points with {plan.field_count} fields cannot take classes of shape "
                f"{classification.shape} and values of shape {values.shape}"
            )
        _check_range(self._path, "class", classification, tile.max_class, tile.point_format)
        rows = np.empty((count, plan.record_length), np.uint8)
        at = 0
        for run in plan.kept:
            _copy_columns(points.records[:, run.start : run.stop], rows, at)
            at += len(run)
        _copy_columns(np.ascontiguousarray(values, "<f4").view(np.uint8), rows, at)
        column = rows[:, tile.layout.class_byte]
        column[:] = (column & (255 - tile.max_class)) | classification
        self._append(rows.reshape(-1))


def check_tile_output(tile: Tile, path: str | Location) -> None:
    """Refuse a name under which `tile` cannot be written faithfully."""
    path = locate(path)
    if is_copc(path):
        from terrasigma.io.copc import check_copc

        check_copc(tile, path)
    # lazrs 0.8 reads such files correctly, but garbles their waveform fields on compressing.
    elif _is_laz(path) and tile.point_format in (9, 10) and tile.has_several_channels:
        raise OutputError(
            f"{path} cannot be compressed without damaging its waveform fields, because "
            f"{tile.path} mixes scanner channels; name the output .las"
        )


@contextmanager
def rewrite_tile(
    tile: Tile,
    path: str | Location,
    fields: Mapping[str, str],
    stale: Collection[str] = (),
    *,
    excerpt: bool = False,
    before_rename: BeforeRename | None = None,
    compressor: Compressor | None = None,
) -> Iterator[TileWriter]:
    """Copy `tile` to `path` with new classes and float32 `fields` (name -> description).

    Fields named in `stale` describe the old classes, and are left out. Unless the copy is an
    `excerpt`, every point must be written, in order. Nothing appears at `path` otherwise.
    """
    path = locate(path)
    check_tile_output(tile, path)
    plan = _plan_rows(tile, fields, stale)
    header = _without(tile.header, lambda key: key == LASZIP or key[0] == "copc")
    if fields or plan.record_length != tile.record_length:
        header = _with_descriptors(header, plan.descriptors)
    if excerpt:
        header = _without(header, lambda key: key == _SPATIAL_INDEX)
    count = None if excerpt else tile.point_count
    layout = header, plan.record_length, count, tile.stored
    if not is_copc(path):
        with las_file(path, *layout, before_rename, compressor) as append:
            yield TileWriter(tile, path, plan, append)
        return
    from terrasigma.io.copc import write_copc

    with whole_file(path, before_rename) as partial, temporary_file(path) as plain:
        with las_file(plain, *layout) as append:
            yield (writer := TileWriter(tile, path, plan, append))
        writer.notes += write_copc(open_tile(tile.path, plain), partial)


def is_copc(path: Location) -> bool:
    return path.name.lower().endswith(".copc.laz")


def _is_laz(path: Location) -> bool:
    name = path.name.lower()
    if is_copc(path):
        raise OutputError(f"{path} would be plain LAZ, not COPC; leave .copc out of its name")
    if not (name.endswith((".las", ".laz")) or is_temporary(path)):
        raise OutputError(f"{path} is not a lidar file name; end it in .las or .laz")
    return name.endswith(".laz")


def _check_range(
    path: Location, what: str, values: np.ndarray, most: int, point_format: int
) -> None:
    for value in (values.min(initial=0), values.max(initial=0)):
        if not 0 <= value <= most:
            upgrade = (
                ", or convert the input to point format 6 or later" if point_format < 6 else ""
            )
            raise OutputError(
                f"{path} cannot hold {what} {value}: point format {point_format} allows 0 to "
                f"{most}; use codes in that range{upgrade}"
            )


def _plan_rows(tile: Tile, fields: Mapping[str, str], stale: Collection[str]) -> _RowPlan:
    standard = STANDARD_LENGTHS[tile.point_format]
    described = tile.extra_fields[-1].end if tile.extra_fields else standard
    gap = describe_gap(described, tile.record_length, tile.field_names)
    ours = {name.casefold() for name in fields}
    kept, descriptors, notes = [range(standard)], b"", []
    for field in (*tile.extra_fields, *gap):
        if field.name.casefold() in stale and field.name.casefold() not in ours:
            notes.append(f"the field {field.name!r} described the old classes, so it is left out")
        elif field.name.casefold() not in ours:
            start = kept.pop().start if kept[-1].stop == field.start else field.start
            kept.append(range(start, field.end))
            descriptors += field.descriptor
        elif field.name not in fields or field.element != (np.dtype("<f4"), 1):
            notes.append(f"the existing field {field.name!r} is replaced by a float32 field")
    return _RowPlan(kept, len(fields), descriptors + describe_floats(fields), tuple(notes))


def _copy_columns(source: np.ndarray, rows: np.ndarray, at: int) -> None:
    # As one opaque item a row, NumPy copies in a single loop instead of one loop a row.
    if width := source.shape[1]:
        rows[:, at : at + width].view(f"V{width}")[:] = source.view(f"V{width}")


def _without(header: Header, is_dropped: Callable[[Key], bool]) -> Header:
    return replace(
        header,
        vlrs=tuple(vlr for vlr in header.vlrs if not is_dropped(vlr.key)),
        evlrs=tuple(evlr for evlr in header.evlrs if not is_dropped(evlr.key)),
    )


def _with_descriptors(header: Header, descriptors: bytes) -> Header:
    """Leave one extra-bytes VLR, where the first was."""
    vlrs = [*header.vlrs, Vlr.new(EXTRA_BYTES, b"", "Extra bytes")]
    at = [vlr.key for vlr in vlrs].index(EXTRA_BYTES)
    only = (replace(vlrs[at], data=descriptors),) if descriptors else ()
    rest = _without(header, lambda key: key == EXTRA_BYTES)
    return replace(rest, vlrs=(*rest.vlrs[:at], *only, *rest.vlrs[at:]))


@contextmanager
def las_file(
    path: Location,
    header: Header,
    record_length: int,
    count: int | None,
    evlr_source: Location,
    before_rename: BeforeRename | None = None,
    compressor: Compressor | None = None,
) -> Iterator[Append]:
    """Yield a function that takes over flat record bytes; then finish, check and rename the file.

    Without a `count`, the header's counts and bounds are taken from the records.
    """
    compress = _is_laz(path)
    fields = header.fields
    point_format = int(fields["point_format"]) & 0x3F
    if max([record_length, *(len(vlr.data) for vlr in header.vlrs)]) > _LARGEST_VLR:
        raise OutputError(f"{path} would have more fields than LAS can describe; remove some")
    record = laz.compression_record(point_format, record_length)
    vlrs = [*header.vlrs, Vlr.new(LASZIP, record, "lazrs")] if compress else header.vlrs
    before_points = b"".join(map(bytes, vlrs)) + header.padding
    fields["point_format"] = point_format | COMPRESSED_BIT * compress
    fields["record_length"], fields["point_count"] = record_length, count or 0
    fields["vlr_count"], fields["points_start"] = len(vlrs), len(header.raw) + len(before_points)

    written, census = 0, Census(point_format)
    with whole_file(path, before_rename) as partial, laz.codec_errors():
        with partial.open("wb") as file:
            file.write(header.raw + before_points)
            stream = LazStream(file, record, compressor or Compressor()) if compress else None

            def append(flat: np.ndarray) -> None:
                nonlocal written
                records = flat.reshape(-1, record_length)
                written += len(records)
                if stream:
                    stream.append(records, is_last=written == count)
                else:
                    file.write(flat.data)
                if count is None:
                    census.add(records)

            yield append
            if count is None:
                census.describe(fields)
            elif written != count:
                raise OutputError(f"{path} was given {written:,} of {count:,} points; not written")
            if stream:
                stream.finish()
            append_evlrs(file, header.evlrs, evlr_source, fields)
            file.seek(0)
            file.write(header.patched(fields))
        read_back(partial)


def read_back(written: Path) -> None:
    try:
        open_tile(written, quick=True)
    except InputError as error:
        raise OutputError(f"{written} did not read back as written; check the disk") from error


def append_evlrs(
    file: BinaryIO, evlrs: tuple[Evlr, ...], source: Location, fields: np.void
) -> None:
    """Copy the records to the end of `file`, and point the header's fields at them."""
    end = file.seek(0, 2)
    fields["evlr_count"] = sum(evlr.counted for evlr in evlrs)
    fields["evlr_start"] = end if fields["evlr_count"] else 0
    waveform_start = int(fields["waveform_start"])
    for evlr in evlrs:
        if evlr.start == waveform_start:
            fields["waveform_start"] = file.tell()
        for at in range(evlr.start, evlr.end, _COPY_BYTES):
            with reading(source) as original:
                original.seek(at)
                data = original.read(min(_COPY_BYTES, evlr.end - at))
            file.write(data)
