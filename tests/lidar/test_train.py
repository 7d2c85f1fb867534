from dataclasses import replace

import numpy as np
import pytest
from scenes import CORNER, labels, survey, write_survey, write_tile

from terrasigma import (
    InputError,
    OutputError,
    classify,
    classify_points,
    evaluate,
    load_model,
    train,
)
from terrasigma.lidar.learning.crops import CropSampler
from terrasigma.lidar.learning.recipe import learner_kind
from terrasigma.lidar.learning.surveys import HELD_OUT, NEAR_GROUND, SurveySet
from terrasigma.lidar.model import LEARNER_KINDS
from terrasigma.lidar.schemes import PointClass, load_scheme
from terrasigma.lidar.sources import from_arrays
from terrasigma.uncertainty import Calibration

ELSEWHERE = {"seed": 2_000_001}


def own_codes(scene):
    codes = scene.classification
    return np.select([codes == 2, codes == 6, np.isin(codes, [4, 5])], [40, 41, 42], 0)


def test_from_scratch_it_learns_the_users_own_codes(tmp_path):
    folder = tmp_path / "tiles"
    folder.mkdir()
    for seed in (2_000_000, 2_000_002, 2_000_003):
        scene = survey(seed)
        write_survey(folder / f"{seed}.LAZ", scene, classification=own_codes(scene))
    result = train(folder, tmp_path / "model.tsm", steps=100)
    assert [c.codes for c in result.classes] == [(40,), (41,), (42,)]
    assert 0.07 < result.held_out_points / result.training_points < 0.3

    scene = survey(**ELSEWHERE)
    other = write_survey(tmp_path / "other.laz", scene, classification=own_codes(scene))
    classify(other, tmp_path / "out.laz", model=result.model)
    assert evaluate(tmp_path / "out.laz", other).miou > 0.75
    assert load_model(result.model).calibration.temperature == result.temperature


@pytest.mark.usefixtures("few_prototypes")
def test_from_the_built_in_model_one_step_already_knows_the_classes_by_name(tmp_path):
    scheme = tmp_path / "mine.toml"
    scheme.write_text("unlabelled = [0]\n[classes]\nvegetation = 42\nbuilding = 41\nground = 40\n")
    tile = write_survey(tmp_path / "tile.laz", classification=own_codes(survey()))
    result = train(tile, tmp_path / "model.tsm", start_from="builtin", scheme=scheme, steps=1)
    assert result.classes[0] == PointClass("vegetation", (42,))
    assert result.held_out_accuracy > 0.95
    assert load_model(result.model).sources == (*load_model().sources, "tile.laz")
    classify(tile, tmp_path / "out.laz", model=result.model)
    assert set(labels(tmp_path / "out.laz")[:, 0]) == {40, 41, 42}


@pytest.mark.usefixtures("few_prototypes")
def test_labels_in_held_out_blocks_never_reach_the_weights(tmp_path):
    scene = survey()
    with SurveySet() as data:
        data.add(load_scheme("asprs"), from_arrays(scene.xyz + CORNER, codes=own_codes(scene)))
        data.split()
        # Far enough inside the squares that saving at a millimetre cannot move a point out.
        corners = [data.squares(scene.xyz[:, :2] + CORNER[:2] + d) % 7 == 0 for d in (-0.1, 0.1)]
    spoilt = np.where(corners[0] & corners[1] & (own_codes(scene) == 40), 41, own_codes(scene))
    assert (spoilt != own_codes(scene)).sum() > 500
    results = []
    for name, codes in (("clean", own_codes(scene)), ("spoilt", spoilt)):
        tile = write_survey(tmp_path / f"{name}.laz", classification=codes)
        results.append(train(tile, tmp_path / f"{name}.tsm", start_from="builtin", steps=5))
    np.testing.assert_equal(*(load_model(result.model).learner.stored() for result in results))
    assert results[0].held_out_accuracy != results[1].held_out_accuracy


def test_a_rare_class_does_not_take_over_a_catch_all(tmp_path):
    scene = survey()
    xyz = scene.xyz + CORNER
    codes = np.where(scene.classification == 2, 2, 1)
    xyz[::400, 2], codes[::400] = xyz[::400, 2] + 60, 18
    tile = write_survey(tmp_path / "tile.laz", xyz=xyz, classification=codes)
    model = train(tile, tmp_path / "model.tsm", scheme="ground-only", steps=100).model
    classify(tile, tmp_path / "out.laz", model=model)
    found = labels(tmp_path / "out.laz")[:, 0]
    assert (found[(codes == 1) & np.isin(scene.classification, [5, 6])] == 1).mean() > 0.95


@pytest.mark.usefixtures("few_prototypes")
def test_a_partial_label_that_can_teach_nothing_is_named(tmp_path):
    scheme = tmp_path / "mine.toml"
    scheme.write_text("[classes]\nground = 2\n[partial]\n5 = { any = ['vegetation'] }")
    tile = write_survey(tmp_path / "tile.laz")
    result = train(tile, tmp_path / "model.tsm", scheme=scheme, steps=1)
    assert any(note.startswith("code 5 (vegetation) allows no class") for note in result.notes)


def test_a_thinned_ground_does_not_teach_that_ground_is_not_ground():
    xy = np.random.default_rng(0).uniform(0, 40, (9000, 2))
    kind = np.arange(9000) % 3
    xyz = np.column_stack([xy, 0.5 * xy[:, 0] + 3 * (kind == 2)])
    names = ["ground", "vegetation", "other"]
    with SurveySet() as data:
        data.add(load_scheme("ground-only"), from_arrays(xyz, codes=np.where(kind == 0, 2, 1)))
        data.split(period=None)
        [found] = data.surveys
        assert found.counts[[2, 1, 1 + NEAR_GROUND]].tolist() == [3000] * 3
        assert not found.counts[HELD_OUT:].any()
        example = CropSampler(data, names, variety=0)(np.random.default_rng(0))
    assert set(map(tuple, example.allowed.tolist())) == {(True, False, False), (False, True, True)}


