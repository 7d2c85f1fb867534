from dataclasses import replace

import laspy
import numpy as np
import pyproj
import pytest
from scenes import CORNER, FIELDS, labels, survey, write_survey, write_tile

from terrasigma import InputError, OutputError, classify, classify_points, load_model
from terrasigma.compiled.workers import Workers
from terrasigma.lidar import labelling
from terrasigma.lidar.deliveries import reading
from terrasigma.lidar.sources import from_arrays

FOOT, US_FOOT = 0.3048, 1200 / 3937


@pytest.fixture
def run(tmp_path):
    def classified(source, **options):
        classify(source, tmp_path / "out.laz", overwrite=True, **options)
        return labels(tmp_path / "out.laz")

    return classified


@pytest.fixture
def tile(tmp_path):
    return write_survey(tmp_path / "tile.laz")


def rows(found):
    return np.column_stack([found.classification, *(getattr(found, name) for name in FIELDS)])


def test_a_house_on_a_slope():
    xy = np.random.default_rng(0).uniform(0, 60, (30_000, 2))
    on_roof = (np.abs(xy - 30) < [8, 5]).all(axis=1)
    z = np.where(on_roof, 12 - 0.6 * np.abs(xy[:, 1] - 30), 0.1 * xy[:, 0])
    found = classify_points(np.column_stack([xy, z]))
    assert (found.classification == np.where(on_roof, 6, 2)).mean() > 0.995


def test_simulated_classes_are_found_and_doubt_marks_the_errors():
    scene = survey(size=150, density=8, landscape="demo")
    found = classify_points(scene.xyz, scene.return_number, scene.number_of_returns)
    right = found.classification == scene.classification
    for code, least in {2: 0.9, 5: 0.9, 6: 0.9, 14: 0.8, 15: 0.5, 17: 0.3, 1: 0.3}.items():
        assert right[scene.classification == code].mean() > least, code
    assert found.confidence[~right].mean() < found.confidence[right].mean() - 0.1
    assert found.epistemic[~right].mean() > 2 * found.epistemic[right].mean()
    fields = rows(found)[:, 1:]
    assert ((fields >= 0) & (fields <= 1)).all()
    assert found.confidence.max() < 1


def test_a_world_upside_down_is_unfamiliar_and_less_sure():
    scene = survey()
    returns = scene.return_number, scene.number_of_returns
    usual, strange = (classify_points(scene.xyz * [1, 1, up], *returns) for up in (1, -1))
    assert (usual.novelty > 1).mean() < 0.15 < (strange.novelty > 1).mean()
    assert strange.epistemic.mean() > 2 * usual.epistemic.mean()
    assert strange.confidence.mean() < usual.confidence.mean() - 0.03


def test_vegetation_is_banded_by_height_above_the_ground():
    scene = survey(landscape="forest")
    ground = scene.xyz[scene.classification == 2]
    usual = classify_points(scene.xyz, scene.return_number, scene.number_of_returns)
    both = np.isin(usual.classification, [3, 4, 5]) & np.isin(scene.classification, [3, 4, 5])
    assert len(ground) > 1000
    assert (usual.classification == scene.classification)[both].mean() > 0.97
    tall = classify_points(
        scene.xyz, scene.return_number, scene.number_of_returns, vegetation_heights=[2, 500]
    )
    expected = np.select([np.isin(usual.classification, c) for c in ([3, 4], [5])], [3, 4], 0)
    assert (tall.classification == expected)[expected > 0].all()
    assert (tall.confidence == usual.confidence).all()


def test_blocks_workers_order_and_position_change_nothing():
    scene = survey(size=260, density=1.5, landscape="industrial")
    xyz = np.rint(scene.xyz * 1024) / 1024
    expected = rows(classify_points(xyz, scene.return_number, scene.number_of_returns, workers=1))
    order = np.random.default_rng(0).permutation(len(xyz))
    moved = xyz[order] + np.array([-32 * 20_000, 32 * 240_000, 32 * 100])
    [points] = from_arrays(moved, scene.return_number[order], scene.number_of_returns[order])
    with labelling.Labelling(load_model()) as job, Workers(3) as workers:
        chunk = job.grid.add(points.xyz, points.tags, points.usable)
        assert len(job.grid.plan(15_000_000)) > 9
        job.run(workers, block_bytes=15_000_000)
        found = job.blank_labels(np.zeros(len(xyz), np.uint8))
        job.restore(chunk, np.zeros(256, bool), found)
    assert (np.column_stack([found.codes, found.fields]) == expected[order]).all()


