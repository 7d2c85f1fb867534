"""Each pixel's own error, from signs in the depth map that it is hard."""

import numpy as np
from scipy import ndimage

from terrasigma.road.lens import Floats

COVERAGE = 0.9
CUES = ("everywhere", "off the road", "depth edge", "distance", "misread distance")
_EDGE_WINDOW = 7
_NEAR = 4.0


def error_cues(depth: Floats, heights: Floats, misreading: float) -> Floats:
    """(cues, rows, columns). `heights` are above the road."""
    logs = np.log(depth)
    nearest = ndimage.minimum_filter(np.nan_to_num(logs, nan=np.inf), _EDGE_WINDOW)
    farthest = ndimage.maximum_filter(np.nan_to_num(logs, nan=-np.inf), _EDGE_WINDOW)
    off_road = np.tanh(abs(heights))
    distance = np.maximum(logs - np.float32(np.log(_NEAR)), 0)
    # The road recedes quickly too, but predictably.
    edge = (farthest - nearest).clip(0, 1) * (0.25 + 0.75 * off_road)
    return np.stack([np.ones_like(depth), off_road, edge, distance, misreading * distance])


def own_sigma(cues: Floats, weights: tuple[float, ...]) -> Floats:
    """Of log depth. The causes are taken as independent."""
    return np.sqrt(np.tensordot(np.square(weights, dtype=np.float32), cues**2, 1))
