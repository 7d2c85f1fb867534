"""What is found, and how large it is."""

import numpy as np
import pytest
from scenes import CORNER
from scipy import ndimage

from terrasigma.lidar.instances.methods import METHODS
from terrasigma.lidar.instances.outlines import Outlines
from terrasigma.lidar.instances.runs import cells_of

COUNTS = {"building": 3, "tree": 4, "pole": 2, "wire": 2}


def places(table):
    return np.column_stack([table["x"], table["y"]]) - CORNER[:2]


def inside(xyz, west, south, east, north):
    return ((xyz[:, :2] > (west, south)) & (xyz[:, :2] < (east, north))).all(axis=1)


def roofed(village, *boxes):
    """With more flat roofs: west, south, east, north and height."""
    xyz, codes = (own.copy() for own in village)
    for *box, height in boxes:
        rows = inside(xyz, *box)
        xyz[rows, 2], codes[rows] = height, 6
    return xyz, codes


def test_buildings_have_their_true_sizes(found):
    houses = found.of("building")
    assert houses["area_m2"].tolist() == [240, 480, 100]
    assert houses["points"].tolist() == [240 * 16, 480 * 16, 100 * 16]
    assert houses["height_m"] == pytest.approx([6, 9, 4], abs=0.06)
    assert houses["z"] == pytest.approx(CORNER[2] + np.array([6, 9, 4]), abs=0.06)
    assert places(houses) == pytest.approx(np.array([[20, 16], [64, 23], [95, 15]]))


def test_trees_poles_and_wires_have_their_true_sizes(found, village):
    trees, poles, wires = map(found.of, ("tree", "pole", "wire"))
    assert places(trees) == pytest.approx(
        np.array([[15, 45], [32, 45], [38.5, 45], [96, 40]]), abs=0.4
    )
    assert trees["height_m"] == pytest.approx([14, 12, 11, 18], abs=0.3)
    assert np.sqrt(trees["area_m2"] / np.pi) == pytest.approx([4, 3.5, 3.5, 5], abs=0.4)
    assert places(poles) == pytest.approx(np.array([[10, 64], [110, 64]]), abs=0.1)
    assert poles["height_m"] == pytest.approx([12, 12], abs=0.05)
    assert wires["length_m"] == pytest.approx([100, 100], abs=1)
    assert wires["points"].sum() == (village[1] == 14).sum()


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_village(run, village_file, method):
    assert run(village_file, method=method, classes="delivered").counts == COUNTS


@pytest.mark.parametrize("method", METHODS)
def test_the_default_parts_roofs_at_necks_and_the_others_at_steps(run, save, village, method):
    annex, neighbour, neck = (72, 10, 80, 20, 3), (104, 10, 114, 20, 4), (100, 14, 104, 15.5, 4)
    # Too small to have a core, and near enough to be swallowed by one that leapt gaps.
    shed = (31, 12, 33, 15, 2.5)
    tile = save(*roofed(village, annex, neighbour, neck, shed))
    areas = run(tile, method=method, classes="delivered").of("building")["area_m2"]
    expected = [240, 6, 560, 103, 103] if method == "hybrid" else [240, 6, 480, 80, 206]
    assert areas == pytest.approx(expected, abs=8)


@pytest.mark.parametrize("rim", [1.5, 2, 2.5])
def test_a_roof_that_returned_only_from_its_edges_is_one_building(run, save, village, rim):
    xyz, codes = village
    kept = ~inside(xyz, 10 + rim, 10 + rim, 30 - rim, 22 - rim)
    houses = run(save(xyz[kept], codes[kept]), classes="delivered").of("building")
    assert places(houses) == pytest.approx(np.array([[20, 16], [64, 23], [95, 15]]), abs=0.1)
    assert houses["incompleteness"][0] > 0.3


def test_specks_and_low_plants_are_no_objects(run, save, village):
    xyz, codes = roofed(village, (40, 5, 41, 6, 5))
    lawn = inside(xyz, 40, 25, 50, 35)
    xyz[lawn, 2], codes[lawn & (np.arange(len(xyz)) % 3 > 0)] = 0.4, 3
    codes[np.flatnonzero(codes == 14)[100:103]] = 15
    assert run(save(xyz, codes), classes="delivered").counts == COUNTS


