"""Files that were cut, zeroed or had bits flipped give an InputError that names them."""

import json
import shutil
import sqlite3
import struct
import zipfile
from contextlib import closing
from pathlib import Path

import laspy
import numpy as np
import pypcd4
import pyproj
import pytest
from pye57 import E57
from pyogrio import raw
from scenes import CORNER, survey, write_survey

from terrasigma import InputError, accept, apply, audit, classify, load_model
from terrasigma.io import tile_index
from terrasigma.io.crs import is_placed
from terrasigma.io.foreign import convert
from terrasigma.io.las import open_tile, read_together
from terrasigma.io.las_header import Limit
from terrasigma.io.model_file import read_model, write_model
from terrasigma.io.units import resolve_units

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TESTS = Path(__file__).parents[1]


def spoilt(path, count):
    """Damage the file in turn in so many ways, half of them near its start."""
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for k in range(count):
        data, at = bytearray(whole), random.integers(min(len(whole), 400 if k % 8 < 4 else 2**40))
        match k % 4:
            case 0:
                del data[at:]
            case 1:
                data[at : at + 64] = bytes(len(data[at : at + 64]))
            case 2:
                data[at] ^= 1 << int(random.integers(8))
            case 3:
                data[at : at + 4] = b"\xff\xff\xff\x7f"
        if data != whole:
            path.write_bytes(data)
            yield


def count_refusals(path, read, count=40):
    """Any other exception fails the test."""
    read(path)
    messages = []
    for _ in spoilt(path, count):
        try:
            read(path)
        except InputError as error:
            messages.append(str(error))
    assert all(path.stem in message and "\n" not in message for message in messages)
    return len(messages)


def read_cloud(path):
    tile = open_tile(path)
    units = resolve_units(tile)
    units.lattice(tile)
    assert all(np.isfinite(units.to_metres(points) ** 2).all() for points in tile.chunks())


@pytest.mark.parametrize("name", ["cloud.las", "cloud.laz"])
@pytest.mark.parametrize("point_format", [1, 6])
def test_las_and_laz(tmp_path, name, point_format):
    path = write_survey(tmp_path / name, survey(size=20), point_format=point_format)
    assert count_refusals(path, read_cloud, 80) > 20


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".e57", ".csv"])
def test_other_formats(tmp_path, suffix):
    path, xyz = tmp_path / f"cloud{suffix}", survey(size=20).xyz[:200]
    if suffix == ".ply":
        fields = "".join(f"property double {axis}\n" for axis in "xyz")
        head = f"ply\nformat binary_little_endian 1.0\nelement vertex 200\n{fields}end_header\n"
        path.write_bytes(head.encode() + xyz.tobytes())
    elif suffix == ".pcd":
        pypcd4.PointCloud.from_xyz_points(xyz).save(path, pypcd4.Encoding.BINARY_COMPRESSED)
    elif suffix == ".e57":
        with E57(str(path), "w") as file:
            file.write_scan_raw({f"cartesian{a}": xyz[:, k].copy() for k, a in enumerate("XYZ")})
    else:
        np.savetxt(path, xyz, "%.3f", ",", header="x,y,z")
    assert count_refusals(path, lambda path: convert(path, tmp_path / "a.las", path.name)) > 15


@pytest.mark.parametrize("name", ["holed.las", "holed.laz"])
def test_the_zeros_that_a_broken_download_leaves_are_not_points(make_file, name):
    """In LAZ they fall among the times, which decode from zeros without complaint."""
    ones = np.ones(60_000, np.uint8)
    path = make_file(name, n=60_000, return_number=ones)
    data = bytearray(path.read_bytes())
    at = len(data) * 3 // 4
    data[at : at + 8192] = bytes(8192)
    path.write_bytes(data)
    tile = open_tile(path)
    for read in (tile.chunks, lambda: tile.spans([range(60_000)]), lambda: read_together([tile])):
        with pytest.raises(InputError, match=f"{name} is damaged: .* zeros"):
            list(read())


@pytest.mark.parametrize("name", ["zeros.las", "zeros.laz"])
@pytest.mark.parametrize(("n_points", "n_fields"), [(60_000, 0), (20, 300)])
def test_real_points_may_be_all_zeros(tmp_path, name, n_points, n_fields):
    header = laspy.LasHeader(point_format=6)
    header.add_extra_dims([laspy.ExtraBytesParams(f"field_{k}", "f8") for k in range(n_fields)])
    las = laspy.LasData(header, laspy.PackedPointRecord.zeros(n_points, header.point_format))
    las.X[-1] = 1
    las.write(tmp_path / name)
    assert sum(map(len, open_tile(tmp_path / name).chunks())) == n_points


