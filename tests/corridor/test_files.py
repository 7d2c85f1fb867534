"""Layers, tables, profiles and the page, from made-up facts."""

import re
import struct
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pyproj
import pytest
from planted_line import SAG, TOP, made_up, read_csv, wire_height
from pyogrio import list_layers, raw
from report_pages import MARKUP, check_in_chromium, table, text
from scenes import CORNER, write_tile

from terrasigma.io.geopackage import CommonSystem, write_layers
from terrasigma.io.las import open_tile
from terrasigma.io.units import resolve_units
from terrasigma.lidar.corridor_files.layers import corridor_layers, write_csv
from terrasigma.report.corridor import CorridorFacts, render_corridor
from terrasigma.report.corridor_facts import Drawings, Interval
from terrasigma.report.corridor_summary import Summary, places_of
from terrasigma.report.profile import render_profile

SVG = "{http://www.w3.org/2000/svg}"
UTM = pyproj.CRS(32631)


def layers_of(lines, drawings, systems=None):
    return {
        layer.name: layer
        for layer in corridor_layers(lines, drawings, CommonSystem(systems or {"line.laz": UTM}))
    }


def read_layer(path, name):
    meta, _, shapes, columns = raw.read(path, layer=name)
    return meta, shapes, dict(zip(meta["fields"], columns, strict=True))


def vertices(shape):
    assert struct.unpack_from("<I", shape, 1)[0] in (1002, 0x80000002)
    return np.frombuffer(shape, "<f8", offset=9).reshape(-1, 3)


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    path = write_tile(tmp_path_factory.mktemp("units") / "a.laz", CORNER[None])

    def render(lines, drawings, tile="line.laz"):
        summary, units = Summary(lines), {tile: resolve_units(open_tile(path))}
        facts = CorridorFacts(summary, units, "UTM", "asprs", None, (tile,), (), "1")
        shown = [profile for profile in drawings.profiles if profile.span in summary.drawn]
        return render_corridor(facts, drawings, {p.span: render_profile(summary, p) for p in shown})

    return render


def test_the_geopackage_has_every_row_in_three_dimensions(tmp_path):
    lines, drawings = made_up(3)
    write_layers(path := tmp_path / "c.gpkg", [*layers_of(lines, drawings).values()], UTM)
    assert dict(list_layers(path).tolist()) == {
        "clearances": "LineString Z",
        "conductors": "LineString Z",
        "spans": "LineString",
        "towers": "Point",
        "findings": "Polygon",
        "layer_styles": None,
    }
    meta, shapes, columns = read_layer(path, "clearances")
    assert (meta["crs"], len(shapes)) == ("EPSG:32631", 18)
    wires, obstacles = np.transpose([vertices(shape) for shape in shapes], (1, 0, 2))
    assert np.linalg.norm(wires - obstacles, axis=1) == pytest.approx(columns["distance_m"])
    assert wires[:, 2] == pytest.approx(CORNER[2] + TOP - SAG)
    assert obstacles[:, 2] == pytest.approx(columns["z"])
    curve = vertices(read_layer(path, "conductors")[1][0]) - CORNER
    assert curve[:-1, 2] == pytest.approx(wire_height(curve[:-1, 0]), abs=1e-4)

    meta, _, spans = read_layer(path, "spans")
    assert np.array_equal(spans["start_tower"], [np.nan, 1, 2], equal_nan=True)
    assert dict(zip(meta["fields"], meta["dtypes"], strict=True))["start_tower"] == "int32"
    assert read_layer(path, "findings")[2]["action"].tolist() == ["rework", "reflight"] * 3


def test_each_style_names_only_its_own_layers_columns():
    for layer in layers_of(*made_up(1)).values():
        qml = ElementTree.fromstring(layer.qml)
        texts = [label.get("fieldName") for label in qml.iter("text-style")]
        texts += [qml.find(tag).text for tag in ("mapTip", "previewExpression")]
        named = set(re.findall(r'"(\w+)"', " ".join(texts)))
        assert named
        assert named <= layer.columns.keys()


