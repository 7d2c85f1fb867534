"""The ground that some points stand on, and the points of any tile that are near it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from terrasigma.io.las import Points
from terrasigma.lidar.auditing.folder import Rows
from terrasigma.lidar.auditing.guide import units_per_metre
from terrasigma.lidar.reviewing.open_tiles import OpenTiles
from terrasigma.lidar.reviewing.tile_store import TileStore

_SLACK_METRES = 2
"""Within this of any point, a lattice of metres has a node in that point's cell."""


@dataclass(frozen=True, eq=False)
class Nearby:
    store: TileStore
    points: Points
    rows: Rows
    xyz: NDArray[np.float64]
    """In metres."""
    squared_gaps: NDArray[np.float64]


class Footprint:
    """The least rectangle along a bearing that holds these points, which are in metres."""

    def __init__(self, xyz: NDArray[np.float64], bearing: float) -> None:
        sin, cos = np.sin(np.radians(bearing)), np.cos(np.radians(bearing))
        self._axes, self._origin = np.array([[sin, cos], [cos, -sin]]), xyz[0, :2]
        own = self._turned(xyz)
        self._low, self._high = own.min(axis=1, keepdims=True), own.max(axis=1, keepdims=True)
        # The section passes through the centre, so that must lie among the points.
        middle = (self._low + self._high)[0, 0] / 2, np.quantile(own[1], 0.5, method="nearest")
        height = (xyz[:, 2].min() + xyz[:, 2].max()) / 2
        self.centre = np.r_[self._origin + middle @ self._axes, height]

    def corners(self) -> NDArray[np.float64]:
        return self._origin + list(product(*np.c_[self._low, self._high])) @ self._axes

    def near(self, tiles: OpenTiles, home: TileStore, reach: float) -> Iterator[Nearby]:
        """In pieces, so that memory is bounded: all within `reach` metres that is not withheld."""
        wider = reach + _SLACK_METRES
        steps = map(np.arange, self._low[:, 0] - wider, self._high[:, 0] + wider, strict=True)
        lattice: NDArray = np.reshape(np.meshgrid(*steps), (2, -1))
        lattice = lattice[:, self._squared_gaps(lattice) <= wider**2]
        nodes = home.units.to_file(self._origin + lattice.T @ self._axes)
        slack = _SLACK_METRES * units_per_metre(home.units, self._origin)
        for store in tiles.around(home, nodes, slack):
            for points, rows in store.among(nodes):
                xyz = store.units.to_metres(points)
                squared = self._squared_gaps(self._turned(xyz))
                near = np.flatnonzero((squared < reach**2) & ~points.withheld)
                points = store.tile.points(points.records.take(near, axis=0))
                yield Nearby(store, points, rows[near], xyz.take(near, axis=0), squared[near])

    def _turned(self, xyz: NDArray[np.float64]) -> NDArray[np.float64]:
        """Rows of distances along the bearing and across it."""
        east, north = xyz[:, 0] - self._origin[0], xyz[:, 1] - self._origin[1]
        return self._axes[:, :1] * east + self._axes[:, 1:] * north

    def _squared_gaps(self, turned: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.square(turned - turned.clip(self._low, self._high)).sum(axis=0)
