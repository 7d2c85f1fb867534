"""Turn any classifier into an ensemble.

A classifier gives logits as (batch, classes, ...). An ensemble gives (members, batch, classes, ...)
in `eval` mode, and the same for the same input every time.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from terrasigma.errors import InputError

PERIOD = 8
"""The fixed masks of plain dropout repeat this often across an image, so windows have no seams."""
_ACTIVATIONS = (nn.ReLU, nn.LeakyReLU, nn.GELU, nn.SiLU, nn.ELU, nn.Tanh)
_WEIGHTED = (
    *(nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d),
    *(nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d),
)
_FAST_SPREAD = 0.5


class Members(nn.Module):
    """Networks that were trained apart."""

    def __init__(self, modules: Iterable[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(modules)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.stack([member(inputs) for member in self.members])


class MCDropout(nn.Module):
    """Dropout after each of a module's activation layers. `spatial` drops whole channels."""

    def __init__(self, module: nn.Module, passes: int, rate: float, spatial: bool) -> None:
        super().__init__()
        self.module, self.passes, self._dropouts = module, passes, list[_Dropout]()

        def followed(activation: nn.Module) -> nn.Module:
            self._dropouts.append(_Dropout(rate, spatial, len(self._dropouts)))
            return nn.Sequential(activation, self._dropouts[-1])

        _replace(module, _ACTIVATIONS, followed, "MC dropout needs layers such as nn.ReLU")

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = []
        for number in range(1 if self.training else self.passes):
            for dropout in self._dropouts:
                dropout.number = number
            outputs.append(self.module(inputs))
        return torch.stack(outputs)


class BatchEnsemble(nn.Module):
    """Members share each weight matrix, and scale its inputs and outputs by their own vectors."""

    def __init__(self, module: nn.Module, members: int) -> None:
        super().__init__()
        self.module, self.count = nn.Sequential(module), members
        need = "BatchEnsemble needs nn.Linear or convolution layers"
        _replace(self.module, _WEIGHTED, lambda layer: _RankOne(layer, members), need)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.module(torch.cat([inputs] * self.count)).unflatten(0, (self.count, -1))


class Student(nn.Module):
    """One pass in place of an ensemble. Its module has one output more than there are classes: the
    logit of the share of the entropy that is epistemic."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: Tensor) -> Tensor:
        return self.module(inputs)[None]


class _Dropout(nn.Module):
    def __init__(self, rate: float, spatial: bool, layer: int) -> None:
        super().__init__()
        self.rate, self.spatial, self.layer, self.number = rate, spatial, layer, 0

    def forward(self, values: Tensor) -> Tensor:
        batch, channels, *extent = values.shape
        if self.training:
            shape = (batch, channels, *(1 if self.spatial else n for n in extent))
            return values * functional.dropout(values.new_ones(shape), self.rate)
        # From the CPU's generator, so that every device has the same masks.
        generator = torch.Generator().manual_seed(self.layer << 16 | self.number)
        shape = (channels, *[1 if self.spatial else PERIOD] * len(extent))
        mask = (torch.rand(shape, generator=generator) >= self.rate).to(values) / (1 - self.rate)
        for axis, n in enumerate(() if self.spatial else extent, 1):
            mask = mask.index_select(axis, torch.arange(n, device=mask.device) % PERIOD)
        return values * mask


class _RankOne(nn.Module):
    """For a batch that holds each member's rows in turn."""

    def __init__(self, layer: Any, members: int) -> None:
        super().__init__()
        self.layer, is_linear = layer, isinstance(layer, nn.Linear)
        n_in = layer.in_features if is_linear else layer.in_channels
        n_out = layer.out_features if is_linear else layer.out_channels
        # Flat, since the training loop treats any matrix as a linear map.
        self.before, self.after = (
            nn.Parameter(1 + _FAST_SPREAD * torch.randn(members * n)) for n in (n_in, n_out)
        )
        self.members, self.axis = members, -1 if is_linear else 2

    def forward(self, values: Tensor) -> Tensor:
        return self._scaled(self.layer(self._scaled(values, self.before)), self.after)

    def _scaled(self, values: Tensor, scales: Tensor) -> Tensor:
        shape = [self.members] + [1] * values.ndim
        shape[self.axis] = -1
        return (values.unflatten(0, (self.members, -1)) * scales.view(shape)).flatten(0, 1)


def _replace(
    module: nn.Module, kinds: tuple[type, ...], by: Callable[[nn.Module], nn.Module], need: str
) -> None:
    found = [
        (parent, name, child)
        for parent in module.modules()
        # `named_children` would skip a layer's second use.
        for name, child in parent._modules.items()
        if child is not None and isinstance(child, kinds)
        # Attention reads its layers' weights, and never calls them.
        if not isinstance(parent, nn.MultiheadAttention)
    ]
    if not found:
        raise InputError(f"{need} in the module, and it has none")
    for parent, name, child in found:
        setattr(parent, name, wrapped := by(child))
        wrapped.register_forward_pre_hook(_stay_in_python)


def _stay_in_python(module: nn.Module, inputs: object) -> None:
    """Any hook turns off a transformer's fused path, which would skip the wrapped layer."""