def test_a_tile_in_another_crs_is_moved_in_its_shapes_but_not_its_columns():
    systems = {"line.laz": pyproj.CRS(32632), "a": UTM, "b": UTM}
    towers = layers_of(*made_up(1), systems)["towers"]
    own = towers.columns["x"][0], towers.columns["y"][0]
    assert own == (CORNER[0] + 150, CORNER[1])
    expected = pyproj.Transformer.from_crs(32632, UTM).transform(*own)
    assert towers.rings[0][0] == pytest.approx(expected)


def test_tables_hold_numbers_blanks_and_inert_text(tmp_path):
    for name, layer in layers_of(*made_up(2, "=cmd()")).items():
        write_csv(tmp_path / name, layer, in_degrees=False)
    first, second = read_csv(tmp_path / "spans")
    assert (first["start_tower"], second["start_tower"], first["tile"]) == ("", "1", "'=cmd()")
    assert [row["z"] for row in read_csv(tmp_path / "towers")] == ["", "100.0"]
    wire = read_csv(tmp_path / "conductors")[0]
    assert (wire["is_whole"], wire["sag_m"]) == ("0", f"{SAG:.3f}")
    assert float(wire["sag_lower_m"]) < float(wire["sag_m"]) < float(wire["sag_upper_m"])


def test_degrees_keep_their_decimals(tmp_path):
    lines, drawings = made_up(1)
    tower = replace(lines.towers[0], x=-3.123456789, y=52.987654321)
    layer = layers_of(replace(lines, towers=(tower,)), drawings)["towers"]
    write_csv(tmp_path / "towers", layer, in_degrees=True)
    [row] = read_csv(tmp_path / "towers")
    assert (row["x"], row["y"]) == ("-3.12345679", "52.98765432")


def test_a_tree_near_three_conductors_is_one_place():
    lines, _ = made_up(1)
    assert sum(clearance.probability > 0.5 for clearance in lines.clearances) == 3
    [place] = places_of(lines.clearances)
    assert (place.conductor, place.distance.value) == (2, 2)
    others = replace(place, along=90), replace(place, to="building"), replace(place, span=2)
    assert len(places_of([*lines.clearances, *others])) == 4


def test_a_profile_can_be_measured_against_its_own_axes():
    lines, drawings = made_up(1)
    svg = ElementTree.fromstring(render_profile(Summary(lines), drawings.profiles[0]))

    def of(kind):
        return [node for node in svg.iter() if node.get("class") == kind]

    def axis(kind, name):
        ticks = [(float(t.get(name)), float(t.text.replace("−", "-"))) for t in of(kind)]
        return np.poly1d(np.polyfit(*np.transpose(ticks), 1))

    def metres(path, scale=1.0):
        pixels = np.float64(re.findall(r"-?[\d.]+", path.get("d"))).reshape(-1, 2) * scale
        x, y = (pixels if "L" in path.get("d") else pixels.cumsum(axis=0)).T
        return axis("along", "x")(x), axis("up", "y")(y) - CORNER[2]

    along, height = metres(of("conductor")[0], 0.25)
    assert (along[0], along[-1]) == pytest.approx((0, 150), abs=0.05)
    assert height[1:-1] == pytest.approx(wire_height(along[1:-1]), abs=0.03)
    for action, stretch in (("rework", (44, 54)), ("reflight", (100, 110))):
        [band] = of(action)
        assert metres(band, 0.25)[0][[0, -1]] == pytest.approx(stretch, abs=0.05)
    drops = sorted(np.ptp(metres(line)[1]) for line in of("clearance"))
    assert drops == pytest.approx([2, TOP - SAG], abs=0.03)
    rows = [" ".join("".join(row.itertext()).split()) for row in of("row")]
    assert rows[0] == "A vegetation 2.00 m 1.90 to 2.20 5 m >99% 2"
    assert rows[-1] == "2 Reflight No returns, 100.0 to 110.0 m, conductor 2"
    assert "cannot prove compliance" in "".join(svg.itertext())


