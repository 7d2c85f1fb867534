"""Heights on the Delaunay triangulation of the ground, without building it.

Only the triangle under each checkpoint is found. From a vast one around it, a point within the
circumcircle replaces a corner until none is left, which is what makes a triangle Delaunay's.
"""

from collections import defaultdict
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline, kernel
from terrasigma.lidar.blocks import CELL_METRES
from terrasigma.lidar.deliveries.footprints import grown
from terrasigma.lidar.positions.cells import ground_within
from terrasigma.lidar.positions.marks import FINE, Store

REACH_CELLS = 3
"""The triangulation is of the ground within this many cells of the checkpoint's."""
NEAR_CELLS = 2
"""A parcel answers for checkpoints this near to its own points. Its halo holds their reach."""
LONGEST_SIDE = NEAR_CELLS * CELL_METRES

FOUND = np.dtype([("z", "f8"), ("side", "f8"), ("gap", "f8")])
"""The ground's height, its triangle's longest side, and the distance to that triangle's nearest
corner. With no triangle, `gap` is to the nearest ground within reach."""

_VAST = 1e5
_MOST_SWAPS = 1000


def nothing_found(count: int) -> NDArray:
    return np.full(count, np.array((np.nan, np.nan, np.inf), FOUND))


def ground_under(store: Store, own_cells: NDArray[np.int64], xy: NDArray[np.float64]) -> NDArray:
    """A `FOUND` for each position in metres. `own_cells` are the grid's."""
    found = nothing_found(len(xy))
    if not len(own_cells):
        return found
    low, high = own_cells.min(axis=0) - NEAR_CELLS, own_cells.max(axis=0) + NEAR_CELLS
    boxed = (xy >= store.grid.corner(low)) & (xy < store.grid.corner(high + 1))
    rows, by_cell = np.flatnonzero(boxed.all(axis=1)), defaultdict(list)
    for row, cell in zip(rows, store.grid.cell_at(xy[rows]).tolist(), strict=True):
        by_cell[tuple(cell)].append(row)
    for cell, own in by_cell.items():
        if np.abs(own_cells - cell).max(axis=1).min() <= NEAR_CELLS:
            found[own] = _in_cell(store, np.array(cell), xy[own])
    return found


def _in_cell(store: Store, cell: NDArray[np.int64], xy: NDArray[np.float64]) -> list[tuple]:
    origin = store.grid.corner(cell)

    @lru_cache(4)
    def ground(*box: int) -> NDArray[np.float64]:
        xyz = ground_within(store, cell + box[:2], cell + box[2:], origin)
        return xyz[xyz[:, 0].argsort()]

    def find(x: float, y: float) -> tuple[float, float, float]:
        box = np.zeros(4, int)
        while True:
            z, side, gap, *circle = _triangle(ground(*box.tolist()), x, y)
            needed = grown(box, 1) if np.isnan(z) else np.array(circle) // CELL_METRES
            needed = needed.clip(-REACH_CELLS, REACH_CELLS).astype(int)
            wider = np.r_[np.minimum(box, needed)[:2], np.maximum(box, needed)[2:]]
            if (wider == box).all():
                return z, side, gap
            box = wider

    return [find(x, y) for x, y in (xy - origin).tolist()]


@inline
def _weights(corners: NDArray[np.float64], x: float, y: float) -> tuple[float, float, float]:
    """Barycentric."""
    ax, ay, bx = corners[0, 0] - x, corners[0, 1] - y, corners[1, 0] - x
    by, cx, cy = corners[1, 1] - y, corners[2, 0] - x, corners[2, 1] - y
    a, b, c = bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx
    return a / (a + b + c), b / (a + b + c), c / (a + b + c)


@inline
def _centre(corners: NDArray[np.float64]) -> tuple[float, float]:
    """Of the circumcircle, from the first corner."""
    bx, by = corners[1, 0] - corners[0, 0], corners[1, 1] - corners[0, 1]
    cx, cy = corners[2, 0] - corners[0, 0], corners[2, 1] - corners[0, 1]
    b, c, twice = bx * bx + by * by, cx * cx + cy * cy, 2 * (bx * cy - by * cx)
    return (cy * b - by * c) / twice, (bx * c - cx * b) / twice


@kernel
def _triangle(ground: NDArray[np.float64], x: float, y: float) -> tuple[float, ...]:
    """A `FOUND`, and then the bounds of the circumcircle. `ground` is sorted by x. Points with
    one x and y count as one, at their mean height."""
    # Their angles are odd ones, so that no side runs along a row of a grid.
    corners = np.array([[0.9, 0.31, np.nan], [-0.83, 0.57, np.nan], [-0.13, -0.97, np.nan]]) * _VAST
    first = last = np.searchsorted(ground[:, 0], x)
    # Far less than a file's step, and enough to move a checkpoint off a corner or a side.
    nudge_x, nudge_y = 0.8e-7, 0.59e-7
    half_width, nearest = 0.5, np.inf
    for _ in range(_MOST_SWAPS):
        while first > 0 and ground[first - 1, 0] > x - half_width:
            first -= 1
        while last < len(ground) and ground[last, 0] < x + half_width:
            last += 1
        east, north = _centre(corners)
        radius, deepest, best = np.hypot(east, north), -1, np.inf
        for i in range(first, last):
            dx, dy = ground[i, 0] - x - corners[0, 0], ground[i, 1] - y - corners[0, 1]
            away = (ground[i, 0] - x) ** 2 + (ground[i, 1] - y) ** 2
            nearest = min(nearest, away)
            inside = 2 * (dx * east + dy * north) - dx * dx - dy * dy > 1e-10 * radius
            if inside and (away < best or (away == best and ground[i, 1] < ground[deepest, 1])):
                deepest, best = i, away
        east, north = east + corners[0, 0], north + corners[0, 1]
        if deepest < 0:
            if abs(east) + radius < half_width or last - first == len(ground):
                break
            half_width *= 2
            continue
        new_x, new_y = ground[deepest, 0] - x, ground[deepest, 1] - y
        here, new = _weights(corners, nudge_x, nudge_y), _weights(corners, new_x, new_y)
        leaving, least = 0, np.inf
        for k in range(3):
            if new[k] > 0 and here[k] / new[k] < least:
                leaving, least = k, here[k] / new[k]
        # The newest corner goes first: the others may be vast, and would cost precision.
        for axis in range(3):
            corners[leaving, axis] = corners[0, axis]
        corners[0, 0], corners[0, 1], corners[0, 2] = new_x, new_y, ground[deepest, 2]

    z, side, gap, weights = 0.0, 0.0, np.inf, _weights(corners, 0.0, 0.0)
    for k in range(3):
        if np.isnan(corners[k, 2]):
            # A vast corner has no weight if the checkpoint is on the very edge of the ground.
            z += np.nan if weights[k] * _VAST > 100 * FINE else 0.0
            continue
        total, count = 0.0, 0
        for i in range(first, last):
            apart = abs(ground[i, 0] - x - corners[k, 0]) + abs(ground[i, 1] - y - corners[k, 1])
            if apart < 8 * FINE:
                total, count = total + ground[i, 2], count + 1
        z += weights[k] * total / count
        gap, other = min(gap, np.hypot(corners[k, 0], corners[k, 1])), corners[k - 1]
        if not np.isnan(other[2]):
            side = max(side, np.hypot(corners[k, 0] - other[0], corners[k, 1] - other[1]))
    if np.isnan(z):
        side, gap = np.nan, np.sqrt(nearest)
    east, north = x + east, y + north
    return z, side, gap, east - radius, north - radius, east + radius, north + radius
