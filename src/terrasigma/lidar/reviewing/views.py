"""What the page draws: some points, the subject, in their thinned surroundings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.ground import REACH, GroundSurface
from terrasigma.geometry.ticks import TICKS_PER_METRE, Cloud, return_tags
from terrasigma.io.las import Points
from terrasigma.lidar.auditing.folder import LABEL_ERROR, SUGGESTED_CLASS, SUSPECT_FROM
from terrasigma.lidar.auditing.guide import units_per_metre
from terrasigma.lidar.blocks import MAX_RELIEF_METRES
from terrasigma.lidar.reviewing.codes import Subject
from terrasigma.lidar.reviewing.footprint import Footprint
from terrasigma.lidar.reviewing.tile_store import Rows, TileStore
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
    store: TileStore, rows: Rows, bearing: float, is_ground: NDArray[np.bool_]
) -> View:
    """`is_ground` is looked up by delivered code."""
    scene = _Scene(store, rows, bearing)
    heights = scene.heights(is_ground, SURROUNDINGS_METRES)
    if np.isnan(heights).any():
        heights = scene.heights(is_ground, 2 * REACH)

    header, arrays, points = scene.surrounded(AROUND_FINDING)
    delivered, suggested = points.classification, points.field(SUGGESTED_CLASS)
    suggested = np.where(np.isnan(suggested), delivered, suggested).astype(np.uint8)
    label_error = LABEL_ERROR_RAMP.index(points.field(LABEL_ERROR))
    arrays |= {"delivered": delivered, "suggested": suggested, "label_error": label_error}
    own, max_class = slice(len(rows)), store.tile.max_class
    subject = Subject(rows, delivered[own].copy(), suggested[own].copy(), heights, max_class)
    return View(pack(header | {"max_class": max_class}, arrays), subject)


def blind_view(store: TileStore, row: int) -> View:
    """It depends on nothing but positions, intensities and returns."""
    rows = np.array([row])
    header, arrays, _ = _Scene(store, rows, _Scene(store, rows).grain()).surrounded(AROUND_SAMPLE)
    return View(pack(header, arrays))


class _Scene:
    def __init__(self, store: TileStore, rows: Rows, bearing: float = 0) -> None:
        self._store, self._rows, self._bearing = store, rows, bearing
        self._points = store.at(rows)
        self._xyz = store.units.to_metres(self._points)
        self._footprint = Footprint(self._xyz, bearing)

    def grain(self) -> float:
        """A bearing for the section: along a wire or a wall, or else up the slope."""
        spread = np.zeros((3, 3))
        for piece in self._footprint.near(self._store, _SHAPE_METRES):
            xyz = piece.xyz - self._footprint.centre
            near = xyz[np.einsum("ij,ij->i", xyz, xyz) < _SHAPE_METRES**2]
            spread += near.T @ near
        (narrow, wide), directions = np.linalg.eigh(spread[:2, :2])
        east, north = directions[:, 1] if wide > 4 * narrow else spread[:2, 2]
        return round(float(np.degrees(np.arctan2(east, north))), 1) % 180

    def heights(self, is_ground: NDArray[np.bool_], reach: float) -> NDArray[np.float32]:
        """Of the subject, above the ground within `reach` metres of it."""
        corners = self._footprint.corners()
        lowest = np.r_[corners.min(axis=0) - reach - 1, self._footprint.centre[2]]
        origin = lowest // REACH * REACH
        cells = (corners.max(axis=0) + reach + 1 - origin[:2]) // REACH + 1
        width, depth = (cells * REACH * TICKS_PER_METRE).astype(int).tolist()
        surface = GroundSurface((width, depth))
        for piece in self._footprint.near(self._store, reach):
            # A roof that was delivered as ground must not be the ground that it is measured from.
            doubted = np.isin(piece.rows, self._rows) | (
                piece.points.field(LABEL_ERROR) >= SUSPECT_FROM
            )
            ground = is_ground.take(piece.points.classification) & ~doubted
            surface.add(_ticks(piece.xyz - origin), ground)
        return surface.heights(_ticks(self._xyz - origin), np.ones(len(self._rows), bool))

    def surrounded(self, budget: int) -> tuple[dict, dict[str, NDArray], Points]:
        """What any view holds, and its points."""
        store, centre = self._store, self._footprint.centre
        points = store.tile.points(np.vstack([self._points.records, self._surroundings(budget)]))
        intensity = points.intensity
        low, high = np.quantile(intensity, [0.02, 0.98])
        brightness = (intensity - low) / max(high - low, 1)
        arrays: dict[str, NDArray] = {
            "xyz": (store.units.to_metres(points) - centre).astype(np.float32),
            "intensity": (brightness.clip(0, 1) * 255).astype(np.uint8),
            "returns": return_tags(points.return_number, points.number_of_returns),
        }
        header = {
            "subject": len(self._rows),
            "bearing": self._bearing,
            "position": store.units.to_file(centre[:2]).tolist(),
            "z": float(centre[2]),
            "units_per_metre": units_per_metre(store.units, centre[:2]).tolist(),
            "backdrop": store.guide.picture,
        }
        return header, arrays, points

    def _surroundings(self, budget: int) -> NDArray[np.uint8]:
        """A weighted draw of records without replacement, a piece at a time."""
        parts, tickets = [self._points.records[:0]], np.empty(0)

        def draw() -> tuple[list[NDArray[np.uint8]], NDArray[np.float64]]:
            # Sorting also hides the order of the file, which may be by class.
            best = tickets.argsort()[:budget]
            return [np.vstack(parts).take(best, axis=0)], tickets[best]

        for piece in self._footprint.near(self._store, SURROUNDINGS_METRES):
            others = np.flatnonzero(~np.isin(piece.rows, self._rows))
            weights = 1 + piece.squared_gaps[others] / _DENSE_METRES**2
            tickets = np.concatenate([tickets, _luck(piece.rows[others]) * weights])
            parts.append(piece.points.records.take(others, axis=0))
            if len(tickets) > 3 * budget:
                parts, tickets = draw()
        return draw()[0][0]


def _ticks(xyz: NDArray[np.float64]) -> Cloud:
    cloud = np.zeros((len(xyz), 4), np.int32)
    cloud[:, :3] = np.rint(xyz.clip(-MAX_RELIEF_METRES, MAX_RELIEF_METRES) * TICKS_PER_METRE)
    return cloud


def _luck(rows: Rows) -> NDArray[np.float64]:
    """Evenly spread, the same each time, and unrelated to the scanner's pattern."""
    mixed = rows.astype(np.uint64) * _SCRAMBLE
    return ((mixed ^ mixed >> np.uint64(31)) * _SCRAMBLE).astype(np.float64)
