"""Audit folders as users have stored them. The files in stored/ must never be made again."""

import json
import shutil
from pathlib import Path

import laspy
import numpy as np
import pytest
from reviews import Client

from terrasigma import accept, apply
from terrasigma.lidar.auditing.folder import INDEX, open_audit
from terrasigma.lidar.review import ReviewServer
from terrasigma.lidar.reviewing.verdicts import standing_verdicts

STORED = Path(__file__).parent / "stored"
FORMAT_2 = ["format-2", "format-2-findings-only"]


@pytest.fixture(params=["format-1", *FORMAT_2])
def stored(request, tmp_path, monkeypatch):
    answers = json.loads((STORED / f"{request.param}-answers.json").read_text())
    # An audit without copies finds its delivery from here.
    monkeypatch.chdir(folder := shutil.copytree(STORED / request.param, tmp_path / "audit"))
    return folder, answers


def delivered(folder, name):
    return laspy.read(next(folder.rglob(name)))


def changes(folder, corrected, name):
    before, after = (np.array(delivered(f, name).classification) for f in (folder, corrected))
    return {str(k): after[k] for k in np.flatnonzero(before != after)}


def test_its_findings_and_verdicts_open(stored):
    folder, answers = stored
    audit = open_audit(folder)
    assert [finding.reason for finding in audit.findings()] == answers["reasons"]
    assert [rows.tolist() for rows in audit.rows(audit.findings()[:3])] == answers["rows"]
    xy = delivered(folder, "tile.laz").xyz[:1, :2]
    guide = audit.guide(audit.tiles["tile.laz"])
    assert (guide.spans_at(xy).tolist(), guide.spans_at(xy + 500).tolist()) == ([0], [])
    assert [verdict.verdict for verdict in standing_verdicts(folder)] == answers.get(
        "verdicts", ["confirmed", "dismissed"]
    )
    with ReviewServer(folder) as server:
        assert (server.result().confirmed, server.result().dismissed) == (1, 1)


def test_its_index_is_never_rewritten(stored, tmp_path):
    folder, _ = stored
    before = (folder / INDEX).read_bytes()
    apply(folder, tmp_path / "corrected")
    accept(folder, samples=10)
    with ReviewServer(folder) as server:
        Client(server.url).judge(3, "unsure")
        assert server.result().unsure == 1
    assert (folder / INDEX).read_bytes() == before


def test_it_gives_the_same_corrections(stored, tmp_path):
    folder, answers = stored
    apply(folder, tmp_path / "corrected")
    assert changes(folder, tmp_path / "corrected", "tile.laz") == answers["changes"]


@pytest.mark.parametrize("stored", FORMAT_2, indirect=True)
def test_its_seams_buffers_scores_and_problems_open(stored, tmp_path):
    folder, answers = stored
    audit = open_audit(folder)
    assert sum(buffer.points for buffer in audit.buffers.values()) == answers["buffered"]
    assert [(p.kind, p.tile) for p in audit.problems()] == [("unreadable", "broken.laz")]
    for name, tile in audit.tiles.items():
        [points] = audit.open(tile)[0].chunks()
        assert points.field("label_error").sum(dtype=float) == answers["expected_errors"][name]
    apply(folder, tmp_path / "corrected")
    assert (
        changes(folder, tmp_path / "corrected", "east.laz") == answers["changes_in_the_east"] != {}
    )


def test_its_sample_gives_the_same_answer(stored):
    folder, answers = stored
    result = accept(folder, samples=0)
    for name in ("decision", "judged", "waiting", "judgements_sha256"):
        assert getattr(result, name) == answers[name]
    rate = result.overall
    assert [rate.lower, rate.estimate, rate.upper] == pytest.approx(answers["overall"], rel=1e-3)
