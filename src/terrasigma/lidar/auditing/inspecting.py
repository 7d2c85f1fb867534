"""Inspect each tile of a delivery once, in whichever pass first reads it."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from functools import partial

from terrasigma import __version__
from terrasigma.io.las import Points
from terrasigma.lidar.auditing.inspection import Inspection, Inspector
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.journal import Journal, digest
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.reading import read_tiles
from terrasigma.lidar.deliveries.run import Run
from terrasigma.lidar.sources import from_records

_KIND = "inspection"


class Inspectors(ExitStack):
    def __init__(self, members: Sequence[Member], bench: Bench) -> None:
        super().__init__()
        self._each = {m.name: self.enter_context(Inspector(m.tile, bench.scratch)) for m in members}

    def add(self, member: Member, points: Points) -> None:
        self._each[member.name].add(points)

    def finish(self, bench: Bench) -> dict[str, Inspection]:
        found = bench.workers.map(Inspector.finish, self._each.values())
        return dict(zip(self._each, found, strict=True))


def inspect_all(run: Run, found: dict[str, Inspection]) -> None:
    """Add those that `found` lacks, from an earlier run's if the file is the same."""
    run.tiles.gather(partial(_recall_or_inspect, run.journal), found, "Checking")


def remember(journal: Journal, member: Member, inspection: Inspection) -> None:
    journal.save(member.name, _KIND, json.dumps([_key(member), asdict(inspection)]).encode())


def _key(member: Member) -> str:
    return digest(__version__, member.location, member.stamp)


def _recall_or_inspect(
    journal: Journal, bench: Bench, members: Sequence[Member]
) -> dict[str, Inspection]:
    found: dict[str, Inspection] = {}
    for member in members:
        with suppress(TypeError, ValueError):
            key, stored = json.loads(journal.load(member.name, _KIND) or b"")
            found |= {member.name: Inspection(**stored)} if key == _key(member) else {}
    unread = [member for member in members if member.name not in found]
    with Inspectors(unread, bench) as inspectors:
        read_tiles(unread, from_records, lambda m, _, points, __: inspectors.add(m, points), bench)
        fresh = inspectors.finish(bench)
    for member in unread:
        remember(journal, member, fresh[member.name])
    return found | fresh
