"""Number what was found, and put it in the files' own coordinates."""

from dataclasses import replace

import numpy as np

from terrasigma.geometry.clusters import Footprints
from terrasigma.lidar.auditing.reasons import gravity
from terrasigma.lidar.corridors.arcs import Rows
from terrasigma.lidar.corridors.catenary import Floats
from terrasigma.lidar.corridors.plans import Plan
from terrasigma.lidar.corridors.sag import sag_and_height
from terrasigma.lidar.corridors.sites import Rules, Sighted, Visit
from terrasigma.lidar.corridors.spans import Crossing
from terrasigma.lidar.deliveries.members import Member
from terrasigma.report.corridor_facts import (
    OBSTACLES,
    REFLIGHT,
    REWORK,
    Clearance,
    Conductor,
    Drawings,
    Fault,
    Lines,
    Place,
    Profile,
    Span,
    Tower,
)
from terrasigma.report.finding import Finding

_VERTEX_METRES, _MARGIN_METRES = 4.0, 0.25


class Ledger:
    """`add` each frame, and then `close`."""

    def __init__(self, rules: Rules) -> None:
        self._rules, self._wire_points = rules, 0
        self._towers, self._spans = list[Tower](), list[Span]()
        self._conductors, self._clearances = list[Conductor](), list[Clearance]()
        self._faults: list[tuple[Fault, dict[str, Rows], float]] = []
        self._profiles, self._vertices = list[Profile](), dict[int, list[Place]]()

    def add(self, plan: Plan, visits: list[Visit]) -> None:
        self._wire_points += plan.n_wire_points
        towers, members = dict[int | None, int](), {m.name: m for m in plan.members}
        for k, visit in enumerate(visits):
            for number, foot in visit.feet.items():
                support, towers[number] = plan.network.supports[number], len(self._towers) + 1
                home = plan.home(support.xy)
                [place], height = (
                    _in_file(np.append(support.xy, foot)[None], home),
                    support.top - foot,
                )
                self._towers.append(
                    Tower(towers[number], home.name, *place, round(height, 2), support.points)
                )
            span, first = plan.spans[k] if k < len(plan.spans) else None, len(self._conductors) + 1
            if span:
                self._add_span(
                    span, visit, plan.home((span.axis.start + span.axis.end) / 2), towers
                )
            for sighted in visit.flaws:
                self._add_fault(sighted, members[sighted.tile], span, first)

    def close(self) -> tuple[Lines, Drawings, list[dict[str, Rows]]]:
        found = sorted(
            self._faults, key=lambda f: (-f[0].finding.harm, f[0].finding.x, f[0].finding.z)
        )
        faults = [
            replace(f, finding=replace(f.finding, rank=k)) for k, (f, _, _) in enumerate(found, 1)
        ]
        for fault, (_, _, z) in zip(faults, found, strict=True):
            if fault.span:
                self._profiles[fault.span - 1].faults.append((fault, z))
        clearances = sorted(
            self._clearances, key=lambda c: (-c.probability, c.distance.value - c.limit)
        )
        assigned = sum(conductor.points for conductor in self._conductors)
        squares = sum(conductor.points * conductor.rms**2 for conductor in self._conductors)
        lines = Lines(
            *(tuple(self._towers), tuple(self._spans), tuple(self._conductors)),
            *(tuple(clearances), tuple(faults)),
            dict(zip(OBSTACLES, self._rules.limits.tolist(), strict=True)),
            *(self._wire_points, assigned),
            round((squares / assigned) ** 0.5, 4) if assigned else np.nan,
        )
        return (
            lines,
            Drawings(tuple(self._profiles), self._vertices),
            [rows for _, rows, _ in found],
        )

    def _add_span(
        self, span: Crossing, visit: Visit, home: Member, towers: dict[int | None, int]
    ) -> None:
        axis, number, first = span.axis, len(self._spans) + 1, len(self._conductors) + 1

        def from_the_side(xyz: Floats) -> np.ndarray:
            return axis.local(xyz)[::2].T.astype(np.float32)

        curves, wires = {}, [(wire, bundle) for bundle in span.bundles for wire in bundle.wires]
        for own, (wire, bundle) in enumerate(wires, first):
            curve, sense = wire.curve, int(np.sign(wire.curve.heading @ axis.heading))
            xyz = curve.at(curve.stations(_VERTEX_METRES)[::sense])
            curves[own], self._vertices[own] = from_the_side(xyz), _in_file(xyz, home)
            constant = round(1 / curve.curvature, 1) if curve.curvature > 0 else np.nan
            self._conductors.append(
                Conductor(
                    *(own, number, home.name, len(wire.rows), round(wire.rms, 4)),
                    *(round(curve.length, 2), all(bundle.attachments), constant),
                    *sag_and_height(wire, bundle),
                    round(sense * float(np.degrees(curve.swing)), 1),
                )
            )
        start, end = map(tuple, home.units.to_file([axis.start, axis.end]).tolist())
        self._spans.append(
            Span(
                *(number, home.name, towers.get(span.supports[0]), towers.get(span.supports[1])),
                round(axis.length, 2),
                round(float(np.degrees(np.arctan2(*axis.heading))) % 360, 1),
                *(len(wires), (start, end)),
            )
        )
        marks = []
        for found in visit.approaches:
            side, (wire_place, obstacle) = from_the_side(found.xyz), _in_file(found.xyz, home)
            clearance = Clearance(
                *(number, first + found.wire, home.name, OBSTACLES[found.kind], found.distance),
                *(float(self._rules.limits[found.kind]), found.probability, found.is_nearest),
                *(round(float(side[0, 0]), 1), obstacle, wire_place),
            )
            self._clearances.append(clearance)
            marks.append((clearance, side))
        assert visit.sketch
        self._profiles.append(Profile(number, *visit.sketch, curves, marks, []))

    def _add_fault(self, sighted: Sighted, home: Member, span: Crossing | None, first: int) -> None:
        """`first` is the number of the span's first conductor."""
        flaw, xyz, conductor, along = sighted.flaw, sighted.xyz, None, np.full(2, np.nan)
        if span:
            if flaw.bundle is not None and flaw.stretch:
                earlier = sum(len(bundle.wires) for bundle in span.bundles[: flaw.bundle])
                conductor = first + earlier + flaw.strand
                xyz = span.bundles[flaw.bundle].curve.at(flaw.stretch)
            along = np.sort(span.axis.local(xyz)[0])[[0, -1]].round(1)
        action = REFLIGHT if flaw.looks is None else REWORK
        number, (start, end) = len(self._spans) if span else None, along.tolist()
        fault = Fault(
            flaw.kind, action, number, conductor, start, end, self._finding(sighted, home)
        )
        self._faults.append((fault, sighted.rows, float(xyz[:, 2].mean())))

    def _finding(self, sighted: Sighted, home: Member) -> Finding:
        flaw, xyz, legend = sighted.flaw, sighted.xyz, self._rules.legend
        was = int(np.bincount(sighted.codes).argmax())
        right = was if flaw.looks is None else legend.code_for(flaw.looks)
        names = legend.scheme.class_name(was), legend.scheme.class_name(right)
        shape = Footprints.of(xyz[:, :2], np.zeros(1, int))
        outline = home.units.to_file(shape.outlines(_MARGIN_METRES)[0]).tolist()
        sizes = np.round([shape.lengths[0], shape.widths[0], np.ptp(xyz[:, 2])], 2).tolist()
        x, y, z = _in_file(xyz[sighted.middle][None], home)[0]
        return Finding(
            0,
            home.name,
            f"labelled {names[0]}; " * (was != right) + flaw.reason,
            was,
            names[0],
            right,
            names[1],
            len(xyz),
            round(float(flaw.probability), 4),
            round(float(gravity(*names, ()) * flaw.probability * flaw.size), 3),
            *(x, y, z, sizes[0], sizes[1], sizes[2]),
            round(90 - float(np.degrees(shape.angles[0])), 1) % 180,
            tuple(map(tuple, outline)),
            tuple(name for name in sighted.rows if name != home.name),
        )


def _in_file(xyz: Floats, home: Member) -> list[Place]:
    xy, z = home.units.to_file(xyz[:, :2]), home.units.heights_to_file(xyz[:, 2])
    return [*map(tuple, np.column_stack([xy, z]).tolist())]
