"""The few operations that the roof networks are written in, on NumPy.

`torch_layers` has the same for training. So each network is written once, and using a model does
not wait for PyTorch to load, which takes longer than classifying a tile.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from terrasigma.errors import InputError
from terrasigma.nets.image_patches import patches

Array = Any
"""Of NumPy or of PyTorch."""


class Layers:
    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights = weights

    def weight(self, name: str, shape: tuple[int, ...], spread: float) -> Array:
        """`spread` is that of a new weight's random values."""
        if name not in self.weights or self.weights[name].shape != shape:
            raise InputError(f"it has no weight {name!r} of shape {shape}")
        return self.weights[name]

    def affine(self, name: str, n_in: int, n_out: int, gain: float) -> tuple[Array, Array]:
        matrix = self.weight(f"{name}.matrix", (n_out, n_in), gain / n_in**0.5)
        return matrix, self.weight(f"{name}.bias", (n_out,), 0)

    def array(self, values: np.ndarray) -> Array:
        return values

    def dense(self, name: str, x: Array, width: int, gain: float = 1) -> Array:
        matrix, bias = self.affine(name, x.shape[-1], width, gain)
        out = x.reshape(-1, x.shape[-1]) @ matrix.T
        out += bias
        return out.reshape(*x.shape[:-1], width)

    def convolve(self, name: str, images: Array, width: int, stride: int) -> Array:
        """3×3, on (n, height, width, channels)."""
        return self.dense(name, patches(images, stride), width, 1.4)

    def relu(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def norm(self, x: Array) -> Array:
        mean = np.full(x.shape[-1], 1 / x.shape[-1], np.float32)
        x = x - (x @ mean)[..., None]
        return x / np.sqrt((x * x) @ mean + 1e-5)[..., None]

    def softmax(self, x: Array, axis: int) -> Array:
        odds = _to_odds(x.copy(), axis)
        return odds / odds.sum(axis, keepdims=True)

    def highest(self, x: Array, axis: int) -> Array:
        return x.max(axis)

    def join(self, parts: Sequence[Array]) -> Array:
        """Along the last axis. The others broadcast."""
        shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
        return np.concatenate([np.broadcast_to(p, (*shape, p.shape[-1])) for p in parts], -1)

    def fixed(self, x: Array) -> Array:
        """With no gradient."""
        return x

    def attend(self, queries: Array, keys: Array, values: Array, bias: Array = None) -> Array:
        scores = queries @ keys.mT
        odds = _to_odds(scores if bias is None else scores + bias, -1)
        return odds @ values / odds.sum(-1, keepdims=True)

    def perceptron(self, name: str, x: Array, hidden: int, width: int, gain: float = 1) -> Array:
        inner = self.relu(self.dense(f"{name}.in", x, hidden, 1.4))
        return self.dense(f"{name}.out", inner, width, gain)


def _to_odds(scores: np.ndarray, axis: int) -> np.ndarray:
    """In place. Far points' odds are kept from underflowing, which is slow."""
    scores -= scores.max(axis, keepdims=True)
    return np.exp(np.maximum(scores, -40, out=scores), out=scores)


def split_heads(x: Array, n_heads: int) -> Array:
    """From (roofs, points, width) to (roofs, heads, points, width of a head)."""
    return x.reshape(*x.shape[:2], n_heads, -1).swapaxes(1, 2)


def join_heads(x: Array) -> Array:
    return x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], -1)
