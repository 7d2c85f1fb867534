"""A plane for each strip on each smooth square, and the pairs of planes where strips overlap.

Squares are 1, 2, 4 or 8 m wide and anchored to the world. In each cell a strip takes the smallest
size that it samples well, and two strips are compared at the larger of their sizes.
"""

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline, kernel
from terrasigma.geometry.ticks import METRE_BITS, MULTIPLE_RETURNS, TICK, Cloud, scrambled
from terrasigma.lidar.blocks import CELL_METRES
from terrasigma.lidar.positions.cells import IN_CELL, Cells
from terrasigma.lidar.positions.marks import GROUND, NOISE, VEGETATION, WATER

GENTLE = np.tan(np.radians(10))

PATCH = np.dtype(
    [
        *[("first", "i8"), ("second", "i8"), ("lot", "i8"), ("x", "f8"), ("y", "f8")],
        *[(name, "f4") for name in ("area", "dz", "east", "north", "scatter", "freedom")],
        *[("points", "f4"), ("is_sloped", "?"), ("is_open", "?")],
    ]
)
"""A square, as two strips see it; or as one does, which is then both `first` and `second`.

`dz` is the second's height above the first's, `east` and `north` the gradient, and `scatter` the
larger standard deviation about a plane. `lot` is a hash of the square, for drawing samples. One
that is not open has vegetation, water or multiple returns too, which are left out unless ground."""

_N_SIZES = 4
_ENOUGH, _LEAST = 10, 6
# As shares of a square's side. Points all over it spread by 0.29.
_LEAST_SPREAD, _MOST_APART = 0.14, 0.25
_STEEPEST, _ROUGHEST = np.tan(np.radians(60)), 0.5
# A strip is compared with this many of the others on one square.
_MOST_OTHERS = 15
# A slope is real if it is this many times its standard error.
_CLEAR = 5
_N, _X, _Y, _Z, _XX, _XY, _YY, _XZ, _YZ, _ZZ, _ROUGH = range(11)
_PLANE = np.dtype(
    [
        *[(name, "i8") for name in ("square", "lot", "strip", "size", "own_size", "count")],
        *[(name, "f8") for name in ("x", "y", "z", "east", "north", "scatter", "doubt")],
        ("is_open", "?"),
    ]
)


