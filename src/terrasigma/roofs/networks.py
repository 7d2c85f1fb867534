"""The two networks that type a roof, after Shajahan, Varma and Muthuganapathy (2021)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.roofs.layers import Array, Layers, join_heads, split_heads
from terrasigma.roofs.tokens import Tokens
from terrasigma.roofs.views import render

DESCRIPTOR_WIDTH = 96
_LIKENESS_WIDTH = 32
_POINT_WIDTH, _HEADS, _ITERATIONS, _GROUPS = 48, 3, 3, 8
# Each convolution's channels and stride.
_CONVOLUTIONS = (16, 1), (24, 2), (48, 2), (48, 2)
MIXINGS = {"points": ("linear", "softmax"), "views": ("attention", "single", "max", "mean")}
"""For each network, how it may mix its points or its views. The first is the default."""


class Opinion(NamedTuple):
    logits: Array
    """Of each type, and last of none of them."""
    descriptor: Array
    likeness: Array
    """A unit vector, which a part of a roof shares with the whole."""
    view_weights: Array


@dataclass(frozen=True)
class Network:
    kind: str = "points"
    mixing: str = "linear"

    def __post_init__(self) -> None:
        if self.mixing not in MIXINGS.get(self.kind, ()):
            raise InputError(f"there is no {self.kind!r} network with {self.mixing!r} mixing")

    def inputs(self, tokens: Tokens) -> NDArray[np.float32]:
        if self.kind == "points":
            return tokens.features()
        return render(tokens)[:, : 1 if self.mixing == "single" else None]

    def run(self, net: Layers, inputs: Array, may_be_part: Array, n_types: int) -> Opinion:
        """`may_be_part` (roofs, 1) is 1 where much of the roof may be missing, and otherwise 0."""
        trunk = _point_transformer if self.kind == "points" else _multi_view
        shape, view_weights = trunk(net, inputs, self.mixing)
        joined = net.join([net.norm(shape), 2 * may_be_part])
        descriptor = net.norm(net.perceptron("head", joined, 128, DESCRIPTOR_WIDTH))
        likeness = net.dense("likeness", descriptor, _LIKENESS_WIDTH)
        return Opinion(
            net.dense("types", descriptor, n_types + 1, 0.3),
            descriptor,
            likeness / ((likeness**2).sum(-1)[:, None] + 1e-9) ** 0.5,
            view_weights,
        )


def _point_transformer(net: Layers, features: Array, mixing: str) -> tuple[Array, None]:
    """One block, run several times with the same queries. Points then join learnt groups."""
    width = _POINT_WIDTH
    x = net.perceptron("embed", features, 64, width)
    queries = split_heads(net.dense("queries", net.norm(x), width), _HEADS)
    queries = net.softmax(queries, -1) if mixing == "linear" else queries / 4
    for _ in range(_ITERATIONS):
        normed = net.norm(x)
        keys = net.dense("keys", normed, width)
        values = split_heads(net.dense("values", normed, width), _HEADS)
        if mixing == "linear":
            # With a softmax on each side, keys meet values first and no matrix is points × points.
            mixed = queries @ (split_heads(net.softmax(keys, 1), _HEADS).mT @ values)
        else:
            mixed = net.attend(queries, split_heads(keys, _HEADS), values)
        x = x + net.perceptron("update", normed + join_heads(mixed), 64, width, 0.5)
    x = net.norm(x)
    routes = net.softmax(net.dense("router", x, _GROUPS).mT, 1)
    sizes = routes.mean(-1)[..., None]
    groups = routes @ x / (x.shape[1] * (sizes + 0.01))
    described = net.relu(net.dense("groups", net.join([groups, 8 * sizes]), 16))
    return net.join([described.reshape(len(x), -1), x.mean(1)]), None


def _multi_view(net: Layers, views: Array, mixing: str) -> tuple[Array, Array]:
    """One CNN sees every view. Attention needs only keys, which weigh the views, and values."""
    x = views.reshape(-1, *views.shape[2:])
    for k, (width, stride) in enumerate(_CONVOLUTIONS):
        x = net.relu(net.convolve(f"convolution{k}", x, width, stride))
    x = net.norm(x.reshape(*views.shape[:2], -1))
    values = net.relu(net.dense("values", x, 128))
    if mixing == "attention":
        weights = net.softmax(net.dense("keys", x, 1), 1)
        return (weights * values).sum(1), weights[..., 0]
    return net.highest(values, 1) if mixing == "max" else values.mean(1), None
