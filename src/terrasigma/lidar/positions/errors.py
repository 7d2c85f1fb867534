"""Statistics of residuals, after the ASPRS Positional Accuracy Standards, Edition 2."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from terrasigma.report.accuracy_facts import Errors, Interval

BLUNDER_TARGETS, BIAS_SHARE = 3, 0.25
_BLUNDER_DEVIATIONS, _LEAST_BLUNDER, _LEAST_FOR_BLUNDERS = 4, 0.05, 8
_TAIL = 0.025
_NO_INTERVAL = (math.nan, math.nan)


def robust_deviation(values: NDArray) -> float:
    """The standard deviation, if they are normal but for a few."""
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


def rms(values: NDArray, weights: NDArray | None = None) -> float:
    squares = np.square(values, dtype=float)
    return math.sqrt(np.average(squares, weights=weights)) if len(values) else math.nan


def blunders_in(residuals: NDArray[np.float64], target: float) -> NDArray[np.bool_]:
    """`target` may be NaN. So may a residual, which is then no blunder."""
    if not math.isnan(target):
        return np.abs(residuals) > BLUNDER_TARGETS * target
    if len(known := residuals[np.isfinite(residuals)]) < _LEAST_FOR_BLUNDERS:
        return np.zeros(len(residuals), bool)
    limit = max(_BLUNDER_DEVIATIONS * robust_deviation(known), _LEAST_BLUNDER)
    return np.abs(residuals - np.median(known)) > limit


def rmse_interval(*axes: NDArray[np.float64]) -> Interval:
    """Chi-squared, with fewer degrees of freedom where the squares vary more than normal ones."""
    from scipy.special import chdtri  # Slow to load, and needed only with checkpoints.

    squares = np.square(axes).sum(axis=0)
    count, mean = len(squares), float(squares.mean())
    if count < 2:
        return _NO_INTERVAL
    variance = float(squares.var(ddof=1))
    freedom = min(count, 2 * count * mean**2 / variance) if variance else count
    low, high = (math.sqrt(mean * freedom / chdtri(freedom, tail)) for tail in (_TAIL, 1 - _TAIL))
    return low, high


def with_survey(interval: Interval, survey: float) -> Interval:
    return math.hypot(interval[0], survey), math.hypot(interval[1], survey)


def errors_of(
    residuals: NDArray[np.float64],
    names: Sequence[str],
    is_blunder: NDArray[np.bool_],
    target: float,
) -> Errors:
    from scipy.special import stdtrit

    count, mean, rmse = len(residuals), float(residuals.mean()), rms(residuals)
    deviation = float(residuals.std(ddof=1)) if count > 1 else math.nan
    margin = float(stdtrit(count - 1, 1 - _TAIL)) * deviation / math.sqrt(count)
    is_biased = abs(mean) > BIAS_SHARE * target
    if math.isnan(target):
        is_biased = abs(mean) > margin and abs(mean) > BIAS_SHARE * rmse
    return Errors(
        count,
        rmse,
        rmse_interval(residuals),
        mean,
        (mean - margin, mean + margin),
        float(np.median(residuals)),
        deviation,
        float(residuals.min()),
        float(residuals.max()),
        float(np.quantile(np.abs(residuals), 0.95)),
        is_biased,
        tuple(name for name, is_one in zip(names, is_blunder, strict=True) if is_one),
        rms(residuals[~is_blunder]),
    )
