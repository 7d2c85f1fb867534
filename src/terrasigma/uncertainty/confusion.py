"""Which classes are mistaken for which."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from terrasigma.errors import InputError
from terrasigma.uncertainty._arrays import as_labels, as_weights, ratio, require_shape


@dataclass(frozen=True)
class ClassScores:
    """One value a class; NaN where it would be 0 / 0."""

    iou: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


def confusion_matrix(
    truth: ArrayLike, predicted: ArrayLike, n_classes: int, weights: ArrayLike | None = None
) -> np.ndarray:
    """Counts with truth in rows and predictions in columns; integers unless `weights` are not."""
    truth = as_labels(truth, n_classes, "truth")
    predicted = as_labels(predicted, n_classes, "predicted")
    require_shape(predicted, truth.shape, "predicted")
    cells = (truth * n_classes + predicted).ravel()
    counts = None if weights is None else as_weights(weights, truth.shape)
    whole = weights is None or np.asarray(weights).dtype.kind in "biu"
    table = np.bincount(cells, counts, n_classes**2).reshape(n_classes, n_classes)
    return table.astype(np.int64 if whole else np.float64, copy=False)


def class_scores(confusion: ArrayLike) -> ClassScores:
    """Intersection over union, precision and recall from a `confusion_matrix`."""
    table = np.asarray(confusion, np.float64)
    if table.ndim != 2 or table.shape[0] != table.shape[1]:
        raise InputError(f"a confusion matrix must be square, not {table.shape}")
    hits, actual, predicted = table.diagonal(), table.sum(axis=1), table.sum(axis=0)
    return ClassScores(
        iou=ratio(hits, actual + predicted - hits),
        precision=ratio(hits, predicted),
        recall=ratio(hits, actual),
    )
