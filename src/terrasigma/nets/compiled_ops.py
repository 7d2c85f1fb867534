"""The network's operations as fused kernels, for inference without PyTorch.

Rows go through in batches that stay in the first-level cache. Each row's arithmetic is the same
wherever it sits, so results do not depend on blocks, threads or point order.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline, kernel
from terrasigma.compiled.lanes import (
    FLOAT_LANES,
    HAS_WIDE_REGISTERS,
    ROWS_AHEAD,
    larger,
    load,
    multiply_add,
    prefetch,
    repeat,
    store,
    total,
)
from terrasigma.compiled.workers import SERIAL, Workers
from terrasigma.nets.voxel_unet import NORM_EPSILON, WIDTH_STEP, Weights

Floats = NDArray[np.float32]
Rows = NDArray[np.int32]

_BATCH = 32
# Enough running sums to keep the multipliers busy, and few enough to stay in registers.
_ROWS_AT_ONCE = 8 if HAS_WIDE_REGISTERS else 4


class CompiledOps:
    """Fresh memory is slow, so a layer may write over its `own` input."""

    def __init__(self, weights: Weights, workers: Workers = SERIAL) -> None:
        self._workers = workers
        self._n_members, self._n_classes = weights["output.bias"].shape
        self._weights = {name: _padded_copy(array) for name, array in weights.items()}

    def constant(self, array: Floats) -> Floats:
        return array

    def layer(self, name: str, width: int, own: Floats, other: Floats, groups: Rows) -> Floats:
        out = own if own is not other and own.shape[1] == width else aligned_empty(len(own), width)
        out[0] = 0
        arguments = (own, other, groups, *self._dense(name), own is other, out)
        self._workers.over_rows(_layer, 1, len(own), *arguments)
        return out

    def heads(self, features: Floats, context: Floats, voxel: Rows) -> Floats:
        """Logits (members, points, classes), laid out with each class's points together."""
        logits = np.empty((self._n_members, self._n_classes, len(features)), np.float32)
        layers = self._dense("head"), self._dense("members"), self._dense("output")
        _heads(features, context, voxel, *layers, logits)
        return logits.transpose(0, 2, 1)

    def _dense(self, name: str) -> tuple[Floats, Floats]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]


class Perceptron:
    """One hidden layer. Its inputs' width must be a multiple of `WIDTH_STEP`."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        (self._depth, width), (n_hidden, self.n_outputs) = (
            weights[f"{name}.weight"].shape for name in ("hidden", "output")
        )
        biases = weights["hidden.bias"].shape, weights["output.bias"].shape
        if self._depth % WIDTH_STEP or width != n_hidden or biases != ((width,), (self.n_outputs,)):
            raise ValueError("its layers do not fit each other")
        self._hidden, self._output = [
            (_padded_copy(weights[f"{name}.weight"]), _padded_copy(weights[f"{name}.bias"]))
            for name in ("hidden", "output")
        ]

    @classmethod
    def of(cls, weights: Sequence[NDArray], biases: Sequence[NDArray]) -> Self:
        """From two layers, as scikit-learn holds them."""
        return cls(
            {
                f"{name}.{part}": np.ascontiguousarray(array, np.float32)
                for name, *layer in zip(("hidden", "output"), weights, biases, strict=True)
                for part, array in zip(("weight", "bias"), layer, strict=True)
            }
        )

    def __call__(self, inputs: Floats) -> Floats:
        if inputs.shape[1] != self._depth:
            raise ValueError(f"it takes {self._depth} inputs, not {inputs.shape[1]}")
        out = np.empty((len(inputs), self.n_outputs), np.float32)
        _perceptron(inputs, self._hidden, self._output, out)
        return out


def aligned_empty(*shape: int) -> Floats:
    """An array that starts on a cache line: a load across two lines costs double."""
    size = math.prod(shape)
    memory = np.empty(size + 16, np.float32)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + size].reshape(shape)


def _padded_copy(array: Floats) -> Floats:
    *rows, width = array.shape
    copy = aligned_empty(*rows, width + -width % WIDTH_STEP)
    copy[..., :width], copy[..., width:] = array, 0
    return copy


@inline
def _batch(width: int) -> Floats:
    memory = np.zeros(_BATCH * width + 16, np.float32)
    start = (64 - np.int64(memory.ctypes.data) % 64) % 64 // 4
    return memory[start : start + _BATCH * width].reshape(_BATCH, width)


@kernel
def _dense(
    inputs: Floats, first_input: int, weight: Floats, bias: Floats, floor: float, out: Floats
) -> None:
    """`max(inputs[:, first_input:] @ weight + bias, floor)` for one batch."""
    depth, width = weight.shape
    lowest = repeat(floor)
    for row in range(0, _BATCH, _ROWS_AT_ONCE):
        x = inputs[row:]
        for column in range(0, width, FLOAT_LANES):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = load(bias, column)
            for k in range(depth):
                w, at = load(weight, k * width + column), np.uint64(first_input + k)
                s0 = multiply_add(repeat(x[0, at]), w, s0)
                s1 = multiply_add(repeat(x[1, at]), w, s1)
                s2 = multiply_add(repeat(x[2, at]), w, s2)
                s3 = multiply_add(repeat(x[3, at]), w, s3)
                if HAS_WIDE_REGISTERS:
                    s4 = multiply_add(repeat(x[4, at]), w, s4)
                    s5 = multiply_add(repeat(x[5, at]), w, s5)
                    s6 = multiply_add(repeat(x[6, at]), w, s6)
                    s7 = multiply_add(repeat(x[7, at]), w, s7)
            sums = (s0, s1, s2, s3, s4, s5, s6, s7)
            for k in range(_ROWS_AT_ONCE):
                store(out, (row + k) * width + column, larger(sums[k], lowest))


@inline
def _copy_row(source: Floats, row: int, out: Floats, at: int) -> None:
    for column in range(0, source.shape[1], FLOAT_LANES):
        store(out, at + column, load(source, row * source.shape[1] + column))


@inline
def _prefetch_row(source: Floats, row: int) -> None:
    for column in range(0, source.shape[1], FLOAT_LANES):
        prefetch(source, row * source.shape[1] + column)


@inline
def _sum_groups(other: Floats, groups: Rows, size: int, row: int, out: Floats, at: int) -> None:
    width, scale = other.shape[1], repeat(1 / np.sqrt(np.float32(size)))
    unsigned = np.uint64(row)
    for group in range(groups.shape[1]):
        for column in range(0, width, FLOAT_LANES):
            sums = load(other, groups[unsigned, group, 0] * width + column)
            for k in range(1, size):
                sums = sums + load(other, groups[unsigned, group, k] * width + column)
            store(out, at + group * width + column, sums * scale)


@inline
def sum_groups(other: Floats, groups: Rows, row: int, out: Floats, at: int) -> None:
    """Write one row's scaled group sums, side by side, from element `at` of `out`."""
    # Given as a constant, the commonest size is unrolled.
    if groups.shape[2] == 9:
        _sum_groups(other, groups, 9, row, out, at)
    else:
        _sum_groups(other, groups, groups.shape[2], row, out, at)


