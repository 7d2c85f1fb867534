"""Density, voids and quality levels."""

import numpy as np
import pytest
from accuracy.sites import flown, write
from scenes import CORNER
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from terrasigma import InputError, accuracy
from terrasigma.lidar.positions.links import groups_of
from terrasigma.lidar.positions.runs import ROW, Runs


@pytest.fixture
def path(tmp_path):
    return tmp_path / "site.las"


def within(xyz, centre, size):
    return (np.abs(xyz[:, :2] - centre) < np.divide(size, 2)).all(axis=1)


@pytest.mark.parametrize(("density", "level"), [(0.3, None), (0.6, "QL3"), (3, "QL2"), (9, "QL0")])
def test_density_counts_first_returns_within_the_outline(density, level, path):
    first = flown(0, density, (160, 160), noise=0.01)
    first = first[np.hypot(*(first[:, :2] - 80).T) < 80]
    xyz = np.vstack([first, np.add(first[::3], [0, 0, -0.01]), [(9000, 9000, 0)]])
    numbers = 1 + (np.arange(len(xyz)) >= len(first))
    numbers[-1] = 1
    result = accuracy(write(path, xyz, return_number=numbers))
    assert result.first_returns == len(first) + 1
    assert result.density == pytest.approx(len(first) / (np.pi * 80**2), rel=0.03)
    assert (result.quality_level, result.voids.count) == (level, 0)


def test_voids_start_at_four_spacings_and_water_excuses_them(path):
    xyz = flown(0, 6)
    is_lake = within(xyz, (90, 30), 20)
    is_lost = within(xyz, (32, 64), (20, 10)) | within(xyz, (80, 90), 1.5)
    kept = ~is_lost & (~is_lake | (np.arange(len(xyz)) % 200 == 0))
    result = accuracy(write(path, xyz[kept], classification=np.where(is_lake, 9, 2)[kept]))
    dry, wet = result.voids.largest
    assert (result.voids.least_side, dry.is_water, wet.is_water) == (3, False, True)
    assert (dry.area, wet.area) == pytest.approx((200, 400), rel=0.05)
    assert (dry.x, dry.y) == pytest.approx(np.add(CORNER[:2], (32, 64)), abs=1)
    assert result.voids.share == pytest.approx(200 / (120**2 - 400), rel=0.05)
    assert result.levels[2].tests("fail") == ["voids"]


def test_a_gap_between_strips_is_a_void_though_it_reaches_both_edges(path):
    xyz = flown(0, 10)
    result = accuracy(write(path, xyz[~within(xyz, 60, (8, 500))]))
    assert (result.voids.count, result.voids.area) == (1, pytest.approx(8 * 120, rel=0.03))
    assert result.quality_level is None


def test_the_inner_corner_of_a_survey_is_no_void(ground, path):
    assert accuracy(write(path, ground[~within(ground, 120, 130)])).voids.count == 0


@pytest.mark.parametrize("count", [1, 4, 50])
def test_a_handful_of_points_meets_no_level(count, path):
    result = accuracy(write(path, flown(0, count, (1, 1))), quality_level="2")
    assert (result.quality_level, result.voids, result.verdict) == (None, None, "inconclusive")
    assert "too few" in result.not_tested["density"]


def test_the_users_own_levels(tile, tmp_path):
    levels = tmp_path / "levels.toml"
    levels.write_text("[fine]\nprecision_cm = 1\n[fair]\ndensity = 3\nprecision_cm = 3\n")
    result = accuracy(tile, thresholds=levels, quality_level="Fair")
    assert (result.quality_level, result.verdict) == ("fair", "pass")
    assert accuracy(tile, thresholds=levels, quality_level="fine").verdict == "fail"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no level"),
        ("density = 2", "must be a table"),
        ("[A]\nrmse = 2", "'rmse', which is not one of"),
        ("[A]\ndensity = '2'", "needs a number"),
        ("[A\n", "line 1"),
    ],
)
def test_bad_levels_are_refused(tile, tmp_path, content, message):
    (tmp_path / "levels.toml").write_text(content)
    with pytest.raises(InputError, match=message):
        accuracy(tile, thresholds=tmp_path / "levels.toml")


@pytest.mark.parametrize("seed", range(8))
def test_runs_open_and_close_as_scipy_does(seed):
    random, side = np.random.default_rng(seed), 2 + seed % 4
    image = np.pad(random.random((30, 30)) < (0.08, 0.92)[seed // 4], 8)
    keys = np.arange(46)[:, None] * ROW + np.arange(46)
    runs, square = Runs.union([Runs(keys[image], keys[image] + 1)]), np.ones((side, side))
    assert np.array_equal(runs.closed(side).holds(keys), ndimage.binary_closing(image, square))
    assert np.array_equal(runs.opened(side).holds(keys), ndimage.binary_opening(image, square))


@pytest.mark.parametrize("n_links", [0, 40, 100, 400])
def test_groups_are_scipys_components(n_links):
    first, second = np.random.default_rng(n_links).integers(0, 200, (2, n_links))
    graph = coo_array((np.ones(n_links), (first, second)), (200, 200))
    assert np.array_equal(groups_of(200, first, second), connected_components(graph, False)[1])
