"""The road's plane. Inverse depth on a plane is linear in the ray, so it is fitted there."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.road.grid import Grid
from terrasigma.road.lens import Floats

_TOLERANCE = 0.03
_SAMPLE, _TRIALS, _ROUNDS = 2500, 300, 8
_MOST_LEAN = math.radians(25)
_LEAST_SHARE = 0.12
# A bonnet or a car's roof is level too, but does not reach as far.
_LEAST_REACH = 1.5


@dataclass(frozen=True)
class Plane:
    coefficients: NDArray[np.float64]
    """Of right, down and 1, which sum to inverse depth."""
    roughness: float = 0.0
    """The usual relative error of depths on it."""
    nearest: float = math.nan
    """The depth at which it comes into view."""

    @classmethod
    def level(cls, height: float, pitch: float) -> Plane:
        return cls(np.array([0, math.cos(pitch), math.sin(pitch)]) / height)

    @property
    def height(self) -> float:
        """Of the camera."""
        return float(1 / np.linalg.norm(self.coefficients))

    @property
    def pitch(self) -> float:
        """Of the camera, in radians below the plane's horizon."""
        return math.asin(self.coefficients[2] * self.height)

    @property
    def axes(self) -> NDArray[np.float64]:
        """Rows are the road's right, forward and up, in the camera's right, down and forward."""
        up = -self.coefficients * self.height
        forward = np.array([0, 0, 1]) - up[2] * up
        forward /= np.linalg.norm(forward)
        return np.array([np.cross(forward, up), forward, up])

    def points(self, depth: Floats, grid: Grid) -> Floats:
        """(3, rows, columns): right, forward and up from the road beneath the camera."""
        found = np.stack(
            [(a * grid.right + b * grid.down + c) * depth for a, b, c in self.axes.tolist()]
        )
        found[2] += self.height
        return found


def fit_road(depth: Floats, grid: Grid, pitch: float = 0.0) -> Plane | None:
    """The best-supported plane that is roughly level for a camera at this pitch, if any."""
    is_below = grid.down > 0.02 - math.tan(pitch)
    places = np.flatnonzero(is_below & np.isfinite(depth))
    if len(places) < 200:
        return None
    rng = np.random.default_rng(0)
    places = places[rng.integers(len(places), size=_SAMPLE)]
    depths = depth.flat[places].astype(float)
    points = np.column_stack([grid.right.flat[places], grid.down.flat[places], np.ones(_SAMPLE)])
    points *= depths[:, None]

    first, second, third = points[rng.integers(_SAMPLE, size=(3, _TRIALS))]
    normals = np.cross(second - first, third - first)
    with np.errstate(all="ignore"):
        trials = normals / (normals * first).sum(axis=1, keepdims=True)
    level = Plane.level(1, pitch).coefficients
    trials = trials[trials @ level > math.cos(_MOST_LEAN) * np.linalg.norm(trials, axis=1)]
    if not len(trials):
        return None
    # Nothing lies beneath a road.
    misses = ((trials @ points.T - 1) / _TOLERANCE).astype(np.float32)
    best = trials[
        (np.exp(-0.5 * misses.clip(-6, 6) ** 2) - 0.5 * (misses > 3)).sum(axis=1).argmax()
    ]
    for _ in range(_ROUNDS):
        weights = 1 / (1 + ((points @ best - 1) / _TOLERANCE) ** 2)
        best = np.linalg.lstsq(points * weights[:, None], weights)[0]

    misses = abs(points @ best - 1)
    is_on = misses < 2 * _TOLERANCE
    if is_on.mean() < _LEAST_SHARE or best @ level < math.cos(_MOST_LEAN) * np.linalg.norm(best):
        return None
    nearest, farthest = np.quantile(depths[is_on], [0.1, 0.98])
    if farthest < _LEAST_REACH * depths[is_on].min():
        return None
    return Plane(best, 1.48 * float(np.median(misses[is_on])), float(nearest))
