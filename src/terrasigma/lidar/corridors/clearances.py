"""How near each conductor of a span comes to what stands round it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.corridors import nearest
from terrasigma.lidar.corridors.arcs import Rows
from terrasigma.lidar.corridors.bundles import RADIUS_METRES, Wire
from terrasigma.lidar.corridors.catenary import Catenary, Floats
from terrasigma.lidar.corridors.legend import GROUND, OTHER
from terrasigma.lidar.corridors.proximity import nearly_nearest
from terrasigma.lidar.corridors.surroundings import Surroundings
from terrasigma.lidar.corridors.tracing import Bundle
from terrasigma.report.corridor_facts import Interval

STRETCH_METRES = 10.0
LEAST_CHANCE = 0.05
"""A place less likely than this to be inside its limit is not listed."""
_N_KINDS, _SURE, _PLACE_METRES, _LEAST_NOISE = OTHER + 1, 0.8, 2.0, 0.005
# Covers the width of a bundle, and the error of a quick distance.
_SLACK_METRES = 0.8
_MOST_POINTS, _FEWEST_POINTS = 4 * nearest.MOST_POINTS, 40
# A wire this much blurrier than a point is a bundle that cannot be parted, or it swayed.
_BLURRED = 1.6
_END_METRES = 0.7
"""The standard error of where a wire ends."""


@dataclass(frozen=True, eq=False)
class Obstacles:
    """A point is here once for each kind that it may be."""

    rows: Rows
    kinds: NDArray[np.uint8]
    chances: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Approach:
    wire: int
    """Its place among the span's."""
    kind: int
    distance: Interval
    probability: float
    is_nearest: bool
    xyz: Floats
    """On the wire, and then of the obstacle."""


def measured_noise(wires: Sequence[Wire]) -> Floats:
    """Of a point, across and up. A true wire is smooth, so the sharpest ones' scatter is error."""
    scatters = [wire.curve.scatter for wire in wires if len(wire.rows) >= _FEWEST_POINTS]
    columns = np.transpose(scatters or [wire.curve.scatter for wire in wires])
    return np.array([np.median(own[own <= _BLURRED * own.min()]) for own in columns])


