"""Bad tiles, kills, full disks and changes: a rerun does what is left, and loses nothing."""

import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from commands import terrasigma
from tiling import contents, cut, times, write_rows

from terrasigma import OutputError, audit, classify, load_model, train
from terrasigma.io.outputs import temporary_name
from terrasigma.lidar.auditing.folder import open_audit

pytestmark = pytest.mark.usefixtures("small_parcels")
posix = pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL, and limits on file size")

# It dies at the given rename, just before or just after it.
DYING = """
import os, pathlib, signal, sys, terrasigma
from terrasigma.lidar.deliveries import parcels
parcels.PARCEL_POINTS = 20_000
command, source, out, count, after = sys.argv[1:]
left, replace = int(count), pathlib.Path.replace
def dying(self, target):
    global left
    left -= target.suffix == ".laz"
    if left == 0:
        after == "after" and replace(self, target)
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(self, target)
pathlib.Path.replace = dying
getattr(terrasigma, command)(source, out)
"""


def rewritten(out, before):
    return {name for name, time in times(out).items() if time != before.get(name)}


def garble(path):
    """The header and the chunk table stay whole, so that only decoding can tell."""
    data = bytearray(path.read_bytes())
    start = int.from_bytes(data[96:100], "little") + 8 + 34
    data[start : start + 36] = b"\xff\xff\xff\x00" * 9
    path.write_bytes(data)


def test_a_rerun_redoes_only_a_changed_tile_and_those_near_it(scene, tiles, tmp_path, out):
    classify(tiles.folder, out)
    before = times(out)
    (tiles.folder / "t1_1.laz").touch()
    assert classify(tiles.folder, out).skipped == len(tiles.rows)
    assert classify(tiles.folder, out, overwrite=True).skipped == len(tiles.rows)
    assert times(out) == before

    write_rows(tiles.folder / "t0_0.laz", scene, tiles.rows["t0_0.laz"][::2])
    (out / "t8_1.laz").unlink()
    result = classify(tiles.folder, out)
    redone = rewritten(out, before)
    assert {"t0_0.laz", "t1_1.laz", "t8_1.laz"} <= redone
    assert redone.isdisjoint({"t5_0.laz", "t8_0.laz"})
    fresh = classify(tiles.folder, tmp_path / "fresh")
    assert contents(out) == contents(tmp_path / "fresh")
    assert (result.classes, result.tiles) == (fresh.classes, fresh.tiles)


def test_an_edit_that_keeps_size_and_time_is_noticed(scene, tmp_path, out):
    tiles = cut(scene, tmp_path / "in", 250, mixed=True)
    write_rows(path := tiles.folder / "x.las", scene, slice(9), xyz=scene.xyz[:9] + 5000)
    classify(tiles.folder, out)
    status = path.stat()
    write_rows(path, scene, slice(9), xyz=scene.xyz[:9] + 5000, intensity=7)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    assert classify(tiles.folder, out).skipped == len(tiles.rows)


@pytest.mark.parametrize(
    "options",
    [
        {"sets": 0.9},
        {"keep_classes": [2]},
        {"vegetation_heights": (0.3, 1)},
        {"units": "m"},
        "model",
    ],
)
def test_other_options_or_another_model_redo_every_tile(scene, tmp_path, out, options):
    tiles = cut(scene, tmp_path / "in", 250)
    classify(tiles.folder, out)
    if options == "model":
        options = {"model": load_model()}
        options["model"].learner.weights[0]["output.bias"] += np.float32(0.01)
    assert classify(tiles.folder, out, **options).skipped == 0
    assert classify(tiles.folder, out, **options, workers=1, memory="1GB").skipped == len(
        tiles.rows
    )


