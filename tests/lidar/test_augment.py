import numpy as np
import pytest

from terrasigma.lidar.learning import augment

NAMES = np.array(["ground", "building", "water", "vegetation"])


def is_class(*names):
    return np.isin(NAMES, names)


def crop_of(x, y, z, labels):
    xyz = np.array([x, y, z], np.float32)
    return augment.Crop(xyz, np.zeros(len(x), np.int32), np.asarray(labels, np.uint16))


@pytest.fixture
def plan():
    return np.random.default_rng(0).uniform(-30, 30, (2, 20_000))


@pytest.mark.parametrize("seed", range(40))
def test_water_stays_level_in_any_landscape(plan, seed):
    crop = crop_of(*plan, np.zeros(20_000), 2 * (plan[1] > 0))
    crop = augment.change_landscape(crop, is_class, np.random.default_rng(seed))
    assert np.abs(crop.xyz[2, crop.labels == 2]).max(initial=0) < 0.011


def test_normalised_heights_are_those_above_the_ground(plan):
    on_roof = (np.abs(plan) < 5).all(axis=0)
    crop = augment.normalise_heights(crop_of(*plan, 0.4 * plan[0] + 6 * on_roof, on_roof), is_class)
    np.testing.assert_allclose(crop.xyz[2], 6 * on_roof, atol=0.02)


def test_hiding_walls_keeps_the_roof_and_the_ground(plan):
    kind = np.arange(20_000) % 3
    x, y = plan / 6
    crop = augment.hide_walls(crop_of(x, y, np.array([0, 4, 8])[kind], kind > 0), is_class)
    assert np.bincount(crop.xyz[2].astype(int))[[0, 4, 8]].tolist() == [6667, 0, 6666]


def test_a_closed_crown_is_one_surface_above_the_plants_that_it_hides(plan):
    is_plant = np.arange(20_000) % 2
    crop = crop_of(*plan / 3, 10.0 * is_plant, 3 * is_plant)
    crop = augment.add_closed_crowns(crop, is_class, np.random.default_rng(0))
    assert 100 < (crop.labels == 0).sum() < 9500
    assert (crop.xyz[2, crop.labels == 0] == 0).all()
    assert crop.xyz[2, crop.labels == 3].min() > 0.5
