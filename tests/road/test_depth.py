"""Scale and intervals, on a street with a closed form and on real frames."""

import json
from dataclasses import replace

import numpy as np
import pytest
from plain_street import CAMERA, SHAPE, estimate, street
from scipy import stats

from terrasigma import InputError
from terrasigma.io.cameras import read_camera
from terrasigma.io.photos import read_depth
from terrasigma.road import classes, constants
from terrasigma.road.depths import RawDepth, estimate_depth
from terrasigma.road.evaluation import score_depths
from terrasigma.road.grid import Grid
from terrasigma.road.lens import fit_lens
from terrasigma.uncertainty import interval_score

DEPTH, KINDS = street()


@pytest.mark.parametrize("factor", [0.05, 0.6, 1, 3])
@pytest.mark.parametrize(("pitch", "roll"), [(0, 0), (6, -4), (-3, 2)])
def test_the_road_and_the_height_give_back_the_scale(factor, pitch, roll):
    depth, kinds = street(pitch=pitch, roll=roll)
    found = estimate(factor * depth)
    np.testing.assert_allclose(found.metres, depth, rtol=0.02)
    assert np.degrees(found.road.pitch) == pytest.approx(pitch, abs=0.1)
    assert abs(found.points[2, kinds == classes.PAVEMENT]).max() < 0.03
    assert found.points[1, kinds == classes.OTHER] == pytest.approx(30, rel=0.02)


def test_a_steep_camera_needs_its_pitch():
    depth, _ = street(pitch=35)
    assert not estimate(2 * depth).has_road
    np.testing.assert_allclose(estimate(2 * depth, pitch_deg=35).metres, depth, rtol=0.02)


def test_squeezed_distance_is_stretched_again():
    squeezed = 1.4 / (1 / DEPTH + 0.02) * np.random.default_rng(0).lognormal(0, 0.01, SHAPE)
    is_far = DEPTH > 20
    plain = squeezed * np.median((DEPTH / squeezed)[~is_far])
    before, after = (
        abs(own / DEPTH - 1)[is_far].mean() for own in (plain, estimate(squeezed).metres)
    )
    assert after < before / 2
    assert estimate(RawDepth(squeezed, knows_focal_length=True)).members[0].scale.stretch == 0


def test_the_intervals_widen_as_less_is_known():
    known, unknown, roadless = (
        estimate(DEPTH),
        estimate(DEPTH, height_m=None),
        estimate(0 * DEPTH + 9),
    )
    assert 2 * known.shared_sigma < unknown.shared_sigma < roadless.shared_sigma
    assert (unknown.sigma > known.sigma).all()
    for height in (1.3, 2.0):
        depth, _ = street(replace(CAMERA, height_m=height))
        _, lower, upper = estimate(1.5 * depth, height_m=None).bands(SHAPE)
        assert ((lower < depth) & (depth < upper)).all()


def test_maps_are_scaled_alone_and_their_disagreement_counts():
    is_wall = KINDS == classes.OTHER
    alone, both = estimate(DEPTH), estimate(2 * DEPTH, 0.5 * DEPTH * np.where(is_wall, 1.44, 1))
    assert both.metres[20, 20] == pytest.approx(36, rel=0.02)
    assert both.own_sigma[20, 20] ** 2 - alone.own_sigma[20, 20] ** 2 == pytest.approx(
        np.log(1.2) ** 2, rel=0.15
    )
    assert both.shared_sigma == pytest.approx(alone.shared_sigma, rel=0.05)


def test_holes_stay_unknown_unless_another_map_fills_them():
    holed = DEPTH.copy()
    holed[:100] = 0
    bands = estimate(holed).bands((600, 800))
    assert np.isnan(bands[:, :199]).all()
    assert np.isfinite(bands[:, 201:]).all()
    np.testing.assert_allclose(estimate(holed, DEPTH).bands(SHAPE)[0], DEPTH, rtol=0.02)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (1 / DEPTH, "inverse depth"),
        (0 * DEPTH, "dense map"),
        (DEPTH.T, "does not fit"),
        (DEPTH[0], "rows"),
    ],
)
def test_maps_that_cannot_be_used(values, words):
    with pytest.raises(InputError, match=words):
        estimate(values)


def test_the_interval_score_is_least_at_the_true_quantiles():
    assert interval_score([0, 3, -2], -1, 1, 0.9) == pytest.approx([2, 42, 22])
    truth, ends = stats.norm.ppf(np.linspace(0, 1, 2001)[1:-1]), np.arange(1, 2.5, 0.05)
    scores = [interval_score(truth, -end, end, 0.9).mean() for end in ends]
    assert ends[np.argmin(scores)] == pytest.approx(1.645, abs=0.03)


def test_real_frames_meet_the_targets(real_data):
    """With the shipped constants, which saw these frames. benchmarks/road.py leaves rigs out."""
    scores = {True: [], False: []}
    for path in sorted(real_data.glob("road/*/camera.json")):
        truth = read_depth(path.with_name("depth.png"))
        raw = RawDepth(read_depth(real_data / f"road/zoedepth_pred/{path.parent.name}.png"))
        grid, is_scored = Grid.of(fit_lens(read_camera(path), truth.shape)), truth <= 80
        bands = estimate_depth([raw], grid, constants.shipped()).bands(truth.shape)
        own = score_depths("", truth[is_scored], bands[:, is_scored])
        scores[json.loads(path.read_bytes())["dataset"] == "kitti"].append(
            [own.abs_rel, own.coverage]
        )
    (kitti, first), (others, second) = (np.mean(scores[key], axis=0) for key in (True, False))
    assert kitti < 0.12
    assert others < 0.21
    assert 0.85 < min(first, second) <= max(first, second) < 0.95
