"""Each pixel's own error, from signs in the depth map that it is hard."""

import numpy as np
from scipy import ndimage

from terrasigma.road.lens import Floats

CUES = ("off the road", "depth edge", "off a misread road")
_EDGE_WINDOW = 7


def error_cues(depth: Floats, heights: Floats, misreading: float) -> Floats:
    """(cues, rows, columns). `heights` are above the road."""
    logs = np.log(depth)
    nearest = ndimage.minimum_filter(np.nan_to_num(logs, nan=np.inf), _EDGE_WINDOW)
    farthest = ndimage.maximum_filter(np.nan_to_num(logs, nan=-np.inf), _EDGE_WINDOW)
    off_road = np.tanh(abs(heights))
    # The road recedes quickly too, but predictably.
    edge = (farthest - nearest).clip(0, 1) * (0.25 + 0.75 * off_road)
    return np.stack([np.sqrt(off_road), edge, misreading * np.sqrt(off_road)])


def own_sigma(cues: Floats, weights: tuple[float, ...]) -> Floats:
    """Of log depth. The causes are taken as independent."""
    return np.sqrt(np.tensordot(np.square(weights, dtype=np.float32), cues**2, 1))
