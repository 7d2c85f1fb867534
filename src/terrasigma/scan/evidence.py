"""What the network is shown of a batch of chunks. None of it is learnt, so members share it."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from terrasigma.scan.blocks import SIDE
from terrasigma.scan.cells import Cells
from terrasigma.scan.volume import FREE, STEEPEST, STEP, UNSEEN

NEAR = 1.25
"""A voxel this close to a surface, in voxels, is occupied."""
_RADII = 1, 4
"""In blocks: how far a plane's votes carry."""
_VOTES = 3 * len(_RADII)
WIDTHS = [3 * SIDE * _VOTES, 3 * 4 * _VOTES + 2 * 64, 3 * 2 * _VOTES + 3 * 8]
"""Of `Evidence.at` each depth."""


@cache
def octree_order(device: torch.device) -> Tensor:
    """A block's voxels, ordered so that each cell's lie together."""
    bits = torch.arange(SIDE**3, device=device).view([2] * 9)
    return bits.permute(0, 3, 6, 1, 4, 7, 2, 5, 8).flatten()


def by_cell(blocks: Tensor) -> Tensor:
    """From (..., 8, 8, 8) to (blocks, 512), in `octree_order`."""
    order = octree_order(blocks.device)
    rows = blocks.reshape(-1, SIDE**3)
    return rows.gather(1, order.expand(len(rows), -1))


def is_occupied(codes: Tensor) -> Tensor:
    return (codes >= -int(NEAR / STEP)) & (codes < int(NEAR / STEP))


def any_of_eight(flags: Tensor) -> Tensor:
    """Eight flags in a row are one number, which is much quicker than `any`."""
    return flags.reshape(-1).view(torch.int64) != 0


def count_of_eight(flags: Tensor) -> Tensor:
    """The product sums eight bytes in the top one."""
    return flags.reshape(-1).view(torch.int64) * 0x0101010101010101 >> 56


class Evidence:
    def __init__(self, blocks: Tensor) -> None:
        """`blocks` are codes, as (chunks, x, y, z, 8, 8, 8), with x, y and z even."""
        self.shape, self.device = blocks.shape[:4], blocks.device
        self.codes = by_cell(blocks)
        fine = any_of_eight(is_occupied(self.codes))
        self.is_measured = [any_of_eight(fine), fine]
        """For every cell, at depths 1 and 2."""
        self.blocks = Cells(torch.arange(len(self.codes), device=self.device), 0, self.shape)
        self.measured = [
            Cells(own.nonzero()[:, 0], depth, self.shape)
            for depth, own in enumerate(self.is_measured, 1)
        ]
        halved = self.shape[0], *(n // 2 for n in self.shape[1:])
        self.pairs = Cells(self.blocks.ids[: len(self.codes) // 8], 0, halved)
        self.openness = count_of_eight(self.codes >= 0).view(-1, 64) / 8
        self._votes = _plane_votes(blocks)

    def voxels(self, cells: Cells) -> Tensor:
        """For each voxel of the cells: its distance and whether it was seen."""
        codes = self.codes.view(-1, SIDE**3 >> 3 * cells.depth)[cells.ids]
        is_seen = codes != UNSEEN
        parts = [(codes + 0.5) * is_seen / 64, is_seen, codes == FREE]
        return torch.cat(parts[: cells.depth + 1], 1)

    def at(self, cells: Cells) -> Tensor:
        """The planes that pass through the cells, and their voxels."""
        if not cells.depth:
            return self._votes.flatten(1)
        slabs = self._votes.view(-1, (SIDE >> cells.depth) * _VOTES)
        planes = [
            slabs[((3 * cells.blocks + axis) << cells.depth) + own]
            for axis, own in enumerate(cells.within)
        ]
        return torch.cat([*planes, self.voxels(cells)], 1)


def _plane_votes(blocks: Tensor) -> Tensor:
    """For each block, axis and layer: how much nearby lies in that plane, as (n, 3, 8, votes).

    Surface that faces one way, surface that faces the other, and open air are counted. So a wall's
    exact place reaches a hole's middle in one step, where convolutions would blur it on the way.
    """
    shape, found = blocks.shape[:4], []
    is_open = (blocks >= 0).contiguous()
    # Rows of eight bytes add up as whole numbers, since no byte can overflow.
    rows = is_open.view(torch.int64)[..., 0]
    by_x, by_y = (
        own.contiguous().view(torch.uint8).view(*shape, 8, 8) for own in (rows.sum(5), rows.sum(4))
    )
    for axis, air in enumerate([by_x.sum(5), by_y.sum(5), by_x.sum(4)]):
        votes = torch.zeros((shape.numel() * SIDE, 3), device=blocks.device)
        votes[:, 2] = air.flatten()
        _vote(blocks, axis, votes)
        spread = [_blurred(votes.view(*shape, SIDE * 3), axis, radius) for radius in _RADII]
        found.append(torch.stack(spread, -1).view(-1, SIDE, _VOTES))
    return torch.stack(found, 1).log1p() / 2


def _vote(blocks: Tensor, axis: int, votes: Tensor) -> None:
    """Each crossing is shared between the layers on either side, so its place is kept exactly."""
    outer, inner, count = 1 + axis, 4 + axis, blocks.shape[1 + axis]
    after = blocks.roll(-1, inner)
    last = after.select(inner, SIDE - 1)
    last.copy_(last.roll(-1, outer))
    last.select(outer, count - 1).fill_(UNSEEN)
    low, high = torch.minimum(blocks, after), torch.maximum(blocks, after)
    spots = (
        ((low < 0) & (high >= 0) & (high - int(STEEPEST / STEP) <= low)).flatten().nonzero()[:, 0]
    )
    here, there = (own.reshape(-1)[spots] + 0.5 for own in (blocks, after))
    share, layer = here / (here - there), spots >> 6 - 3 * axis & 7
    first = (spots >> 9) * SIDE + layer
    second = first + 1 + (layer == SIDE - 1) * (blocks.shape[2 + axis : 4].numel() - 1) * SIDE
    for rows, weights in ((first, 1 - share), (second, share)):
        votes.view(-1).index_add_(0, 3 * rows + (here > 0), weights)


def _blurred(votes: Tensor, axis: int, radius: int) -> Tensor:
    """Within the planes across `axis`, with weights that fall off evenly."""
    for other in sorted({0, 1, 2} - {axis}):
        steps = torch.arange(votes.shape[1 + other], device=votes.device)
        weights = functional.relu(1 - (steps - steps[:, None]).abs() / (radius + 1)) / (radius + 1)
        votes = (votes.movedim(1 + other, -1) @ weights).movedim(-1, 1 + other)
    return votes.contiguous()
