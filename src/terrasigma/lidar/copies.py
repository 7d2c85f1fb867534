"""Points that two tiles both hold, as in their buffers.

Each belongs to the tile that it lies deepest in. The other tiles' copies are set aside, so that no
block sees the survey at twice its density, and they get the original's results afterwards.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.geometry.ticks import TICK, Cloud, scrambled
from terrasigma.io.scratch import Column
from terrasigma.lidar.blocks import TAG_BITS, BlockGrid, Chunk, runs_of
from terrasigma.lidar.deliveries.footprints import grown, meet

_BATCH = 1 << 19
_TAG_MASK = (1 << TAG_BITS) - 1


def set_aside(
    grid: BlockGrid,
    tiles: Sequence[Sequence[Chunk]],
    extents: NDArray[np.float64],
    columns: Sequence[Column] = (),
) -> None:
    """`extents` are the tiles' boxes in metres; a tie goes to the earlier tile. `columns` are
    those that already run beside the points."""
    overlapping = [k for k, box in enumerate(extents) if meet(extents, grown(box, TICK)).sum() > 1]
    if not overlapping:
        return
    own_runs = [runs_of(tiles[k]) for k in overlapping]
    owners = np.repeat(np.arange(len(own_runs)), [runs.shape[1] for runs in own_runs])
    table = np.vstack([np.hstack(own_runs), owners])
    pairs = np.unique(table[[0, 3]], axis=1)
    shared = pairs[0, 1:][pairs[0, 1:] == pairs[0, :-1]]
    boxes = grid.in_ticks(extents[overlapping].reshape(-1, 2)).reshape(-1, 4)
    is_copy = np.zeros(grid.points.n_rows, bool)
    for _, starts, counts, tile in _by_cell(table[:, np.isin(table[0], shared)]):
        cloud, tile = grid.points.read(_listed(starts, counts)), tile.repeat(counts)
        leaders = _leaders(cloud, cloud[:, 3] & _TAG_MASK, _depths(cloud, tile, boxes))
        rows = np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(len(cloud))
        is_copy[rows[tile[leaders] != tile]] = True
    for chunk in (chunk for k in overlapping for chunk in tiles[k]):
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
        marks = cloud[:, 3] & _TAG_MASK
        if codes:
            marks |= codes.read(runs).astype(np.int32) << TAG_BITS
        leaders = _leaders(cloud, marks, (~is_copy).astype(np.int64))[is_copy]
        for column in columns:
            values = column.read(runs).take(leaders, axis=0)
            values[is_copy[leaders]] = fill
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


@kernel
def _depths(cloud: Cloud, tiles: NDArray[np.int64], boxes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Summed over x and y, so that tiles in a row part midway even along its outer edge."""
    depths = np.zeros(len(cloud), np.int64)
    for i in range(len(cloud)):
        for axis in range(2):
            low, high = boxes[tiles[i], axis], boxes[tiles[i], axis + 2]
            depths[i] += min(np.int32(cloud[i, axis] - low), np.int32(high - cloud[i, axis]))
    return depths


@kernel
def _leaders(
    cloud: Cloud, marks: NDArray[np.int32], claims: NDArray[np.int64]
) -> NDArray[np.int32]:
    """For each point, the first with the highest claim among those of its position and mark."""
    bits = 1
    while 1 << bits < 2 * len(cloud):
        bits += 1
    table, slots = np.full(1 << bits, -1, np.int32), np.empty(len(cloud), np.int32)
    for i in range(len(cloud)):
        x, y, z = cloud[i, 0], cloud[i, 1], cloud[i, 2]
        slot = scrambled(x, y, z) >> (64 - bits) & len(table) - 1
        k = table[slot]
        while k >= 0 and (cloud[k, 0], cloud[k, 1], cloud[k, 2], marks[k]) != (x, y, z, marks[i]):
            slot = slot + 1 & len(table) - 1
            k = table[slot]
        if k < 0 or claims[i] > claims[k]:
            table[slot] = i
        slots[i] = slot
    return table[slots]
