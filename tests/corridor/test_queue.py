"""A corridor's folder in `review`, `apply`, `train` and `accept`."""

import json
import shutil
from pathlib import Path

import laspy
import numpy as np
import pytest
from planted_line import Line
from reviews import Client, RefusedError
from scenes import CORNER

from terrasigma import InputError, OutputError, accept, apply, audit, corridor
from terrasigma.io.las import open_tile
from terrasigma.lidar.auditing.folder import open_audit
from terrasigma.lidar.auditing.scores import ScoredTile, write_sparse_scores
from terrasigma.lidar.learning.inputs import open_inputs
from terrasigma.lidar.learning.surveys import DOUBTED, REVIEWED
from terrasigma.lidar.review import ReviewServer
from terrasigma.lidar.reviewing.ledger import SEEN_SHARE

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def line():
    return Line()


@pytest.fixture
def run(line, tmp_path):
    return corridor(line.write(tmp_path / "line.laz"), tmp_path / "corridor")


def ranks(result):
    by_action = {fault.action: fault.finding.rank for fault in result.findings}
    assert len(result.findings) == 2
    return by_action["rework"], by_action["reflight"]


def confirm(result, *chosen):
    with ReviewServer(result.folder) as server:
        for rank in chosen:
            Client(server.url).judge(rank)
    return server.result()


def codes(path):
    return np.array(laspy.read(path).classification)


def test_a_confirmed_stretch_is_corrected_and_nothing_else(line, run, tmp_path):
    reviewed = confirm(run, *ranks(run))
    assert (reviewed.confirmed, reviewed.reflights, reviewed.open) == (2, 1, 0)
    apply(run.folder, tmp_path / "out")
    expected = np.where(line.parts == "wrong", 14, line.codes)
    assert np.array_equal(codes(tmp_path / "out" / "line.laz"), expected)


def test_a_confirmed_reflight_changes_no_byte_and_is_named(run, tmp_path):
    _, gap = ranks(run)
    with ReviewServer(run.folder) as server, pytest.raises(RefusedError, match="takes no class"):
        Client(server.url).judge(gap, **{"class": "noise"})
    confirm(run, gap)
    applied = apply(run.folder, tmp_path / "out")
    assert (tmp_path / "out" / "line.laz").read_bytes() == (tmp_path / "line.laz").read_bytes()
    assert f"these confirmed findings need a reflight, and change no point: {gap}" in applied.notes


def test_a_view_holds_the_finding_and_all_that_is_near(line, run):
    with ReviewServer(run.folder) as server:
        view = Client(server.url).view(rank=ranks(run)[0])
    xyz = view["xyz"] + np.r_[view["position"], view["z"]] - CORNER
    assert xyz[: view["subject"]] == pytest.approx(line.xyz[line.parts == "wrong"], abs=1e-3)
    assert set(view["suggested"][: view["subject"]]) == {14}
    found, delivered = (np.hypot(a[:, 0] - 200, a[:, 1] + 4) < 20.0001 for a in (xyz, line.xyz))
    assert found.sum() == delivered.sum() > 1000


def test_train_doubts_open_rework_and_learns_from_verdicts(line, run):
    def labels():
        with open_inputs(run.folder, None) as inputs:
            [chunk] = inputs.tiles[0].chunks()
        return chunk.codes, chunk.marks

    is_wrong = line.parts == "wrong"
    assert np.array_equal(labels()[1], is_wrong * DOUBTED)
    confirm(run, ranks(run)[0])
    found, marks = labels()
    assert np.array_equal(found, np.where(is_wrong, 14, line.codes))
    assert np.array_equal(marks, is_wrong * REVIEWED)


@pytest.mark.parametrize("buffer", [0, 4])
def test_a_finding_across_a_seam_is_one_and_its_copies_follow_a_trim(line, tmp_path, buffer):
    x = line.xyz[:, 0]
    rows = {"west.laz": x < 200 + buffer, "east.laz": x >= 200 - buffer}
    for name, own in rows.items():
        line.write(tmp_path / "tiles" / name, own)
    result = corridor(tmp_path / "tiles", tmp_path / "corridor")
    rank, is_wrong = ranks(result)[0], line.parts == "wrong"
    with ReviewServer(result.folder) as server:
        view = (client := Client(server.url)).view(rank=rank)
        assert view["subject"] == is_wrong.sum()
        shown = view["xyz"][: view["subject"], 0] + view["position"][0] - CORNER[0]
        client.judge(rank, kept=shown < 202)
    applied = apply(result.folder, tmp_path / "out")
    expected = np.where(is_wrong & (x < 202), 14, line.codes)
    for name, own in rows.items():
        assert np.array_equal(codes(tmp_path / "out" / name), expected[own])
    assert applied.changed - applied.changed_copies == (is_wrong & (x < 202)).sum()


def test_a_verdict_on_one_gap_says_nothing_of_the_next(line, tmp_path):
    x, y, _ = line.xyz.T
    gaps = ((x > 20) & (x < 26)) | ((x > 26.3) & (x < 34))
    tile = line.write(tmp_path / "line.laz", ~(gaps & (line.parts == "wire") & (y > 2)))
    folder = (result := corridor(tile, tmp_path / "corridor")).folder
    near = [f.finding for f in result.findings if f.finding.x < CORNER[0] + 40]
    first, second = open_audit(folder).rows(near)
    assert np.isin(first, second).mean() > SEEN_SHARE
    confirm(result, near[0].rank)
    assert confirm(result).confirmed == 1


