"""Every photo is worked on at one size, which is about that of a depth network's real detail."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from terrasigma.road.lens import Floats, Lens, Shape

PIXELS = 120_000


@dataclass(frozen=True)
class Grid:
    lens: Lens
    right: Floats
    down: Floats
    """Each pixel's ray, for one unit along the optical axis."""

    @classmethod
    def of(cls, lens: Lens) -> Grid:
        shrink = math.sqrt(PIXELS / math.prod(lens.shape))
        height, width = (round(side * shrink) for side in lens.shape)
        return cls(lens, *lens.rays((height, width)))

    @property
    def shape(self) -> Shape:
        return self.right.shape[0], self.right.shape[1]

    @property
    def focal(self) -> float:
        return self.lens.focal * self.shape[1] / self.lens.shape[1]


def resized(values: Floats, shape: Shape) -> Floats:
    """Bilinear. NaN spreads no further than it reached."""
    if values.shape == shape:
        return values

    def plain(layer: np.ndarray) -> Floats:
        image = Image.fromarray(layer.astype(np.float32, copy=False))
        return np.asarray(image.resize(shape[::-1], Image.Resampling.BILINEAR))

    is_known = np.isfinite(values)
    if is_known.all():
        return plain(values)
    weights = plain(is_known)
    shares = np.where(weights >= 0.5, weights, np.float32("nan"))
    return np.divide(plain(np.where(is_known, values, 0)), shares)
