"""The columns that the judge reads, and the tables from which kernels fill them.

The judge's weights were trained on these columns: after any change, train it again.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.auditing import sightings as s
from terrasigma.lidar.auditing.delivery import Delivery
from terrasigma.nets.compiled_ops import Floats

EVIDENCE_SET = "label-evidence-1"
KINDS = ("other", "ground", "vegetation", "building", "noise", "water", "wire", "tower", "bridge")
"""Classes whose mistakes, and the model's mistakes on them, the judge knows by name."""

# The columns. The rival is the likeliest class that the label does not stand for.
_LABEL_KIND, _RIVAL_KIND = 0, len(KINDS)
(
    MEANT,
    ALLOWED,
    USUAL,
    RIVAL_USUAL,
    EXAMPLES,
    NEAR_HEIGHT,
    FAR_HEIGHT,
    NOVELTY,
    _DISAGREEMENT,
    _RIVALS_WITH_LABEL,
    _RIVALS_LABELLED_RIGHT,
    _EXCUSED,
    POOLS,
) = range(2 * len(KINDS), 2 * len(KINDS) + 13)
N_POOLS, POOL_COLUMNS = 3, 5
"""Voxels of 2, 4 and 8 m. They nest in the engine's cells, so no halo is needed."""
CROWDING = POOLS + 3
"""Of the like points in the 2 m voxel, the share that is doubted."""
N_COLUMNS = 48

LOGIT_GAIN = 0.2

# Vendors leave whole thickets as class 1, so below this no stretch of it breaks a habit.
_LOW_PLANT_METRES = 3
# Where the catch-all has one in eight of a kind of point, it is at most even odds a mistake.
_EVEN_CHANCE = np.log(np.float32(1 / 7))


class Tables(NamedTuple):
    """A delivery's conventions, as kernels take them."""

    label_of_code: NDArray[np.int16]
    means: Floats
    opposes: Floats
    """Classes that a label does not stand for, and that the scheme has a label for."""
    excuses: Floats
    patience: Floats
    right_labels: NDArray[np.int64]
    """Like `patience`, it ends in an axis for `FAR_HEIGHT`, counted from its lowest value."""
    fixed: Floats
    """The columns that depend only on label and rival: with habits as an excuse, and without."""
    examples: NDArray[np.int64]
    breaches: Floats


def tables_for(delivery: Delivery) -> Tables:
    found, labels = delivery.conventions, delivery.labels
    names, right = found.model.class_names, found.right_labels

    def one_hot(names: Iterable[str]) -> NDArray[np.bool_]:
        return np.equal.outer([found.model.part_of.get(name, name) for name in names], KINDS)

    fixed = np.zeros((2, *found.means.shape, N_COLUMNS), np.float32)
    label_kinds = np.where(labels.catch_all, "other", found.kinds).tolist()
    fixed[..., _LABEL_KIND:_RIVAL_KIND] = one_hot(label_kinds)[:, None]
    fixed[..., _RIVAL_KIND:MEANT] = one_hot(names)
    fixed[..., _DISAGREEMENT] = np.log10(found.disagreement + 1e-3) + 1.5
    lenient, strict = fixed
    lenient[..., _RIVALS_WITH_LABEL] = np.sqrt(found.shares)
    lenient[..., _RIVALS_LABELLED_RIGHT] = found.shares[right, np.arange(len(right))]
    lenient[..., _EXCUSED] = excuses = found.allows & ~found.means
    strict[..., _RIVALS_LABELLED_RIGHT] = 1

    opposes = ~found.means & (right >= 0)
    means, opposes, excuses = np.array([found.means, opposes, excuses & opposes], np.float32)
    by_height = np.full((len(right), 256), -1)
    for k in np.flatnonzero(right >= 0):
        by_height[k] = labels.of_code[delivery.suggested[right[k]].codes_at(s.FAR_HEIGHTS)]
    is_low_plant = np.outer(np.equal(names, "vegetation"), s.FAR_HEIGHTS < _LOW_PLANT_METRES)
    patience = found.patience[..., None]
    return Tables(
        np.where(labels.of_code < labels.n_used, labels.of_code, np.int16(-1)),
        means,
        opposes,
        excuses,
        np.where(is_low_plant & (patience > 0), np.inf, patience).astype(np.float32),
        by_height,
        fixed,
        delivery.cross_fit.examples,
        found.breaches.astype(np.float32),
    )


def bounded(logits: Floats, columns: Floats, breaches: Floats) -> Floats:
    """The judge's log-odds, within what follows from Bayes' rule whatever it has learnt.

    The more usual the catch-all is for such a point, the less of it can be mistakes. And if a share
    of the rival class is known to have this label wrongly, the model's odds count by that share.
    """
    meant, usual = (columns[:, k] / np.float32(LOGIT_GAIN) for k in (MEANT, USUAL))
    highest = np.where(columns[:, _LABEL_KIND], _EVEN_CHANCE - usual, np.float32(np.inf))
    lowest = np.log(breaches + np.float32(1e-12)) - meant
    return np.maximum(np.minimum(logits, highest), lowest)
