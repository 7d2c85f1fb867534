"""Points that two tiles both hold, as in their buffers.

Each belongs to the tile that it lies deepest in. The other tiles' copies are set aside, so that no
block sees the survey at twice its density, and they get the original's results afterwards. Tiles
that round to different lattices hold a point at slightly different positions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline, kernel
from terrasigma.geometry.ticks import TICK, Cloud, scrambled
from terrasigma.io.scratch import Column
from terrasigma.io.units import Lattice
from terrasigma.lidar.blocks import CELL_BITS, TAG_BITS, BlockGrid, Chunk, runs_of
from terrasigma.lidar.deliveries.footprints import grown, meet

FURTHEST_METRES = 0.1
"""No copy lies further than this from its original, along any axis."""

_BATCH = 1 << 19
_TAG_MASK = (1 << TAG_BITS) - 1
_LATTICE, _STEP = 4, 5

Table = NDArray[np.int32]
Ticks = int | np.integer


@dataclass(frozen=True, eq=False)
class Holder:
    """A tile's part of a grid."""

    chunks: Sequence[Chunk]
    extent: NDArray[np.float64]
    """Of the whole tile, in metres."""
    lattice: Lattice


def set_aside(grid: BlockGrid, tiles: Sequence[Holder], columns: Sequence[Column] = ()) -> None:
    """A tie goes to the earlier tile. `columns` are those that already run beside the points."""
    extents = np.array([tile.extent for tile in tiles])
    tiles = [t for t in tiles if t.chunks and meet(extents, grown(t.extent, TICK)).sum() > 1]
    if not tiles:
        return
    own_runs = [runs_of(tile.chunks) for tile in tiles]
    owners = np.repeat(np.arange(len(tiles)), [runs.shape[1] for runs in own_runs])
    table = np.vstack([np.hstack(own_runs), owners])
    pairs = np.unique(table[[0, 3]], axis=1)
    shared = pairs[0, 1:][pairs[0, 1:] == pairs[0, :-1]]
    lattices = {tile.lattice: k for k, tile in enumerate(tiles)}
    steps = np.ceil([min(t.lattice.step_metres, FURTHEST_METRES - TICK) / TICK for t in tiles])
    boxes = grid.in_ticks(np.array([tile.extent for tile in tiles]).reshape(-1, 2)).reshape(-1, 4)
    facts = np.column_stack([boxes, [lattices[t.lattice] for t in tiles], steps]).astype(np.int64)
    grid.copy_reach = int(steps.max() + 1) * (len(lattices) > 1)

    is_copy = np.zeros(grid.points.n_rows, bool)
    for _, starts, counts, tile in _by_cell(table[:, np.isin(table[0], shared)]):
        cloud, tile = grid.points.read(_listed(starts, counts)), tile.repeat(counts)
        around = cloud, tile, facts, grid.copy_reach, *_buckets(cloud, tile, grid.copy_reach)
        # Twice, so that what a copy gives way to is certain to stay.
        yielding = _yielding(*around, np.ones(len(cloud), bool), np.zeros(len(cloud), bool))
        rows = np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(len(cloud))
        is_copy[rows] = _yielding(*around, yielding, yielding)
    for chunk in (chunk for tile in tiles for chunk in tile.chunks):
        [[start, count]] = chunk.runs
        if (own := is_copy[start : start + count]).any():
            _move_to_end(chunk, own, [grid.points, *columns])


def share(
    grid: BlockGrid, columns: Sequence[Column], codes: Column | None = None, fill: int = 0
) -> None:
    """Give each copy its original's values; or `fill`, if their `codes` differ."""
    copied = runs_of(chunk.copies for chunk in grid.chunks if chunk.copies)
    if not copied.size:
        return
    originals = runs_of(grid.chunks)
    originals = originals[:, np.isin(originals[0], copied[0])]
    kinds = np.repeat([0, 1], [originals.shape[1], copied.shape[1]])
    for _, starts, counts, kind in _by_cell(np.vstack([np.hstack([originals, copied]), kinds])):
        runs, is_copy = _listed(starts, counts), kind.repeat(counts) == 1
        cloud = grid.points.read(runs)
        own = codes.read(runs).astype(np.int64) if codes else np.zeros(len(cloud), np.int64)
        around = grid.copy_reach, *_buckets(cloud, np.where(is_copy, -1, own), grid.copy_reach)
        nearest = _nearest(cloud, own, np.flatnonzero(is_copy), *around)
        for column in columns:
            values = column.read(runs).take(nearest, axis=0)
            values[own[nearest] != own[is_copy]] = fill
            column.write(_listed(starts[kind == 1], counts[kind == 1]), values)


