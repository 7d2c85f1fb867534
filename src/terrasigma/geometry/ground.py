"""Heights above a surface that is known only at scattered points, such as the ground."""

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline, kernel
from terrasigma.geometry.ticks import METRE_BITS, TICK, Cloud

N_SIZES = 6
REACH = 1 << (N_SIZES - 1)
"""The widest cells, in metres. A height draws on its own such cell and the eight around it."""

_N_SUMS = 9


class GroundSurface:
    """Local planes through points whose x and y lie below `extent`.

    Each one-metre cell takes its level from the smallest 3×3 window of cells (1 to 32 m wide) that
    holds any point, and its slope from the smallest whose points are spread enough to give one.
    """

    def __init__(self, extent: tuple[int, int]) -> None:
        self._shapes = np.array(
            [[(side >> (METRE_BITS + k)) + 3 for side in extent] for k in range(N_SIZES)]
        )
        self._starts = np.concatenate([[0], np.cumsum(self._shapes.prod(axis=1))])
        self._sums = np.zeros((self._starts[-1], _N_SUMS), np.int64)
        self._pooled = False

    def add(self, cloud: Cloud, is_ground: NDArray[np.bool_]) -> None:
        _add_sums(cloud, is_ground, self._shapes[0, 1], self._sums)

    def heights(self, cloud: Cloud, wanted: NDArray[np.bool_]) -> NDArray[np.float32]:
        """Metres above the surface; NaN where not wanted or out of reach. Add no points after."""
        if not self._pooled:
            _pool(self._shapes, self._starts, self._sums)
            self._planes = np.zeros((self._starts[1], 4))
            self._pooled = True
        return _heights(cloud, wanted, self._shapes, self._starts, self._sums, self._planes)


@kernel
def _add_sums(
    cloud: Cloud, is_ground: NDArray[np.bool_], n_columns: int, sums: NDArray[np.int64]
) -> None:
    for i in range(len(cloud)):
        if is_ground[i]:
            x, y, z = np.int64(cloud[i, 0]), np.int64(cloud[i, 1]), np.int64(cloud[i, 2])
            cell = ((x >> METRE_BITS) + 1) * n_columns + (y >> METRE_BITS) + 1
            terms = (1, x, y, z, x * x, x * y, y * y, x * z, y * z)
            for k in range(_N_SUMS):
                sums[cell, k] += terms[k]


@kernel
def _pool(shapes: NDArray[np.int64], starts: NDArray[np.int64], sums: NDArray[np.int64]) -> None:
    for size in range(N_SIZES - 1):
        for x in range(1, shapes[size, 0] - 1):
            for y in range(1, shapes[size, 1] - 1):
                cell = starts[size] + x * shapes[size, 1] + y
                if sums[cell, 0]:
                    wider = starts[size + 1] + ((x + 1) >> 1) * shapes[size + 1, 1] + ((y + 1) >> 1)
                    for k in range(_N_SUMS):
                        sums[wider, k] += sums[cell, k]


@inline
def _fit(
    x0: int,
    y0: int,
    shapes: NDArray[np.int64],
    starts: NDArray[np.int64],
    sums: NDArray[np.int64],
    window: NDArray[np.int64],
) -> tuple[float, float, float]:
    """The height at the corner (x0, y0) of a cell, in ticks, and the two slopes."""
    at_x = at_y = level = np.nan
    slope_x = slope_y = 0.0
    for size in range(N_SIZES):
        bits, n_columns = METRE_BITS + size, shapes[size, 1]
        corner = starts[size] + (x0 >> bits) * n_columns + (y0 >> bits)
        window[:] = 0
        for near in range(9):
            for k in range(_N_SUMS):
                window[k] += sums[corner + near // 3 * n_columns + near % 3, k]
        n = window[0]
        if not n:
            continue
        z0 = window[3] // n
        sx, sy, sz = window[1] - n * x0, window[2] - n * y0, window[3] - n * z0
        mx, my, mz = sx / n, sy / n, sz / n
        if np.isnan(level):
            at_x, at_y, level = mx, my, z0 + mz
        xx = (window[4] - x0 * (window[1] + sx)) / n - mx * mx
        xy = (window[5] - y0 * window[1] - x0 * sy) / n - mx * my
        yy = (window[6] - y0 * (window[2] + sy)) / n - my * my
        xz = (window[7] - z0 * window[1] - x0 * sz) / n - mx * mz
        yz = (window[8] - z0 * window[2] - y0 * sz) / n - my * mz
        determinant = xx * yy - xy * xy
        # A slope is sound once the narrower horizontal spread reaches a quarter of a cell, and
        # better than none from a metre.
        is_sound = determinant > (xx + yy) * (1 << 2 * bits) / 16
        if is_sound or determinant > (xx + yy) * (1 << 2 * METRE_BITS):
            slope_x, slope_y = (xz * yy - yz * xy) / determinant, (yz * xx - xz * xy) / determinant
        if is_sound:
            break
    return level - slope_x * at_x - slope_y * at_y, slope_x, slope_y


@kernel
def _heights(
    cloud: Cloud,
    wanted: NDArray[np.bool_],
    shapes: NDArray[np.int64],
    starts: NDArray[np.int64],
    sums: NDArray[np.int64],
    planes: NDArray[np.float64],
) -> NDArray[np.float32]:
    heights, window = np.empty(len(cloud), np.float32), np.empty(_N_SUMS, np.int64)
    for i in range(len(cloud)):
        heights[i] = np.nan
        if wanted[i]:
            x, y = cloud[i, 0] >> METRE_BITS, cloud[i, 1] >> METRE_BITS
            cell, x0, y0 = x * shapes[0, 1] + y, x << METRE_BITS, y << METRE_BITS
            if not planes[cell, 3]:
                plane = _fit(x0, y0, shapes, starts, sums, window)
                planes[cell, 0], planes[cell, 1], planes[cell, 2] = plane
                planes[cell, 3] = 1
            rise = planes[cell, 1] * (cloud[i, 0] - x0) + planes[cell, 2] * (cloud[i, 1] - y0)
            heights[i] = (cloud[i, 2] - planes[cell, 0] - rise) * TICK
    return heights
