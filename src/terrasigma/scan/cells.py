"""Sparse sets of cells in a batch of chunks, and the one layer that runs on them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# Each is the opposite of the one as far from the other end.
_STENCIL = (-1, 0, 0), (0, -1, 0), (0, 0, -1), (0, 0, 0), (0, 0, 1), (0, 1, 0), (1, 0, 0)
_CACHED_ROWS = 2048


class Cells:
    """Blocks halved `depth` times. A cell's id is its parent's times 8, plus its octant."""

    def __init__(self, ids: Tensor, depth: int, shape: Sequence[int]) -> None:
        self.ids, self.depth, self.shape = ids, depth, tuple(shape)
        """`shape` is that of the batch of blocks: chunks, x, y and z."""

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def blocks(self) -> Tensor:
        return self.ids >> 3 * self.depth

    @cached_property
    def within(self) -> list[Tensor]:
        """x, y and z in the block."""
        found = [torch.zeros_like(self.ids)] * 3
        for k in range(self.depth):
            found = [own | (self.ids >> 3 * k + 2 - a & 1) << k for a, own in enumerate(found)]
        return found

    @cached_property
    def neighbours(self) -> Tensor:
        """As (n, 7), with n where there is none."""
        count, *sides = self.shape
        nx, ny, nz = ((n << self.depth) + 2 for n in sides)
        rest, spots, stride = self.blocks, torch.zeros_like(self.ids), 1
        for n, padded, own in zip(sides[::-1], (nz, ny, nx), self.within[::-1], strict=True):
            spots += ((rest % n << self.depth) + own + 1) * stride
            rest, stride = rest // n, stride * padded
        spots += rest * stride
        table = self._table(count * stride, spots)
        return torch.stack([table[spots + (x * ny + y) * nz + z] for x, y, z in _STENCIL], 1)

    def rows_of(self, ids: Tensor) -> Tensor:
        """n for a cell that is not among these."""
        return self._rows[ids].long()

    @cached_property
    def _rows(self) -> Tensor:
        return self._table(torch.Size(self.shape).numel() << 3 * self.depth, self.ids)

    def _table(self, size: int, spots: Tensor) -> Tensor:
        table = torch.full((size,), len(self), dtype=torch.int32, device=spots.device)
        table[spots] = torch.arange(len(self), dtype=torch.int32, device=spots.device)
        return table


def _around(values: Tensor, neighbours: Tensor) -> Tensor:
    """`values` ends in a row of zeros."""
    return values.index_select(0, neighbours.flatten()).view(-1, len(_STENCIL) * values.shape[1])


class _Convolution(torch.autograd.Function):
    """The stencil is its own mirror image, so gradients too are gathered, never scattered."""

    @staticmethod
    def forward(context: Any, values: Tensor, weight: Tensor, neighbours: Tensor) -> Tensor:
        context.save_for_backward(values, weight, neighbours)
        padded = functional.pad(values, (0, 0, 0, 1))
        parts = [neighbours] if values.is_cuda else neighbours.split(_CACHED_ROWS)
        return torch.cat([_around(padded, part) @ weight.T for part in parts])

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        values, weight, neighbours = context.saved_tensors
        n_out, n_in, size = len(weight), values.shape[1], len(_STENCIL)
        padded = functional.pad(gradients[0], (0, 0, 0, 1))
        mirrored = weight.view(n_out, size, n_in).flip(1).transpose(0, 1).reshape(-1, n_in)
        rows = max(len(values), 1) if values.is_cuda else _CACHED_ROWS
        of_values, of_weight = [], torch.zeros_like(mirrored)
        for own, part in zip(values.split(rows), neighbours.split(rows), strict=True):
            around = _around(padded, part)
            of_values.append(around @ mirrored)
            of_weight.addmm_(around.T, own)
        of_weight = of_weight.view(size, n_out, n_in).flip(0).transpose(0, 1).reshape(n_out, -1)
        return torch.cat(of_values), of_weight, None


class SparseLayer(nn.Module):
    """A residual convolution over a cell and the six that share its faces."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.gather = nn.Linear(len(_STENCIL) * width, width)
        self.mix = nn.Linear(width, width)

    def forward(self, values: Tensor, cells: Cells) -> Tensor:
        mixed = _Convolution.apply(self.norm(values), self.gather.weight, cells.neighbours)
        return values + self.mix(functional.silu(mixed + self.gather.bias))


class Stack(nn.Module):
    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(SparseLayer(width) for _ in range(count))

    def forward(self, values: Tensor, cells: Cells) -> Tensor:
        for layer in self.layers:
            values = layer(values, cells)
        return values
