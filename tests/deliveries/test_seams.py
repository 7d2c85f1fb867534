"""However a survey is cut into files, its results are those of the whole."""

import shutil
from dataclasses import replace

import laspy
import numpy as np
import pyproj
import pytest
from scenes import CORNER, survey
from tiling import Tiles, columns, cut, in_millimetres, write_rows

from terrasigma import audit, classify
from terrasigma.lidar.auditing import summary, teaching
from terrasigma.lidar.auditing.folder import open_audit
from terrasigma.lidar.learning.inputs import open_inputs
from terrasigma.lidar.learning.surveys import SurveySet
from terrasigma.lidar.schemes import load_scheme
from terrasigma.lidar.train import _read
from terrasigma.progress import silent

FOOT = 0.3048


@pytest.mark.parametrize("parcels", ["one", "many"])
@pytest.mark.parametrize(("side", "buffer"), [(50, 0), (37, 12), (130, 45)])
def test_tiles_equal_the_whole(scene, classified, tmp_path, out, request, side, buffer, parcels):
    if parcels == "many":
        request.getfixturevalue("small_parcels")
    tiles = cut(scene, tmp_path / "in", side, buffer, mixed=True)
    result = classify(tiles.folder, out)
    assert tiles.hold(classified.values, out, classified.fields)
    assert result.classes == classified.result.classes
    assert result.points == len(scene.xyz)
    assert result.points + sum(t.buffered for t in result.tiles) == sum(
        map(len, tiles.rows.values())
    )
    assert sorted(path.name for path in out.iterdir()) == [".terrasigma", *sorted(tiles.rows)]


def test_without_their_neighbours_tiles_do_have_seams(tiles, classified, out):
    classify(tiles.folder, out, separate=True)
    assert not tiles.hold(classified.values, out, classified.fields)
    classify(tiles.folder / "t3_0.laz", alone := out.parent / "alone.laz")
    assert alone.read_bytes() == (out / "t3_0.laz").read_bytes()


def test_a_buffer_belongs_to_the_tile_whose_core_it_is_in(scene, tmp_path, out):
    buffered, plain = cut(scene, tmp_path / "in", 100, 20), cut(scene, tmp_path / "plain", 100)
    own = {tile.name: tile.points for tile in classify(buffered.folder, out).tiles}
    assert own == pytest.approx({name: len(rows) for name, rows in plain.rows.items()}, rel=0.01)


@pytest.mark.parametrize("how", ["diagonal", "strips"])
@pytest.mark.usefixtures("small_parcels")
def test_files_whose_bounds_overlap_are_still_one_survey(scene, classified, tmp_path, out, how):
    x, y = (scene.xyz - CORNER)[:, :2].T
    blurred = x + np.random.default_rng(0).uniform(-140, 140, len(x))
    first = x / x.max() < y / y.max() if how == "diagonal" else blurred < 220
    tiles = Tiles(tmp_path, {"a.laz": np.flatnonzero(first), "b.laz": np.flatnonzero(~first)})
    classify([write_rows(tmp_path / name, scene, rows) for name, rows in tiles.rows.items()], out)
    assert tiles.hold(classified.values, out, classified.fields)


@pytest.mark.parametrize("bounds", [(0, 0, 0, 0), (5, 1, 5, 1), (np.nan,) * 4, (1e7, 0, 1e7, 0)])
@pytest.mark.usefixtures("small_parcels")
def test_headers_with_wrong_bounds_leave_no_seam(tiles, classified, out, bounds):
    with (tiles.folder / "t4_0.laz").open("r+b") as file:
        file.seek(179)
        file.write(np.array(bounds, "<f8").tobytes())
    assert not classify(tiles.folder, out).problems
    assert tiles.hold(classified.values, out, classified.fields)
    assert classify(tiles.folder, out).skipped == len(tiles.rows)


def test_a_far_stray_does_not_make_a_tile_everyones_neighbour(scene, tmp_path, out):
    tiles = cut(scene, tmp_path / "in", 50, crs=None)
    las = laspy.read(path := tiles.folder / "t0_0.laz")
    las.X[0], las.Y[0] = las.X[0] + 3_000_000, las.Y[0] + 2_000_000
    las.update_header()
    las.write(path)
    assert not classify(tiles.folder, out).problems
    write_rows(tiles.folder / "t8_0.laz", scene, tiles.rows["t8_0.laz"][1:], crs=None)
    before = (out / "t0_0.laz").stat().st_mtime_ns
    classify(tiles.folder, out)
    assert (out / "t0_0.laz").stat().st_mtime_ns == before


