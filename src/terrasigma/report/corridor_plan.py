"""A corridor from above."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from terrasigma.io.units import Units
from terrasigma.report.axes import round_up
from terrasigma.report.corridor_facts import Clearance, Drawings, Fault, Tower
from terrasigma.report.corridor_summary import SpanSummary, Summary

WIDTH, _TALLEST, _MARGIN = 1120, 560, 44
_MOST_PLANS, _MOST_WIRES, _MOST_LABELS = 3, 600, 40
_DOT_PIXELS = 8


@dataclass(frozen=True)
class Plan:
    """Each thing comes with its x and y in pixels, and a line with those of both its ends."""

    crs: str | None
    height: int
    metres: float
    """Its width."""
    scale_bar: float
    spans: list[tuple[SpanSummary, list[float]]]
    wires: list[list[float]]
    towers: list[tuple[Tower, list[float]]]
    places: list[tuple[tuple[int, Clearance], list[float]]]
    """With their numbers from 1."""
    faults: list[tuple[Fault, list[float]]]

    @property
    def labels(self) -> list[tuple[str, int, int]]:
        """For the worst spans and then the towers, where there is room."""
        wanted = [
            (f"Span {own.span.id}", (x1 + x2) / 2, (y1 + y2) / 2)
            for own, (x1, y1, x2, y2) in self.spans[::-1][:_MOST_LABELS]
        ]
        if len(self.towers) <= _MOST_LABELS:
            wanted += [(f"T{tower.id}", x, y) for tower, (x, y) in self.towers]
        taken = [(2, x, y) for _, (x, y) in [*self.places, *self.faults]]
        found = []
        for text, x, level in wanted:
            for y in (level - 17, level + 17):
                if all(abs(x - a) > 4 * (len(text) + n) or abs(y - b) > 15 for n, a, b in taken):
                    taken.append((len(text), x, y))
                    found.append((text, round(x), round(y)))
                    break
        return found


def draw_plans(summary: Summary, drawings: Drawings, units: Mapping[str, Units]) -> Iterator[Plan]:
    """One for each of the commonest CRSs, since nothing is reprojected."""
    systems: dict[tuple[str | None, str | None], dict[str, Units]] = defaultdict(dict)
    spans = summary.lines.spans
    for name, own in units.items():
        systems[own.crs_name, own.zone][name] = own
    sizes = {key: sum(span.tile in own for span in spans) for key, own in systems.items()}
    for key in sorted(sizes, key=lambda key: -sizes[key])[:_MOST_PLANS]:
        if sizes[key]:
            yield _plan(summary, drawings, systems[key], key[0])


def _plan(
    summary: Summary, drawings: Drawings, units: Mapping[str, Units], crs: str | None
) -> Plan:
    lines = summary.lines
    spans = [own for own in reversed(summary.worst_first) if own.span.tile in units]
    wires = [wire for wire in lines.conductors if wire.tile in units]
    wires = wires if len(wires) <= _MOST_WIRES else []
    towers = [tower for tower in lines.towers if tower.tile in units]
    places = [(k, c) for k, c in enumerate(summary.places, 1) if c.tile in units]
    faults = [fault for fault in lines.faults if fault.finding.tile in units]

    def metres(things: Sequence[tuple[str, ArrayLike]], n_points: int) -> np.ndarray:
        return np.reshape([units[tile].from_file(xy) for tile, xy in things], (-1, n_points, 2))

    curves = [(wire.tile, drawings.vertices[wire.id]) for wire in wires]
    groups = [
        metres([(own.span.tile, own.span.ends) for own in spans], 2),
        metres([(tile, [curve[0][:2], curve[-1][:2]]) for tile, curve in curves], 2),
        metres([(tower.tile, (tower.x, tower.y)) for tower in towers], 1),
        metres([(place.tile, place.obstacle[:2]) for _, place in places], 1),
        metres([(f.finding.tile, (f.finding.x, f.finding.y)) for f in faults], 1),
    ]
    every = np.concatenate([group.reshape(-1, 2) for group in groups])
    low, high = every.min(axis=0), every.max(axis=0)
    step = max(*((high - low) / (np.array([WIDTH, _TALLEST]) - 2 * _MARGIN)), 0.05)
    height = round((high - low)[1] / step) + 2 * _MARGIN
    of_spans, of_wires, of_towers, of_places, of_faults = (
        [
            row.ravel().tolist()
            for row in ((group - (low + high) / 2) / [step, -step] + [WIDTH / 2, height / 2]).round(
                1
            )
        ]
        for group in groups
    )
    return Plan(
        crs,
        height,
        WIDTH * step,
        round_up(WIDTH * step / 10),
        list(zip(spans, of_spans, strict=True)),
        of_wires,
        list(zip(towers, of_towers, strict=True)),
        _uncrowded(places, of_places),
        _uncrowded(faults, of_faults),
    )


def _uncrowded[Thing](
    things: list[Thing], pixels: list[list[float]]
) -> list[tuple[Thing, list[float]]]:
    """Of those that would hide each other, the first."""
    firsts: dict[tuple[float, float], tuple[Thing, list[float]]] = {}
    for thing, xy in zip(things, pixels, strict=True):
        firsts.setdefault((xy[0] // _DOT_PIXELS, xy[1] // _DOT_PIXELS), (thing, xy))
    return list(firsts.values())
