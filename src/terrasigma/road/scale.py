"""Put a depth map into true metres, from the road, the camera's height and its focal length.

Two cues are weighed by their variances. The road says that the camera stands at its known height
above the fitted plane. The lens says that a network which never sees the focal length errs by a
power of it. Such a network also squeezes distance, the more the stranger the camera. That shows:
its road meets the sky above the true horizon. So the horizon's error sets both how far depths are
stretched and how little the road is trusted.
"""

import math
from dataclasses import dataclass

import numpy as np

from terrasigma.road.constants import Constants
from terrasigma.road.grid import Grid
from terrasigma.road.lens import Floats
from terrasigma.road.plane import Plane

USUAL_HEIGHT = 1.6
# Standard deviations of log scale.
_HEIGHT_KNOWN, _HEIGHT_UNKNOWN, _LENS, _NO_ROAD = 0.02, 0.15, 0.15, 0.25
_PER_RADIAN, _CAR_HEIGHTS = 2.0, 0.2
_FULL_MISREADING = 0.04
# The lens cue holds at this raw depth, and fades for a map that it misses by more than this.
_PIVOT, _FOREIGN = 20.0, 0.6
_USUAL_NEAREST = 6.0


@dataclass(frozen=True)
class Scale:
    factor: float
    stretch: float
    nearest: float
    """Raw depths beyond this are stretched."""
    sigma: float
    """Of the factor's logarithm, before calibration."""
    road_share: float
    """The weight of the road's cue."""
    misreading: float
    """From 0, if the road's horizon is where it should be, to 1."""

    def apply(self, depth: Floats) -> Floats:
        return self.factor * depth * np.maximum(depth / self.nearest, 1) ** self.stretch


def find_scale(
    road: Plane | None, grid: Grid, knows_focal_length: bool, constants: Constants
) -> Scale:
    """`road` is fitted to the raw depths."""
    camera = grid.lens.camera
    error, misreading, nearest = 0.0, 0.5, _USUAL_NEAREST
    if road:
        # Squeezing also bends the road. If that is dead flat, it is the camera that leans.
        most = 10 * road.roughness
        error = min(max(road.pitch - math.radians(camera.pitch_deg or 0), -most), most)
        misreading, nearest = math.tanh(max(error, 0) / _FULL_MISREADING), road.nearest
    if knows_focal_length:
        by_lens = stretch = error = 0.0
        misreading = 0.5
    else:
        stretch = constants.stretch * misreading
        by_lens = math.log(constants.focal_offset * grid.lens.relative_focal**constants.focal_power)
        by_lens -= stretch * math.log(max(_PIVOT / nearest, 1))
    if road is None:
        return Scale(math.exp(by_lens), stretch, nearest, _NO_ROAD, 0.0, misreading)

    height = camera.height_m or USUAL_HEIGHT
    by_road = math.log(height / road.height)
    road_variance = (_HEIGHT_KNOWN if camera.height_m else _HEIGHT_UNKNOWN) ** 2
    road_variance += (_PER_RADIAN * error) ** 2
    lens_variance = _LENS**2 * (1 + ((by_road - by_lens) / _FOREIGN) ** 4)
    # The lens cue is known only for cameras as high as a car's.
    lens_variance += 4 * max(abs(math.log(height / USUAL_HEIGHT)) - _CAR_HEIGHTS, 0) ** 2
    share = lens_variance / (lens_variance + road_variance)
    factor = math.exp(by_lens + share * (by_road - by_lens))
    return Scale(factor, stretch, nearest, math.sqrt(share * road_variance), share, misreading)
