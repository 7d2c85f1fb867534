"""A small hill-shaded picture of a tile, to find one's way by. It shows no class."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from terrasigma.report.images import hillshade, png_bytes

_MAX_SIDE, _POINTS_PER_PIXEL, _COLOUR = 320, 6, "#d5d9dc"


class Backdrop:
    def __init__(self, bounds: Sequence[float], n_points: int) -> None:
        self._bounds = bounds
        self._side = int(np.clip((n_points / _POINTS_PER_PIXEL) ** 0.5, 8, _MAX_SIDE))
        self._top = np.full(self._side**2, -np.inf)

    def add(self, x: NDArray, y: NDArray, z: NDArray[np.float64]) -> None:
        """`x` and `y` are in the units of the bounds, and `z` is in metres."""
        west, south, east, north = self._bounds
        inside = (x >= west) & (x < east) & (y > south) & (y <= north)
        row, column = (
            np.minimum((offset[inside] * self._side / span).astype(np.int64), self._side - 1)
            for offset, span in ((north - y, north - south), (x - west, east - west))
        )
        np.maximum.at(self._top, row * self._side + column, z[inside])

    def png(self) -> bytes:
        """It covers the bounds."""
        top = self._top.reshape(self._side, self._side)
        seen = np.isfinite(top)
        light = hillshade(np.where(seen, top, np.nan), cell=1.5)
        return png_bytes(np.zeros(top.shape, np.uint8), [_COLOUR], seen, light, relief=0.4)
