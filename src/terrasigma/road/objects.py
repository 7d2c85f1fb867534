"""Group classified pixels into objects, and measure each with an interval."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.clusters import Footprints, connected
from terrasigma.road import classes
from terrasigma.road.cloud import Cloud
from terrasigma.road.depths import Depth
from terrasigma.road.lens import Floats
from terrasigma.uncertainty.regression import HALF_WIDTH

# Pixels join across this many of them, and this much log depth.
_GAP, _DEPTH_GAP = 2.0, 0.05
_FEWEST = dict(zip(classes.ASSETS, (400, 40, 20, 150, 20), strict=True))
_FLAT = classes.PAVEMENT, classes.CURB
# In metres: the length of what is flat, and the height in sight of the rest.
_SMALLEST = dict(zip(classes.ASSETS, (2.0, 1.5, 0.8, 1.0, 1.8), strict=True))
# A stem is kept even if it is unclear which kind it is.
_LEAST_CONFIDENCE = dict(zip(classes.ASSETS, (0.7, 0.75, 0.5, 0.7, 0.5), strict=True))
# Standard errors: in pixels, of a top and of a width; in radians, of the road beneath a thing.
_TOP, _SIDES, _LEVEL = 1.5, 0.75, 0.012


@dataclass(frozen=True)
class Measure:
    """In metres, with its 90% interval."""

    value: float
    lower: float
    upper: float


UNMEASURED = Measure(math.nan, math.nan, math.nan)


@dataclass(frozen=True)
class RoadObject:
    id: int
    kind: str
    confidence: float
    """The segmenter's mean probability for its class, which is not calibrated on real streets."""
    points: int
    x: float
    y: float
    """Right and forward of the camera."""
    distance: Measure
    """From the camera, in plan."""
    height: Measure
    """Of its top, above the road. Pavements and curbs have none: no network resolves it."""
    width: Measure
    """Across the line of sight; for a pavement across the road, and for a curb its length."""
    shared_sigma: float
    own_sigma: float
    """Of log distance. The shared part is one error for all the objects of a photo."""
    is_cut: bool
    """By the photo's edge, so that it may be larger."""
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, as shares of the photo."""
    outline: tuple[tuple[float, float], ...]


def find_objects(
    labels: NDArray[np.uint8], confidence: Floats, depth: Depth, cloud: Cloud, focal: float
) -> tuple[list[RoadObject], NDArray[np.uint16]]:
    """The objects, by class and then nearest first, and each pixel's id or 0."""
    found = []
    for pixels in _groups(labels, depth, cloud):
        kind, sureness = int(labels.flat[pixels[0]]), float(confidence.flat[pixels].mean())
        if len(pixels) < _FEWEST[kind] or sureness < _LEAST_CONFIDENCE[kind]:
            continue
        group = _Group(kind, pixels, pixels[cloud.is_kept.flat[pixels]], depth, focal)
        if 4 * len(group.kept) >= _FEWEST[kind] and group.is_large_enough():
            found.append((group, sureness))
    found.sort(key=lambda pair: (pair[0].kind, pair[0].distance))
    ids = np.zeros(labels.shape, np.uint16)
    for number, (group, _) in enumerate(found, 1):
        ids.flat[group.pixels] = number
    return [group.measured(k, sureness) for k, (group, sureness) in enumerate(found, 1)], ids


def _groups(labels: NDArray[np.uint8], depth: Depth, cloud: Cloud) -> list[NDArray[np.intp]]:
    """Only crowns are parted by depth. That of a thin thing wavers toward what is behind it."""
    is_crown = labels == classes.CROWN
    is_used = np.where(is_crown, cloud.is_kept, cloud.in_range & np.isin(labels, classes.ASSETS))
    pixels, (rows, columns) = np.flatnonzero(is_used), np.nonzero(is_used)
    logs = np.log(depth.metres[is_used]) * is_crown[is_used]
    places = np.column_stack([columns / _GAP, rows / _GAP, logs / _DEPTH_GAP])
    groups = connected(places, 1, labels[is_used])
    order = np.argsort(groups, kind="stable")
    return np.split(pixels[order], np.flatnonzero(np.diff(groups[order])) + 1) * bool(len(pixels))


