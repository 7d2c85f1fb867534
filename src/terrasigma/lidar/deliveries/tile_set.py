"""A delivery's tiles as they stand: opened, laid out, and without those that proved unusable."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np

from terrasigma.errors import InputError, OutputError
from terrasigma.io.foreign import is_foreign
from terrasigma.io.las import reading
from terrasigma.io.las_header import HEADER
from terrasigma.io.locations import Location
from terrasigma.io.outputs import remove_leftovers
from terrasigma.lidar.deliveries import systems
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.crews import CrashedError, Crew, crash_message
from terrasigma.lidar.deliveries.journal import Journal, entry
from terrasigma.lidar.deliveries.layout import Layout, in_doubt
from terrasigma.lidar.deliveries.members import Member, SetbackError, Source, open_sources
from terrasigma.lidar.deliveries.reading import grouped
from terrasigma.lidar.deliveries.scans import Scan, scan_tiles
from terrasigma.progress import Notify, Progress
from terrasigma.report.delivery_facts import UNREADABLE, Bounds, Problem

TASK_POINTS = 4_000_000
"""Small tiles are read in groups of this size, so that a task is worth sending."""
_OPENED_AT_ONCE = 64
_DOUBTED = "doubted"


def named(paths: Sequence[Location], name_of: Callable[[Location], str]) -> dict[str, Location]:
    if not paths:
        raise InputError("there is nothing to read; give one or more LAS or LAZ files")
    # Some disks do not tell letter cases apart.
    wanted = Counter(name_of(path).casefold() for path in paths)
    names = [
        name_of(
            path.parent / f"{path.name}.laz"
            if is_foreign(path.name) and wanted[name_of(path).casefold()] > 1
            else path
        )
        for path in paths
    ]
    [(name, count)] = Counter(name.casefold() for name in names).most_common(1)
    if count > 1:
        first, second, *_ = (p for p, n in zip(paths, names, strict=True) if n.casefold() == name)
        raise InputError(
            f"{count} tiles are called {name} in the output, such as {first} and {second}; "
            "rename them, or give them in separate runs"
        )
    return dict(sorted(zip(names, paths, strict=True), key=lambda pair: pair[0]))


class TileSet(ExitStack):
    """`open`, then `arrange`. Temporary files go to `folder`, and are removed at the end."""

    def __init__(
        self,
        paths: Mapping[str, Location],
        folder: Location,
        crew: Crew,
        progress: Progress,
        notify: Notify,
        journal: Journal | None = None,
    ) -> None:
        super().__init__()
        self.journal, noted = journal, journal.files() if journal else set()
        self.paths, self.folder, self.crew = paths, folder, crew
        self.progress, self._notify = progress, notify
        self.notes: list[str] = []
        self.failures: dict[str, str] = {}
        # Tiles that have upset a plan, so that they are read before their headers are believed.
        self._doubted = {name for name in paths if entry(name, _DOUBTED) in noted}
        self._scans: dict[str, Scan] = {}
        self.callback(remove_leftovers, folder, paths)

    @property
    def members(self) -> dict[str, Member]:
        return self.layout.members

    def open(
        self, units: str | None, separate: bool, check: Callable[[Source], object] = bool
    ) -> None:
        """Read the headers. A tile for which `check` raises is left out."""
        remove_leftovers(self.folder, self.paths)
        files = [(path, path.absolute(), name) for name, path in self.paths.items()]
        size = min(_OPENED_AT_ONCE, -(-len(files) // self.crew.slots))
        batches = [files[first : first + size] for first in range(0, len(files), size)]
        task = partial(open_sources, units, self.folder)
        tickets = (self.crew.submit(partial(task, files=batch)) for batch in batches)
        opened: dict[str, Source | str] = {}
        for k, result in self.crew.results(tickets):
            crashed = {name: crash_message(path) for path, _, name in batches[k]}
            opened |= crashed if isinstance(result, CrashedError) else result
            self.progress("Opening", len(opened), len(files))
        failures = {name: text for name, text in opened.items() if isinstance(text, str)}
        self.sources = {n: s for n in self.paths if isinstance(s := opened[n], Source)}
        self.systems = systems.systems_of([*self.sources.values()])
        self._groups = systems.measured_alike(self.systems, units, failures)
        self.keep_apart(lambda _: separate)
        for member in self.usable():
            try:
                check(member)
            except (InputError, OutputError) as error:
                failures[member.name] = str(error)
        self._leave_out(failures)
        if mixed := systems.mixture_note(self.systems):
            self.note(mixed)

    def note(self, text: str) -> None:
        self.notes.append(text)
        self._notify(text)

    def keep_apart(self, is_alone: Callable[[Member], bool]) -> None:
        alone = [[member] for member in self.usable() if is_alone(member)]
        rest = ([m for m in group if not is_alone(m)] for group in self._groups)
        self._groups = [*filter(None, rest), *alone]

    def usable(self) -> list[Member]:
        return [member for group in self._groups for member in group]

    def arrange(self) -> None:
        def unscanned() -> list[Member]:
            doubted = self._doubted.union(m.name for g in self._groups for m in in_doubt(g))
            return [m for m in self.usable() if m.name in doubted and m.name not in self._scans]

        while members := unscanned():
            groups = list(grouped(members, TASK_POINTS))
            outcomes = self._outcomes(scan_tiles, groups, "Finding tiles")
            self._leave_out(self._sort(outcomes, groups, self._scans.update))
        self.layout = Layout(self._groups, self._scans)

    def gather[Result](
        self,
        task: Callable[[Bench, Sequence[Member]], dict[str, Result]],
        found: dict[str, Result],
        stage: str,
    ) -> None:
        """Fill `found` for every tile that it lacks, or else leave that tile out."""
        while members := [m for name, m in self.members.items() if name not in found]:
            groups = list(grouped(members, TASK_POINTS))
            self.settle(self._outcomes(task, groups, stage), groups, found.update)

    def settle(
        self,
        outcomes: Iterable[tuple[int, Any]],
        groups: Sequence[Sequence[Member]],
        keep: Callable[[Any], object],
    ) -> None:
        """`keep` each group's result. If any met a setback instead, lay the tiles out anew."""
        n_doubted = len(self._doubted)
        failures = self._sort(outcomes, groups, keep)
        if failures or len(self._doubted) > n_doubted:
            self._leave_out(failures)
            self.arrange()

    def problems(self) -> list[Problem]:
        """Of tiles that are left out, or kept apart."""
        failed = [
            Problem(UNREADABLE, self.paths[name].name, message, self.stated_bounds(name))
            for name, message in sorted(self.failures.items())
        ]
        return failed + self.layout.problems

    def stated_bounds(self, name: str) -> Bounds | None:
        """Also of a damaged tile, if its header is whole."""
        with suppress(InputError):
            if name in self.sources:
                fields = self.sources[name].tile.header.fields
            else:
                with reading(self.paths[name]) as file:
                    start = file.read(HEADER.itemsize)
                fields = np.frombuffer(start.ljust(HEADER.itemsize), HEADER)[0]
            (east, west), (north, south), _ = fields["max_and_min"].tolist()
            if fields["signature"] == b"LASF" and 0 < (east - west) * (north - south) < np.inf:
                return west, south, east, north
        return None

    def _outcomes(
        self, task: Callable[..., object], groups: Sequence[Sequence[Member]], stage: str
    ) -> Iterator[tuple[int, Any]]:
        tickets = (self.crew.submit(partial(task, members=group)) for group in groups)
        for done, outcome in enumerate(self.crew.results(tickets), 1):
            self.progress(stage, done, len(groups))
            yield outcome

    def _sort(
        self,
        outcomes: Iterable[tuple[int, Any]],
        groups: Sequence[Sequence[Member]],
        keep: Callable[[Any], object],
    ) -> dict[str, str]:
        """Returns the failures."""
        failures: dict[str, str] = {}
        for k, result in outcomes:
            if isinstance(result, CrashedError):
                failures |= {member.name: crash_message(member.tile.path) for member in groups[k]}
            elif isinstance(result, SetbackError):
                failures |= {name: text for name, text in result.tiles.items() if text}
                for name in result.tiles.keys() - failures.keys() & self._scans.keys():
                    failures[name] = f"{self.paths[name]} gives other points each time it is read"
                self._doubt(result.tiles)
            else:
                keep(result)
        return failures

    def _doubt(self, names: Iterable[str]) -> None:
        for name in set(names) - self._doubted:
            self._doubted.add(name)
            if self.journal and self.journal.is_begun():
                self.journal.save(name, _DOUBTED, b"")

    def _leave_out(self, failures: Mapping[str, str]) -> None:
        self.failures |= failures
        groups = ([m for m in group if m.name not in failures] for group in self._groups)
        self._groups = [group for group in groups if group]
        if not self._groups:
            first, *others = (self.failures[name] for name in sorted(self.failures))
            raise InputError(first + " (and no other tile can be used either)" * bool(others))
        for name in sorted(failures):
            self._notify(f"left out: {failures[name]}")
