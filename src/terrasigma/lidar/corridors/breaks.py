"""What lies on a bundle, whatever its label, and where nothing does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.corridors.arcs import TUBE_METRES, Rows
from terrasigma.lidar.corridors.catenary import Floats
from terrasigma.lidar.corridors.flaws import Flaw
from terrasigma.lidar.corridors.legend import TOWER, WIRE
from terrasigma.lidar.corridors.supports import Support
from terrasigma.lidar.corridors.surroundings import Local, Surroundings, distances
from terrasigma.lidar.corridors.tracing import Bundle
from terrasigma.report.corridor_facts import MISLABELLED, NO_RETURNS

SHORTEST_METRES = 3.0
_CLEAR_METRES, _LEAST_TUBE_METRES, _LABELLED_METRES = 1.5, 0.25, 0.8
_PAST_OPEN_END_METRES = 20.0
# Insulators and jumpers take up the last metres.
_FITTINGS_METRES = 2.0, 6.0
# A gap must be this many times the usual spacing of so many points on its sparser side.
_UNUSUAL, _N_AROUND = 4.0, 24
_FLANK_POINTS = 4


@dataclass(frozen=True, eq=False)
class Sleeve:
    """The points round a bundle, by rising station."""

    rows: Rows
    stations: Floats
    is_labelled: NDArray[np.bool_]
    """As wire."""
    is_on: NDArray[np.bool_]
    """Where a wire is."""
    limits: tuple[float, float]
    """The stations between which it should be seen; infinite at an end with no support."""

    @classmethod
    def of(
        cls,
        bundle: Bundle,
        supports: dict[int, Support],
        around: Surroundings,
        high: Rows,
        local: Local,
    ) -> Self:
        """`high` are the points that may be near it, and `local` their positions."""
        curve, (first, last) = bundle.curve, bundle.attachments
        start = curve.start - _PAST_OPEN_END_METRES * (first is None and curve.length > 40)
        end = curve.end + _PAST_OPEN_END_METRES * (last is None and curve.length > 40)
        path = around.path(replace(curve, start=start, end=end))
        rows = high[distances(local, path) < _CLEAR_METRES]
        stations, aside, above = curve.local(xyz := around.xyz(rows))
        is_on = np.zeros(len(rows), bool)
        for wire in bundle.wires:
            tube = np.clip(3.5 * wire.rms, _LEAST_TUBE_METRES, TUBE_METRES)
            is_on |= np.hypot(*wire.curve.local(xyz)[1:]) < tube
        is_labelled = (around.kinds[rows] == WIRE) & (np.hypot(aside, above) < _LABELLED_METRES)
        spare = [
            float(np.clip(supports[held.support].radius, *_FITTINGS_METRES)) if held else -np.inf
            for held in bundle.attachments
        ]
        order, limits = np.lexsort((above, stations)), (start + spare[0], end - spare[1])
        return cls(rows[order], stations[order], is_labelled[order], is_on[order], limits)

    def hanging(self, around: Surroundings, is_on_any: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Those on it, with other labels, that hang free: a crown round a wire is no mislabel."""
        kinds = around.kinds[self.rows]
        is_other = self.is_on & (kinds != WIRE)
        is_clutter = ~is_on_any[self.rows] & (kinds != WIRE) & (kinds != TOWER)
        return is_other & (5 * self._count(is_clutter) <= self._count(is_other))

    def within_limits(self) -> NDArray[np.bool_]:
        return (self.stations > self.limits[0]) & (self.stations < self.limits[1])

    def mislabelled(self, is_hanging: NDArray[np.bool_], bundle: int) -> Iterator[Flaw]:
        labelled = self.stations[self.is_labelled]
        suspects = np.flatnonzero(is_hanging & self.within_limits())
        gaps, firsts = np.unique(labelled.searchsorted(self.stations[suspects]), return_index=True)
        for gap, own in zip(gaps.tolist(), np.split(suspects, firsts[1:]), strict=False):
            flanks = np.append(labelled[max(gap - 1, 0) : gap + 1], self.stations[own])
            if len(own) > 1 and (length := float(np.ptp(flanks))) > SHORTEST_METRES:
                why = f"{length:,.0f} m of a conductor has returns with the wrong class"
                probability = min(1 - 0.3 ** len(own), 0.99)
                yield Flaw(MISLABELLED, self.rows[own], WIRE, probability, length, why, bundle)

    def unseen(self, bundle: int) -> Iterator[Flaw]:
        returns = np.flatnonzero((self.is_on | self.is_labelled) & self.within_limits())
        ends = [limit for limit in self.limits if np.isfinite(limit)]
        stations = np.sort(np.append(self.stations[returns], ends))
        labelled = np.flatnonzero(self.is_labelled)
        spacings = np.diff(stations)
        for k in np.flatnonzero(spacings > SHORTEST_METRES).tolist():
            sides = spacings[max(k - _N_AROUND, 0) : k], spacings[k + 1 :][:_N_AROUND]
            usual = [_usual(side) for side in sides if len(side) >= _N_AROUND // 4]
            if usual and (ratio := spacings[k] / max(usual)) > _UNUSUAL and len(labelled):
                at = self.stations[labelled].searchsorted(stations[k : k + 2].mean())
                rows = self.rows[labelled[max(at - _FLANK_POINTS, 0) : at + _FLANK_POINTS]]
                why = f"{spacings[k]:,.0f} m of a conductor has no returns; it needs a reflight"
                probability = min(1 - 0.4 * np.exp(_UNUSUAL - ratio), 0.99)
                stretch = float(stations[k]), float(stations[k + 1])
                yield Flaw(NO_RETURNS, rows, None, probability, spacings[k], why, bundle, stretch)

    def _count(self, chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
        """How many of the chosen are abreast of each point."""
        stations, reach = self.stations[chosen], np.array([[-_CLEAR_METRES], [_CLEAR_METRES]])
        first, last = stations.searchsorted(self.stations + reach)
        return last - first


def _usual(spacings: Floats) -> float:
    """The spacing that a random place lies in, which clumps of returns do not shrink. The widest
    is left out, since it may be another gap."""
    spacings = np.sort(spacings)[:-1]
    return float(spacings @ spacings / max(spacings.sum(), 1e-9)) + 1e-9
