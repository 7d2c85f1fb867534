"""Group classified pixels into objects, and measure each with an interval."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.clusters import Footprints, connected
from terrasigma.road import classes
from terrasigma.road.cloud import Cloud
from terrasigma.road.depths import Depth
from terrasigma.road.lens import Floats

# Pixels join across this many of them, and this much log depth.
_GAP, _DEPTH_GAP = 2.0, 0.05
_FEWEST = {
    classes.PAVEMENT: 400,
    classes.CURB: 40,
    classes.TRUNK: 20,
    classes.CROWN: 150,
    classes.LAMP_POST: 20,
}
_SHORTEST = {classes.TRUNK: 0.8, classes.LAMP_POST: 1.8}
# An outline is this many pixels out, and the road beneath a thing this many radians.
_OUTLINE, _LEVEL = 1.5, 0.012
_Z90 = 1.645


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
    rows, columns = np.nonzero(cloud.in_range & np.isin(labels, classes.ASSETS))
    kinds = labels[rows, columns]
    # Only crowns are parted by depth: that of a thin thing flickers between its own and the background's.
    logs = np.where(kinds == classes.CROWN, np.log(depth.metres[rows, columns]), 0)
    groups = connected(np.column_stack([columns / _GAP, rows / _GAP, logs / _DEPTH_GAP]), 1, kinds)
    order = np.argsort(groups, kind="stable")
    places = np.ravel_multi_index((rows[order], columns[order]), labels.shape)
    found = []
    for pixels in np.split(places, np.flatnonzero(np.diff(groups[order])) + 1):
        if len(pixels) and len(pixels) >= _FEWEST[kind := int(labels.flat[pixels[0]])]:
            if fields := _measured(kind, pixels, depth, cloud, focal):
                found.append((kind, fields["distance"].value, pixels, fields))
    objects, ids = [], np.zeros(labels.shape, np.uint16)
    for number, (kind, _, pixels, fields) in enumerate(sorted(found, key=lambda own: own[:2]), 1):
        ids.flat[pixels] = number
        objects.append(
            RoadObject(number, classes.NAMES[kind], float(confidence.flat[pixels].mean()), **fields)
        )
    return objects, ids


def _measured(
    kind: int, pixels: NDArray[np.intp], depth: Depth, cloud: Cloud, focal: float
) -> dict | None:
    kept = pixels[cloud.is_kept.flat[pixels]]
    if len(kept) < _FEWEST[kind] / 4:
        return None
    rows, columns = np.unravel_index(pixels, cloud.is_kept.shape)
    is_flat, is_thin = kind in (classes.PAVEMENT, classes.CURB), kind in _SHORTEST
    x, y, z = depth.points.reshape(3, -1)[:, kept if is_flat else pixels].astype(float)
    plan, rise = x + 1j * y, z - depth.road.height
    ranges = np.hypot(*depth.points.reshape(3, -1)[:2, kept])
    # A smear only ever pushes a thin thing away.
    distance = float(np.quantile(ranges, 0.35 if is_thin else 0.5))
    heading = np.exp(1j * np.angle(plan.sum()))
    bearings = np.angle(plan / heading)
    centre = distance * heading * np.exp(1j * np.median(bearings))
    if is_thin:
        plan, rise = (values * distance / abs(plan) for values in (plan, rise))
    footprint = Footprints.of(np.column_stack([plan.real, plan.imag]), np.zeros(1, np.int64))

    # Neighbouring pixels err together, so their number narrows nothing.
    own, pixel = float(np.median(depth.own_sigma.flat[kept])), distance / focal
    sigma = math.hypot(own, depth.shared_sigma)

    def measure(value: float, slack: float, fixed: float = 0.0) -> Measure:
        """`fixed` of it does not scale with depth, and `slack` is a further error in metres."""
        reaches = sorted((value - fixed) * (factor - 1) for factor in depth.interval(sigma))
        below, above = (math.hypot(reach, _Z90 * slack) for reach in reaches)
        return Measure(value, max(value - below, 0), value + above)

    height = UNMEASURED
    if is_flat:
        width = float(
            footprint.lengths[0] if kind == classes.CURB else np.ptp(np.quantile(x, [0.005, 0.995]))
        )
    else:
        top = float(np.quantile(rise, 0.995)) + depth.road.height
        if top < 0.3 or (is_thin and np.ptp(rise) < _SHORTEST[kind]):
            return None
        height = measure(top, math.hypot(_OUTLINE * pixel, _LEVEL * distance), depth.road.height)
        across = (
            np.median(np.unique(rows, return_counts=True)[1])
            if is_thin
            else np.ptp(bearings) * focal + 1
        )
        width = float(across * pixel * (depth.metres.flat[kept] / ranges).mean() ** (2 * is_thin))
    n_rows, n_columns = cloud.is_kept.shape
    box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) / (
        [n_columns, n_rows] * 2
    )
    return {
        "points": len(kept),
        "x": float(centre.real),
        "y": float(centre.imag),
        "distance": measure(distance, 0),
        "height": height,
        "width": measure(width, _OUTLINE * pixel),
        "shared_sigma": depth.shared_sigma,
        "own_sigma": own,
        "is_cut": bool(box.min() == 0 or box.max() == 1),
        "box": tuple(box.tolist()),
        "outline": tuple(map(tuple, footprint.outlines(pixel / 2)[0].round(3).tolist())),
    }
