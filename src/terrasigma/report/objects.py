"""The maps and tables of the page about objects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.report import images
from terrasigma.report.axes import round_up
from terrasigma.report.colours import EXPECTED_ERROR, Ramp, class_colours
from terrasigma.report.delivery_facts import TITLES, Problem, by_defect, by_kind, n_tiles
from terrasigma.report.objects_facts import Group

_KINDS = ("tree", "building", "wire", "pole")
"""In the order in which they are painted."""
KIND_COLOURS = dict(zip(_KINDS, class_colours(dict(enumerate(_KINDS))).values(), strict=True))
COMBINED = Ramp(
    ("#d9dcdd", *EXPECTED_ERROR.stops[1:]),
    1,
    {0: "0", 0.05: "0.05", 0.2: "0.2", 0.5: "0.5", 1: "1"},
)

_CELL_METRES, _MOST_PIXELS, _N_MARKED, _N_TILES = 0.5, 1100, 10, 20
_WIDEST_SHAPE, _TALLEST_SHAPE = 3, 1.2


@dataclass(frozen=True)
class Maps:
    kinds: str
    combined: str
    columns: int
    width_metres: float
    scale_bar: float
    markers: list[tuple[int, float, float]]
    """Each one's rank, and how far across and down it lies."""
    n_objects: int


def draw_maps(
    runs: NDArray[np.int64],
    centres: NDArray[np.float64],
    kinds: NDArray,
    combined: NDArray[np.float64],
    marked: Sequence[tuple[int, int]],
) -> Maps | None:
    """`runs` are rows of an object, an x, a first y and the y after the last, in half metres.
    `marked` pairs ranks with objects."""
    if not len(runs):
        return None
    corner, step, (width, height) = _frame(runs)
    layers = np.select([kinds == kind for kind in _KINDS], range(len(_KINDS)))
    runs = runs[(layers[runs[:, 0]] > 0) | ((runs[:, 1] - corner[0]) % step == 0)]
    runs = runs[layers[runs[:, 0]].argsort(kind="stable")]
    x = (runs[:, 1] - corner[0]) // step
    south, north = ((runs[:, 2:] - [corner[1], corner[1] + 1]) // step + [0, 1]).clip(0, height).T
    counts = (north - south) * ((x >= 0) & (x < width))
    firsts = x * height + south - counts.cumsum() + counts
    owners = np.full((width, height), -1)
    owners.ravel()[firsts.repeat(counts) + np.arange(counts.sum())] = runs[:, 0].repeat(counts)
    owners = owners.T[::-1]
    edged = np.pad(owners, (0, 1), mode="edge")
    light = -1.0 * ((edged[1:, :-1] != owners) | (edged[:-1, 1:] != owners))
    shading = owners >= 0, light, 0.3 / step
    places = (centres / _CELL_METRES - corner) / step / [width, height]
    metres = width * step * _CELL_METRES
    return Maps(
        images.png(layers[owners], [*KIND_COLOURS.values()], *shading),
        images.png(COMBINED.index(combined)[owners], COMBINED.colours, *shading),
        width,
        metres,
        round_up(metres / 10),
        [
            (rank, places[k, 0], 1 - places[k, 1])
            for rank, k in marked[:_N_MARKED]
            if 0 <= k < len(places) and (abs(places[k] - 0.5) <= 0.5).all()
        ],
        len(kinds),
    )


def _frame(runs: NDArray[np.int64]) -> tuple[NDArray[np.int64], int, list[int]]:
    """The lower corner, the cells in a pixel, and the pixels. Far strays are left out."""
    cells = runs[:, 1:3]
    low, high = np.quantile(cells[:: 1 + len(cells) // 9999], [0.01, 0.99], axis=0)
    slack = (high - low).max() / 2 + 64
    bulk = runs[((cells >= low - slack) & (cells <= high + slack)).all(axis=1)]
    low, high = bulk[:, 1:3].min(axis=0), bulk[:, 1::2].max(axis=0) + 1
    sides = np.maximum(high - low, (high - low)[::-1] / [_TALLEST_SHAPE, _WIDEST_SHAPE]) + 8
    step = math.ceil(sides.max() / _MOST_PIXELS)
    return ((low + high - sides) // 2).astype(int), step, np.ceil(sides / step).astype(int).tolist()


def page_parts(tiles: Sequence[Group], problems: Sequence[Problem]) -> dict[str, object]:
    groups = by_kind(problems)
    worst = sorted(tiles, key=lambda tile: (-np.nan_to_num(tile.combined, nan=-1), tile.name))
    return {
        "problems": {kind: by_defect(group) for kind, group in groups.items()},
        "titles": TITLES,
        "n_with": {kind: n_tiles(group) for kind, group in groups.items()},
        "n_troubled": n_tiles(problems),
        "worst_tiles": worst[:_N_TILES],
        "colours": KIND_COLOURS,
        "ramp": COMBINED,
    }
