import json

import numpy as np
import pytest
from houses import ODD, box, house, write_footprints, write_street
from report_pages import MARKUP
from scenes import write_tile
from typer.testing import CliRunner

from terrasigma import InputError, roofs
from terrasigma.cli import app
from terrasigma.roofs.buildings import Building
from terrasigma.roofs.labels import numbered, type_names
from terrasigma.roofs.sources import Reader

TYPES = {"Low": ("gable", 18), "steep": ("gable", 50), "dish": ("bowl", 30)}


def example(name, seed):
    shape, slope = TYPES[name]
    return house(shape, slope=slope + seed % 5, density=5, heading=40 * seed, seed=seed)


def test_learns_types_that_the_built_in_model_does_not_have(tmp_path):
    for name in TYPES:
        (tmp_path / "roofs" / name).mkdir(parents=True)
        for k in range(8):
            write_tile(tmp_path / "roofs" / name / f"{k}.las", example(name, k), crs=None)
    words = ["roofs", "train", tmp_path / "roofs", "--one-per-file", "-o", tmp_path / "mine.tsm"]
    words += ["--network", "points", "--steps", 25, "--distil", 12, "--json"]
    run = CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)
    result = json.loads(run.stdout)
    assert (result["counts"], result["trained_on"]) == (dict.fromkeys(TYPES, 8), 12)
    assert result["held_out"]["roofs"] == 6
    fresh = [*(example(name, 100 + k) for name in TYPES for k in range(3)), house("egg box")]
    found = roofs.classify(fresh, model=tmp_path / "mine.tsm").roofs
    assert [roof.type for roof in found] == [*np.repeat([*TYPES], 3), "unknown"]


def test_learns_to_complete_from_roofs_without_labels(tmp_path):
    bowls = [house("bowl", slope=28 + k, density=5, seed=k) for k in range(8)]
    roofs.train(bowls, tmp_path / "mine.tsm", job="completion", steps=12)
    is_lost = np.hypot(*(whole := house("bowl", slope=31, density=5, seed=9))[:, :2].T) < 2.8
    mine, usual = (
        roofs.complete_points(whole[~is_lost], own) for own in (tmp_path / "mine.tsm", None)
    )
    errors = [roofs.chamfer_distance(own.xyz, whole[is_lost]) for own in (mine, usual)]
    assert errors[0] < errors[1]


@pytest.mark.parametrize(
    "table",
    [
        "id,type\na,hip\nb,flat\n",
        "\ufeffRoofs of 2026\n\nTYPE;Note;File\r\nhip;x;A.laz\r\n;;\r\nflat;y;b.laz\r\n",
        "a\thip\nb\tflat\nz\tshed\n",
        'note,id,roof_type\n"1, 2",a,hip\nb,b,flat\n,c,\n',
    ],
)
def test_labels_as_people_save_them(table, tmp_path):
    (tmp_path / "labels.csv").write_bytes(table.encode())
    buildings = [Building(name, np.empty((0, 3))) for name in "abc"]
    assert type_names(buildings, tmp_path / "labels.csv", None) == ["hip", "flat", ""]


def test_labels_from_footprints_and_from_an_earlier_result(tmp_path):
    tile = write_street(tmp_path / "street.laz")
    prints = write_footprints(
        tmp_path / "f.gpkg", [box(0), box(2)], id=["p", "q"], Dak=["plat", MARKUP]
    )
    with Reader(footprints=prints).town(tile) as town:
        assert type_names(town.buildings, None, "dak") == ["plat", MARKUP]
        with pytest.raises(InputError, match="with --field: id, dak"):
            type_names(town.buildings, None, None)
        earlier = roofs.classify(tile, tmp_path / "roofs.gpkg", footprints=prints).geopackage
        assert type_names(town.buildings, earlier, None) == ["flat", "gable"]


def test_spellings_are_one_type():
    types, numbers = numbered(
        ["Hip", "hip ", "hip", "", "Unknown", "two  slopes", "Two slopes", "two slopes"]
    )
    assert (types, [*numbers]) == (("hip", "two slopes"), [0, 0, 0, -1, 2, 1, 1, 1])


def test_what_cannot_be_learnt_is_refused(tmp_path):
    clouds = [house(shape, density=2) for shape in [*ODD] * 4]
    (tmp_path / "twice.csv").write_text("1,a\n2,a\n1,b\n")
    (tmp_path / "others.csv").write_text("x,a\ny,b\n")
    for options, message in [
        ({}, "nothing gives the roofs' types"),
        ({"labels": ["a"] * 8}, "two or more distinct types"),
        ({"labels": [*"aaaaaabb"]}, "2 examples of 'b'"),
        ({"labels": [*"ab"]}, "8 roofs and 2 labels"),
        ({"labels": tmp_path / "twice.csv"}, "two types"),
        ({"labels": tmp_path / "others.csv"}, "names none of the roofs"),
        ({"labels": [*"abababab"], "distil": 1}, "would lose"),
        ({"network": "forest"}, "choose from points, views, both"),
    ]:
        with pytest.raises(InputError, match=message):
            roofs.train(clouds, tmp_path / "mine.tsm", **options)
    assert not (tmp_path / "mine.tsm").exists()


def test_numbers_in_other_columns_are_not_taken_for_ids(tmp_path):
    buildings, path = [Building(name, np.empty((0, 3))) for name in "1234"], tmp_path / "labels.csv"
    for table, expected in [
        ("fid,id,type\n1,4,hip\n2,3,flat\n", ["", "", "flat", "hip"]),
        ("type,id\n1,4\n2,3\n", ["", "", "2", "1"]),
    ]:
        path.write_text(table)
        assert type_names(buildings, path, None) == expected
    path.write_text("1,4,hip\n2,3,flat\n")
    with pytest.raises(InputError, match="which column has the ids"):
        type_names(buildings, path, None)


def test_accents_as_macos_stores_them_make_no_new_type():
    assert numbered(["\u00e0 croupe", "plat", "A\u0300 croupe"])[1].tolist() == [1, 0, 1]
