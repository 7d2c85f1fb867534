"""What the page draws: some points, the subject, in their thinned surroundings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.ground import GroundSurface
from terrasigma.geometry.ticks import MULTIPLE_RETURNS, NOT_LAST_RETURN, TICK, Cloud
from terrasigma.lidar.blocks import CELL_METRES, Block
from terrasigma.lidar.reviewing.codes import Subject
from terrasigma.lidar.reviewing.tile_store import WITHHELD, Records, TileStore
from terrasigma.report.review_page import LABEL_ERROR_RAMP, pack

SURROUNDINGS_METRES = 25.0
AROUND_FINDING, AROUND_SAMPLE = 100_000, 60_000
"""The most points that are kept of the surroundings."""

_DENSE_METRES = 5.0
"""Thinning keeps half as many of the points this far from the subject as of those beside it."""
_SHAPE_METRES = 3.0
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class View:
    payload: bytes
    """For the page. The subject's points come first, in the order of their rows."""
    subject: Subject | None = None


def finding_view(
    store: TileStore, rows: NDArray[np.int64], bearing: float, is_ground: NDArray[np.bool_]
) -> View:
    """`is_ground` is looked up by delivered code."""
    scene = _Scene(store, rows)
    surface = GroundSurface(scene.block.extent)
    for cloud, records in store.pieces(scene.block, CELL_METRES):
        own = np.isin(records["row"], rows)
        # A roof that was delivered as ground must not be the ground that it is measured from.
        doubted = own | (records["label_error"] > 0.5) | (cloud[:, 3] & WITHHELD > 0)
        surface.add(cloud, is_ground.take(records["delivered"]) & ~doubted)
    heights = surface.heights(scene.cloud, np.ones(len(rows), bool))

    header, arrays, records = scene.surrounded(bearing, AROUND_FINDING)
    arrays |= {name: records[name] for name in ("delivered", "suggested")}
    arrays["label_error"] = LABEL_ERROR_RAMP.index(records["label_error"].astype(np.float32))
    max_class = store.tile.max_class
    delivered, suggested = (scene.records[name].copy() for name in ("delivered", "suggested"))
    subject = Subject(rows, delivered, suggested, heights, max_class)
    return View(pack(header | {"max_class": max_class}, arrays), subject)


def blind_view(store: TileStore, row: int) -> View:
    """It depends on nothing but positions, intensities and returns."""
    scene = _Scene(store, np.array([row]))
    header, arrays, _ = scene.surrounded(scene.grain(), AROUND_SAMPLE)
    return View(pack(header, arrays))


class _Scene:
    def __init__(self, store: TileStore, rows: NDArray[np.int64]) -> None:
        self._store, self._rows = store, rows
        self.block: Block = store.block_around(rows)
        parts = []
        for cloud, records in store.pieces(self.block):
            own = np.isin(records["row"], rows)
            parts.append((cloud[own], records[own]))
        cloud, records = map(np.concatenate, zip(*parts, strict=True))
        order = records["row"].argsort()
        self.cloud: Cloud = cloud[order]
        self.records: Records = records[order]
        self._centre = (self.cloud[:, :3].min(axis=0) + self.cloud[:, :3].max(axis=0)) // 2

    def grain(self) -> float:
        """A bearing for the section: along a wire or a wall, or else up the slope."""
        spread = np.zeros((3, 3))
        for cloud, _ in self._store.pieces(self.block, CELL_METRES):
            xyz = self._local(cloud)
            near = xyz[np.einsum("ij,ij->i", xyz, xyz) < _SHAPE_METRES**2]
            spread += near.T @ near
        (narrow, wide), directions = np.linalg.eigh(spread[:2, :2])
        east, north = directions[:, 1] if wide > 4 * narrow else spread[:2, 2]
        return round(float(np.degrees(np.arctan2(east, north))), 1) % 180

    def surrounded(self, bearing: float, budget: int) -> tuple[dict, dict[str, NDArray], Records]:
        """What any view holds, and the records of its points."""
        sin, cos = np.sin(np.radians(bearing)), np.cos(np.radians(bearing))
        axes = np.array([[sin, cos, 0], [cos, -sin, 0]], np.float32)
        # The section passes through the centre, so that must lie among the subject's points.
        along, across = axes @ (self.cloud[:, :3] - self._centre).T
        middle = (along.min() + along.max()) / 2, np.quantile(across, 0.5, method="nearest")
        self._centre += np.rint(middle @ axes).astype(np.int32)
        cloud, records = self._surroundings(axes, budget)
        cloud, records = np.vstack([self.cloud, cloud]), np.concatenate([self.records, records])
        low, high = np.quantile(records["intensity"], [0.02, 0.98])
        brightness = (records["intensity"] - low) / max(high - low, 1)
        arrays = {
            "xyz": self._local(cloud),
            "intensity": (brightness.clip(0, 1) * 255).astype(np.uint8),
            "returns": (cloud[:, 3] & (MULTIPLE_RETURNS | NOT_LAST_RETURN)).astype(np.uint8),
        }
        here = self.block.corner + self._centre[:2] * TICK
        position, east, north = self._store.units.to_file(here + np.eye(3, 2, -1))
        header = {
            "subject": len(self._rows),
            "bearing": bearing,
            "position": position.tolist(),
            "z": self._store.z_origin + float(self._centre[2]) * TICK,
            "units_per_metre": [np.hypot(*(step - position)) for step in (east, north)],
            "backdrop": self._store.backdrop.picture,
        }
        return header, arrays, records

    def _local(self, cloud: Cloud) -> NDArray[np.float32]:
        return (cloud[:, :3] - self._centre).astype(np.float32) * np.float32(TICK)

    def _surroundings(self, axes: NDArray, budget: int) -> tuple[Cloud, Records]:
        """A weighted draw without replacement, a piece at a time, so that memory is bounded."""
        own = axes @ self._local(self.cloud).T
        low, high = own.min(axis=1, keepdims=True), own.max(axis=1, keepdims=True)

        clouds, kept, tickets = self.cloud[:0], self.records[:0], np.empty(0)
        for cloud, records in self._store.pieces(self.block, CELL_METRES):
            along = axes @ self._local(cloud).T
            squared = np.square(along - along.clip(low, high)).sum(axis=0)
            shown = (squared < SURROUNDINGS_METRES**2) & (cloud[:, 3] & WITHHELD == 0)
            near = np.flatnonzero(shown & ~np.isin(records["row"], self._rows))
            ticket = _luck(records["row"][near]) * (1 + squared[near] / _DENSE_METRES**2)
            tickets = np.concatenate([tickets, ticket])
            # Sorting also hides the order of the file, which may be by class.
            best = tickets.argsort()[:budget]
            clouds = np.vstack([clouds, cloud.take(near, axis=0)]).take(best, axis=0)
            kept, tickets = np.concatenate([kept, records.take(near)]).take(best), tickets[best]
        return clouds, kept


def _luck(rows: NDArray[np.uint32]) -> NDArray[np.float64]:
    """Evenly spread, the same each time, and unrelated to the scanner's pattern."""
    mixed = rows * _SCRAMBLE
    return ((mixed ^ mixed >> np.uint64(31)) * _SCRAMBLE).astype(np.float64)
