"""Fit one network to labelled roofs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch.nn import functional

from terrasigma.nets.training import Schedule, fit
from terrasigma.progress import Progress, silent
from terrasigma.roofs import damage
from terrasigma.roofs.kernels import Floats
from terrasigma.roofs.networks import Network
from terrasigma.roofs.tokens import Tokens
from terrasigma.roofs.torch_layers import TorchLayers

_WARPED_SHARE, _OVERGROWN_SHARE, _PART_SHARE = 0.04, 0.15, 0.85
_LIKENESS_WEIGHT, _LIKENESS_GAIN = 0.2, 8


@dataclass(frozen=True)
class Examples:
    clouds: Sequence[NDArray]
    labels: NDArray[np.int64]
    """A roof of none of the types has the label `n_types`."""
    n_types: int
    weights: NDArray
    """How often each is drawn."""
    solid: bool = False

    @property
    def chances(self) -> NDArray:
        return self.weights / self.weights.sum()


class _Batch(NamedTuple):
    inputs: Floats
    may_be_part: Floats
    labels: NDArray[np.int64]


def train_network(
    network: Network,
    examples: Examples,
    steps: int,
    device: torch.device,
    *,
    seed: int = 0,
    start: Mapping[str, Floats] | None = None,
    pairs: int = 32,
    view_entropy: float = 0.0,
    damaged: bool = True,
    progress: Progress = silent,
) -> dict[str, Floats]:
    """Each roof is drawn twice, whole and in part: both learn its type, and to find each other.

    `view_entropy` weighs the entropy of the views' weights in the loss. Without `damaged`, roofs
    are shown only as they are, as tests of robustness want.
    """
    net, chances = TorchLayers(device, seed, start), examples.chances

    clean = None if damaged else Tokens.of(examples.clouds, solid=examples.solid)

    def draw(random: Generator) -> _Batch:
        rows = random.choice(len(chances), pairs, p=chances)
        clouds, labels = [examples.clouds[row] for row in rows], examples.labels[rows]
        if clean is not None:
            inputs = network.inputs(shaken(clean[rows], random))
            return _Batch(inputs, np.zeros((pairs, 1), np.float32), labels)
        for k in np.flatnonzero(random.random(pairs) < _WARPED_SHARE):
            clouds[k], labels[k] = damage.warped(clouds[k], random), examples.n_types
        for k in np.flatnonzero(random.random(pairs) < _OVERGROWN_SHARE):
            clouds[k] = damage.overgrown(clouds[k], random)
        parts = [_part(damage.varied(cloud, random), random) for cloud in clouds]
        clouds = [_nearly_whole(damage.varied(cloud, random), random) for cloud in clouds]
        tokens = Tokens.of([*clouds, *parts], solid=examples.solid)
        may_be_part = np.repeat(np.array([[0], [1]], np.float32), pairs, axis=0)
        return _Batch(network.inputs(shaken(tokens, random)), may_be_part, np.tile(labels, 2))

    def loss_of(batch: _Batch) -> torch.Tensor:
        inputs, may_be_part, labels = map(net.array, batch)  # type: ignore[arg-type]
        opinion = network.run(net, inputs, may_be_part, examples.n_types)
        loss = functional.cross_entropy(opinion.logits, labels)
        if damaged:
            matches = _LIKENESS_GAIN * opinion.likeness[pairs:] @ opinion.likeness[:pairs].T
            loss += _LIKENESS_WEIGHT * functional.cross_entropy(
                matches, net.array(np.arange(pairs))
            )
        if view_entropy:
            loss += view_entropy * torch.special.entr(opinion.view_weights + 1e-9).sum(1).mean()
        return loss

    loss_of(draw(np.random.default_rng(seed)))
    schedule = Schedule(steps, 0.002 if start else 0.006, 0.05, batches_per_step=1, seed=seed)
    fit([*net.weights.values()], draw, loss_of, schedule, progress)
    return net.stored()


def shaken(tokens: Tokens, random: Generator) -> Tokens:
    """In other frames, for a roof's own can hang on one point."""
    count = len(tokens)
    quarters = random.choice(4, count, p=[0.45, 0.05, 0.45, 0.05])
    return tokens.turned(1j**quarters, random.random(count) < 0.5)


def _part(xyz: NDArray, random: Generator) -> NDArray:
    if random.random() > _PART_SHARE:
        return xyz
    hole = damage.beyond_line if random.random() < 0.5 else damage.any_hole
    return xyz[~hole(xyz, random.uniform(0.3, 0.6), random)]


def _nearly_whole(xyz: NDArray, random: Generator) -> NDArray:
    if random.random() > 0.15:
        return xyz
    return xyz[~damage.in_patches(xyz, random.uniform(0, 0.25), random)]
