"""Simulated findings whose truth is known, reviewed in a fixed or a learning order."""

import numpy as np

from terrasigma.lidar.reviewing.ranking import Ranking
from terrasigma.report.finding import Finding

KINDS = ("wire", "building", "ground", "noise")


def simulate_findings(seed, count, *, false_kind):
    """Their probabilities are calibrated, except that only 5% of `false_kind` are errors."""
    random = np.random.default_rng(seed)
    kinds = random.choice(KINDS, count, p=[0.2, 0.2, 0.4, 0.2])
    chances, sizes = random.uniform(0.5, 0.99, count), np.ceil(random.lognormal(4, 1, count))
    is_error = random.random(count) < np.where(kinds == false_kind, 0.05, chances)
    order, findings = np.argsort(-chances * sizes), []
    for rank, k in enumerate(order, 1):
        labels = f"{k % 20}.laz", "", 5, "vegetation", 0, str(kinds[k])
        scores = int(sizes[k]), chances[k], chances[k] * sizes[k]
        findings.append(Finding(rank, *labels, *scores, 0, 0, 0, 1, 1, 1, 0, ()))
    return findings, is_error[order]


def learning_order(findings, is_error, n_verdicts, n_pinned=2):
    """As on the page, the next `n_pinned` keep their places."""
    ranking, outcomes = Ranking(findings), np.full(len(findings), np.nan)
    order, is_listed = list(range(n_pinned + 1)), np.arange(len(findings)) <= n_pinned
    for step in range(n_verdicts):
        outcomes[order[step]] = is_error[order[step]]
        ranking.learn(outcomes, [order[step]])
        [best] = ranking.best(np.flatnonzero(~is_listed), 1)
        is_listed[best] = True
        order.append(best)
    return order[:n_verdicts]


def points_found(seed, false_kind, n_verdicts=100):
    """Wrong points found in the fixed order, the learning one, and one that skips `false_kind`."""
    findings, is_error = simulate_findings(seed, 2000, false_kind=false_kind)
    wrong = is_error * [f.points for f in findings]
    learnt = wrong[learning_order(findings, is_error, n_verdicts)]
    skipping = wrong[[f.suggested_name != false_kind for f in findings]]
    return [found[:n_verdicts].sum() for found in (wrong, learnt, skipping)]