def patches_of(cells: Cells, strips: NDArray[np.int64], labels: NDArray[np.int64]) -> NDArray:
    """`strips` gives each point's place among the `labels`, which rise."""
    planes = np.empty(len(strips) // _LEAST * _N_SIZES, _PLANE)
    kinds = np.ascontiguousarray(cells.marks["kind"])
    count = _fit(cells.cloud, kinds, strips, len(labels), cells.bounds, cells.places, planes)
    planes = planes[:count].take(np.lexsort((planes["strip"][:count], planes["square"][:count])))
    square, size, own_size = (np.array(planes[name]) for name in ("square", "size", "own_size"))
    pairs = [np.tile(np.flatnonzero(size == own_size), (2, 1))]
    for lag in range(1, _MOST_OTHERS + 1):
        if not len(a := np.flatnonzero(square[lag:] == square[:-lag])):
            break
        a = a[size[a] == np.maximum(own_size[a], own_size[a + lag])]
        pairs.append(np.array([a, a + lag]))
    first, second = np.hstack(pairs)
    return _compared(planes.take(first), planes.take(second), labels)


def _compared(a: NDArray, b: NDArray, labels: NDArray[np.int64]) -> NDArray:
    patches = np.empty(len(a), PATCH)
    patches["first"], patches["second"] = labels[a["strip"]], labels[b["strip"]]
    for name in ("x", "y", "east", "north"):
        patches[name] = (a[name] + b[name]) / 2
    dx, dy = b["x"] - a["x"], b["y"] - a["y"]
    # Both planes are read midway between their centroids, so the slope cancels.
    patches["dz"] = b["z"] - a["z"] - patches["east"] * dx - patches["north"] * dy
    patches["scatter"] = np.maximum(a["scatter"], b["scatter"])
    patches["points"] = np.minimum(a["count"], b["count"])
    patches["freedom"], patches["is_open"] = patches["points"] - 3, a["is_open"] & b["is_open"]
    patches["lot"], patches["area"] = a["lot"], a["size"] ** 2
    least = np.maximum(GENTLE, _CLEAR * np.maximum(a["doubt"], b["doubt"]))
    patches["is_sloped"] = np.hypot(patches["east"], patches["north"]) > least
    return patches[np.hypot(dx, dy) <= _MOST_APART * a["size"]]


@inline
def _covariance(sums: NDArray[np.int64], a: int, b: int, product: int) -> float:
    return (sums[product] - float(sums[a]) * sums[b] / sums[_N]) / sums[_N]


@kernel
def _spread(sums: NDArray[np.int64]) -> float:
    """In metres, across the points' narrowest direction: one scan line defines no plane."""
    xx, yy = _covariance(sums, _X, _X, _XX), _covariance(sums, _Y, _Y, _YY)
    least = (xx + yy) / 2 - np.hypot((xx - yy) / 2, _covariance(sums, _X, _Y, _XY))
    return np.sqrt(max(least, 0.0)) * TICK


@kernel
def _describe(sums: NDArray[np.int64], plane: np.void) -> bool:
    xx, yy = _covariance(sums, _X, _X, _XX), _covariance(sums, _Y, _Y, _YY)
    xy, n = _covariance(sums, _X, _Y, _XY), sums[_N]
    xz, yz = _covariance(sums, _X, _Z, _XZ), _covariance(sums, _Y, _Z, _YZ)
    east = plane["east"] = (xz * yy - yz * xy) / (xx * yy - xy * xy)
    north = plane["north"] = (yz * xx - xz * xy) / (xx * yy - xy * xy)
    left = _covariance(sums, _Z, _Z, _ZZ) - east * xz - north * yz
    scatter = plane["scatter"] = np.sqrt(max(left, 0.0) * n / (n - 3)) * TICK
    plane["x"], plane["y"] = sums[_X] / n * TICK, sums[_Y] / n * TICK
    plane["z"], plane["count"] = sums[_Z] / n * TICK, n
    return scatter < _ROUGHEST and np.hypot(east, north) < _STEEPEST


@kernel
def _fit(
    cloud: Cloud,
    kinds: NDArray[np.uint8],
    strips: NDArray[np.int64],
    n_strips: int,
    bounds: NDArray[np.int64],
    places: NDArray[np.int64],
    planes: NDArray,
) -> int:
    """Sums of ticks are exact, so the order of the points does not matter."""
    heads, nexts = np.full(n_strips, -1), np.empty(len(cloud), np.int64)
    sums, count = np.empty((_N_SIZES, CELL_METRES, CELL_METRES, _ROUGH + 1), np.int64), 0
    for cell in range(len(places)):
        for i in range(bounds[cell], bounds[cell + 1]):
            if kinds[i] != NOISE:
                nexts[i], heads[strips[i]] = heads[strips[i]], i
        for leader in range(bounds[cell], bounds[cell + 1]):
            i, heads[strips[leader]] = heads[strips[leader]], -1
            if i < 0 or nexts[i] < 0:
                continue
            base, own_size = _sum_up(cloud, kinds, nexts, i, sums)
            for level in range(_N_SIZES):
                size = 1 << level
                n_across = CELL_METRES // size * (size >= own_size)
                for k in range(n_across * n_across):
                    column, row = divmod(k, n_across)
                    own = sums[level, column, row]
                    if own[_N] < _LEAST or _spread(own) < _LEAST_SPREAD * size:
                        continue
                    plane = planes[count]
                    if _describe(own, plane):
                        west, south = places[cell, 0] * CELL_METRES, places[cell, 1] * CELL_METRES
                        plane["x"], plane["y"] = plane["x"] + west, plane["y"] + south
                        plane["z"] += base * TICK
                        plane["doubt"] = plane["scatter"] / _spread(own) / np.sqrt(own[_N])
                        plane["square"] = (cell * _N_SIZES + level) * CELL_METRES**2 + k
                        lot = scrambled(west + column * size, south + row * size, size)
                        plane["lot"], plane["strip"] = lot >> 1 & (1 << 63) - 1, strips[leader]
                        plane["size"], plane["own_size"] = size, own_size
                        plane["is_open"] = own[_ROUGH] == 0
                        count += 1
    return count


@kernel
def _sum_up(
    cloud: Cloud, kinds: NDArray[np.uint8], nexts: NDArray[np.int64], head: int, sums: NDArray
) -> tuple[np.int64, int]:
    """Of one strip in one cell. Returns the zero of its heights, and its size of square."""
    base, i, total = np.int64(cloud[head, 2]), head, 0
    sums[0] = 0
    while i >= 0:
        x, y, z = cloud[i, 0] & IN_CELL, cloud[i, 1] & IN_CELL, cloud[i, 2] - base
        own = sums[0, x >> METRE_BITS, y >> METRE_BITS]
        is_rough = cloud[i, 3] & MULTIPLE_RETURNS > 0 or kinds[i] == VEGETATION or kinds[i] == WATER
        own[_ROUGH] += is_rough
        if not is_rough or kinds[i] == GROUND:
            for k, value in enumerate((1, x, y, z, x * x, x * y, y * y, x * z, y * z, z * z)):
                own[k] += value
            total += 1
        i = nexts[i]
    own_size, most = 1 << _N_SIZES - 1, 0
    for level in range(_N_SIZES):
        n_across, sampled = CELL_METRES >> level, 0
        for column in range(n_across):
            for row in range(n_across):
                own, finer = sums[level, column, row], sums[level - 1]
                for k in range((_ROUGH + 1) * (level > 0)):
                    own[k] = finer[2 * column, 2 * row, k] + finer[2 * column + 1, 2 * row, k]
                    own[k] += finer[2 * column, 2 * row + 1, k]
                    own[k] += finer[2 * column + 1, 2 * row + 1, k]
                if own[_N] >= _ENOUGH and _spread(own) >= _LEAST_SPREAD * (1 << level):
                    sampled += own[_N]
        if sampled > most and 2 * most < total:
            own_size, most = 1 << level, sampled
    return base, own_size
