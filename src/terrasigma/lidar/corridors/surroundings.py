"""The second reading: all the points in a strip of land, from however many tiles."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.geometry.ticks import TICK, Cloud
from terrasigma.io.las import Points
from terrasigma.io.scratch import Column
from terrasigma.io.units import Units
from terrasigma.lidar import copies
from terrasigma.lidar.blocks import CELL_METRES, TAG_BITS, Block, BlockGrid, Chunk, point_column
from terrasigma.lidar.corridors.arcs import Rows
from terrasigma.lidar.corridors.catenary import Catenary, Floats
from terrasigma.lidar.corridors.legend import Legend, doubt_field, unpacked
from terrasigma.lidar.corridors.spans import Axis
from terrasigma.lidar.deliveries import reading
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.footprints import hull, in_boxes
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.sources import Measured
from terrasigma.lidar.staging import Parcel, Staged

Local = NDArray[np.float32]
"""Rows as from `Axis.local`."""

_PATH_METRES, _COVER_METRES = 2.0, 2.0
_CELL_WEIGHTS = np.array([1 << 40, 1 << 20, 1])


@dataclass(frozen=True, eq=False)
class Strip:
    axis: Axis
    past_ends: float
    half_width: float

    @cached_property
    def box(self) -> Floats:
        along = [-self.past_ends, self.axis.length + self.past_ends]
        corners = [[a, side * self.half_width, 0] for a in along for side in (-1, 1)]
        return hull(np.tile(self.axis.world(np.transpose(corners))[:, :2], 2))

    def holds(self, local: NDArray, slack: float = 0) -> NDArray[np.bool_]:
        half_length = self.axis.length / 2
        is_along = np.abs(local[0] - half_length) <= half_length + self.past_ends + slack
        return is_along & (np.abs(local[1]) <= self.half_width + slack)


@dataclass(frozen=True, eq=False)
class Surroundings:
    axis: Axis
    local: Local
    codes: NDArray[np.uint8]
    kinds: NDArray[np.uint8]
    doubts: NDArray[np.float32]
    stored: NDArray[np.int64]
    """Each point's row in the store."""

    @cached_property
    def density(self) -> float:
        """Points to a square metre, were the survey to fill their box."""
        return self.local.shape[1] / max(float(np.ptp(self.local[:2], axis=1).prod()), 1)

    def xyz(self, rows: Rows) -> Floats:
        return self.axis.world(self.local[:, rows])

    def count_near(self, rows: Rows, others: Rows) -> NDArray[np.intp]:
        """For each of `rows`, the `others` in its cubic metre and the 26 round it."""
        own, filled = (
            _CELL_WEIGHTS @ (self.local[:, each] // 1).astype(np.int64) for each in (rows, others)
        )
        filled.sort()
        cells, cell_of = np.unique(own, return_inverse=True)
        # The three cells of an upright column have consecutive keys.
        columns = (_CELL_WEIGHTS[:2] @ (np.indices((3, 3)).reshape(2, -1) - 1))[:, None] + cells
        counts = filled.searchsorted(columns + 2) - filled.searchsorted(columns - 1)
        return counts.sum(axis=0)[cell_of]

    def covers(self, xyz: Floats) -> bool:
        """Whether any point lies near a place, on the plan."""
        offsets = self.local[:2] - self.axis.local(xyz)[:2].astype(np.float32)
        return bool((np.abs(offsets) < _COVER_METRES).all(axis=0).any())

    def path(self, curve: Catenary) -> Local:
        return self.axis.local(curve.at(curve.stations(_PATH_METRES))).astype(np.float32)


class Store(ExitStack):
    """The points of some tiles, as far as they lie in or near some strips."""

    def __init__(
        self, members: Sequence[Member], strips: Sequence[Strip], legend: Legend, bench: Bench
    ) -> None:
        super().__init__()
        self._legend, self._scratch = legend, bench.scratch
        self._boxes = np.array([strip.box for strip in strips])
        with ExitStack() as scratch:
            self.grid = BlockGrid(scratch.enter_context(point_column(bench.scratch)))
            self.given: Sequence[Column] = [scratch.enter_context(Column(np.uint16, bench.scratch))]
            with Staged(Parcel(members), self, bench) as staged:
                is_brief = not any(doubt_field(member.tile) for member in members)
                staged.read(self._measure, keep=False, brief=is_brief)
            self.push(scratch.pop_all())
        parts = ((name, k, c) for name, own in staged.chunks.items() for k, c in enumerate(own))
        self._parts = sorted((p for p in parts if p[2].runs[0][1]), key=lambda p: p[2].runs[0][0])
        self._cells = self.grid.cells()[0]

    def add(self, measured: Measured) -> Chunk:
        chunk = self.grid.add(measured.xyz, measured.tags, measured.usable)
        self.given[0].write(chunk.runs, measured.codes.take(self.grid.places(chunk)))
        return chunk

    def within(self, strip: Strip) -> Surroundings:
        centres = np.pad(self.grid.corner(self._cells) + CELL_METRES / 2, [(0, 0), (0, 1)])
        cells = self._cells[strip.holds(strip.axis.local(centres), CELL_METRES * 0.71)]
        block = Block(self.grid, cells.min(axis=0), cells.max(axis=0), 0, cells)
        origin = strip.axis.local(np.array([[*block.corner, self.grid.zero_height]]))[:, 0]
        parts = []
        for piece in block.pieces():
            local = _turned(piece.cloud, origin, strip.axis.heading)
            inside = np.flatnonzero(strip.holds(local))
            stored = np.concatenate([np.arange(first, first + n) for first, n in piece.runs])
            parts.append(
                (local.take(inside, 1), self.given[0].read(piece.runs)[inside], stored[inside])
            )
        local, packed, stored = (np.concatenate(own, -1) for own in zip(*parts, strict=True))
        codes, doubts = unpacked(packed)
        return Surroundings(
            strip.axis, local, codes, self._legend.kinds.take(codes), doubts, stored
        )

    def tile_of(self, stored: int) -> str:
        return next(name for name, _, chunk in reversed(self._parts) if chunk.runs[0][0] <= stored)

    def rows_in_files(self, groups: Sequence[NDArray[np.int64]]) -> list[dict[str, Rows]]:
        """For groups of stored points: by tile, their rising rows and those of their copies."""
        if not groups:
            return []
        marked = np.unique(np.concatenate(groups))
        stored, originals = np.concatenate([[marked, marked], *self._copies(marked)], axis=1)
        firsts = np.array([chunk.runs[0][0] for _, _, chunk in self._parts])
        parts = np.asarray(firsts.searchsorted(stored, "right")) - 1
        rows = np.empty(len(stored), np.int64)
        for k in np.unique(parts).tolist():
            _, number, chunk = self._parts[k]
            places = (
                self.grid.points.read(chunk.runs)[stored[parts == k] - firsts[k], 3] >> TAG_BITS
            )
            rows[parts == k] = number * reading.PART_POINTS + places
        found = []
        for group in groups:
            by_tile = defaultdict(list)
            for k in np.flatnonzero(np.isin(originals, group)).tolist():
                by_tile[self._parts[parts[k]][0]].append(rows[k])
            found.append({name: np.sort(by_tile[name]) for name in sorted(by_tile)})
        return found

    def _copies(self, marked: NDArray[np.int64]) -> list[NDArray[np.int64]]:
        """Rows of a copy's place in the store, and its original's."""
        copied, found = [chunk.copies for _, _, chunk in self._parts if chunk.copies], []
        with Column(np.uint32, self._scratch) as marks:
            if copied:
                marks.write([(self.grid.points.n_rows, 1)], np.zeros(1, np.uint32))
                marks.write([(row, 1) for row in marked.tolist()], (marked + 1).astype(np.uint32))
                copies.share(self.grid, [marks])
            for chunk in copied:
                rows = np.flatnonzero(values := marks.read(chunk.runs))
                found.append(np.array([chunk.runs[0][0] + rows, values[rows] - 1], np.int64))
        return found

    def _measure(self, points: Points, units: Units) -> Measured:
        measured = self._legend.measure(points, units)
        return replace(measured, usable=measured.usable & in_boxes(measured.xyz, self._boxes))


@kernel
def _turned(cloud: Cloud, origin: Floats, heading: Floats) -> Local:
    local = np.empty((3, len(cloud)), np.float32)
    for i in range(len(cloud)):
        x, y = cloud[i, 0] * TICK, cloud[i, 1] * TICK
        local[0, i] = origin[0] + x * heading[0] + y * heading[1]
        local[1, i] = origin[1] + y * heading[0] - x * heading[1]
        local[2, i] = origin[2] + cloud[i, 2] * TICK
    return local