def test_a_file_read_in_many_batches_equals_its_arrays(run, tile, monkeypatch):
    las = laspy.read(tile)
    expected = rows(classify_points(las.xyz, las.return_number, las.number_of_returns))
    monkeypatch.setattr(reading, "CHUNK_POINTS", 7001)
    monkeypatch.setattr(reading, "PART_POINTS", 999)
    assert (run(tile) == expected).all()


def test_input_classes_are_ignored_and_our_own_output_is_a_fixed_point(run, tile, tmp_path):
    expected = run(tile)
    assert (run(write_survey(tmp_path / "blank.laz", classification=0)) == expected).all()
    classify(tile, tmp_path / "once.laz")
    classify(tmp_path / "once.laz", tmp_path / "twice.laz")
    assert (tmp_path / "twice.laz").read_bytes() == (tmp_path / "once.laz").read_bytes()


@pytest.mark.parametrize(
    ("crs", "across", "up", "units"),
    [
        (2994, FOOT, FOOT, None),
        ("EPSG:2903+5703", US_FOOT, 1, None),
        ("EPSG:32631+6360", 1, US_FOOT, None),
        (None, US_FOOT, US_FOOT, "us-ft"),
        (32631, 1, FOOT, "m,ft"),
    ],
)
def test_feet_give_the_classes_of_metres(run, tile, tmp_path, crs, across, up, units):
    xyz = laspy.read(tile).xyz / [across, across, up]
    feet = write_survey(tmp_path / "feet.laz", xyz=xyz, crs=crs, scales=[1e-4] * 3)
    assert (run(feet, units=units)[:, 0] == run(tile)[:, 0]).mean() > 0.999


@pytest.mark.parametrize(("crs", "scale"), [(4326, 1e-9), (3857, 1e-4)])
def test_degrees_and_mercator_give_the_classes_of_metres(run, tile, tmp_path, crs, scale):
    x, y, z = laspy.read(tile).xyz.T
    xy = pyproj.Transformer.from_crs(32631, crs, always_xy=True).transform(x, y)
    xyz, scales = np.column_stack([*xy, z]), [scale, scale, 0.001]
    other = write_survey(tmp_path / "other.laz", xyz=xyz, crs=crs, scales=scales)
    assert (run(other)[:, 0] == run(tile)[:, 0]).mean() > 0.999


@pytest.mark.parametrize("point_format", [1, 6])
def test_protected_points_keep_their_class_and_are_not_assessed(run, tmp_path, point_format):
    kind = np.arange(len(survey().xyz)) % 20
    codes = np.select([kind == 2, kind == 3], [12, 9], 20)
    source = write_survey(
        tmp_path / "flags.las",
        point_format=point_format,
        classification=codes,
        withheld=kind == 0,
        synthetic=kind == 1,
        key_point=kind == 4,
    )
    found = run(source, keep_classes=np.array([9]))
    kept = np.isin(kind, [0, 1, 3]) | ((kind == 2) & (point_format < 6))
    assert (found[kept, 0] == codes[kept]).all()
    assert not np.isin(found[~kept, 0], [12, 20]).any()
    assert (np.isnan(found[:, 1:]) == kept[:, None]).all()
    before, after = laspy.read(source), laspy.read(tmp_path / "out.laz")
    for name in set(before.point_format.dimension_names) - {"classification"}:
        assert np.array_equal(before[name], after[name]), name


def test_withheld_points_do_not_sway_the_others(run, tmp_path):
    xyz = survey().xyz + CORNER
    junk = np.concatenate([xyz, xyz - np.array([0, 0, 7])])
    spoilt = write_tile(tmp_path / "junk.laz", junk, withheld=np.arange(len(junk)) >= len(xyz))
    assert (run(spoilt)[: len(xyz)] == run(write_tile(tmp_path / "clean.laz", xyz))).all()


def test_a_withheld_stray_does_not_stop_a_tile_in_degrees(tmp_path):
    xyz = np.random.default_rng(0).uniform([3, 0.01, 0], [3.0005, 0.0105, 1], (500, 3))
    xyz[-1, 0] = 93
    withheld = np.arange(500) == 499
    source = write_tile(
        tmp_path / "in.las", xyz, crs=4326, scales=[1e-7, 1e-7, 0.01], withheld=withheld
    )
    assert classify(source, tmp_path / "out.las", report=True).not_assessed == 1


