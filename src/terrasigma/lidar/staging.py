"""Tiles on their way through the block engine, and back out in their files' order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import ahead
from terrasigma.geometry.ticks import TICK
from terrasigma.io.las import Points
from terrasigma.io.scratch import Column
from terrasigma.lidar import copies
from terrasigma.lidar.blocks import BlockGrid, Chunk
from terrasigma.lidar.deliveries import reading
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.footprints import extent_of, grown, in_boxes, meet
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.reading import Measure, Segment, read_tiles
from terrasigma.lidar.deliveries.rims import Extents, Rim
from terrasigma.lidar.rowwise import Rowwise
from terrasigma.lidar.sources import Measured
from terrasigma.report.delivery_facts import Bounds


class Engine(Protocol):
    grid: BlockGrid
    given: Sequence[Column]
    """The columns that `add` writes beside the points."""

    def add(self, measured: Measured) -> Chunk: ...


@dataclass(frozen=True)
class Parcel:
    members: Sequence[Member]
    rims: Sequence[Rim] = ()
    rim_extents: Extents | None = None

    @property
    def n_points(self) -> int:
        return sum(member.n_points for member in self.members)


@dataclass(frozen=True)
class Results[Rows: Rowwise]:
    """Consecutive points of one tile."""

    member: Member
    first_row: int
    points: Points
    rows: Rows
    is_copy: NDArray[np.bool_] | None
    """Which of them another tile counts as its own. None if none."""

    @property
    def is_last(self) -> bool:
        return self.first_row + len(self.points) == self.member.n_points

    @property
    def originals(self) -> Rows:
        return self.rows if self.is_copy is None else self.rows[~self.is_copy]


def parts[Rows: Rowwise](rows: Rows, size: int) -> list[Rows]:
    return [rows[first : first + size] for first in range(0, len(rows), size)]


class Staged(ExitStack):
    """A parcel's records wait in scratch, if `results` will be wanted: decompressing them twice
    is slower."""

    def __init__(self, parcel: Parcel, engine: Engine, bench: Bench) -> None:
        super().__init__()
        self.parcel, self._engine, self._bench = parcel, engine, bench
        self._records = self.enter_context(Column(np.uint8, bench.scratch))
        sizes = [member.n_points * member.tile.record_length for member in parcel.members]
        starts = np.cumsum([0, *sizes]).tolist()
        self._starts = {m.name: start for m, start in zip(parcel.members, starts, strict=False)}

    def read(
        self,
        measure: Measure,
        inspect: Callable[[Member, Points], object] | None = None,
        *,
        keep: bool = True,
        brief: bool = False,
    ) -> None:
        """Only records that are kept give `results`. `brief` is as for `Tile.chunks`."""

        def store(member: Member, first_row: int, points: Points, measured: Measured) -> Chunk:
            if keep:
                rows = range(first_row, first_row + len(points))
                self._records.write(self._run(member, rows), points.records)
            if inspect:
                inspect(member, points)
            return engine.add(measured)

        engine, workers = self._engine, self._bench.workers
        read = read_tiles(self.parcel.members, measure, store, self._bench, brief)
        self._batches, self.chunks = read.batches, read.by_tile()
        around = workers.map(lambda rim: [*map(engine.add, rim.parts())], self.parcel.rims)
        self._extents = extents = read.extents | (self.parcel.rim_extents or {})
        tiles: list[Member | Rim] = [*self.parcel.members, *self.parcel.rims]
        holders = {
            tile.name: copies.Holder(chunks, extents[tile.name], tile.lattice)
            for tile, chunks in zip(tiles, [*self.chunks.values(), *around], strict=True)
        }
        copies.set_aside(engine.grid, [holders[name] for name in sorted(holders)], engine.given)
        self._boxes = np.array([holder.extent for holder in holders.values()])
        if around:
            engine.grid.focus_on([chunk for own in self.chunks.values() for chunk in own])

    def bounds(self, member: Member) -> Bounds:
        """In the file's coordinates, without copies or far strays."""
        metres = np.reshape(self._engine.grid.bulk_bounds(self.chunks[member.name]), (2, 2))
        west, south, east, north = member.units.to_file(metres).ravel().tolist()
        return west, south, east, north

    def results[Rows: Rowwise](
        self, blank: Callable[[Points], Rows], restore: Callable[[Member, Chunk, Rows], None]
    ) -> Iterator[list[Results[Rows]]]:
        """A batch at a time. `restore` fills one chunk's part."""

        def unfilled(segment: Segment[Chunk]) -> Results[Rows]:
            member, rows = segment.member, segment.rows
            points = member.tile.points(self._records.read(self._run(member, rows)))
            return Results(member, rows.start, points, blank(points), self._copies(segment, points))

        def filled(segments: list[Segment[Chunk]]) -> list[Results[Rows]]:
            batch = list(map(unfilled, segments))
            chunks = [chunk for segment in segments for chunk in segment.parts]
            members = [segment.member for segment in segments for _ in segment.parts]
            rooms = [part for r in batch for part in parts(r.rows, reading.PART_POINTS)]
            self._bench.workers.map(restore, members, chunks, rooms)
            return batch

        # One batch ahead, so that no core idles while the caller works alone.
        return ahead(filled, self._batches, 1)

    def _run(self, member: Member, rows: range) -> list[tuple[int, int]]:
        length = member.tile.record_length
        return [(self._starts[member.name] + rows.start * length, len(rows) * length)]

    def _copies(self, segment: Segment[Chunk], points: Points) -> NDArray[np.bool_] | None:
        is_copy, member = np.zeros(len(points), bool), segment.member
        for k, chunk in enumerate(segment.parts):
            if chunk.copies:
                is_copy[k * reading.PART_POINTS + self._engine.grid.places(chunk.copies)] = True
        # A buffer may be flagged as withheld, and then never enters the grid.
        if len(self._boxes) > 1 and len(rows := np.flatnonzero(points.withheld)):
            xyz = member.units.to_metres(member.tile.points(points.records[rows]))
            near = self._boxes[meet(self._boxes, extent_of(xyz, np.ones(len(rows), bool)))]
            is_own = in_boxes(xyz, grown(self._extents[member.name][None], TICK / 2))
            is_copy[rows] = in_boxes(xyz, grown(near, copies.FURTHEST_METRES)) & ~is_own
        return is_copy if is_copy.any() else None
