"""The operations of `layers` on PyTorch, for training."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from terrasigma.roofs.kernels import Floats
from terrasigma.roofs.layers import Array, Layers


class TorchLayers(Layers):
    """A weight that `start` lacks is made when a network first asks for it."""

    def __init__(
        self, device: torch.device, seed: int = 0, start: Mapping[str, Floats] | None = None
    ) -> None:
        self.weights: dict[str, Tensor] = {}
        self._device, self._start, self._random = device, start or {}, np.random.default_rng(seed)

    def stored(self) -> dict[str, Floats]:
        return {name: own.detach().cpu().numpy() for name, own in self.weights.items()}

    def weight(self, name: str, shape: tuple[int, ...], spread: float) -> Tensor:
        if name not in self.weights:
            values = self._start.get(name, self._random.normal(0, spread, shape))
            self.weights[name] = self.array(values.astype(np.float32)).requires_grad_()
        return self.weights[name]

    def array(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, device=self._device)

    def dense(self, name: str, x: Tensor, width: int, gain: float = 1) -> Tensor:
        return functional.linear(x, *self.affine(name, x.shape[-1], width, gain))

    def convolve(self, name: str, images: Tensor, width: int, stride: int) -> Tensor:
        matrix, bias = self.affine(name, 9 * images.shape[-1], width, 1.4)
        filters = matrix.reshape(width, 3, 3, -1).permute(0, 3, 1, 2)
        out = functional.conv2d(images.permute(0, 3, 1, 2), filters, bias, stride, padding=1)
        return out.permute(0, 2, 3, 1)

    def relu(self, x: Tensor) -> Tensor:
        return x.relu()

    def norm(self, x: Tensor) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:])

    def softmax(self, x: Tensor, axis: int) -> Tensor:
        return x.softmax(axis)

    def highest(self, x: Tensor, axis: int) -> Tensor:
        return x.max(axis).values

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return torch.cat([part.expand(*shape, -1) for part in parts], -1)

    def fixed(self, x: Tensor) -> Tensor:
        return x.detach()

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Array = None) -> Tensor:
        return functional.scaled_dot_product_attention(queries, keys, values, bias, scale=1)
