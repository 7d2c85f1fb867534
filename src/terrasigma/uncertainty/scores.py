"""Do stated probabilities match what happened? `weights` count each sample that many times."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from terrasigma.errors import InputError
from terrasigma.uncertainty._arrays import (
    as_labels,
    as_outcomes,
    as_probabilities,
    as_weights,
    ratio,
    require_shape,
    weighted_mean,
)

# Stored confidences round to exactly 1, and one such mistake must not make the loss infinite.
SMALLEST_PROBABILITY = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Reliability:
    """Equal-width bins of confidence. `confidence` and `accuracy` are NaN in an empty bin."""

    edges: np.ndarray
    count: np.ndarray
    confidence: np.ndarray
    accuracy: np.ndarray


def reliability(
    confidence: ArrayLike, correct: ArrayLike, bins: int = 15, weights: ArrayLike | None = None
) -> Reliability:
    """Mean confidence against accuracy. A bin holds its lower edge; the last also holds 1."""
    if bins < 1:
        raise InputError(f"bins must be at least 1, not {bins}")
    confidence, correct, weights = as_outcomes(confidence, correct, weights)
    index = np.minimum((confidence * bins).astype(np.intp), bins - 1)
    count = np.bincount(index, weights, bins)
    return Reliability(
        edges=np.linspace(0, 1, bins + 1),
        count=count,
        confidence=ratio(np.bincount(index, weights * confidence, bins), count),
        accuracy=ratio(np.bincount(index, weights * correct, bins), count),
    )


def expected_calibration_error(
    confidence: ArrayLike, correct: ArrayLike, bins: int = 15, weights: ArrayLike | None = None
) -> float:
    """The mean gap between confidence and accuracy, with bins weighted by their counts."""
    table = reliability(confidence, correct, bins, weights)
    return weighted_mean(np.nan_to_num(np.abs(table.confidence - table.accuracy)), table.count)


def brier_score(
    probabilities: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None
) -> float:
    """Mean squared error of the probabilities.

    Given (..., classes) and integer labels (...), it is summed over classes and runs from 0 to 2.
    Given confidence and correct, of one shape, it runs from 0 to 1.
    """
    table, of_truth, weights = _forecasts(probabilities, labels, weights)
    squared = (1 - of_truth) ** 2
    if table is not None:
        squared += (table**2).sum(axis=1) - of_truth**2
    return weighted_mean(squared, weights)


def log_loss(
    probabilities: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None
) -> float:
    """Mean negative log probability of the truth, in nats. Takes both forms of `brier_score`."""
    _, of_truth, weights = _forecasts(probabilities, labels, weights)
    return weighted_mean(-np.log(np.maximum(of_truth, SMALLEST_PROBABILITY)), weights)


def _forecasts(
    probabilities: ArrayLike, labels: ArrayLike, weights: ArrayLike | None
) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
    """The (n, classes) table unless the form is binary, the truth's probability, and weights."""
    if np.ndim(probabilities) <= np.ndim(labels):
        confidence, correct, weights = as_outcomes(probabilities, labels, weights)
        return None, np.where(correct, confidence, 1 - confidence), weights
    table = as_probabilities(probabilities, "probabilities")
    labels = as_labels(labels, table.shape[-1], "labels")
    require_shape(labels, table.shape[:-1], "labels")
    table = table.reshape(-1, table.shape[-1])
    return table, table[np.arange(len(table)), labels.ravel()], as_weights(weights, labels.shape)
