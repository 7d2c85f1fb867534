import struct

import laspy
import numpy as np
import pyproj
import pytest

from terrasigma.errors import InputError
from terrasigma.io.las import open_tile
from terrasigma.io.units import resolve_units

FT, US = 0.3048, 1200 / 3937
LOCAL = np.random.default_rng(3).uniform(0, 1, (200, 3)) * [100, 100, 20]
SCENE = LOCAL + np.array([500_000, 7_691_239, 300])
DEGREE_SCALES = (1e-9, 1e-9, 0.001)


def wkt(crs):
    text = crs if "[" in crs or not crs else pyproj.CRS(crs).to_wkt("WKT1_GDAL")
    return laspy.VLR("LASF_Projection", 2112, "", text.encode() + b"\0")


def keys(values):
    rows = [(1, 1, 0, len(values)), *((key, 0, 1, value) for key, value in values.items())]
    return laspy.VLR("LASF_Projection", 34735, "", np.array(rows, "<u2").tobytes())


def in_metres(path, option=None):
    tile = open_tile(path)
    units = resolve_units(tile, option)
    return units, units.to_metres(next(tile.chunks()))


def scene_at(lon, lat):
    """LOCAL on the ground at this place, in degrees."""
    x, y = pyproj.Proj(proj="aeqd", lon_0=lon, lat_0=lat)(*LOCAL.T[:2], inverse=True)
    return np.column_stack([x, y, LOCAL[:, 2]])


def assert_true_distances(xyz):
    found, true = (np.linalg.norm(p - p[0], axis=1) for p in (xyz, LOCAL))
    np.testing.assert_allclose(found, true, rtol=1.1e-3, atol=0.002)


BOUND = pyproj.CRS("+proj=utm +zone=33 +ellps=intl +towgs84=-87,-98,-121 +units=ft")
DECLARATIONS = {
    "metres": (wkt("EPSG:32633"), 1, 1),
    "vertical follows": (wkt("EPSG:2994"), FT, FT),
    "compound": (wkt("EPSG:2991+6360"), 1, US),
    "state plane, metres up": (wkt("EPSG:2903+5703"), US, 1),
    "wkt 2": (wkt(pyproj.CRS("EPSG:2903+6360").to_wkt()), US, US),
    "bound": (wkt(BOUND.to_wkt("WKT1_GDAL")), FT, FT),
    "oblique mercator": (wkt("EPSG:2056"), 1, 1),
    "local": (wkt('LOCAL_CS["site",LOCAL_DATUM["d",0],UNIT["foot",0.3048]]'), FT, FT),
    "broken": (wkt('PROJCS["x",GEOGCS[UNIT["degree",0.017]],UNIT["Foot_US",0.3048006'), US, US),
    "projected over geographic": (keys({1024: 2, 2048: 4326, 3072: 32633}), 1, 1),
    "vertical crs key": (keys({3072: 32633, 4096: 6360}), 1, US),
    "vertical unit key": (keys({3072: 32633, 4096: 5703, 4099: 9002}), 1, FT),
    "datum as vertical crs": (keys({3072: 2903, 4096: 5103}), US, US),
    "unit key over code": (keys({3072: 32633, 3076: 9003}), US, US),
    "user-defined": (keys({1024: 1, 2048: 4269, 3072: 32767, 3076: 9002, 4099: 9001}), FT, 1),
    "only a unit key": (keys({3076: 9005}), 0.3047972654, 0.3047972654),
}


@pytest.mark.parametrize("case", DECLARATIONS)
def test_declared_units_give_the_same_metres(make_file, case):
    record, across, up = DECLARATIONS[case]
    in_file = SCENE / [across, across, up]
    units, xyz = in_metres(make_file(xyz=in_file, vlrs=[record]))
    assert np.abs(xyz - SCENE).max() < 0.001
    assert np.abs(units.to_file(xyz[:, :2]) - in_file[:, :2]).max() < 0.001
    assert not units.assumed


def test_wkt_may_follow_the_points(make_file):
    units, _ = in_metres(make_file(xyz=SCENE, evlrs=[wkt("EPSG:2991+6360")]))
    assert (units.horizontal, units.vertical) == ("metre", "US survey foot")
    assert "Oregon" in units.crs_name


@pytest.mark.parametrize("records", [[], [wkt("")], [wkt("PROJCS[oops")], [keys({})]])
def test_without_a_crs_metres_are_assumed_and_stated(make_file, records):
    units, xyz = in_metres(make_file(xyz=SCENE, vlrs=records))
    assert (units.assumed, units.crs_name) == (True, None)
    assert "metres are assumed" in units.notes[-1]
    assert np.abs(xyz - SCENE).max() < 0.001


