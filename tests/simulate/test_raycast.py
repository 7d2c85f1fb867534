import numpy as np
import pytest

from terrasigma.simulate.raycast import Beam, capsules, cast, clumps, triangles

DOWN = np.array([0.0, 0.0, -1.0])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def sheet(z, opacity=1.0):
    return triangles([[-50, -50, z], [50, -50, z], [0, 50, z]], opacity)


def random_directions(rng, count):
    directions = rng.normal(size=(count, 3))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def test_rays_meet_a_plane_ahead_and_never_one_behind(rng):
    directions = random_directions(rng, 2000)
    directions = directions[abs(directions[:, 2]) > 0.3]
    echoes = cast(sheet(0), [0, 0, 4], directions, Beam(), rng)
    np.testing.assert_array_equal(echoes.ray, np.flatnonzero(directions[:, 2] < 0))
    np.testing.assert_allclose(echoes.distance, -4 / directions[echoes.ray, 2])


def test_the_grid_finds_the_same_first_hit_as_brute_force(rng):
    corners = rng.uniform(0, 20, (300, 1, 3)) + rng.normal(0, 1.5, (300, 3, 3))
    origins, directions = rng.uniform(-5, 25, (500, 3)), random_directions(rng, 500)
    directions[:60] = np.tile(np.vstack([np.eye(3), -np.eye(3)]), (10, 1))
    edges = corners[:, 1:] - corners[:, :1]
    columns = np.broadcast_arrays(edges[:, 0], edges[:, 1], -directions[:, None])
    offsets = (origins[:, None] - corners[:, 0])[..., None]
    u, v, t = np.moveaxis(np.linalg.solve(np.stack(columns, axis=-1), offsets)[..., 0], -1, 0)
    nearest = np.where((u >= 0) & (v >= 0) & (u + v <= 1) & (t > 0), t, np.inf).min(axis=1)

    echoes = cast(triangles(corners), origins, directions, Beam(), rng)
    assert 100 < len(echoes.ray) < 400
    np.testing.assert_array_equal(echoes.ray, np.flatnonzero(np.isfinite(nearest)))
    np.testing.assert_allclose(echoes.distance, nearest[echoes.ray])


@pytest.mark.parametrize(
    ("start", "end", "offset"),
    [([0, -5, 0], [0, 5, 0], 0.3), ([0, 0, 0], [0, 0, -5], 0.3), ([-5, 0, 0], [0, 0, 0], 0.4)],
    ids=["side", "end-on", "cap"],
)
def test_a_capsule_is_round(rng, start, end, offset):
    echoes = cast(capsules(start, end, 0.5), [offset, 0, 10], DOWN, Beam(), rng)
    np.testing.assert_allclose(echoes.distance, [10 - np.sqrt(0.5**2 - offset**2)])


def test_a_wire_splits_only_the_beams_whose_footprint_it_crosses(rng):
    scene = np.vstack([capsules([0, -5, 8], [0, 5, 8], 0.02), sheet(0)])
    origins, directions = [[0.1, 0, 10], [0.23, 0, 10]], [DOWN, DOWN]
    echoes = cast(scene, origins, directions, Beam(0.2, threshold=0.09, max_returns=5), rng)
    np.testing.assert_allclose(echoes.distance, [2, 10, 10])
    assert echoes.return_number.tolist() == [1, 2, 1]
    assert echoes.number_of_returns.tolist() == [2, 2, 1]
    # The wire covers a tenth of the footprint's width.
    dull = cast(scene, origins, directions, Beam(0.2, threshold=0.11, max_returns=5), rng)
    assert dull.primitive.tolist() == [1, 1]


def test_foliage_follows_the_beer_lambert_law(rng):
    count, extinction, chord = 40_000, 0.3, 2 * 2 * np.sqrt(1 - (1.8 / 3) ** 2)
    scene = clumps([0, 0, 5], [3, 1, 2], extinction)
    echoes = cast(scene, [1.8, 0, 10], np.tile(DOWN, (count, 1)), Beam(), rng)
    for depth in (0.5, 1.5, chord):
        stopped = np.count_nonzero(echoes.distance < 5 - chord / 2 + depth) / count
        assert 1 - stopped == pytest.approx(np.exp(-extinction * depth), abs=0.01)


def test_a_wide_beam_keeps_the_same_mean_transmission(rng):
    scene = np.vstack([sheet(0), clumps([0, 0, 5], [2, 2, 2], 0.25)])
    directions = np.tile(DOWN, (2000, 1))
    # The mean energy on the ground is the integral, over thresholds, of the share detected.
    beams = [Beam(0.1, 0.3, threshold, max_returns=5) for threshold in np.arange(0.02, 1, 0.04)]
    grounded = [(cast(scene, [0, 0, 10], directions, b, rng).primitive == 0).sum() for b in beams]
    assert np.mean(grounded) / len(directions) == pytest.approx(np.exp(-1), abs=0.015)


@pytest.mark.parametrize(
    ("separation", "max_returns", "expected"),
    [(0, 5, [2, 2.5, 6, 10]), (1, 5, [2.5, 6, 10]), (0, 2, [2, 10]), (0, 1, [2])],
)
def test_the_detector_merges_close_echoes_and_keeps_the_last(
    rng, separation, max_returns, expected
):
    scene = np.vstack([sheet(0), sheet(8, 0.1), sheet(4, 0.5), sheet(7.5, 0.4)])
    beam = Beam(separation=separation, max_returns=max_returns)
    np.testing.assert_allclose(cast(scene, [0, 0, 10], DOWN, beam, rng).distance, expected)


def test_nothing_to_hit_or_nothing_to_cast_gives_no_echoes(rng):
    assert not len(cast(triangles([]), [0, 0, 1], DOWN, Beam(), rng).ray)
    assert not len(cast(sheet(0), [0, 0, 1], np.empty((0, 3)), Beam(), rng).ray)
