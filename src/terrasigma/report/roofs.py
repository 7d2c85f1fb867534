"""Small pictures of roofs from above, for galleries."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from terrasigma.report.colours import SPARE, Ramp
from terrasigma.report.images import hillshade, png

SIGMA = Ramp(
    ("#fbd98a", "#f8b95e", "#ea6a3a", "#b3204f", "#4a0c4e"),
    2,
    {0: "0", 0.2: "0.2", 0.5: "0.5", 1: "1", 2: "2 m+"},
    steps=8,
)
_HEIGHTS = Ramp(("#1f3d5c", "#3d7a9c", "#8fc3cc", "#e4efe9"), 1, {}, steps=16)
_UNKNOWN_COLOUR = "#8b949e"
_SIDE, _MOST_POINTS, _LEAST_RELIEF = 96, 20_000, 3.0


class Picture(NamedTuple):
    uri: str
    metres: float
    """Across. North is up."""


def type_colours(names: Sequence[str]) -> dict[str, str]:
    """The last is unknown."""
    return dict(zip(names[:-1], cycle(SPARE), strict=False)) | {names[-1]: _UNKNOWN_COLOUR}


def picture(xyz: NDArray, added: NDArray | None = None, sigma: NDArray | None = None) -> Picture:
    """Lit relief, lighter where it is higher. Points that were `added` show their `sigma`."""
    xyz = xyz[:: 1 + len(xyz) // _MOST_POINTS]
    every = xyz if added is None else np.vstack([xyz, added])
    low, high = every[:, :2].min(axis=0), every[:, :2].max(axis=0)
    across = 1.08 * max((high - low).max(), 1)
    pixels = ((every[:, :2] - (low + high) / 2) / across * [1, -1] * _SIDE + _SIDE / 2).astype(int)
    shown = _spread(pixels, every[:, 2])
    heights = np.where(shown >= 0, every[shown, 2], np.nan)
    bottom, top = np.nanquantile(heights, [0.04, 0.99])
    level = (heights - (bottom + top) / 2) / max(top - bottom, _LEAST_RELIEF) + 0.5
    index = (np.nan_to_num(level) * _HEIGHTS.steps).clip(0, _HEIGHTS.steps - 1).astype(np.uint8)
    colours = _HEIGHTS.colours[:-1]
    if sigma is not None:
        index[shown >= len(xyz)] = len(colours) + SIGMA.index(
            sigma[shown[shown >= len(xyz)] - len(xyz)]
        )
        colours += SIGMA.colours[:-1]
    light = hillshade(_smoothed(heights), across / _SIDE)
    return Picture(png(index, colours, shown >= 0, light, 0.4), across)


def _spread(pixels: NDArray, heights: NDArray) -> NDArray[np.int64]:
    """The row that each pixel shows, or -1: the highest there, or else one a spacing away."""
    shown, order = np.full((_SIDE, _SIDE), -1), heights.argsort()
    shown[pixels[order, 1], pixels[order, 0]] = order
    covered = len(np.unique(pixels // 8 @ [_SIDE, 1])) * 64
    for turn in range(max(round(0.75 * (covered / len(pixels)) ** 0.5), 1)):
        edged = np.pad(shown, 1, constant_values=-1)
        steps = [(1, 0), (1, 2), (0, 1), (2, 1), (0, 0), (0, 2), (2, 0), (2, 2)]
        for down, right in steps[: 4 if turn % 2 else 8]:
            shown = np.where(shown < 0, edged[down : down + _SIDE, right : right + _SIDE], shown)
    return shown


def _smoothed(heights: NDArray) -> NDArray:
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(heights, 2, "edge"), (5, 5))
    return np.nansum(windows, axis=(2, 3)) / np.isfinite(windows).sum(axis=(2, 3)).clip(1)
