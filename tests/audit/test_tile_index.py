"""A delivery of 3 by 2 tiles of 1 km, less one, with one more that lies apart."""

import json
import shutil
import struct
import subprocess
import zipfile

import laspy
import numpy as np
import pyproj
import pytest
from pyogrio import raw

from terrasigma.errors import InputError
from terrasigma.io.tile_index import read_index
from terrasigma.lidar.auditing.checks import check_index

pytestmark = pytest.mark.filterwarnings("error")

LAMBERT = pyproj.CRS(2154)
CELLS = [(x, y) for x in (984, 985, 986) for y in (6633, 6634)]
EXTRA = (990, 6640)


def name(cell):
    return "LHD_FXX_{:04}_{}_PTS.copc.laz".format(*cell)


def box(cell):
    return tuple(1000.0 * np.array([*cell, cell[0] + 1, cell[1] + 1]))


def ring(cell):
    west, south, east, north = box(cell)
    return np.array([[west, south], [east, south], [east, north], [west, north], [west, south]])


DELIVERED = {name(cell): box(cell) for cell in [*CELLS[1:], EXTRA]}


def check(path, delivered=DELIVERED, crs=LAMBERT):
    return check_index(read_index(path), delivered, crs)


def outcome(*arguments):
    return [(problem.kind, problem.tile) for problem in check(*arguments)]


def write_layer(path, columns, crs=LAMBERT, cells=CELLS, layer=None):
    move = pyproj.Transformer.from_crs(LAMBERT, crs, always_xy=True).transform
    rings = [np.transpose(move(*ring(cell).T)) for cell in cells]
    shapes = np.array([struct.pack("<BIII10d", 1, 3, 1, 5, *r.ravel()) for r in rings], object)
    values = [np.array(v, object if isinstance(v[0], str) else None) for v in columns.values()]
    options = {"geometry_type": "Polygon", "crs": crs.to_wkt(), "layer": layer}
    raw.write(path, shapes, values, list(columns), **options)
    return path


@pytest.mark.parametrize(
    ("head", "line", "missing"),
    [
        ("", "{n}", name(CELLS[0])),
        ("\ufeffFile name\r\n", "{n}\r", name(CELLS[0])),
        ("# Block 7\n\n", "D:\\lidar\\{N}", name(CELLS[0]).upper()),
        ("", "https://example.org/a%20b/{n}?key=a/b", name(CELLS[0])),
        ("", "0123abcd" * 4 + " *./{n}", name(CELLS[0])),
        ("Kachel\n", "{x}-{y}", "984-6633"),
        ("", "0{x}_{y}", "0984_6633"),
        ("", "2026_LHD_FXX_0{x}_{y}_PTS", "2026_LHD_FXX_0984_6633_PTS"),
        ("Delivery 3 of 2026\n\nid;project;dalle\n", "{k};LHD_FXX;0{x}_{y}", "0984_6633"),
        ('"note","Tile"\n', '"a, b", "{n}"', name(CELLS[0])),
        ("x\ttile\n", "{x}\t{n}", name(CELLS[0])),
    ],
)
@pytest.mark.parametrize("foot", ["", "\n\nTotal: 6 tiles\n"])
def test_a_list_as_people_write_it(tmp_path, head, line, missing, foot):
    rows = (
        line.format(n=name(c), N=name(c).upper(), x=c[0], y=c[1], k=k) for k, c in enumerate(CELLS)
    )
    (path := tmp_path / "index.txt").write_bytes((head + "\n".join(rows) + foot).encode())
    assert outcome(path) == [("missing", missing), ("unlisted", name(EXTRA))]


@pytest.mark.parametrize(
    ("text", "files", "missing"),
    [
        ("east\nnorth\nsouth", ["North.LAS", "south.laz"], ["east"]),
        ("name\neast\nnorth", ["north.laz"], ["east"]),
        ("t_-1_2\nt_1_2\nt_01_2", ["t_1_2.laz"], ["t_-1_2", "t_01_2"]),
        ("07cz1\n07cz2\n07cz1", ["C_07CZ2.LAZ"], ["07cz1"]),
        ("tile\n1\n12\n112", ["tile_0012.laz"], ["1", "112"]),
        ("Kachel\n1\n2\n3", ["Kachel_1.laz", "Kachel_2.laz"], ["3"]),
        ("1\n2\n2026", ["s_2026_1.laz", "s_2026_2.laz"], ["2026"]),
        ("a.laz, b.laz, c.laz", ["b.laz"], ["a.laz", "c.laz"]),
        ("a.laz\na.lax\ntotal.laz", ["a.las"], ["total.laz"]),
        ("cafe\u0301.laz", ["café.laz"], []),
        ("id,name\n1,t2\n2,t3\n3,t4\n4,t5", ["t2.laz", "t3.laz", "t4.laz"], ["t5"]),
    ],
)
def test_names_that_are_easy_to_confuse(tmp_path, text, files, missing):
    (path := tmp_path / "index.csv").write_text(text, encoding="utf-8")
    assert outcome(path, dict.fromkeys(files)) == [("missing", tile) for tile in missing]


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".zip"])
@pytest.mark.parametrize("crs", [2154, 4326])
def test_a_layer_places_its_missing_tile(tmp_path, suffix, crs):
    columns = {"OBJECTID": range(6), "NOM": ["{:04}-{}".format(*cell) for cell in CELLS]}
    (made := tmp_path / "made").mkdir()
    write_layer(made / f"a{suffix.replace('.zip', '.shp')}", columns, pyproj.CRS(crs))
    (folder := tmp_path / "final!").mkdir()
    with zipfile.ZipFile(folder / "A.ZIP", "w") as archive:
        archive.writestr("__MACOSX/index/._a.shp", "")
        for part in made.iterdir():
            archive.write(part, f"index/{part.name}")
            shutil.copy(part, folder / part.name.upper())
    missing, unlisted = check(folder / f"a{suffix}".upper())
    assert (missing.tile, unlisted.tile) == ("0984-6633", name(EXTRA))
    np.testing.assert_allclose(missing.bounds, box(CELLS[0]), atol=0.05, rtol=0)


