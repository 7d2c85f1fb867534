import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pytest
from audits import write_audit
from scenes import CORNER, write_tile
from typer.testing import CliRunner

import terrasigma
from terrasigma.cli import app
from terrasigma.errors import InputError
from terrasigma.lidar.acceptance import population
from terrasigma.lidar.acceptance.sample_file import (
    SamplePoint,
    judge,
    judged_count,
    read_rounds,
    undo_judgement,
    waiting_points,
)
from terrasigma.lidar.acceptance.strata import stratum_keys
from terrasigma.lidar.reviewing.verdicts import CONFIRMED, Verdict, add_verdict
from terrasigma.report.delivery_facts import DUPLICATES, MISSING, UNREADABLE, Problem

pytestmark = pytest.mark.filterwarnings("error")
NAMES = {2: "ground", 5: "vegetation", 6: "building", 14: "wire"}
MARKUP = '<b id="injected">A & "B"'
LOOSE = 'overall = "10%"'
N = 5000


@pytest.fixture(autouse=True)
def _without_waiting_for_the_disk(monkeypatch):
    def connect(*arguments, real=sqlite3.connect, **options):
        database = real(*arguments, **options)
        database.execute("PRAGMA synchronous = OFF")
        return database

    monkeypatch.setattr(sqlite3, "connect", connect)


@dataclass
class Delivery:
    audit: object
    truth: dict
    tiles: list

    def accept(self, contract=None, **options):
        path = self.audit.folder.parent / "contract.toml"
        path.write_text(contract or "")
        return terrasigma.accept(self.audit.folder, contract and path, **options)

    def judge(self, points=None, reviewer="first reviewer"):
        for point in waiting_points(self.audit) if points is None else points:
            judge(self.audit, point, NAMES[self.truth[point.tile_sha256][point.row]], reviewer)

    def settle(self, contract=None):
        for _ in range(10):
            if (result := self.accept(contract, seed=1)).decision != "inconclusive":
                return result
            self.judge()
        pytest.fail("ten rounds decided nothing")


def deliver(folder, spoil=lambda truth: truth, doubt=None, contract=LOOSE, **dimensions):
    """Two tiles. By default the model doubts just the points that are wrong."""
    folder.mkdir(exist_ok=True)
    tiles, truths = [], []
    for k in range(2):
        rng = np.random.default_rng(k)
        truth = rng.choice(list(NAMES), N, p=[0.5, 0.35, 0.14, 0.01]).astype(np.uint8)
        codes, xyz = spoil(truth), CORNER + rng.random((N, 3)) * 50
        path = write_tile(folder / f"{k}.laz", xyz, classification=codes, **dimensions)
        label_error = np.where(codes == truth, 0.0005, 0.9) if doubt is None else doubt
        tiles.append((path, np.broadcast_to(label_error, N), truth, []))
        truths.append(truth)
    audit = write_audit(folder / "audit", tiles, contract=contract)
    hashes = [tile.sha256 for tile in audit.tiles.values()]
    return Delivery(audit, dict(zip(hashes, truths, strict=True)), tiles)


def every(step, code):
    return lambda truth: np.where(np.arange(N) % step == 0, code, truth)


def test_a_good_delivery_is_accepted_only_once_it_is_judged(tmp_path):
    delivery = deliver(tmp_path, contract=None)
    first = delivery.accept(seed=1)
    assert (first.decision, first.judged, first.overall.upper) == ("inconclusive", 0, 1)
    assert np.isnan(first.overall.estimate)
    assert first.waiting == len(waiting_points(delivery.audit)) > 150
    assert first.is_default_contract
    assert "No contract was given" in first.notes[0]
    assert delivery.accept().report == first.report
    result = delivery.settle()
    assert (result.decision, result.overall.estimate, result.more_needed) == ("accept", 0, None)
    assert 1 - 0.05 ** (1 / result.rounds[0].draws) < result.overall.upper < 0.02
    assert [(r.name, r.judgements) for r in result.reviewers] == [("first reviewer", result.judged)]
    assert {c.name for c in result.classes} == set(NAMES.values())


@pytest.mark.parametrize("doubt", [None, 0.0, np.nan])
def test_errors_are_found_whether_the_model_sees_them_or_not(tmp_path, doubt):
    result = deliver(tmp_path, every(2, 6), doubt).settle()
    assert result.decision == "reject"
    assert 0.1 < result.overall.lower < 0.43 < result.overall.upper


