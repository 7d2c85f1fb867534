"""From the points labelled wire and tower to conductors, and the supports that they hang on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.corridors.arcs import LONG_METRES, TUBE_METRES, Arc, Rows, Tracer
from terrasigma.lidar.corridors.bundles import Wire, wires_of
from terrasigma.lidar.corridors.catenary import Catenary, Floats
from terrasigma.lidar.corridors.junctions import End
from terrasigma.lidar.corridors.plan_index import PlanIndex
from terrasigma.lidar.corridors.supports import Attachment, Support, find_supports

_WIDEST_METRES, _PAST_END_METRES, _PAST_OPEN_END_METRES = 0.75, 0.5, 3.0
_FEWEST_POINTS = 5


@dataclass(frozen=True, eq=False)
class Bundle:
    """One wire, or several that spacers hold together."""

    curve: Catenary
    wires: list[Wire]
    attachments: tuple[Attachment | None, Attachment | None]
    """At its curve's start, and at its end."""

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
    kept = [(a, p) for a, p in zip(arcs, pairs, strict=True) if _is_wire(a, p, supports.holding)]
    curves = [_to_supports(arc.curve, pair, _PAST_OPEN_END_METRES) for arc, pair in kept]
    bundles = []
    for (arc, pair), rows in zip(kept, _claims(curves, xyz, index, _WIDEST_METRES), strict=True):
        if len(rows) >= _FEWEST_POINTS:
            curve = Catenary.fit(xyz[rows])
            pair = pair if curve.heading @ arc.curve.heading > 0 else pair[::-1]
            curve = _to_supports(curve, pair, 0)
            if curve.length > 1 and (wires := wires_of(curve, xyz, rows)):
                bundles.append(Bundle(curve, wires, pair))
    return Network(bundles, supports.holding, supports.idle)


def _is_wire(arc: Arc, pair: Sequence[Attachment | None], supports: Sequence[Support]) -> bool:
    """A stub counts only if it leaves a support: jumpers and arms stay within theirs."""
    held = [attachment.support for attachment in pair if attachment]
    if len(held) > len(set(held)):
        return False
    if arc.curve.length >= LONG_METRES or len(held) == 2:
        return True
    return any(np.hypot(*(arc.curve.ends[:, :2] - supports[k].xy).T).max() > 3 for k in held)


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
