"""Where the wires of one span meet those of the next."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from terrasigma.lidar.corridors.arcs import LONG_METRES
from terrasigma.lidar.corridors.catenary import Catenary, Floats
from terrasigma.lidar.corridors.plan_index import PlanIndex

OVERRUN_METRES = 8.0
"""An arc may have taken in this much of the next span."""
_FURTHEST_METRES, _WIDEST_MISS_METRES = 45.0, 2.0
_LEAST_DROP, _LEAST_TURN = 0.02, 0.05
# Shorter arcs may be parts of jumpers.
_SHORTEST_METRES = 8.0
_STEPS = np.arange(-OVERRUN_METRES, _FURTHEST_METRES, 0.1)


@dataclass(frozen=True, eq=False)
class End:
    """Of a curve. A distance beyond it is negative where it lies on the curve."""

    curve: Catenary
    sign: int
    """-1 for its start, and 1 for its end."""

    def at(self, beyond: Floats) -> Floats:
        return self.curve.at(self._station + self.sign * beyond)

    def local(self, xyz: Floats) -> Floats:
        local = self.curve.local(xyz)
        local[0] = self.sign * (local[0] - self._station)
        return local

    @property
    def outwards(self) -> Floats:
        return self.sign * self.curve.heading

    @property
    def overrun(self) -> float:
        return min(OVERRUN_METRES, self.curve.length / 2)

    @property
    def _station(self) -> float:
        return self.curve.end if self.sign > 0 else self.curve.start


def junctions(ends: Sequence[End]) -> dict[int, Floats]:
    """For each end that has a partner, the place where their curves cross."""
    tips = np.array([end.at(np.array([0.0, 1.0])) for end in ends]).reshape(-1, 2, 3)
    places, directions = tips[:, 0], tips[:, 1] - tips[:, 0]
    index, meetings = PlanIndex(places, 64), []
    lengths = np.array([end.curve.length for end in ends])
    for k, end in enumerate(ends):
        near = index.around(places[k], 2 * _FURTHEST_METRES)
        near = near[np.minimum(lengths[near], lengths[k]) > _SHORTEST_METRES]
        near = near[(near > k) & (directions[near, :2] @ directions[k, :2] < 0.6)]
        near = near[np.hypot(*(places[near] - places[k]).T[:2]) < 2 * _FURTHEST_METRES]
        drops = directions[near, 2] + directions[k, 2]
        turns = np.hypot(*(directions[near, :2] + directions[k, :2]).T)
        beyond = _STEPS[-end.overrun <= _STEPS]
        path = end.at(beyond)
        for other in near[(drops > _LEAST_DROP) | (turns > _LEAST_TURN)].tolist():
            ahead, aside, above = ends[other].local(path)
            misses = np.where(ahead >= -ends[other].overrun, np.hypot(aside, above), np.inf)
            if misses[best := misses.argmin()] < _WIDEST_MISS_METRES and ahead[best] < _STEPS[-1]:
                cost = misses[best] + 0.05 * (abs(beyond[best]) + abs(ahead[best]))
                cost += min(lengths[k], lengths[other]) < LONG_METRES
                meetings.append((cost, k, other, path[best].copy()))
    found: dict[int, Floats] = {}
    for _, k, other, place in sorted(meetings, key=lambda meeting: meeting[:3]):
        if k not in found and other not in found:
            found[k] = found[other] = place
    return found
