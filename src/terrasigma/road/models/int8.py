"""Layers on 8-bit integers, which x86 cores multiply over twice as fast as floats."""

import math
import platform

import torch
from torch import Tensor, nn

# AVX2 adds pairs of products in 16 bits, which 255 × 63 × 2 just fits.
_WEIGHT_STEPS, _INPUT_STEPS = 63, 255


def is_supported() -> bool:
    return (
        platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.mkldnn.is_available()
        and hasattr(torch.ops.onednn, "qlinear_pointwise")
    )


class Int8Linear(nn.Module):
    """Each token gets its own range, since a transformer's few huge tokens would drown the rest."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        whole, self._steps, self._zeros = _rounded(layer.weight)
        self._packed = torch.ops.onednn.qlinear_prepack(whole, None)
        bias = torch.zeros(len(whole)) if layer.bias is None else layer.bias.detach()
        self._offsets = torch.stack([whole.sum(dim=1) * self._steps, bias])

    def forward(self, tokens: Tensor) -> Tensor:
        rows = tokens.flatten(end_dim=-2)
        low = rows.amin(dim=1, keepdim=True)
        step = (rows.amax(dim=1, keepdim=True) - low).clamp(min=1e-12) / _INPUT_STEPS
        whole = (rows - (low - step / 2)).div_(step).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            *(whole, 1.0, 0, self._packed, self._steps, self._zeros, None),
            *(1.0, 0, torch.float32, "none", [], ""),
        )
        products.mul_(step).addmm_(torch.cat([low, torch.ones_like(low)], dim=1), self._offsets)
        return products.unflatten(0, tokens.shape[:-1])


class Int8Convolution(nn.Module):
    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        whole, self._steps, self._zeros = _rounded(layer.weight)
        self._bias = None if layer.bias is None else layer.bias.detach()
        self._layout = list(layer.stride), list(layer.padding), list(layer.dilation), layer.groups
        self._packed = torch.ops.onednn.qconv_prepack(
            whole, self._steps, 1.0, 0, *self._layout, None
        )

    def forward(self, maps: Tensor) -> Tensor:
        low, high = min(float(maps.amin()), 0), max(float(maps.amax()), 1e-12)
        step = (high - low) / (_INPUT_STEPS - 1)
        zero = math.ceil(-low / step)
        whole = (maps / step).add_(zero + 0.5).to(torch.uint8)
        return torch.ops.onednn.qconv2d_pointwise(
            *(whole, step, zero, self._packed, self._steps, self._zeros, self._bias, *self._layout),
            *(1.0, 0, torch.float32, "none", [], ""),
        )


def _rounded(weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Whole weights, and the step and zero of each output."""
    rows = weight.detach().flatten(1)
    steps = rows.abs().amax(dim=1).clamp(min=1e-12) / _WEIGHT_STEPS
    whole = (rows / steps[:, None]).round_().to(torch.int8).view(weight.shape)
    return whole, steps, torch.zeros(len(rows), dtype=torch.long)


def quantise(network: nn.Module) -> None:
    """Replace every linear layer and 3 × 3 convolution, in place."""
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, Int8Linear(child))
            elif isinstance(child, nn.Conv2d) and child.kernel_size == (3, 3):
                setattr(parent, name, Int8Convolution(child))
