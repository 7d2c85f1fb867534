"""Where a tile's points really lie, for when its header cannot be trusted to say."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.errors import InputError
from terrasigma.geometry.ticks import TICK, scrambled
from terrasigma.io.las import Points
from terrasigma.lidar.blocks import CELL_METRES, MAX_EXTENT_METRES
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.footprints import Boxes, in_cells
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.reading import read_tiles
from terrasigma.lidar.sources import Measured, from_records

_SAMPLE_POINTS = 2048
_BOX_CELLS = 8
_BINS = 16


@dataclass(frozen=True, eq=False)
class Scan:
    footprint: Boxes
    lots: NDArray[np.int64]
    """The lowest hashes of its positions: another tile's copies of them have the same."""
    xyz: NDArray[np.float64]
    """Where those are, in metres."""

    @cached_property
    def bulk(self) -> NDArray[np.float64]:
        return np.quantile(self.xyz[:, :2], [0.005, 0.995], axis=0).ravel()

    def shares_points_with(self, other: Scan) -> bool:
        at = other.lots.searchsorted(self.lots).clip(max=len(other.lots) - 1)
        return bool((other.lots[at] == self.lots).any())

    def cover(self, other: Scan) -> tuple[float, float]:
        """The share of each one's points that lie on ground where the other has some."""
        side = max(np.ptp(s.bulk.reshape(2, 2), axis=0).max() for s in (self, other)) / _BINS
        own, others = ((s.xyz[:, :2] // max(side, TICK)) @ [1 << 26, 1] for s in (self, other))
        return float(np.isin(own, np.unique(others)).mean()), float(
            np.isin(others, np.unique(own)).mean()
        )


def scan_tiles(bench: Bench, members: Sequence[Member]) -> dict[str, Scan]:
    unbounded = [replace(member, footprint=None) for member in members]
    read = read_tiles(unbounded, from_records, _scan_part, bench)
    return {name: _joined(parts) for name, parts in read.by_tile().items()}


def _scan_part(member: Member, first_row: int, points: Points, measured: Measured) -> Scan:
    xyz = measured.xyz[measured.usable]
    if len(xyz) and np.ptp(xyz[:, :2], axis=0).max() > MAX_EXTENT_METRES:
        raise InputError(f"its points lie over {MAX_EXTENT_METRES // 1000:,} km apart")
    cells = np.ascontiguousarray(in_cells(xyz[:, :2]))
    cells = cells[np.diff(cells, axis=0, prepend=cells[:1] - 1).any(axis=1)]
    # A point on a cell's edge may be rounded into the next.
    corners = xyz[:, :2][(np.abs((xyz[:, :2] + 1) % CELL_METRES - 1) <= TICK).any(axis=1)]
    boxes = np.vstack([np.tile(cells, 2), in_cells(np.hstack([corners - TICK, corners + TICK]))])
    return _joined([Scan(boxes, _lots(xyz), xyz)])


def _joined(parts: Sequence[Scan]) -> Scan:
    empty = Scan(np.empty((0, 4), np.int64), np.empty(0, np.int64), np.empty((0, 3)))
    boxes, lots, xyz = (
        np.concatenate([getattr(scan, field.name) for scan in (empty, *parts)])
        for field in fields(Scan)
    )
    if not len(lots):
        return empty
    lowest = np.argpartition(lots, min(_SAMPLE_POINTS, len(lots)) - 1)[:_SAMPLE_POINTS]
    lowest = lowest[lots[lowest].argsort()]
    squares = (boxes[:, :2] // _BOX_CELLS) @ [1 << 32, 1]
    order = squares.argsort()
    starts = np.unique(squares[order], return_index=True)[1]
    ends = (
        np.minimum.reduceat(boxes[order, :2], starts),
        np.maximum.reduceat(boxes[order, 2:], starts),
    )
    return Scan(np.hstack(ends), lots[lowest], xyz[lowest])


@kernel
def _lots(xyz: NDArray[np.float64]) -> NDArray[np.int64]:
    lots = np.empty(len(xyz), np.int64)
    for i in range(len(xyz)):
        x, y, z = np.rint(xyz[i, 0] / TICK), np.rint(xyz[i, 1] / TICK), np.rint(xyz[i, 2] / TICK)
        lots[i] = scrambled(x, y, z)
    return lots
