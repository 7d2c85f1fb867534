"""Checks and small sums that the other modules share."""

import numpy as np
from numpy.typing import ArrayLike

from terrasigma.errors import InputError


def as_floats(values: ArrayLike) -> np.ndarray:
    """Keep float32, which is twice as fast; everything else becomes float64."""
    array = np.asarray(values)
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def as_class_scores(values: ArrayLike, name: str) -> np.ndarray:
    scores = as_floats(values)
    if scores.ndim < 2 or not scores.shape[0] or not scores.shape[-1]:
        raise InputError(f"{name} must have shape (members, ..., classes), not {scores.shape}")
    return scores


def as_probabilities(values: ArrayLike, name: str) -> np.ndarray:
    array = np.asarray(values, np.float64)
    # A float32 sum of probabilities may pass 1 by a rounding error.
    if array.size and not (array.min() >= 0 and array.max() <= 1 + 1e-5):
        raise InputError(f"{name} must lie between 0 and 1; leave out what was not assessed (NaN)")
    return np.minimum(array, 1)


def as_labels(values: ArrayLike, n_classes: int, name: str) -> np.ndarray:
    labels = np.asarray(values)
    if labels.size and (
        labels.dtype.kind not in "biu" or labels.min() < 0 or labels.max() >= n_classes
    ):
        raise InputError(f"{name} must be integers from 0 to {n_classes - 1}")
    return labels.astype(np.intp, copy=False)


def as_weights(values: ArrayLike | None, shape: tuple[int, ...]) -> np.ndarray:
    """One flat float64 weight for each sample."""
    weights = np.ones(shape) if values is None else np.asarray(values, np.float64)
    require_shape(weights, shape, "weights")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("weights must be finite and not negative")
    return weights.ravel()


def as_outcomes(
    confidence: ArrayLike, correct: ArrayLike, weights: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Flat confidence, outcome (0 or 1) and weight."""
    stated = as_probabilities(confidence, "confidence")
    right = as_labels(correct, 2, "correct")
    require_shape(right, stated.shape, "correct")
    return stated.ravel(), right.ravel(), as_weights(weights, stated.shape)


def require_shape(array: np.ndarray, shape: tuple[int, ...], name: str) -> None:
    if array.shape != shape:
        raise InputError(f"{name} must have shape {shape}, not {array.shape}")


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> np.ndarray:
    """Divide, with a quiet NaN for 0 / 0."""
    with np.errstate(invalid="ignore"):
        return np.true_divide(numerator, denominator)


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float(ratio((values * weights).sum(), weights.sum()))
