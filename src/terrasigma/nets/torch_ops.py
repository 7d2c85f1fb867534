"""The network's operations in PyTorch, for training."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from terrasigma.compiled import kernel
from terrasigma.compiled.lanes import FLOAT_LANES, load, multiply_add, repeat, store
from terrasigma.nets.compiled_ops import Floats, Rows, sum_groups
from terrasigma.nets.voxel_unet import NORM_EPSILON, Weights


class TorchOps:
    def __init__(self, weights: Weights) -> None:
        self.parameters = {name: torch.tensor(w, requires_grad=True) for name, w in weights.items()}

    def masked(self, masks: Weights) -> TorchOps:
        """The same parameters, each times its mask."""
        ops = TorchOps({})
        ops.parameters = {
            name: p * self.constant(masks[name]) for name, p in self.parameters.items()
        }
        return ops

    def weights(self) -> Weights:
        return {name: tensor.detach().numpy().copy() for name, tensor in self.parameters.items()}

    def constant(self, array: Floats) -> Tensor:
        return torch.from_numpy(array)

    def layer(self, name: str, width: int, own: Tensor, other: Tensor, groups: Rows) -> Tensor:
        active = self._dense(name, _WithGroupSums.apply(own, other, groups))
        values = active + own if own is other else active
        return functional.layer_norm(values, [width], eps=NORM_EPSILON)

    def heads(self, features: Floats, context: Tensor, voxel: Rows) -> Tensor:
        """Logits (members, points, classes)."""
        inputs = _WithGroupSums.apply(self.constant(features), context, voxel.reshape(-1, 1, 1))
        private = self._dense("members", self._dense("head", inputs))
        weight, bias = self.parameters["output.weight"], self.parameters["output.bias"]
        by_member = private.reshape(len(private), *weight.shape[:2]).transpose(0, 1)
        return torch.baddbmm(bias[:, None], by_member, weight)

    def _dense(self, name: str, inputs: Tensor) -> Tensor:
        weight, bias = self.parameters[f"{name}.weight"], self.parameters[f"{name}.bias"]
        return torch.addmm(bias, inputs, weight).relu_()


class _WithGroupSums(torch.autograd.Function):
    """`[own, sums]` through the inference kernel, several times faster than torch's indexing."""

    @staticmethod
    def forward(ctx: Any, own: Tensor, other: Tensor, groups: Rows) -> Tensor:
        ctx.groups, ctx.own_width, ctx.other_shape = groups, own.shape[1], other.shape
        out = torch.empty(len(own), own.shape[1] + groups.shape[1] * other.shape[1])
        out[:, : own.shape[1]] = own
        present = other.detach().numpy().copy()
        present[0] = 0
        _gather(present, groups, own.shape[1], out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None, None]:
        gradient, to_other = gradients[0].contiguous(), None
        if ctx.needs_input_grad[1]:
            to_other = torch.zeros(ctx.other_shape)
            _scatter(gradient.numpy(), ctx.groups, ctx.own_width, to_other.numpy())
        return gradient[:, : ctx.own_width], to_other, None


@kernel
def _gather(other: Floats, groups: Rows, first_column: int, out: Floats) -> None:
    for row in range(len(out)):
        sum_groups(other, groups, row, out, row * out.shape[1] + first_column)


@kernel
def _scatter(gradient: Floats, groups: Rows, first_column: int, to_other: Floats) -> None:
    width, (n_rows, n_groups, size) = to_other.shape[1], groups.shape
    scale = repeat(1 / np.sqrt(np.float32(size)))
    for row in range(n_rows):
        for group in range(n_groups):
            source = row * gradient.shape[1] + first_column + group * width
            for k in range(size):
                target = groups[row, group, k] * width
                for column in range(0, width if target else 0, FLOAT_LANES):
                    before = load(to_other, target + column)
                    after = multiply_add(load(gradient, source + column), scale, before)
                    store(to_other, target + column, after)
