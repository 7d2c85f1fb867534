"""What an audit writes, and what must not change it."""

import json
import os
import shutil
import sys

import laspy
import numpy as np
import pyogrio
import pytest
from commands import terrasigma
from scenes import CORNER, survey, write_survey, write_tile

from terrasigma import InputError, OutputError, audit
from terrasigma.lidar.auditing import teaching
from terrasigma.lidar.auditing.findings import LONGEST_METRES
from terrasigma.lidar.auditing.folder import open_audit
from terrasigma.lidar.deliveries import bench, reading
from terrasigma.lidar.reviewing.verdicts import CONFIRMED, Verdict, add_verdict, standing_verdicts
from terrasigma.simulate import Survey
from terrasigma.simulate.mistakes import spoil

FOOT = 0.3048


@pytest.fixture(scope="module")
def codes(scene):
    spoilt = spoil(scene.xyz, scene.classification, np.random.default_rng(0))
    return np.where(spoilt == 14, 5, spoilt)


@pytest.fixture(scope="module")
def plain(audited, codes):
    return audited(codes)


@pytest.fixture
def small(tmp_path):
    scene = survey(size=40)
    codes = spoil(scene.xyz, scene.classification, np.random.default_rng(0), 0.05)
    return write_survey(tmp_path / "small.laz", scene, classification=codes)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_the_copy_is_the_delivery_with_two_fields_more(plain):
    folder = plain.result.folder
    before, after = laspy.read(plain.source), laspy.read(folder / "tile.laz")
    for name in before.point_format.dimension_names:
        assert np.array_equal(before[name], after[name])
    assert [*after.point_format.extra_dimension_names] == ["label_error", "suggested_class"]
    assert after.label_error.dtype == np.float32
    assert sorted(contents(folder)) == ["audit.sqlite", "findings.gpkg", "report.html", "tile.laz"]
    assert plain.findings[0].reason[1:] in plain.result.report.read_text(encoding="utf-8")
    assert pyogrio.read_info(plain.result.findings_file, "findings")["features"] == len(plain.rows)


def test_findings_describe_their_own_points(plain, scene, codes):
    xyz, harms = laspy.read(plain.source).xyz, [f.harm for f in plain.findings]
    assert harms == sorted(harms, reverse=True)
    assert sum(map(len, plain.rows)) == plain.in_findings.sum() == plain.result.points_in_findings
    assert plain.result.expected_errors == pytest.approx(plain.error.sum(dtype=float))
    for rank, (finding, rows) in enumerate(zip(plain.findings, plain.rows, strict=True), 1):
        assert (finding.rank, finding.points) == (rank, len(rows))
        assert finding.probability == pytest.approx(plain.error[rows].mean(), abs=1e-3)
        assert finding.delivered == np.bincount(codes[rows]).argmax()
        assert finding.height == pytest.approx(np.ptp(xyz[rows, 2]), abs=0.01)
        assert finding.length <= LONGEST_METRES
        corners = np.array(finding.outline) @ [1, 1j]
        sides, offsets = (
            np.roll(corners, -1) - corners,
            (xyz[rows, :2] @ [1, 1j])[:, None] - corners,
        )
        assert (offsets * sides.conj()).imag.min() > 0


def test_point_order_batches_and_blocks_change_nothing(audited, plain, scene, codes, monkeypatch):
    order = np.random.default_rng(0).permutation(len(codes))
    monkeypatch.setattr(reading, "CHUNK_POINTS", 7001)
    monkeypatch.setattr(bench.Bench, "block_bytes", lambda *_: 8_000_000)
    found = audited(codes[order], Survey(*(v[order] for v in vars(scene).values())), workers=1)
    assert (found.error == plain.error[order]).all()
    assert (found.suggested == plain.suggested[order]).all()
    assert {frozenset(order[rows]) for rows in found.rows} == set(map(frozenset, plain.rows))


