"""What lies on a bundle, whatever its label, and where nothing does."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.corridors.arcs import Rows
from terrasigma.lidar.corridors.catenary import Floats
from terrasigma.lidar.corridors.flaws import Flaw
from terrasigma.lidar.corridors.legend import TOWER, WIRE
from terrasigma.lidar.corridors.proximity import within
from terrasigma.lidar.corridors.supports import Support
from terrasigma.lidar.corridors.surroundings import Local, Surroundings
from terrasigma.lidar.corridors.tracing import Bundle
from terrasigma.report.corridor_facts import MISLABELLED, NO_RETURNS

SHORTEST_METRES = 3.0
_CLEAR_METRES, _LEAST_TUBE_METRES, _LABELLED_METRES = 1.5, 0.25, 0.8
_PAST_OPEN_END_METRES, _LEAST_RUN_METRES = 20.0, 0.5
# Insulators and jumpers take up the last metres.
_FITTINGS_METRES = 2.0, 8.0
# Of the spacings on either side, the widest make the tail; a few of those may be gaps too. However
# even they are, one lost return makes no gap.
_N_AROUND, _N_TAIL, _N_SUSPECT, _LEAST_SHARE = 100, 18, 3, 0.16
# A gap is reported if chance leaves fewer than this many like it in a kilometre of the wire.
_RARE = 0.15
_AROUND_METRES, _FLANK_POINTS = 60.0, 4
_STRAND_POINTS = 3


@dataclass(frozen=True, eq=False)
class Sleeve:
    """The points round a bundle, by rising station."""

    rows: Rows
    stations: Floats
    is_labelled: NDArray[np.bool_]
    """As wire."""
    is_on: NDArray[np.bool_]
    """Where a wire is."""
    nearest: NDArray[np.intp]
    """Of the bundle's wires."""
    limits: tuple[float, float]
    """The stations between which it should be seen; infinite at an end with no support."""
    strand: int | None = None
    """Which of the bundle's wires, if it holds the points of only one."""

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
        rows = high[within(local, path, _CLEAR_METRES)]
        stations, aside, above = curve.local(xyz := around.xyz(rows))
        misses = np.array([np.hypot(*wire.curve.local(xyz)[1:]) for wire in bundle.wires])
        tubes = np.clip([[3.5 * w.rms] for w in bundle.wires], _LEAST_TUBE_METRES, _LABELLED_METRES)
        is_on, nearest = (misses < tubes).any(axis=0), misses.argmin(axis=0)
        is_labelled = (around.kinds[rows] == WIRE) & (np.hypot(aside, above) < _LABELLED_METRES)
        spare = [
            float(np.clip(supports[held.support].radius, *_FITTINGS_METRES)) if held else -np.inf
            for held in bundle.attachments
        ]
        whole = cls(rows, stations, is_labelled, is_on, nearest, (start + spare[0], end - spare[1]))
        return whole._part(np.lexsort((above, stations)))

    def hanging(self, around: Surroundings, is_on_any: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Those on it, with other labels, that hang free: a crown round a wire is no mislabel."""
        kinds = around.kinds[self.rows]
        is_other = self.is_on & (kinds != WIRE)
        is_clutter = ~is_on_any[self.rows] & (kinds != WIRE) & (kinds != TOWER)
        return is_other & (5 * self._count(is_clutter) <= self._count(is_other))

    def within_limits(self) -> NDArray[np.bool_]:
        return (self.stations > self.limits[0]) & (self.stations < self.limits[1])

    def breaks(
        self, around: Surroundings, bundle: Bundle, number: int, is_hanging: NDArray[np.bool_]
    ) -> list[Flaw]:
        """One wire of a bundle may be mislabelled alone. It is not missed alone: it is often in
        another's shadow, and that other shows where it hangs."""
        found = [*self._mislabelled(is_hanging, number), *self._unseen(around, bundle, number)]
        taken = np.reshape([flaw.stretch for flaw in found], (-1, 2))
        for k in range(len(bundle.wires)) if bundle.wires[1:] else ():
            strand = replace(self._part(own := self.nearest == k), strand=k)
            for flaw in strand._mislabelled(is_hanging[own], number):
                assert flaw.stretch
                if not ((taken[:, 0] < flaw.stretch[1]) & (taken[:, 1] > flaw.stretch[0])).any():
                    found.append(flaw)
        return found

    def _part(self, chosen: NDArray) -> Self:
        names = "rows", "stations", "is_labelled", "is_on", "nearest"
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})

    def _mislabelled(self, is_hanging: NDArray[np.bool_], bundle: int) -> Iterator[Flaw]:
        labelled = self.stations[self.is_labelled]
        suspects = np.flatnonzero(is_hanging & self.within_limits())
        gaps, firsts = np.unique(labelled.searchsorted(self.stations[suspects]), return_index=True)
        for gap, own in zip(gaps.tolist(), np.split(suspects, firsts[1:]), strict=False):
            flanks = np.append(labelled[max(gap - 1, 0) : gap + 1], self.stations[own])
            start, end = self.stations[own[[0, -1]]].tolist()
            is_run = end - start > _LEAST_RUN_METRES
            is_run &= self.strand is None or len(own) >= _STRAND_POINTS
            if is_run and (length := float(np.ptp(flanks))) > SHORTEST_METRES:
                why = f"{length:,.0f} m of a conductor has returns with the wrong class"
                probability = min(1 - 0.3 ** len(own), 0.99)
                where = bundle, self.strand or 0, (start, end)
                yield Flaw(MISLABELLED, self.rows[own], WIRE, probability, length, why, *where)

    def _unseen(self, around: Surroundings, bundle: Bundle, number: int) -> Iterator[Flaw]:
        returns = np.flatnonzero((self.is_on | self.is_labelled) & self.within_limits())
        ends = [limit for limit in self.limits if np.isfinite(limit)]
        stations = np.sort(np.append(self.stations[returns], ends))
        labelled, spacings = np.flatnonzero(self.is_labelled), np.diff(stations)
        for k in np.flatnonzero(spacings > SHORTEST_METRES).tolist():
            start, end = stations[k : k + 2].tolist()
            if (rate := _chance_gaps(stations, k)) > _RARE or not len(labelled):
                continue
            # The survey may stop short of the support.
            if all(around.covers(bundle.curve.at(limit)) for limit in {start, end} & {*ends}):
                at = self.stations[labelled].searchsorted((start + end) / 2)
                rows = self.rows[labelled[max(at - _FLANK_POINTS, 0) : at + _FLANK_POINTS]]
                why = f"{end - start:,.0f} m of a conductor has no returns"
                probability = min(1 - 0.4 * rate / _RARE, 0.99)
                where = number, 0, (start, end)
                yield Flaw(NO_RETURNS, rows, None, probability, end - start, why, *where)

    def _count(self, chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
        """How many of the chosen are abreast of each point."""
        stations, reach = self.stations[chosen], np.array([[-_CLEAR_METRES], [_CLEAR_METRES]])
        first, last = stations.searchsorted(self.stations + reach)
        return last - first


def _chance_gaps(stations: Floats, k: int) -> float:
    """How many spacings as wide as this a kilometre would have, by an exponential tail that is
    fitted to the widest round it."""
    # A scan in step with the wire gives dense clumps, and gaps between all of them.
    near = stations.searchsorted([stations[k] - _AROUND_METRES, stations[k + 1] + _AROUND_METRES])
    count = max(2 * _N_AROUND, int(near[1] - near[0]))
    first = max(min(k - count // 2, len(stations) - count - 2), 0)
    others = np.sort(np.delete(np.diff(stations[first : first + count + 2]), k - first))[::-1]
    if (n_tail := min(_N_TAIL, len(others) // 2)) <= _N_SUSPECT + 1:
        return np.inf
    excesses = others[:n_tail].clip(max=others[_N_SUSPECT]) - others[n_tail]
    scale = max(excesses.sum() / (n_tail - _N_SUSPECT), _LEAST_SHARE * others[n_tail], 1e-3)
    excess, n = max(stations[k + 1] - stations[k] - others[n_tail], 0) / scale, n_tail - _N_SUSPECT
    # The scale is itself an estimate, which makes the tail heavier.
    return float(1000 * n_tail / max(others.sum(), 1) * (1 + excess / n) ** -n)
