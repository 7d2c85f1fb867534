"""From a reader's rows to a LAS file. They wait in scratch until their ranges are known."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyproj

from terrasigma.errors import InputError
from terrasigma.io.copc_crs import as_wkt
from terrasigma.io.crs import DEGREE, unit_named
from terrasigma.io.foreign.attributes import Attributes
from terrasigma.io.foreign.cloud import Cloud, rows_per_chunk
from terrasigma.io.foreign.names import AXES, meanings, other_unit
from terrasigma.io.foreign.precision import Precision
from terrasigma.io.las_header import MOST_FIELDS, check_limit
from terrasigma.io.new_cloud import Chunk, CloudFormat, write_chunks
from terrasigma.io.scratch import Column


def write_las(cloud: Cloud, target: Path, name: str, units: str | None) -> tuple[str, ...]:
    columns = cloud.dtype.names or ()
    check_limit(name, len(columns), MOST_FIELDS)
    standard = meanings(columns)
    if missing := [axis for axis in AXES if axis not in standard]:
        raise InputError(f"{name} has no {missing[0]} coordinate; export it with x, y and z")
    axes = [standard[axis] for axis in AXES]
    if not units:
        _check_headed_units(axes, name)
    precision, attributes = Precision(), Attributes(cloud.dtype, standard)

    def coordinates(rows: np.ndarray) -> np.ndarray:
        return np.array([rows[axis] for axis in axes], np.float64).T

    with Column(cloud.dtype, target.parent) as kept:
        n_read = 0
        for rows in cloud.chunks:
            n_read += len(rows)
            placed = np.logical_and.reduce([np.isfinite(rows[axis]) for axis in axes])
            if len(rows := rows if placed.all() else rows[placed]):
                precision.add(coordinates(rows))
                attributes.add(rows)
                kept.append(rows)
        notes = cloud.notes
        if dropped := n_read - kept.n_rows:
            notes.append(f"{dropped:,} of {n_read:,} points have no position and are left out")
        crs = _parse_crs(cloud.crs, notes)
        in_degrees = (
            unit_named(units.split(",")[0]) == DEGREE if units else bool(crs and crs.is_geographic)
        )
        scales, offsets = precision.choose(name, in_degrees, cloud.dtype[axes[0]], notes)
        extras = attributes.settle(notes)

        def chunks() -> Iterator[Chunk]:
            size = rows_per_chunk(cloud.dtype)
            for start in range(0, kept.n_rows, size):
                rows = kept.read([(start, min(size, kept.n_rows - start))])
                yield coordinates(rows), attributes.fields(rows)

        wkt = as_wkt(crs) if crs else ""
        form = CloudFormat(scales, offsets, wkt, attributes.has_colour, extras)
        write_chunks(target, form, chunks())
    return tuple(notes)


def _check_headed_units(axes: list[str], name: str) -> None:
    """The converted file has no CRS, so only `--units` keeps these from being taken as metres."""
    for axis in axes:
        if unit := other_unit(axis):
            is_foot = unit == "us-ft"
            said = "feet, and no CRS says which" if is_foot else unit
            alone = "ft or us-ft" if is_foot else unit
            example = alone if axis == axes[0] else f"with both units, such as m,{unit}"
            raise InputError(f"{name} gives {axis!r} in {said}; pass --units {example}")


def _parse_crs(statement: str, notes: list[str]) -> pyproj.CRS | None:
    try:
        return pyproj.CRS.from_user_input(statement) if statement else None
    except pyproj.exceptions.CRSError:
        notes.append(f"the CRS {statement[:60]!r} is not understood; it is ignored")
        return None
