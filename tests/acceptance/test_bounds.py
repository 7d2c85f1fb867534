import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from terrasigma.lidar.acceptance.design import plan
from terrasigma.lidar.acceptance.evidence import Evidence
from terrasigma.uncertainty import betting
from terrasigma.uncertainty.sampling import draw

pytestmark = pytest.mark.filterwarnings("error")
BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "acceptance.py"))
simulate, decide, CONTRACTS = (BENCHMARK[name] for name in ("simulate", "decide", "CONTRACTS"))


def weighted(is_bad, weights=1.0, most=1.0):
    is_bad = np.asarray(is_bad, bool)
    most = np.full(len(is_bad), most)
    return betting.Draws(is_bad * weights, ~is_bad * weights, most, most)


@pytest.mark.parametrize(("n", "errors"), [(1, 0), (299, 0), (1000, 5), (1000, 60), (50, 50)])
def test_bounds_are_a_little_wider_than_clopper_and_pearsons(n, errors):
    draws = weighted(np.diff(np.arange(n + 1) * errors // n))
    exact = stats.binomtest(errors, n).proportion_ci(0.9)
    lower, upper = betting.lower_bound(draws, 0.05), betting.upper_bound(draws, 0.05)
    assert 0.3 * exact.low <= lower <= exact.low
    assert exact.high <= upper <= 1.6 * exact.high
    assert betting.estimate(draws) == pytest.approx(errors / n)


def test_no_data_bounds_nothing():
    draws = weighted([])
    assert (betting.lower_bound(draws, 0.05), betting.upper_bound(draws, 0.05)) == (0, 1)
    assert np.isnan(betting.estimate(draws))


@pytest.mark.parametrize("evidence", [betting.evidence_below, betting.evidence_above])
def test_every_bet_is_fair_at_the_true_rate(evidence):
    """Ville's inequality, exactly: over every sequence of draws from two unequal strata."""
    # Strata of 80 and 20 items, drawn alike, with 16 and 14 bad: (chance, is bad, weight).
    kinds = np.array([(0.1, 1, 160), (0.4, 0, 160), (0.35, 1, 40), (0.15, 0, 40)])
    chances, peaks = [], []
    for sequence in product(kinds, repeat=6):
        chance, is_bad, weights = np.transpose(sequence)
        chances.append(chance.prod())
        peaks.append(np.exp(evidence(weighted(is_bad, weights, 160.0), 0.3)))
    reached = [np.dot(chances, np.array(peaks) >= level) * level for level in (1.2, 2, 4)]
    assert 0.5 < max(reached) <= 1


@pytest.mark.parametrize(
    ("period", "more", "evidence"),
    [
        (100, betting.more_to_show_below, betting.evidence_below),
        (25, betting.more_to_show_above, betting.evidence_above),
    ],
)
def test_the_draws_that_are_said_to_be_needed_decide(period, more, evidence):
    def first(n):
        return weighted(np.arange(n) % period == period // 2)

    total = 100 + more(first(100), 0.02, 0.05)
    assert evidence(first(int(0.7 * total)), 0.02) < np.log(20)
    assert evidence(first(int(1.05 * total)), 0.02) >= np.log(20)


def test_draws_follow_their_chances_and_their_key():
    chances, sizes = np.array([0, 0.7, 0, 0.3, 0]), np.array([9, 2, 9, 3, 9])
    strata, places = draw("key", chances, sizes, 20_000)
    cells, counts = np.unique(strata * 10 + places, return_counts=True)
    assert cells.tolist() == [10, 11, 30, 31, 32]
    assert stats.chisquare(counts, [7000, 7000, 2000, 2000, 2000]).pvalue > 0.001
    assert (draw("key", chances, sizes, 100)[0] == strata[:100]).all()
    assert (draw("other", chances, sizes, 100)[0] != strata[:100]).any()


@pytest.mark.parametrize("contract", ["overall", "ground omission", "wire commission"])
def test_errors_hidden_from_the_model_are_seldom_accepted(contract):
    delivery = simulate(0.02, "blind", 0)
    runs = [decide(delivery, CONTRACTS[contract], 1500, seed) for seed in range(200)]
    assert np.mean([could_accept for _, could_accept, _ in runs]) <= 0.06
    assert np.mean([answer == "reject" for answer, _, _ in runs]) <= 0.06


@pytest.mark.parametrize(("rate", "right"), [(0.005, "accept"), (0.06, "reject")])
@pytest.mark.parametrize(("contract", "model"), [("overall", "useless"), ("ground, both", "good")])
def test_a_thousand_verdicts_mostly_decide(contract, model, rate, right):
    delivery = simulate(rate, model, 0)
    answers = [decide(delivery, CONTRACTS[contract], 1000, seed)[0] for seed in range(80)]
    assert answers.count(right) >= 64


def test_a_good_model_doubles_the_precision():
    d = simulate(0.03, "good", 0)
    arrays = d.label_error, d.delivered, d.suggested, d.truth
    assert BENCHMARK["design_effect"](*arrays, repeats=300) > 2


def test_omission_and_commission_are_the_confusion_matrixs():
    d = simulate(0.1, "mediocre", 0)
    d.delivered[(d.truth == 6) & (np.arange(len(d.truth)) % 3 == 0)] = 2
    d = BENCHMARK["Delivery"](d.label_error, d.delivered, d.suggested, d.truth)
    contract, rules = d.terms(CONTRACTS["building, both"])
    sample, judged = d.judged_round("", plan(contract, rules, d.strata)[0], 50_000)
    for name, code in (("ground", 2), ("building", 6)):
        for kind, among in (("omission", d.truth), ("commission", d.delivered)):
            told = Evidence(rules, [sample], judged, kind, name).told
            true = np.mean((d.truth != d.delivered)[among == code])
            assert betting.estimate(told) == pytest.approx(true, rel=0.1)
            assert betting.lower_bound(told, 0.01) < true < betting.upper_bound(told, 0.01)
