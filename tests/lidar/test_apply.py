"""Outputs are read with laspy, and compared byte for byte where they are not compressed."""

import csv
import hashlib
import json
import shutil

import laspy
import numpy as np
import pytest
from audits import write_audit
from judging import judge
from scenes import CORNER, write_tile
from typer.testing import CliRunner

from terrasigma import InputError, OutputError, apply
from terrasigma.cli import app
from terrasigma.io.las import open_tile
from terrasigma.io.las_writer import rewrite_tile
from terrasigma.lidar import labelling
from terrasigma.lidar.reviewing import judged
from terrasigma.lidar.reviewing.verdicts import (
    CONFIRMED,
    DISMISSED,
    UNSURE,
    undo_verdict,
)

N = 600


def deliver(path, seed=0, **options):
    random = np.random.default_rng(seed)
    path.parent.mkdir(exist_ok=True)
    flags = {name: random.integers(2, size=N) for name in ("withheld", "synthetic", "key_point")}
    others = {"intensity": random.integers(2**16, size=N), "confidence": random.random(N)}
    xyz = random.uniform(-40, 40, (N, 3)) + CORNER
    return write_tile(path, xyz, classification=5, **flags, **others, **options)


def audited(folder, *paths):
    counts = [open_tile(path).point_count for path in paths]
    scores = [(p, np.full(n, 0.9), np.full(n, 6), []) for p, n in zip(paths, counts, strict=True)]
    return write_audit(folder / "audit", scores)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def audit(tmp_path):
    paths = [deliver(tmp_path / "in" / name, k) for k, name in enumerate(["a.laz", "b.laz"])]
    made = audited(tmp_path, *paths)
    judge(made, "a.laz", CONFIRMED, range(10, 20), 6)
    return made


@pytest.mark.parametrize("is_moved", [False, True])
@pytest.mark.parametrize("point_format", [1, 7])
def test_only_the_class_bits_of_confirmed_points_change(tmp_path, point_format, is_moved):
    source = deliver(tmp_path / "in" / "a.las", point_format=point_format)
    audit, rows = audited(tmp_path, source), [0, 17, N - 1]
    judge(audit, "a.las", CONFIRMED, rows, 14)
    if is_moved:
        source = source.rename(tmp_path / "elsewhere.las")
    result = apply(audit.folder, tmp_path / "out")
    assert any("no longer where" in note for note in result.notes) == is_moved

    header, expected = laspy.read(source).header, np.fromfile(source, np.uint8)
    starts = header.offset_to_point_data + np.array(rows) * header.point_format.size
    expected[starts + (15 if point_format < 6 else 16)] += 14 - 5
    assert (tmp_path / "out" / "a.las").read_bytes() == expected.tobytes()


def test_bytes_that_nothing_describes_stay_undescribed(tmp_path):
    source = deliver(tmp_path / "in" / "a.las")
    source.write_bytes(source.read_bytes().replace(b"LASF_Spec", b"Some_Firm"))
    audit = audited(tmp_path, source)
    judge(audit, "a.las", CONFIRMED, [3], 6)
    [tile] = apply(audit.folder, tmp_path / "out").tiles
    assert (np.fromfile(tile.output, np.uint8) != np.fromfile(source, np.uint8)).sum() == 1


def test_the_record_and_the_hashes(audit, tmp_path):
    before = contents(tmp_path)
    result = apply(audit.folder, tmp_path / "out")
    assert (result.changed, result.verdicts_applied, result.notes) == (10, 1, ())
    assert contents(tmp_path).items() > before.items()
    names = sorted(path.name for path in result.output.iterdir())
    assert names == ["a.laz", "b.laz", "changes.csv", "tiles.csv"]
    assert (result.output / "b.laz").read_bytes() == (tmp_path / "in" / "b.laz").read_bytes()

    old, new = (laspy.read(tmp_path / folder / "a.laz") for folder in ("in", "out"))
    old.classification[10:20] = 6
    assert new.points.array.tobytes() == old.points.array.tobytes()
    changes = rows_of(result.changes_file)
    assert [int(change["row"]) for change in changes] == list(range(10, 20))
    xyz = [[float(change[axis]) for axis in "xyz"] for change in changes]
    np.testing.assert_allclose(xyz, old.xyz[10:20], rtol=0, atol=1e-6)
    facts = {"tile": "a.laz", "old_class": "5", "new_class": "6", "verdict_id": "1"}
    assert changes[0].items() > (facts | {"reviewer": "Zoë", "reason": "a roof"}).items()
    assert changes[0]["time"].endswith("Z")
    for row, changed in zip(rows_of(result.hashes_file), ("10", "0"), strict=True):
        assert (row["points"], row["changed"]) == (str(N), changed)
        for column, folder in (("delivered_sha256", "in"), ("corrected_sha256", "out")):
            data = (tmp_path / folder / row["tile"]).read_bytes()
            assert row[column] == hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize("seed", range(5))