def test_neither_the_models_doubt_nor_the_queues_verdicts_are_errors(tmp_path):
    delivery = deliver(tmp_path, doubt=0.99)
    for sha256 in delivery.truth:
        rows, codes = np.arange(N), np.full(N, 9, np.uint8)
        add_verdict(delivery.audit.folder, Verdict(sha256, CONFIRMED, rows, rows, codes, "", ""))
    result = delivery.settle()
    assert (result.decision, result.overall.estimate) == ("accept", 0)


def test_lost_wires_are_rejected_while_the_ground_passes(tmp_path):
    delivery = deliver(tmp_path, lambda truth: np.where(truth == 14, 1, truth))
    contract = 'classes.wire.omission = "5%"\nclasses.ground.commission = "10%"'
    result = delivery.settle(contract)
    decisions = {c.name: c.decision for c in result.classes if c.decision}
    assert (result.decision, decisions) == ("reject", {"ground": "accept", "wire": "reject"})
    assert result.judged <= 300
    assert any("can only be rejected" in note for note in result.notes)
    # Where wires are not required, leaving them unclassified is no error; the change shows.
    lenient = delivery.accept(LOOSE)
    assert lenient.overall.errors == 0
    assert "reject" in lenient.history[0]
    assert 'classes.wire.omission = "5%"' in lenient.history[0]


def test_a_rare_class_can_pass_on_commission_but_omission_is_said_to_be_costly(tmp_path):
    delivery = deliver(tmp_path)
    result = delivery.settle('classes.wire.commission = "5%"')
    assert (result.decision, result.judged < 120) == ("accept", True)
    result = delivery.accept('classes.wire.omission = "5%"')
    assert result.decision == "inconclusive"
    assert any("Accepting wire omission takes some" in note for note in result.notes)


def test_cannot_tell_helps_neither_answer_until_it_is_rechecked(tmp_path):
    delivery = deliver(tmp_path)
    delivery.accept(seed=1, samples=90)
    points = waiting_points(delivery.audit)
    delivery.judge(points[1::2])
    for point in points[::2]:
        judge(delivery.audit, point, None, "first reviewer")
    result = delivery.accept(samples=0)
    assert (result.decision, result.cannot_tell) == ("inconclusive", len(points[::2]))
    assert (result.overall.lower, result.overall.estimate) == (0, 0)
    assert result.overall.upper > 0.5
    delivery.accept(recheck=True)
    assert waiting_points(delivery.audit) == points[::2]
    assert delivery.settle().decision == "accept"


def test_a_skipped_point_holds_back_those_after_it_and_undo_returns_the_latest(tmp_path):
    delivery = deliver(tmp_path)
    assert (waiting_points(delivery.audit), undo_judgement(delivery.audit)) == ([], None)
    delivery.accept(seed=1, samples=90)
    points = waiting_points(delivery.audit)
    delivery.judge(points[:3] + points[4:])
    result = delivery.accept()
    assert (result.decision, result.judged, result.waiting) == ("inconclusive", 3, 1)
    assert [undo_judgement(delivery.audit) for _ in range(2)] == points[:-3:-1]
    assert waiting_points(delivery.audit) == [points[3], *points[-2:]]
    assert judged_count(delivery.audit) == len(points) - 3
    with pytest.raises(InputError, match="not a class"):
        judge(delivery.audit, points[3], "tree", "")
    with pytest.raises(InputError, match="not in the sample"):
        judge(delivery.audit, SamplePoint(points[3].tile_sha256, N), "ground", "")


def test_the_seed_fixes_the_points_whatever_the_names_and_chunks(tmp_path, monkeypatch):
    delivery = deliver(tmp_path, every(20, 6))
    delivery.accept(seed=7, samples=400)
    [drawn] = read_rounds(delivery.audit)
    keys = {
        sha256: stratum_keys(every(20, 6)(truth).astype(np.uint8), truth, np.float32(label_error))
        for sha256, (_, label_error, truth, _) in zip(delivery.truth, delivery.tiles, strict=True)
    }
    assert [keys[p.tile_sha256][p.row] for p in drawn.points] == drawn.strata[drawn.drawn].tolist()

    monkeypatch.setattr(population, "_CHUNK", 777)
    renamed = [
        (shutil.copy(path, tmp_path / f"{9 - k}.laz"), *rest)
        for k, (path, *rest) in enumerate(delivery.tiles)
    ]
    for seed in (7, 8):
        again = write_audit(tmp_path / str(seed), renamed[::-1], contract=LOOSE)
        terrasigma.accept(again.folder, seed=seed, samples=400)
        assert (read_rounds(again)[0].points == drawn.points) == (seed == 7)


