import json
from dataclasses import replace

import commands
import laspy
import numpy as np
import pytest
from scenes import labels, survey, write_survey
from sklearn.metrics import jaccard_score, log_loss, roc_auc_score

from terrasigma import InputError, classify, compare, load_model, train
from terrasigma.lidar.schemes import PointClass

NAMES = {2: "ground", 5: "vegetation", 6: "building"}


def write_three_classes(path, seed, codes=(2, 5, 6), **options):
    scene = survey(seed, size=50)
    own = np.select([scene.classification == code for code in NAMES], codes, 0)
    return write_survey(path, scene, classification=own, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    for name, seed in (("a", 2_000_000), ("b", 2_000_001), ("c", 2_000_002)):
        write_three_classes(folder / f"{name}.laz", seed)
    train(folder / "a.laz", folder / "tree.tsm", learner="tree", steps=3)
    return folder


def test_the_figures_are_those_of_the_classified_tiles(folder, tmp_path):
    references, model, expected = [folder / "b.laz", folder / "c.laz"], folder / "tree.tsm", []
    for reference in references:
        classify(reference, tmp_path / "out.laz", model=model, overwrite=True)
        found, truth = labels(tmp_path / "out.laz"), laspy.read(reference).classification
        (codes, confidence, *_), truth = found[truth > 0].T, truth[truth > 0]
        right, iou = codes == truth, jaccard_score(truth, codes, average=None)
        scores = right.mean(), iou.mean(), log_loss(right, confidence)
        expected.append([*scores, roc_auc_score(right, confidence), *found[:, 2:].mean(0), *iou])
    result = compare(references, [model, "builtin"])
    s, built_in = result.models
    ours = [s.accuracy, s.miou, s.log_loss, s.auroc, s.aleatoric, s.epistemic]
    ours += [s.iou[name] for name in NAMES.values()]
    np.testing.assert_allclose(ours, np.mean(expected, axis=0), rtol=1e-4)
    assert (s.learner, s.sources, s.file_bytes) == (
        "decision-tree",
        ("a.laz",),
        model.stat().st_size,
    )
    assert min(s.training_points, s.points_per_second) > 1000 > s.training_seconds > 0
    assert built_in.accuracy != s.accuracy
    assert not result.notes


def test_a_models_codes_mean_what_its_classes_say(folder, tmp_path):
    model = load_model(folder / "tree.tsm")
    # The first is the reference's code for a building; the last does not fit its point format.
    recoded = (PointClass(c.name, (k,)) for c, k in zip(model.classes, (6, 0, 200), strict=True))
    replace(model, classes=tuple(recoded)).save(tmp_path / "recoded.tsm")
    old_format = write_three_classes(tmp_path / "old.las", 2_000_001, point_format=1)
    plain, other = compare(old_format, [folder / "tree.tsm", tmp_path / "recoded.tsm"]).models
    assert plain.accuracy > 0.7
    assert (plain.iou, plain.ece) == (other.iou, other.ece)


def test_a_finer_class_counts_as_the_references_whole(folder, tmp_path):
    scheme = tmp_path / "fine.toml"
    scheme.write_text(
        "unlabelled = [0]\n[classes]\nground = 2\nvegetation = 5\nroof = 6\n"
        "[part_of]\nroof = 'building'\n"
    )
    fine = train(folder / "a.laz", tmp_path / "fine.tsm", learner="tree", steps=3, scheme=scheme)
    result = compare(folder / "b.laz", [folder / "tree.tsm", fine.model])
    assert result.models[0].iou == result.models[1].iou
    assert not result.notes


def test_notes_name_tiles_that_a_model_has_seen_and_classes_that_it_lacks(folder, tmp_path):
    model = tmp_path / "model.tsm"
    train(folder / "a.laz", model, learner="tree", steps=1, calibrate_on=folder / "b.laz")
    flooded = write_three_classes(tmp_path / "flooded.laz", 2_000_002, codes=(9, 5, 6))
    trained, calibrated, lacking = compare([folder, flooded], model).notes
    assert "trained on a.laz, so" in trained
    assert "calibrated on b.laz, so" in calibrated
    assert "no class named water, so" in lacking


def test_a_reference_without_labels_is_refused_before_any_work(folder, tmp_path):
    blank = write_survey(tmp_path / "blank.laz", survey(size=50), classification=0)
    with pytest.raises(InputError, match=r"blank\.laz has no labelled points"):
        compare([folder, blank], "builtin", progress=pytest.fail)


def terrasigma(folder, arguments, without="torch"):
    return commands.terrasigma(*arguments.split(), without=without.split(), cwd=folder)


def test_a_classical_learner_trains_and_is_compared_without_pytorch(folder):
    run = terrasigma(folder, "train a.laz -o knn.tsm --learner knn --steps 1 --calibrate-on c.laz")
    assert run.returncode == 0, run.stderr
    arguments = "evaluate b.laz --model knn.tsm --model builtin --model tree.tsm"
    run = terrasigma(folder, arguments, without="torch sklearn")
    rows = [line.split() for line in run.stdout.splitlines()]
    assert rows[1] == ["Learner", "nearest-neighbours", load_model().learner.kind, "decision-tree"]
    assert rows[2] == ["Trained", "on", "set", "1", "set", "2", "set", "1"]
    assert ["Set", "1:", "a.laz"] in rows


def test_the_base_install_compares_networks_as_json(folder):
    arguments = "evaluate b.laz --model builtin --json"
    run = terrasigma(folder, arguments, without="torch sklearn onnx onnxruntime")
    [score] = json.loads(run.stdout, parse_constant=pytest.fail)["models"]
    assert score["accuracy"] == score["tiles"][0]["evaluation"]["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train a.laz -o new.tsm --learner svm", "[classical]"),
        ("classify a.laz -o new.laz --model tree.tsm", "[classical]"),
        ("evaluate a.laz", "PREDICTED and REFERENCE"),
        ("evaluate a.laz b.laz --units m", "only with --model"),
    ],
)
def test_bad_input_gets_one_line(folder, arguments, cause):
    run = terrasigma(folder, arguments, without="onnxruntime")
    [line] = run.stderr.splitlines()
    assert (run.returncode, run.stdout, cause in line) == (2, "", True)
    assert not list(folder.glob("new.*"))
