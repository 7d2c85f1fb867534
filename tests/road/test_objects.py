"""The cloud, its features and their distributions, classes, and objects."""

import numpy as np
import plain_street as plain
import pytest
from scipy import ndimage, stats
from sklearn.mixture import GaussianMixture

from terrasigma.io.cameras import Camera
from terrasigma.road import classes
from terrasigma.road.analysis import analyse
from terrasigma.road.cloud import FEATURES, make_cloud
from terrasigma.road.depths import RawDepth
from terrasigma.road.distributions import fit_families
from terrasigma.road.objects import find_objects
from terrasigma.road.selection import select
from terrasigma.simulate.photos import Street, like_a_network, photograph
from terrasigma.simulate.photos.street import KINDS as SIMULATED
from terrasigma.uncertainty import class_scores, confusion_matrix

DEPTH, KINDS = plain.street()


def objects_of(depth, kinds=KINDS, **changes):
    found = plain.estimate(depth, **changes)
    cloud = make_cloud(found.metres, found.points, 350, (1, 40))
    return find_objects(kinds, np.ones(kinds.shape), found, cloud, 350)[0]


def test_features_are_those_of_the_covariances_eigenvalues():
    # All within one voxel, so that each has the same neighbourhood.
    points = (0.125 + np.random.default_rng(0).uniform(-1, 1, (900, 3)) * [0.03, 0.06, 0.11]).T
    cloud = make_cloud(np.full((30, 30), 5.0), points.reshape(3, 30, 30), 350, (1, 40))
    values, vectors = np.linalg.eigh(np.cov(points, bias=True) + 0.005**2 * np.eye(3))
    c, b, a = values = values / values.sum()
    expected = (a - b) / a, (b - c) / a, 1 - abs(vectors[2, 0]), c, c / a, (a - c) / a
    expected += np.cbrt(values.prod()), stats.entropy(values, base=3)
    assert cloud.features[:, 7, 7] == pytest.approx(expected, abs=0.01)


def test_range_streaks_and_specks_are_removed():
    smeared = np.exp(ndimage.gaussian_filter(np.log(DEPTH), 1.5))
    smeared[50, 50] = 21
    found = plain.estimate(smeared)
    cloud = make_cloud(found.metres, found.points, 350, (5, 35))
    assert found.metres[cloud.is_kept].min() >= 5 > found.metres.min()
    is_in_the_air = (found.points[2] > 0.5) & (abs(found.points[1] - 21) < 7)
    assert is_in_the_air.sum() > 500
    assert (is_in_the_air & cloud.is_kept).sum() < 0.02 * is_in_the_air.sum()
    assert cloud.is_solid[50, 50] > cloud.is_kept[50, 50]
    assert cloud.is_kept[cloud.in_range].mean() > 0.95
    verticality = cloud.features[FEATURES.index("verticality")]
    assert verticality[250, 200] < 0.05 < 0.95 < verticality[100, 100]


def test_the_filter_prefers_what_parts_the_classes_and_drops_repeats():
    labels, noise = np.arange(600) % 2, np.random.default_rng(0).normal(size=(3, 600))
    strong, weak = noise[0] + 3 * labels, noise[1] + labels
    assert select(np.array([noise[2], strong + 0.3 * noise[2], weak, strong]), labels, 2) == [3, 2]


@pytest.mark.parametrize("pitch", [0, 5])
def test_a_post_is_measured(pitch):
    depth, kinds = plain.street(pitch=pitch)
    pavement, post = objects_of(1.7 * depth, kinds)
    assert (pavement.kind, pavement.is_cut, post.kind, post.is_cut) == (
        "pavement",
        True,
        "lamp post",
        False,
    )
    assert np.isnan(pavement.height.value)
    assert (post.x, post.y) == pytest.approx((plain.POST_X, plain.POST_Y), rel=0.02)
    truths = np.hypot(plain.POST_X, plain.POST_Y), plain.POST_HEIGHT, plain.POST_WIDTH
    for measure, truth in zip((post.distance, post.height, post.width), truths, strict=True):
        assert measure.value == pytest.approx(truth, rel=0.02, abs=0.03)
        assert measure.lower < truth < measure.upper


