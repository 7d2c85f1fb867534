"""The errors that ZoeDepth makes on real streets, laid on exact depth."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from terrasigma.simulate.photos.street import POST, SKY, THING, TRUNK
from terrasigma.simulate.photos.view import View

_REACH = 80.0


def like_a_network(view: View, rng: np.random.Generator) -> NDArray[np.float32]:
    """Curbs fade, roads ripple, foliage closes, thin things fatten or melt into what is behind
    them, edges smear, the sky comes near, distance is squeezed, and scale follows the lens."""
    shape, size = view.depth.shape, view.depth.size**0.5

    def field(down: float, stretch: float = 1) -> NDArray:
        """Smooth, with features this share of the photo high, and `stretch` times as wide."""
        coarse = rng.normal(0, 1.4, (np.divide(shape, [1, stretch]) / size / down).astype(int) + 2)
        return ndimage.zoom(coarse, np.divide(shape, coarse.shape), order=1)

    is_sky, stands = view.kinds == SKY, view.parts >= 0
    depth = view.level_depth + rng.uniform(0, 0.8) * (view.depth - view.level_depth)
    logs = np.log(np.where(is_sky, 200, depth.clip(max=200)))
    lifted = np.where(stands, view.heights.clip(0, 3) / 3, 0)
    logs += lifted * (0.08 * field(0.2) + rng.normal(0, 0.07, view.parts.max() + 3)[view.parts])
    logs += rng.uniform(0.005, 0.025) * field(0.3) + rng.uniform(0.001, 0.005) * field(0.04)
    # Its bins leave ripples across the road, and the photo's last rows curl.
    phase = logs * rng.uniform(8, 30) + 1.5 * field(0.15)
    logs += rng.uniform(0, 0.006) * np.sin(phase) * (1 + 0.5 * field(0.2))
    last_rows = np.exp(-np.arange(shape[0])[::-1, None] / rng.uniform(2, 10))
    logs += rng.uniform(0.002, 0.004) * field(0.015, 8) + 0.02 * last_rows * (
        field(0.3) + rng.normal()
    )
    logs -= (view.parts == -2) * rng.choice([0, rng.uniform(0, 0.8)])

    # Toward the top, sky takes the depth of what stands beside it, or of nothing at all.
    rows = (shape[0] / 2 - np.arange(shape[0])[:, None]).clip(0) / shape[0]
    ceiling = np.log(100) - rows * rng.uniform(0, 4.5) + 0.15 * field(0.3)
    reach = round(size * rng.uniform(0.03, 0.12))
    weights = ndimage.uniform_filter(1.0 * stands, reach)
    beside = (ndimage.uniform_filter(logs * stands, reach) + 0.1 * ceiling) / (weights + 0.1)
    logs = np.where(is_sky, beside, logs)

    is_thin = np.isin(view.kinds, (POST, TRUNK))
    behind = ndimage.grey_closing(logs, (1, round(size * 0.015)))
    lost = (rng.normal(0.1, 0.25, view.parts.max() + 3)[view.parts] + 0.15 * field(0.1)).clip(0, 1)
    logs += (is_thin | (view.kinds == THING)) * lost * (behind - logs)
    closed = ndimage.grey_opening(logs, round(size * rng.uniform(0.008, 0.025)))
    logs = ndimage.grey_erosion(closed, (1, rng.choice([1, 3])))
    logs = ndimage.gaussian_filter(logs, size * rng.uniform(0.003, 0.006))

    scale = 0.72 * (view.focal / size) ** 0.75 * rng.lognormal(0, 0.1)
    squeeze = rng.uniform(0, 0.3)
    depth = np.exp(logs)
    depth = depth * (1 + depth / 10) ** -squeeze * 1.7**squeeze / scale
    return ((depth**-4 + _REACH**-4) ** -0.25).astype(np.float32)
