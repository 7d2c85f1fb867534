"""Where a sample stands: its rounds, what is judged, and what that shows."""

import hashlib
import json
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import takewhile

import numpy as np

from terrasigma.lidar.acceptance.contract import COMMISSION, OMISSION, Contract, Limit
from terrasigma.lidar.acceptance.design import fewest_draws, plan, round_up
from terrasigma.lidar.acceptance.disclosures import absent_tiles, too_little_tested
from terrasigma.lidar.acceptance.evidence import (
    CANNOT_TELL,
    Evidence,
    Risks,
    joint_decision,
    more_to_decide,
    try_limits,
)
from terrasigma.lidar.acceptance.rules import Rules
from terrasigma.lidar.acceptance.sample_file import Round, judgements, read_rounds
from terrasigma.lidar.acceptance.strata import Strata, band_name, bands, delivered_codes
from terrasigma.lidar.auditing.folder import Audit
from terrasigma.report.acceptance_facts import (
    ACCEPT,
    INCONCLUSIVE,
    REJECT,
    ClassResult,
    Excused,
    Rate,
    Reviewer,
    RoundSummary,
    StratumSummary,
)
from terrasigma.uncertainty import betting

_FEWEST_FOR_A_TREND = 50
_OFTEN_THINNED = ("ground", "vegetation")


