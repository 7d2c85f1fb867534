import numpy as np
import pytest
from queues import points_found, simulate_findings
from reviews import Yard
from scipy.optimize import brentq
from scipy.special import expit, logit

from terrasigma.lidar.reviewing.ranking import Ranking
from terrasigma.report.review_page import class_keys


def test_learning_comes_close_to_knowing_which_kind_is_false():
    fixed, learning, knowing = np.sum([points_found(s, "ground") for s in range(3)], axis=0)
    assert knowing > 1.2 * fixed
    assert learning - fixed > 0.75 * (knowing - fixed)


def test_learning_costs_little_where_the_audit_is_calibrated():
    fixed, learning, _ = np.sum([points_found(s, None) for s in range(3)], axis=0)
    assert learning > 0.97 * fixed


def test_one_dismissal_moves_the_odds_as_the_closed_form_says():
    findings, _ = simulate_findings(0, 50, false_kind=None)
    ranking, outcomes = Ranking(findings), np.r_[0, np.full(49, np.nan)]
    np.testing.assert_array_equal(ranking.best(np.arange(50), 20), range(20))
    ranking.learn(outcomes, [0])
    # With one observation the three effects add up to one, whose variance is the sum of theirs.
    odds = logit(findings[0].probability)
    shift = brentq(lambda s: s / (1.5**2 + 2 * 0.8**2) + expit(odds + s), -9, 0)
    assert ranking.probability(0) == pytest.approx(expit(odds + shift), abs=1e-3)
    for place, finding in enumerate(findings):
        is_alike = finding.suggested_name == findings[0].suggested_name
        assert (ranking.probability(place) < finding.probability) == is_alike
    ranking.learn(outcomes * np.nan, [0])
    assert ranking.probability(0) == findings[0].probability


def test_the_served_queue_learns_keeps_pinned_findings_and_remembers(serve, tmp_path):
    yard = Yard()
    groups = [*np.split(yard.rows["shed"], 10), *np.split(yard.rows["wire"], 4)]
    audit = yard.audit(tmp_path / "audit", [yard.write(tmp_path / "a.las")], groups)
    client = serve(audit)
    for rank in (1, 2, 3, 4):
        reply = client.judge(rank, "dismissed", pinned=[rank + 1])
    kinds = [finding["suggested_name"] for finding in reply["findings"]]
    assert kinds == ["building"] + ["wire"] * 4 + ["building"] * 5
    assert serve(audit).call("findings/listing", pinned=[5], more=99) == reply | {"changed": []}
    wires = client.call("findings/listing", kind=1, more=3)
    assert ([f["rank"] for f in wires["findings"]], wires["unlisted"]) == ([11, 12, 13], 1)


def test_classes_get_their_codes_or_initials_as_keys():
    classes = {"vegetation": (3, 4, 5), "roadway": (11,), "rail": (10,), "arch": (30,)}
    assert class_keys(classes) == {"vegetation": "345", "roadway": "r", "rail": "b", "arch": "a"}
    keys = "".join(class_keys({f"class {code}": (code,) for code in range(1, 60)}).values())
    assert len(set(keys)) == len(keys)
    assert not set(keys) & set("cduz")