def test_only_our_own_untouched_outputs_are_replaced_unasked(scene, tmp_path, out):
    tiles = cut(scene, tmp_path / "in", 250)
    classify(tiles.folder, out, report=True)
    ours = contents(out)
    other = cut(scene, tmp_path / "other", 260)
    with pytest.raises(OutputError, match=r"t0_0\.laz was made from another file"):
        classify(other.folder, out)
    (out / "report.html").write_text("with my remarks")
    with pytest.raises(OutputError, match=r"report\.html already exists"):
        classify(tiles.folder, out, report=True)
    edited = write_rows(out / "t1_0.laz", scene).read_bytes()
    with pytest.raises(OutputError, match=r"t1_0\.laz has been changed since"):
        classify(tiles.folder, out)
    shutil.rmtree(out / ".terrasigma")
    with pytest.raises(OutputError, match=r"t0_0\.laz already exists"):
        classify(tiles.folder, out)
    with pytest.raises(OutputError, match="also an input"):
        classify(tiles.folder, tiles.folder, overwrite=True)
    assert (out / "t1_0.laz").read_bytes() == edited
    classify(tiles.folder, out, report=True, overwrite=True)
    assert contents(out) == ours


@pytest.mark.parametrize("command", [classify, audit])
def test_bad_tiles_are_reported_and_the_rest_are_as_without_them(tiles, tmp_path, out, command):
    good = contents(tiles.folder)
    (tiles.folder / "t2_0.laz").write_bytes(good["t2_0.laz"][:9000])
    (tiles.folder / "t5_1.laz").write_text("<html>not found</html>")
    garble(tiles.folder / "t6_0.laz")
    bad, told = ["t2_0.laz", "t5_1.laz", "t6_0.laz"], []
    result = command(tiles.folder, out, notify=told.append)
    assert [p.tile for p in result.problems if p.kind == "unreadable"] == bad
    assert all(name in "".join(told) for name in bad)
    command([tiles.folder / name for name in good if name not in bad], tmp_path / "without")
    assert times(out).keys() == good.keys() - bad
    assert all(contents(out)[n] == contents(tmp_path / "without")[n] for n in times(out))
    assert command(tiles.folder, out).skipped == len(good) - len(bad)

    for name in bad:
        (tiles.folder / name).write_bytes(good[name])
    command(tiles.folder, out, overwrite=command is audit)
    command(tiles.folder, tmp_path / "fresh")
    assert all(contents(out)[name] == contents(tmp_path / "fresh")[name] for name in good)


def test_the_command_names_bad_tiles_and_mixed_systems_and_fails(scene, tmp_path, out):
    tiles = cut(scene, tmp_path / "in", 250)
    write_rows(tiles.folder / "other.laz", scene, slice(500), crs=32632)
    (tiles.folder / "zero.LAS").touch()
    done = terrasigma("classify", tiles.folder, "-o", out, "--json", "--report")
    assert done.returncode == 2
    left_out, mixed, error = done.stderr.splitlines()
    assert "zero.LAS" in left_out
    assert (
        "(EPSG:32631) in t0_0.laz and 1 more; WGS 84 / UTM zone 32N (EPSG:32632) in other" in mixed
    )
    assert error.startswith("Error: the other tiles are done, but")
    assert [tile["frame"] for tile in json.loads(done.stdout)["tiles"]] == [1, 0, 0]
    assert "zero.LAS" in (out / "report.html").read_text(encoding="utf-8")


def test_training_goes_on_without_a_bad_tile(tiles, tmp_path):
    garble(tiles.folder / "t6_0.laz")
    result = train(tiles.folder / "T*.LAZ", tmp_path / "m.tsm", learner="decision-tree", steps=5)
    assert [problem.tile for problem in result.problems] == ["t6_0.laz"]
    assert set(load_model(result.model).sources) == tiles.rows.keys() - {"t6_0.laz"}


@posix
@pytest.mark.parametrize(("command", "when"), [(classify, "before"), (audit, "after")])
def test_a_killed_run_resumes_to_the_same_bytes(tiles, tmp_path, out, command, when):
    arguments = command.__name__, tiles.folder, out, "8", when
    assert subprocess.run([sys.executable, "-c", DYING, *arguments]).returncode == -signal.SIGKILL
    fresh = command(tiles.folder, tmp_path / "fresh")
    expected, left = contents(tmp_path / "fresh"), contents(out)
    assert all(left[name] == expected[name] for name in left if not name.endswith(".partial"))
    assert any(name.endswith(".partial") for name in left)

    resumed = command(tiles.folder, out)
    assert resumed.skipped == 7 + (when == "after")
    assert resumed.tiles == fresh.tiles
    found = contents(out)
    assert found.keys() == expected.keys()
    assert {name for name in found if found[name] != expected[name]} <= {"findings.gpkg"}


