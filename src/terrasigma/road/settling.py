"""From each pixel's probabilities to its class."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from terrasigma.road.classes import CROWN, LAMP_POST, TRUNK
from terrasigma.road.lens import Floats

_NEAR, _BARE_LEAD = 12, 0.5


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
    for number, (rows, columns) in enumerate(ndimage.find_objects(stems), 1):
        beside = labels[: rows.stop, max(columns.start - _NEAR, 0) : columns.stop + _NEAR]
        # A trunk whose top is in sight has leaves somewhere beside or above it.
        if rows.start > 0 and not (beside == CROWN).any():
            leads[number] = max(leads[number], _BARE_LEAD)
    labels[(leads[stems] > 0) & (stems > 0)] = LAMP_POST
    shares = np.r_[1, (1 + abs(leads[1:])) / 2].astype(np.float32)
    return labels, chances.max(axis=0) * shares[stems]