def test_another_seed_or_model_only_adds_to_the_sample(tmp_path):
    delivery = deliver(tmp_path, every(2, 6))
    before = delivery.settle()
    tiles = [(path, np.linspace(0, 1, N), *rest) for path, _, *rest in delivery.tiles]
    delivery.audit = write_audit(delivery.audit.folder, tiles, contract=LOOSE)
    after = delivery.accept(seed=2)
    assert (after.overall, after.rounds) == (before.overall, before.rounds)
    assert any("Seed 2 was not used" in note for note in after.notes)
    delivery.accept(seed=2, samples=30)
    delivery.judge()
    after = delivery.accept()
    assert (after.decision, [r.seed for r in after.rounds]) == ("reject", [1, 2])
    assert after.judged > before.judged


def test_changed_tiles_are_refused_and_a_redelivery_discloses_the_first(tmp_path):
    delivery = deliver(tmp_path, every(2, 6))
    rejected = delivery.settle()
    write_tile(tmp_path / "0.laz", [CORNER])
    with pytest.raises(InputError, match=r"0\.laz has changed"):
        delivery.accept()
    again = deliver(tmp_path)
    assert again.accept(seed=1).judged == 0
    result = again.settle()
    assert result.decision == "accept"
    assert any(f"reject after {rejected.judged}" in line for line in result.history)
    with closing(sqlite3.connect(again.audit.folder / "sample.sqlite")) as database:
        [[kept]] = database.execute("SELECT count(*) FROM judgements")
    assert kept == rejected.judged + result.judged


def test_withheld_synthetic_and_overlap_points_are_never_drawn(tmp_path):
    rows = np.arange(N)
    delivery = deliver(tmp_path, every(10, 12), withheld=rows % 10 == 1, synthetic=rows % 10 == 2)
    result = delivery.accept(seed=1, samples=1000)
    assert {point.row % 10 for point in waiting_points(delivery.audit)} == set(range(3, 10))
    assert (result.points, result.tested_points) == (10_000, 7000)
    assert all("1,000 (10.0%)" in line for line in result.untested[:3])
    # A round that gave overlap points no chance says nothing about a class that they may hide.
    delivery.judge(waiting_points(delivery.audit)[:150])
    assert delivery.accept().decision == "accept"
    result = delivery.accept('required = ["ground"]\nclasses.ground.omission = "10%"')
    assert [c.omission.upper for c in result.classes if c.name == "ground"] == [1]


def told(delivery, *options):
    """What the command says under the audit's contract."""
    return CliRunner().invoke(app, ["accept", str(delivery.audit.folder), *options])


def headline(result):
    return result.report.read_text().partition('id="limits"')[0]


def test_a_further_limit_does_not_excuse_buildings_left_unclassified(tmp_path):
    delivery = deliver(tmp_path, lambda t: np.where((t == 6) & (np.arange(N) % 10 > 0), 1, t))
    for contract in ('overall = "5%"', 'overall = "5%"\nclasses.ground.commission = "10%"'):
        result = delivery.settle(contract)
        assert (result.decision, result.excused) == ("reject", ())
        assert not any("Most of the errors" in note for note in result.notes)


def test_unclassified_points_with_the_overlap_flag_are_as_code_12(tmp_path):
    flag = np.arange(N) % 5 == 0
    flagged = deliver(tmp_path / "flag", every(5, 1), overlap=flag, point_format=6)
    for delivery in (flagged, deliver(tmp_path / "code", every(5, 12))):
        for contract in (LOOSE, 'classes.ground.omission = "10%"'):
            result = delivery.settle(contract)
            assert (result.decision, result.untested_share) == ("accept", 0.2)
        assert "Not tested: 20.0% of the points" in told(delivery).stdout.splitlines()[1]
        assert "Not tested: 20.0% of the points" in headline(result)
        assert delivery.settle('overall = "2%"\nrequired = ["ground"]').decision == "reject"


