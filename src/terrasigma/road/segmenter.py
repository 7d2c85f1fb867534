"""A small U-Net, trained on simulated streets, that gives each pixel a class.

Shape alone cannot do it: a depth network smooths curbs away, and hangs the sky among the trees.
So it sees the photo too. It runs on NumPy; training follows the same wiring in PyTorch.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from terrasigma.io.model_file import read_model
from terrasigma.nets.image_patches import patches
from terrasigma.road.classes import NAMES, SKY
from terrasigma.road.cloud import FEATURES, Cloud
from terrasigma.road.depths import Depth
from terrasigma.road.lens import Floats

KIND = "road segmenter"
STRIDE = 32
_DIP = 0.03
_WIDTHS = 24, 40, 64, 64, 64


class Operations(Protocol):
    """On one kind of array. A block is a 2 × 2 square of pixels."""

    def convolve(self, x: Any, name: str, width: int, size: int, last: bool = False) -> Any: ...
    def join(self, first: Any, second: Any) -> Any: ...
    def fold(self, x: Any) -> Any:
        """Each block becomes one pixel, with four times the channels."""

    def unfold(self, x: Any) -> Any: ...
    def enlarge(self, x: Any) -> Any:
        """Each pixel becomes a block."""


def logits_of(ops: Operations, x: Any) -> Any:
    stem = ops.convolve(ops.fold(x), "stem", 32, 1)
    levels = [x := ops.convolve(stem, "down0", _WIDTHS[0], 3)]
    for k, width in enumerate(_WIDTHS[1:], 1):
        x = ops.convolve(ops.fold(x), f"fold{k}", width, 1)
        levels.append(x := x + ops.convolve(x, f"down{k}", width, 3))
    for k in reversed(range(len(_WIDTHS) - 1)):
        x = levels[k] + ops.enlarge(ops.convolve(x, f"narrow{k}", _WIDTHS[k], 1))
        x = ops.convolve(x, f"up{k}", _WIDTHS[k], 3)
    x = ops.convolve(ops.join(x, stem), "mix", 32, 1)
    return ops.unfold(ops.convolve(x, "head", 4 * len(NAMES), 1, last=True))


def photo_inputs(photo: NDArray) -> list[Floats]:
    """Brightness, its fine detail, and two hues."""
    red, green, blue = np.log(np.moveaxis(photo, 2, 0).astype(np.float32) + 12)
    light = (red + green + blue) / 3
    detail = light - ndimage.uniform_filter(light, 5)
    return [
        1.5 * (light - 4.7),
        np.tanh(6 * detail),
        5 * (2 * green - red - blue),
        4 * (blue - red),
    ]


def shape_inputs(depth: Depth, cloud: Cloud, chosen: Sequence[str]) -> list[Floats]:
    """Distance, height above the road, ridges and steps, and the chosen shape features."""
    logs = np.log(np.nan_to_num(depth.metres, nan=100).clip(0.5, 100) / 15)
    heights = np.nan_to_num(depth.points[2], nan=20)
    ridges = logs - ndimage.uniform_filter1d(logs, 15, axis=1)
    steps = heights - ndimage.uniform_filter(heights.clip(-1, 1), 9)
    return [
        *(logs, np.tanh(2 * heights), heights.clip(-5, 20) / 5),
        *(np.tanh(8 * ridges), np.tanh(30 * steps)),
        *(2 * cloud.features[FEATURES.index(name)] for name in chosen),
    ]


@dataclass(frozen=True)
class Segmenter:
    weights: Mapping[str, NDArray]
    features: tuple[str, ...]
    """Those that the filter chose."""

    @classmethod
    def load(cls, path: Path) -> Segmenter:
        file = read_model(path, KIND)
        return cls(file.arrays, tuple(file.description["features"]))

    def probabilities(self, photo: NDArray[np.uint8], depth: Depth, cloud: Cloud) -> Floats:
        """(classes, rows, columns)."""
        inputs = np.stack(
            [*photo_inputs(photo), *shape_inputs(depth, cloud, self.features)], axis=2
        )
        # A second look, mirrored and a row lower, meets the blocks differently.
        odds = self._look(inputs, 0) + self._look(inputs[:, ::-1], 1)[..., ::-1]
        # A glaring road looks like sky, but lies below the horizon.
        odds[SKY] *= ~(depth.points[2] - depth.road.height < -_DIP * depth.metres)
        return odds / odds.sum(axis=0)

    def _look(self, inputs: Floats, drop: int) -> Floats:
        rows, columns, _ = inputs.shape
        margins = (drop, -(rows + drop) % STRIDE), (0, -columns % STRIDE), (0, 0)
        logits = logits_of(_NumPy(self.weights), np.pad(inputs, margins, "edge"))
        logits = np.moveaxis(logits[drop : rows + drop, :columns], 2, 0).copy()
        odds = np.exp(np.maximum(logits - logits.max(axis=0), -30))
        return odds / odds.sum(axis=0)


@cache
def shipped() -> Segmenter:
    with as_file(files("terrasigma.road") / "data" / "segmenter.tsm") as path:
        return Segmenter.load(path)


class _NumPy:
    """Arrays are (rows, columns, channels), and weights (size, size, in, out)."""

    def __init__(self, weights: Mapping[str, NDArray]) -> None:
        self._weights = weights

    def convolve(self, x: Floats, name: str, width: int, size: int, last: bool = False) -> Floats:
        weights, (rows, columns, _) = self._weights[name], x.shape
        x = patches(x) if size > 1 else x
        found = x.reshape(rows * columns, -1) @ weights.reshape(-1, width)
        found += self._weights[f"{name}.bias"]
        return (found if last else np.maximum(found, 0, out=found)).reshape(rows, columns, width)

    def join(self, first: Floats, second: Floats) -> Floats:
        return np.concatenate([first, second], axis=2)

    def fold(self, x: Floats) -> Floats:
        rows, columns = x.shape[0] // 2, x.shape[1] // 2
        return x.reshape(rows, 2, columns, -1).swapaxes(1, 2).reshape(rows, columns, -1)

    def unfold(self, x: Floats) -> Floats:
        rows, columns, _ = x.shape
        return x.reshape(rows, columns, 2, -1).swapaxes(1, 2).reshape(2 * rows, 2 * columns, -1)

    def enlarge(self, x: Floats) -> Floats:
        return x.repeat(2, axis=1).repeat(2, axis=0)
