"""Points on their way into the block engine, from a tile or from arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from terrasigma.errors import InputError
from terrasigma.geometry.ticks import return_tags
from terrasigma.io.las import Points, Tile
from terrasigma.io.units import Units, resolve_units

CHUNK_POINTS = 1_000_000
"""A whole number of LAZ's usual 50,000-point chunks, and within the engine's limit."""


@dataclass(frozen=True)
class Measured:
    """One chunk of points, in metres."""

    xyz: NDArray[np.float64]
    tags: NDArray[np.uint8]
    usable: NDArray[np.bool_]
    """Withheld points count as deleted and synthetic ones were never measured: neither is used."""
    codes: NDArray
    """The classes; or records of whatever else an operation needs of each point."""


def from_records(points: Points, units: Units) -> Measured:
    return Measured(
        units.to_metres(points),
        return_tags(points.return_number, points.number_of_returns),
        ~(points.withheld | points.synthetic),
        points.classification,
    )


def from_tile(tile: Tile, units: Units | None = None) -> Iterator[Measured]:
    resolved = units or resolve_units(tile)
    return (from_records(points, resolved) for points in tile.chunks(CHUNK_POINTS))


def from_arrays(
    xyz: ArrayLike,
    return_number: ArrayLike | None = None,
    number_of_returns: ArrayLike | None = None,
    codes: ArrayLike | None = None,
) -> Iterator[Measured]:
    xyz = np.asarray(xyz)
    if xyz.ndim != 2 or xyz.shape[1] != 3 or xyz.dtype.kind not in "fiu":
        raise InputError(f"xyz must be numbers of shape (n, 3), not {xyz.dtype} {xyz.shape}")
    if (return_number is None) != (number_of_returns is None):
        raise InputError("give both return_number and number_of_returns, or neither")
    columns = [
        np.zeros(len(xyz), np.uint8) if values is None else np.asarray(values, np.uint8)
        for values in (return_number, number_of_returns, codes)
    ]
    if any(column.shape != (len(xyz),) for column in columns):
        raise InputError(f"each of the {len(xyz):,} points needs one return number and count")
    for start in range(0, len(xyz), CHUNK_POINTS):
        part = np.ascontiguousarray(xyz[start : start + CHUNK_POINTS], np.float64)
        numbers, counts, labels = (column[start : start + CHUNK_POINTS] for column in columns)
        yield Measured(part, return_tags(numbers, counts), np.ones(len(part), bool), labels)
