"""Group bundles into spans."""

from dataclasses import dataclass, field

import numpy as np

from terrasigma.lidar.corridors.catenary import Floats
from terrasigma.lidar.corridors.plan_index import PlanIndex
from terrasigma.lidar.corridors.tracing import Bundle, Network

_PARALLEL, _BESIDE_METRES = 0.98, 15.0


@dataclass(frozen=True, eq=False)
class Axis:
    """A straight line on the plan."""

    start: Floats
    heading: Floats
    length: float

    @property
    def end(self) -> Floats:
        return self.start + self.length * self.heading

    def local(self, xyz: Floats) -> Floats:
        """Rows of distance along it, distance to its left, and height."""
        (east, north), x, y = self.heading, xyz[:, 0] - self.start[0], xyz[:, 1] - self.start[1]
        return np.array([x * east + y * north, y * east - x * north, xyz[:, 2]])

    def world(self, local: np.ndarray) -> Floats:
        (east, north), (along, aside, z) = self.heading, local.astype(float)
        x, y = along * east - aside * north, along * north + aside * east
        return np.column_stack([self.start[0] + x, self.start[1] + y, z])


@dataclass(frozen=True, eq=False)
class Crossing:
    """A span, before its surroundings are known."""

    axis: Axis
    supports: tuple[int | None, int | None]
    bundles: list[Bundle]


@dataclass(eq=False)
class _Group:
    first: Bundle
    supports: list[int | None]
    bundles: list[Bundle] = field(default_factory=list)

    def takes(self, bundle: Bundle) -> bool:
        own, curve = _supports(bundle), self.first.curve
        if abs(alike := float(bundle.curve.heading @ curve.heading)) < _PARALLEL:
            return False
        pairs = [*zip(self.supports, own[:: int(np.sign(alike))], strict=True)]
        if bundle.supports:
            return all(new in (None, old) for old, new in pairs)
        station = curve.local(bundle.curve.at(0))[0, 0]
        beside = (other.curve.local(bundle.curve.at(0))[1, 0] for other in self.bundles)
        return curve.start < station < curve.end and min(map(abs, beside)) < _BESIDE_METRES


def crossings(network: Network) -> list[Crossing]:
    """From west to east."""
    bundles = sorted(network.bundles, key=lambda b: (-len(b.supports), -b.curve.length))
    middles = np.array([bundle.curve.at(0)[0] for bundle in bundles]).reshape(-1, 3)
    index, is_left, found = PlanIndex(middles, 128), np.ones(len(bundles), bool), []
    for k, first in enumerate(bundles):
        if is_left[k]:
            is_left[k], group = False, _Group(first, _supports(first), [first])
            near = np.sort(index.along(first.curve.ends, 4 * _BESIDE_METRES))
            # Twice, since a far phase may be beside only the middle one.
            for other in np.tile(near[is_left[near]], 2).tolist():
                if is_left[other] and group.takes(bundles[other]):
                    is_left[other] = False
                    group.bundles.append(bundles[other])
            found.append(_crossing(group, network))
    return sorted(found, key=lambda crossing: tuple(crossing.axis.start + crossing.axis.end))


def _supports(bundle: Bundle) -> list[int | None]:
    return [attachment.support if attachment else None for attachment in bundle.attachments]


def _crossing(group: _Group, network: Network) -> Crossing:
    ends, heading = np.vstack([b.curve.ends for b in group.bundles]), group.first.curve.heading
    along, aside, _ = Axis(ends[0, :2], heading, 0).local(ends)
    middle = ends[0, :2] + (aside.min() + aside.max()) / 2 * np.array([-heading[1], heading[0]])
    start, end = (
        middle + station * heading if support is None else network.supports[support].xy
        for support, station in zip(group.supports, (along.min(), along.max()), strict=True)
    )
    # Wires set the heading, since the middle of a tower with arms on one side is beside them.
    length = float((end - start) @ heading)
    if length <= 0:
        # Its supports stand beside it, in the wrong order.
        start, length = middle + along.min() * heading, float(np.ptp(along))
    start = middle + float((start - middle) @ heading) * heading
    axis = Axis(start, heading, length)

    def place(bundle: Bundle) -> tuple[float, float]:
        _, [aside], [height] = axis.local(bundle.curve.at(0))
        return round(aside), height

    return Crossing(axis, (group.supports[0], group.supports[1]), sorted(group.bundles, key=place))
