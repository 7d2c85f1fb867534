"""The chances and the size of the next round. They affect how soon it decides, never its risks."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.acceptance.contract import OMISSION, OVERALL, Contract, Limit
from terrasigma.lidar.acceptance.evidence import Trial, more_to_decide
from terrasigma.lidar.acceptance.rules import Rules
from terrasigma.lidar.acceptance.strata import Strata, delivered_codes, suggested_codes
from terrasigma.report.acceptance_facts import INCONCLUSIVE
from terrasigma.uncertainty.sampling import favour_risk

_SMALLEST_ROUND, _LARGEST_ROUND, _LARGEST_SHARED_ROUND = 50, 1000, 300
_EXTRA_OVERALL, _EXTRA_BY_CLASS = 0.3, 0.15
"""For risky points. Limits by class need more draws, and so have fewer to spare."""
_GOOD_DELIVERY = 0.25
"""The plan is for a delivery at this part of each limit."""
_MARGIN = 2.0
"""Such a delivery takes about this many times the draws that a flawless one does."""
_MOST_FOR_ONE_LIMIT = 1000
"""Or a limit that no affordable sample can show to be met would starve the others."""
_FOR_DENOMINATORS = 0.25
_FOR_EVERY_POINT, _FOR_EACH_CLASS, _FOR_ALL_CLASSES = 0.03, 0.02, 0.1


def plan(
    contract: Contract, rules: Rules, strata: Strata, trials: Sequence[Trial] = ()
) -> tuple[NDArray[np.float64], float]:
    """Each stratum's chance, and about how many draws a good delivery would still take."""
    left = {t.limit: max(0.3, 1 - t.progress) for t in trials if t.decision == INCONCLUSIVE}
    left = left or dict.fromkeys(contract.limits, 1.0)
    # One draw serves every limit at once, so a stratum needs the most that any of them asks.
    wanted = np.max(
        [part * _wanted(limit, contract, rules, strata) for limit, part in left.items()], axis=0
    )
    wanted = np.maximum(wanted, wanted.sum() * _least_shares(rules, strata))
    return wanted / wanted.sum(), float(wanted.sum())


def round_size(contract: Contract, planned: float, trials: Sequence[Trial]) -> int:
    """Short enough for the next round to turn to the limits that are still open."""
    needed = more_to_decide(trials) if trials else planned
    n_open = sum(t.decision == INCONCLUSIVE for t in trials) or len(contract.limits)
    largest = _LARGEST_ROUND if n_open == 1 else _LARGEST_SHARED_ROUND
    return round_up(np.clip(needed if np.isfinite(needed) else planned, _SMALLEST_ROUND, largest))


def round_up(count: float) -> int:
    """To tens and to two figures, since it is a guess."""
    step = 10 ** max(1, len(str(int(count))) - 2)
    return int(np.ceil(count / step) * step)


def fewest_draws(limit: Limit, contract: Contract, rules: Rules, strata: Strata) -> float:
    """What showing this limit alone takes at the very least, since errors may hide anywhere."""
    can_be_bad, can_be_good = _sizes(limit, rules, strata)
    if not can_be_good.any():
        return np.inf if can_be_bad.any() else 0.0
    return _clean_draws(limit, contract) * can_be_bad.sum() / can_be_good.sum()


def can_be_broken(limit: Limit, rules: Rules, strata: Strata) -> bool:
    return bool(_sizes(limit, rules, strata)[0].any())


def _clean_draws(limit: Limit, contract: Contract) -> float:
    return float(np.log1p(-contract.confidence) / np.log1p(-limit.share))


def _sizes(limit: Limit, rules: Rules, strata: Strata) -> list[NDArray[np.int64]]:
    """Of each stratum, if its points can count against the limit; and if they can count for it."""
    outcomes, codes = rules.outcomes(limit.kind, limit.class_name), delivered_codes(strata.keys)
    sizes = strata.sizes * rules.tested(strata.keys)
    return [sizes * can[codes] for can in outcomes.by_code(np.any)]


def _wanted(limit: Limit, contract: Contract, rules: Rules, strata: Strata) -> NDArray[np.float64]:
    can_be_bad, can_be_good = _sizes(limit, rules, strata)
    if not can_be_bad.any():
        return np.zeros(len(strata.keys))
    n_suspects, n_good = int(can_be_bad.sum()), max(int(can_be_good.sum()), 1)
    risks = strata.expected_errors / strata.sizes
    if limit.kind == OMISSION:
        suggested = rules.code_names[suggested_codes(strata.keys)]
        is_unchanged = suggested == rules.code_names[delivered_codes(strata.keys)]
        risks *= (suggested == limit.class_name) + is_unchanged * n_good / (n_good + n_suspects)
    draws, spread = _MARGIN * _clean_draws(limit, contract), n_suspects / n_good
    even = min(draws * spread, _MOST_FOR_ONE_LIMIT) * can_be_bad / n_suspects
    denominators = _FOR_DENOMINATORS * min(draws, _MOST_FOR_ONE_LIMIT) * can_be_good / n_good
    extra = _EXTRA_OVERALL if limit.kind == OVERALL else _EXTRA_BY_CLASS
    usual = _GOOD_DELIVERY * limit.share / spread
    return np.maximum(favour_risk(even, risks, usual, extra), denominators)


def _least_shares(rules: Rules, strata: Strata) -> NDArray[np.float64]:
    """So that every point has a chance, and every class a bound, whatever the limits."""
    sizes = strata.sizes * rules.tested(strata.keys)
    _, classes = np.unique(rules.code_names[delivered_codes(strata.keys)], return_inverse=True)
    totals = np.bincount(classes, sizes)
    each = min(_FOR_EACH_CLASS, _FOR_ALL_CLASSES / np.count_nonzero(totals))
    return sizes * np.maximum(each / totals.clip(1)[classes], _FOR_EVERY_POINT / sizes.sum())