class Standing:
    def __init__(self, audit: Audit, contract: Contract, rules: Rules, strata: Strata) -> None:
        self._contract, self._rules, self._strata = contract, rules, strata
        self.rounds, judged = read_rounds(audit), judgements(audit)
        points = [point for each in self.rounds for point in each.points]
        # Stopping at the first gap keeps a reviewer who skips hard points from choosing the sample.
        self._points = list(takewhile(judged.__contains__, points))
        self.used = {point: judged[point] for point in self._points}
        self.waiting = len(set(points) - judged.keys())
        self.held_back = len(judged.keys() & set(points)) - len(self.used)
        self.cannot_tell = sum(j.class_name is None for j in self.used.values())
        places = {None: CANNOT_TELL} | {name: k for k, name in enumerate(rules.names)}
        self._judged = np.array([places[judged[p].class_name] for p in self._points], np.intp)
        self.trials = try_limits(contract, rules, self.rounds, self._judged) if self.used else []
        on_limits = joint_decision(self.trials) if self.used else INCONCLUSIVE
        self.is_open = on_limits == INCONCLUSIVE
        """Whether more draws can settle anything."""
        obstacles = absent_tiles(audit.problems()), too_little_tested(contract, rules, strata)
        self.cannot_accept = " ".join(filter(None, obstacles)) or None
        self.decision = INCONCLUSIVE if self.cannot_accept and on_limits == ACCEPT else on_limits
        keys = np.array([key for each in self.rounds for key in each.strata[each.drawn]], np.int64)
        self._keys = keys[: len(self._points)]

    def more_needed(self) -> int | None:
        if not self.is_open or self.cannot_accept:
            return None
        if len(self._points) >= _FEWEST_FOR_A_TREND:
            more = more_to_decide(self.trials)
        else:
            fewest = np.array([self._fewest(limit) for limit in self._contract.limits])
            _, planned = plan(self._contract, self._rules, self._strata)
            more = fewest[np.isfinite(fewest)].max(initial=planned)
        return round_up(more) if np.isfinite(more) else None

    def rate(self, kind: str, class_name: str | None) -> Rate:
        evidence = Evidence(self._rules, self.rounds, self._judged, kind, class_name)
        risks, told = Risks.of(self._contract), evidence.told
        limit = next(
            (x for x in self._contract.limits if (x.kind, x.class_name) == (kind, class_name)), None
        )
        decision = next((t.decision for t in self.trials if t.limit == limit), INCONCLUSIVE)
        errors, right = (
            len({self._points[k] for k in np.flatnonzero(side)}) for side in (told.bad, told.good)
        )
        rate = Rate(
            is_tested=True,
            estimate=betting.estimate(told) if evidence.can_err or not right else 0.0,
            lower=betting.lower_bound(evidence.at_best, risks.false_rejection),
            upper=evidence.can_err * betting.upper_bound(evidence.at_worst, risks.false_acceptance),
            judged=errors + right,
            errors=errors,
            limit=limit.share if limit else None,
            decision=decision if limit else None,
            fewest_samples=float(np.ceil(self._fewest(limit))) if limit else None,
        )
        is_excused = kind == OMISSION and class_name in self._rules.excused()
        if is_excused or (kind == COMMISSION and not self._delivered_as(class_name)):
            return replace(rate, is_tested=False, estimate=np.nan, lower=0.0, upper=1.0)
        return rate

    def excused(self) -> tuple[Excused, ...]:
        """Most first."""
        rules, judged = self._rules, self._judged
        is_excused = rules.excuses[delivered_codes(self._keys), judged] & (judged != CANNOT_TELL)
        draws = np.flatnonzero(is_excused & rules.tested(self._keys))
        names = {self._points[k]: str(rules.truths[judged[k]]) for k in draws}
        return tuple(Excused(*pair) for pair in Counter(names.values()).most_common())

    def thinned(self) -> list[str]:
        """Ground or vegetation, if leaving them unclassified is most of what rejects."""
        rules, codes, judged = self._rules, delivered_codes(self._keys), self._judged
        broken = [t.evidence.told.bad for t in self.trials if t.decision == REJECT]
        if not broken:
            return []
        errors = np.max(broken, axis=0)
        is_left = rules.unclassified[codes] & rules.scheme_allows[codes, judged]
        by_class = {n: errors[is_left & (rules.truths[judged] == n)].sum() for n in _OFTEN_THINNED}
        if sum(by_class.values()) <= errors.sum() / 2:
            return []
        return [name for name, weight in by_class.items() if weight]

    def classes(self) -> tuple[ClassResult, ...]:
        rules, excused = self._rules, {each.name for each in self.excused()}
        found = []
        for name in rules.names:
            omission, commission = self.rate(OMISSION, name), self.rate(COMMISSION, name)
            trials = [trial for trial in self.trials if trial.limit.class_name == name]
            decision = (
                joint_decision(trials) if trials else omission.decision or commission.decision
            )
            points = self._delivered_as(name)
            if points or name in rules.required | excused or omission.errors:
                found.append(ClassResult(name, points, decision, omission, commission))
        return tuple(found)

    def reviewers(self) -> tuple[Reviewer, ...]:
        times = defaultdict(list)
        for judgement in self.used.values():
            times[judgement.reviewer].append(judgement.time)
        return tuple(Reviewer(name, len(t), min(t), max(t)) for name, t in sorted(times.items()))

    def judgements_sha256(self) -> str:
        rows = [[p.tile_sha256, p.row, j.class_name] for p, j in self.used.items()]
        return hashlib.sha256(json.dumps(rows).encode()).hexdigest()

    def _delivered_as(self, class_name: str | None) -> int:
        rules, keys = self._rules, self._strata.keys
        is_named = rules.code_names[delivered_codes(keys)] == class_name
        return int(self._strata.sizes[is_named & rules.tested(keys)].sum())

    def _fewest(self, limit: Limit) -> float:
        return fewest_draws(limit, self._contract, self._rules, self._strata)


def summarise_round(each: Round) -> RoundSummary:
    band, has_chance = bands(each.strata), each.chances > 0
    strata = tuple(
        StratumSummary(
            band_name(k),
            int(each.sizes[has_chance & (band == k)].sum()),
            float(each.chances[band == k].sum()),
            int((band[each.drawn] == k).sum()),
        )
        for k in np.unique(band[has_chance])
    )
    return RoundSummary(each.time, each.seed, len(each.drawn), each.model_sha256, strata)
