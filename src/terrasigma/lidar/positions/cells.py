"""A parcel's points, in whole cells of the block engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.ticks import TICK, Cloud
from terrasigma.lidar.blocks import (
    CELL_BITS,
    CELL_METRES,
    TAG_BITS,
    Chunk,
    batched_runs,
    runs_of,
    unpack,
)
from terrasigma.lidar.positions.marks import FINE, GROUND, Store

IN_CELL = (1 << CELL_BITS) - 1
"""Masks a stored x or y to its ticks from the cell's corner."""
_MOST_POINTS, _MOST_CELLS = 1 << 18, 1 << 10


@dataclass(frozen=True, eq=False)
class Cells:
    places: NDArray[np.int64]
    """Counted from the world's origin: (n, 2)."""
    bounds: NDArray[np.int64]
    """Where each cell's points start, and the last one's end."""
    cloud: Cloud
    marks: NDArray


def owned_batches(store: Store, own: Sequence[Chunk]) -> Iterator[NDArray[np.int64]]:
    """Runs, in batches that part no cell. Of the parcels that have points in a cell, the one with
    its lowest point owns it."""
    mine = set(own)
    others = [chunk for chunk in store.grid.chunks if chunk not in mine]
    ours, theirs = runs_of(own), runs_of(others)
    lost = [
        key
        for key in np.intersect1d(ours[0], theirs[0]).tolist()
        if _lowest(store, theirs[:, theirs[0] == key]) < _lowest(store, ours[:, ours[0] == key])
    ]
    runs = np.hstack([ours, theirs])
    runs = runs[:, np.isin(runs[0], np.setdiff1d(ours[0], lost))]
    runs = runs[:, np.lexsort(runs[1::-1])]
    _, firsts, cell = np.unique(runs[0], return_index=True, return_inverse=True)
    before = (runs[2].cumsum() - runs[2])[firsts]
    batch = (before // _MOST_POINTS + np.arange(len(firsts)) // _MOST_CELLS)[cell]
    if runs.size:
        yield from np.split(runs, np.flatnonzero(np.diff(batch)) + 1, axis=1)


def read_cells(store: Store, runs: NDArray[np.int64]) -> Cells:
    """`runs` are sorted by cell."""
    keys, firsts = np.unique(runs[0], return_index=True)
    places = (store.grid.corner(unpack(keys)) // CELL_METRES).astype(np.int64)
    joined = [run for batch in batched_runs(runs[1], runs[2]) for run in batch]
    bounds = np.r_[0, runs[2].cumsum()][np.r_[firsts, runs.shape[1]]]
    return Cells(places, bounds, store.grid.points.read(joined), store.marks.read(joined))


def ground_within(
    store: Store, low: NDArray[np.int64], high: NDArray[np.int64], origin: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The ground of a rectangle of the grid's cells, in metres, with x and y from `origin`."""
    if not (runs := store.grid.runs_within(low, high)).size:
        return np.empty((0, 3))
    cells = read_cells(store, runs)
    rows = np.flatnonzero(cells.marks["kind"] == GROUND)
    ticks = cells.cloud[rows, :3] & np.array([IN_CELL, IN_CELL, -1])
    xyz = ticks * TICK + cells.marks["fine"][rows] * FINE
    xyz[:, :2] += (cells.places * CELL_METRES - origin)[
        cells.bounds.searchsorted(rows, "right") - 1
    ]
    xyz[:, 2] += store.grid.zero_height
    return xyz


def _lowest(store: Store, runs: NDArray[np.int64]) -> int:
    """A rank by x, y, z and tag. Two tiles' points that agree in all four are copies."""
    cloud = store.grid.points.read(runs[1:].T.tolist()).astype(np.int64)
    across = (cloud[:, 0] & IN_CELL) << CELL_BITS | cloud[:, 1] & IN_CELL
    x_and_y = int(across.min())
    _, _, z, tag = cloud[across == x_and_y].T
    return (x_and_y << 48) + int(((z << TAG_BITS) + tag % (1 << TAG_BITS)).min())
