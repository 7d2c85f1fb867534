"""From one or more raw depth maps to metres with an interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from terrasigma.errors import InputError
from terrasigma.road.constants import Constants
from terrasigma.road.grid import Grid, resized
from terrasigma.road.intervals import error_cues, own_sigma
from terrasigma.road.lens import Floats
from terrasigma.road.plane import Plane, fit_road
from terrasigma.road.scale import USUAL_HEIGHT, Scale, find_scale
from terrasigma.uncertainty.regression import decompose_regression

_LEAST_KNOWN = 0.1


@dataclass(frozen=True)
class RawDepth:
    """Along the optical axis, over the whole upright photo, at any size. 0 or NaN is unknown."""

    values: np.ndarray
    name: str = "depth map"
    knows_focal_length: bool = False
    """As Metric3D and stereo do, and ZoeDepth does not."""


@dataclass(frozen=True)
class Member:
    name: str
    scale: Scale
    native: Floats
    """In metres, at the map's own size."""
    depth: Floats


@dataclass(frozen=True)
class Depth:
    """On the grid. Sigmas are of log depth, and so nearly relative."""

    metres: Floats
    own_sigma: Floats
    shared_sigma: float
    """The error of scale, which is the same for the whole frame."""
    road: Plane
    has_road: bool
    """If not, `road` is where a level one would be."""
    points: Floats
    cues: Floats
    members: tuple[Member, ...]
    constants: Constants

    @property
    def sigma(self) -> Floats:
        return np.sqrt(self.own_sigma**2 + self.shared_sigma**2)

    def interval[Values: (float, np.ndarray)](self, sigma: Values) -> tuple[Values, Values]:
        """The factors that take a length to the ends of its 90% interval."""
        return np.exp(-self.constants.below * sigma), np.exp(self.constants.above * sigma)

    def bands(self, shape: tuple[int, int]) -> Floats:
        """Depth, lower and upper, at the photo's size and with all of the maps' detail."""
        bands = np.empty((3, *shape), np.float32)
        maps = [resized(member.native, shape) for member in self.members]
        bands[0] = maps[0] if len(maps) == 1 else np.exp(_filled(np.log(maps)).mean(axis=0))
        for band, factors in zip(bands[1:], self.interval(self.sigma), strict=True):
            np.multiply(bands[0], resized(factors, shape), out=band)
        if not np.isfinite(self.metres).all():
            bands[0, np.isnan(bands[1])] = np.nan
        return bands


def estimate_depth(maps: Sequence[RawDepth], grid: Grid, constants: Constants) -> Depth:
    """Each map is scaled alone. Then they are averaged, and their spread adds to the error."""
    camera = grid.lens.camera
    pitch = math.radians(camera.pitch_deg or 0)
    members = tuple(_scaled(raw, grid, pitch, constants) for raw in maps)
    together = decompose_regression(_filled(np.log([member.depth for member in members])))
    metres = np.exp(together.mean).astype(np.float32)
    road = fit_road(metres, grid, pitch)
    plane = road or Plane.level(camera.height_m or USUAL_HEIGHT, pitch)
    points = plane.points(metres, grid)
    cues = error_cues(metres, points[2], float(np.mean([m.scale.misreading for m in members])))
    own = np.sqrt(own_sigma(cues, constants.own) ** 2 + together.epistemic).astype(np.float32)
    # Members lean on the same height and the same road, so their scales' errors do not average out.
    shared = constants.shared * float(np.mean([member.scale.sigma for member in members]))
    return Depth(metres, own, shared, plane, road is not None, points, cues, members, constants)


def _scaled(raw: RawDepth, grid: Grid, pitch: float, constants: Constants) -> Member:
    values = np.asarray(raw.values, np.float32)
    height, width = grid.lens.shape
    if values.ndim != 2 or not values.size:
        raise InputError(f"{raw.name} must have rows and columns, not shape {values.shape}")
    rows, columns = values.shape
    if abs(math.log(columns / rows * height / width)) > 0.15:
        raise InputError(
            f"{raw.name} is {columns} × {rows}, which does not fit a photo of {width} × {height}"
        )
    values = np.where((values > 0) & np.isfinite(values), values, np.float32("nan"))
    depth = np.where(np.isnan(grid.right), np.float32("nan"), resized(values, grid.shape))
    if np.isfinite(depth).mean() < _LEAST_KNOWN:
        raise InputError(
            f"{raw.name} gives a depth to under a tenth of the photo; "
            "give a dense map, and check the lens's distortion"
        )
    road = fit_road(depth, grid, pitch)
    if (
        road is None
        and (inverse := fit_road(np.reciprocal(depth), grid, pitch))
        and abs(inverse.pitch - pitch) < 0.2
    ):
        raise InputError(f"{raw.name} seems to hold disparity or inverse depth; give depth")
    scale = find_scale(road, grid, raw.knows_focal_length, constants)
    return Member(raw.name, scale, scale.apply(values), scale.apply(depth))


def _filled(logs: np.ndarray) -> np.ndarray:
    """Where one member has no depth, it takes the mean of the others."""
    if len(logs) == 1:
        return logs
    is_known = np.isfinite(logs)
    with np.errstate(invalid="ignore"):
        return np.where(
            is_known, logs, np.nansum(logs, axis=0) / is_known.sum(axis=0, dtype=np.float32)
        )