def test_an_excused_class_stands_beside_the_answer_and_has_no_rate(tmp_path):
    delivery = deliver(tmp_path, lambda truth: np.where(truth == 6, 1, truth))
    result = delivery.settle()
    points = {point for each in read_rounds(delivery.audit) for point in each.points}
    count = sum(int(delivery.truth[p.tile_sha256][p.row] == 6) for p in points)
    stored = json.loads(told(delivery, "--json").stdout)
    assert stored["decision"] == "accept"
    assert stored["excused"] == [{"name": "building", "judged": count}]
    [building] = [each for each in stored["classes"] if each["name"] == "building"]
    lines = told(delivery).stdout.splitlines()
    for kind in ("omission", "commission"):
        assert (building[kind]["is_tested"], building[kind]["estimate"]) == (False, None)
        [row] = [line for line in lines if line.startswith(f"building {kind}")]
        assert ("not tested" in row, "%" in row) == (True, False)
    assert f"{count} building" in lines[1]
    assert f"{count} building" in headline(result)


@pytest.mark.parametrize(
    ("code", "flag", "terms", "remedy"),
    [
        (12, None, "", "12"),
        (12, None, 'required = ["water"]', "12"),
        (40, None, "", "40"),
        (1, "overlap", "", "12"),
        (1, "withheld", "", '"withheld"'),
    ],
)
def test_a_mostly_untested_delivery_is_accepted_only_if_the_contract_says(
    tmp_path, code, flag, terms, remedy
):
    most, contract = np.arange(N) % 5 < 3, f"{LOOSE}\n{terms}\n"
    flags = {flag: most, "point_format": 6} if flag else {}
    delivery = deliver(tmp_path, lambda t: np.where(most, code, t), 0, contract, **flags)
    delivery.accept(seed=1, samples=200)
    delivery.judge()
    result, command = delivery.accept(), told(delivery)
    assert (result.decision, result.overall.decision) == ("inconclusive", "accept")
    assert (result.waiting, result.more_needed, command.exit_code) == (0, None, 4)
    assert f"add {remedy} to the contract's ignore" in command.stdout
    assert "60.0% of the measured points" in headline(result)
    assert delivery.settle(f"{contract}ignore = [{remedy}]").decision == "accept"


def test_a_rejection_for_thinned_ground_says_what_allows_it(tmp_path):
    delivery = deliver(tmp_path, lambda t: np.where((t == 2) & (np.arange(N) % 2 > 0), 1, t))
    result, remedy = delivery.settle(), 'required = ["building", "vegetation", "wire"]'
    assert result.decision == "reject"
    assert any("ground left unclassified" in note and remedy in note for note in result.notes)
    assert delivery.settle(f"{LOOSE}\n{remedy}").decision == "accept"


def test_a_contract_that_nothing_can_break_is_refused(tmp_path):
    with pytest.raises(InputError, match="nothing to test"):
        deliver(tmp_path, every(1, 1)).accept()


def test_a_report_is_never_replaced(tmp_path):
    delivery = deliver(tmp_path)
    signed = delivery.settle().report
    signed.write_text("signed")
    assert delivery.accept(LOOSE).report == signed
    assert delivery.accept(samples=5).report != signed
    assert signed.read_text() == "signed"


def test_exit_codes_and_json(tmp_path):
    def run(folder, *options, script=""):
        script += "\nfrom terrasigma.cli import main; main()"
        command = [sys.executable, "-c", script, "accept", folder, *options]
        return subprocess.run(command, capture_output=True, text=True)

    good, bad = deliver(tmp_path / "good"), deliver(tmp_path / "bad", every(2, 6))
    first = run(good.audit.folder, "--seed", "1")
    assert first.returncode == 4
    assert f"terrasigma review {good.audit.folder} --sample" in first.stdout
    good.settle()
    bad.settle()
    accepted, rejected = run(good.audit.folder, "--json"), run(bad.audit.folder)
    assert (accepted.returncode, rejected.returncode, run(tmp_path).returncode) == (0, 3, 2)
    assert json.loads(accepted.stdout, parse_constant=pytest.fail)["rounds"][0]["seed"] == 1
    assert rejected.stdout.startswith("Reject")
    for error, code in (("KeyboardInterrupt", 130), ("MemoryError", 1)):
        script = f"import terrasigma\ndef stop(*_, **__): raise {error}\nterrasigma.accept = stop"
        assert run(good.audit.folder, script=script).returncode == code


