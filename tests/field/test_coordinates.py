"""Coordinate systems, units and precision."""

import laspy
import numpy as np
import pytest
from report_pages import text
from scenes import CORNER

from terrasigma import InputError, classify_points

US_FOOT = 1200 / 3937
FAR_NORTH = np.array([512_000, 7_691_232, 96])


def with_keys(path, keys):
    rows = [(1, 1, 0, len(keys)), *((key, 0, 1, value) for key, value in keys.items())]
    las = laspy.read(path)
    las.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", np.array(rows, "<u2").tobytes()))
    las.write(path)
    return path


def agreement(las, other):
    return np.mean(np.array(las.classification) == np.array(other.classification))


def page(classified):
    return text(classified.result.report.read_text(encoding="utf-8"))


def test_a_utm_tile_is_reported_as_epsg_4326(tile, classified):
    both = with_keys(tile(crs=None, point_format=1), {1024: 1, 2048: 4326, 3072: 32631})
    las = classified(both, report=True)
    assert "UTM zone 31N" in page(classified)
    assert agreement(las, classified(tile())) == 1
    with pytest.raises(InputError, match=r"should be in degrees, .*\(5000\d\d\.\d, 50000"):
        classified(with_keys(tile(crs=None, point_format=1), {1024: 2, 2048: 4326}))


@pytest.mark.parametrize("vertical", [{4096: 6360}, {4096: 5703, 4099: 9003}])
def test_the_vertical_crs_in_geotiff_keys_is_lost(tile, scene, classified, vertical):
    xyz = (scene.xyz + CORNER) / [1, 1, US_FOOT]
    source = with_keys(tile(xyz=xyz, crs=None, point_format=1), {1024: 1, 3072: 32631} | vertical)
    las = classified(source, report=True)
    assert "metre across, US survey foot up" in page(classified)
    [keys] = las.vlrs.get("GeoKeyDirectoryVlr")
    assert vertical.items() <= {key.id: key.value_offset for key in keys.geo_keys}.items()
    assert agreement(las, classified(tile())) > 0.999


def test_the_output_loses_coordinate_precision(tile, classified):
    source = tile(scales=(0.00025, 0.0001, 0.00001))
    before, after = laspy.read(source), classified(source)
    for name in ("scales", "offsets"):
        assert getattr(after.header, name).tobytes() == getattr(before.header, name).tobytes()
    np.testing.assert_array_equal([after.X, after.Y, after.Z], [before.X, before.Y, before.Z])


def test_points_snap_to_stripes_half_a_metre_apart(scene):
    near = np.rint(scene.xyz * 1024) / 1024
    assert np.spacing(np.float32(FAR_NORTH[1])) == 0.5
    here, far = classify_points(near), classify_points(near + FAR_NORTH)
    np.testing.assert_array_equal(far.classification, here.classification)
    np.testing.assert_array_equal(far.confidence, here.confidence)


def test_an_export_destroys_northings(scene, classified, tmp_path, out):
    xyz, source = (scene.xyz + FAR_NORTH).round(3), tmp_path / "new.xyz"
    np.savetxt(source, np.r_[xyz, [[0, -1e9, 0]]], "%.3f")
    with pytest.raises(InputError, match=r"y from -1e\+09 to 76912.*more than LAS can hold"):
        classified(source)
    assert not out.exists()
    np.savetxt(source, xyz, "%.3f")
    assert np.abs(classified(source).xyz - xyz).max() < 1e-6


def test_state_plane_feet_defeat_methods_in_metres(tile, scene, classified):
    in_metres, feet = classified(tile()), (scene.xyz + CORNER) / US_FOOT
    assert agreement(classified(tile(xyz=feet, crs="EPSG:2903+6360")), in_metres) > 0.999
    mixed = tile(xyz=feet * [1, 1, US_FOOT], crs="EPSG:2903+5703")
    assert agreement(classified(mixed), in_metres) > 0.999

    # With no CRS, the result says what it assumed and how to say otherwise.
    assert agreement(classified(unknown := tile(xyz=feet, crs=None)), in_metres) < 0.99
    assert any("metres are assumed; --units" in note for note in classified.result.notes)
    assert agreement(classified(unknown, units="us-ft"), in_metres) > 0.999