def test_scale_error_is_shared_and_does_not_average_out():
    known, unknown = objects_of(DEPTH), objects_of(DEPTH, height_m=None)
    assert len({own.shared_sigma for own in unknown}) == 1
    pavement = unknown[0]
    assert pavement.points > 10_000
    assert np.log(pavement.distance.upper / pavement.distance.value) > pavement.shared_sigma
    assert pavement.shared_sigma > 2 * known[0].shared_sigma


def test_crowns_that_touch_in_the_photo_are_parted_by_depth():
    depth, kinds = DEPTH.copy(), KINDS.copy()
    kinds[20:100, 20:140], depth[20:100, 20:80], depth[20:100, 80:140] = classes.CROWN, 10, 20
    near, far = (own for own in objects_of(depth, kinds) if own.kind == "crown")
    assert (near.y, far.y) == pytest.approx((10, 20), rel=0.03)
    assert far.height.value == pytest.approx(1.5 + 20 * 129 / 350, rel=0.03)


def test_each_family_is_recognised_and_the_others_rejected():
    rng = np.random.default_rng(1)
    parts = np.r_[rng.normal(0.3, 0.03, 1400), rng.normal(0.6, 0.06, 600)]
    normal, beta, mixture = (
        fit_families(own) for own in (rng.normal(0.5, 0.05, 2000), rng.beta(0.7, 5, 2000), parts)
    )
    assert list(normal[0].parameters.values()) == pytest.approx([0.5, 0.05], abs=0.004)
    assert list(beta[1].parameters.values()) == pytest.approx([0.7, 5], rel=0.1)
    peer = GaussianMixture(2, tol=1e-6, means_init=[[0.3], [0.6]]).fit(parts[:, None])
    assert mixture[2].bic == pytest.approx(peer.bic(parts[:, None]), abs=0.5)
    assert min(normal[0].p_value, beta[1].p_value, mixture[2].p_value) > 0.05
    assert max(beta[0].p_value, mixture[0].p_value, mixture[1].p_value) <= 0.05
    assert normal[0].confidence > 0.95 > 0.7 > mixture[0].confidence


def test_confidence_and_distance_against_scipy():
    values = np.random.default_rng(0).uniform(size=200)
    fit, curve = fit_families(values)[0], stats.norm(values.mean(), values.std())
    assert fit.ks == pytest.approx(stats.kstest(values, curve.cdf).statistic)
    counts, edges = np.histogram(values, 24)
    assert fit.confidence == pytest.approx(
        np.minimum(counts / 200, np.diff(curve.cdf(edges))).sum()
    )


def test_a_true_fit_is_rejected_about_once_in_twenty():
    rng = np.random.default_rng(0)
    p_values = np.array([fit_families(rng.normal(0.5, 0.1, 60))[0].p_value for _ in range(100)])
    assert (p_values <= 0.05).mean() <= 0.1
    assert 0.4 < p_values.mean() < 0.6


def test_unseen_simulated_streets_are_classified():
    assert SIMULATED == classes.NAMES
    tables = dict.fromkeys(("network", "clusters"), 0)
    for seed in range(30_000, 30_004):
        view = photograph(Street(rng := np.random.default_rng(seed)))
        rows, columns = view.depth.shape
        camera = Camera(
            view.focal, view.focal, columns / 2 - 0.5, rows / 2 - 0.5, height_m=view.camera_height
        )
        raw, is_scored = RawDepth(like_a_network(view, rng)), ~(view.depth > 40)
        assert np.abs(view.heights[view.kinds == classes.PAVEMENT]).max() < 0.21
        for method in tables:
            found = analyse(view.photo, camera, [raw], method=method)
            tables[method] += confusion_matrix(view.kinds[is_scored], found.labels[is_scored], 8)
    network, clusters = (class_scores(own).iou[[*classes.ASSETS]] for own in tables.values())
    assert network.mean() > 0.6
    assert network.mean() > clusters.mean() > 0.1
