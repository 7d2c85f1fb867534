from dataclasses import astuple, replace

import numpy as np
import pytest

from terrasigma.errors import InputError
from terrasigma.simulate import LANDSCAPES, simulate_survey
from terrasigma.simulate.airborne import DEMO_SENSOR, draw_sensor, fly
from terrasigma.simulate.frame import Frame
from terrasigma.simulate.landscapes import build_scene
from terrasigma.simulate.powerlines import catenary
from terrasigma.simulate.scene import Scene
from terrasigma.simulate.survey import scan

CLASSES = {1, 2, 3, 4, 5, 6, 7, 9, 14, 15, 17, 18}
EXACT_SENSOR = replace(DEMO_SENSOR, range_noise=0.0, misalignment=0.0)


def test_a_level_catenary_sags_as_the_textbook_says():
    points = catenary(np.array([0.0, 0, 30]), np.array([180.0, 240, 30]), 1000, 101)
    assert 30 - points[50, 2] == pytest.approx(1000 * (np.cosh(150 / 1000) - 1))


def test_an_inclined_catenary_meets_both_supports():
    ends = np.array([[0.0, 0, 30], [200, 0, 75]])
    np.testing.assert_allclose(catenary(*ends, 800, 50)[[0, -1]], ends)


@pytest.mark.parametrize("seed", range(8))
def test_bare_ground_gets_the_density_asked_for(seed):
    rng = np.random.default_rng(seed)
    survey = scan(Scene(60, rng), draw_sensor(rng), 5, rng)
    assert len(survey.xyz) / 60**2 == pytest.approx(5, rel=0.05)


def test_scan_angles_fill_the_swath_and_stay_inside_it():
    rng = np.random.default_rng(0)
    flights = [fly(draw_sensor(rng), 50, (0, 30), 0.5, rng) for _ in range(30)]
    widest = np.arccos(-max(pulses.directions[:, 2].max() for pulses in flights))
    assert 27 < np.degrees(widest) <= 30


def test_the_seed_decides_everything():
    first, again, other = (simulate_survey(seed, size=30) for seed in (3, 3, 4))
    np.testing.assert_equal(astuple(first), astuple(again))
    assert not np.array_equal(first.xyz, other.xyz)


@pytest.mark.parametrize("size", [5, 60.5])
@pytest.mark.parametrize("landscape", LANDSCAPES)
def test_every_landscape_gives_a_valid_cloud(landscape, size):
    survey = simulate_survey(1, size=size, landscape=landscape, density=3)
    assert [field.dtype for field in astuple(survey)] == [np.float64] + [np.uint8] * 3
    assert np.isfinite(survey.xyz).all()
    assert np.all((survey.xyz[:, :2] >= 0) & (survey.xyz[:, :2] <= size))
    assert np.all((survey.return_number >= 1) & (survey.return_number <= survey.number_of_returns))
    assert np.all(survey.number_of_returns <= 5)
    assert set(survey.classification) <= CLASSES


@pytest.mark.parametrize("seed", range(3))
def test_the_demo_has_every_class(seed):
    survey = simulate_survey(seed, size=150, landscape="demo", density=8)
    assert set(survey.classification) == CLASSES


def test_labels_agree_with_heights_above_the_terrain():
    rng = np.random.default_rng(0)
    scene = build_scene("demo", 120, rng)
    scene.ground_texture = 0
    survey = scan(scene, EXACT_SENSOR, 4, rng)
    height = survey.xyz[:, 2] - scene.terrain.height(survey.xyz[:, :2] @ [1, 1j])
    bands = {2: (0, 0), 3: (0, 0.5), 4: (0.5, 2), 5: (2, 60), 7: (-25, -0.8), 18: (5, 200)}
    for label, (low, high) in bands.items():
        heights = height[survey.classification == label]
        assert low - 1e-6 <= heights.min() <= heights.max() <= high + 1e-6, label
    is_last = survey.return_number == survey.number_of_returns
    assert is_last[np.isin(survey.classification, [2, 9])].all()
    assert np.ptp(survey.xyz[survey.classification == 9, 2]) < 1e-6


def test_a_gable_roof_has_its_pitch():
    rng = np.random.default_rng(0)
    scene = Scene(20, rng)
    scene.add_box(Frame(10 + 10j), (40, 8), 3, 5, 6, top_plan=(40, 0))
    survey = scan(scene, EXACT_SENSOR, 5, rng)
    _, y, z = survey.xyz[survey.classification == 6].T
    assert len(z) > 500
    np.testing.assert_allclose(z, 5 - 0.5 * abs(y - 10), atol=1e-6)


def test_forests_range_from_closed_to_open():
    surveys = [simulate_survey(seed, size=30, landscape="forest", density=2) for seed in range(30)]
    ground = [np.mean(survey.classification == 2) for survey in surveys]
    assert min(ground) < 0.03
    assert max(ground) > 0.45


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"landscape": "moon"}, "choose from town"),
        ({"platform": "boat"}, "choose from airborne"),
        ({"platform": "mobile", "density": 5}, "mobile survey falls with range"),
        ({"size": 0}, "size of 0"),
        ({"density": float("nan")}, "density of nan"),
        ({"seed": -1}, "seed -1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        simulate_survey(**{"seed": 0, **options})
