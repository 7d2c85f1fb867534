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


@pytest.fixture(params=["format-1"])
def stored(request, tmp_path):
    answers = json.loads((STORED / f"{request.param}-answers.json").read_text())
    return shutil.copytree(STORED / request.param, tmp_path / "audit"), answers


def test_its_findings_and_verdicts_open(stored):
    folder, answers = stored
    audit = open_audit(folder)
    assert [finding.reason for finding in audit.findings()] == answers["reasons"]
    assert [rows.tolist() for rows in audit.rows(audit.findings()[:3])] == answers["rows"]
    xy = laspy.read(folder / "tile.laz").xyz[:1, :2]
    guide = audit.guide(audit.tiles["tile.laz"])
    assert (guide.spans_at(xy).tolist(), guide.spans_at(xy + 500).tolist()) == ([0], [])
    assert [verdict.verdict for verdict in standing_verdicts(folder)] == ["confirmed", "dismissed"]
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
    before, after = (
        np.array(laspy.read(home / "tile.laz").classification)
        for home in (folder, tmp_path / "corrected")
    )
    assert {str(k): after[k] for k in np.flatnonzero(before != after)} == answers["changes"]


def test_its_sample_gives_the_same_answer(stored):
    folder, answers = stored
    result = accept(folder, samples=0)
    for name in ("decision", "judged", "waiting", "judgements_sha256"):
        assert getattr(result, name) == answers[name]
    rate = result.overall
    assert [rate.lower, rate.estimate, rate.upper] == pytest.approx(answers["overall"], rel=1e-3)
