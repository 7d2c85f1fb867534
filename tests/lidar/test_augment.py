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


@pytest.mark.parametrize("seed", range(8))
def test_a_terrace_moves_things_with_their_ground_and_leaves_water_level(seed):
    random = np.random.default_rng(seed)
    xy = random.uniform(-90, 90, (2, 20_000))
    # Ground, a crown 7 m above each ground point, and water at the same places.
    z, labels = (np.repeat(values, xy.shape[1]) for values in ([0, 7, 0], [0, 3, 2]))
    crop = augment.add_terrace(crop_of(*np.tile(xy, 3), z, labels), is_class, random)
    ground, crown, water = (crop.xyz[2, crop.labels == k] for k in (0, 3, 2))
    assert 1.4 < np.abs(ground).max() <= 12
    np.testing.assert_allclose(crown - ground, 7, atol=1e-4)
    assert len(water) == (ground == 0).sum() > len(ground) / 2
    assert not water.any()


@pytest.mark.parametrize("seed", range(8))
def test_a_flood_is_level_and_drowns_what_stood_there(plan, seed):
    x, y = np.tile(plan, 2)
    labels = np.repeat([0, 3], plan.shape[1])
    crop = crop_of(x, y, 0.2 * x + 7 * (labels == 3), labels)
    crop = augment.flood(crop, is_class, 2, np.random.default_rng(seed))
    ground, water, crowns = (crop.xyz[:, crop.labels == k] for k in (0, 2, 3))
    shore = np.median(water[2]) / 0.2
    assert water[2].std() < 0.06
    assert water[0].max() < shore + 0.1
    assert [ground[0].min(), crowns[0].min()] == pytest.approx([shore, shore], abs=0.2)
