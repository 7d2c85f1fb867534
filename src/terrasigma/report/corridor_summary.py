"""What matters most of a corridor, for its page, its profiles and the terminal."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from terrasigma.report.corridor_colours import LIKELY, POSSIBLE
from terrasigma.report.corridor_facts import (
    REFLIGHT,
    REWORK,
    Clearance,
    Conductor,
    Fault,
    Interval,
    Lines,
    Span,
)

PROFILES = "profiles"
N_DRAWN = 8
_PLACE_METRES = 10


@dataclass(frozen=True)
class Counts:
    likely_inside: int
    """Places whose probability of being inside the limit is a half or more."""
    possibly_inside: int
    """The others from 5%."""
    rework: int
    reflight: int
    towers: int
    spans: int
    conductors: int
    wire_points: int
    assigned_points: int
    """The wire points that lie on a conductor."""


@dataclass
class SpanSummary:
    span: Span
    conductors: list[Conductor] = field(default_factory=list)
    least: dict[str, Clearance] = field(default_factory=dict)
    """By class."""
    places: list[Clearance] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    @property
    def probability(self) -> float:
        return self.places[0].probability if self.places else 0

    @property
    def tightest(self) -> Clearance | None:
        return min(self.places[:1] or self.least.values(), key=margin, default=None)

    @property
    def sag(self) -> float:
        """The greatest, of the conductors that were seen whole."""
        return max((wire.sag.value for wire in self.conductors if wire.is_whole), default=math.nan)

    @property
    def route(self) -> str:
        start, end = (
            "the survey's edge" if id is None else f"tower {id}"
            for id in (self.span.start_tower, self.span.end_tower)
        )
        return "edge to edge of the survey" if start == end else f"{start} to {end}"

    def count(self, action: str) -> int:
        return sum(fault.action == action for fault in self.faults)


class Summary:
    def __init__(self, lines: Lines) -> None:
        self.lines, self.places = lines, places_of(lines.clearances)
        spans = self.spans = {span.id: SpanSummary(span) for span in lines.spans}
        for conductor in lines.conductors:
            spans[conductor.span].conductors.append(conductor)
        for clearance in sorted(lines.clearances, key=margin):
            spans[clearance.span].least.setdefault(clearance.to, clearance)
        for place in self.places:
            spans[place.span].places.append(place)
        for fault in lines.faults:
            if fault.span is not None:
                spans[fault.span].faults.append(fault)
        self.worst_first = sorted(spans.values(), key=_urgency)
        self.drawn = [own.span.id for own in self.worst_first[:N_DRAWN]]

        n_likely = sum(place.probability >= LIKELY for place in self.places)
        actions = [fault.action for fault in lines.faults]
        self.counts = Counts(
            *(n_likely, len(self.places) - n_likely),
            *(actions.count(REWORK), actions.count(REFLIGHT)),
            *(len(lines.towers), len(lines.spans), len(lines.conductors)),
            lines.wire_points,
            lines.assigned_points,
        )


def places_of(clearances: Iterable[Clearance]) -> list[Clearance]:
    """Those that may be inside the limit, the likeliest first. A tree that is near three
    conductors is one place, and its worst clearance stands for it."""
    places, taken = [], defaultdict[tuple[int, str], list[float]](list)
    possible = (clearance for clearance in clearances if clearance.probability >= POSSIBLE)
    for clearance in sorted(possible, key=lambda c: (-round(c.probability, 2), margin(c))):
        others = taken[clearance.span, clearance.to]
        if all(abs(clearance.along - along) > _PLACE_METRES for along in others):
            others.append(clearance.along)
            places.append(clearance)
    return places


def profile_name(span: int) -> str:
    """Within a corridor's folder."""
    return f"{PROFILES}/span-{span:04}.svg"


def limits_text(limits: dict[str, float]) -> str:
    if len(set(limits.values())) == 1:
        return f"{max(limits.values()):.4g} m"
    return ", ".join(f"{name} {metres:.4g} m" for name, metres in limits.items())


def chance_text(probability: float) -> str:
    """A model is never certain."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def metres_text(metres: float) -> str:
    return f"{metres:.2f}\u00a0m" if math.isfinite(metres) else "–"


def interval_text(interval: Interval) -> str:
    """An obstacle that may not exist has no upper bound."""
    if math.isfinite(interval.upper):
        return f"{interval.lower:.2f} to {interval.upper:.2f}"
    return f"{interval.lower:.2f} or more" if math.isfinite(interval.lower) else "–"


WORDS = {"chance": chance_text, "metres": metres_text, "interval": interval_text}
"""For templates."""


def margin(clearance: Clearance) -> float:
    return clearance.distance.value - clearance.limit


def _urgency(own: SpanSummary) -> tuple[float, ...]:
    room = margin(own.tightest) if own.tightest else math.inf
    if own.probability >= LIKELY:
        return 0, room
    return 1, -own.count(REFLIGHT), -own.probability, -own.count(REWORK), room