def test_a_profile_needs_nothing_but_a_conductor():
    lines, drawings = made_up(1, "\x01\udcff" + MARKUP)
    [full] = drawings.profiles
    bare = replace(full, points=full.points[:0], kinds=full.kinds[:0], marks=[], faults=[])
    summary = Summary(replace(lines, clearances=(), faults=()))
    for ground in (full.ground[:0], full.ground * np.float32([1, np.nan])):
        svg = render_profile(summary, replace(bare, ground=ground))
        assert "nan" not in svg
        words = "".join(ElementTree.fromstring(svg).itertext())
        assert "Not measured" in words
        assert MARKUP in words


def test_an_obstacle_that_may_not_exist_has_no_distance(page, tmp_path):
    lines, drawings = made_up(1)
    tree, ends = drawings.profiles[0].marks[2]
    doubtful = replace(tree, distance=Interval(np.inf, 0.8, np.inf), probability=0.2)
    lines = replace(lines, clearances=(doubtful,))
    drawings.profiles[0].marks[:] = [(doubtful, ends)]
    words = text(page(lines, drawings))
    assert words.count("vegetation – 0.80 or more 5 m 20%") == 2
    assert "inf" not in words
    assert np.isnan(layers_of(lines, drawings)["clearances"].columns["distance_m"]).all()


def test_a_crowded_profile_is_small_and_lists_each_class():
    lines, drawings = made_up(1)
    [profile], random = drawings.profiles, np.random.default_rng(0)
    tree, ends = profile.marks[2]
    more = [replace(tree, along=along) for along in range(0, 150, 11)]
    crowded = replace(
        profile,
        points=np.float32(random.uniform([0, 100], [150, 120], (5000, 2))),
        kinds=random.integers(0, 6, 5000).astype(np.uint8),
        marks=[*profile.marks, *((clearance, ends) for clearance in more)],
    )
    svg = render_profile(Summary(replace(lines, clearances=(*lines.clearances, *more))), crowded)
    assert len(svg) < 60_000
    assert re.search(r"H\s+ground 15\.98 m.* and 6 more, in clearances\.csv", text(svg))


def test_the_page_answers_first_and_shows_the_worst_spans(page):
    html = page(*made_up(12))
    words = text(html)
    assert (
        "4 places are likely inside the limit. 12 findings need rework, and 12 a reflight" in words
    )
    assert "As-flown clearance cannot prove compliance" in words
    assert [row[1:7] for row in table(html, "places")[:2]] == [
        ["vegetation", "2.00 m", "1.90 to 2.20", "5 m", ">99%", "12"],
        ["vegetation", "3.00 m", "2.90 to 3.20", "5 m", ">99%", "11"],
    ]
    assert re.findall(r'id="span-(\d+)"', html) == [str(k) for k in range(12, 4, -1)]
    assert len(set(re.findall(r'href="profiles/span-\d{4}\.svg"', html))) == 12
    assert table(html, "spans")[0][:2] == ["12", "tower 11 to tower 12"]


def test_the_page_never_calls_the_unmeasured_clear(page):
    lines, drawings = made_up(1)
    unmeasured = replace(lines, clearances=(), faults=())
    bare = replace(drawings, profiles=(replace(drawings.profiles[0], marks=[], faults=[]),))
    assert re.search("No clearance was measured.*has none measured", text(page(unmeasured, bare)))
    assert "none measured" not in text(page(lines, drawings))
    nothing = replace(unmeasured, spans=(), conductors=(), assigned_points=0, rms=np.nan)
    words = text(page(nothing, Drawings((), {})))
    assert "No span was found" in words
    assert not re.search("No place|Nothing was found that|nan", words)


def test_the_page_stays_small_with_many_spans(page):
    html = page(*made_up(2000))
    assert len(html) < 1_500_000
    assert len(table(html, "spans")) == 2000


def test_the_page_fits_a_phone_and_keeps_names_as_text(page, tmp_path):
    html = page(*made_up(10, MARKUP), MARKUP)
    assert MARKUP in text(html.replace("&lt;", "\0")).replace("\0", "<")
    check_in_chromium(html, tmp_path, n_images=0)
