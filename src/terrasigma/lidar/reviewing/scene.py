"""Some points, the subject, and what lies around them in every tile."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.ground import REACH, GroundSurface
from terrasigma.geometry.ticks import TICKS_PER_METRE, Cloud
from terrasigma.io.las import Points
from terrasigma.lidar.auditing.folder import LABEL_ERROR, SUSPECT_FROM, Rows
from terrasigma.lidar.blocks import MAX_RELIEF_METRES
from terrasigma.lidar.reviewing.footprint import Footprint, Nearby
from terrasigma.lidar.reviewing.open_tiles import OpenTiles
from terrasigma.lidar.reviewing.tile_store import TileStore

SURROUNDINGS_METRES = 25.0

_DENSE_METRES = 5.0
"""Thinning keeps half as many of the points this far from the subject as of those beside it."""
_SHAPE_METRES = 3.0
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)

Columns = dict[str, NDArray]
Describe = Callable[[Points], Columns]


class Scene:
    """`rows` are the subject's, by tile. The first tile is its home."""

    def __init__(self, tiles: OpenTiles, rows: Mapping[str, Rows], bearing: float = 0) -> None:
        self._tiles, self._rows, self.bearing = tiles, rows, bearing
        self.home = tiles.get(next(iter(rows)))
        self._points = {tiles.get(name): tiles.get(name).at(own) for name, own in rows.items()}
        self.xyz = _columns(self._points, lambda _: {})["xyz"]
        """Of the subject, in metres."""
        self.footprint = Footprint(self.xyz, bearing)

    def grain(self) -> float:
        """A bearing for the section: along a wire or a wall, or else up the slope."""
        spread = np.zeros((3, 3))
        for piece in self._near(_SHAPE_METRES):
            xyz = piece.xyz - self.footprint.centre
            near = xyz[np.einsum("ij,ij->i", xyz, xyz) < _SHAPE_METRES**2]
            spread += near.T @ near
        (narrow, wide), directions = np.linalg.eigh(spread[:2, :2])
        east, north = directions[:, 1] if wide > 4 * narrow else spread[:2, 2]
        return round(float(np.degrees(np.arctan2(east, north))), 1) % 180

    def heights(self, is_ground: NDArray[np.bool_], reach: float) -> NDArray[np.float32]:
        """Of the subject, above the ground within `reach` metres of it."""
        corners = self.footprint.corners()
        lowest = np.r_[corners.min(axis=0) - reach - 1, self.footprint.centre[2]]
        origin = lowest // REACH * REACH
        cells = (corners.max(axis=0) + reach + 1 - origin[:2]) // REACH + 1
        width, depth = (cells * REACH * TICKS_PER_METRE).astype(int).tolist()
        surface = GroundSurface((width, depth))
        for piece in self._near(reach):
            # A roof that was delivered as ground must not be the ground that it is measured from.
            doubted = self._is_subject(piece) | (piece.points.field(LABEL_ERROR) >= SUSPECT_FROM)
            ground = is_ground.take(piece.points.classification) & ~doubted
            surface.add(_ticks(piece.xyz - origin), ground)
        return surface.heights(_ticks(self.xyz - origin), np.ones(len(self.xyz), bool))

    def surrounded(self, budget: int, describe: Describe) -> Columns:
        """`xyz` and what `describe` gives: of the subject, and then of at most `budget` others."""
        own, draw = _columns(self._points, describe), _Draw(budget)
        for piece in self._near(SURROUNDINGS_METRES):
            others = np.flatnonzero(~self._is_subject(piece))
            tickets = _luck(piece.rows[others]) * (
                1 + piece.squared_gaps[others] / _DENSE_METRES**2
            )
            draw.add(piece.store, piece.points.records.take(others, axis=0), tickets)
        points, order = draw.winners()
        if not points:
            return own
        around = _columns(points, describe)
        return {name: np.concatenate([own[name], around[name].take(order, 0)]) for name in own}

    def _near(self, reach: float) -> Iterator[Nearby]:
        return self.footprint.near(self._tiles, self.home, reach)

    def _is_subject(self, piece: Nearby) -> NDArray[np.bool_]:
        return np.isin(piece.rows, self._rows.get(piece.store.audited.name, piece.rows[:0]))


class _Draw:
    """The records with the lowest tickets, in bounded memory."""

    def __init__(self, budget: int) -> None:
        self._budget, self._count = budget, 0
        self._parts: dict[TileStore, list[tuple[NDArray, NDArray]]] = defaultdict(list)

    def add(self, store: TileStore, records: NDArray[np.uint8], tickets: NDArray) -> None:
        self._parts[store].append((records, tickets))
        self._count += len(tickets)
        if self._count > 3 * self._budget:
            self._thin()

    def winners(self) -> tuple[dict[TileStore, Points], NDArray[np.intp]]:
        """With their order by ticket, which hides that of the files: it may be by class."""
        self._thin()
        points = {store: store.tile.points(part[0][0]) for store, part in self._parts.items()}
        return points, self._tickets().argsort()[: self._budget]

    def _tickets(self) -> NDArray[np.float64]:
        return np.concatenate([[], *(t for part in self._parts.values() for _, t in part)])

    def _thin(self) -> None:
        highest = np.inf
        if self._count > self._budget:
            highest = np.partition(self._tickets(), self._budget)[self._budget]
        for part in self._parts.values():
            records, tickets = map(np.concatenate, zip(*part, strict=True))
            kept = np.flatnonzero(tickets <= highest)
            part[:] = [(records.take(kept, axis=0), tickets[kept])]
        self._count = sum(len(part[0][1]) for part in self._parts.values())


def _columns(points: Mapping[TileStore, Points], describe: Describe) -> Columns:
    """Tiles differ in their records, scales and offsets, so only columns can be joined."""
    parts = [{"xyz": store.units.to_metres(p), **describe(p)} for store, p in points.items()]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _ticks(xyz: NDArray[np.float64]) -> Cloud:
    cloud = np.zeros((len(xyz), 4), np.int32)
    cloud[:, :3] = np.rint(xyz.clip(-MAX_RELIEF_METRES, MAX_RELIEF_METRES) * TICKS_PER_METRE)
    return cloud


def _luck(rows: Rows) -> NDArray[np.float64]:
    """Evenly spread, the same each time, and unrelated to the scanner's pattern."""
    mixed = rows.astype(np.uint64) * _SCRAMBLE
    return ((mixed ^ mixed >> np.uint64(31)) * _SCRAMBLE).astype(np.float64)
