"""RMSE at checkpoints, against SciPy's TIN and the standard's formulas."""

import math

import laspy
import numpy as np
import pytest
from accuracy.sites import flown, residuals, rms, surveyed, tin, write, write_table
from scenes import CORNER
from scipy import stats

from terrasigma import InputError, accuracy
from terrasigma.lidar.positions.errors import rmse_interval


@pytest.mark.parametrize("site", ["us-az-coconino", "us-ma-marsh-island"])
def test_usgs_checkpoints_match_scipy(real_data, site):
    tile, table = (
        real_data / f"lidar/checkpoints/{site}-checkpoint{end}" for end in ("-ground.laz", "s.csv")
    )
    points = np.loadtxt(table, delimiter=",", skiprows=1, usecols=(1, 2, 3))
    expected = tin(laspy.read(tile).xyz, points[:, :2]) - points[:, 2]
    result = accuracy(tile, checkpoints=table)
    np.testing.assert_allclose(residuals(result), expected, atol=1e-6)
    assert result.rmse_z == pytest.approx(rms(expected[np.isfinite(expected)]), abs=1e-6)


@pytest.mark.parametrize(("seed", "density"), [*enumerate([0.1, 0.5, 3, 12])])
def test_heights_are_those_of_the_delaunay_triangulation(seed, density, tmp_path, csv):
    ground = flown(seed, density, (70, 70), noise=0.3)
    ground = ground[np.hypot(*(ground[:, :2] - 32).T) > 7]
    points = surveyed(ground, np.zeros(300), seed, (8, 62))
    tile = write(tmp_path / "rough.las", ground)
    result = accuracy(tile, checkpoints=write_table(csv, points))
    np.testing.assert_allclose(residuals(result), 0, atol=1e-4)


def test_a_grid_with_checkpoints_on_its_nodes_sides_and_edge(tmp_path, csv):
    def plane(xy):
        return np.column_stack([xy, np.array(xy) @ [0.1, -0.2]])

    grid = plane(np.indices((41, 41)).reshape(2, -1).T)
    points = plane([(32, 32), (10.5, 7), (3.5, 3.5), (0, 0), (40, 12.5), (0, 40)])
    result = accuracy(write(tmp_path / "grid.las", grid), checkpoints=write_table(csv, points))
    np.testing.assert_allclose(residuals(result), 0, atol=1e-5)


def test_only_measured_ground_is_interpolated(ground, points, dz, tmp_path, csv):
    clutter = np.add(flown(5), [0, 0, 0.5])
    kinds = np.r_[np.zeros(len(ground), int), np.arange(len(clutter)) % 4 + 1]
    tile = write(
        tmp_path / "cluttered.las",
        np.vstack([ground, clutter]),
        classification=np.array([2, 1, 5, 2, 2])[kinds],
        withheld=kinds == 3,
        synthetic=kinds == 4,
    )
    result = accuracy(tile, checkpoints=write_table(csv, points))
    np.testing.assert_allclose(residuals(result), dz, atol=1e-5)


@pytest.mark.parametrize("code", [8, 11])
def test_key_points_and_roads_are_ground(ground, points, dz, tmp_path, csv, code):
    codes = np.where(np.abs(ground[:, 0] - 60) < 20, code, 2)
    tile = write(tmp_path / "road.las", ground, classification=codes)
    result = accuracy(tile, checkpoints=write_table(csv, points))
    np.testing.assert_allclose(residuals(result), dz, atol=1e-5)


def test_edition_2_adds_survey_error_in_quadrature(tile, points, dz, csv):
    dx, dy = np.random.default_rng(3).normal(0, [[0.1], [0.2]], (2, len(dz)))
    measured = (points + CORNER).T[:2] + np.array([dx, dy])
    write_table(csv, points, "id,x,y,z,measured_x,measured_y", *measured)
    result = accuracy(tile, checkpoints=csv, survey_z_cm=2, survey_xy_cm=3, target_xy_cm=15)
    vertical, flat = np.mean(dz**2) + 0.02**2, np.mean(dx**2) + np.mean(dy**2) + 0.03**2
    expected = np.sqrt([np.mean(dz**2), vertical, flat, vertical + flat])
    found = result.rmse_z, result.rmse_v, result.rmse_h, result.rmse_3d
    np.testing.assert_allclose(found, expected, atol=1e-6)
    assert result.verdict == "fail"
    assert "does not meet the 15 cm horizontal accuracy class" in result.checkpoints.statement


def test_without_measured_positions_horizontal_is_not_tested(tile, points, csv):
    result = accuracy(tile, checkpoints=write_table(csv, points), target_xy_cm=50)
    assert np.isnan([result.rmse_h, result.rmse_3d]).all()
    assert "measured_x" in result.not_tested["rmse_h"] == result.not_tested["rmse_3d"]
    assert result.verdict == "inconclusive"


def test_measured_positions_in_another_order_are_questioned(tile, points, csv):
    write_table(csv, points, "id,x,y,z,measured_x,measured_y", *(points + CORNER).T[[1, 0]])
    assert any("order of their axes" in note for note in accuracy(tile, checkpoints=csv).notes)


