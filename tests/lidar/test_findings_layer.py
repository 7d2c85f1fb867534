"""The GeoPackage is read back as plain SQLite, by the standard's own layout."""

import sqlite3
import struct
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
from findings import finding
from pyproj import CRS

from terrasigma.errors import OutputError
from terrasigma.lidar.auditing.geopackage import write_findings
from terrasigma.report.audit_facts import TileSummary
from terrasigma.report.delivery_facts import HEADER, MISSING, UNREADABLE, Problem

pytestmark = pytest.mark.filterwarnings("error")

UTM = CRS.from_epsg(32631)


def query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(sql)]


def rings(path, layer="findings"):
    """After an 8-byte header, an envelope of four numbers and 13 bytes of WKB."""
    blobs = [row["geom"][40:] for row in query(path, f"SELECT geom FROM {layer}") if row["geom"]]
    assert all(struct.unpack("<BII", blob[:9]) == (1, 3, 1) for blob in blobs)
    return [np.frombuffer(blob[13:]).reshape(-1, 2) for blob in blobs]


def srs_id(path):
    return query(path, "SELECT srs_id FROM gpkg_geometry_columns")[0]["srs_id"]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "final!").mkdir()
    return tmp_path / "final!" / "findings.gpkg"


def test_each_finding_is_a_polygon_with_its_facts(path):
    findings = [finding(1), finding(2, 500_010.5, points=2**33, tile="caf\udce9.laz")]
    write_findings(path, findings, {f.tile: UTM for f in findings})
    first, second = query(path, "SELECT * FROM findings")
    del first["geom"]
    assert first == {
        **{"fid": 1, "rank": 1, "reason": findings[0].reason, "tile": "a.laz", "points": 100},
        **{"delivered": 5, "delivered_name": "high vegetation"},
        **{"suggested": 6, "suggested_name": "building", "probability": 0.8, "harm": 100},
        **{"length_m": 4, "width_m": 3, "height_m": 2, "bearing": 90},
        **{"x": 500_050, "y": 5_000_050, "z": 9, "other_tiles": ""},
    }
    assert (second["points"], second["tile"]) == (2**33, "caf?.laz")
    for ring, f in zip(rings(path), findings, strict=True):
        np.testing.assert_array_equal(ring, [*f.outline, f.outline[0]])
    assert [p.name for p in path.parent.iterdir()] == [path.name]


@pytest.mark.parametrize(
    ("crs", "expected"),
    [
        (None, -1),
        ("EPSG:28992+5709", 28992),
        ("EPSG:2263", 2263),
        ("EPSG:4979", 4326),
        ("EPSG:4978", -1),
        ('LOCAL_CS["Site grid",UNIT["metre",1]]', -1),
    ],
    ids=["none", "compound", "feet", "degrees", "geocentric", "local"],
)
@pytest.mark.parametrize("count", [0, 1])
def test_the_layer_has_the_horizontal_crs(path, crs, expected, count):
    write_findings(path, [finding(1, 4.0, 50.0, 1e-5)][:count], {"a.laz": crs and CRS(crs)})
    assert srs_id(path) == expected
    assert [ring[0].tolist() for ring in rings(path)] == [[4 - 1e-5, 50 - 1e-5]][:count]


def test_outlines_join_the_crs_of_most_tiles(path):
    systems = {"degrees": CRS(4326), "wrong": CRS(4326), "none": None}
    systems |= {"a": UTM, "b": CRS("EPSG:32631+5773"), "c": CRS(UTM.to_wkt("WKT1_GDAL"))}
    others = [finding(k, tile=tile) for k, tile in enumerate(["wrong", "none", "b"], 2)]
    write_findings(path, [finding(1, 3.0, 0.0, 1e-5, tile="degrees"), *others], systems)
    assert srs_id(path) == 32631
    moved, *unmoved = rings(path)
    # The zone's origin: 3 degrees east, on the equator.
    np.testing.assert_allclose(moved[:4].mean(axis=0), [500_000, 0], atol=0.01)
    assert query(path, "SELECT x FROM findings")[0]["x"] == 3
    assert all(tuple(ring[0]) == others[0].outline[0] for ring in unmoved)


