"""A linear layer on 8-bit integers, which x86 cores multiply over twice as fast as floats."""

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
        weight = layer.weight.detach()
        self._steps = weight.abs().amax(dim=1).clamp(min=1e-12) / _WEIGHT_STEPS
        whole = (weight / self._steps[:, None]).round_().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(whole, None)
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()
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


def quantise(network: nn.Module) -> None:
    """Replace every linear layer, in place."""
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, Int8Linear(child))