def test_vegetated_checkpoints_are_apart_and_never_fail(ground, tile, csv):
    dz, covers = np.tile([0.03, -0.03, 0.4, -0.4], 8), ["NVA", "NVA", "VVA", "VVA"] * 8
    write_table(csv, surveyed(ground, dz), "id,x,y,z,type", covers)
    result = accuracy(tile, checkpoints=csv, target_z_cm=5)
    found = result.checkpoints
    assert (found.nva.rmse_v, found.vva.rmse_v) == pytest.approx((0.03, 0.4), abs=1e-6)
    assert result.rmse_z == pytest.approx(rms(dz), abs=1e-6)
    assert (result.verdict, found.all.errors.blunders) == ("pass", ())
    assert "16 checkpoints, a reduced count" in found.statement
    # 3 cm passes, but not with 4.5 cm of survey error.
    worse = accuracy(tile, checkpoints=csv, target_z_cm=5, survey_z_cm=4.5)
    assert worse.verdict == "fail"
    assert any("twice as accurate" in note for note in worse.notes)


@pytest.mark.parametrize(("mean", "is_biased"), [(0.024, False), (0.026, True), (-0.026, True)])
def test_bias_is_a_quarter_of_the_target(ground, tile, dz, csv, mean, is_biased):
    write_table(csv, surveyed(ground, dz - dz.mean() + mean))
    errors = accuracy(tile, checkpoints=csv, target_z_cm=10).checkpoints.nva.errors
    assert errors.is_biased == is_biased
    expected = stats.t.interval(0.95, len(dz) - 1, mean, stats.sem(dz))
    assert errors.mean_interval == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("target", "blunders"), [(10, ("P1",)), (None, ("P0", "P1"))])
def test_blunders_are_named_and_kept(ground, tile, dz, csv, target, blunders):
    dz = np.r_[0.29, -0.31, dz]
    result = accuracy(tile, checkpoints=write_table(csv, surveyed(ground, dz)), target_z_cm=target)
    assert result.checkpoints.nva.errors.blunders == blunders
    assert result.rmse_z == pytest.approx(rms(dz), abs=1e-6)


def test_the_interval_of_an_rmse_covers_the_truth():
    samples = np.random.default_rng(0).normal(0, 1, (1000, 30))
    assert 0.93 < np.mean([low < 1 < high for low, high in map(rmse_interval, samples)]) < 0.98


def test_local_rmse_shows_a_poor_corner_that_the_whole_hides(ground, tile, csv):
    points = surveyed(ground, np.zeros(120))
    is_poor = (points[:, :2] < 40).all(axis=1)
    points[:, 2] += np.where(is_poor, 0.12, 0.01)
    result = accuracy(tile, checkpoints=write_table(csv, points), local_m=40, target_z_cm=5)
    areas = result.checkpoints.local_areas
    assert (result.verdict, len(areas), sum(area.count for area in areas)) == ("pass", 9, 120)
    [poor] = [area for area in areas if area.misses_target]
    assert (poor.x, poor.y, poor.count) == (*(CORNER[:2] + 20), is_poor.sum())
    local = [point.local_rmse for point in result.checkpoints.points]
    np.testing.assert_allclose(local, np.where(is_poor, 0.12, 0.01), atol=1e-5)


def test_uncovered_checkpoints_are_named_with_their_reasons(ground, tmp_path, csv):
    ground = ground[np.hypot(*(ground[:, :2] - 90).T) > 15]
    good = surveyed(ground, np.full(10, 0.02), within=(5, 60))
    swapped = (good[0] + CORNER)[[1, 0, 2]] - CORNER
    bad = [(90, 90, 0), (-3, 50, 0), (5000, 0, 0), (20, 20, math.nan), swapped]
    tile = write(tmp_path / "pond.las", ground)
    result = accuracy(tile, checkpoints=write_table(csv, np.vstack([bad, good])))
    reasons = "in a gap", "outside the ground's edge", "no ground", "no elevation", "swapped"
    for k, (point, reason) in enumerate(zip(result.checkpoints.uncovered, reasons, strict=True)):
        assert (point.name, reason in point.uncovered) == (f"P{k}", True)
    assert result.rmse_z == pytest.approx(0.02, abs=1e-5)
    assert "5 checkpoints of 15 could not be tested" in result.checkpoints.statement
    assert not accuracy(tile, checkpoints=csv, max_gap_m=20).checkpoints.points[0].uncovered


def test_another_vertical_datum_is_reported_and_not_explained_away(tile, points, dz, csv):
    result = accuracy(tile, checkpoints=write_table(csv, np.add(points, [0, 0, 30])))
    np.testing.assert_allclose(residuals(result), dz - 30, atol=1e-5)
    assert any("vertical datum" in note for note in result.notes)


def test_nothing_covered_is_an_error_that_names_the_cause(ground, tile, points, tmp_path, csv):
    unclassified = write(tmp_path / "raw.las", ground, classification=1)
    with pytest.raises(InputError, match=r"no ground points .* `terrasigma classify`"):
        accuracy(unclassified, checkpoints=write_table(csv, points))
    with pytest.raises(InputError, match=r"no checkpoint .* covered by the tiles.* UTM zone 31N"):
        accuracy(tile, checkpoints=write_table(csv, np.add(points, [9000, 0, 0])))
