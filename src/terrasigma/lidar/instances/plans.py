"""A block's roofs and crowns, as half-metre cells seen from above."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from terrasigma.geometry.ground import GroundSurface
from terrasigma.geometry.ticks import TICK, TICKS_PER_METRE, Cloud
from terrasigma.lidar.blocks import CELL_BITS, Block
from terrasigma.lidar.instances.kernels import cells
from terrasigma.lidar.instances.kernels.cells import BITS, MARGIN, SQUARE_BITS, Numbers, Rows
from terrasigma.lidar.instances.kernels.opinions import BUILDING, GROUND, NONE, TREE

SIDE = (1 << BITS) * TICK
CONTEXT_METRES = 12
"""Cells are the same in every block this far from its own, so no method may look further."""
CROWN_BASE = 2.0
"""Lower vegetation belongs to no tree."""

_SQUARE = 1 << SQUARE_BITS
_SQUARES_IN_CELL = 1 << CELL_BITS - BITS - SQUARE_BITS
_GAP_SPACINGS, _GAP_METRES = 3, (1.5, 4.0)
# The ground's scatter is sampled in one square metre of sixteen, and a stray counts as this far.
_UNSAMPLED, _FURTHEST_STRAY, _LEAST_SAMPLE = 3 * TICKS_PER_METRE, 0.3, 8


@cache
def _spiral() -> tuple[Numbers, NDArray[np.float64]]:
    """Steps in x and y, the shortest first, and their lengths in metres."""
    reach = int(CONTEXT_METRES / SIDE)
    steps = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    squares = (steps**2).sum(axis=1)
    order = squares.argsort(kind="stable")[: np.count_nonzero(squares <= reach**2)]
    return steps[order], np.sqrt(squares[order]) * SIDE


def _n_steps(metres: ArrayLike) -> Numbers:
    return _spiral()[1].searchsorted(np.asarray(metres), "right")


@dataclass(frozen=True)
class Plan:
    """The cells of one kind. Arrays but the two rasters have a row for each."""

    index: Rows
    depth: int
    places: Numbers
    tops: Numbers
    """Of each cell's highest point, in ticks above the datum."""
    heights: NDArray[np.float32]
    """The same above the ground, in metres. NaN with no ground in reach."""
    blind_edges: Numbers
    """How many of its sides face a cell where nothing was seen."""
    is_blind: NDArray[np.bool_]
    """Those unseen cells, as a raster like `index`."""

    def __len__(self) -> int:
        return len(self.places)

    @property
    def xy(self) -> tuple[Numbers, Numbers]:
        """In cells. Multiples of 64 fall in the same places in every block."""
        return np.divmod(self.places, self.depth)

    def offsets(self, metres: float = CONTEXT_METRES) -> Numbers:
        return _spiral()[0][: _n_steps(metres)] @ np.array([self.depth, 1])

    def beside(self, east: int, north: int) -> Numbers:
        """Each cell's neighbour, or else itself."""
        others = self.index.take(self.places + (east * self.depth + north))
        return np.where(others, others - 1, np.arange(len(self)))

    def smoothed(self, values: Numbers, sigma_metres: float) -> Numbers:
        steps = np.arange(-(reach := math.ceil(2 * sigma_metres / SIDE)), reach + 1)
        weights = np.rint(64 * np.exp(-0.5 * (steps * SIDE / sigma_metres) ** 2)).astype(np.int64)
        for stride in (1, self.depth):
            values = cells.weighted_mean(self.index, self.places, steps * stride, weights, values)
        return values

    def highest(self, values: Numbers, metres: float) -> Numbers:
        """For each cell, the one with the highest value in reach."""
        return self._search(np.arange(len(self)), metres, values, 1, True)

    def next_higher(self, rows: Numbers, values: Numbers, metres: ArrayLike) -> Numbers:
        """For each of `rows`, the nearest cell in reach with a higher value, or else itself."""
        return self._search(rows, metres, values, 1, False)

    def nearest(self, rows: Numbers, is_wanted: NDArray[np.bool_], metres: float) -> Numbers:
        """For each of `rows`, the nearest wanted cell in reach, or else itself."""
        return self._search(rows, metres, is_wanted.astype(np.int64), 0, False)

    def _search(
        self, rows: Numbers, metres: ArrayLike, values: Numbers, ties: int, is_greedy: bool
    ) -> Numbers:
        around = self.offsets(), np.full(len(rows), _n_steps(metres))
        return cells.higher(self.index, self.places, rows, *around, values, ties, is_greedy)


class _NearGround(GroundSurface):
    """Without the widest cells, so that heights are exact 16 m into a 32 m halo."""

    def close(self) -> None:
        self.heights(np.empty((0, 4), np.int32), np.empty(0, bool))
        self._sums[self._starts[-2] :] = 0


