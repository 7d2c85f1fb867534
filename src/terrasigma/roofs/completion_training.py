"""Teach the completion network, by cutting parts out of whole roofs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from terrasigma.nets.training import Schedule, fit
from terrasigma.progress import Progress, silent
from terrasigma.roofs import damage, kernels
from terrasigma.roofs.completion_network import draft, refine
from terrasigma.roofs.kernels import Floats
from terrasigma.roofs.tokens import Tokens
from terrasigma.roofs.torch_layers import TorchLayers
from terrasigma.roofs.type_training import shaken
from terrasigma.uncertainty.regression import COVERAGE

_BATCH, _WHOLE_SHARE = 32, 0.19
_N_REMOVED, _N_TARGETS, _N_AROUND, _N_ANYWHERE = 640, 192, 64, 24


class _Batch(NamedTuple):
    tokens: Tokens
    removed: Floats
    """(roofs, points, 3) in units of the radius. For a whole roof, some of its points."""
    surface: Floats
    """The same without walls."""
    is_cut: NDArray[np.bool_]
    scatter: Floats
    anywhere: Floats


def train_completion(
    clouds: Sequence[NDArray],
    weights: NDArray,
    steps: int,
    device: torch.device,
    *,
    seed: int = 0,
    start: Mapping[str, Floats] | None = None,
    progress: Progress = silent,
) -> dict[str, Floats]:
    net, chances = TorchLayers(device, seed, start), weights / weights.sum()

    def draw(random: Generator) -> _Batch:
        return _cut([clouds[row] for row in random.choice(len(clouds), _BATCH, p=chances)], random)

    def loss_of(batch: _Batch) -> Tensor:
        return _loss(net, batch)

    loss_of(draw(np.random.default_rng(seed)))
    schedule = Schedule(steps, 0.002 if start else 0.005, 0.05, batches_per_step=1, seed=seed)
    fit([*net.weights.values()], draw, loss_of, schedule, progress)
    return net.stored()


def _cut(clouds: Sequence[NDArray], random: Generator) -> _Batch:
    clouds = [damage.varied(cloud, random, chance=0.2) for cloud in clouds]
    is_cut = random.random(len(clouds)) > _WHOLE_SHARE
    shares = random.triangular(0.03, 0.42, 0.58, len(clouds)) * is_cut
    holes = [damage.any_hole(c, share, random) for c, share in zip(clouds, shares, strict=True)]
    is_cut &= [hole.any() for hole in holes]
    tokens = shaken(Tokens.of([c[~hole] for c, hole in zip(clouds, holes, strict=True)]), random)
    removed, surface = np.empty((2, len(clouds), _N_REMOVED, 3), np.float32)
    for k, (cloud, hole) in enumerate(zip(clouds, holes, strict=True)):
        own = damage.thinned(cloud[hole] if is_cut[k] else cloud, 1, random)[:_N_REMOVED]
        own = tokens.to_frame(k, own)
        is_wall = kernels.under_others(own.T.copy())
        removed[k], surface[k] = (np.resize(p, (_N_REMOVED, 3)) for p in (own, own[~is_wall]))
    radius, count = tokens.radius[..., None], len(clouds)
    scatter = random.normal(0, 1, (count, _N_AROUND, 2)) * random.uniform(0.1, 0.5, (_N_AROUND, 1))
    box = np.abs(tokens.xyz[..., :2]).max(axis=1, keepdims=True) / radius + 0.7
    anywhere = box * random.uniform(-1, 1, (count, _N_ANYWHERE, 2))
    singles = scatter.astype(np.float32), anywhere.astype(np.float32)
    return _Batch(tokens, removed / radius, surface / radius, is_cut, *singles)


def _loss(net: TorchLayers, batch: _Batch) -> Tensor:
    removed, surface, is_cut, scatter, anywhere = map(net.array, batch[1:])
    made, targets = draft(net, batch.tokens), removed[:, :_N_TARGETS]
    chamfers = [_gaps(own, targets).mean(1) + _gaps(targets, own).mean(1) for own in made.stages]
    loss = ((0.5 * chamfers[0] + 0.5 * chamfers[1] + chamfers[2]) * is_cut).mean()

    plan = torch.cat([made.stages[1].detach()[..., :2] + scatter, anywhere], 1)
    refined = refine(net, made, plan)
    points = net.join([plan, refined.height.detach()[..., None]])
    below = _closest(points, surface, rise=0)
    spacing = net.array(batch.tokens.spacing[:, None] / batch.tokens.radius)
    is_roof = (((below - points)[..., :2].norm(dim=-1) < 0.9 * spacing) & is_cut[:, None]).float()
    loss += 4 * functional.binary_cross_entropy_with_logits(refined.odds, is_roof)
    loss += 2 * _mean((refined.height - below[..., 2]).abs(), is_roof)

    real, is_kept = torch.cat([removed, made.seen.xyz], 1), (refined.odds > -1).float()
    scores = _bound_scores(_gaps(points, real)[..., None], refined.log_bounds)
    loss += 3 * (_mean(scores[..., 0], is_kept) + _mean(scores[..., 1], is_roof))
    drafted = _bound_scores(_gaps(made.stages[-1].detach(), real), made.log_bounds)
    return loss + _mean(drafted.mean(1), is_cut.float())


def _bound_scores(misses: Tensor, log_bounds: Tensor) -> Tensor:
    """The quantile loss, which is least where a bound holds its level and is tight."""
    excess = misses - log_bounds.clamp(max=3).exp()
    return torch.maximum(COVERAGE * excess, (COVERAGE - 1) * excess)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def _gaps(points: Tensor, others: Tensor) -> Tensor:
    return (points - _closest(points, others)).norm(dim=-1)


def _closest(points: Tensor, others: Tensor, rise: float = 1) -> Tensor:
    """Searched without gradients, so that only the pairs that count are differentiated."""
    places, clouds = (own.detach().mT.contiguous().cpu().numpy() for own in (points, others))
    rows = torch.from_numpy(kernels.nearest(places, clouds, float(rise))).to(others.device)
    return others.gather(1, rows[..., None].expand(-1, -1, 3))
