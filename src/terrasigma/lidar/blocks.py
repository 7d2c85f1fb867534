"""The block engine: every lidar operation is a function on a block of points with a halo.

Points arrive in chunks of any order. Each chunk is sorted into 32 m cells, anchored to world
coordinates, and goes to scratch. A block is a rectangle of cells; it reads its own points and those
of its halo back in pieces, and writes results to columns that run beside the points. Memory
therefore follows the size of a block, and neither the number of points nor their extent.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.compiled.workers import Workers, ahead
from terrasigma.errors import InputError
from terrasigma.geometry.ticks import METRE_BITS, TICK, TICKS_PER_METRE, Cloud
from terrasigma.io.scratch import Column
from terrasigma.report.delivery_facts import Bounds

CELL_METRES = 32
MAX_CHUNK = 1 << 20
MAX_EXTENT_METRES = CELL_METRES * ((1 << 20) - 64)
MAX_RELIEF_METRES = 32_000
"""Heights further than this from the usual height are treated as this far."""
BLOCK_BYTES = 512 << 20
"""What the voxels of a block and its first ring of cells may take."""
VOXEL_BYTES = 190
"""The cost of an occupied half-metre voxel. Each occupied cubic metre costs four more."""

CELL_BITS = METRE_BITS + 5
_MAX_BLOCK_CELLS = 32
_PIECE = 1 << 18
_LEAST_SLACK = 2
_NO_TICKS = (2**62, 2**62, -1, -1)
# A sort key is the cell's x and y in 21 bits each, then the point's place in its chunk.
_AXIS_BITS, _INDEX_BITS = 21, 20
_AXIS_MASK, _MIDDLE = (1 << _AXIS_BITS) - 1, 1 << (_AXIS_BITS - 1)
TAG_BITS = 8
# One occupied cubic metre in this many is remembered, to estimate a block's memory.
_VOXEL_SAMPLING = 64
_SCRAMBLE = 0x1E3779B97F4A7C15
# A sampled voxel's place in its cell is x, y and z in half metres: 6, 6 and 8 bits.
_HALF_METRE_BITS = 1 << 14 | 1 << 8 | 1


def point_column(folder: Path | None = None) -> Column:
    return Column((np.int32, 4), folder)


@dataclass(frozen=True)
class Piece:
    cloud: Cloud
    runs: list[list[int]]
    """Where these points' rows are, in the point column and in any column beside it."""


@dataclass(eq=False)
class Chunk:
    """The usable points of one `BlockGrid.add`, in stored order: cell by cell, then any copies."""

    runs: list[list[int]]
    cells: NDArray[np.int64]
    counts: NDArray[np.int64]
    copies: Chunk | None = None
    """Points that another tile holds too. No block has them."""

    @property
    def originals(self) -> list[list[int]]:
        """Like `runs`, without the copies."""
        return [[self.runs[0][0], int(self.counts.sum())]]


def runs_of(chunks: Iterable[Chunk]) -> NDArray[np.int64]:
    """Rows of cell, first row and count, for all but the copies."""
    parts = [[c.cells, c.runs[0][0] + np.cumsum(c.counts) - c.counts, c.counts] for c in chunks]
    return np.concatenate([np.empty((3, 0), np.int64), *parts], axis=1)


