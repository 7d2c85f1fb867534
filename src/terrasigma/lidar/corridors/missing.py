"""Wires that come to a place from both sides, with nothing traced in the span between."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from terrasigma.lidar.corridors.arcs import LONG_METRES, Rows
from terrasigma.lidar.corridors.catenary import Floats
from terrasigma.lidar.corridors.flaws import Flaw
from terrasigma.lidar.corridors.junctions import End
from terrasigma.lidar.corridors.legend import GROUND, WIRE
from terrasigma.lidar.corridors.plan_index import PlanIndex
from terrasigma.lidar.corridors.spans import Axis
from terrasigma.lidar.corridors.surroundings import Surroundings
from terrasigma.lidar.corridors.tracing import Bundle
from terrasigma.report.corridor_facts import MISLABELLED, NO_RETURNS

FLANK_METRES = 30.0
ASIDE_METRES = 2.0
_LONGEST_METRES, _LONGER = 1000.0, 2.5
_DRIFT, _STEEPEST, _SAME_METRES = 0.01, 0.5, 1.5
_TUBE_METRES, _N_PLACES, _FLANK_POINTS = 0.4, 20, 4
# A sparse wire may go unseen for a span with nothing amiss.
_FEWEST_EXPECTED = 100


@dataclass(frozen=True, eq=False)
class Missing:
    ends: Floats

    @property
    def axis(self) -> Axis:
        chord = (self.ends[1] - self.ends[0])[:2]
        return Axis(self.ends[0, :2], chord / np.hypot(*chord), float(np.hypot(*chord)))

    def flaw(self, around: Surroundings) -> Flaw | None:
        """None if the survey has no points there either."""
        length, unmeasured = around.axis.length, "so it has no clearance"
        if len(rows := self._hanging(around)):
            why = f"{length:,.0f} m of a conductor has returns with the wrong class, {unmeasured}"
            return Flaw(MISLABELLED, rows, WIRE, 0.95, length, why)
        wires = np.flatnonzero(around.kinds == WIRE)
        if not len(wires) or not around.covers(self.ends.mean(axis=0, keepdims=True)):
            return None
        misses = np.linalg.norm(around.xyz(wires) - self.ends[:, None], axis=2)
        rows = np.unique(wires[misses.argsort(axis=1, kind="stable")[:, :_FLANK_POINTS]])
        why = f"{length:,.0f} m of a conductor is missing, {unmeasured}"
        return Flaw(NO_RETURNS, rows, None, 0.8, length, why)

    def _hanging(self, around: Surroundings) -> Rows:
        """Points with other labels, all along one curve between the ends."""
        (along, aside, z), length = around.local, around.axis.length
        is_between = (along > ASIDE_METRES) & (along < length - ASIDE_METRES)
        rows = np.flatnonzero(is_between & (np.abs(aside) < 1) & (around.kinds != GROUND))
        share = along[rows] / length
        depth, bow = np.interp(share, [0, 1], self.ends[:, 2]) - z[rows], 4 * share * (1 - share)
        places, best, most = (share * _N_PLACES).astype(int), rows[:0], _N_PLACES / 2
        for sag in np.arange(0, length / 10, _TUBE_METRES / 2):
            misses = np.abs(depth - sag * bow)
            is_on = misses < _TUBE_METRES
            counts = [
                np.bincount(places[own], minlength=_N_PLACES) for own in (is_on, misses < 1.5)
            ]
            # In a crown, as many points lie beside a curve as on it.
            is_clear = counts[0] > 0.6 * counts[1]
            if (score := is_clear.sum() + 1 - 1 / (1 + is_on.sum())) > most + 1:
                best, most = rows[is_on & is_clear[places]], score - 1
        return best[around.kinds[best] != WIRE]


def missing(bundles: Sequence[Bundle]) -> Iterator[Missing]:
    """Pairs of loose ends that face each other, the best aligned first."""
    loose = [
        (End(bundle.curve, sign), sum(len(wire.rows) for wire in bundle.wires))
        for bundle in bundles
        for sign, held in zip((-1, 1), bundle.attachments, strict=True)
        if bundle.curve.length >= LONG_METRES and not (held and held.is_met)
    ]
    tips = np.reshape([end.at(np.zeros(1)) for end, _ in loose], (-1, 3))
    index, pairs = PlanIndex(tips, 128), []
    for k, (end, n_points) in enumerate(loose):
        reach = min(_LONGER * end.curve.length, _LONGEST_METRES)
        for j in index.along(end.at(np.array([0, reach])), 20).tolist():
            other = loose[j][0]
            [[ahead], [aside], _], [[back], [beside], _] = (
                end.local(tips[[j]]),
                other.local(tips[[k]]),
            )
            off, rise = min(abs(aside), abs(beside)), abs(tips[j, 2] - tips[k, 2])
            is_facing = LONG_METRES < ahead < reach and back > 0.9 * ahead
            is_expected = n_points * ahead / end.curve.length > _FEWEST_EXPECTED
            if is_facing and is_expected and off < 1 + _DRIFT * ahead and rise < _STEEPEST * ahead:
                pairs.append((off + 0.05 * rise + 0.01 * ahead, min(j, k), max(j, k)))
    traced, taken = _Traced(bundles), set[int]()
    for _, k, j in sorted(pairs):
        if not taken & {k, j}:
            taken |= {k, j}
            if not traced.joins(tips[[k, j]]):
                yield Missing(tips[[k, j]])


class _Traced:
    def __init__(self, bundles: Sequence[Bundle]) -> None:
        self._curves = [bundle.curve for bundle in bundles]
        self._index = PlanIndex(np.reshape([c.ends for c in self._curves], (-1, 3)), 64)

    def joins(self, ends: Floats) -> bool:
        """Whether some wire leads from either end toward the other."""
        for here, there in (ends, ends[::-1]):
            for k in np.unique(self._index.around(here, FLANK_METRES) // 2).tolist():
                curve = self._curves[k]
                (near, far), (aside, _), (above, _) = curve.local(np.array([here, there]))
                middle = (curve.start + curve.end) / 2
                if (
                    min(near, far) < middle < max(near, far)
                    and np.hypot(aside, above) < _SAME_METRES
                ):
                    return True
        return False
