"""The paper's Table 1, against closed forms and plain loops."""

from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist, dice
from scipy.stats import variation

from terrasigma.uncertainty import segments


def pixels(mask, number=0, corner=(0, 0)):
    return np.insert(np.argwhere(mask) + corner, 0, number, axis=1)


def border(width, height, corner=(0, 0), number=0):
    return segments.boundary(pixels(np.ones((width, height)), number, corner))


def line(length, y=0):
    return pixels(np.ones((length, 1)), corner=(0, y))


def blob(seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(30, 30)), 2) > 0


def test_variation_is_the_deviation_over_the_mean():
    assert segments.volume_variation([90, 100, 110]) == pytest.approx(0.1)
    volumes = np.random.default_rng(0).integers(1, 99, (5, 16))
    assert segments.volume_variation(volumes) == pytest.approx(variation(volumes, 1, ddof=1))
    assert np.isnan(segments.volume_variation([0, 0]))


def test_pairwise_agreement_is_the_mean_of_scipys_dice():
    samples = np.random.default_rng(0).random((6, 200)) < 0.4
    pairs = [*combinations(samples, 2)]
    found = segments.pairwise_dice(samples.sum(axis=1), [(a & b).sum() for a, b in pairs])
    assert found == pytest.approx(np.mean([1 - dice(*pair) for pair in pairs]))


def test_two_empty_samples_do_not_agree():
    assert segments.pairwise_dice([4, 4, 0, 0], [4, 0, 0, 0, 0, 0]) == pytest.approx(1 / 5)
    assert np.isnan(segments.pairwise_dice([0, 0], [0]))


def test_area_fit_is_positive_where_the_segment_is_too_small():
    assert segments.area_fit_index([100] * 3, [75, 100, 150]).tolist() == [0.25, 0, -0.5]


def test_area_is_lost_and_gained_by_the_segments_mostly_inside():
    # Of the first reference's segments, the third lies mostly outside. The second has none.
    pairs = np.array([[0, 0, 50], [0, 1, 30], [0, 2, 20]])
    lost, gained = segments.lost_and_gained(np.array([100, 10]), np.array([60, 35, 41]), pairs)
    assert lost == pytest.approx([0.2, 1])
    assert gained == pytest.approx([0.15, 0])


@pytest.mark.parametrize("seed", range(4))
def test_boundaries_and_their_distance_match_scipy(seed):
    masks = [blob(4 * seed + k) for k in range(4)]
    edges = [mask & ~ndimage.binary_erosion(mask) for mask in masks]
    # Two segments at once, far from the origin and on top of each other.
    corner = (1_000_000, -20_000_000)
    sides = [
        segments.boundary(np.vstack([pixels(masks[side + 2 * k], k, corner) for k in range(2)]))
        for side in range(2)
    ]
    assert np.array_equal(sides[0][sides[0][:, 0] == 1], pixels(edges[2], 1, corner))
    expected = [cdist(*map(np.argwhere, edges[k : k + 2])).min(axis=1).mean() for k in (0, 2)]
    assert segments.boundary_distance(*sides, 2) == pytest.approx(expected)


def test_boundary_distance_runs_from_the_reference():
    inner, outer = border(10, 10, (3, 3)), border(16, 16)
    assert segments.boundary_distance(inner, outer, 1) == pytest.approx(3)
    assert segments.boundary_distance(outer, inner, 1) > 3


@pytest.mark.parametrize(
    ("segment", "expected"),
    [
        (line(10), 100),
        # Ten pairs cost half each, among twenty pixels.
        (line(10, y=1), 75),
        (line(10, y=2), 50),
        (line(10, y=3), 0),
        # A pixel has one partner at most, so four are left without.
        (line(6), 60),
    ],
)
def test_cdm_of_lines(segment, expected):
    assert segments.closest_distance_metric(line(10), segment, 1) == pytest.approx(expected)
    assert segments.closest_distance_metric(segment, line(10), 1) == pytest.approx(expected)


def test_pixels_of_different_segments_never_pair():
    reference = np.vstack([border(8, 8), border(8, 8, (40, 0), 1)])
    swapped = np.vstack([border(8, 8, (40, 0)), border(8, 8, number=1)])
    assert segments.closest_distance_metric(reference, swapped, 2).tolist() == [0, 0]
    assert segments.closest_distance_metric(reference, reference, 2).tolist() == [100, 100]
