import json
import math

import numpy as np
import pytest
import shapely
from commands import result_of, terrasigma
from houses import LENGTH, ODD, SHAPES, WIDTH, box, house, street, write_footprints, write_street
from pyogrio import raw
from report_pages import MARKUP, check_in_chromium, text
from scenes import CORNER, survey, write_survey, write_tile

from terrasigma import InputError, OutputError, roofs
from terrasigma.io.model_file import read_model, write_model
from terrasigma.roofs.model_files import model_path

FOOT = 0.3048


@pytest.fixture(scope="module")
def tile(tmp_path_factory):
    return write_street(tmp_path_factory.mktemp("roofs") / "street.laz")


def layer(path):
    about, _, shapes, columns = raw.read(path, "roofs")
    return dict(zip(about["fields"], columns, strict=True)), shapely.from_wkb(shapes), about["crs"]


def types(result):
    return [roof.type for roof in result.roofs]


@pytest.mark.parametrize(
    ("density", "slope", "heading"), [(12, 35, 0), (3, 42, 130), (50, 28, 250)]
)
def test_types_of_plain_houses(density, slope, heading):
    given = {k: house(k, density=density, slope=slope, heading=heading) + CORNER for k in SHAPES}
    found = roofs.classify(given).roofs
    assert [(roof.id, roof.type) for roof in found] == [(name, name) for name in SHAPES]
    assert [roof.area_m2 for roof in found] == pytest.approx([LENGTH * WIDTH] * 6, rel=0.07)


def test_shapes_that_it_never_learnt_are_unknown():
    found = roofs.classify([house(shape) for shape in ODD]).roofs
    assert [(roof.type, roof.confidence) for roof in found] == [
        ("unknown", r.unknown) for r in found
    ]


@pytest.mark.parametrize("heading", [0, 40, 100, 215, 330])
@pytest.mark.parametrize("slope", [15, 45])
def test_slope_and_aspect(slope, heading):
    shed, gable, flat = roofs.classify(
        [house(shape, slope=slope, heading=heading) for shape in ("shed", "gable", "flat")]
    ).roofs
    assert [shed.slope_deg, gable.slope_deg, flat.slope_deg] == pytest.approx(
        [slope, slope, 0], abs=1
    )
    # Unturned, the shed falls to the south. A bearing runs clockwise.
    assert (shed.aspect_deg - (180 - heading) + 90) % 360 - 90 == pytest.approx(0, abs=2)
    assert (gable.aspect_deg + heading + 90) % 180 - 90 == pytest.approx(0, abs=2)
    assert math.isnan(flat.aspect_deg)


def test_a_tile_gives_a_geopackage_and_a_gallery(tile, tmp_path):
    result = result_of("roofs", "classify", tile, "-o", tmp_path / "out")
    assert [(r["id"], r["type"]) for r in result["roofs"]] == [*zip("123456", SHAPES, strict=True)]
    columns, shapes, crs = layer(tmp_path / "out" / "roofs.gpkg")
    assert (crs, [*columns["type"]]) == ("EPSG:32631", [*SHAPES])
    assert [*columns["confidence"]] == [roof["confidence"] for roof in result["roofs"]]
    truth = np.array([box(k) for k in range(6)]) + np.tile(CORNER[:2], 2)
    truth = shapely.box(*truth.T)
    overlaps = shapely.area(shapely.intersection(shapes, truth)) / shapely.area(
        shapely.union(shapes, truth)
    )
    assert overlaps.min() > 0.9
    assert "Of 6 roofs , 6 have a type" in text(
        (tmp_path / "out" / "report.html").read_text("utf-8")
    )
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "report.html",
        "roofs.gpkg",
    ]


