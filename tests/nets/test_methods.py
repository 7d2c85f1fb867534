"""Ensembles of a user's own module, their students, and runs that go on after a stop."""

from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import expit
from scipy.stats import spearmanr
from torch import nn

from terrasigma import InputError
from terrasigma.nets import checkpoints
from terrasigma.nets.ensembles import BatchEnsemble, MCDropout
from terrasigma.nets.methods import USUAL_MEMBERS, Method, Trainer, predict
from terrasigma.nets.training import Schedule

LINE = np.c_[np.linspace(-1.5, 1.5, 31), np.zeros(31)]


def make(n_outputs=2):
    layers = nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU()
    return nn.Sequential(*layers, nn.Linear(32, n_outputs))


def draw(random, fold):
    """The chance of class 1 is known in closed form, and the second input is always 0."""
    inputs = np.c_[random.uniform(-2, 2, 256), np.zeros(256)]
    return inputs, random.uniform(size=256) < expit(3 * inputs[:, 0])


def trainer(steps=150, seed=0, **options):
    return Trainer(Schedule(steps, 0.01, seed=seed), "cpu", **options)


@pytest.mark.parametrize("name", USUAL_MEMBERS)
def test_each_method_learns_the_true_chances_and_doubts_what_it_never_saw(name):
    network = trainer().ensemble(make, draw, Method(name))
    seen, unseen = predict(network, LINE), predict(network, LINE + np.array([0, 20]))
    assert np.abs(seen.probabilities[:, 1] - expit(3 * LINE[:, 0])).mean() < 0.04
    assert np.array_equal(seen.confidence, predict(network, LINE).confidence)
    if name == "plain":
        assert unseen.epistemic.max() < 1e-5
    else:
        assert unseen.epistemic.max() > 2 * seen.epistemic.max()


def test_k_fold_members_each_leave_out_their_own():
    asked = []
    for name in ("k-fold", "deep"):
        trainer(1).ensemble(make, lambda r, k: asked.append(k) or draw(r, k), Method(name, 3))
    assert asked == [0, 1, 2, None, None, None]


def test_a_student_gives_both_kinds_of_its_teachers_doubt():
    def anywhere(random):
        return random.uniform((-2, -8), (2, 8), (256, 2))

    teacher, inputs = trainer().ensemble(make, draw, Method()), anywhere(np.random.default_rng(9))
    student = trainer(500).student(teacher, lambda: make(3), anywhere)
    theirs, ours = predict(teacher, inputs), predict(student, inputs)
    assert np.abs(ours.probabilities - theirs.probabilities).mean() < 0.02
    for name in ("aleatoric", "epistemic"):
        assert spearmanr(getattr(ours, name), getattr(theirs, name)).statistic > 0.9
    with pytest.raises(InputError, match="needs 3 outputs"):
        trainer(1).student(teacher, make, anywhere)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [(nn.Linear(3, 5, bias=False), (2, 3)), (nn.Conv2d(3, 5, 3, bias=False), (2, 3, 6, 6))],
)
def test_a_batch_member_is_the_shared_weight_times_its_rank_one_matrix(layer, shape):
    ensemble, inputs = BatchEnsemble(layer, 4), torch.randn(shape)
    [wrapped] = ensemble.module
    for k, found in enumerate(ensemble(inputs)):
        fast = torch.outer(wrapped.after.view(4, 5)[k], wrapped.before.view(4, 3)[k])
        weight = layer.weight * fast.view(5, 3, *[1] * (len(shape) - 2))
        torch.testing.assert_close(
            found, torch.func.functional_call(layer, {"weight": weight}, inputs)
        )


@pytest.mark.parametrize("spatial", [True, False])
@pytest.mark.parametrize("training", [True, False])
def test_dropout_keeps_the_mean_and_spatial_drops_whole_channels(spatial, training):
    network = MCDropout(nn.Sequential(nn.ReLU()), 2, 0.25, spatial).train(training)
    found = network(torch.ones(1, 2000, 8, 8))
    assert found.mean() == pytest.approx(1, abs=0.05)
    assert (found.amin((3, 4)) == found.amax((3, 4))).all() == spatial


def test_a_module_with_nothing_to_wrap_is_refused():
    with pytest.raises(InputError, match=r"nn\.ReLU"):
        Method("dropout").build(lambda: nn.Linear(2, 2))


@pytest.mark.parametrize("name", ["deep", "dropout"])
def test_a_stopped_run_goes_on_to_the_same_weights(tmp_path, monkeypatch, name):
    def normed():
        return nn.Sequential(nn.BatchNorm1d(2), make())

    def stop(stage, done, total):
        if done == 7:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "EVERY_SECONDS", 0)
    before, method, steps = torch.get_rng_state(), Method(name, 2), []
    whole = trainer(12).ensemble(normed, draw, method).state_dict()
    with pytest.raises(KeyboardInterrupt):
        trainer(12, checkpoints=tmp_path, progress=stop).ensemble(normed, draw, method)
    again = trainer(12, checkpoints=tmp_path, progress=lambda _, done, total: steps.append(done))
    torch.testing.assert_close(
        again.ensemble(normed, draw, method).state_dict(), whole, rtol=0, atol=0
    )
    assert steps[0] == 8
    assert torch.equal(before, torch.get_rng_state())
    other = trainer(12, seed=1).ensemble(normed, draw, method).state_dict()
    assert not all(torch.equal(other[key], whole[key]) for key in whole)


def test_the_manuals_example_runs():
    page = (Path(__file__).parents[2] / "docs" / "nets.md").read_text(encoding="utf-8")
    exec(page.split("```")[1].removeprefix("python"), names := {})
    assert np.mean(names["found"].label == names["classes"]) > 0.95


class Reader(nn.Module):
    """With indices for inputs, attention, and a head that is never used."""

    def __init__(self):
        super().__init__()
        self.words, self.head, self.spare = nn.Embedding(5, 8), nn.Linear(8, 2), nn.Linear(8, 1)
        self.layer = nn.TransformerEncoderLayer(8, 2, 16, 0, nn.GELU(), batch_first=True)

    def forward(self, words):
        return self.head(self.layer(self.words(words)).mean(1))


@pytest.mark.parametrize("name", ["dropout", "batch"])
def test_a_transformer_gets_members_that_differ(tmp_path, name):
    words = np.random.default_rng(0).integers(5, size=(20, 3))
    own = trainer(2, checkpoints=str(tmp_path))
    network = own.ensemble(Reader, lambda *_: (words, words[:, 0] > 2), Method(name))
    assert predict(network, words).epistemic.mean() > 1e-5