def _by_cell(table: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    """Batches of runs that part no cell. Within a cell they keep their order."""
    table = table[:, np.argsort(table[0], kind="stable")]
    before = table[2].cumsum() - table[2]
    batch = before[table[0].searchsorted(table[0])] // _BATCH
    if table.size:
        yield from np.split(table, np.flatnonzero(np.diff(batch)) + 1, axis=1)


def _listed(starts: NDArray[np.int64], counts: NDArray[np.int64]) -> list[list[int]]:
    return np.column_stack([starts, counts]).tolist()


def _move_to_end(chunk: Chunk, is_copy: NDArray[np.bool_], columns: Sequence[Column]) -> None:
    order = np.concatenate([np.flatnonzero(~is_copy), np.flatnonzero(is_copy)])
    for column in columns:
        column.write(chunk.runs, column.read(chunk.runs).take(order, axis=0))
    copied = np.add.reduceat(is_copy, chunk.counts.cumsum() - chunk.counts, dtype=np.int64)
    kept = chunk.counts - copied
    run = [chunk.runs[0][0] + int(kept.sum()), int(copied.sum())]
    chunk.copies = Chunk([run], chunk.cells[copied > 0], copied[copied > 0])
    chunk.cells, chunk.counts = chunk.cells[kept > 0], kept[kept > 0]


@inline
def _slot(cloud: Cloud, i: int, corner: int, reach: int, n_slots: int) -> int:
    """Of the bucket at one of the eight corners of a point's reach; or -1 if an earlier corner
    has the same. Corner 8 is the point itself."""
    side, keys = 4 * reach + 1, (0, 0, 0)
    for axis in range(3):
        at, is_high = int(cloud[i, axis]), corner >> axis & 1
        key = (at + (0 if corner == 8 else reach if is_high else -reach)) // side
        if is_high and key == (at - reach) // side:
            return -1
        keys = keys[1], keys[2], key
    return scrambled(keys[0], keys[1], keys[2]) >> 32 & n_slots - 1  # type: ignore[return-value]


@inline
def _apart(cloud: Cloud, i: int, k: int) -> Ticks:
    """In ticks, along the furthest axis. Points of other cells or returns are never alike."""
    if (cloud[i, 3] ^ cloud[k, 3]) & _TAG_MASK:
        return 1 << CELL_BITS
    if ((cloud[i, 0] ^ cloud[k, 0]) | (cloud[i, 1] ^ cloud[k, 1])) >> CELL_BITS:
        return 1 << CELL_BITS
    across = max(abs(cloud[i, 0] - cloud[k, 0]), abs(cloud[i, 1] - cloud[k, 1]))
    return max(across, abs(cloud[i, 2] - cloud[k, 2]))


@inline
def _is_deeper(cloud: Cloud, i: int, facts: NDArray[np.int64], tile: int, other: int) -> bool:
    """Depth is summed over x and y, so that tiles in a row part midway even at its outer edge."""
    lead = np.int64(0)
    for axis in range(2):
        for k, sign in ((tile, 1), (other, -1)):
            low, high = facts[k, axis], facts[k, axis + 2]
            lead += sign * min(np.int32(cloud[i, axis] - low), np.int32(high - cloud[i, axis]))
    return bool(lead > 0 or (lead == 0 and tile < other))


@kernel
def _buckets(cloud: Cloud, kinds: NDArray[np.int64], reach: int) -> tuple[Table, Table]:
    """A hash table's first points, and each point's next. It leaves out negative `kinds`, and
    holds equal points of one kind once."""
    n_slots = 2
    while n_slots < 2 * len(cloud):
        n_slots *= 2
    firsts, nexts = np.full(n_slots, -1, np.int32), np.full(len(cloud), -1, np.int32)
    for i in range(len(cloud)):
        if kinds[i] < 0:
            continue
        slot = _slot(cloud, i, 8, reach, n_slots)
        k = firsts[slot]
        while k >= 0 and (kinds[k] != kinds[i] or _apart(cloud, i, k)):
            k = nexts[k]
        if k < 0:
            firsts[slot], nexts[i] = i, firsts[slot]
    return firsts, nexts


@kernel
def _yielding(
    cloud: Cloud,
    tiles: NDArray[np.int64],
    facts: NDArray[np.int64],
    reach: int,
    firsts: Table,
    nexts: Table,
    is_asked: NDArray[np.bool_],
    is_barred: NDArray[np.bool_],
) -> NDArray[np.bool_]:
    """Whether another tile has the point too, and both positions lie deeper in that tile."""
    found = np.zeros(len(cloud), np.bool_)
    for i in range(len(cloud)):
        for corner in range((8 if reach else 1) * is_asked[i]):
            slot = _slot(cloud, i, corner, reach, len(firsts))
            k = firsts[slot] if slot >= 0 else -1
            while k >= 0 and not found[i]:
                own, other = tiles[i], tiles[k]
                allowed = (facts[own, _STEP] + facts[other, _STEP]) // 2 + 1
                allowed *= facts[own, _LATTICE] != facts[other, _LATTICE]
                if other != own and not is_barred[k] and _apart(cloud, i, k) <= allowed:
                    found[i] = _is_deeper(cloud, i, facts, other, own)
                    found[i] &= _is_deeper(cloud, k, facts, other, own)
                k = nexts[k]
    return found


@kernel
def _nearest(
    cloud: Cloud,
    codes: NDArray[np.int64],
    rows: NDArray[np.int64],
    reach: int,
    firsts: Table,
    nexts: Table,
) -> NDArray[np.int64]:
    """For each of `rows`, a point of the table. Ties do not depend on the order of the points."""
    nearest = rows.copy()
    for n in range(len(rows)):
        i = rows[n]
        best = 1 << 62
        for corner in range(8 if reach else 1):
            slot = _slot(cloud, i, corner, reach, len(firsts))
            k = firsts[slot] if slot >= 0 else -1
            while k >= 0:
                rank = int(_apart(cloud, i, k)) * 2 + (codes[k] != codes[i])
                for axis in range(3):
                    rank = rank << 10 | (cloud[k, axis] - cloud[i, axis]) & 1023
                if rank < best:
                    best, nearest[n] = rank, k
                k = nexts[k]
    return nearest