@pytest.mark.parametrize("crs", [None, 32631])
def test_scans_of_other_places_or_times_are_kept_apart(tmp_path, out, crs):
    sizes = [60, 60, 60] if crs else [60, 40, 60]
    scenes = [in_millimetres(survey(2_000_000 + k, size, 3)) for k, size in enumerate(sizes)]
    paths = [write_rows(tmp_path / f"{k}.laz", scene, crs=crs) for k, scene in enumerate(scenes)]
    assert [problem.kind for problem in classify(paths, out).problems] == ["overlap"] * 2
    for path in paths:
        alone = classify(path, tmp_path / "alone.laz", overwrite=True).output
        assert alone.read_bytes() == (out / path.name).read_bytes()


def test_tiles_in_degrees_share_one_zone_across_its_edge(scene, tmp_path, out):
    to_degrees = pyproj.Transformer.from_crs(32631, 4326, always_xy=True)
    east, _ = to_degrees.transform(6, 45.1, direction="INVERSE")
    x, y, z = (scene.xyz + np.array([east - CORNER[0] - 300, 0, 0])).T
    xyz = np.column_stack([*to_degrees.transform(x, y), z]).round(8)
    options = {"crs": 4326, "scales": [1e-8, 1e-8, 1e-3]}
    whole = write_rows(tmp_path / "whole.laz", scene, xyz=xyz, **options)
    tiles = Tiles(
        tmp_path, {f"{k}.laz": np.flatnonzero((x - x.min()) // 150 == k) for k in range(3)}
    )
    paths = [
        write_rows(tmp_path / n, scene, r, xyz=xyz[r], **options) for n, r in tiles.rows.items()
    ]
    assert xyz[tiles.rows["2.laz"], 0].mean() > 6 > xyz[:, 0].mean()
    classify(paths, out)
    expected = columns(classify(whole, tmp_path / "one.laz").output, ["classification"])
    assert tiles.hold(expected, out, ["classification"])


def test_a_tile_that_lost_its_crs_takes_its_neighbours_feet(scene, tiles, tmp_path, out):
    for lost, folder in (("", tmp_path / "whole"), ("t4_0.laz", out)):
        for name, rows in tiles.rows.items():
            feet, crs = scene.xyz[rows] / FOOT, None if name == lost else 2994
            write_rows(tiles.folder / name, scene, rows, xyz=feet, crs=crs)
        notes = classify(tiles.folder, folder).notes
    assert "no CRS in t4_0.laz" in notes[0]
    for name in tiles.rows:
        found, expected = (columns(f / name, ["confidence"]) for f in (out, tmp_path / "whole"))
        assert (found == expected).all()


def found_points(folder, rows=None):
    opened = open_audit(folder)
    return [
        frozenset(
            int(row) for name, own in parts.items() for row in (rows[name][own] if rows else own)
        )
        for parts in opened.rows_by_tile(opened.findings())
    ]


@pytest.mark.parametrize("buffer", [0, 15])
def test_an_audit_of_tiles_has_the_findings_of_the_whole(
    scene, audited, tmp_path, out, monkeypatch, buffer
):
    monkeypatch.setattr(summary, "_GROUPED_POINTS", 9000)
    tiles = cut(scene, tmp_path / "in", 50, buffer, mixed=True)
    result, whole = audit(tiles.folder, out), audited.result
    assert tiles.hold(audited.values, out, audited.fields)
    assert set(found_points(out, tiles.rows)) == set(found_points(whole.folder))
    assert (result.findings, result.points_in_findings) == (
        whole.findings,
        whole.points_in_findings,
    )
    assert result.codes == whole.codes
    assert [f.harm for f in result.worst_findings] == [f.harm for f in whole.worst_findings]
    assert sum(bool(finding.other_tiles) for finding in result.worst_findings) > 5


def test_a_copy_with_another_class_is_not_assessed(scene, audited, tmp_path, out):
    tiles = cut(scene, tmp_path / "in", 100, 20)
    rows = tiles.rows["t0_0.laz"]
    beyond = scene.xyz[rows, 0] > CORNER[0] + 105
    codes = np.where(beyond, 6, scene.classification[rows])
    write_rows(tiles.folder / "t0_0.laz", scene, rows, classification=codes)
    assert audit(tiles.folder, out).codes == audited.result.codes
    errors = laspy.read(out / "t0_0.laz").label_error
    assert (np.isnan(errors) == (codes != scene.classification[rows])).all()


def test_an_audit_does_not_depend_on_its_parcels(scene, tmp_path, out, monkeypatch, request):
    monkeypatch.setattr(teaching, "_TEACHING_POINTS", 30_000)
    monkeypatch.setattr(teaching, "_GROUP_POINTS", 14_000)
    tiles = cut(scene, tmp_path / "in", 50, 10)
    first = audit(tiles.folder, tmp_path / "first")
    request.getfixturevalue("small_parcels")
    assert (
        audit(tiles.folder, out, workers=1, memory="600MiB").worst_findings == first.worst_findings
    )
    for name in (*tiles.rows, "report.html"):
        assert (out / name).read_bytes() == (first.folder / name).read_bytes()


def test_training_sees_buffered_tiles_as_the_whole(scene, whole_file, tmp_path):
    counts = []
    for sources in (whole_file, cut(scene, tmp_path / "in", 50, 15, mixed=True).folder):
        with open_inputs(sources, None) as inputs, SurveySet() as data:
            _read(data, inputs, load_scheme("asprs"), 7, silent)
            [only] = data.surveys
            counts.append(only.counts)
    assert counts[0].sum() == len(scene.xyz)
    assert (counts[0] == counts[1]).all()


def rounded_anew(tiles):
    """To centimetres from each tile's own corner, as PDAL's automatic offsets do."""
    for name in tiles.rows:
        las = laspy.read(tiles.folder / name)
        las.change_scaling([0.01] * 3, las.xyz.min(axis=0))
        las.write(tiles.folder / name)


@pytest.mark.parametrize("parcels", ["one", "many"])
def test_buffers_that_were_rounded_anew_count_once(
    scene, classified, tmp_path, out, request, parcels
):
    if parcels == "many":
        request.getfixturevalue("small_parcels")
    rounded_anew(tiles := cut(scene, tmp_path / "in", 50, 15))
    assert classify(tiles.folder, out).points == pytest.approx(len(scene.xyz), rel=0.002)
    found = np.concatenate([columns(out / name, classified.fields) for name in tiles.rows])
    expected = classified.values[np.concatenate([*tiles.rows.values()])]
    assert (found[:, 0] == expected[:, 0]).mean() > 0.99
    assert found[:, 1].min() > 0.1


def test_findings_hold_their_copies_that_were_rounded_anew(scene, tmp_path, out):
    rounded_anew(tiles := cut(scene, tmp_path / "in", 50, 15))
    audit(tiles.folder, out)
    holders = np.bincount(np.concatenate([*tiles.rows.values()]))
    opened = open_audit(out)
    parts = [
        tiles.rows[n][own] for f in opened.rows_by_tile(opened.findings()) for n, own in f.items()
    ]
    rows, counts = np.unique(np.concatenate(parts), return_counts=True)
    assert (holders[rows] > 1).sum() > 300
    assert (counts == holders[rows]).mean() > 0.995


def test_withheld_buffers_and_tiles_count_once(scene, classified, tmp_path, out):
    tiles, cores = cut(scene, tmp_path / "in", 50, 8), cut(scene, tmp_path / "cores", 50)
    for name, rows in tiles.rows.items():
        write_rows(tiles.folder / name, scene, rows, withheld=~np.isin(rows, cores.rows[name]))
    write_rows(tiles.folder / "spare.laz", scene, cores.rows["t2_0.laz"], withheld=True)
    assert classify(tiles.folder, out).classes == classified.result.classes


def test_a_no_data_height_does_not_part_a_tile_from_the_rest(scene, tmp_path, out):
    xyz = scene.xyz.copy()
    xyz[np.argmin(np.abs(xyz[:, 0] - CORNER[0] - 220)), 2] = -32768
    spoilt = replace(scene, xyz=xyz)
    whole = classify(write_rows(tmp_path / "whole.laz", spoilt), tmp_path / "one.laz").output
    tiles = cut(spoilt, tmp_path / "in", 50)
    write_rows(
        tiles.folder / "high.laz", scene, slice(50), xyz=scene.xyz[:50] + np.array([900, 0, 90_000])
    )
    assert [problem.tile for problem in classify(tiles.folder, out).problems] == ["high.laz"]
    assert tiles.hold(columns(whole, ["classification"]), out, ["classification"])


def test_a_spare_copy_does_not_displace_its_tile(tiles, classified, out):
    shutil.copy(tiles.folder / "t1_1.laz", tiles.folder / "t1_1 (copy).laz")
    assert [problem.tile for problem in classify(tiles.folder, out).problems] == ["t1_1 (copy).laz"]
    assert tiles.hold(classified.values, out, classified.fields)
