import numpy as np
import pytest
from scipy import ndimage

from terrasigma.geometry.ground import GroundSurface
from terrasigma.geometry.relief import OPENINGS, Relief
from terrasigma.geometry.ticks import TICK, TICKS_PER_METRE


def as_cloud(xyz):
    return np.pad(np.rint(xyz / TICK), [(0, 0), (0, 1)]).astype(np.int32)


@pytest.mark.parametrize(("seed", "size"), [(0, (90, 70)), (1, (5, 130)), (2, (1, 1))])
def test_relief_matches_scipy_morphology(seed, size):
    xyz = np.random.default_rng(seed).uniform([0, 0, -40], [*size, 40], (4000, 3))
    cloud = as_cloud(xyz)
    relief = Relief(tuple(cloud[:, :2].max(axis=0).tolist()))
    relief.add(cloud)
    cells = tuple((cloud[:, :2] // TICKS_PER_METRE).T)
    lowest, highest = np.full((2, 140, 140), np.inf) * [[[1]], [[-1]]]
    np.minimum.at(lowest, cells, cloud[:, 2])
    np.maximum.at(highest, cells, cloud[:, 2])
    expected = [lowest, ndimage.maximum_filter(highest, 3), ndimage.minimum_filter(lowest, 15)]
    for side in OPENINGS:
        eroded = np.where(lowest < np.inf, ndimage.minimum_filter(lowest, side), -np.inf)
        expected.append(ndimage.maximum_filter(eroded, side))
    for found, truth in zip(relief.surfaces(), expected, strict=True):
        assert (found[cells] == truth[cells]).all()


def heights_above(ground, queries):
    cloud = as_cloud(np.concatenate([ground, queries]))
    is_ground = np.arange(len(cloud)) < len(ground)
    surface = GroundSurface(tuple(cloud[:, :2].max(axis=0).tolist()))
    surface.add(cloud, is_ground)
    return surface.heights(cloud, ~is_ground)[len(ground) :]


@pytest.mark.parametrize("n_ground", [150, 40_000])
def test_heights_above_a_steep_plane_are_exact_however_sparse_the_ground(n_ground):
    random = np.random.default_rng(0)
    xy, above = random.uniform(0, 100, (n_ground + 500, 2)), random.uniform(-2, 30, 500)
    xyz = np.column_stack([xy, xy @ [0.9, -0.4] + np.r_[np.zeros(n_ground), above]])
    assert heights_above(xyz[:n_ground], xyz[n_ground:]) == pytest.approx(above, abs=0.02)


def test_heights_follow_rolling_ground():
    xy = np.random.default_rng(0).uniform(0, 60, (20_000, 2))
    xyz = np.column_stack([xy, 3 * np.sin(xy[:, 0] / 8) * np.cos(xy[:, 1] / 11)])
    assert heights_above(xyz[500:], xyz[:500] + np.array([0, 0, 1.5])) == pytest.approx(
        1.5, abs=0.05
    )


def test_one_ground_point_serves_32_metres_and_no_more_than_64():
    queries = np.array([[100, 131.9, 9], [68.1, 100, 9], [100, 164.1, 9]])
    found = heights_above(np.array([[100.0, 100, 2]]), queries)
    assert found == pytest.approx([7, 7, np.nan], nan_ok=True)