AWKWARD = {
    "empty": np.empty((0, 3)),
    "one point": np.zeros((1, 3)),
    "duplicates": np.zeros((5000, 3)),
    "a vertical line": np.linspace([0, 0, 0], [0, 0, 900], 3000),
    "very sparse": np.random.default_rng(0).uniform(0, [4000, 4000, 50], (1000, 3)),
    "a stray": np.r_[np.random.default_rng(0).uniform(0, 20, (900, 3)), [[2e6, -2e6, 1e6]]],
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_clouds_get_an_answer_and_a_report(tmp_path, name):
    source = write_tile(tmp_path / "in.las", AWKWARD[name] + CORNER)
    result = classify(source, tmp_path / "out.las", report=True)
    found = labels(result.output)
    assert (
        len(found) == result.points == sum(c.points for c in result.classes) == len(AWKWARD[name])
    )
    assert np.isfinite(found).all()
    assert "in.las" in result.report.read_text(encoding="utf-8")


def test_a_file_of_withheld_points_alone_is_copied(tmp_path):
    source = write_tile(tmp_path / "in.las", AWKWARD["very sparse"], withheld=1, classification=7)
    result = classify(source, tmp_path / "out.las", report=True)
    assert (result.not_assessed, result.expected_errors) == (1000, 0)
    assert (labels(result.output)[:, 0] == 7).all()


def test_with_no_ground_the_highest_band_is_written_and_the_result_says_so(tmp_path):
    # Without a ground class, no model can find any.
    model = load_model()
    classes = tuple(replace(c, name=c.name.upper()) for c in model.classes)
    source = write_survey(tmp_path / "in.laz")
    result = classify(source, tmp_path / "out.laz", model=replace(model, classes=classes))
    codes = labels(result.output)[:, 0]
    assert 5 in codes
    assert not np.isin(codes, [3, 4, 7]).any()
    assert f"{np.isin(codes, [5, 18]).sum():,} points have no ground" in result.notes[0]


def test_a_canopy_without_its_ground_is_still_vegetation():
    scene = survey(landscape="forest")
    canopy = scene.classification == 5
    returns = scene.return_number[canopy], scene.number_of_returns[canopy]
    found = classify_points(scene.xyz[canopy], *returns)
    assert np.isin(found.classification, [3, 4, 5]).mean() > 0.9


def test_nothing_is_replaced_by_accident(tile, tmp_path):
    before = tile.read_bytes()
    with pytest.raises(OutputError, match="also an input"):
        classify(tile, tile, overwrite=True)
    (tmp_path / "out.html").write_text("mine")
    with pytest.raises(OutputError, match=r"out\.html already exists"):
        classify(tile, tmp_path / "out.laz", report=True)
    assert tile.read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.html", "tile.laz"]


@pytest.mark.parametrize("stage", ["Reading", "Classifying", "Writing"])
def test_an_interrupted_run_leaves_the_old_output_and_nothing_else(tile, tmp_path, stage):
    def interrupt(name, done, total):
        if name == stage:
            raise KeyboardInterrupt

    output = tmp_path / "out.laz"
    output.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        classify(tile, output, report=True, overwrite=True, progress=interrupt)
    assert output.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [output, tile]


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        ([np.zeros((4, 2))], {}, r"shape \(n, 3\)"),
        ([np.zeros((4, 3)), np.ones(4)], {}, "both"),
        ([np.zeros((4, 3)), np.ones(3), np.ones(3)], {}, "each of the 4 points"),
        ([np.full((4, 3), np.nan)], {}, "finite"),
        ([np.zeros((4, 3))], {"vegetation_heights": [2, 1]}, "2 rising height"),
        ([np.zeros((4, 3))], {"workers": -1}, "workers"),
    ],
)
def test_bad_arrays_name_their_fault(arguments, options, cause):
    with pytest.raises(InputError, match=cause):
        classify_points(*arguments, **options)


def test_rounding_keeps_three_percent_of_the_doubt():
    doubt = np.geomspace(1e-7, 0.9, 5000).astype(np.float32)
    stored = np.empty((len(doubt), 3), np.uint16)
    labelling._round(1 - doubt, doubt, doubt, stored)
    values = stored / labelling._STEPS
    for found in (1 - values[:, 0], values[:, 1]):
        assert (np.abs(found - doubt) <= doubt / 32 + 2**-14).all()
        assert (np.diff(found) >= 0).all()
