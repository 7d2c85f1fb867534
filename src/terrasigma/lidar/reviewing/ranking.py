"""Revise each finding's odds in the light of the verdicts on findings like it.

The audit's log-odds are shifted by three effects with normal priors: one for the finding's kind
(its delivered and suggested class), one for its kind at its size, and one for its kind in its tile.
They are the mode of their posterior, so they depend on which verdicts stand, not on their order.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit

from terrasigma.report.finding import Finding

_PRIOR_SPREADS = np.array([1.5, 0.8, 0.8])
_SUREST = 0.98
"""Beyond this, no run of dismissals could move the odds."""
_SIZE_STEP = 4


class Ranking:
    """Findings are addressed by their places in the sequence given."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self.kinds = _numbered([(f.delivered_name, f.suggested_name) for f in findings])
        sizes = np.emath.logn(_SIZE_STEP, [f.points for f in findings]).astype(np.int64)
        tiles = _numbered([f.tile for f in findings])
        self._groups = np.stack([0 * sizes, sizes, tiles], axis=1) * 3 + np.arange(3)
        self._audited = np.array([f.probability for f in findings], float)
        self._log_odds = logit(self._audited.clip(1 - _SUREST, _SUREST))
        self._harm = np.array([f.harm for f in findings], float)
        self._gain = np.ones(len(findings))

    def probability(self, place: int) -> float:
        return min(float(self._audited[place] * self._gain[place]), 1.0)

    def learn(self, outcomes: NDArray[np.float64], changed: ArrayLike) -> None:
        """`outcomes` is 1 for confirmed, 0 for dismissed and else NaN; `changed` lists places."""
        for kind in np.unique(self.kinds[np.asarray(changed, np.int64)]):
            members = np.flatnonzero(self.kinds == kind)
            groups, log_odds = self._groups[members], self._log_odds[members]
            judged = np.flatnonzero(~np.isnan(outcomes[members]))
            effects = np.zeros(groups.max() + 1)
            if len(judged):
                seen, slots = np.unique(groups[judged], return_inverse=True)
                evidence = slots, log_odds[judged], outcomes[members[judged]]
                start, spreads = np.zeros(len(seen)), _PRIOR_SPREADS[seen % 3]
                fit = minimize(_cost, start, (spreads, *evidence), "L-BFGS-B", jac=True)
                effects[seen] = fit.x
            self._gain[members] = expit(log_odds + effects[groups].sum(axis=1)) / expit(log_odds)

    def best(self, places: NDArray[np.int64], count: int) -> NDArray[np.int64]:
        """Of these rising places, those of the greatest expected harm, the greatest first."""
        cost = -self._harm[places] * self._gain[places]
        if len(places) > count:
            within = cost <= np.partition(cost, count)[count]
            places, cost = places[within], cost[within]
        return places[cost.argsort(kind="stable")[:count]]


def _numbered(values: Sequence[object]) -> NDArray[np.int64]:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)


def _cost(
    effects: NDArray, spreads: NDArray, slots: NDArray, log_odds: NDArray, outcomes: NDArray
) -> tuple[float, NDArray]:
    """The negative log posterior, and its gradient."""
    shifted = log_odds + effects[slots].sum(axis=1)
    cost = (np.logaddexp(0, shifted) - outcomes * shifted).sum()
    gradient = np.bincount(slots.ravel(), (expit(shifted) - outcomes).repeat(3))
    return cost + np.square(effects / spreads).sum() / 2, gradient + effects / spreads**2