def test_tiling_and_feet_change_nothing(tile, tmp_path):
    xyz, classes, _ = street()
    is_west = xyz[:, 0] < CORNER[0] + 52
    halves = [write_street(tmp_path / f"{k}.laz", own) for k, own in enumerate([is_west, ~is_west])]
    feet = write_tile(tmp_path / "feet.las", xyz / FOOT, crs=None, classification=classes)
    whole = roofs.classify(tile)
    for other in (roofs.classify(halves), roofs.classify(feet, units="ft")):
        assert [(r.type, r.points) for r in other.roofs] == [
            (r.type, r.points) for r in whole.roofs
        ]
        slopes = [roof.slope_deg for roof in other.roofs]
        assert slopes == pytest.approx([roof.slope_deg for roof in whole.roofs], abs=0.5)


def test_a_raw_tile_gives_the_roofs_of_the_classified_one(tmp_path):
    scene = survey()
    classified = roofs.classify(write_survey(tmp_path / "a.laz", scene))
    found = roofs.classify(write_survey(tmp_path / "b.laz", scene, classification=0))
    large, same = ([r for r in own.roofs if r.area_m2 > 40] for own in (classified, found))
    assert len(large) >= 3
    assert [roof.area_m2 for roof in same] == pytest.approx([r.area_m2 for r in large], rel=0.15)


def test_footprints_part_buildings_and_name_them(tile, tmp_path):
    west, south, east, north = box(4)
    boxes = [(west, south, west + 7.5, north), (west + 7.5, south, east, north), box(2)]
    boxes += [(1, 1, 4, 4), (900, 0, 910, 10)]
    names = ["high", "low", MARKUP, "lawn", "far"]
    prints = write_footprints(tmp_path / "prints.geojson", boxes, "EPSG:4326", ID=names)
    result = roofs.classify(tile, tmp_path / "out.gpkg", footprints=prints, report=True)
    assert [roof.id for roof in result.roofs] == names[:4]
    assert types(result) == ["flat", "flat", "gable", "unknown"]
    assert [roof.area_m2 for roof in result.roofs] == pytest.approx([52.5, 31.5, 84, 9], rel=1e-3)
    assert math.isnan(result.roofs[3].confidence)
    assert result.notes == ("not assessed, with under 8 points, or all in a line: lawn",)
    assert layer(result.geopackage)[2] == "EPSG:32631"
    check_in_chromium(result.report.read_text("utf-8"), tmp_path, n_images=6)


def test_one_roof_a_file_in_any_format(tmp_path):
    xyz, classes, owners = street()
    near = (owners == 3) | ((owners < 0) & (abs(xyz[:, 0] - CORNER[0] - 72) < 9))
    write_tile(tmp_path / "with ground.laz", xyz[near], classification=classes[near])
    np.savetxt(tmp_path / "text.xyz", house("shed"), "%.3f")
    write_tile(tmp_path / "bare.LAS", house("gable"), crs=None)
    result = roofs.classify(sorted(tmp_path.iterdir()), tmp_path / "out", one_per_file=True)
    found = {roof.id: roof.type for roof in result.roofs}
    assert found == {"bare": "gable", "text": "shed", "with ground": "hip"}


def test_a_tile_without_buildings(tmp_path):
    bare = write_street(tmp_path / "bare.laz", street()[1] == 2)
    result = roofs.classify(bare, tmp_path / "out")
    assert result.roofs == ()
    assert len(layer(result.geopackage)[1]) == 0
    assert "No building was found" in result.report.read_text("utf-8")


@pytest.mark.parametrize(
    "xyz",
    [np.zeros((40, 3)), np.outer(np.arange(40.0), [1, 0, 0]), np.outer(np.arange(40), [0, 0, 1])],
)
def test_points_with_no_surface_are_not_assessed(xyz):
    [roof] = roofs.classify([xyz]).roofs
    assert roof.type == "unknown"
    assert math.isnan(roof.confidence)