def test_the_tip_of_an_arm_belongs_to_its_pole(run, save, village):
    tip = np.column_stack(np.broadcast_arrays(10, 70, np.arange(8, 12.1, 0.25)))
    xyz, codes = np.vstack([village[0], tip]), np.r_[village[1], [15] * len(tip)]
    points = run(save(xyz, codes), classes="delivered").of("pole")["points"]
    assert points.tolist() == [points[1] + len(tip), points[1]]


def test_withheld_points_make_no_object(run, save, village):
    xyz, codes = village
    tile = save(xyz, codes, withheld=inside(xyz, 85, 5, 105, 25))
    assert run(tile, classes="delivered").counts["building"] == 2


def test_a_vendors_scheme_is_followed(run, save, village, tmp_path):
    scheme = tmp_path / "dales.toml"
    scheme.write_text("[classes]\nground = 1\nvegetation = 2\nwire = 5\npole = 7\nbuilding = 8\n")
    codes = np.select([village[1] == k for k in (2, 5, 14, 15, 6)], [1, 2, 5, 7, 8])
    assert run(save(village[0], codes), scheme=scheme, classes="delivered").counts == COUNTS


def test_the_model_speaks_only_for_what_is_not_delivered(run, save, village):
    xyz, codes = village
    found = run(save(xyz, np.where(codes == 6, 1, codes)))
    assert found.of("building")["area_m2"] == pytest.approx([240, 480, 100], rel=0.05)
    assert (found.of("building")["from_model"] == 1).all()
    assert not found.of("tree")["from_model"].any()
    assert any("do not label buildings" in note for note in found.result.notes)


def test_an_unclassified_tile_takes_the_models_classes(run, save, village, village_file):
    raw = save(village[0], 0)
    ours, theirs = run(raw), run(village_file, classes="model")
    assert ours.counts["building"] == 3
    assert np.array_equal(ours.layer()["points"], theirs.layer()["points"])
    nothing = run(raw, classes="delivered")
    assert nothing.result.objects == 0
    assert any("--classes auto" in note for note in nothing.result.notes)
    assert "No building, tree, pole or wire" in nothing.page


def test_objects_without_ground_have_no_height(run, save, village):
    xyz, codes = village
    found = run(save(xyz[codes != 2], codes[codes != 2]), classes="delivered")
    assert found.counts == COUNTS
    assert np.isnan(found.layer()["height_m"]).all()
    assert any("11 of the objects have no height" in note for note in found.result.notes)


def test_a_far_stray_changes_nothing(run, save, village, found):
    xyz, codes = np.vstack([village[0], [900_000, 700_000, 0]]), np.r_[village[1], 6]
    strayed = run(save(xyz, codes), classes="delivered").layer()
    assert np.array_equal(strayed["shape"], found.layer()["shape"])


@pytest.mark.parametrize("seed", range(5))
def test_outlines_enclose_their_cells_and_leave_out_courtyards(seed):
    mask = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(24, 24)), 1) > -0.1
    # Three cells to a pixel, since the shortest rings are left out.
    mask = mask.repeat(3, 0).repeat(3, 1)
    steps = np.diff(np.pad(mask, [(0, 0), (1, 1)]).astype(int))
    starts, ends = np.argwhere(steps > 0), np.argwhere(steps < 0)
    runs = np.column_stack([0 * ends[:, 0], starts, ends[:, 1]])
    outlines, _ = Outlines.around(runs, 1)
    assert np.array_equal(cells_of(outlines.cells(), np.array([0]))[:, 1:], np.argwhere(mask))
    assert (~outlines.is_hole).sum() == ndimage.label(mask)[1]
    assert outlines.is_hole.sum() == ndimage.label(~np.pad(mask, 1), np.ones((3, 3)))[1] - 1


@pytest.mark.parametrize("classes", ["auto", "model"])
def test_quebec_has_six_towers_and_no_specks(run, real_data, classes):
    found = run(real_data / "lidar/validation/ca-quebec-corridor.laz", classes=classes)
    assert found.counts["pole"] == 6
    assert (found.of("pole")["height_m"] > 30).all()
    trees = found.of("tree")
    if classes == "auto":
        # The vendor calls the wires vegetation. No real tree here is both so high and so narrow.
        is_wire = (trees["height_m"] > 25) & (trees["area_m2"] < 10)
        assert is_wire.sum() > 50
        assert trees["reclassify"][is_wire].mean() > 0.95
        assert any("--classes model" in note for note in found.result.notes)
    else:
        # Two lines of two spans, each with three phases at least.
        assert (found.of("wire")["length_m"] > 400).sum() >= 12
