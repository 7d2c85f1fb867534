"""Does low confidence find the errors? `weights` count each sample that many times."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from terrasigma.uncertainty._arrays import as_outcomes, ratio


@dataclass(frozen=True)
class RiskCoverage:
    """Keeping samples with confidence of `threshold` or more keeps `coverage` of them, of which
    `risk` are wrong. One entry for each distinct confidence, the highest first."""

    threshold: np.ndarray
    coverage: np.ndarray
    risk: np.ndarray
    area: float
    """Each risk times the coverage that its step adds. Lower is better; NaN with no samples."""


def error_auroc(
    confidence: ArrayLike, correct: ArrayLike, weights: ArrayLike | None = None
) -> float:
    """The chance that a right answer is more confident than a wrong one; a tie counts half.

    NaN unless there are both right and wrong answers.
    """
    _, right, wrong = _levels(confidence, correct, weights)
    right_above = np.cumsum(right) - right / 2
    return float(ratio((wrong * right_above).sum(), right.sum() * wrong.sum()))


def risk_coverage(
    confidence: ArrayLike, correct: ArrayLike, weights: ArrayLike | None = None
) -> RiskCoverage:
    """The error rate among the most confident samples, as more and more are kept."""
    threshold, right, wrong = _levels(confidence, correct, weights)
    count = right + wrong
    kept = np.cumsum(count)
    if not len(kept):
        return RiskCoverage(threshold, np.empty(0), np.empty(0), math.nan)
    risk = np.cumsum(wrong) / kept
    return RiskCoverage(threshold, kept / kept[-1], risk, float((risk * count).sum() / kept[-1]))


def _levels(
    confidence: ArrayLike, correct: ArrayLike, weights: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distinct confidences, highest first, with the weight of right and wrong answers at each."""
    confidence, correct, weights = as_outcomes(confidence, correct, weights)
    used = weights > 0
    levels, index = np.unique(confidence[used], return_inverse=True)
    table = np.bincount(2 * index + correct[used], weights[used], 2 * len(levels))
    wrong, right = table.reshape(-1, 2)[::-1].T
    return levels[::-1], right, wrong