@kernel
def _layer(
    start: int,
    stop: int,
    own: Floats,
    other: Floats,
    groups: Rows,
    weight: Floats,
    bias: Floats,
    residual: bool,
    out: Floats,
) -> None:
    depth, width = weight.shape
    inputs, active, share = _batch(depth), _batch(width), np.float32(1 / width)
    for first in range(start, stop, _BATCH):
        size = min(_BATCH, stop - first)
        for row in range(size):
            _prefetch_row(own, first + row + ROWS_AHEAD)
            if not residual:
                later = np.uint64(min(first + row + _BATCH, stop - 1))
                for group in range(groups.shape[1]):
                    for k in range(groups.shape[2]):
                        _prefetch_row(other, groups[later, group, k])
            _copy_row(own, first + row, inputs, row * depth)
            sum_groups(other, groups, first + row, inputs, row * depth + own.shape[1])
        _dense(inputs, 0, weight, bias, 0.0, active)
        for row in range(size):
            sums = squares = repeat(0)
            for column in range(0, width, FLOAT_LANES):
                values = load(active, row * width + column)
                if residual:
                    values = values + load(inputs, row * depth + column)
                    store(active, row * width + column, values)
                sums, squares = sums + values, multiply_add(values, values, squares)
            mean = total(sums) * share
            variance = max(total(squares) * share - mean * mean, np.float32(0))
            scale = repeat(np.float32(1) / np.sqrt(variance + np.float32(NORM_EPSILON)))
            for column in range(0, width, FLOAT_LANES):
                centred = load(active, row * width + column) - repeat(mean)
                store(out, (first + row) * width + column, centred * scale)


@kernel
def _heads(
    features: Floats,
    context: Floats,
    voxel: Rows,
    head: tuple[Floats, Floats],
    members: tuple[Floats, Floats],
    output: tuple[Floats, Floats],
    logits: Floats,
) -> None:
    n_members, member_width, n_padded = output[0].shape
    depth = len(head[0])
    inputs, shared, private = _batch(depth), _batch(len(head[1])), _batch(len(members[1]))
    scores = _batch(n_padded)
    for first in range(0, len(features), _BATCH):
        size = min(_BATCH, len(features) - first)
        for row in range(size):
            _copy_row(features, first + row, inputs, row * depth)
            _copy_row(context, voxel[first + row], inputs, row * depth + features.shape[1])
        _dense(inputs, 0, head[0], head[1], 0.0, shared)
        _dense(shared, 0, members[0], members[1], 0.0, private)
        for m in range(n_members):
            _dense(private, m * member_width, output[0][m], output[1][m], -np.inf, scores)
            for k in range(logits.shape[1]):
                for row in range(size):
                    logits[m, k, np.uint64(first + row)] = scores[row, k]


@kernel
def _perceptron(
    rows: Floats, hidden: tuple[Floats, Floats], output: tuple[Floats, Floats], out: Floats
) -> None:
    depth = len(hidden[0])
    inputs, active, scores = _batch(depth), _batch(len(hidden[1])), _batch(len(output[1]))
    for first in range(0, len(rows), _BATCH):
        size = min(_BATCH, len(rows) - first)
        for row in range(size):
            _copy_row(rows, first + row, inputs, row * depth)
        _dense(inputs, 0, hidden[0], hidden[1], 0.0, active)
        _dense(active, 0, output[0], output[1], -np.inf, scores)
        for row in range(size):
            for k in range(out.shape[1]):
                out[np.uint64(first + row), k] = scores[row, k]