@pytest.mark.parametrize(
    ("option", "across", "up"), [("FT", FT, FT), ("m, us-ft", 1, US), ("ftUS,Meters", US, 1)]
)
def test_the_option_overrides_the_crs(make_file, option, across, up):
    path = make_file(xyz=SCENE / [across, across, up], vlrs=[wkt("EPSG:4326")])
    units, xyz = in_metres(path, option)
    assert np.abs(xyz - SCENE).max() < 0.001
    assert "the file declares degree" in units.notes[0]


@pytest.mark.parametrize(("option", "across", "up"), [("mm", 1000, 1000), ("m,CM", 1, 100)])
def test_millimetres_and_centimetres(make_file, option, across, up):
    path = make_file(xyz=SCENE * [across, across, up])
    assert np.abs(in_metres(path, option)[1] - SCENE).max() < 0.001


@pytest.mark.parametrize("option", ["", "furlong", "m,deg", "m,m,m"])
def test_an_unknown_option_lists_the_choices(make_file, option):
    with pytest.raises(InputError, match="give m, cm, mm, ft, us-ft or deg"):
        resolve_units(open_tile(make_file()), option)


@pytest.mark.parametrize("place", [(-123.1, 44.1), (18.4, -33.9), (15.6, 78.2), (0, 0)])
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:3395"])
def test_degrees_and_mercator_become_ground_metres(make_file, place, crs):
    in_file = scene_at(*place)
    project = pyproj.Transformer.from_crs(4326, crs, always_xy=True)
    in_file[:, 0], in_file[:, 1] = project.transform(*in_file.T[:2])
    scales = DEGREE_SCALES if crs == "EPSG:4326" else (0.001,) * 3
    units, xyz = in_metres(make_file(xyz=in_file, scales=scales, vlrs=[wkt(crs)]))
    assert_true_distances(xyz)
    assert np.abs(units.to_file(xyz[:, :2]) - in_file[:, :2]).max() < scales[0]
    assert "UTM zone" in units.notes[-1]


@pytest.mark.parametrize("bound", [0.0, np.nan, 1e9])
def test_stale_header_bounds_do_not_choose_the_zone(make_file, bound):
    path = make_file(xyz=scene_at(-123.1, 44.1), scales=DEGREE_SCALES, vlrs=[keys({2048: 4326})])
    data = bytearray(path.read_bytes())
    struct.pack_into("<6d", data, 179, *[bound] * 6)
    path.write_bytes(data)
    assert_true_distances(in_metres(path)[1])


@pytest.mark.parametrize("records", [[], [wkt("EPSG:32610")]])
@pytest.mark.parametrize("scales", [DEGREE_SCALES, (1e-8,) * 3])
def test_undeclared_degrees_need_the_option(make_file, records, scales):
    path = make_file(xyz=scene_at(-123.1, 44.1), scales=scales, vlrs=records)
    with pytest.raises(InputError, match="--units deg"):
        in_metres(path)
    assert_true_distances(in_metres(path, "deg")[1])


@pytest.mark.parametrize("size", [(0.2, 0.2, 0.2), (30, 30, 8), (0.4, 0.4, 20), (1, 1, 0)])
def test_small_scans_near_the_origin_are_metres(make_file, size):
    path = make_file(xyz=LOCAL / [100, 100, 20] * size, scales=(1e-6,) * 3)
    assert in_metres(path)[0].horizontal == "metre"


def test_a_geographic_crs_over_projected_points_is_refused(make_file):
    with pytest.raises(InputError, match=r"should be in degrees.*--units"):
        in_metres(make_file(xyz=SCENE, vlrs=[wkt("EPSG:4326")]))


def test_a_cloud_larger_than_the_earth_is_refused_but_a_stray_point_is_not(make_file):
    with pytest.raises(InputError, match=r"more than the Earth.*--units"):
        in_metres(make_file(scales=(1, 1, 1)))
    assert in_metres(make_file(xyz=np.vstack([SCENE, [1e9, 0, 0]]), scales=(1, 1, 1)))[0].assumed


def test_geocentric_points_are_refused_but_a_false_label_is_not(make_file):
    label = [wkt("EPSG:4978")]
    with pytest.raises(InputError, match=r"geocentric.*reproject"):
        in_metres(make_file(xyz=LOCAL + np.array([3_980_000, 0, 4_967_000]), vlrs=label))
    units, _ = in_metres(make_file(xyz=SCENE, vlrs=label))
    assert units.assumed
    assert "geocentric" in units.notes[0]