class Sheet:
    """`add_ground` for every piece of a block and its halo, then `add` for each; then `plan`."""

    def __init__(self, block: Block, zero_height: float) -> None:
        width, self.depth = ((side >> BITS) + 2 * MARGIN for side in block.extent)
        self.corner = np.rint(block.corner / SIDE).astype(np.int64) - MARGIN
        """Of the rasters, in the world's cells."""
        self._zero = round(zero_height * TICKS_PER_METRE)
        self._ground, self._is_closed = _NearGround(block.extent), False
        self._marks = np.zeros(width * self.depth, np.uint8)
        self._lead = np.zeros(len(self._marks), np.int32)
        self._tops = np.zeros((2, len(self._marks)), np.int32)
        self._squares = np.zeros((3, width // _SQUARE, self.depth // _SQUARE), np.int32)
        self._own = np.zeros(self._squares.shape[1:], bool)
        self._strays = np.zeros((2, *np.floor_divide(self._own.shape, _SQUARES_IN_CELL)))

    def add_ground(self, cloud: Cloud, kinds: NDArray[np.uint8]) -> None:
        self._ground.add(cloud, kinds[:, 0] == GROUND)

    def heights(self, cloud: Cloud, wanted: NDArray[np.bool_]) -> NDArray[np.float32]:
        if not self._is_closed:
            self._ground.close()
            self._is_closed = True
        return self._ground.heights(cloud, wanted)

    def add(self, cloud: Cloud, kinds: NDArray[np.uint8], is_own: bool) -> None:
        """Own pieces come first. Low vegetation loses its kind, in place."""
        is_tree = kinds == TREE
        is_sampled = is_own & (kinds[:, 0] == GROUND)
        if is_own:
            is_sampled &= (cloud[:, 0] | cloud[:, 1]) & _UNSAMPLED == 0
        heights = self.heights(cloud, is_tree[:, 0] | is_tree[:, 1] | is_sampled)
        is_low = heights < CROWN_BASE
        for column in range(2):
            np.putmask(kinds[:, column], is_tree[:, column] & is_low, NONE)
        cells.mark(cloud, kinds, self.depth, self._marks, self._lead, self._tops, self._squares)
        if is_own:
            self._own = _in_whole_cells(self._squares[0] > 0)
            x, y = (cloud[is_sampled, :2].T >> CELL_BITS) + MARGIN // _SQUARE // _SQUARES_IN_CELL
            strays = np.rint(np.abs(heights[is_sampled]).clip(max=_FURTHEST_STRAY) / TICK)
            np.add.at(self._strays[0], (x, y), 1.0)
            np.add.at(self._strays[1], (x, y), strays.astype(float) ** 2)

    def plan(self, kind: int) -> Plan:
        is_near = _window_sums(self._own, int(CONTEXT_METRES / SIDE) // _SQUARE) > 0
        # A 32 m cell with no points belongs to no block.
        is_near &= _in_whole_cells(self._squares[0] > 0) & (_window_sums(self._squares[kind]) > 0)
        counts = np.zeros(is_near.shape, np.int32)
        counts[is_near] = _n_steps((_GAP_SPACINGS * self._spacings()[is_near]).clip(*_GAP_METRES))
        steps, index = _spiral()[0], np.zeros(len(self._marks), np.int32)
        around = steps @ [self.depth, 1], np.column_stack([steps > 0, steps < 0]) @ [1, 2, 4, 8]
        places, sources, blind = cells.fill(kind, self._marks, self._lead, counts, *around, index)
        cloud = np.empty((len(places), 4), np.int32)
        for axis, steps in enumerate(np.divmod(places, self.depth)):
            cloud[:, axis] = (steps - MARGIN << BITS) + (1 << BITS - 1)
        cloud[:, 2] = tops = self._tops[kind - BUILDING].take(sources)
        heights = self.heights(cloud, np.ones(len(cloud), bool))
        levels, is_blind = tops.astype(np.int64) + self._zero, cells.unseen(self._marks, kind)
        return Plan(index, self.depth, places, levels, heights, blind, is_blind)

    def is_own(self, x: Numbers, y: Numbers) -> NDArray[np.bool_]:
        return self._own[x >> SQUARE_BITS, y >> SQUARE_BITS]

    def quality(self) -> Numbers:
        """By square, in ticks: the spacing of the points, and the ground's scatter or else -1."""
        counts, squares = self._strays.repeat(_SQUARES_IN_CELL, 1).repeat(_SQUARES_IN_CELL, 2)
        scatter = np.where(counts < _LEAST_SAMPLE, -1, np.sqrt(squares / counts.clip(1)))
        return np.rint([self._spacings() / TICK, scatter]).astype(np.int64)

    def _spacings(self) -> NDArray[np.float64]:
        """In metres, from the share of cells that random points would leave empty."""
        n_seen = _window_sums(self._squares[0]).clip(1)
        share = n_seen / (_SQUARE**2 * _window_sums(self._squares[0] > 0).clip(1) + 1)
        return SIDE / np.sqrt(-np.log1p(-share))


def _window_sums(raster: NDArray, reach: int = 1) -> Rows:
    sums = np.pad(raster.astype(np.int32), reach)
    for size in raster.shape:
        sums = np.add.reduce([sums[k : k + size] for k in range(2 * reach + 1)], 0, np.int32).T
    return sums


def _in_whole_cells(squares: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Every square of the 32 m cells that hold one of these."""
    size = _SQUARES_IN_CELL
    whole = squares.reshape(len(squares) // size, size, -1, size).any(axis=(1, 3))
    return whole.repeat(size, 0).repeat(size, 1)