def test_what_cannot_be_done_is_refused(tile, tmp_path):
    far = write_footprints(tmp_path / "far.gpkg", [(900, 0, 910, 10)])
    twins = write_footprints(tmp_path / "twins.gpkg", [box(0), box(1)], code=["a", "a"])
    (tmp_path / "there.gpkg").write_text("mine")
    for source, options, message in [
        (tile, {"footprints": far}, "no footprint .* lies on a tile"),
        (tile, {"footprints": twins, "id_field": "code"}, "repeated"),
        (tile, {"footprints": twins, "id_field": "name"}, "no field 'name', only: code"),
        (tile, {"footprints": tmp_path / "there.gpkg"}, "footprints .* cannot be read"),
        (tile, {"footprints": twins, "output": twins, "overwrite": True}, "also an input"),
        (tile, {"output": tmp_path / "there.gpkg"}, "already exists"),
        (tile, {"output": tmp_path / "out.shp"}, "give a .gpkg"),
        (tile, {"model": model_path(None, "roof-completion")}, "needs a 'roof-types' model"),
        ([house("flat") * 1000], {}, "check its units"),
        ([house("flat") * np.nan], {}, "not finite"),
        ([house("flat")[:, :2]], {}, r"shape \(n, 3\)"),
    ]:
        with pytest.raises((InputError, OutputError), match=message):
            roofs.classify(source, **options)
    assert (tmp_path / "there.gpkg").read_text() == "mine"


@pytest.mark.parametrize(
    "change",
    [
        {"types": ["a"] * 6},
        {"types": ["a", "b"]},
        {"networks": []},
        {"novelty_limit": -1},
        {"training": 3},
    ],
    ids=json.dumps,
)
def test_a_damaged_model_is_refused(change, tmp_path):
    file = read_model(model_path(None, "roof-types"), "roof-types")
    write_model(tmp_path / "bad.tsm", "roof-types", file.description | change, file.arrays)
    with pytest.raises(InputError, match="is damaged"):
        roofs.classify([house("flat")], model=tmp_path / "bad.tsm")


def test_training_alone_needs_pytorch(tile, tmp_path):
    run = terrasigma("roofs", "train", tile, "-o", tmp_path / "mine.tsm")
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "PyTorch, from the extra [roofs]: " in run.stderr


def test_a_raw_tile_beside_a_classified_one_keeps_its_buildings(tmp_path):
    is_west = street()[0][:, 0] < CORNER[0] + 62
    write_street(tmp_path / "west.laz", is_west)
    write_street(tmp_path / "east.laz", ~is_west, classification=1)
    assert types(roofs.classify(tmp_path)) == [*SHAPES]


def test_roofs_at_the_surveys_edge_are_flagged_and_less_sure(tile, tmp_path):
    half = write_street(tmp_path / "half.laz", street()[0][:, 1] < CORNER[1] + 14)
    whole, cut = (roofs.classify(own).roofs for own in (tile, half))
    assert [roof.cut_off for roof in (*whole, *cut)] == [False] * 6 + [True] * 6
    assert cut[2].type == "gable" or cut[2].confidence < whole[1].confidence


def test_ground_and_branches_in_a_roofs_file_are_not_roof(tmp_path):
    xyz, classes, owners = street()
    near = (owners == 2) | ((owners < 0) & (abs(xyz[:, 0] - CORNER[0] - 52) < 9))
    write_tile(tmp_path / "a.laz", xyz[near], classification=np.where(classes == 2, 2, 1)[near])
    [roof] = roofs.classify(tmp_path / "a.laz", one_per_file=True).roofs
    assert (roof.type, roof.area_m2) == ("gable", pytest.approx(LENGTH * WIDTH, rel=0.07))
    branches = np.random.default_rng(0).uniform([2, 0, 9], [6, 3.5, 15], (40, 3))
    assert types(roofs.classify([np.vstack([house("gable", density=4), branches])])) == ["gable"]


def test_a_geopackages_key_may_be_the_id(tile, tmp_path):
    shapes = shapely.to_wkb(shapely.box(*(np.array([box(0), box(1)]) + np.tile(CORNER[:2], 2)).T))
    options = {"geometry_type": "Polygon", "crs": "EPSG:32631", "layer_options": {"FID": "id"}}
    raw.write(tmp_path / "f.gpkg", shapes, [np.array([5, 11])], ["id"], **options)
    assert [roof.id for roof in roofs.classify(tile, footprints=tmp_path / "f.gpkg").roofs] == [
        "5",
        "11",
    ]
