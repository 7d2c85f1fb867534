"""A sparse, coarse-to-fine generative network, in the manner of SG-NN.

A sparse encoder leads to a small dense U-Net on the blocks. Three stages then each split cells into
eight, say which of those hold surface, and pass only those on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from terrasigma.scan.cells import Cells, Stack
from terrasigma.scan.evidence import WIDTHS, Evidence

LEVELS = 3
OCCUPANCY, DISTANCE, SCALE = range(3)
"""The outputs: a logit, a distance in voxels, and the log of its expected error."""
HALO, DECODER_HALO = 16, 3
"""In blocks: how far an output looks, and how much of that is the sparse stages'."""
USUAL_WIDTH = 48
_KEPT_LOGIT = -1.4


@dataclass(frozen=True)
class Level:
    cells: Cells
    outputs: Tensor
    """For each member, cell and child, as (members, cells, 8, 3)."""


class _Down(nn.Module):
    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.linear = nn.Linear(8 * n_in, n_out)

    def forward(self, values: Tensor, cells: Cells, parents: Cells) -> Tensor:
        slots = values.new_zeros(8 * len(parents), values.shape[1])
        slots = slots.index_copy(0, 8 * parents.rows_of(cells.ids >> 3) + (cells.ids & 7), values)
        return self.linear(slots.view(-1, 8 * values.shape[1]))


class _Stage(nn.Module):
    def __init__(self, depth: int, width: int, layers: int) -> None:
        super().__init__()
        self.evidence, self.stack = nn.Linear(WIDTHS[depth], width), Stack(width, layers)
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 8 * 3)
        with torch.no_grad():
            self.head.bias.view(8, 3)[:, OCCUPANCY] = -2

    def forward(self, values: Tensor, evidence: Tensor, cells: Cells) -> tuple[Tensor, Tensor]:
        values = self.norm(self.stack(values + self.evidence(evidence), cells))
        return values, self.head(values).view(-1, 8, 3)


class Completer(nn.Module):
    def __init__(self, width: int = USUAL_WIDTH) -> None:
        super().__init__()
        self.width, half, fine = width, width // 2, 2 * width // 3
        self.entry = nn.Linear(3 * 8, half)
        self.encoders = nn.ModuleList([Stack(half, 1), Stack(fine, 1), Stack(width, 2)])
        self.downs = nn.ModuleList([_Down(half, fine), _Down(fine, width)])
        self.openness = nn.Linear(64, width)
        self.inward, self.outward = nn.Linear(8 * width, width), nn.Linear(width, 8 * width)
        self.middle = Stack(width, 3)
        self.stages = nn.ModuleList([_Stage(0, width, 3), _Stage(1, width, 4), _Stage(2, fine, 3)])
        self.splits = nn.ModuleList([nn.Linear(width, 8 * width), nn.Linear(width, 8 * fine)])
        self.skips = nn.ModuleList([nn.Linear(fine, width), nn.Linear(half, fine)])

    def encode(self, seen: Evidence) -> tuple[list[Tensor], Tensor]:
        """The features of blocks and of the measured cells below them; and the middle layer."""
        larger, smaller = seen.measured
        fine = self.encoders[0](self.entry(seen.voxels(smaller)), smaller)
        mid = self.encoders[1](self.downs[0](fine, smaller, larger), larger)
        coarse = self.downs[1](mid, larger, seen.blocks) + self.openness(seen.openness)
        coarse = self.encoders[2](coarse, seen.blocks)
        count, nx, ny, nz = seen.pairs.shape
        eights = coarse.view(count, nx, 2, ny, 2, nz, 2, -1).permute(0, 1, 3, 5, 2, 4, 6, 7)
        middle = self.middle(self.inward(eights.reshape(len(seen.pairs), -1)), seen.pairs)
        eights = self.outward(middle).view(eights.shape).permute(0, 1, 4, 2, 5, 3, 6, 7)
        return [coarse + eights.reshape(coarse.shape), mid, fine], middle

    def embed(self, seen: Evidence) -> Tensor:
        """One row for each chunk, from the middle layer."""
        middle = self.encode(seen)[1].view(seen.shape[0], -1, self.width)
        return torch.cat([middle.mean(1), middle.std(1)], 1)

    def descend(
        self, depth: int, above: Tensor, kept: Tensor, skip: Tensor, rows: Tensor
    ) -> Tensor:
        """The features of the `kept` children. `rows` says which of them get each `skip`."""
        split = self.splits[depth - 1](above)
        children = split.view(-1, split.shape[1] // 8).index_select(0, kept)
        padded = functional.pad(children, (0, 0, 0, 1))
        return padded.index_add(0, rows, self.skips[depth - 1](skip))[:-1]


def new_member(seed: int, width: int = USUAL_WIDTH) -> Completer:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        return Completer(width)


def generate(
    members: Sequence[Completer], seen: Evidence, is_wanted: Tensor | None = None
) -> Iterator[Level]:
    """Level after level, for the blocks that are wanted.

    Members go in step and keep the same cells, so that all have an opinion on each voxel.
    """
    encoded = [member.encode(seen)[0] for member in members]
    cells, features = seen.blocks, [own[0] for own in encoded]
    for depth in range(LEVELS):
        evidence, outputs = seen.at(cells), []
        for k, member in enumerate(members):
            features[k], own = member.stages[depth](features[k], evidence, cells)
            outputs.append(own)
        yield (level := Level(cells, torch.stack(outputs)))
        if depth == LEVELS - 1:
            return
        is_kept = level.outputs[..., OCCUPANCY].detach().mean(0) > _KEPT_LOGIT
        is_kept |= seen.is_measured[depth].view(-1, 8)[cells.ids]
        if is_wanted is not None and not depth:
            is_kept &= is_wanted.view(-1, 1)
        kept = is_kept.flatten().nonzero()[:, 0]
        cells = Cells(8 * cells.ids[kept >> 3] + (kept & 7), depth + 1, cells.shape)
        rows = cells.rows_of(seen.measured[depth].ids)
        for k, member in enumerate(members):
            features[k] = member.descend(depth + 1, features[k], kept, encoded[k][depth + 1], rows)