def test_the_default_style_covers_every_rank_and_holds_no_users_text(path, tmp_path):
    text = "'); [% 7 * 7 %] <b>injected</b>"
    write_findings(path, [finding(1, reason=text, tile=text)], {text: UTM})
    assert query(path, "SELECT reason, tile FROM findings") == [{"reason": text, "tile": text}]
    [style] = query(path, "SELECT * FROM layer_styles WHERE useAsDefault")
    assert (style["f_table_name"], style["f_geometry_column"]) == ("findings", "geom")
    assert "injected" not in style["styleQML"]
    qml = ElementTree.fromstring(style["styleQML"])
    ends = [int(band.get(end)) for band in qml.iter("range") for end in ("lower", "upper")]
    assert ends[0] == 1
    assert np.diff(ends)[1::2].tolist() == [1, 1, 1]
    assert {label.get("allowHtml") for label in qml.iter("text-style")} == {"0"}
    assert """replace("reason", '&', '&amp;'), '<', '&lt;')""" in qml.find("mapTip").text
    layers = pyogrio.list_layers(path.rename(tmp_path / path.name))
    assert layers[0].tolist() == ["findings", "Polygon"]


def test_a_folder_that_is_gone_is_one_clear_error(tmp_path):
    with pytest.raises(OutputError, match=r"findings\.gpkg cannot be written"):
        write_findings(tmp_path / "gone" / "findings.gpkg", [], {})


def test_tiles_and_problems_follow_the_findings(path, tmp_path):
    tiles = [
        TileSummary("a", "f00", 1000, 24.0, 1, (0, 0, 10, 20), 800, 50),
        TileSummary("b", "", 0, 0.0, 0, (np.nan,) * 4),
        TileSummary("degrees", "", 10, 0.0, 0, (3, 0, 3.001, 0.001), 10, frame=1),
    ]
    problems = [
        Problem(HEADER, "a", "a is odd", defect="odd"),
        Problem(MISSING, "c", "c is missing", (10, 0, 20, 20)),
        Problem(UNREADABLE, "d", "d is cut off"),
    ]
    systems = {"a": UTM, "b": UTM, "degrees": CRS(4326)}
    write_findings(path, [finding(1, other_tiles=("b", "c"))], systems, tiles, problems)
    assert list(query(path, "SELECT * FROM findings")[0].items())[-1] == ("other_tiles", "b, c")
    rows = query(path, "SELECT tile, risk, error_share, expected_errors, problems FROM tiles")
    assert [tuple(row.values()) for row in rows] == [
        ("a", "2–5%", 0.03, 24, "header"),
        ("b", "not assessed", None, None, ""),
        ("degrees", "under 0.5%", 0, 0, ""),
        ("c", "missing", None, None, "missing"),
        ("d", "unreadable", None, None, "unreadable"),
    ]
    first, moved, missing = rings(path, "tiles")
    assert first.tolist() == [[0, 0], [10, 0], [10, 20], [0, 20], [0, 0]]
    np.testing.assert_allclose([moved[0], missing[0]], [[500_000, 0], [10, 0]], atol=0.01)
    listed = query(path, "SELECT kind, tile, message FROM problems")
    assert [tuple(row.values()) for row in listed] == [
        (p.kind, p.tile, p.message) for p in problems
    ]
    [style] = query(path, "SELECT styleQML FROM layer_styles WHERE f_table_name = 'tiles'")
    styled = {c.get("value") for c in ElementTree.fromstring(style["styleQML"]).iter("category")}
    assert styled >= {row["risk"] for row in rows}
    layers = pyogrio.list_layers(path.rename(tmp_path / path.name))
    assert layers[:3, 0].tolist() == ["findings", "tiles", "problems"]
