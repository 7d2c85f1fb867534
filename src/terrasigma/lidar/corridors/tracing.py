"""From the points labelled wire and tower to conductors, and the supports that they hang on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.corridors.arcs import (
    LONG_METRES,
    TUBE_METRES,
    WIDEST_METRES,
    Arc,
    Rows,
    Tracer,
)
from terrasigma.lidar.corridors.bundles import Wire, wires_of
from terrasigma.lidar.corridors.catenary import Catenary, Floats
from terrasigma.lidar.corridors.junctions import End
from terrasigma.lidar.corridors.plan_index import PlanIndex
from terrasigma.lidar.corridors.supports import Attachment, Support, find_supports

_PAST_END_METRES, _PAST_OPEN_END_METRES = 0.5, 3.0
_FEWEST_POINTS, _BENEATH_METRES, _JUMPER_METRES, _ONWARD = 5, 1.5, 12.0, 0.5

Hung = tuple[Arc, tuple[Attachment | None, Attachment | None]]


@dataclass(frozen=True, eq=False)
class Bundle:
    """One wire, or several that spacers hold together."""

    curve: Catenary
    wires: list[Wire]
    attachments: tuple[Attachment | None, Attachment | None]
    """At its curve's start, and at its end."""
    shortfalls: tuple[float, float]
    """How far short of each its points stop."""

    @property
    def supports(self) -> list[int]:
        return [attachment.support for attachment in self.attachments if attachment]


@dataclass(frozen=True)
class Network:
    bundles: list[Bundle]
    supports: list[Support]
    """Some may hold none of the bundles."""
    idle: list[Support]


def trace(xyz: Floats, towers_xyz: Floats) -> NDArray[np.int32]:
    """For wire points in metres, the number of each one's conductor, or -1."""
    order, numbers = np.lexsort(xyz.T), np.full(len(xyz), -1, np.int32)
    bundles = trace_network(xyz[order], towers_xyz).bundles
    for number, wire in enumerate(wire for bundle in bundles for wire in bundle.wires):
        numbers[order[wire.rows]] = number
    return numbers


def trace_network(xyz: Floats, tower_xyz: Floats) -> Network:
    """Seeds are drawn by row, so sort the wire points if their order must not matter."""
    index = PlanIndex(xyz)
    arcs = Tracer(xyz, index, tower_xyz).arcs()
    # Tower labels scattered along a wire are no pole.
    specks = _claims([arc.curve for arc in arcs], tower_xyz, PlanIndex(tower_xyz), TUBE_METRES)
    solid = np.delete(tower_xyz, np.concatenate([np.empty(0, int), *specks]), axis=0)
    supports = find_supports([End(arc.curve, sign) for arc in arcs for sign in (-1, 1)], solid)
    pairs = [
        (supports.attachments.get(2 * k), supports.attachments.get(2 * k + 1))
        for k in range(len(arcs))
    ]
    kept = _wires([*zip(arcs, pairs, strict=True)])
    curves = [_to_supports(arc.curve, pair, _PAST_OPEN_END_METRES) for arc, pair in kept]
    bundles = []
    for (arc, pair), rows in zip(kept, _claims(curves, xyz, index, WIDEST_METRES), strict=True):
        if len(rows) >= _FEWEST_POINTS:
            seen = Catenary.fit(xyz[rows])
            pair = pair if seen.heading @ arc.curve.heading > 0 else pair[::-1]
            curve = _to_supports(seen, pair, 0)
            if curve.length > 1 and (wires := wires_of(curve, xyz, rows)):
                bundles.append(
                    Bundle(curve, wires, pair, (seen.start - curve.start, curve.end - seen.end))
                )
    return Network(bundles, supports.holding, supports.idle)


def _wires(hung: Sequence[Hung]) -> list[Hung]:
    """A stub counts only if it leads on from a support, where no longer wire does: else it is a
    jumper, an arm or a line of the scan."""
    held = [[attachment.support for attachment in pair if attachment] for _, pair in hung]
    long = defaultdict(list)
    for (arc, pair), own in zip(hung, held, strict=True):
        for support in own if arc.curve.length >= LONG_METRES else ():
            long[support].append(_to_supports(arc.curve, pair, 0))

    def is_wire(curve: Catenary, own: list[int]) -> bool:
        if len(own) != 1 or curve.length >= LONG_METRES:
            return len(own) == len(set(own)) and (bool(own) or curve.length >= LONG_METRES)
        others = long[own[0]]
        for other in others:
            [station], [aside], _ = other.local(curve.at(0))
            is_beneath = other.start - 1 < station < other.end + 1 and abs(aside) < _BENEATH_METRES
            if is_beneath and curve.length < _JUMPER_METRES:
                return False
        return any(abs(other.heading @ curve.heading) > _ONWARD for other in others)

    return [one for one, own in zip(hung, held, strict=True) if is_wire(one[0].curve, own)]


def _to_supports(curve: Catenary, pair: Sequence[Attachment | None], spare: float) -> Catenary:
    own = curve.at([curve.start - spare, curve.end + spare])
    return curve.between(*(held.xyz if held else end for held, end in zip(pair, own, strict=True)))


def _claims(curves: Sequence[Catenary], xyz: Floats, index: PlanIndex, reach: float) -> list[Rows]:
    """Each point within reach goes to the nearest curve."""
    least, owners, claims = np.full(len(xyz), reach), np.full(len(xyz), -1), []
    for k, curve in enumerate(curves):
        near = index.along(curve.ends, 3)
        stations, aside, above = curve.local(xyz[near])
        past = np.maximum(curve.start - stations, stations - curve.end) - _PAST_END_METRES
        misses = np.hypot(np.hypot(aside, above), past.clip(0))
        claims.append(rows := near[is_nearer := misses < least[near]])
        least[rows], owners[rows] = misses[is_nearer], k
    return [np.sort(rows[owners[rows] == k]) for k, rows in enumerate(claims)]