@dataclass(frozen=True)
class _Group:
    kind: int
    pixels: NDArray[np.intp]
    kept: NDArray[np.intp]
    """Those that are points."""
    depth: Depth
    focal: float

    @property
    def is_thin(self) -> bool:
        return self.kind in (classes.TRUNK, classes.LAMP_POST)

    @cached_property
    def distance(self) -> float:
        """A smear only ever pushes a thin thing away."""
        ranges = abs(self._seen(self.kept)[0])
        return float(np.quantile(ranges, 0.35 if self.is_thin else 0.5))

    @cached_property
    def points(self) -> tuple[NDArray, NDArray]:
        """A thin thing stands at one distance, so all its pixels can be used."""
        if not self.is_thin:
            return self._seen(self.kept)
        plan, rise = self._seen(self.pixels)
        return plan * self.distance / abs(plan), rise * self.distance / abs(plan)

    @cached_property
    def footprint(self) -> Footprints:
        plan = self.points[0]
        return Footprints.of(np.column_stack([plan.real, plan.imag]), np.zeros(1, np.int64))

    @cached_property
    def own_sigma(self) -> float:
        """Neighbouring pixels err together, so their number narrows nothing."""
        return float(np.median(self.depth.own_sigma.flat[self.kept]))

    def is_large_enough(self) -> bool:
        size = self.footprint.lengths[0] if self.kind in _FLAT else np.ptp(self.points[1])
        return bool(size >= _SMALLEST[self.kind])

    def measured(self, number: int, confidence: float) -> RoadObject:
        (plan, rise), pixel = self.points, self.distance / self.focal
        heading = np.exp(1j * np.angle(plan.sum()))
        bearings = np.angle(plan / heading)
        centre = self.distance * heading * np.exp(1j * np.median(bearings))
        height, eye = UNMEASURED, self.depth.road.height
        if self.kind not in _FLAT:
            slack = math.hypot(_TOP * pixel, _LEVEL * self.distance)
            height = self._measure(max(float(np.quantile(rise, 0.995)) + eye, 0), slack, eye)
        shape = self.depth.metres.shape
        rows, columns = np.unravel_index(self.pixels, shape)
        box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        box = box / np.tile(shape[::-1], 2)
        return RoadObject(
            *(number, classes.NAMES[self.kind], confidence, len(self.kept)),
            *(float(centre.real), float(centre.imag)),
            distance=self._measure(self.distance, 0),
            height=height,
            width=self._measure(float(self._width(bearings, rows, columns)), _SIDES * pixel),
            shared_sigma=self.depth.shared_sigma,
            own_sigma=self.own_sigma,
            is_cut=bool(box.min() == 0 or box.max() == 1),
            box=tuple(box.tolist()),
            outline=tuple(map(tuple, self.footprint.outlines(pixel / 2)[0].round(3).tolist())),
        )

    def _seen(self, pixels: NDArray[np.intp]) -> tuple[NDArray, NDArray]:
        """Right + i × forward, and height above the camera."""
        x, y, z = self.depth.points.reshape(3, -1)[:, pixels].astype(float)
        return x + 1j * y, z - self.depth.road.height

    def _width(self, bearings: NDArray, rows: NDArray, columns: NDArray) -> float:
        if self.kind == classes.CURB:
            return self.footprint.lengths[0]
        if self.kind == classes.PAVEMENT:
            return np.ptp(np.quantile(self.points[0].real, [0.005, 0.995]))
        if self.kind == classes.CROWN:
            return self.distance * (np.ptp(bearings) + 1 / self.focal)
        # Row by row, since it may lean or have an arm. Pixels narrow toward the photo's edge.
        row, column = int(np.median(rows)), int(np.median(columns))
        beside = self.depth.points[:2, row, max(column - 1, 0) : column + 2]
        turns = np.diff(np.arctan2(*beside))
        each = abs(turns.mean()) if np.isfinite(turns).all() else 1 / self.focal
        return self.distance * each * np.median(np.unique(rows, return_counts=True)[1])

    def _measure(self, value: float, slack: float, fixed: float = 0.0) -> Measure:
        """`fixed` of it does not scale with depth, and `slack` is a further error in metres."""
        factors = self.depth.interval(math.hypot(self.own_sigma, self.depth.shared_sigma))
        reaches = sorted((value - fixed) * (factor - 1) for factor in factors)
        below, above = (math.hypot(reach, HALF_WIDTH * slack) for reach in reaches)
        return Measure(value, max(value - below, 0), value + above)
