"""Bring a folder of outputs up to date with a delivery, whatever an earlier run left in it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from terrasigma import __version__
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.folder import OutputFolder
from terrasigma.lidar.deliveries.journal import Receipt, digest
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.orders import Order
from terrasigma.lidar.deliveries.reading import Measure
from terrasigma.lidar.deliveries.sweeps import Parcels, ParcelWork, in_parcels, sweep
from terrasigma.lidar.deliveries.tile_set import TileSet
from terrasigma.lidar.staging import Parcel

Work = Callable[[Sequence[Order], Bench], Any]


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
            shares = in_parcels(self.tiles, stale)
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
        self._due.update(member.name for task in tasks for parcel in task for member in parcel)

        def work_for(task: Parcels) -> ParcelWork:
            return partial(_ordered, work, [self._order(Parcel(own), keys) for own in task])

        return sweep(self.tiles, tasks, work_for, measure, keep, with_halos)

    def _order(self, parcel: Parcel, keys: dict[str, str]) -> Order:
        drafts = {m.name: self.folder.draft(m, keys[m.name]) for m in parcel.members}
        return Order(parcel, self.journal, {n: self.folder.target(n) for n in drafts}, drafts)


def _ordered(work: Work, orders: Sequence[Order], whole: Sequence[Parcel], bench: Bench) -> object:
    orders[0].journal.check_shared()
    return work([replace(o, parcel=parcel) for o, parcel in zip(orders, whole, strict=True)], bench)
