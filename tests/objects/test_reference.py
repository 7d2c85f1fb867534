"""Objects against polygons as users save them, and against other tiles."""

import json
import struct

import numpy as np
import pyproj
import pytest
from pyogrio import raw
from scenes import CORNER

from terrasigma import InputError

HOUSES = (10, 10, 30, 22), (56, 8, 72, 38), (90, 10, 100, 20)
XY = CORNER[:2]
IDEAL = {"afi": 0, "boundary_distance_m": 0, "cdm": 100, "area_lost": 0, "area_gained": 0}


def ring(west, south, east, north):
    return np.array([[west, east, east, west, west], [south, south, north, north, south]]).T + XY


def write_layer(path, polygons, crs="EPSG:32631", layer=None, **columns):
    """Each polygon is a list of rings."""
    shapes = [
        struct.pack("<BII", 1, 3, len(rings))
        + b"".join(struct.pack("<I", len(own)) + own.tobytes() for own in rings)
        for rings in polygons
    ]
    values = [np.array(own, object) for own in columns.values()]
    options = {"geometry_type": "Polygon", "crs": crs, "layer": layer}
    raw.write(path, np.array(shapes, object), values, [*columns], **options)
    return path


@pytest.fixture
def compare(run, village_file):
    return lambda reference, **options: run(
        village_file, classes="delivered", reference=reference, **options
    )


def assert_ideal(found, count=3):
    table = found.layer("reference")
    assert {name: table[name].tolist() for name in IDEAL} == {
        name: [value] * count for name, value in IDEAL.items()
    }


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.GeoJSON"])
def test_true_outlines_score_ideally(compare, tmp_path, name):
    assert_ideal(compare(write_layer(tmp_path / name, [[ring(*box)] for box in HOUSES])))


def test_outlines_in_degrees_are_moved(compare, tmp_path):
    move = pyproj.Transformer.from_crs(32631, 4326, always_xy=True).transform
    polygons = [[np.column_stack(move(*ring(*box).T))] for box in HOUSES]
    assert_ideal(compare(write_layer(tmp_path / "a.geojson", polygons, "EPSG:4326")))


def test_geojson_in_metres_with_no_crs_is_taken_as_the_tiles(compare, tmp_path):
    shapes = [{"type": "Polygon", "coordinates": [ring(*box).tolist()]} for box in HOUSES]
    features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape in shapes]
    path = tmp_path / "a.geojson"
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-8-sig")
    assert_ideal(found := compare(path))
    assert any("gives no CRS" in note for note in found.result.notes)


def test_measures_have_their_closed_forms(compare, tmp_path):
    smaller, shifted = [ring(11, 11, 29, 21)], [ring(56, 11, 72, 41)]
    missed, off_the_tile = [ring(40, 25, 50, 35)], [ring(400, 0, 410, 10)]
    found = compare(write_layer(tmp_path / "a.gpkg", [off_the_tile, smaller, shifted, missed]))
    table = found.layer("reference")
    assert table["reference"].tolist() == [2, 3, 4]
    assert table["id"].tolist() == [1, 2, 0]
    assert table["afi"] == pytest.approx([(180 - 240) / 180, 0, 1])
    assert table["area_lost"] == pytest.approx([0, 0.1, 1])
    assert table["area_gained"] == pytest.approx([60 / 180, 0.1, 0])
    assert table["boundary_distance_m"][0] == pytest.approx(1)
    assert np.isnan(table["boundary_distance_m"][2])
    # All 108 of its border cells pair at the full radius, and 16 of the object's 124 are left.
    assert table["cdm"][[0, 2]] == pytest.approx([100 * (1 - 124 / 232), 0], abs=2)
    houses = found.of("building")
    assert houses["reference"].tolist() == [2, 3, 0]
    np.testing.assert_array_equal(houses["afi"], [*table["afi"][:2], np.nan])
    [summary] = found.result.reference
    assert (summary.references, summary.missed, summary.extra) == (3, 1, 1)


def test_a_courtyard_is_no_part_of_a_reference(compare, tmp_path):
    path = write_layer(tmp_path / "a.gpkg", [[ring(*HOUSES[0]), ring(14, 14, 24, 18)]])
    assert compare(path).layer("reference")["afi"] == pytest.approx([-40 / 200])


def test_kinds_come_from_a_column_or_the_option(compare, tmp_path):
    polygons = [[ring(*HOUSES[0])], [ring(11, 41, 19, 49)]]
    named = compare(write_layer(tmp_path / "a.gpkg", polygons, Kind=["house", "Tree"]))
    assert [(own.kind, own.missed) for own in named.result.reference] == [
        ("building", 0),
        ("tree", 0),
    ]
    [trees] = compare(
        write_layer(tmp_path / "b.gpkg", polygons), reference_kind="tree"
    ).result.reference
    assert (trees.references, trees.missed, trees.extra) == (2, 1, 3)


def test_tiles_and_earlier_results_are_references(compare, village_file, found):
    assert_ideal(compare(village_file), 11)
    earlier = compare(found.folder / "objects.gpkg")
    assert earlier.layer("reference")["id"].tolist() == [*range(1, 12)]
    # Outlines leave out the pinholes in a crown.
    assert earlier.layer("reference")["afi"] == pytest.approx(0, abs=0.02)
    assert any("layers of polygons" in note for note in earlier.result.notes)


def test_objects_beyond_the_reference_tiles_are_not_extra(compare, save, village):
    xyz, codes = village
    is_west = xyz[:, 0] < 80
    codes = np.where((codes == 6) & (xyz[:, 0] < 40), 1, codes)
    houses = compare(save(xyz[is_west], codes[is_west])).result.reference[0]
    assert (houses.references, houses.missed, houses.extra) == (1, 0, 1)


def test_a_region_is_refused_and_an_open_ring_is_named(compare, tmp_path):
    with pytest.raises(InputError, match="feature 1 is over 3,000 m across"):
        compare(write_layer(tmp_path / "a.gpkg", [[ring(-4e4, -4e4, 6e4 + 50, 6e4 + 50)]]))
    shapes = [{"type": "Polygon", "coordinates": [ring(*HOUSES[0])[:n].tolist()]} for n in (5, 4)]
    features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape in shapes]
    (path := tmp_path / "b.json").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    assert "1 of the features in b.json are not closed polygons" in compare(path).result.notes


def test_a_reference_somewhere_else_is_named(compare, tmp_path):
    found = compare(write_layer(tmp_path / "a.gpkg", [[ring(*HOUSES[0])]], "EPSG:32633"))
    assert not found.result.reference
    assert any("nothing in the reference lies on" in note for note in found.result.notes)


@pytest.mark.parametrize(
    ("name", "content", "finding"),
    [
        ("a.gpkg", None, "cannot be read"),
        ("a.gpkg", "", "cannot be read"),
        ("a.geojson", '{"type": "Point", "coordinates": [3, 45]}', "has no polygons"),
        ("a.geojson", '{"type": "FeatureCollection", "features": []}', "has no polygons"),
        ("a.laz", "LASF", "a.laz"),
    ],
)
def test_bad_references_are_refused(compare, tmp_path, name, content, finding):
    if content is not None:
        (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=finding) as error:
        compare(tmp_path / name)
    assert str(error.value).startswith("reference")
