"""Read a delivery for its wires, trace them, and read it again for what lies round them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from terrasigma.errors import InputError
from terrasigma.lidar.corridors.arcs import Rows
from terrasigma.lidar.corridors.gathering import Gathered, gather
from terrasigma.lidar.corridors.gathering import Observer as Observer
from terrasigma.lidar.corridors.ledger import Ledger
from terrasigma.lidar.corridors.legend import WIRE, Legend
from terrasigma.lidar.corridors.limits import parse_limits as parse_limits
from terrasigma.lidar.corridors.plans import Plan
from terrasigma.lidar.corridors.sites import Rules, Visit, visit
from terrasigma.lidar.deliveries.crews import CrashedError, crash_message
from terrasigma.lidar.deliveries.members import Member, SetbackError
from terrasigma.lidar.deliveries.sweeps import in_parcels
from terrasigma.lidar.deliveries.tile_set import TileSet
from terrasigma.lidar.schemes import Scheme
from terrasigma.report.corridor_facts import FALSE_POLE, OBSTACLES, Drawings, Lines

_WORST_POSITION_METRES, _USUAL_SHARE = 2.0, 0.9


@dataclass(frozen=True)
class Options:
    scheme: Scheme
    limits: dict[str, float]
    position_error: float | None
    """A point's standard error, in metres. None measures it on the wires."""

    def __post_init__(self) -> None:
        if not (self.position_error is None or 0 <= self.position_error <= _WORST_POSITION_METRES):
            raise InputError(
                f"--position-error {self.position_error} is out of range; give a point's standard "
                f"error in metres, from 0 to {_WORST_POSITION_METRES:g}"
            )


@dataclass(frozen=True, eq=False)
class Analysis:
    lines: Lines
    drawings: Drawings
    rows: list[dict[str, Rows]]
    """For each of the faults, its points and their copies in each of its tiles."""
    observed: dict[str, Any]
    """By tile, what its observer gave."""
    notes: tuple[str, ...]


def analyse(tiles: TileSet, options: Options, observer: Callable[[Member], Observer]) -> Analysis:
    legend, found = Legend.of(options.scheme), dict[str, Gathered]()
    limits = np.array([options.limits[name] for name in OBSTACLES])
    rules = Rules(legend, limits, options.position_error)
    tiles.gather(partial(gather, legend, observer), found, "Finding wires")
    if not any((found[name].kinds == WIRE).any() for name in tiles.members):
        codes = " or ".join(map(str, legend.codes_of(WIRE))) or "none in this scheme"
        raise InputError(
            f"no point is labelled as wire ({codes}); run `terrasigma classify` first, "
            "or give the --scheme that the classes follow"
        )
    plans, ledger = [Plan(frame, found, rules) for frame in tiles.layout.frames], Ledger(rules)
    for plan, visits in zip(plans, _visited(tiles, plans, rules), strict=True):
        ledger.add(plan, visits)
    lines, drawings, rows = ledger.close()
    observed = {name: found[name].observed for name in tiles.members}
    return Analysis(lines, drawings, rows, observed, tuple(_notes(lines)))


def _visited(tiles: TileSet, plans: list[Plan], rules: Rules) -> list[list[Visit]]:
    parcels = in_parcels(tiles, [*tiles.members.values()])
    tasks = [(k, task) for k, plan in enumerate(plans) for task in plan.tasks(parcels)]
    tickets = (
        tiles.crew.submit(
            partial(visit, [plans[k].sites[n] for n in task.numbers], task.members, rules)
        )
        for k, task in tasks
    )
    visits: list[dict[int, Visit]] = [{} for _ in plans]
    for done, (place, result) in enumerate(tiles.crew.results(tickets), 1):
        k, task = tasks[place]
        # Every tile was read whole a moment ago.
        if isinstance(result, CrashedError | SetbackError):
            raise InputError(str(result) or crash_message(task.members[0].tile.path))
        visits[k].update(zip(task.numbers, result, strict=True))
        tiles.progress("Measuring spans", done, len(tasks))
    return [[own[number] for number in sorted(own)] for own in visits]


def _notes(lines: Lines) -> Iterator[str]:
    if (left := lines.wire_points - lines.assigned_points) > (1 - _USUAL_SHARE) * lines.wire_points:
        yield (
            f"{left:,} of {lines.wire_points:,} points labelled wire lie on no conductor, "
            "so nothing is measured from them"
        )
    if missing := sum(f.span is None and f.kind != FALSE_POLE for f in lines.faults):
        yield f"{missing:,} wires are missing from a span, and have no clearance; see the findings"
    if unlabelled := sum(not tower.points for tower in lines.towers):
        yield (
            f"{unlabelled:,} of {len(lines.towers):,} towers are not labelled, so what stands "
            "within their arms' reach is taken for the tower, and has no clearance"
        )
    if lines.spans and not any(c.to == "vegetation" for c in lines.clearances):
        yield "no vegetation is labelled near the wires; if trees are unclassified, see `other`"
