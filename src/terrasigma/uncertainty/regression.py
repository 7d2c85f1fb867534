"""Split an ensemble's doubt about a number into two variances, and score intervals."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from terrasigma.errors import InputError
from terrasigma.uncertainty._arrays import as_floats, require_shape

COVERAGE = 0.9
"""Of the intervals that results give."""
HALF_WIDTH = NormalDist().inv_cdf((1 + COVERAGE) / 2)
"""Of such an interval, in the sigmas of a normal error."""


@dataclass(frozen=True)
class RegressionUncertainty:
    """The mean and variance of the members' mixture. Variances are in squared units."""

    mean: np.ndarray
    aleatoric: np.ndarray
    """The mean of the members' own variances."""
    epistemic: np.ndarray
    """The variance of the members' means."""
    total: np.ndarray


def decompose_regression(
    means: ArrayLike, variances: ArrayLike | None = None
) -> RegressionUncertainty:
    """Both arguments have shape (members, ...). Without `variances`, members claim no noise."""
    means = as_floats(means)
    if not means.ndim or not len(means):
        raise InputError(f"means must have shape (members, ...), not {means.shape}")
    epistemic = means.var(axis=0)
    aleatoric = np.zeros_like(epistemic)
    if variances is not None:
        variances = as_floats(variances)
        require_shape(variances, means.shape, "variances")
        if (variances < 0).any():
            raise InputError("variances must not be negative; are they log variances?")
        aleatoric = variances.mean(axis=0)
    return RegressionUncertainty(means.mean(axis=0), aleatoric, epistemic, aleatoric + epistemic)


def interval_score(
    truth: ArrayLike, lower: ArrayLike, upper: ArrayLike, coverage: float
) -> np.ndarray:
    """Each interval's width, and a penalty if it misses (Gneiting and Raftery). Less is better."""
    if not 0 < coverage < 1:
        raise InputError(f"coverage must lie between 0 and 1, not {coverage}")
    truth, lower, upper = map(as_floats, (truth, lower, upper))
    miss = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return upper - lower + 2 / (1 - coverage) * miss