def test_verdicts_survive_another_run(run, tmp_path):
    confirm(run, *ranks(run))
    again = corridor(tmp_path / "line.laz", run.folder, limit=2, overwrite=True)
    assert confirm(again).confirmed == 2


def test_it_is_never_taken_for_an_audit(run, tmp_path):
    before = sorted(run.folder.rglob("*"))
    for sample in (accept, lambda folder: ReviewServer(folder, sample=True)):
        with pytest.raises(InputError, match=r"holds a corridor.*run `audit` on the tiles"):
            sample(run.folder)
    with pytest.raises(OutputError, match="holds a corridor; choose another folder"):
        audit(tmp_path / "line.laz", run.folder, overwrite=True)
    with pytest.raises(OutputError, match="holds a corridor; choose another folder"):
        apply(run.folder, run.folder, overwrite=True)
    assert sorted(run.folder.rglob("*")) == before


def test_it_never_goes_into_an_audit(line, tmp_path):
    folder = shutil.copytree(STORED.parents[1] / "audit/stored/format-2", tmp_path / "audit")
    before = sorted(folder.rglob("*"))
    with pytest.raises(OutputError, match="holds an audit; choose another folder"):
        corridor(line.write(tmp_path / "line.laz"), folder, overwrite=True)
    assert sorted(folder.rglob("*")) == before


def test_a_changed_tile_asks_for_this_command_again(line, run, tmp_path):
    line.write(tmp_path / "line.laz", intensity=1)
    with pytest.raises(InputError, match=r"line\.laz has changed.*`corridor --overwrite`"):
        apply(run.folder, tmp_path / "out")


def test_a_far_stray_does_not_shrink_the_map(tmp_path):
    line = Line()
    line.xyz[np.flatnonzero(line.parts == "ground")[0], 0] = 90_000
    result = corridor(line.write(tmp_path / "line.laz"), tmp_path / "corridor")
    bounds = open_audit(result.folder).tiles["line.laz"].bounds - np.tile(CORNER[:2], 2)
    assert bounds == pytest.approx([-20, -20, 320, 20], abs=0.1)


@pytest.mark.parametrize("rows", [[], [0, 49_999], [50_000, -1], range(0, 60_000, 7)])
def test_sparse_scores_are_nan_but_for_their_rows(line, tmp_path, rows):
    tile = open_tile(line.write(tmp_path / "line.laz"))
    expected, rows = np.full((tile.point_count, 2), np.nan), np.arange(tile.point_count)[rows]
    expected[rows] = np.random.default_rng(0).uniform(0, [1, 255], (len(rows), 2))
    expected[:, 1] = expected[:, 1].round()
    write_sparse_scores(tmp_path / "scores", tile.point_count, rows, np.float32(expected[rows]))
    [points] = ScoredTile(tile, tmp_path / "scores").chunks()
    found = np.c_[points.field("label_error"), points.field("suggested_class")]
    np.testing.assert_allclose(found, expected, atol=1 / 256 + 1e-6)


def test_a_stored_folder_gives_the_same_corrections(tmp_path, monkeypatch):
    """The files in stored/ must never be made again."""
    answers = json.loads((STORED / "format-2-answers.json").read_text())
    monkeypatch.chdir(folder := shutil.copytree(STORED / "format-2", tmp_path / "corridor"))
    assert [finding.reason for finding in open_audit(folder).findings()] == answers["reasons"]
    with ReviewServer(folder) as server:
        assert (server.result().confirmed, server.result().reflights) == (2, 1)
    apply(folder, tmp_path / "out")
    before, after = (codes(place / "line.laz") for place in (folder / "delivery", tmp_path / "out"))
    assert {str(k): after[k] for k in np.flatnonzero(before != after)} == answers["changes"]


def test_a_sitting_in_chromium(run):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    playwright = pytest.importorskip("playwright.sync_api")
    stretch, gap = ranks(run)
    words = {
        stretch: ("it is wire", "confirmed as wire"),
        gap: ("reflight; no point changes", "confirmed for reflight"),
    }
    with ReviewServer(run.folder) as server, playwright.sync_playwright() as driver:
        tab, errors = driver.chromium.launch(executable_path=chromium).new_page(), []
        tab.on("pageerror", lambda error: errors.append(error))
        tab.goto(server.url)
        for rank, (meaning, saved) in sorted(words.items()):
            playwright.expect(tab.locator("#if-confirmed")).to_have_text(meaning, timeout=20_000)
            assert tab.locator("#classes button").first.is_disabled() == (rank == gap)
            tab.keyboard.press("c")
            playwright.expect(tab.locator("#last")).to_have_text(f"Saved: #{rank} {saved}")
        playwright.expect(tab.locator("#message")).to_contain_text("No finding is left")
        assert "sample" not in tab.locator("body").inner_text()
    assert not errors
    assert server.result().reflights == 1
