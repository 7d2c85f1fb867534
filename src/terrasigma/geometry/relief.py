"""Rasters of the lowest and highest points, and the reference surfaces made from them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.geometry.ticks import METRE_BITS, Cloud

Raster = NDArray[np.int32]

OPENINGS = (3, 7, 15, 31, 63)
"""Window sides in metres. An opening removes whatever is narrower and keeps planes as they are."""
N_SURFACES = 3 + len(OPENINGS)

_EMPTY = np.iinfo(np.int32).max


class Relief:
    """One-metre cells over points whose x and y lie below `extent`."""

    def __init__(self, extent: tuple[int, int]) -> None:
        shape = [(side >> METRE_BITS) + 1 for side in extent]
        self._lowest = np.full(shape, _EMPTY, np.int32)
        # Negated, so that one minimum filter serves both.
        self._negated_highest = np.full(shape, _EMPTY, np.int32)

    def add(self, cloud: Cloud) -> None:
        _add_extremes(cloud, self._lowest, self._negated_highest)

    def surfaces(self) -> Iterator[Raster]:
        """Heights in ticks: the lowest point, the highest within 3 m and the lowest within 15 m
        (as window sides), then each opening. Only cells that hold a point are meaningful."""
        yield self._lowest
        yield -_widen(self._negated_highest, 1)
        eroded = [self._lowest]
        for step in range(len(OPENINGS)):
            eroded.append(_widen(eroded[-1], 1 << step))
        yield eroded[3]
        occupied = self._lowest != _EMPTY
        for n_steps, raster in enumerate(eroded[1:], 1):
            # Windows centred on empty cells would lift the surface onto roofs beside gaps.
            negated = np.where(occupied, -raster, np.int32(_EMPTY))
            for step in range(n_steps):
                negated = _widen(negated, 1 << step)
            yield -negated


@kernel
def _add_extremes(cloud: Cloud, lowest: Raster, negated_highest: Raster) -> None:
    for i in range(len(cloud)):
        x, y = np.uint32(cloud[i, 0] >> METRE_BITS), np.uint32(cloud[i, 1] >> METRE_BITS)
        lowest[x, y] = min(lowest[x, y], cloud[i, 2])
        negated_highest[x, y] = min(negated_highest[x, y], -cloud[i, 2])


@kernel
def _widen(raster: Raster, stride: int) -> Raster:
    """Turn minima over windows of radius `stride - 1` into minima of radius `2 * stride - 1`."""
    n_rows, n_columns = raster.shape
    out, padded = np.empty_like(raster), np.empty(n_columns + 2 * stride, np.int32)
    middle, right = padded[stride:], padded[2 * stride :]
    for row in range(n_rows):
        before, after = raster[max(row - stride, 0)], raster[min(row + stride, n_rows - 1)]
        for k in range(n_columns):
            middle[k] = min(before[k], raster[row, k], after[k])
        for k in range(stride):
            padded[k], middle[n_columns + k] = middle[0], middle[n_columns - 1]
        for k in range(n_columns):
            out[row, k] = min(padded[k], middle[k], right[k])
    return out
