"""Each part of an object's uncertainty, and their combinations."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from scenes import CORNER
from tiling import cut

from terrasigma import InputError, classify
from terrasigma.lidar.instances import combining
from terrasigma.lidar.instances.combining import PARTS
from terrasigma.lidar.learner import Scores
from terrasigma.lidar.model import TrainingCost, load_model
from terrasigma.uncertainty import Calibration


class Stubborn:
    """A learner whose members each give every point one chance of being a building."""

    def __init__(self, names, chances):
        self.n_classes = len(names)
        rows = np.full((len(chances), len(names)), 1e-9)
        rows[:, names.index("building")] += chances
        rows[:, names.index("other")] += 1 - np.array(chances)
        self.logits = np.log(rows).astype(np.float32)

    def predictor(self, block, workers):
        return lambda cloud: Scores(self.logits[:, None].repeat(len(cloud), 1), None, None, None)


def stubborn(*chances):
    model = load_model()
    return replace(model, learner=Stubborn(model.class_names, chances), calibration=Calibration())


def entropy(chance):
    return -(chance * math.log(chance) + (1 - chance) * math.log(1 - chance)) / math.log(9)


def test_a_certain_model_leaves_no_doubt(run, village_file):
    houses = run(village_file, classes="delivered", model=stubborn(1)).of("building")
    assert houses["pairwise_dice"].tolist() == [1, 1, 1]
    for name in ("volume_cv", "voxel_uncertainty", "boundary", "aleatoric", "combined"):
        assert houses[name] == pytest.approx([0, 0, 0], abs=1e-4), name


def test_ambiguity_is_aleatoric(run, village_file):
    houses = run(village_file, classes="delivered", model=stubborn(0.75)).of("building")
    assert houses["aleatoric"] == pytest.approx(entropy(0.75), abs=1e-4)
    assert houses["voxel_uncertainty"] == pytest.approx(entropy(0.75), abs=1e-3)
    assert houses["epistemic"] == pytest.approx(0, abs=1e-4)
    # A voxel is in 12 of the 16 samples, so 11 of the 15 others hold it too.
    assert houses["pairwise_dice"] == pytest.approx(11 / 15, abs=0.03)
    assert houses["boundary"] == pytest.approx(1 - houses["pairwise_dice"])
    # The delivered label multiplies odds of 3 by 8.
    assert houses["class_error"] == pytest.approx(1 / 25, abs=1e-4)


def test_members_that_disagree_are_epistemic(run, village_file):
    houses = run(village_file, classes="delivered", model=stubborn(1, 1, 1, 0)).of("building")
    assert houses["epistemic"] == pytest.approx(entropy(0.75), abs=1e-4)
    assert houses["voxel_uncertainty"] == pytest.approx(entropy(0.75), abs=1e-3)
    assert houses["aleatoric"] == pytest.approx(0, abs=1e-4)
    # Twelve samples hold all of it, and four none.
    assert houses["volume_cv"] == pytest.approx(np.std([1] * 12 + [0] * 4, ddof=1) / 0.75)
    assert houses["pairwise_dice"] == pytest.approx(66 / (120 - 6))


def test_the_models_own_classes_gain_nothing_from_labels(run, village_file):
    table = run(village_file, classes="model", model=stubborn(0.75)).of("building")
    assert len(table["id"])
    assert table["class_error"] == pytest.approx(0.25, abs=1e-4)


def test_classes_that_classify_wrote_are_no_second_opinion(run, village_file, tmp_path):
    classify(village_file, ours := tmp_path / "ours.laz")
    houses = run(ours, model=stubborn(0.75)).of("building")
    assert houses["class_error"] == pytest.approx([0.25] * 3, abs=1e-4)
    assert houses["reclassify"].all()


def test_bare_ground_is_not_shown_to_the_model(run, save, village):
    xyz, codes = village
    model = stubborn(1)
    model.learner.predictor = lambda *_: pytest.fail("the model was asked")
    assert run(save(xyz[codes == 2], 2), model=model).result.objects == 0


def test_a_kind_that_the_model_lacks_is_not_assessed(run, village_file):
    model = load_model()
    classes = [replace(c, name="clutter") if c.name == "wire" else c for c in model.classes]
    found = run(village_file, model=replace(model, classes=tuple(classes)))
    wires = found.of("wire")
    assert np.isnan([wires[name] for name in ("combined", *PARTS[2:])]).all()
    assert np.isfinite([wires["position"], wires["incompleteness"]]).all()
    assert np.isfinite(found.result.tiles[0].combined)
    assert any("no class for wires" in note for note in found.result.notes)


def test_missing_returns_are_incompleteness(run, save, village, found):
    xyz, codes = village
    assert not found.layer()["incompleteness"].any()
    x, y, z = xyz.T
    shadow = (x > 30) & (x < 42) & (y < 32)
    gap, foot = (codes == 14) & (y < 64) & (abs(x - 60) < 10), (codes == 15) & (x < 20) & (z < 6)
    kept = ~(shadow | gap | foot)
    holed = run(save(xyz[kept], codes[kept]), classes="delivered")
    # One 12 m wall of 64 m, 20 m of a wire of 100 m, and half of a pole.
    for kind, expected in ("building", [12 / 64, 0, 0]), ("wire", [0.2, 0]), ("pole", [0.5, 0]):
        assert holed.of(kind)["incompleteness"] == pytest.approx(expected, abs=0.02)


def test_a_wire_that_is_hit_at_random_is_complete(run, save, village):
    xyz, codes = (own.copy() for own in village)
    rows = np.flatnonzero(codes == 14)[::2]
    xyz[rows, 0] = along = np.random.default_rng(0).uniform(10, 110, len(rows))
    xyz[rows, 2] = 12 + 800 * (np.cosh((along - 60) / 800) - np.cosh(50 / 800))
    kept = np.r_[rows, np.flatnonzero(codes != 14)]
    wires = run(save(xyz[kept], codes[kept]), classes="delivered").of("wire")
    assert wires["incompleteness"] == pytest.approx([0, 0], abs=0.05)


def test_position_follows_the_measured_accuracy(run, village_file, found, tmp_path):
    path = tmp_path / "accuracy.json"
    path.write_text(json.dumps({"rmse_3d": None, "rmse_z": 0.5}), "utf-8-sig")
    rough = run(village_file, classes="delivered", accuracy=path)
    houses, before = rough.of("building"), found.of("building")
    assert (before["sigma_m"] < 0.1).all()
    assert houses["sigma_m"] == pytest.approx(0.5, abs=0.01)
    # What a shift uncovers of the 20 by 12 m house, over all directions.
    east, north = np.abs([np.cos(turn := np.linspace(0, np.pi, 999)), np.sin(turn)]) * 0.5
    uncovered = np.mean(1 - (1 - east / 20) * (1 - north / 12))
    assert houses["position"][0] == pytest.approx(uncovered, rel=0.25)
    assert "position rests on rmse_z = 0.500 m" in rough.result.notes


@pytest.mark.parametrize(
    ("content", "finding"),
    [("x,y,z", "not JSON"), ("[]", "none of"), ('{"rmse_z": "5 cm"}', "no length")],
)
def test_bad_accuracy_files_are_refused(run, village_file, tmp_path, content, finding):
    (path := tmp_path / "a.json").write_text(content)
    with pytest.raises(InputError, match=finding):
        run(village_file, accuracy=path)


def test_mislabelled_objects_are_flagged_and_the_rest_are_not(run, save, village):
    xyz, codes = village
    is_house, is_tree = (codes == 6) & (xyz[:, 0] > 85), (codes == 5) & (xyz[:, 0] < 25)
    table = run(save(xyz, codes - is_house + is_tree)).layer()
    x, y = table["x"] - CORNER[0], table["y"] - CORNER[1]
    is_wrong = ((x > 85) & (y < 25)) | (np.hypot(x - 15, y - 45) < 5)
    assert {*table["kind"][is_wrong]} == {"building", "tree"}
    assert np.array_equal(table["reclassify"], is_wrong)


def test_weights_and_threshold_decide_for_objects_and_tiles(run, scene, tmp_path):
    tiles = cut(scene, tmp_path / "in", 130).folder
    found = run(tiles, weights="position=2, boundary=0.5", threshold=0.12)
    table = found.layer()
    expected = (2 * table["position"] + 0.5 * table["boundary"]).clip(max=1)
    assert table["combined"] == pytest.approx(expected)
    assert np.array_equal(table["reclassify"], expected > 0.12)
    assert 0 < found.result.flagged == (expected > 0.12).sum() < len(expected)
    assert any("weights add up to 2.5" in note for note in found.result.notes)
    for tile in filter(lambda tile: tile.objects, found.result.tiles):
        rows = table["tile"] == tile.name
        column, row = (np.array([table["x"], table["y"]]).T[rows] - CORNER[:2]).T // 130
        assert {f"t{a:.0f}_{b:.0f}.laz" for a, b in zip(column, row, strict=True)} == {tile.name}
        for name, value in {"combined": tile.combined, **vars(tile.parts)}.items():
            mean = np.average(table[name][rows], weights=table["points"][rows])
            assert value == pytest.approx(mean)
        assert tile.reclassify == (tile.combined > 0.12)


@pytest.mark.parametrize(
    "typed",
    [
        "boundary=1,class_error=0.5",
        " Boundary = 1; class-error: .5; ",
        "boundary=1 class_error=0,5",
        {"boundary": 1, "class_error": 0.5},
    ],
)
def test_weights_as_people_type_them(typed):
    expected = dict.fromkeys(PARTS, 0) | {"boundary": 1, "class_error": 0.5}
    assert combining.parse_weights(typed) == expected


@pytest.mark.parametrize(
    "typed",
    ["", "1,2", "bounds=1", "boundary=-1", "boundary=nan", "boundary=0", "boundary=1,boundary=2"],
)
def test_bad_weights_are_refused(typed):
    with pytest.raises(InputError, match=r"--weights .* pairs such as"):
        combining.parse_weights(typed)


def test_chi_and_omega_come_from_the_models_record():
    model = replace(load_model(), cost=TrainingCost(10**6, 1), calibration=Calibration(2))
    assert combining.training_shortfalls(model) == pytest.approx((0.4, 0.5))
    assert combining.training_shortfalls(replace(model, cost=None, calibrated_on="")) == (1, 1)


def test_the_papers_equations(run, save, village, village_file):
    options = {"model": stubborn(0.8, 0.85), "combine": "paper", "classes": "delivered"}
    shifted = save(village[0] + [1, 0.5, 0], village[1])
    for reference in (None, shifted):
        found = run(village_file, reference=reference, **options)
        houses, result = found.of("building"), found.result
        segmentation = 100 / houses["cdm"] if reference else 1 / houses["pairwise_dice"]
        aleatoric = combining.PAPER_K * result.chi * result.omega * segmentation
        assert (segmentation > 1).all()
        assert (houses["combined"] > 0).all()
        assert houses["combined"] == pytest.approx(aleatoric * houses["epistemic"])