def test_without_names_it_goes_by_place(tmp_path):
    path = write_layer(tmp_path / "a.gpkg", {"what": ["area"]}, cells=CELLS[3:4], layer="area")
    write_layer(path, {"n": range(1, 7), "sheet": list("uvwxyz")}, layer="tiles")
    # Numbered in another order than the rows. One is buffered, and one is a corner of its cell.
    boxes = [box(cell) for cell in [*CELLS[:0:-1], EXTRA]]
    boxes[0] = tuple(np.add(boxes[0], [-50, -50, 50, 50]))
    boxes[1] = tuple(np.add(boxes[1], [900, 900, 0, 0]))
    for pattern in ("tile_{}.laz", "{}.laz"):
        delivered = {pattern.format(k): bounds for k, bounds in enumerate(boxes, 1)}
        found = outcome(path, delivered | {pattern.format(9): None})
        assert found == [("missing", "u"), ("unlisted", pattern.format(6))]


def test_geojson_in_the_tiles_own_coordinates_with_any_geometry(tmp_path):
    shapes = [
        {"type": "MultiPolygon", "coordinates": [[np.c_[ring(CELLS[0]), np.ones(5)].tolist()]]},
        {"type": "Point", "coordinates": ring(CELLS[1])[:4].mean(axis=0).tolist()},
        None,
    ]
    features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape in shapes]
    path = tmp_path / "index.json"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    [missing] = check(path, {"a.laz": box(CELLS[1])})
    assert (missing.tile, missing.bounds) == ("shape 1", box(CELLS[0]))


def test_bounds_that_cannot_be_trusted_are_not_given(tmp_path):
    path = write_layer(tmp_path / "a.gpkg", {"f": list(map(name, CELLS))}, pyproj.CRS(4326))
    assert check(path, crs=None)[0].bounds is None


def test_an_index_made_by_pdal(tmp_path):
    if not (pdal := shutil.which("pdal")):
        pytest.skip("PDAL is not on the PATH")
    for cell in CELLS[:2]:
        las = laspy.LasData(laspy.LasHeader(point_format=6, version="1.4"))
        las.header.add_crs(LAMBERT)
        las.x, las.y, las.z = *ring(cell).T, np.zeros(5)
        las.write(tmp_path / f"{cell[1]}.las")
    options = ["--filespec", tmp_path / "*.las", "-f", "GPKG", "--fast_boundary"]
    subprocess.run([pdal, "tindex", "create", tmp_path / "i.gpkg", *options], check=True)
    [missing] = check(tmp_path / "i.gpkg", {"6634.laz": box(CELLS[1])})
    assert missing.tile == "6633.las"
    np.testing.assert_allclose(missing.bounds, box(CELLS[0]), atol=1, rtol=0)


@pytest.mark.parametrize(
    ("file", "data", "words"),
    [
        ("a.csv", None, "cannot be read .No such file"),
        ("a.csv", b"\n", "lists no tiles"),
        ("a.csv", b"PK\3\4\0", "not text"),
        ("a.csv", b"other.laz", "fits no delivered tile: no column names one, such as tile_3.laz"),
        ("a.csv", b"1,3\n2,4\n3,5", "ambiguous: column 1 and column 2"),
        ("a.gpkg", b"junk", "cannot be read"),
        ("a.zip", b"junk", "not a zip file"),
        ("a.shp", b"junk", "lacks its .shx"),
    ],
)
def test_a_bad_index_is_one_clear_line(tmp_path, file, data, words):
    if data:
        (tmp_path / file).write_bytes(data)
    with pytest.raises(InputError, match=f"index .*{file} .*{words}") as error:
        check(tmp_path / file, {"tile_3.laz": None})
    assert "terrasigma-index" not in str(error.value)
    assert "\n" not in str(error.value)
