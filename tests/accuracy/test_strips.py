"""Offsets between strips and precision within them, against what was planted."""

import laspy
import numpy as np
import pytest
from accuracy.sites import assert_same, flown, strip_ids, write, write_strips
from scenes import survey, write_survey

from terrasigma import accuracy

UP = np.array([0, 0, 0.05])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "strips.las"


@pytest.mark.parametrize(("density", "noise"), [(0.7, 0.02), (2, 0.06), (8, 0.03), (8, 0)])
def test_a_planted_offset_and_the_noise_are_recovered(density, noise, path):
    def field(x, y):
        return 0.02 * x - 0.05 * y

    first, second = (flown(seed, density, noise=noise, height=field) for seed in (0, 1))
    result = accuracy(write_strips(path, first, second[second[:, 0] > 50] + UP))
    [pair] = result.strip_pairs
    assert (pair.first, pair.second, result.strips_by) == ("1", "2", "point source id")
    assert pair.offset_z == pytest.approx(0.05, abs=0.003)
    assert result.strip_rmsdz == pytest.approx(0.05, abs=0.005)
    assert result.precision == pytest.approx(noise, rel=0.05, abs=0.0005)
    # Level ground cannot show a shift.
    assert np.isnan([pair.offset_x, pair.offset_y]).all()


@pytest.mark.parametrize("name", ["nl-ahn3-delft-2", "fr-lidarhd-0689-6736-c"])
def test_half_of_a_real_strip_raised_by_5_cm(real_data, name, path):
    las = laspy.read(real_data / f"lidar/train/{name}.laz")
    las.points = las.points[las.point_source_id == np.bincount(las.point_source_id).argmax()]
    las.point_source_id = ids = np.random.default_rng(0).integers(1, 3, len(las))
    las.z = las.z + 0.05 * (ids == 2)
    las.write(path)
    assert accuracy(path).strip_pairs[0].offset_z == pytest.approx(0.05, abs=0.005)


@pytest.mark.parametrize("is_classified", [True, False])
def test_in_a_simulated_suburb(is_classified, path):
    scene = survey(density=12)
    ids = np.random.default_rng(0).integers(1, 3, len(scene.xyz))
    codes = scene.classification * is_classified
    xyz = scene.xyz + np.outer(ids == 2, UP)
    write_survey(path, scene, xyz=xyz, point_source_id=ids, classification=codes)
    assert accuracy(path).strip_pairs[0].offset_z == pytest.approx(0.05, abs=0.005)


def test_under_a_closed_canopy_there_is_an_offset_but_no_rmsdz(path):
    strips = flown(0), flown(1) + UP
    result = accuracy(write_strips(path, *strips, return_number=2, number_of_returns=2))
    [pair] = result.strip_pairs
    assert (pair.offset_z, pair.is_vegetated) == (pytest.approx(0.05, abs=0.002), True)
    assert np.isnan([pair.rmsdz, result.strip_rmsdz, result.precision]).all()
    assert {"strip_rmsdz", "precision"} <= result.not_tested.keys()


def test_slopes_give_the_shift_across_and_keep_it_out_of_the_height(path):
    def hills(x, y):
        return 0.1 * x + 3 * np.sin(x / 9) + 3 * np.sin(y / 11)

    first, second = (flown(seed, 12, height=hills) for seed in (0, 1))
    [pair] = accuracy(write_strips(path, first, np.add(second, [0.2, -0.1, 0.05]))).strip_pairs
    assert (pair.offset_x, pair.offset_y) == pytest.approx((0.2, -0.1), abs=0.01)
    assert pair.offset_z == pytest.approx(0.05, abs=0.002)


def test_a_lorry_that_has_left_is_no_offset(path):
    second = flown(1) + UP
    second[(np.abs(second[:, :2] - 56) < 8).all(axis=1), 2] += 3
    result = accuracy(write_strips(path, flown(0), second))
    assert result.strip_rmsdz == pytest.approx(0.05, abs=0.003)


def test_a_step_in_part_of_a_strip_counts_or_is_named(path):
    first, second = flown(0, size=(128, 64)), flown(1, size=(128, 64))
    step = np.outer(second[:, 0] >= 96, [0, 0, 1])
    low = accuracy(write_strips(path, first, second + 0.3 * step), quality_level="QL2")
    assert low.strip_rmsdz == pytest.approx(0.3 * np.sqrt(1 / 4), abs=0.01)
    assert (low.verdict, low.strip_pairs[0].moved_share) == ("fail", 0)
    high = accuracy(write_strips(path, first, second + 2 * step))
    assert high.strip_pairs[0].moved_share == pytest.approx(1 / 4, abs=0.02)
    assert any("left out of RMSDz" in note for note in high.notes)


def test_the_one_strip_that_is_off_is_named_and_fails_its_level(path):
    strips = [flown(seed) + (seed == 1) * 3 * UP for seed in range(3)]
    result = accuracy(write_strips(path, *strips), quality_level="QL2")
    assert [strip.offset_z for strip in result.strips] == pytest.approx([0, 0.15, 0], abs=0.002)
    assert (result.verdict, result.quality_level) == ("fail", "QL3")
    assert result.levels[2].tests("fail") == ["overlap"]


def test_gps_time_tells_strips_apart_where_ids_do_not(path):
    strips = flown(0), flown(1) + UP
    xyz = np.vstack(strips)
    times = 1000 * strip_ids(strips) + xyz[:, 0] / 60
    result = accuracy(write(path, xyz, gps_time=times))
    assert (result.strips_by, [s.name for s in result.strips]) == ("GPS time", ["t1000", "t2000"])
    assert result.strip_pairs[0].offset_z == pytest.approx(0.05, abs=0.002)
    # Some vendors number their tiles instead.
    write(path, xyz, gps_time=times, point_source_id=1 + (xyz[:, 0] >= 64))
    assert "--strips time" in accuracy(path).not_tested["strip_rmsdz"]
    [pair] = accuracy(path, strips="time").strip_pairs
    assert_same(pair, result.strip_pairs[0], tolerance=0)


def test_normalised_heights_pass_nothing(path):
    result = accuracy(write_strips(path, *(flown(k) * [1, 1, 0] - [0, 0, 100] for k in (0, 1))))
    assert np.isnan([result.strip_rmsdz, result.precision]).all()
    assert "normalised" in result.not_tested["precision"]


def test_strips_metres_apart_fail_with_a_hint(path):
    result = accuracy(write_strips(path, flown(0), flown(1) + 100 * UP))
    assert result.quality_level is None
    assert any("differ by 5.0 m" in note for note in result.notes)


def test_a_thin_strip_on_rough_ground_does_not_set_the_precision(path):
    def bumpy(x, y):
        return 0.15 * np.sin(x / 1.2) * np.sin(y / 1.2)

    strips = flown(0, 30, (64, 64), height=bumpy), flown(1, 0.3, (64, 64), height=bumpy)
    result = accuracy(write_strips(path, *strips))
    assert result.strips[1].precision > 0.06
    assert result.precision == pytest.approx(0.02, abs=0.003)
