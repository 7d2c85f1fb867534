"""The one training loop, and the loss for labels that may be partial."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from terrasigma.compiled.workers import ahead, available_cores
from terrasigma.errors import TerrasigmaError
from terrasigma.nets.checkpoints import Checkpoint
from terrasigma.nets.muon import Muon
from terrasigma.progress import Progress, silent


@dataclass(frozen=True)
class Schedule:
    """Muon for matrices and AdamW for the rest; the rate warms up, then falls along a cosine."""

    steps: int
    learning_rate: float = 0.004
    weight_decay: float = 0.02
    batches_per_step: int = 2
    seed: int = 0

    def rate(self, step: int) -> float:
        warmth = min(1.0, (step + 1) / (0.05 * self.steps))
        return self.learning_rate * warmth * (1 + np.cos(np.pi * step / self.steps)) / 2


def fit[Batch](
    parameters: Sequence[Tensor],
    draw: Callable[[np.random.Generator], Batch],
    loss_of: Callable[[Batch], Tensor],
    schedule: Schedule,
    progress: Progress = silent,
    checkpoint: Checkpoint | None = None,
) -> None:
    """Minimise `loss_of(draw(random))`.

    A step's batches are drawn and differentiated on separate threads, which keeps cores busier
    than splitting small matrices does. Each batch has its own seed, so runs repeat exactly,
    also when they go on from a `checkpoint`.
    """
    optimisers = _optimisers(parameters, schedule.weight_decay)
    per_step = schedule.batches_per_step
    first = checkpoint.restore(optimisers) if checkpoint else 0
    seeds = ([schedule.seed, k] for k in range(first * per_step, schedule.steps * per_step))
    threads = min(available_cores(), per_step)
    randoms = map(np.random.default_rng, seeds)
    batches = ahead(draw, randoms, threads) if per_step > 1 else map(draw, randoms)

    def differentiate(batch: Batch) -> tuple[float, Sequence[Tensor]]:
        loss = loss_of(batch) / per_step
        return loss.item(), torch.autograd.grad(loss, parameters, materialize_grads=True)

    with _torch_threads(1 if per_step > 1 else None), ThreadPoolExecutor(threads) as pool:
        each = pool.map if per_step > 1 else map
        for step in range(first, schedule.steps):
            parts, gradients = zip(*each(differentiate, islice(batches, per_step)), strict=True)
            if not np.isfinite(sum(parts)):
                raise TerrasigmaError(f"training diverged at step {step}; try another seed")
            for parameter, *shares in zip(parameters, *gradients, strict=True):
                parameter.grad = (
                    torch.stack(shares).sum(0) if shares[1:] else shares[0]
                ).contiguous()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            for optimiser in optimisers:
                optimiser.param_groups[0]["lr"] = schedule.rate(step)
                optimiser.step()
            if checkpoint:
                checkpoint.keep(step + 1, optimisers, is_last=step + 1 == schedule.steps)
            progress("Training", step + 1, schedule.steps)


def _optimisers(parameters: Sequence[Tensor], decay: float) -> list[torch.optim.Optimizer]:
    matrices = [p for p in parameters if p.ndim == 2]
    others = [p for p in parameters if p.ndim != 2]
    optimisers: list[torch.optim.Optimizer] = []
    if matrices:
        optimisers.append(Muon(matrices, decay))
    if others:
        optimisers.append(torch.optim.AdamW(others, weight_decay=decay, fused=True))
    return optimisers


@contextmanager
def _torch_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def partial_label_loss(logits: Tensor, allowed: Tensor) -> Tensor:
    """Minus the log of the probability given to the allowed classes, which are on the last axis."""
    # With classes first, torch vectorises over the points instead of over a handful of classes.
    logits, allowed = logits.transpose(-1, -2).contiguous(), allowed.transpose(-1, -2).contiguous()
    probabilities = logits.clamp(min=logits.detach().amax(-2, keepdim=True) - 30).softmax(-2)
    return -(probabilities * allowed).sum(-2).log()