class Gauge:
    def __init__(
        self,
        around: Surroundings,
        obstacles: Obstacles,
        limits: Floats,
        noise: Floats,
        reach: float,
    ) -> None:
        self._around, self._obstacles, self._limits = around, obstacles, limits
        self._noise, self._reach = noise.clip(_LEAST_NOISE), reach
        self._window = nearest.WINDOW * float(self._noise.max())
        self._local = around.local.take(obstacles.rows, axis=1)
        self._is_sure = obstacles.chances > _SURE

    def approaches(self, bundles: Sequence[Bundle]) -> Iterator[Approach]:
        """Each wire's nearest of each kind; then the span's worst in each other risky stretch."""
        worst: dict[int, tuple[float, int, Wire, Rows, Floats]] = {}
        wires = ((wire, chosen) for b in bundles for chosen in [self._near(b)] for wire in b.wires)
        taken = set()
        for number, (wire, chosen) in enumerate(wires):
            rough = _rough(wire.curve, self._around.xyz(self._obstacles.rows[chosen]))
            kinds, slots = self._obstacles.kinds[chosen], self._slots(chosen)
            for kind in np.flatnonzero(np.bincount(kinds)).tolist():
                own = kinds == kind
                found, slot = self._approach(number, wire, chosen[own], rough[own], True)
                is_in_reach = found.distance.value < (np.inf if kind == GROUND else self._reach)
                if is_in_reach or found.probability >= LEAST_CHANCE:
                    taken.add(slot)
                    yield found
            is_risky = rough < self._limits[kinds] + self._window / 2
            for slot in np.unique(slots[is_risky]).tolist():
                own = slots == slot
                if (least := float(rough[own].min())) < worst.get(slot, [np.inf])[0]:
                    worst[slot] = least, number, wire, chosen[own], rough[own]
        for slot in sorted(worst.keys() - taken):
            found, _ = self._approach(*worst[slot][1:], False)
            if found.probability >= LEAST_CHANCE:
                yield found

    def _near(self, bundle: Bundle) -> Rows:
        """The obstacles that may be the nearest of their kind, in all or in a risky stretch."""
        slack, kinds = self._window + _SLACK_METRES, self._obstacles.kinds
        path, limits = self._around.path(bundle.curve), self._limits.astype(np.float32)
        rows, quick = nearly_nearest(self._local, path, kinds, self._is_sure, limits, slack)
        slots, is_sure = self._slots(rows), self._is_sure[rows]
        least = np.full((slots.max(initial=0) // _N_KINDS + 1, _N_KINDS), np.inf, np.float32)
        np.minimum.at(least.ravel(), slots[is_sure], quick[is_sure])
        furthest = np.maximum(least.min(axis=0), np.minimum(least, limits)) + slack
        return rows[quick < furthest.take(slots)]

    def _slots(self, rows: Rows) -> Rows:
        """One for each kind in each stretch."""
        stretches = self._local[0, rows].clip(0, self._around.axis.length) // STRETCH_METRES
        return stretches.astype(np.intp) * _N_KINDS + self._obstacles.kinds[rows]

    def _approach(
        self, number: int, wire: Wire, chosen: Rows, rough: Floats, is_nearest: bool
    ) -> tuple[Approach, int]:
        if len(chosen) > _MOST_POINTS:
            # Doubtful points, however many, must not crowd out the sure ones behind them.
            cut = np.partition(rough, _MOST_POINTS)[_MOST_POINTS]
            is_sure = self._is_sure[chosen]
            sure = np.sort(rough[is_sure])[: nearest.MOST_POINTS]
            chosen = chosen[(rough <= cut) | (is_sure & (rough <= sure.max(initial=0)))]
        xyz = self._around.xyz(self._obstacles.rows[chosen])
        stations = _feet(wire.curve, xyz)
        offsets = xyz - wire.curve.at(stations)
        exact = np.sqrt(np.square(offsets).sum(axis=1))
        order = np.lexsort((xyz[:, 0], exact))
        directions = offsets[order] / exact[order, None].clip(1e-9)
        upright = np.square(directions[:, 2])
        shares = np.column_stack([1 - upright, upright])
        scatter = wire.curve.scatter
        blur = (np.square(scatter) - np.square(self._noise)) * (scatter > _BLURRED * self._noise)
        width = np.sqrt(shares[0] @ blur)
        leverage = np.square(wire.curve.basis(stations[order])).sum(axis=0)
        of_fit = shares @ np.square(np.maximum(wire.noise, self._noise)) * leverage
        is_at_end = np.isin(stations[order], [wire.curve.start, wire.curve.end])
        of_end = np.square(directions[:, :2] @ wire.curve.heading * _END_METRES) * is_at_end
        found = nearest.least(
            exact[order] - width,
            self._obstacles.chances[chosen[order]],
            (xyz[order] // _PLACE_METRES).astype(np.int64) @ [1 << 40, 1 << 20, 1],
            np.sqrt(shares @ np.square(self._noise)),
            np.sqrt(of_fit + of_end + RADIUS_METRES**2 + (width / 2) ** 2),
        )
        k = order[found.likeliest]
        kind, ends = int(self._obstacles.kinds[chosen[k]]), np.array([xyz[k] - offsets[k], xyz[k]])
        facts = found.interval(), found.chance_under(self._limits[kind]), is_nearest
        return Approach(number, kind, *facts, ends), int(self._slots(chosen[k : k + 1])[0])


def _rough(curve: Catenary, xyz: Floats) -> Floats:
    return np.sqrt(np.square(xyz - curve.at(_feet(curve, xyz, 1))).sum(axis=1))


def _feet(curve: Catenary, xyz: Floats, n_steps: int = 4) -> Floats:
    """The station of the curve's nearest place to each point."""
    stations = curve.local(xyz)[0].clip(curve.start, curve.end)
    for _ in range(n_steps):
        here = curve.at(stations)
        ahead = (curve.at(stations + 0.01) - here) / 0.01
        step = np.einsum("ij,ij->i", xyz - here, ahead) / np.einsum("ij,ij->i", ahead, ahead)
        stations = (stations + step).clip(curve.start, curve.end)
    return stations
