import numpy as np
import pytest
from scenes import survey
from sklearn.neural_network import MLPRegressor

from terrasigma.lidar.auditing.crossfit import CrossFit
from terrasigma.lidar.auditing.labels import Labels
from terrasigma.lidar.auditing.reasons import gravity, reason
from terrasigma.lidar.auditing.sightings import Sample
from terrasigma.lidar.schemes import load_scheme, scheme_from_table
from terrasigma.nets.compiled_ops import Perceptron
from terrasigma.simulate.mistakes import spoil


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("hidden", "outputs"), [(16, 2), (21, 19)])
def test_the_compiled_perceptron_answers_as_scikit_learn_does(hidden, outputs):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(101, 32)).astype(np.float32)
    fitted = MLPRegressor(hidden_layer_sizes=(hidden,), max_iter=3).fit(
        inputs, rng.normal(size=(101, outputs))
    )
    ours = Perceptron.of(fitted.coefs_, fitted.intercepts_)
    assert ours(inputs) == pytest.approx(fitted.predict(inputs), abs=1e-4)
    with pytest.raises(ValueError, match="takes 32 inputs"):
        ours(inputs[:, :16])


def cross_fitted(codes, folds, descriptions, rates):
    labels = Labels.of(load_scheme("asprs"), np.bincount(codes, minlength=256))
    sample = Sample(np.arange(len(codes)), codes, folds, np.zeros(len(codes)), descriptions)
    odds = np.exp(CrossFit.fit(sample, labels, np.array(rates)).logits(descriptions, folds))
    return odds / odds.sum(axis=1, keepdims=True)


def test_no_point_is_scored_by_a_model_that_saw_its_fold():
    rng = np.random.default_rng(0)
    descriptions = rng.integers(-99, 99, (8000, 32)).astype(np.int8)
    folds = rng.integers(0, 2, 8000).astype(np.uint8)
    # The folds follow opposite rules, so whatever learnt the other one is always wrong.
    is_building = (descriptions[:, 0] > 0) ^ (folds == 1)
    found = cross_fitted(np.where(is_building, 6, 2), folds, descriptions, [1.0, 1.0])
    assert (found.argmax(axis=1) == is_building).mean() < 0.05


@pytest.mark.parametrize("rates", [[0.1, 1], [0.02, 0.2, 1]])
def test_drawing_rare_labels_more_often_does_not_bias_their_probability(rates):
    codes, folds = np.resize([2, 5, 6][: len(rates)], 6006), np.arange(6006) // 3003
    found = cross_fitted(codes, folds, np.zeros((6006, 32), np.int8), rates)
    assert found[0] == pytest.approx(np.divide(1, rates) / np.divide(1, rates).sum(), rel=0.15)


@pytest.mark.parametrize("name", ["asprs", "lidarhd", "ahn", "swisstopo", "dales", "ground-only"])
def test_a_scheme_survives_being_stored(name):
    assert scheme_from_table(load_scheme(name).to_table()) == load_scheme(name)


@pytest.mark.parametrize(
    ("looks", "size", "scattered", "words"),
    [
        ("wire", (42.2, 9, 3), 0, "looks like a wire, 42 m long"),
        ("tower", (30, 8, 41), 0, "looks like a tower, 41 m tall"),
        ("building", (7.9, 12.2, 3), 0, "looks like a building, 12 by 8 m"),
        ("ground", (1.26, 0.5, 0), 0, "looks like ground, 1.3 by 0.5 m"),
        ("ground", (30, 30, 1), 1200, "1,200 scattered points look like ground"),
        ("noise", (0, 0, 0), 1, "one point looks like noise"),
    ],
)
def test_reasons_are_plain(looks, size, scattered, words):
    assert reason("vegetation", looks, *size, scattered) == f"labelled vegetation; {words}"


def test_a_wire_outweighs_a_house_and_a_required_class_counts_double():
    wire, house, car = (gravity("vegetation", name, ()) for name in ("wire", "building", "other"))
    assert wire > house > car
    assert gravity("vegetation", "building", ["building"]) == 2 * house


@pytest.mark.parametrize("discs", [False, True])
def test_spoiling_moves_the_stated_share_between_the_three_classes(discs):
    scene = survey()
    truth = scene.classification
    codes = spoil(scene.xyz, truth, np.random.default_rng(0), discs=discs)
    wrong, group = codes != truth, np.array([0, 0, 1, 2, 2, 2, 3])
    assert wrong.sum() == round(0.03 * len(truth))
    assert (group[codes[wrong]] != group[truth[wrong]]).all()
    assert group[codes[wrong]].all()
    assert group[truth[wrong]].all()