def test_the_report_in_a_browser(tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    playwright = pytest.importorskip("playwright.sync_api")
    delivery = deliver(tmp_path, every(2, 6))
    contract = f'# {MARKUP}\nclasses.building.commission = "5%"'
    delivery.accept(contract, seed=123456, samples=40)
    delivery.judge(reviewer=MARKUP)
    result, problems = delivery.accept(contract), []
    with playwright.sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=chromium).new_page(offline=True)
        tab.on("console", lambda message: problems.append(message.text))
        tab.goto(result.report.as_uri())
        text = tab.inner_text("body")
        assert not tab.locator("#injected").count()
        for width in (1280, 780, 360):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert not problems
    assert text.count(MARKUP) == 2
    facts = "Reject.", "seed 123456", result.judgements_sha256, *delivery.truth, *result.untested
    assert [fact for fact in facts if fact not in text] == []


def test_buffers_are_outside_the_population_even_if_it_was_counted_before(tmp_path, monkeypatch):
    monkeypatch.setattr(population, "_CHUNK", 700)
    delivery = deliver(tmp_path, every(3, 9))
    first = delivery.settle()
    assert (first.decision, first.points, first.buffer_points) == ("reject", 2 * N, 0)

    # The copies stay the same while the buffers change. These hold every error, and more.
    for step in (7, 11):
        is_copy = (np.arange(N) % 3 == 0) | (np.arange(N) % step == 0)
        options = {"contract": LOOSE, "buffers": [is_copy] * 2}
        delivery.audit = write_audit(delivery.audit.folder, delivery.tiles, **options)
        result = delivery.settle()
        assert (result.points, result.buffer_points) == (2 * sum(~is_copy), 2 * sum(is_copy))
        assert (result.decision, result.overall.errors) == ("accept", 0)
        assert not any(is_copy[p.row] for each in read_rounds(delivery.audit) for p in each.points)
        assert result.delivery_sha256 == first.delivery_sha256
        assert any("the answer was reject" in line for line in result.history)


def test_a_second_name_that_is_all_buffer_changes_nothing(tmp_path):
    delivery = deliver(tmp_path)
    first = delivery.settle()
    twin = shutil.copyfile(tmp_path / "0.laz", tmp_path / "z.laz"), *delivery.tiles[0][1:]
    for owner in (0, 2):
        buffers = [np.full(N, k not in (1, owner)) for k in range(3)]
        options = {"contract": LOOSE, "buffers": buffers, "frames": [0] * 3}
        write_audit(delivery.audit.folder, [*delivery.tiles, twin], **options)
        result = delivery.accept()
        assert (result.points, result.overall) == (2 * N, first.overall)


def test_tiles_with_equal_files_of_scores_are_counted_apart(tmp_path):
    delivery = deliver(tmp_path, doubt=0.0)
    audit = write_audit(tmp_path / "scores", delivery.tiles, contract=LOOSE, findings_only=True)
    assert len({tile.audited_sha256 for tile in audit.tiles.values()}) == 1
    counts = np.bincount(np.concatenate(list(delivery.truth.values())))
    result = terrasigma.accept(audit.folder, seed=1)
    assert {c.name: c.points for c in result.classes} == {n: counts[k] for k, n in NAMES.items()}
    delivery.accept(seed=1)
    assert waiting_points(audit) == waiting_points(delivery.audit)


@pytest.mark.parametrize(
    ("kind", "spoil", "decision"),
    [
        (UNREADABLE, np.copy, "inconclusive"),
        (MISSING, np.copy, "inconclusive"),
        (MISSING, every(2, 9), "reject"),
        (DUPLICATES, np.copy, "accept"),
    ],
)
def test_defects_are_disclosed_and_an_absent_tile_bars_acceptance(tmp_path, kind, spoil, decision):
    delivery = deliver(tmp_path, spoil)
    delivery.settle()
    problem = Problem(kind, "lost.laz", f"lost.laz has {MARKUP}", (0.0, 0.0, 1.0, 1.0))
    write_audit(delivery.audit.folder, delivery.tiles, contract=LOOSE, problems=[problem])
    result = delivery.accept()
    assert (result.decision, result.problems, result.waiting) == (decision, (problem,), 0)
    assert (f"is {kind} (lost.laz)" in (result.cannot_accept or "")) == (kind != DUPLICATES)
    page = result.report.read_text()
    assert "lost.laz has &lt;b" in page
    said = CliRunner().invoke(app, ["accept", str(delivery.audit.folder)]).stdout
    assert f"which the report lists: {kind} (1)" in " ".join(said.split())
