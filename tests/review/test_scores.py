"""An audit of findings only reads as one with copies does."""

import laspy
import numpy as np
import pytest
from audits import amend, write_audit
from judging import judge
from reviews import RefusedError
from scenes import CORNER, write_tile

from terrasigma import InputError, OutputError, accept, apply
from terrasigma.io.las import open_tile
from terrasigma.lidar.auditing import scores
from terrasigma.lidar.auditing.scores import ScoredTile, write_scores
from terrasigma.lidar.learning.inputs import open_inputs

LEVELS = np.r_[np.geomspace(1e-4, 1, 255), np.nan].astype(np.float16).astype(np.float32)


def scored(path, count, **options):
    random = np.random.default_rng(count)
    codes, label_error = random.integers(32, size=count), random.choice(LEVELS, count)
    suggested = np.where(label_error >= 0.5, random.integers(256, size=count), codes)
    fields = np.c_[label_error, np.where(np.isnan(label_error), np.nan, suggested)]
    xyz = CORNER + random.random((count, 3)) * 50
    return open_tile(write_tile(path, xyz, classification=codes, **options)), fields.astype("f4")


def write(tile, fields, path, batch):
    with write_scores(tile, path) as writer:
        for k, points in enumerate(tile.chunks(batch)):
            writer.write(points, points.classification, fields[k * batch :][:batch])
    return path


@pytest.mark.parametrize("count", [0, 1, 700, 1400, 2345])
@pytest.mark.parametrize("options", [{"point_format": 1}, {"label_error": 7, "other": 3}])
def test_any_rows_read_back_exactly(tmp_path, monkeypatch, count, options):
    monkeypatch.setattr(scores, "_SPAN_POINTS", 700)
    tile, fields = scored(tmp_path / "a.laz", count, **options)
    paths = [write(tile, fields, tmp_path / "scores" / str(n), n) for n in (333, 700, 9999)]
    assert len({path.read_bytes() for path in paths}) == 1

    monkeypatch.undo()
    laid, las = ScoredTile(tile, paths[0]), laspy.read(tile.path)
    ends = np.sort(np.random.default_rng(0).integers(count or 1, size=(20 * bool(count), 2)))
    spans = [range(start, last + 1) for start, last in ends]
    chunks = [range(count)[start : start + 450] for start in range(0, count, 450)]
    for rows, points in zip(spans + chunks, [*laid.spans(spans), *laid.chunks(450)], strict=True):
        read = np.c_[points.field("label_error"), points.field("suggested_class")]
        np.testing.assert_array_equal(read, fields[rows])
        np.testing.assert_array_equal(points.integer_xyz[:, 0], las.X[rows])
        assert "other" not in options or (points.field("other") == 3).all()


def test_scores_appear_whole_or_not_at_all(tmp_path):
    tile, fields = scored(tmp_path / "a.laz", 100)
    with (
        pytest.raises(OutputError, match="60 of 100 points"),
        write_scores(tile, tmp_path / "scores" / "a") as writer,
    ):
        writer.write(points := next(tile.chunks(60)), points.classification, fields[:60])
    assert not list((tmp_path / "scores").iterdir())


@pytest.mark.parametrize("kept", [0, 10, 200, -9])
def test_damaged_scores_are_named(tmp_path, kept):
    tile, fields = scored(tmp_path / "a.laz", 1000)
    path = write(tile, fields, tmp_path / "a.scores", 1000)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"a\.scores is damaged"):
        list(ScoredTile(tile, path).chunks())


def test_training_sees_the_same_points_and_marks(yard, tmp_path):
    path, seen = yard.write(tmp_path / "a.laz"), []
    for findings_only in (False, True):
        audit = yard.audit(tmp_path / str(findings_only), [path], findings_only=findings_only)
        judge(audit, "a.laz", "confirmed", yard.rows["shed"], 6)
        [[chunk]] = (tile.chunks() for tile in open_inputs(audit.folder, None).tiles)
        seen.append(np.c_[chunk.xyz, chunk.codes, chunk.marks])
    np.testing.assert_array_equal(*seen)
    assert len(np.unique(seen[0][:, -1])) == 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{}/gone.laz", "gone.laz is no longer there.*put it back"),
        ("{}/other.laz", "other.laz has changed since the audit"),
        ("memory://bucket/a.laz", "is remote.*without --findings-only"),
        ("{}/a.e57", "a.e57 is not LAS or LAZ.*without --findings-only"),
    ],
)
def test_without_the_delivered_file_every_command_says_so(yard, serve, tmp_path, source, message):
    audit = yard.audit(tmp_path / "audit", [yard.write(tmp_path / "a.laz")], findings_only=True)
    yard.write(tmp_path / "other.laz", point_source_id=2)
    (tmp_path / "a.e57").write_bytes((tmp_path / "a.laz").read_bytes())
    folder = (audit := amend(audit, source=source.format(tmp_path))).folder
    for command in (
        lambda: accept(folder),
        lambda: apply(folder, tmp_path / "out"),
        lambda: open_inputs(folder, None).check_unchanged(),
        lambda: serve(audit).view(rank=1),
    ):
        with pytest.raises((InputError, RefusedError), match=message):
            command()
    assert not (tmp_path / "out").exists()
    if "changed" not in message:
        with pytest.raises(InputError, match=message):
            serve(audit)


@pytest.mark.parametrize("source", ["{}/a.e57", "memory://bucket/a.laz"])
def test_a_source_that_cannot_be_opened_is_corrected_from_its_copy(yard, tmp_path, source):
    audit = yard.audit(tmp_path / "audit", [path := yard.write(tmp_path / "a.laz")])
    path.rename(tmp_path / "a.e57")
    judge(audit := amend(audit, source=source.format(tmp_path)), "a.laz", "confirmed", [5], 9)
    assert "remote or not LAS" in apply(audit.folder, tmp_path / "out").notes[0]
    las = laspy.read(tmp_path / "out" / "a.laz")
    assert np.flatnonzero(las.classification != yard.delivered).tolist() == [5]
    assert not list(las.point_format.extra_dimensions)


def test_a_tile_is_measured_in_its_deliverys_units_and_zone(tmp_path):
    xyz = np.array([[5.9990, 45, 0], [5.9991, 45.0001, 9]])
    path = write_tile(tmp_path / "a.laz", xyz, crs=4326, scales=(1e-8, 1e-8, 0.001))
    audit = write_audit(tmp_path / "audit", [(path, np.zeros(2), np.zeros(2), [])])
    audit = amend(audit, units="deg,ft", zone="32N")
    tile, units = audit.open(audit.tiles["a.laz"])
    east, _, up = units.to_metres(next(tile.chunks()))[1]
    # Three degrees west of zone 32's meridian, and not as far east of zone 31's.
    assert (east, up) == pytest.approx((263_480, 9 * 0.3048), rel=1e-3)