class BlockGrid:
    """One cloud's points in `points`, a column that other grids may share."""

    def __init__(self, points: Column) -> None:
        self.points = points
        self._lock = threading.Lock()
        self._origin: NDArray[np.float64] | None = None
        self.chunks: list[Chunk] = []
        self.copy_reach = 0
        """How many ticks a copy may lie from its original."""
        self._focus: NDArray[np.int64] | None = None
        self._sampled_voxels: list[NDArray[np.int64]] = []

    def add(self, xyz: NDArray[np.float64], tags: NDArray[np.uint8], usable: NDArray) -> Chunk:
        """Store the usable ones among at most `MAX_CHUNK` points in metres, from any thread."""
        with self._lock:
            if self._origin is None and (rows := np.flatnonzero(usable)).size:
                usual = np.median(xyz[rows[:: 1 + len(rows) // 999]], axis=0)
                self._origin = np.floor(usual / CELL_METRES) * CELL_METRES
        origin = np.zeros(3) if self._origin is None else self._origin
        unsorted, keys = np.empty((len(xyz), 4), np.int32), np.empty(len(xyz), np.int64)
        sampled = np.empty(len(xyz), np.int64)
        n_usable, n_sampled = _to_ticks(xyz, tags, usable, origin, unsorted, keys, sampled)
        if n_usable < 0:
            raise InputError(
                f"coordinates must be finite and within {MAX_EXTENT_METRES // 1000:,} km of "
                "each other; check the units"
            )
        keys = keys[:n_usable]
        keys.sort()
        stored = np.empty((n_usable, 4), np.int32)
        starts = _arrange(keys, unsorted, stored)
        runs = [[self.points.append(stored), n_usable]]
        chunk = Chunk(runs, keys[starts] >> _INDEX_BITS, np.diff(starts, append=n_usable))
        self.chunks.append(chunk)
        self._sampled_voxels.append(np.unique(sampled[:n_sampled]))
        return chunk

    @cached_property
    def n_points(self) -> int:
        return int(self._runs[2].sum())

    def places(self, chunk: Chunk) -> NDArray[np.int32]:
        """For each stored point of a chunk, its place among the points that were given."""
        return self.points.read(chunk.runs)[:, 3] >> TAG_BITS

    @cached_property
    def _runs(self) -> NDArray[np.int64]:
        """Rows of cell, first row and count, sorted by cell. Add no points after using it."""
        runs = runs_of(self.chunks)
        return np.ascontiguousarray(runs[:, np.argsort(runs[0], kind="stable")])

    @cached_property
    def _voxel_cells(self) -> NDArray[np.int64]:
        """The sampled voxels' cells, sorted, once for each `VOXEL_BYTES` that they cost."""
        halves = np.unique(np.concatenate(self._sampled_voxels))
        metres = np.unique(halves & ~_HALF_METRE_BITS)
        return np.sort(np.concatenate([halves, metres.repeat(4)])) >> _INDEX_BITS

    def focus_on(self, chunks: Sequence[Chunk]) -> None:
        """Results are wanted only in these chunks' cells. The other points are their halo."""
        self._focus = np.unique(runs_of([*chunks, *(c.copies for c in chunks if c.copies)])[0])

    def cells(self, margin_metres: int = 0) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The occupied cells within a margin of the focus, (n, 2), and the points in each."""
        keys, firsts = np.unique(self._runs[0], return_index=True)
        cells, counts = unpack(keys), np.add.reduceat(self._runs[2], firsts)
        if self._focus is None:
            return cells, counts
        wanted = np.isin(keys, _grown(self._focus, margin_metres // CELL_METRES))
        return cells[wanted], counts[wanted]

    def corner(self, cell: NDArray[np.int64]) -> NDArray[np.float64]:
        """The world x and y, in metres, of a cell's lower corner."""
        assert self._origin is not None
        return self._origin[:2] + (cell - _MIDDLE) * CELL_METRES

    def in_ticks(self, xy: NDArray[np.float64]) -> NDArray[np.int64]:
        """Positions in metres as the stored points have them, before those wrap around."""
        assert self._origin is not None
        return np.rint((xy - self._origin[:2]) / TICK).astype(np.int64)

    @property
    def zero_height(self) -> float:
        """The world z, in metres, of the ticks' zero. Like the corners, a multiple of a cell."""
        assert self._origin is not None
        return float(self._origin[2])

    def cell_at(self, xy: NDArray[np.float64]) -> NDArray[np.int64]:
        return ((xy - self.corner(np.zeros(2, np.int64))) // CELL_METRES).astype(np.int64)

    def bulk_bounds(self, chunks: Sequence[Chunk] | None = None) -> Bounds:
        """The lowest x and y, then the highest, in metres and without copies or far strays."""
        keys, starts, counts = runs_of(self.chunks if chunks is None else chunks)
        if not len(keys):
            return (np.nan,) * 4
        cells = unpack(keys)
        if np.ptp(cells, axis=0).max() > _LEAST_SLACK:
            low, high = np.quantile(cells, [0.005, 0.995], 0, method="inverted_cdf", weights=counts)
            slack = (high - low).max() // 2 + _LEAST_SLACK
            bulk = ((cells >= low - slack) & (cells <= high + slack)).all(axis=1)
            cells, starts, counts = cells[bulk], starts[bulk], counts[bulk]
        first, last = cells.min(axis=0), cells.max(axis=0)
        edge, ticks = ((cells == first) | (cells == last)).any(axis=1), np.array(_NO_TICKS)
        for runs in batched_runs(starts[edge], counts[edge]):
            _widen(self.points.read(runs), (first - _MIDDLE) << CELL_BITS, ticks)
        west, south, east, north = (self.corner(first) + ticks.reshape(2, 2) * TICK).ravel()
        return float(west), float(south), float(east), float(north)

    def runs_within(self, low: NDArray[np.int64], high: NDArray[np.int64]) -> NDArray[np.int64]:
        firsts, lasts = _spans(self._runs[0], low, high)
        return np.concatenate([self._runs[:, a:b] for a, b in zip(firsts, lasts, strict=True)], 1)

    def bytes_within(self, low: NDArray[np.int64], high: NDArray[np.int64]) -> int:
        """About how much memory the voxels of these cells need."""
        firsts, lasts = _spans(self._voxel_cells, low, high)
        return int((lasts - firsts).sum()) * _VOXEL_SAMPLING * VOXEL_BYTES

    def plan(
        self, block_bytes: int = BLOCK_BYTES, margin_metres: int = 0
    ) -> list[NDArray[np.int64]]:
        """Rectangles (lowest cell, highest cell) that hold each of `cells` once."""
        cells, counts = self.cells(margin_metres)
        pending, planned = [np.arange(len(cells))] if len(cells) else [], []
        while pending:
            members = pending.pop()
            low, high = cells[members].min(axis=0), cells[members].max(axis=0)
            axis = int(np.argmax(high - low))
            along, side = cells[members, axis], high[axis] - low[axis] + 1
            # Rasters cover a whole block, so they must not dwarf its points.
            too_empty = np.prod(high - low + 1) > 64 + counts[members].sum()
            if side > _MAX_BLOCK_CELLS or too_empty:
                cut = low[axis] + side // 2
            elif side > 1 and (cost := self.bytes_within(low - 1, high + 1)) > block_bytes:
                n_parts = -(-cost // block_bytes)
                cut = low[axis] + max(1, side * (n_parts // 2) // n_parts)
            else:
                planned.append(np.stack([low, high]))
                continue
            pending += [members[along >= cut], members[along < cut]]
        return planned

    def map[Result](
        self,
        operation: Callable[[Block], Result],
        halo_metres: int,
        workers: Workers,
        block_bytes: int = BLOCK_BYTES,
        margin_metres: int = 0,
    ) -> Iterator[Result]:
        """Run an operation on every block. The margin is the halo of whatever reads its results.

        Two blocks are in hand at once, whatever the number of cores: that bounds memory, and one
        block's parallel steps fill the cores during the other's serial ones.
        """
        cells, _ = self.cells(margin_metres)
        blocks = (
            Block(self, low, high, halo_metres, cells[((cells >= low) & (cells <= high)).all(1)])
            for low, high in self.plan(block_bytes, margin_metres)
        )
        return ahead(operation, blocks, min(2, workers.count))


class Block:
    """The cells from `low` to `high`, or its `own` among them, and a halo. Its clouds share one
    local origin."""

    def __init__(
        self,
        grid: BlockGrid,
        low: NDArray[np.int64],
        high: NDArray[np.int64],
        halo_metres: int,
        own: NDArray[np.int64] | None = None,
    ) -> None:
        self._grid, self._low, self._high = grid, low, high
        n_rings = -(-halo_metres // CELL_METRES)
        runs = grid.runs_within(low - n_rings, high + n_rings)
        keys, self._starts, self._counts = runs[:, np.argsort(runs[1])]
        cells = unpack(keys)
        self._distances = CELL_METRES * np.maximum(low - cells, cells - high).max(axis=1).clip(0)
        if own is not None:
            self._distances = CELL_METRES * _distances(cells, own)
        self._first_cell = cells.min(axis=0)
        width, depth = ((cells.max(axis=0) - self._first_cell + 1) << CELL_BITS).tolist()
        self.extent = (width, depth)
        """Every x and y is below this, in ticks."""

    @property
    def corner(self) -> NDArray[np.float64]:
        """The world x and y, in metres, of the local origin."""
        return self._grid.corner(self._first_cell)

    def in_metres(self, cloud: Cloud) -> NDArray[np.float64]:
        return cloud[:, :3] * TICK + [*self.corner, self._grid.zero_height]

    def count(self, within: int = 0) -> int:
        return int(self._counts[self._distances <= within].sum())

    def n_bytes(self) -> int:
        return self._grid.bytes_within(self._low - 1, self._high + 1)

    def pieces(self, within: int = 0, beyond: int = -1) -> Iterator[Piece]:
        """The block's own points, or those in the cells that lie up to `within` metres around it
        and more than `beyond`. Both are multiples of `CELL_METRES`."""
        chosen = (self._distances > beyond) & (self._distances <= within)
        shift = ((self._first_cell - _MIDDLE) << CELL_BITS).tolist()
        for runs in batched_runs(self._starts[chosen], self._counts[chosen]):
            cloud = self._grid.points.read(runs)
            _shift(cloud, *shift)
            yield Piece(cloud, runs)


def unpack(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.stack([keys >> _AXIS_BITS, keys & _AXIS_MASK], axis=1)


def _grown(keys: NDArray[np.int64], n_rings: int) -> NDArray[np.int64]:
    steps = np.arange(-n_rings, n_rings + 1)
    return (keys[:, None, None] + (steps[:, None] << _AXIS_BITS) + steps).ravel()


@kernel
def _distances(cells: NDArray[np.int64], own: NDArray[np.int64]) -> NDArray[np.int64]:
    """In rings, from each cell to the nearest of `own`."""
    nearest = np.full(len(cells), _AXIS_MASK)
    for i in range(len(cells)):
        for k in range(len(own)):
            apart = max(abs(cells[i, 0] - own[k, 0]), abs(cells[i, 1] - own[k, 1]))
            nearest[i] = min(nearest[i], apart)
    return nearest


def _spans(keys: NDArray, low: NDArray, high: NDArray) -> tuple[NDArray, NDArray]:
    """Where each column of a rectangle of cells starts and stops among sorted cell keys."""
    columns = np.arange(low[0], high[0] + 1) << _AXIS_BITS
    return keys.searchsorted(columns + low[1]), keys.searchsorted(columns + high[1] + 1)


def batched_runs(starts: NDArray, counts: NDArray) -> Iterator[list[list[int]]]:
    """Join runs that touch, and deal them into batches of at most `_PIECE` rows."""
    firsts = np.flatnonzero(np.diff(starts, prepend=-1) != np.r_[0, counts[:-1]][: len(starts)])
    batch, room = [], _PIECE
    joined = np.add.reduceat(counts, firsts)
    for start, count in zip(starts[firsts].tolist(), joined.tolist(), strict=True):
        while count:
            taken = min(count, room)
            batch.append([start, taken])
            start, count, room = start + taken, count - taken, room - taken
            if not room:
                yield batch
                batch, room = [], _PIECE
    if batch:
        yield batch


@kernel
def _to_ticks(
    xyz: NDArray[np.float64],
    tags: NDArray[np.uint8],
    usable: NDArray[np.bool_],
    origin: NDArray[np.float64],
    cloud: Cloud,
    keys: NDArray[np.int64],
    sampled: NDArray[np.int64],
) -> tuple[int, int]:
    """Fill the three outputs and count their rows; the first count is -1 past the limits."""
    n_usable = n_sampled = 0
    for i in range(len(xyz)):
        if not usable[i]:
            continue
        east, north, up = xyz[i, 0] - origin[0], xyz[i, 1] - origin[1], xyz[i, 2] - origin[2]
        if not (
            abs(east) < MAX_EXTENT_METRES and abs(north) < MAX_EXTENT_METRES and abs(up) < np.inf
        ):
            return -1, 0
        x, y = np.int64(np.rint(east / TICK)), np.int64(np.rint(north / TICK))
        z = np.int64(np.rint(min(max(up, -MAX_RELIEF_METRES), MAX_RELIEF_METRES) * TICKS_PER_METRE))
        # x and y may wrap around in 32 bits; subtracting a block's origin unwraps them.
        cloud[i, 0], cloud[i, 1], cloud[i, 2], cloud[i, 3] = x, y, z, i << TAG_BITS | tags[i]
        cell = ((x >> CELL_BITS) + _MIDDLE) << _AXIS_BITS | (y >> CELL_BITS) + _MIDDLE
        keys[n_usable] = cell << _INDEX_BITS | i
        n_usable += 1
        half = METRE_BITS - 1
        within = (x >> half & 63) << 14 | (y >> half & 63) << 8 | z >> half & 255
        sampled[n_sampled] = voxel = cell << _INDEX_BITS | within
        n_sampled += ((voxel & ~_HALF_METRE_BITS) * _SCRAMBLE >> 57) % _VOXEL_SAMPLING == 0
    return n_usable, n_sampled


@kernel
def _arrange(keys: NDArray[np.int64], unsorted: Cloud, stored: Cloud) -> NDArray[np.int64]:
    """Copy points into the order of their sorted keys, and return where each cell starts."""
    starts, n_cells, previous = np.empty(len(keys), np.int64), 0, -1
    for i in range(len(keys)):
        for k in range(4):
            stored[i, k] = unsorted[keys[i] & (MAX_CHUNK - 1), k]
        if keys[i] >> _INDEX_BITS != previous:
            previous, starts[n_cells] = keys[i] >> _INDEX_BITS, i
            n_cells += 1
    return starts[:n_cells]


@kernel
def _widen(cloud: Cloud, corner: NDArray[np.int64], bounds: NDArray[np.int64]) -> None:
    """To hold the points, counted from a corner below them all."""
    for i in range(len(cloud)):
        east, north = (cloud[i, 0] - corner[0]) & 0xFFFFFFFF, (cloud[i, 1] - corner[1]) & 0xFFFFFFFF
        bounds[0], bounds[1] = min(bounds[0], east), min(bounds[1], north)
        bounds[2], bounds[3] = max(bounds[2], east), max(bounds[3], north)


@kernel
def _shift(cloud: Cloud, x: int, y: int) -> None:
    for i in range(len(cloud)):
        cloud[i, 0] -= x
        cloud[i, 1] -= y