@pytest.mark.parametrize(("codes", "cause"), [(0, "no labelled points"), (2, "only ground")])
def test_tiles_without_two_classes_are_refused(tmp_path, codes, cause):
    tile = write_survey(tmp_path / "tile.laz", classification=codes)
    with pytest.raises(InputError, match=cause):
        train(tile, tmp_path / "model.tsm")
    assert list(tmp_path.iterdir()) == [tile]


@pytest.mark.usefixtures("few_prototypes")
def test_a_tile_too_small_to_hold_any_out_says_that_it_is_uncalibrated(tmp_path):
    tile = write_tile(tmp_path / "tiny.las", [[3, 0.5, 0], [3, 0.5, 5]], classification=[2, 6])
    result = train(tile, tmp_path / "model.tsm", steps=2)
    assert (result.temperature, load_model(result.model).calibrated_on) == (1, "")
    assert "uncalibrated" in result.notes[0]


def test_the_starting_model_is_never_replaced(tmp_path):
    base = tmp_path / "base.tsm"
    load_model().save(base)
    with pytest.raises(OutputError, match="also an input"):
        train(write_survey(tmp_path / "tile.laz"), base, start_from=base, overwrite=True)


@pytest.mark.parametrize("start_from", [None, "builtin"])
@pytest.mark.parametrize("learner", ["ensemble", "dropout"])
def test_several_passes_of_the_network_disagree(tmp_path, learner, start_from):
    scene = survey(size=40)
    tile = write_survey(tmp_path / "tile.laz", scene)
    result = train(tile, tmp_path / "model.tsm", learner=learner, start_from=start_from, steps=3)
    model = load_model(result.model)
    assert model.learner.kind == result.learner == learner
    first, second, *_ = (weights["head.weight"] for weights in model.learner.members())
    assert not np.array_equal(first, second)
    # Without widening, only the members' disagreement is epistemic.
    found = classify_points(scene.xyz, model=replace(model, calibration=Calibration()))
    assert found.epistemic.max() > 0
    assert not start_from or result.held_out_accuracy > 0.7
    is_warned = any("stay alike" in note for note in result.notes)
    assert is_warned == (learner == "ensemble" and bool(start_from))


def test_calibrating_on_another_survey_frees_every_block_for_training(tmp_path):
    scene, other = survey(size=60), survey(size=60, **ELSEWHERE)
    tile = write_survey(tmp_path / "tile.laz", scene, classification=own_codes(scene))
    codes, results = own_codes(other), []
    is_spoilt = (codes > 0) & (np.random.default_rng(0).random(len(codes)) < 0.2)
    for name, labelled in (("clean", codes), ("spoilt", np.where(is_spoilt, 41, codes))):
        second = write_survey(tmp_path / f"{name}.laz", other, classification=labelled)
        output = tmp_path / f"{name}.tsm"
        results.append(train(tile, output, learner="tree", calibrate_on=second, steps=5))
    clean, spoilt = results
    assert clean.training_points == np.count_nonzero(own_codes(scene))
    assert clean.held_out_points == np.count_nonzero(codes)
    assert spoilt.temperature > 1.3 * clean.temperature
    models = [load_model(result.model) for result in results]
    np.testing.assert_equal(*(model.learner.stored() for model in models))
    assert (models[1].sources, models[1].calibration_sources) == (("tile.laz",), ("spoilt.laz",))
    assert models[1].calibrated_on == "1 tile that it was not trained on"


def test_calibration_surveys_may_have_their_own_scheme(tmp_path):
    scene, scheme = survey(size=40), tmp_path / "theirs.toml"
    scheme.write_text("unlabelled = [0]\n[classes]\nground = 40\nbuilding = 41\nhedge = 42\n")
    tile = write_survey(tmp_path / "tile.laz", scene)
    other = write_survey(tmp_path / "other.laz", scene, classification=own_codes(scene))
    options = {"learner": "tree", "steps": 2, "calibrate_on": other}
    with pytest.raises(InputError, match="label none of"):
        train(tile, tmp_path / "model.tsm", **options)
    result = train(tile, tmp_path / "model.tsm", calibration_scheme=scheme, **options)
    assert result.held_out_points == np.isin(scene.classification, [2, 6]).sum()
    assert any("have no hedge" in note for note in result.notes)
    with pytest.raises(OutputError, match="also an input"):
        train(tile, other, overwrite=True, **options)
    with pytest.raises(InputError, match="training tile too"):
        train(tmp_path, tmp_path / "again.tsm", **options)


def test_learners_answer_to_their_usual_names():
    names = {
        "kNN": "nearest-neighbours",
        "k-nearest_neighbors": "nearest-neighbours",
        "RF": "random-forest",
        "Decision Tree": "decision-tree",
        "svc": "svm",
        "mc-dropout": "dropout",
        "deep-ensemble": "ensemble",
    }
    assert {name: learner_kind(name) for name in names} == names
    assert tuple(map(learner_kind, LEARNER_KINDS)) == LEARNER_KINDS
    with pytest.raises(InputError, match="not one of network, ensemble"):
        learner_kind("boosting")


def test_the_model_never_replaces_its_scheme(tmp_path):
    (scheme := tmp_path / "own.toml").write_text("[classes]\nground = 2\n")
    with pytest.raises(OutputError, match="also an input"):
        train(write_survey(tmp_path / "tile.laz"), scheme, scheme=scheme, overwrite=True)
