"""What the judged draws show about one rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.acceptance.contract import Contract, Limit
from terrasigma.lidar.acceptance.rules import Rules
from terrasigma.lidar.acceptance.sample_file import Round
from terrasigma.lidar.acceptance.strata import delivered_codes
from terrasigma.report.acceptance_facts import ACCEPT, INCONCLUSIVE, REJECT
from terrasigma.uncertainty import betting

CANNOT_TELL = -1


class Evidence:
    """`judged` holds the class of each draw up to the first that is waiting, as its place in the
    scheme, or `CANNOT_TELL`. The rounds may come from other models and other contracts.
    """

    def __init__(
        self,
        rules: Rules,
        rounds: Sequence[Round],
        judged: NDArray[np.intp],
        kind: str,
        class_name: str | None,
    ) -> None:
        outcomes = rules.outcomes(kind, class_name)
        can_be_bad, can_be_good = outcomes.by_code(np.any)
        self.can_err = False
        columns = []
        for each in rounds:
            codes, tested = delivered_codes(each.strata), rules.tested(each.strata)
            with np.errstate(divide="ignore"):
                weights = np.where(tested, each.sizes / each.chances, 0)
            most = [weights[can[codes]].max(initial=0) for can in (can_be_bad, can_be_good)]
            self.can_err |= bool(most[0])
            # A round that could hit no error says nothing, like one that could miss some.
            heaviest = [np.full(len(each.drawn), w) for w in (most[0] or np.inf, most[1])]
            columns.append([codes[each.drawn], weights[each.drawn], *heaviest])
        codes, weights, *heaviest = (
            np.concatenate(column)[: len(judged)] for column in zip(*columns, strict=True)
        )

        def draws(bad_if_unsure: NDArray, good_if_unsure: NDArray) -> betting.Draws:
            bad = np.column_stack([outcomes.bad, bad_if_unsure])[codes, judged]
            good = np.column_stack([outcomes.good, good_if_unsure])[codes, judged]
            return betting.Draws(bad * weights, good * weights, *heaviest)

        must_be_bad, must_be_good = outcomes.by_code(np.all)
        neither = np.zeros_like(can_be_bad)
        self.told = draws(neither, neither)
        self.at_worst = draws(can_be_bad, must_be_good)
        self.at_best = draws(must_be_bad, can_be_good)


@dataclass(frozen=True)
class Risks:
    false_acceptance: float
    """Whole for each limit: a bad delivery passes only if its broken limit is shown to be met."""
    false_rejection: float
    """Shared among the limits, since any one of them can reject."""

    @classmethod
    def of(cls, contract: Contract) -> Risks:
        risk = 1 - contract.confidence
        return cls(risk, risk / len(contract.limits))


@dataclass(frozen=True)
class Trial:
    """One limit against its evidence."""

    limit: Limit
    evidence: Evidence
    risks: Risks

    @cached_property
    def progress(self) -> float:
        """Toward showing that the limit is met, which it is at 1."""
        if not self.evidence.can_err:
            return 1.0
        found = betting.evidence_below(self.evidence.at_worst, self.limit.share)
        return found / -np.log(self.risks.false_acceptance)

    @cached_property
    def decision(self) -> str:
        against = betting.evidence_above(self.evidence.at_best, self.limit.share)
        if against >= -np.log(self.risks.false_rejection):
            return REJECT
        return ACCEPT if self.progress >= 1 else INCONCLUSIVE

    @property
    def more_to_accept(self) -> float:
        draws, risk = self.evidence.at_worst, self.risks.false_acceptance
        return betting.more_to_show_below(draws, self.limit.share, risk)

    @property
    def more_to_reject(self) -> float:
        draws, risk = self.evidence.at_best, self.risks.false_rejection
        return betting.more_to_show_above(draws, self.limit.share, risk)


def try_limits(
    contract: Contract, rules: Rules, rounds: Sequence[Round], judged: NDArray[np.intp]
) -> list[Trial]:
    risks = Risks.of(contract)
    return [
        Trial(limit, Evidence(rules, rounds, judged, limit.kind, limit.class_name), risks)
        for limit in contract.limits
    ]


def joint_decision(trials: Sequence[Trial]) -> str:
    decisions = {trial.decision for trial in trials}
    return next(d for d in (REJECT, INCONCLUSIVE, ACCEPT) if d in decisions)


def more_to_decide(trials: Sequence[Trial]) -> float:
    """Draws, if they go on as they have: until one limit is shown broken, or all are shown met."""
    undecided = [trial for trial in trials if trial.decision == INCONCLUSIVE]
    return min(max(t.more_to_accept for t in undecided), *(t.more_to_reject for t in undecided))
