"""The slope and aspect of each roof's main face."""

from typing import NamedTuple

import numpy as np

from terrasigma.roofs.kernels import Floats
from terrasigma.roofs.tokens import Tokens

_PITCHED_DEGREES, _LEVEL_DEGREES, _FACE_DEGREES = 8, 3, 10
_LEAST_PITCHED_SHARE = 0.25


class MainFace(NamedTuple):
    slope: float
    aspect: float
    """Downhill, in degrees clockwise from grid north. NaN if it is level."""


def main_face(tokens: Tokens, row: int) -> MainFace:
    """The largest face; but the largest pitched one, if a quarter of the roof is pitched."""
    own = tokens[row : row + 1]
    normals, gradients, weights = own.normals[0], own.gradient[0], own.flatness[0] ** 2
    is_pitched = np.abs(gradients) > np.tan(np.radians(_PITCHED_DEGREES))
    if np.average(is_pitched, weights=weights) > _LEAST_PITCHED_SHARE:
        weights = weights * is_pitched
    is_alike = normals @ normals.T > np.cos(np.radians(_FACE_DEGREES))
    gradient = _mean(gradients, weights * is_alike[(is_alike @ weights).argmax()])
    # Once more about that mean, for the first was about a point that may lie at the face's edge.
    is_near = np.abs(gradients - gradient) <= np.abs(gradients - gradient).min() + 0.15
    uphill = own.direction(0, _mean(gradients, (weights + 1e-6) * is_near))
    slope = float(np.degrees(np.arctan(abs(uphill))))
    aspect = float(np.degrees(np.arctan2(-uphill.real, -uphill.imag)) % 360)
    return MainFace(slope, aspect if slope >= _LEVEL_DEGREES else np.nan)


def _mean(values: np.ndarray, weights: Floats) -> np.ndarray:
    return values @ weights / weights.sum()
