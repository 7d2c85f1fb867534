"""Filter-based selection: features are ranked by a statistic, with no learner in the loop."""

import numpy as np
from numpy.typing import NDArray

_REDUNDANT = 0.9


def separation(features: NDArray, is_member: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Fisher's ratio between one class and the rest, for each row of (features, points)."""
    own, rest = features[:, is_member], features[:, ~is_member]
    if not own.size or not rest.size:
        return np.zeros(len(features))
    return (own.mean(axis=1) - rest.mean(axis=1)) ** 2 / (
        own.var(axis=1) + rest.var(axis=1) + 1e-12
    )


def select(features: NDArray, labels: NDArray, count: int) -> list[int]:
    """The rows that best part the classes, passing over any that repeats a better one."""
    scores = sum(separation(features, labels == label) for label in np.unique(labels))
    with np.errstate(all="ignore"):
        is_repeat = abs(np.corrcoef(features)) > _REDUNDANT
    chosen: list[int] = []
    for row in np.argsort(scores)[::-1].tolist():
        if not is_repeat[row, chosen].any():
            chosen.append(row)
    return chosen[:count]