def test_feet_give_the_findings_of_metres(audited, plain, codes):
    xyz = laspy.read(plain.source).xyz / FOOT
    found = audited(codes, tile={"xyz": xyz, "crs": 2994, "scales": [1e-5] * 3})
    assert (found.in_findings == plain.in_findings).mean() > 0.998
    ours, theirs = found.findings[0], plain.findings[0]
    assert ours.length == pytest.approx(theirs.length, rel=0.05)
    assert [ours.x * FOOT, ours.z * FOOT] == pytest.approx([theirs.x, theirs.z], abs=3)


@pytest.mark.parametrize("teaching_points", [1, 40_000_000])
def test_tiles_share_their_conventions_and_one_ranking(tmp_path, monkeypatch, teaching_points):
    monkeypatch.setattr(teaching, "_TEACHING_POINTS", teaching_points)
    monkeypatch.setattr(teaching, "_GROUP_POINTS", 30_000)
    (delivery := tmp_path / "delivery").mkdir()
    wrong = {}
    for k, name in enumerate(["a.laz", "B.LAS", "c.laz"]):
        scene = survey(2_000_000 + k, size=60)
        agreed = np.where(np.isin(scene.classification, [3, 4, 5]), 1, scene.classification)
        codes = spoil(scene.xyz, agreed, np.random.default_rng(k))
        write_survey(delivery / name, scene, xyz=scene.xyz + CORNER + 500 * k, classification=codes)
        wrong[name] = codes != agreed
    write_tile(delivery / "empty.laz", np.empty((0, 3)))
    result, opened = audit(delivery, tmp_path / "audit"), open_audit(tmp_path / "audit")
    findings = opened.findings()
    assert [f.harm for f in findings] == sorted((f.harm for f in findings), reverse=True)
    assert {tile.name: tile.points for tile in result.tiles}["empty.laz"] == 0
    for name, own in wrong.items():
        rows = np.concatenate(opened.rows([f for f in findings if f.tile == name]))
        assert own[rows].sum() > 0.75 * max(own.sum(), len(rows))


def test_a_few_tiles_are_chosen_to_teach_spread_out_and_with_the_rare_class():
    counts = np.zeros((1000, 256), np.int64)
    counts[100:, 2], counts[777, 14] = 1000, 5
    chosen = teaching._choose(counts, np.full(1000, 1000))
    assert len(set(chosen)) == 16
    assert 777 in chosen
    assert np.diff([100, *sorted(chosen), 1000]).max() < 150
    assert len(teaching._choose(counts, np.full(1000, 15_000_000))) == 2


@pytest.mark.parametrize("count", [1, 2, 30])
def test_a_handful_of_points_with_a_far_stray(tmp_path, count):
    xyz = np.random.default_rng(0).random((count, 3)) * [20, 20, 0.1] + CORNER
    xyz[0] += [90_000, 0, 900]
    source = write_tile(tmp_path / "few.laz", xyz, classification=2 + 4 * (np.arange(count) % 2))
    assert audit(source, tmp_path / "audit").points == count
    assert np.isfinite(laspy.read(tmp_path / "audit" / "few.laz").label_error).all()


def test_overwriting_is_asked_for_gives_the_same_and_keeps_verdicts(small, tmp_path):
    folder = tmp_path / "audit"
    audit(small, folder)
    opened = open_audit(folder)
    [rows], [tile] = opened.rows(opened.findings()[:1]), opened.tiles.values()
    add_verdict(folder, Verdict(tile.sha256, CONFIRMED, rows, rows, rows.astype("u1"), "", "me"))
    before = contents(folder)
    with pytest.raises(OutputError, match="--overwrite"):
        audit(small, folder)
    audit(small, folder, overwrite=True)
    assert contents(folder)["small.laz"] == before["small.laz"]
    assert contents(folder)["verdicts.sqlite"] == before["verdicts.sqlite"]
    assert len(standing_verdicts(folder)) == 1


