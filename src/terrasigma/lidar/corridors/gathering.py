"""The first reading of a delivery, which keeps only the points of wires and towers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.ticks import TICK
from terrasigma.io.las import Points
from terrasigma.lidar import copies
from terrasigma.lidar.blocks import MAX_CHUNK, BlockGrid, point_column
from terrasigma.lidar.corridors.catenary import Floats
from terrasigma.lidar.corridors.legend import TOWER, WIRE, Legend
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.reading import read_tiles
from terrasigma.lidar.sources import Measured, from_records


class Observer(Protocol):
    """Sees one tile's points go by, for a caller that would otherwise read them again."""

    def add(self, first_row: int, points: Points, measured: Measured) -> None:
        """Parts come in any order, from several threads, and decoded `brief`."""

    def done(self) -> Any: ...


@dataclass(frozen=True, eq=False)
class Gathered:
    xyz: Floats
    kinds: NDArray[np.uint8]
    extent: Floats
    """Of the whole tile, in metres."""
    observed: Any


def gather(
    legend: Legend, observer: Callable[[Member], Observer], bench: Bench, members: Sequence[Member]
) -> dict[str, Gathered]:
    observers = {member.name: observer(member) for member in members}
    is_wanted = np.isin(legend.kinds, [WIRE, TOWER])

    def take(member: Member, first_row: int, points: Points, measured: Measured) -> Floats:
        observers[member.name].add(first_row, points, measured)
        rows = np.flatnonzero(is_wanted.take(measured.codes) & measured.usable)
        return np.column_stack([measured.xyz[rows], legend.kinds[measured.codes[rows]]])

    read, found = read_tiles(members, from_records, take, bench), {}
    for name, parts in read.by_tile().items():
        rows = np.vstack([np.empty((0, 4)), *parts])
        own = rows[:, :3].copy(), rows[:, 3].astype(np.uint8)
        found[name] = Gathered(*own, read.extents[name], observers[name].done())
    return found


def wires_and_towers(frame: Sequence[Member], found: Mapping[str, Gathered]) -> list[Floats]:
    """Each point once and in one order, however the frame is tiled."""
    rows, holders = [np.empty((0, 4))], []
    with point_column() as column:
        grid, parts = BlockGrid(column), []
        for member in frame:
            own, chunks = found[member.name], []
            for first in range(0, len(own.xyz), MAX_CHUNK):
                xyz, kinds = (
                    own.xyz[first : first + MAX_CHUNK],
                    own.kinds[first : first + MAX_CHUNK],
                )
                chunks.append(grid.add(xyz, kinds, np.ones(len(xyz), bool)))
                parts.append((chunks[-1], xyz, kinds))
            holders.append(copies.Holder(chunks, own.extent, member.lattice))
        copies.set_aside(grid, holders)
        for chunk, xyz, kinds in parts:
            originals = grid.places(chunk)[: chunk.counts.sum()]
            rows.append(np.column_stack([np.rint(xyz[originals] / TICK) * TICK, kinds[originals]]))
    every = np.vstack(rows)
    every = every[np.lexsort(every.T)]
    return [np.ascontiguousarray(every[every[:, 3] == kind, :3]) for kind in (WIRE, TOWER)]
