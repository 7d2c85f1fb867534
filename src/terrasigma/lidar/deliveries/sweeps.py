"""Take a delivery's parcels through a task, each with its halo."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from terrasigma.io.outputs import temporary_name
from terrasigma.lidar.deliveries import parcels
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.crews import Ticket
from terrasigma.lidar.deliveries.layout import Halo
from terrasigma.lidar.deliveries.members import Member, SetbackError
from terrasigma.lidar.deliveries.reading import Measure, grouped
from terrasigma.lidar.deliveries.rims import Extents, Rim, cut_rims, row_type
from terrasigma.lidar.deliveries.tile_set import TASK_POINTS, TileSet
from terrasigma.lidar.staging import Parcel

Parcels = Sequence[Sequence[Member]]
ParcelWork = Callable[[Sequence[Parcel], Bench], Any]

# Besides its record, a point takes at most this much scratch. The rest of a disk is for outputs.
_SCRATCH_BYTES, _SCRATCH_SHARE = 64, 0.5
_LEAST_PARCEL_POINTS = 4_000_000


def walk[Result](
    tiles: TileSet, work: Callable[[Parcel, Bench], Result], measure: Measure, stage: str
) -> list[Result]:
    """Each parcel's result, for work that writes no tiles. A parcel lies within one frame.

    A bad tile changes its neighbours' results, so the work then starts again without it.
    """
    while True:
        shares, results = in_parcels(tiles, [*tiles.members.values()]), list[Result]()

        def keep(result: Result, results: list[Result] = results, total: int = len(shares)) -> None:
            results.append(result)
            tiles.progress(stage, len(results), total)

        if sweep(
            tiles, [[share] for share in shares], lambda _: partial(_one, work), measure, keep
        ):
            return results


def in_parcels(tiles: TileSet, members: Sequence[Member]) -> list[list[Member]]:
    most = parcels.PARCEL_POINTS
    if (free := tiles.crew.scratch_bytes) is not None:
        each = max((member.tile.record_length for member in members), default=0) + _SCRATCH_BYTES
        most = min(most, max(int(free * _SCRATCH_SHARE / each), _LEAST_PARCEL_POINTS))
    return parcels.split(members, most, tiles.crew.slots)


def sweep(
    tiles: TileSet,
    tasks: Sequence[Parcels],
    work_for: Callable[[Parcels], ParcelWork],
    measure: Measure,
    keep: Callable[[Any], object],
    with_halos: bool = True,
) -> bool:
    """Do each task's work on its parcels. False if a setback has changed the layout."""
    layout = tiles.layout
    halos = [[layout.halo(parcel) if with_halos else {} for parcel in task] for task in tasks]
    rims = _Rims(tiles, halos, measure)

    def submit(task: Parcels, own: list[Halo]) -> Ticket:
        whole = [Parcel(parcel, rims.of(halo)) for parcel, halo in zip(task, own, strict=True)]
        return tiles.crew.submit(partial(_with_rims, work_for(task), whole), *rims.cut(own))

    def outcomes() -> Iterator[tuple[int, Any]]:
        for k, result in tiles.crew.results(map(submit, tasks, halos, strict=True)):
            rims.let_go(halos[k])
            yield k, result

    tiles.settle(outcomes(), [[m for parcel in task for m in parcel] for task in tasks], keep)
    return tiles.layout is layout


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
                row_type(tiles.members[name], measure),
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
    work: ParcelWork, whole: Sequence[Parcel], bench: Bench, *cuts: Extents | SetbackError
) -> object:
    extents: Extents = {}
    for cut in cuts:
        if isinstance(cut, SetbackError):
            return cut
        extents |= cut
    return work([replace(parcel, rim_extents=extents) for parcel in whole], bench)


def _one[Result](
    work: Callable[[Parcel, Bench], Result], whole: Sequence[Parcel], bench: Bench
) -> Result:
    [parcel] = whole
    return work(parcel, bench)