def test_the_latest_standing_verdict_holds_on_each_point(audit, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(judged, "CHUNK_POINTS", 97)
    random, codes, ids = np.random.default_rng(seed), np.full(N, 5), np.zeros(N, int)
    for _ in range(12):
        rows = np.unique(random.integers(N, size=random.integers(1, 200)))
        verdict = random.choice([CONFIRMED, CONFIRMED, DISMISSED, UNSURE])
        code = random.choice([2, 5, 6, 14])
        id = judge(audit, "b.laz", verdict, rows, code)
        if random.random() < 0.25:
            undo_verdict(audit.folder, id)
        else:
            codes[rows], ids[rows] = code if verdict == CONFIRMED else 5, id
    result = apply(audit.folder, tmp_path / "out")
    np.testing.assert_array_equal(laspy.read(result.tiles[1].output).classification, codes)
    recorded = [
        [int(change[name]) for name in ("row", "new_class", "verdict_id")]
        for change in rows_of(result.changes_file)[10:]
    ]
    assert recorded == np.c_[range(N), codes, ids][codes != 5].tolist()
    assert result.tiles[1].changed == len(recorded) > 0


def test_our_own_confidence_is_blanked_on_changed_points(tmp_path):
    tile, source = open_tile(deliver(tmp_path / "raw.las")), tmp_path / "in" / "a.laz"
    source.parent.mkdir()
    with rewrite_tile(tile, source, labelling.FIELDS) as writer:
        [points] = tile.chunks()
        writer.write(points, points.classification, np.full((N, 3), 0.5))
    audit = audited(tmp_path, source)
    judge(audit, "a.laz", CONFIRMED, [3, 4], 6)
    judge(audit, "a.laz", DISMISSED, [4, 5])
    result = apply(audit.folder, tmp_path / "out")
    las = laspy.read(result.tiles[0].output)
    assert np.flatnonzero(las.confidence != 0.5).tolist() == [3]
    assert np.isnan(las.confidence[3])
    assert (las.epistemic == 0.5).all()
    assert "'confidence' described the old class" in result.notes[0]


def test_users_text_is_no_formula(tmp_path):
    audit = audited(tmp_path, deliver(tmp_path / "in" / "=a.laz"))
    judge(audit, "=a.laz", CONFIRMED, [1], 6, reviewer=" @SUM(1)", reason='-1,"two"\nlines')
    result = apply(audit.folder, tmp_path / "out")
    [change] = rows_of(result.changes_file)
    texts = [change[name] for name in ("tile", "reviewer", "reason")]
    assert texts == ["'=a.laz", "' @SUM(1)", '\'-1,"two"\nlines']
    assert rows_of(result.hashes_file)[0]["tile"] == "'=a.laz"


@pytest.mark.parametrize("folder", ["in", "audit"])
def test_a_changed_tile_is_refused_before_anything_is_written(audit, tmp_path, folder):
    deliver(tmp_path / folder / "b.laz", seed=9)
    with pytest.raises(InputError, match=r"b\.laz has changed since the audit"):
        apply(audit.folder, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_verdicts_on_an_earlier_version_are_not_applied(audit, tmp_path):
    source = deliver(tmp_path / "in" / "a.laz", seed=9)
    result = apply(audited(tmp_path, source).folder, tmp_path / "out")
    assert (result.changed, result.verdicts_unused) == (0, 1)
    assert "other versions of these tiles" in result.notes[0]
    assert "the copies equal the delivery" in result.notes[1]
    assert result.tiles[0].output.read_bytes() == source.read_bytes()


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("in", "holds the delivery itself"),
        ("link", "holds the delivery itself"),
        ("new/../in", "holds the delivery itself"),
        ("moved", "holds the delivery itself"),
        ("audit", "holds an audit"),
        ("in/a.laz", "is a file"),
    ],
)
def test_inputs_are_never_overwritten(audit, tmp_path, output, message):
    (tmp_path / "link").symlink_to(tmp_path / "in")
    if output == "moved":
        (tmp_path / "in").rename(tmp_path / "moved")
    before = contents(tmp_path)
    with pytest.raises(OutputError, match=message):
        apply(audit.folder, tmp_path / output, overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("text", [b"tile,points\na.laz,600\n", b"", b"\xff\0" * 99_999], ids=len)
def test_a_moved_delivery_is_known_despite_a_tiles_csv_of_its_own(audit, tmp_path, text):
    moved = (tmp_path / "in").rename(tmp_path / "moved")
    (moved / "tiles.csv").write_bytes(text)
    before = contents(tmp_path)
    with pytest.raises(OutputError, match="holds the delivery itself"):
        apply(audit.folder, moved, overwrite=True)
    assert contents(tmp_path) == before


def test_corrected_tiles_that_were_audited_and_moved_are_the_delivery(audit, tmp_path):
    again = audited(tmp_path, *(t.output for t in apply(audit.folder, tmp_path / "out").tiles))
    with pytest.raises(OutputError, match="holds the delivery itself"):
        apply(again.folder, (tmp_path / "out").rename(tmp_path / "moved"), overwrite=True)


@pytest.mark.parametrize(
    ("name", "after_a_run"),
    [("a.laz", True), ("a.laz", False), ("tiles.csv", False), ("changes.csv", False)],
)
def test_overwrite_replaces_only_what_our_record_lists(audit, tmp_path, name, after_a_run):
    (output := tmp_path / "out").mkdir()
    if after_a_run:
        apply(audit.folder, output)
    (output / name).write_text("someone's work")
    before = contents(output)
    with pytest.raises(OutputError, match=f"{name} is not as `apply` recorded"):
        apply(audit.folder, output, overwrite=True)
    assert contents(output) == before


def test_a_second_run_needs_overwrite_and_a_failed_one_keeps_the_first(tmp_path):
    paths = [deliver(tmp_path / "in" / f"{k}.laz", k, point_format=1) for k in range(2)]
    audit, output = audited(tmp_path, *paths), tmp_path / "out"
    apply(audit.folder, output)
    before = contents(output)
    judge(audit, "0.laz", CONFIRMED, [1], 6)
    with pytest.raises(OutputError, match="pass --overwrite"):
        apply(audit.folder, output)
    for rows, code, message in (([1], 64, "cannot hold class 64"), ([N], 6, "does not fit")):
        id = judge(audit, "1.laz", CONFIRMED, rows, code)
        with pytest.raises((InputError, OutputError), match=message):
            apply(audit.folder, output, overwrite=True)
        assert contents(output) == before
        undo_verdict(audit.folder, id)
    assert apply(audit.folder, output, overwrite=True).changed == 1


def test_real_files_keep_their_points_and_records(real_data, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("us-ne-2011ft-tiny.las", "us-co-lake.laz", "us-wy-lonestar-tls.copc.laz"):
        shutil.copy(real_data / "lidar" / "validation" / name, tmp_path / "in")
    (tmp_path / "in" / name).rename(tmp_path / "in" / name.replace(".copc", ""))
    audit = audited(tmp_path, *(tmp_path / "in").iterdir())
    for name in audit.tiles:
        judge(audit, name, CONFIRMED, range(100, 200), 17)
    result = apply(audit.folder, tmp_path / "out")
    assert result.notes == ("1 of the tiles were COPC, and are now plain LAZ",)
    for tile in result.tiles:
        old, new = laspy.read(tmp_path / "in" / tile.output.name), laspy.read(tile.output)
        old.classification[100:200] = 17
        assert new.points.array.tobytes() == old.points.array.tobytes()
        old_records, new_records = (
            [vlr.record_data_bytes() for vlr in las.vlrs if vlr.user_id != "copc"]
            for las in (old, new)
        )
        assert new_records == old_records


def test_the_command(audit, tmp_path):
    words = ["apply", str(audit.folder), "-o", str(tmp_path / "out")]
    assert (
        "Changed 10 points in 1 of 2 tiles, by 1 verdict." in CliRunner().invoke(app, words).stdout
    )
    result = json.loads(CliRunner().invoke(app, [*words, "--json", "--overwrite"]).stdout)
    assert [tile["changed"] for tile in result["tiles"]] == [10, 0]
