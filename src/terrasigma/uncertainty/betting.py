"""Bounds on a rate, bad / (bad + good), that hold however often they are looked at.

A gambler bets against "the rate is at least r" on each draw, at odds that are fair if it is r. If
that claim is true, the chance that the capital ever grows to 1 / risk is at most `risk` (Ville's
inequality). Nothing is assumed but that draws are independent and their chances known.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit

Floats = NDArray[np.float64]

# The capital is divided among fixed bets, so that no bet depends on an outcome. Counting an
# unknown outcome against the gambler then only ever lowers the capital.
_STAKES = np.array([0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98])
"""Betting on a low rate: the share of the capital that the heaviest bad draw would lose."""
_STAKE_SHARES = np.array([1, 1, 2, 3, 5, 15, 48, 15, 10]) / 100
_GAINS = 2.5 ** np.arange(-3.0, 11)
"""Betting on a high rate: the multiple of the capital that the heaviest bad draw would win."""
_GAIN_SHARES = np.array([2, 3, 6, 15, 25, 20, 12, 6, 4, 2, 2, 1, 1, 1]) / 100
_LARGEST_LOSS = 0.9
_LOG_ODDS_RANGE = 25.0


@dataclass(frozen=True, eq=False)
class Draws:
    """In order. A draw's weight is 1 / the chance that it had of hitting the item that it hit."""

    bad: Floats
    """Its weight if it is bad, or 0."""
    good: Floats
    most_bad: Floats
    """The most that `bad` could have been: above 0, and infinite if an item had no chance."""
    most_good: Floats


def evidence_below(draws: Draws, rate: float) -> float:
    """The log of the most capital reached. log(1 / risk) shows that the rate is below `rate`."""
    return _peak(_log_gains_below(draws, rate / (1 - rate)), _STAKE_SHARES)


def evidence_above(draws: Draws, rate: float) -> float:
    return _peak(_log_gains_above(draws, rate / (1 - rate)), _GAIN_SHARES)


def upper_bound(draws: Draws, risk: float) -> float:
    return _crossing(lambda x: evidence_below(draws, expit(x)) + np.log(risk))


def lower_bound(draws: Draws, risk: float) -> float:
    return _crossing(lambda x: -np.log(risk) - evidence_above(draws, expit(x)))


def estimate(draws: Draws) -> float:
    """The ratio estimator; NaN without data. Draws that could have weighed more count less."""
    trust = np.isfinite(draws.most_good) / draws.most_bad
    bad, good = draws.bad @ trust, draws.good @ trust
    return float(bad / (bad + good)) if bad + good else np.nan


def more_to_show_below(draws: Draws, rate: float, risk: float) -> float:
    """How many more draws it takes if they are like these; infinite if no number does."""
    return _more(_log_gains_below(draws, rate / (1 - rate)), _STAKE_SHARES, risk)


def more_to_show_above(draws: Draws, rate: float, risk: float) -> float:
    return _more(_log_gains_above(draws, rate / (1 - rate)), _GAIN_SHARES, risk)


def _log_gains_below(draws: Draws, odds: float) -> Floats:
    """By bet and draw. Each rises with `odds`, so a bound is the root of a monotonic function."""
    return np.log1p(np.outer(_STAKES, (odds * draws.good - draws.bad) / draws.most_bad))


def _log_gains_above(draws: Draws, odds: float) -> Floats:
    with np.errstate(divide="ignore"):
        affordable = _LARGEST_LOSS / (odds * draws.most_good)
    bets = np.minimum(_GAINS[:, None] / draws.most_bad, affordable)
    return np.log1p(bets * (draws.bad - odds * draws.good))


def _log_capital(by_bet: Floats, shares: Floats) -> Floats:
    top = by_bet.max(axis=0)
    return top + np.log(shares @ np.exp(by_bet - top))


def _peak(log_gains: Floats, shares: Floats) -> float:
    return float(_log_capital(log_gains.cumsum(axis=1), shares).max(initial=0))


def _more(log_gains: Floats, shares: Floats, risk: float) -> float:
    multiples = np.geomspace(0.01, 1e7, 400)
    capital = _log_capital(np.outer(log_gains.sum(axis=1), 1 + multiples), shares)
    enough = multiples[capital >= -np.log(risk)]
    return float(enough[0] * log_gains.shape[1]) if len(enough) else np.inf


def _crossing(rising: Callable[[float], float]) -> float:
    """The rate at whose log odds a rising function passes 0."""
    if rising(-_LOG_ODDS_RANGE) >= 0:
        return 0.0
    if rising(_LOG_ODDS_RANGE) <= 0:
        return 1.0
    return float(expit(brentq(rising, -_LOG_ODDS_RANGE, _LOG_ODDS_RANGE, xtol=1e-7)))
