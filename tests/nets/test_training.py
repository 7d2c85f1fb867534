import numpy as np
import pytest
import torch
from torch.nn import functional

from terrasigma import TerrasigmaError
from terrasigma.nets.training import Schedule, fit, partial_label_loss

TRUE_WEIGHT, TRUE_BIAS = torch.tensor([[1.5, -0.5], [0.25, 2.0]]), torch.tensor([0.5, -1.0])


def fit_line(seed, steps=300):
    weight, bias = torch.zeros(2, 2, requires_grad=True), torch.zeros(2, requires_grad=True)
    fit(
        [weight, bias],
        lambda random: torch.from_numpy(random.standard_normal((64, 2), np.float32)),
        lambda x: (x @ (weight - TRUE_WEIGHT) + bias - TRUE_BIAS).square().mean(),
        Schedule(steps, learning_rate=0.1, weight_decay=0, seed=seed),
    )
    return weight.detach(), bias.detach()


def test_the_loop_recovers_a_known_line():
    torch.testing.assert_close(fit_line(0), (TRUE_WEIGHT, TRUE_BIAS), atol=0.01, rtol=0)


def test_a_seed_repeats_exactly_and_another_differs():
    first, again, other = (fit_line(seed, steps=20)[0] for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_divergence_is_an_error_not_a_model():
    weight = torch.ones(1, requires_grad=True)
    with pytest.raises(TerrasigmaError, match="diverged"):
        fit([weight], lambda _: None, lambda _: weight.sum() * np.nan, Schedule(5))


def test_with_whole_labels_the_loss_is_cross_entropy():
    generator = torch.Generator().manual_seed(0)
    logits, labels = torch.randn(50, 6, generator=generator) * 3, torch.arange(50) % 6
    found = partial_label_loss(logits, functional.one_hot(labels).bool())
    torch.testing.assert_close(found, functional.cross_entropy(logits, labels, reduction="none"))


def test_a_partial_label_scores_the_sum_of_its_classes():
    logits = torch.tensor([[0.5, 0.3, 0.2]]).log()
    found = partial_label_loss(logits, torch.tensor([[False, True, True]]))
    assert found.item() == pytest.approx(np.log(2))
