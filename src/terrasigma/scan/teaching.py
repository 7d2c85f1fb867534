"""Train one member, level by level; and choose the chunks that are worth training on."""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from terrasigma.nets.checkpoints import Checkpoint
from terrasigma.nets.training import Schedule, fit
from terrasigma.progress import Progress, silent
from terrasigma.scan.evidence import Evidence
from terrasigma.scan.examples import Examples
from terrasigma.scan.losses import completion_loss
from terrasigma.scan.network import LEVELS, Completer, generate
from terrasigma.uncertainty.distillation import distil

FOLDS = 5
_COARSE_SHARE = 0.04
"""Of the steps, for each level before the next is added."""
_RATE, _RATE_GOING_ON = 0.006, 0.001


@dataclass(frozen=True, eq=False)
class Teacher:
    examples: Examples
    device: torch.device
    batch: int
    """Chunks a step."""

    @cached_property
    def _blocks(self) -> Tensor:
        return torch.as_tensor(self.examples.blocks, device=self.device)

    def chunks(self, chosen: NDArray[np.intp]) -> Tensor:
        """Inputs and targets, as (2, chunks, x, y, z, 8, 8, 8)."""
        rows = torch.as_tensor(self.examples.chunks[chosen], device=self.device).transpose(0, 1)
        return self._blocks.index_select(0, rows.flatten()).unflatten(0, rows.shape)

    def teach(
        self,
        member: Completer,
        chosen: NDArray[np.intp],
        steps: int,
        seed: int,
        *,
        is_new: bool = True,
        checkpoints: Path | None = None,
        progress: Progress = silent,
    ) -> Completer:
        """On the `chosen` chunks. A new member begins with the coarsest level alone."""
        member.to(self.device)
        coarse = int(_COARSE_SHARE * steps) * is_new
        shares = [*[coarse] * (LEVELS - 1), steps - (LEVELS - 1) * coarse]
        rate = _RATE if is_new else _RATE_GOING_ON
        for levels, share in enumerate(shares, 1):

            def loss_of(random: np.random.Generator, levels: int = levels) -> Tensor:
                given, fuller = _mirrored(self.chunks(random.choice(chosen, self.batch)), random)
                seen = Evidence(given)
                return completion_loss(islice(generate([member], seen), levels), seen, fuller)

            def advance(stage: str, done: int, _: int, levels: int = levels) -> None:
                progress(stage, sum(shares[: levels - 1]) + done, steps)

            if share:
                schedule = Schedule(share, rate, batches_per_step=1, seed=LEVELS * seed + levels)
                kept = Checkpoint(checkpoints / str(levels), member) if checkpoints else None
                fit([*member.parameters()], lambda random: random, loss_of, schedule, advance, kept)
        return member

    @torch.inference_mode()
    def embeddings(self, guide: Completer, chosen: NDArray[np.intp]) -> NDArray[np.float32]:
        parts = np.array_split(chosen, -(-len(chosen) // self.batch))
        return (
            torch.cat([guide.embed(Evidence(self.chunks(own)[0])) for own in parts]).cpu().numpy()
        )

    def distilled(
        self, guide: Completer, chosen: NDArray[np.intp], keep: int, seed: int
    ) -> NDArray[np.intp]:
        """A few chunks from each cluster, in the eyes of a network that is trained already."""
        return chosen[distil(self.embeddings(guide.to(self.device), chosen), keep, seed=seed)]


def _mirrored(chunks: Tensor, random: np.random.Generator) -> Tensor:
    """In any of the eight ways that keep up up."""
    flipped = [axis for axis in (2, 3) if random.random() < 0.5]
    chunks = chunks.flip([*flipped, *(axis + 3 for axis in flipped)])
    return (
        chunks.transpose(2, 3).transpose(5, 6) if random.random() < 0.5 else chunks
    ).contiguous()