@posix
def test_a_full_disk_stops_the_run_in_one_line(scene, tiles, classified, out):
    import resource

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    command = [sys.executable, "-m", "terrasigma", "classify", tiles.folder, "-o", out]
    done = subprocess.run(command, preexec_fn=small_files, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert ".laz cannot be written" in done.stderr
    assert contents(out).keys() < tiles.rows.keys()
    classify(tiles.folder, out)
    assert tiles.hold(classified.values, out, classified.fields)


def test_an_audit_keeps_its_conventions_when_one_tile_is_delivered_again(scene, tiles, out):
    audit(tiles.folder, out)
    before, rows = times(out), tiles.rows["t0_0.laz"]
    write_rows(tiles.folder / "t0_0.laz", scene, rows, classification=np.full(len(rows), 2))
    result = audit(tiles.folder, out)
    assert {"t0_0.laz", "t1_0.laz"} <= rewritten(out, before) < before.keys() - {"t6_0.laz"}
    assert "an earlier run learnt" in result.notes[-1]
    opened = open_audit(out)
    for tile in opened.tiles.values():
        opened.check_unchanged(tile)
    assert audit(tiles.folder, out, overwrite=True).skipped == 0
    assert audit(tiles.folder, out).skipped == len(tiles.rows)
    assert audit(tiles.folder, out, scheme="ahn").skipped == 0


def test_another_delivery_does_not_replace_an_audit_unasked(tiles, whole_file, out):
    audit(tiles.folder, out)
    with pytest.raises(OutputError, match=r"audit\.sqlite already exists"):
        audit(whole_file.parent / "whole.*", out)


def test_findings_only_gives_the_same_findings_without_copies(tiles, audited, out):
    result = audit(tiles.folder, out, findings_only=True)
    assert result.codes == audited.result.codes
    assert sorted(contents(out)) == ["audit.sqlite", "findings.gpkg", "report.html"]
    opened = open_audit(out)
    for name, rows in tiles.rows.items():
        [points] = opened.open(opened.tiles[name])[0].chunks()
        assert (points.field("label_error") == audited.values[rows, 0]).all()
    assert audit(tiles.folder, out, findings_only=True).skipped == len(tiles.rows)
    audit(tiles.folder, out)
    assert tiles.hold(audited.values, out, audited.fields)


def test_the_two_kinds_of_audit_keep_their_own_records(scene, tiles, tmp_path, out):
    audit(tiles.folder, out)
    with pytest.raises(OutputError, match="already exists"):
        audit(cut(scene, tmp_path / "other", 50, 5).folder, out, findings_only=True)
    audit(tiles.folder, out, findings_only=True)
    assert audit(tiles.folder, out).skipped == len(tiles.rows)


def test_an_interrupted_audit_keeps_its_checks(tiles, out):
    def interrupt(stage, *_):
        if stage == "Classifying":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        audit(tiles.folder, out, progress=interrupt)
    assert len(list(out.rglob("*.inspection"))) == len(tiles.rows)


def test_what_is_out_of_date_is_named_and_leftovers_go(scene, tmp_path):
    tiles = cut(scene, tmp_path / "in", 250)
    (tiles.folder / "loop.laz").symlink_to("loop.laz")
    sources, out = tiles.folder / "**" / "*.laz", tiles.folder / "out"
    assert len(classify(sources, out, report=True).problems) == 1
    (tiles.folder / "t1_0.laz").unlink()
    (out / f"{temporary_name('t0_0.laz')}-journal").touch()
    (out / f"{temporary_name('t0_0.laz')}x").mkdir()
    (others := out / temporary_name("another run's.laz")).touch()
    *_, strangers, report = classify(sources, out).notes
    assert strangers.endswith("not in this run, such as t1_0.laz")
    assert "report.html is from an earlier run" in report
    assert list(out.glob(".terrasigma-*")) == [others]
