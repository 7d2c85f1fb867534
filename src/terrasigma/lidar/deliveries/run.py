"""Bring a folder of outputs up to date with a delivery, whatever an earlier run left in it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from terrasigma import __version__
from terrasigma.io.outputs import temporary_name
from terrasigma.lidar.deliveries import parcels
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.crews import Ticket
from terrasigma.lidar.deliveries.folder import OutputFolder
from terrasigma.lidar.deliveries.journal import Receipt, digest
from terrasigma.lidar.deliveries.layout import Halo
from terrasigma.lidar.deliveries.members import Member, SetbackError
from terrasigma.lidar.deliveries.orders import Order
from terrasigma.lidar.deliveries.reading import Measure, grouped
from terrasigma.lidar.deliveries.rims import Extents, Rim, cut_rims
from terrasigma.lidar.deliveries.tile_set import TASK_POINTS, TileSet
from terrasigma.lidar.staging import Parcel

Work = Callable[[Sequence[Order], Bench], Any]
Parcels = Sequence[Sequence[Member]]

# Besides its record, a point takes at most this much scratch. The rest of a disk is for outputs.
_SCRATCH_BYTES, _SCRATCH_SHARE = 64, 0.5
_LEAST_PARCEL_POINTS = 4_000_000


class Run:
    def __init__(self, tiles: TileSet, folder: OutputFolder) -> None:
        self.tiles, self.folder, self.journal = tiles, folder, folder.journal
        self._written: set[str] = set()
        self._due: set[str] = set()

    @property
    def n_skipped(self) -> int:
        return len(self.tiles.members.keys() - self._written)

    def mark(self, member: Member) -> str:
        """Of a tile's points, and of how they are measured."""
        sha256 = self.folder.source_sha256(member.name)
        return repr((member.name, sha256, member.inherited_units, member.units.zone))

    def keys(self, members: Iterable[Member], options: str) -> dict[str, str]:
        """For each tile, a hash of all that its output depends on."""
        marks = {name: self.mark(member) for name, member in self.tiles.members.items()}
        around = self.tiles.layout.neighbours
        return {
            m.name: digest(__version__, options, marks[m.name], *(marks[n.name] for n in around(m)))
            for m in members
        }

    def finish(self, work: Work, measure: Measure, options: str) -> dict[str, Receipt]:
        """Make every output that is missing or stale. `work` returns the receipts that it signs."""
        while True:
            members, finished = self.tiles.members, self.folder.finished
            keys = self.keys(members.values(), options)
            stale = [member for name, member in members.items() if not finished(name, keys[name])]
            shares = parcels.split(stale, self._parcel_points(stale), self.tiles.crew.slots)
            if self.sweep([[parcel] for parcel in shares], work, measure, keys, self.record):
                return {name: r for name in members if (r := finished(name, keys[name]))}

    def record(self, receipts: dict[str, Receipt]) -> None:
        for name, receipt in receipts.items():
            self.folder.record(name, receipt)
        self._written.update(receipts)
        self.tiles.progress("Tiles", len(self._written), len(self._due))

    def sweep(
        self,
        tasks: Sequence[Parcels],
        work: Work,
        measure: Measure,
        keys: dict[str, str],
        keep: Callable[[Any], object],
        with_halos: bool = True,
    ) -> bool:
        """Do `work` on each task's parcels. False if a setback has changed the layout."""
        tiles, layout = self.tiles, self.tiles.layout
        groups = [[member for parcel in task for member in parcel] for task in tasks]
        self._due.update(member.name for group in groups for member in group)
        halos = [[layout.halo(parcel) if with_halos else {} for parcel in task] for task in tasks]
        rims = _Rims(tiles, halos, measure)

        def submit(task: Parcels, own: list[Halo]) -> Ticket:
            orders = [
                self._order(Parcel(parcel, rims.of(halo)), keys)
                for parcel, halo in zip(task, own, strict=True)
            ]
            return tiles.crew.submit(partial(_with_rims, work, orders), *rims.cut(own))

        def outcomes() -> Iterator[tuple[int, Any]]:
            for k, result in tiles.crew.results(map(submit, tasks, halos)):
                rims.let_go(halos[k])
                yield k, result

        tiles.settle(outcomes(), groups, keep)
        return tiles.layout is layout

    def _parcel_points(self, members: Sequence[Member]) -> int:
        if (free := self.tiles.crew.scratch_bytes) is None:
            return parcels.PARCEL_POINTS
        each = max((member.tile.record_length for member in members), default=0) + _SCRATCH_BYTES
        fitting = max(int(free * _SCRATCH_SHARE / each), _LEAST_PARCEL_POINTS)
        return min(parcels.PARCEL_POINTS, fitting)

    def _order(self, parcel: Parcel, keys: dict[str, str]) -> Order:
        drafts = {m.name: self.folder.draft(m, keys[m.name]) for m in parcel.members}
        return Order(parcel, self.journal, {n: self.folder.target(n) for n in drafts}, drafts)


class _Rims:
    """Each is cut when a task first needs it, and removed after the last."""

    def __init__(self, tiles: TileSet, tasks: Sequence[Sequence[Halo]], measure: Measure) -> None:
        self._tiles, self._measure, boxes = tiles, measure, defaultdict(list)
        for name, own in (pair for halos in tasks for halo in halos for pair in halo.items()):
            boxes[name].append(own)
        self._rims = {
            name: Rim(
                name,
                tiles.folder / temporary_name(name),
                np.vstack(own),
                tiles.members[name].lattice,
            )
            for name, own in boxes.items()
        }
        self._uses = Counter(name for halos in tasks for name in set().union(*halos))
        self._cuts: dict[str, Ticket] = {}

    def of(self, halo: Halo) -> list[Rim]:
        return [replace(self._rims[name], wanted=boxes) for name, boxes in halo.items()]

    def cut(self, halos: Sequence[Halo]) -> list[Ticket]:
        needed = set().union(*halos)
        uncut = [self._tiles.members[name] for name in sorted(needed - self._cuts.keys())]
        for group in grouped(uncut, TASK_POINTS):
            task = partial(cut_rims, group, [self._rims[m.name] for m in group], self._measure)
            self._cuts |= dict.fromkeys((m.name for m in group), self._tiles.crew.submit(task))
        return [*{id(self._cuts[name]): self._cuts[name] for name in needed}.values()]

    def let_go(self, halos: Sequence[Halo]) -> None:
        for name in set().union(*halos):
            self._uses[name] -= 1
            if not self._uses[name]:
                del self._cuts[name]
                self._rims[name].file.unlink(missing_ok=True)


def _with_rims(
    work: Work, orders: Sequence[Order], bench: Bench, *cuts: Extents | SetbackError
) -> object:
    extents: Extents = {}
    for cut in cuts:
        if isinstance(cut, SetbackError):
            return cut
        extents |= cut
    orders[0].journal.check_shared()
    return work([replace(o, parcel=replace(o.parcel, rim_extents=extents)) for o in orders], bench)