def test_points_at_the_origin_pass_where_only_the_header_numbers_returns(tmp_path):
    las, path = laspy.create(point_format=0, file_version="1.2"), tmp_path / "scan.las"
    las.X = np.arange(200) * (np.arange(200) < 100)
    las.write(path)
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, 111, 200)
    path.write_bytes(data)
    assert laspy.read(path).header.number_of_points_by_return[0] == 200
    assert sum(map(len, open_tile(path).chunks())) == 200


def test_a_models_arrays_may_lie_in_memory_in_any_order(tmp_path):
    whole = np.arange(12, dtype=np.float32).reshape(3, 4)
    arrays = {"transposed": whole.T, "sliced": whole[:, ::2]}
    write_model(tmp_path / "a.tsm", "any", {"by code": {2: (0.1, None)}}, arrays)
    found = read_model(tmp_path / "a.tsm", "any").arrays
    assert all(np.array_equal(found[name], own) for name, own in arrays.items())


@pytest.mark.parametrize(("at", "value"), [(131, 1e-300), (147, 1e300), (171, -1e15)])
def test_absurd_scales_and_offsets(make_file, tmp_path, at, value):
    data = bytearray((path := make_file()).read_bytes())
    struct.pack_into("<d", data, at, value)
    path.write_bytes(data)
    with pytest.raises(InputError, match=r"is damaged: scales .* give no coordinates"):
        classify(path, tmp_path / "out.laz", report=True)


@pytest.mark.parametrize("name", ["dropout", "tree"])
def test_no_damage_to_a_model_changes_its_answers(tmp_path, name):
    model, path = load_model(TESTS / f"lidar/stored/format-2-{name}.tsm"), tmp_path / "mine.tsm"
    model.save(path)

    def load(path):
        assert load_model(path).fingerprint() == model.fingerprint()

    assert count_refusals(path, load) > 35


def write_index(path, crs="EPSG:32631"):
    ring = np.array([[0, 0], [20, 0], [20, 20], [0, 0]]) + CORNER[:2]
    shapes = np.array([struct.pack("<BIII", 1, 3, 1, 4) + ring.tobytes()], object)
    names = [np.array(["tile.laz"], object)]
    raw.write(path, shapes, names, ["name"], geometry_type="Polygon", crs=crs)
    return path


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".zip"])
def test_map_layers(tmp_path, suffix, monkeypatch):
    path = write_index(tmp_path / f"layer{suffix.replace('zip', 'geojson')}")
    if suffix == ".zip":
        with zipfile.ZipFile(tmp_path / "layer.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(path, path.name)
        path = tmp_path / "layer.zip"
        with monkeypatch.context() as patch:
            patch.setattr(tile_index, "_LARGEST_UNZIPPED", Limit(100, "bytes when unzipped"))
            with pytest.raises(InputError, match="when unzipped, over the limit"):
                tile_index.read_index(path)
    assert count_refusals(path, tile_index.read_index, 24) > 5


def test_a_crs_that_parses_but_cannot_project(tmp_path):
    wkt = pyproj.CRS(32631).to_wkt("WKT1_ESRI").replace("Transverse_Mercator", "Transverse_Nerc")
    assert not is_placed(pyproj.CRS(wkt))
    write_index(index := tmp_path / "index.shp").with_suffix(".prj").write_text(wkt)
    result = audit(
        write_survey(tmp_path / "tile.laz", survey(size=20)), tmp_path / "a", index=index
    )
    assert not {"missing", "unlisted"} & {problem.kind for problem in result.problems}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(TESTS / "audit/stored/format-2", tmp_path / "audit")


def change(path, statement, *values):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA ignore_check_constraints = 1")
        assert database.execute(statement, values).rowcount


@pytest.mark.parametrize(
    ("name", "statement"),
    [
        ("verdicts", "UPDATE verdicts SET rows = x'789c00'"),
        ("verdicts", "UPDATE verdicts SET verdict = 'confirmee'"),
        ("audit", "UPDATE buffers SET bits = x'789c00'"),
        ("audit", "UPDATE problems SET json = replace(json, 'kind', 'iind')"),
        ("sample", "UPDATE strata SET chance = chance / 2 WHERE rowid = 2"),
        ("sample", "UPDATE draws SET stratum = stratum + 1000000 WHERE id = 1"),
        ("sample", "UPDATE judgements SET class = 'grounf'"),
        ("sample", "DELETE FROM strata"),
    ],
)
def test_values_in_an_audits_databases(stored, tmp_path, name, statement):
    change(stored / f"{name}.sqlite", statement)
    with pytest.raises(InputError, match=rf"{name}\.sqlite cannot be read as .*; restore it"):
        accept(stored) if name == "sample" else apply(stored, tmp_path / "corrected")


def test_a_damaged_census_is_taken_again(stored):
    expected = accept(stored)
    for text in ("{", json.dumps({"keys": [3], "sizes": [5], "expected_errors": [0]})):
        change(stored / "sample.sqlite", "UPDATE censuses SET json = ?", text)
        found = accept(stored)
        assert (found.points, found.overall) == (expected.points, expected.overall)