def test_a_failure_midway_leaves_the_earlier_audit_whole(small, tmp_path, monkeypatch):
    audit(small, tmp_path / "audit")
    before = contents(tmp_path / "audit")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("terrasigma.lidar.audit.render_audit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        audit(small, tmp_path / "audit", scheme="ahn", overwrite=True)
    assert contents(tmp_path / "audit") == before


def test_an_audited_copy_can_be_audited_again(small, tmp_path):
    audit(small, tmp_path / "once")
    audit(tmp_path / "once" / "small.laz", tmp_path / "twice")
    assert contents(tmp_path / "once")["small.laz"] == contents(tmp_path / "twice")["small.laz"]


def test_overwriting_replaces_only_an_audits_own_copies(small, tmp_path):
    (earlier := tmp_path / "earlier").mkdir()
    vendors = write_survey(earlier / "small.laz", survey(size=30)).read_bytes()
    with pytest.raises(OutputError, match="may be a delivery"):
        audit(small, earlier, overwrite=True)
    assert contents(earlier) == {"small.laz": vendors}
    audit(small, tmp_path / "audit")
    with pytest.raises(OutputError, match="also an input"):
        audit(tmp_path / "audit", tmp_path / "audit", overwrite=True)
    notes = audit(small.rename(tmp_path / "new.laz"), tmp_path / "audit", overwrite=True).notes
    assert notes[-1].endswith("not in this run, such as small.laz")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8(small, tmp_path):
    audit(small.rename(tmp_path / os.fsdecode(b"caf\xe9.laz")), tmp_path / "audit")
    opened = open_audit(tmp_path / "audit")
    assert opened.guide(opened.tiles[opened.findings()[0].tile]).span_points > 0


def test_refusals_name_the_cause_and_lose_nothing(small, tmp_path):
    before, out = small.read_bytes(), tmp_path / "audit"
    with pytest.raises(OutputError, match="may be a delivery"):
        audit(small, tmp_path, overwrite=True)
    with pytest.raises(OutputError, match="is a file"):
        audit(small, small)
    (tmp_path / "other").mkdir()
    with pytest.raises(InputError, match=r"2 tiles are called small\.laz"):
        audit([small, shutil.copy(small, tmp_path / "other" / "SMALL.laz")], out)
    with pytest.raises(InputError, match=r"raw\.laz has only the codes 0, .* `classify`"):
        audit(write_survey(tmp_path / "raw.laz", survey(size=40), classification=0), out)
    with pytest.raises(InputError, match="only the codes 1, "):
        audit(write_survey(tmp_path / "ones.laz", survey(size=40), classification=1), out)
    with pytest.raises(InputError, match="has no points"):
        audit(write_tile(tmp_path / "empty.laz", np.empty((0, 3))), out)
    with pytest.raises(InputError, match="nothing to read"):
        audit([], out)
    assert small.read_bytes() == before
    assert not out.exists() or not list(out.iterdir())


def test_the_command_speaks_json_without_pytorch(small, tmp_path):
    done = terrasigma("audit", small, "-o", tmp_path / "audit", "--json")
    assert (done.returncode, done.stderr) == (0, "")
    result = json.loads(done.stdout, parse_constant=pytest.fail)
    assert result["findings"] == len(open_audit(tmp_path / "audit").findings()) > 0
    assert result["worst_findings"][0]["reason"].startswith("labelled ")


def test_copc_and_real_coordinate_systems(real_data, tmp_path, recwarn):
    [copc, *_] = sorted(real_data.glob("formats/**/*.copc.laz"))
    french = real_data / "lidar/train/fr-lidarhd-corsica-1216-6052.laz"
    for source in (copc, french):
        [tile] = audit(source, tmp_path / source.stem).tiles
        assert tile.name == source.name.replace(".copc", "")
        assert len(laspy.read(tmp_path / source.stem / tile.name)) == tile.points
    assert not [str(warning.message) for warning in recwarn]
