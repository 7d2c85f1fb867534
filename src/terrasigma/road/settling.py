"""From each pixel's probabilities to its class."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from terrasigma.road.classes import LAMP_POST, TRUNK
from terrasigma.road.lens import Floats


def settle(chances: Floats) -> tuple[NDArray[np.uint8], Floats]:
    """Classes and their probabilities. A stem is all trunk or all post, by its pixels' vote."""
    chances = chances.copy()
    lead = chances[LAMP_POST] - chances[TRUNK]
    chances[TRUNK] += chances[LAMP_POST]
    chances[LAMP_POST] = 0
    labels = chances.argmax(axis=0).astype(np.uint8)
    stems, _ = ndimage.label(labels == TRUNK, np.ones((3, 3)))
    leads, totals = (np.bincount(stems.ravel(), own.ravel()) for own in (lead, chances[TRUNK]))
    leads = leads / totals.clip(1e-9)
    labels[(leads[stems] > 0) & (stems > 0)] = LAMP_POST
    shares = np.r_[1, (1 + abs(leads[1:])) / 2].astype(np.float32)
    return labels, chances.max(axis=0) * shares[stems]
