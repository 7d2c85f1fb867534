"""Catenaries, indexes and least distances, against closed forms, SciPy and brute force."""

import numpy as np
import pytest
from scipy.optimize import curve_fit
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from terrasigma import InputError
from terrasigma.lidar.corridors import nearest
from terrasigma.lidar.corridors.catenary import Catenary
from terrasigma.lidar.corridors.limits import parse_limits
from terrasigma.lidar.corridors.plan_index import PlanIndex, linked
from terrasigma.lidar.corridors.tracing import trace

ORIGIN = np.array([500_000.0, 5_000_000.0, 300.0])


def cosh(along, constant, lowest, height):
    return height + constant * (np.cosh((along - lowest) / constant) - 1)


def hung(along, constant, lowest, angle=0.0, aside=0.0, height=0.0):
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    xy = np.c_[along, np.broadcast_to(aside, along.shape)] @ turn
    return np.c_[xy, cosh(along, constant, lowest, height)] + ORIGIN


@pytest.mark.parametrize("seed", range(12))
def test_a_fit_is_the_catenary_to_a_millimetre(seed):
    rng = np.random.default_rng(seed)
    length = rng.uniform(30, 900)
    constant, along = length * rng.uniform(2, 12), np.sort(rng.uniform(0, length, 300))
    xyz = hung(along, constant, length * rng.uniform(-0.5, 1.5), rng.uniform(0, 7))
    curve = Catenary.fit(xyz)
    assert np.abs(curve.local(xyz)[1:]).max() < 0.001
    assert 1 / curve.curvature == pytest.approx(constant, rel=1e-3)
    assert curve.length == pytest.approx(np.ptp(along), abs=0.001)


def test_a_noisy_fit_is_scipys():
    rng, along = np.random.default_rng(0), np.linspace(0, 400, 900)
    xyz = hung(along, 900, 150) + rng.normal(0, [0, 0.03, 0.05], (900, 3))
    best, _ = curve_fit(cosh, along, xyz[:, 2], (1000, 200, 300))
    curve = Catenary.fit(xyz)
    assert curve.at(curve.local(xyz)[0])[:, 2] == pytest.approx(cosh(along, *best), abs=0.002)
    assert curve.scatter == pytest.approx([0.03, 0.05], rel=0.08)


def test_the_swing_is_the_angle_of_the_wires_plane():
    along = np.linspace(0, 300, 500)
    sag = cosh(0, 1200, 150, 0) - cosh(along, 1200, 150, 0)
    curve = Catenary.fit(np.c_[along, sag * np.sin(0.2), -sag * np.cos(0.2)] + ORIGIN)
    assert curve.swing * np.sign(curve.heading[0]) == pytest.approx(0.2, abs=0.002)


@pytest.mark.parametrize("seed", range(6))
def test_each_wire_of_twin_bundles_is_traced_over_three_spans(seed):
    rng = np.random.default_rng(seed)
    span, angle, parts = rng.uniform(150, 400), rng.uniform(0, 7), []
    for k in range(3):
        for aside, height in [(-6.2, 0), (-5.8, 0), (5.8, 0), (6.2, 0), (0, 7)]:
            along = k * span + rng.uniform(0, span, int(2 * span))
            parts.append(hung(along, 1300, (k + 0.5) * span, angle, aside, height))
    xyz, truth = np.vstack(parts), np.arange(15).repeat(len(parts[0]))
    numbers = trace(xyz + rng.normal(0, 0.04, xyz.shape), np.empty((0, 3)))
    usual = np.array([np.median(numbers[truth == k]) for k in range(15)])
    assert sorted(usual) == [*range(numbers.max() + 1)] == [*range(15)]
    assert np.mean(numbers == usual[truth]) > 0.99


def test_a_crown_labelled_wire_holds_no_conductor():
    xyz = np.random.default_rng(0).uniform(0, [30, 12, 8], (6000, 3)) + ORIGIN
    assert (trace(xyz, np.empty((0, 3))) == -1).all()


@pytest.mark.parametrize("seed", range(8))
def test_an_index_misses_no_point_near_a_line(seed):
    rng = np.random.default_rng(seed)
    xyz, ends = rng.uniform(-200, 200, (3000, 3)), rng.uniform(-150, 150, (2, 3))
    ends[1, seed % 3] = ends[0, seed % 3]
    reach = rng.uniform(1, 30)
    distances = cdist(xyz[:, :2], np.linspace(*ends[:, :2], 2000)).min(axis=1)
    found = PlanIndex(xyz).along(ends, reach)
    assert set(np.flatnonzero(distances <= reach)) <= set(found)
    assert len(set(found)) == len(found)
    assert distances[found].max() < 1.5 * (reach + 16)


def test_linked_places_are_scipys_components():
    xy = np.random.default_rng(0).uniform(0, 300, (200, 2))
    count, labels = connected_components(cdist(xy, xy) <= 16)
    expected = {frozenset(np.flatnonzero(labels == k)) for k in range(count)}
    assert set(map(frozenset, linked(xy, 16))) == expected


@pytest.mark.parametrize("power", [1, 2, 3])
def test_the_least_of_noisy_distances_is_covered_where_the_plain_least_is_not(power):
    rng, noise, covered, plain = np.random.default_rng(power), np.full(80, 0.05), [], []
    for _ in range(300):
        true = 5 + 0.4 * rng.uniform(size=80) ** (1 / power)
        seen = np.sort(true + rng.normal(0, noise))
        found = nearest.least(seen, np.ones(80), np.arange(80), noise, noise / 5).interval()
        covered.append(found.lower <= true.min() <= found.upper)
        plain.append(abs(seen[0] - true.min()) < 1.645 * 0.05)
    assert 0.85 <= np.mean(covered) <= 0.97
    assert power > 1 or np.mean(plain) < 0.85


def test_a_doubtful_obstacle_is_inside_the_limit_as_often_as_it_exists():
    noise = np.full(2, 0.03)
    found = nearest.least(np.array([2.0, 8.0]), np.array([0.3, 1]), np.arange(2), noise, noise)
    assert found.chance_under(5) == pytest.approx(0.3, abs=0.001)
    assert found.interval().lower < 2 < 7.9 < found.interval().value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (None, [5, 5, 5, 5]),
        ("4,5", [4.5] * 4),
        ("15 FT", [4.572] * 4),
        ("3, Ground = 7.5m", [3, 3, 7.5, 3]),
        ("vegetation:2;buildings=10ft", [2, 3.048, 5, 2]),
        ({"other": 1}, [5, 5, 5, 1]),
    ],
)
def test_limits_as_users_write_them(text, expected):
    assert [*parse_limits(text).values()] == expected


@pytest.mark.parametrize("text", ["trees=3", "-1", "0", "101", "3 degrees", "nan", "3,4,5"])
def test_other_limits_are_refused(text):
    with pytest.raises(InputError, match="--limit"):
        parse_limits(text)
