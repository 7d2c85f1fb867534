"""COPC is checked against laspy, PDAL and the geometry that its specification lays down."""

import struct

import laspy
import numpy as np
import pyproj
import pytest

from terrasigma.errors import OutputError
from terrasigma.io import copc_octree
from terrasigma.io.copc import check_copc, write_copc
from terrasigma.io.crs import declared_crs
from terrasigma.io.las import open_tile

CORNER = np.array([500_000, 7_691_000, 30])
CONFIDENCE = [laspy.ExtraBytesParams("confidence", "f4")]


@pytest.fixture(autouse=True)
def small_nodes(monkeypatch):
    """So that a few thousand points make buckets, and a tree below each."""
    monkeypatch.setattr(copc_octree, "_LEAF_POINTS", 400)
    monkeypatch.setattr(copc_octree, "_BUCKET_BYTES", 200_000)


@pytest.fixture
def to_copc(tmp_path):
    def run(source, name="out.copc.laz"):
        run.notes = write_copc(open_tile(source), tmp_path / name)
        return tmp_path / name

    return run


def terrain(n=60_000):
    """Ten times as dense in one corner as elsewhere."""
    xy = np.random.default_rng(3).uniform(0, 200, (n, 2))
    xy[: n // 3] /= 4
    return np.column_stack([xy, 4 * np.sin(xy[:, 0] / 30)]) + CORNER


def sorted_rows(points):
    return np.sort(np.ascontiguousarray(points.array).view(f"V{points.array.itemsize}"))


def geotiff(keys):
    entries = [(1, 1, 0, len(keys))]
    for n, (key, value) in enumerate(sorted(keys.items())):
        entries.append((key, 34736, 1, n) if isinstance(value, float) else (key, 0, 1, value))
    data = np.array(entries, "<u2"), np.array([keys[key] for key in sorted(keys)], "<f8")
    return [laspy.VLR("LASF_Projection", 34735 + n, "", data[n].tobytes()) for n in (0, 1)]


def read_tree(path):
    """Check each node against its cube, and return the points of each."""
    data = path.read_bytes()
    assert data[377:381] == b"copc"
    *centre, half, _, start, size = struct.unpack_from("<5d2Q", data, 429)
    entries = list(struct.iter_unpack("<4iQ2i", data[start : start + size]))
    las, nodes, done = laspy.read(path), {}, 0
    xyz = las.xyz
    for depth, *place, _, _, count in sorted(entries, key=lambda entry: entry[4]):
        nodes[depth, *place] = own = xyz[done : done + count]
        low = np.array(centre) - half + np.array(place) * 2 * half / 2**depth
        assert (np.abs(own - low - half / 2**depth) <= half / 2**depth + 1e-9).all()
        done += count
    assert done == len(xyz)
    for depth, *place in nodes:
        assert depth == 0 or (depth - 1, *(n // 2 for n in place)) in nodes
    return nodes


@pytest.mark.parametrize("point_format", [6, 7, 8])
def test_every_record_survives(make_file, to_copc, point_format):
    own = {"vlrs": [laspy.VLR("us", 1, "", b"a")], "evlrs": [laspy.VLR("us", 2, "", b"b" * 70_000)]}
    source = make_file(point_format=point_format, xyz=terrain(20_000), extra=CONFIDENCE, **own)
    before, output = laspy.read(source), to_copc(source)
    with laspy.CopcReader.open(output) as reader:
        assert sorted_rows(reader.query()).tobytes() == sorted_rows(before.points).tobytes()
    after = laspy.read(output)
    records = [(r.record_id, r.record_data) for r in after.vlrs + after.evlrs if r.user_id == "us"]
    assert records == [(1, b"a"), (2, b"b" * 70_000)]
    for name in ("mins", "maxs", "number_of_points_by_return", "creation_date"):
        np.testing.assert_array_equal(getattr(after.header, name), getattr(before.header, name))
    assert len(read_tree(output)) > 8


@pytest.mark.parametrize(("old", "new"), [(0, 6), (1, 6), (2, 7), (3, 7)])
def test_old_formats_keep_the_meaning_of_each_field(make_file, to_copc, old, new):
    source = make_file(point_format=old, extra=CONFIDENCE, n=900, confidence=np.arange(900))
    before, after = laspy.read(source), laspy.read(to_copc(source))
    assert (str(after.header.version), after.point_format.id) == ("1.4", new)
    after.points = after.points[np.argsort(after.confidence)]
    for name in set(before.point_format.dimension_names) - {"scan_angle_rank"}:
        np.testing.assert_array_equal(after[name], before[name], name)
    assert np.abs(after.scan_angle * 0.006 - before.scan_angle_rank).max() <= 0.003
    np.testing.assert_array_equal(after.overlap, before.classification == 12)
    assert "class 12" in to_copc.notes[1]


def test_upper_levels_are_evenly_thinned(make_file, to_copc):
    nodes = read_tree(to_copc(make_file(xyz=terrain(200_000))))
    root = nodes[0, 0, 0, 0] - CORNER
    counts = np.histogram2d(*root[:, :2].T, bins=4, range=[(0, 200)] * 2)[0]
    assert counts.min() > 900
    assert counts.max() < 1.25 * counts.min()
    assert max(len(own) for key, own in nodes.items() if key[0] > 2) < 20_000


def test_pdal_queries_by_bounds_and_resolution(make_file, to_copc, pdal_points):
    xyz, index = terrain(), np.arange(60_000)
    source = make_file(xyz=xyz, extra=CONFIDENCE, confidence=index, gps_time=index + 5.0, crs=UTM)
    output, (x, y, _) = to_copc(source), laspy.read(source).xyz.T
    np.testing.assert_array_equal(np.sort(pdal_points(output)["confidence"]), index)
    part = pdal_points(output, "--readers.copc.bounds=([500020,500070],[7691110,7691135])")
    inside = (np.abs(x - 500_045) <= 25) & (np.abs(y - 7_691_122.5) <= 12.5)
    np.testing.assert_array_equal(np.sort(part["confidence"]), index[inside])
    coarse = pdal_points(output, "--readers.copc.resolution=2")
    assert len(coarse) == len(read_tree(output)[0, 0, 0, 0]) < 20_000
    with laspy.CopcReader.open(output) as reader:
        assert (reader.copc_info.gps_min, reader.copc_info.gps_max) == (5, 60_004)
        assert len(reader.query(resolution=2)) == len(coarse)


UTM = pyproj.CRS(32633)
DEGREES = (terrain(5000) - CORNER) / [1e5, 1e5, 1] + [8.5, 47.4, 400]
AWKWARD = {
    "empty": {"n": 0},
    "one point": {"xyz": terrain(1)},
    "identical": {"xyz": np.tile(CORNER, (9000, 1))},
    "identical but one": {"xyz": np.vstack([np.tile(CORNER, (9000, 1)), CORNER + 0.001])},
    "far stray": {"xyz": np.vstack([terrain(5000), [0, 0, 0]]), "scales": [0.01] * 3},
    "degrees": {"xyz": DEGREES, "scales": [1e-8, 1e-8, 0.01], "crs": pyproj.CRS(4326)},
}


@pytest.mark.parametrize("shape", AWKWARD)
def test_awkward_clouds(make_file, to_copc, pdal_points, shape):
    source = make_file(extra=CONFIDENCE, **AWKWARD[shape])
    before, output = laspy.read(source), to_copc(source)
    nodes = read_tree(output)
    with laspy.CopcReader.open(output) as reader:
        assert sorted_rows(reader.query()).tobytes() == sorted_rows(before.points).tobytes()
    assert len(pdal_points(output)) == len(before.points) == open_tile(output).point_count
    if shape in ("far stray", "degrees"):
        assert max(map(len, nodes.values())) < 4000


def test_the_same_tile_gives_the_same_bytes_under_any_name(make_file, to_copc, tmp_path):
    source = make_file(xyz=terrain(9000))
    assert to_copc(source).read_bytes() == to_copc(source, "other.tmp").read_bytes()
    again = laspy.read(to_copc(tmp_path / "out.copc.laz", "again.copc.laz"))
    assert [r.record_id for r in again.vlrs + again.evlrs if r.user_id == "copc"] == [1, 1000]
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.parametrize(
    ("keys", "codes", "across", "up"),
    [
        ({1024: 1, 3072: 32633}, [32633], "metre", None),
        ({1024: 2, 2048: 4326}, [4326], "degree", None),
        ({1024: 1, 3072: 2263, 4096: 6360}, [2263, 6360], "US survey foot", "US survey foot"),
        ({1024: 1, 3072: 26910, 4096: 5703, 4099: 9002}, [26910], "metre", "foot"),
        ({1024: 1, 3072: 26910, 3076: 9002}, [], "foot", None),
        ({1024: 1, 3076: 9003, 4099: 9001}, [], "US survey foot", "metre"),
    ],
)
def test_geotiff_keys_become_wkt(make_file, to_copc, keys, codes, across, up):
    output = to_copc(make_file(point_format=1, vlrs=geotiff(keys)))
    header = laspy.read(output).header
    assert header.global_encoding.wkt
    assert [r.record_id for r in header.vlrs if r.user_id == "LASF_Projection"] == [2112]
    crs = header.parse_crs()
    assert [part.to_epsg() for part in crs.sub_crs_list or [crs]][: len(codes)] == codes
    declared = declared_crs(open_tile(output))
    assert (declared.horizontal.name, declared.vertical and declared.vertical.name) == (across, up)


@pytest.mark.parametrize(
    ("code", "keys"),
    [
        (26910, {2048: 4269, 3074: 16010, 3076: 9001}),
        (
            2236,
            {2056: 7019, 3075: 1, 3076: 9003}
            | {3080: -81.0, 3081: 73 / 3, 3082: 656166.667, 3092: 0.999941177},
        ),
        (
            2992,
            {2050: 6269, 3075: 8, 3076: 9002}
            | {3078: 43.0, 3079: 45.5, 3084: -120.5, 3085: 41.75, 3086: 1312335.958},
        ),
        (
            5070,
            {2048: 4269, 3075: 11, 3076: 9001} | {3078: 29.5, 3079: 45.5, 3080: -96.0, 3081: 23.0},
        ),
        (
            3448,
            {2048: 4758, 3075: 9, 3076: 9001} | {3080: -77.0, 3081: 18.0, 3082: 7.5e5, 3083: 6.5e5},
        ),
    ],
)
def test_a_spelt_out_projection_matches_its_epsg_twin(make_file, to_copc, code, keys):
    source = make_file(point_format=1, vlrs=geotiff({1024: 1, 3072: 32767} | keys))
    ours, twin = laspy.read(to_copc(source)).header.parse_crs(), pyproj.CRS(code)
    corner = twin.area_of_use.bounds[:2]
    assert pyproj.Proj(ours)(*corner) == pytest.approx(pyproj.Proj(twin)(*corner), abs=0.002)


@pytest.mark.parametrize(
    ("options", "finding"),
    [
        ({"point_format": 4}, "waveform"),
        ({"point_format": 9}, "waveform"),
        ({"point_format": 1, "vlrs": geotiff({1024: 1, 3072: 32767, 3075: 22})}, "no EPSG code"),
    ],
)
def test_what_would_be_lost_is_refused(make_file, to_copc, tmp_path, options, finding):
    source = make_file(**options)
    with pytest.raises(OutputError, match=f"^wanted cannot be COPC.*{finding}"):
        check_copc(open_tile(source), "wanted")
    with pytest.raises(OutputError, match=finding):
        to_copc(source)
    assert list(tmp_path.iterdir()) == [source]
