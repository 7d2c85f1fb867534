"""The wiring of a U-Net over a sparse voxel pyramid, with several heads on one trunk.

It is written once, against two operations. `torch_ops` supplies them for training and
`compiled_ops` for inference.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Weights = Mapping[str, NDArray[np.float32]]

WIDTH_STEP = 16
"""Every width is a multiple of this, so that rows fill whole SIMD registers."""
NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Architecture:
    channels: tuple[int, ...] = (32, 48, 64, 64)
    """Per level, from the second finest up. The finest level has features only."""
    head_width: int = 64
    n_members: int = 1
    member_width: int = 32

    def __post_init__(self) -> None:
        widths = (*self.channels, self.head_width, self.member_width)
        if not all(type(n) is int and n > 0 for n in (*widths, self.n_members)):
            raise ValueError("sizes must be positive whole numbers")
        if any(width % WIDTH_STEP for width in widths):
            raise ValueError(f"widths must be multiples of {WIDTH_STEP}")


@dataclass(frozen=True)
class VoxelGraph:
    """Per level, finest first. Row 0 of each array is the missing voxel."""

    features: list[NDArray[np.float32]]
    children: Sequence[NDArray[np.int32]]
    neighbours: Sequence[NDArray[np.int32]]
    parents: Sequence[NDArray[np.int32]]

    def spare(self) -> VoxelGraph:
        """A graph whose features may be used up while these stay."""
        return replace(self, features=[values.copy() for values in self.features])


class Ops[Values](Protocol):
    def constant(self, array: NDArray[np.float32]) -> Values: ...

    def layer(
        self, name: str, width: int, own: Values, other: Values, groups: NDArray[np.int32]
    ) -> Values:
        """`layer_norm(relu(W · [own, sums] + b))`, adding `own` before the norm if it is `other`.

        `groups` is (rows, groups, size): each sum is over one group's rows of `other`, divided
        by the root of the size. `own` must not be used again.
        """
        ...


def trunk[Values](ops: Ops[Values], architecture: Architecture, graph: VoxelGraph) -> Values:
    """Each second-finest voxel's context. It looks three of the coarsest voxels away at most.

    The graph's features are used up.
    """

    def mix(name: str, level: int, values: Values) -> Values:
        # Below, level and above: sums that ignore heading but not gravity.
        layers = graph.neighbours[level].reshape(-1, 3, 9)
        return ops.layer(f"{name}{level}", architecture.channels[level - 1], values, values, layers)

    values = ops.constant(graph.features[0])
    skips = []
    for level, width in enumerate(architecture.channels, 1):
        halves = graph.children[level].reshape(-1, 2, 4)
        own = ops.constant(graph.features[level])
        values = mix("encode", level, ops.layer(f"pool{level}", width, own, values, halves))
        skips.append(values)
    values = mix("decode", len(skips), skips.pop())
    while skips:
        level, width = len(skips), architecture.channels[len(skips) - 1]
        parent = graph.parents[level].reshape(-1, 1, 1)
        values = ops.layer(f"lift{level}", width, skips.pop(), values, parent)
        values = mix("decode", level, values)
    return values


class _ShapeOps:
    """Follows the wiring with empty arrays, to find the shape of each layer's weight."""

    def __init__(self) -> None:
        self.shapes: dict[str, tuple[int, ...]] = {}

    def constant(self, array: NDArray) -> NDArray:
        return array

    def layer(
        self, name: str, width: int, own: NDArray, other: NDArray, groups: NDArray
    ) -> NDArray:
        self.shapes[name] = (own.shape[1] + groups.shape[1] * other.shape[1], width)
        return np.empty((0, width))


def weight_shapes(
    architecture: Architecture, n_voxel_features: Sequence[int], n_features: int, n_classes: int
) -> dict[str, tuple[int, ...]]:
    """The shape of every weight and bias. A weight's last two axes are inputs and outputs."""
    if len(architecture.channels) != len(n_voxel_features) - 1:
        raise ValueError(f"it needs channels for {len(n_voxel_features) - 1} levels")
    ops, tables = _ShapeOps(), [np.empty(0, np.int32)] * len(n_voxel_features)
    features = [np.empty((0, n), np.float32) for n in n_voxel_features]
    context = trunk(ops, architecture, VoxelGraph(features, tables, tables, tables))
    n_members, member_width = architecture.n_members, architecture.member_width
    layers = ops.shapes | {
        "head": (n_features + context.shape[1], architecture.head_width),
        "members": (architecture.head_width, n_members * member_width),
        "output": (n_members, member_width, n_classes),
    }
    biases = {f"{name}.bias": (*shape[:-2], shape[-1]) for name, shape in layers.items()}
    return {f"{name}.weight": shape for name, shape in layers.items()} | biases


def dropout_masks(weights: Weights, rate: float, random: np.random.Generator) -> dict[str, NDArray]:
    """Factors on the weights that drop each layer's input channels, the same for every voxel."""
    return {
        name: (random.random((*array.shape[:-1], 1)) >= rate) / np.float32(1 - rate)
        if name.endswith(".weight")
        else np.ones(1, np.float32)
        for name, array in sorted(weights.items())
    }


def initial_weights(shapes: Mapping[str, tuple[int, ...]], seed: int) -> dict[str, NDArray]:
    random = np.random.default_rng(seed)
    return {
        name: np.zeros(shape, np.float32)
        if name.endswith(".bias")
        else random.normal(0, shape[-2] ** -0.5, shape).astype(np.float32)
        for name, shape in shapes.items()
    }
