"""How near the nearest of some points truly is, if each may be misplaced and mislabelled.

The least of many noisy distances is too small, and adding noise again to simulate it doubles that
error. So the true least distance is inferred: one point lies at it, and the others thicken beyond
it as a power of their excess, as those of a roof, a crown or rough grass do.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.lidar.corridors.catenary import Floats
from terrasigma.report.corridor_facts import Interval
from terrasigma.uncertainty.regression import COVERAGE

WINDOW = 8.0
"""Points over this many standard errors beyond the nearest say nothing of it."""
MOST_POINTS = 96

# In standard errors from the nearest point: the places tried for the truth.
_TRIED = np.linspace(-4, 5, 46)
# The noise is measured on other points than these, so it may be off by such factors.
_NOISE_FACTORS = np.array([0.55, 0.75, 1.0, 1.3])
_STEP, _LOWEST = 0.02, -10.0
_NORMAL = np.array([NormalDist().inv_cdf((k + 0.5) / 24) for k in range(24)])
_NORMAL /= _NORMAL.std()
_MOST_CASES, _NEGLIGIBLE = 32, 0.004
# In standard errors, fitted on simulated lines: no real surface thickens by an exact power.
_ROUGHNESS = 0.35
_THIN, _THIN_POINTS = 12.0, 12


def _profiles() -> Floats:
    """For each power, at each standardised excess: the logs of the blurred density and its sum,
    and the bell's height over that density."""
    excess = np.arange(_LOWEST, 34, _STEP)
    bell = np.exp(-0.5 * np.square(np.arange(-500, 501) * _STEP))
    sharp = [np.where(excess > 0, excess**power, 0) for power in (0, 1, 2, 4)]
    blurred = np.array([np.convolve(own, bell / bell.sum(), "same") for own in sharp]) + 1e-30
    logs = np.log([blurred, blurred.cumsum(axis=1) * _STEP])
    return np.stack([*logs, np.exp(-0.5 * np.square(excess)) / blurred], axis=1)


_PROFILES = _profiles()


@dataclass(frozen=True, eq=False)
class Least:
    """A distribution. Its weights fall short of 1 by the chance that no point is an obstacle."""

    values: Floats
    weights: Floats
    likeliest: int
    """The point that is nearest, in the case that holds the median."""

    def interval(self) -> Interval:
        order = self.values.argsort()
        below = self.weights[order].cumsum() - self.weights[order] / 2
        shares = [0.5, (1 - COVERAGE) / 2, (1 + COVERAGE) / 2]
        found = np.interp(shares, below, self.values[order].clip(0), right=np.inf)
        return Interval(*found.round(3).tolist())

    def chance_under(self, limit: float) -> float:
        return round(float(self.weights[self.values < limit].sum()), 3)


def least(
    distances: Floats, chances: NDArray, places: NDArray, noise: Floats, shared_error: Floats
) -> Least:
    """Each array has a row a point, by rising distance. `chances` are those of being an obstacle.

    Labels in one of the `places` go wrong together, the most doubtful first.
    """
    chances, remaining, likeliest = chances.astype(float), 1.0, 0
    values, weights = [], []
    for case in range(_MOST_CASES):
        if remaining < _NEGLIGIBLE or not len(alive := np.flatnonzero(chances > 0)):
            break
        first, is_last = alive[0], case == _MOST_CASES - 1
        chance, is_with = chances[first], places == places[first]
        if is_last or chance > 1 - _NEGLIGIBLE:
            chance = 1.0
        own = distances[(chances > 0.5) | (is_with & (chances >= chances[first]))]
        excess = (own[:MOST_POINTS] - own[0]) / noise[first]
        reach = min(excess[-1], WINDOW) if len(excess) == MOST_POINTS else WINDOW
        if len(own) >= _THIN_POINTS and own[-1] - own[0] < _THIN * noise[first]:
            # The far side of a thin thing fades too, and would make its near side seem sharp.
            reach = min(reach, (own[len(own) // 2] - own[0]) / noise[first])
        posterior = _posterior(excess[excess <= reach], reach, _PROFILES)
        tried = own[0] + noise[first] * _TRIED[posterior > 1e-4]
        spread = np.hypot(shared_error[first], noise[first] * _ROUGHNESS) * _NORMAL
        values.append((tried[:, None] + spread).ravel())
        weights.append(posterior[posterior > 1e-4].repeat(len(spread)))
        weights[-1] *= remaining * chance / weights[-1].sum()
        likeliest = int(first) if remaining > 0.5 else likeliest
        remaining *= 1 - chance
        chances[is_with] = (chances[is_with] - chance) / max(1 - chance, 1e-9)
    total = 1.0 if remaining >= _NEGLIGIBLE else 1 - remaining
    return Least(np.concatenate(values), np.concatenate(weights) / total, likeliest)


@kernel
def _posterior(excess: Floats, reach: float, profiles: Floats) -> Floats:
    """The points are all those within `reach`. How thickly they come is integrated out."""
    logs = np.empty((len(_TRIED), len(profiles), len(_NOISE_FACTORS)))
    for t, power, f in np.ndindex(logs.shape):
        factor, of_others, of_nearest = _NOISE_FACTORS[f], 0.0, 0.0
        scale = 1 / (factor * _STEP)
        shift = 0.5 - _LOWEST / _STEP - _TRIED[t] * scale
        for value in excess:
            k = int(value * scale + shift)
            of_others += profiles[power, 0, k]
            of_nearest += profiles[power, 2, k]
        whole, count = profiles[power, 1, int(reach * scale + shift)], len(excess)
        logs[t, power, f] = (
            np.log(of_nearest + 1e-300) + of_others - (count - 1) * whole - count * np.log(factor)
        )
    posterior, highest = np.zeros(len(_TRIED)), logs.max()
    for t, power, f in np.ndindex(logs.shape):
        posterior[t] += np.exp(logs[t, power, f] - highest)
    return posterior / posterior.sum()
