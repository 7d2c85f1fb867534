"""Grow wire points into arcs: each a wire, or a bundle of them, from one support to the next."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.corridors.catenary import Catenary, Floats
from terrasigma.lidar.corridors.kinks import TOWER_METRES, kinks
from terrasigma.lidar.corridors.plan_index import PlanIndex

Rows = NDArray[np.intp]

TUBE_METRES = 0.5
"""Round an arc, or up to `WIDEST_METRES` for a bundle under a wide beam."""
WIDEST_METRES = 0.7
LONG_METRES = 20.0
# A seed's radius and the least length of its arc: dense wires, sparse ones, and then stubs.
_ROUNDS = (8.0, LONG_METRES), (25.0, LONG_METRES), (8.0, 3.0)
_SEED_TUBE_METRES, _FEWEST_POINTS, _STEEPEST = 0.35, 5, 1.2
_MOST_SLACK_METRES, _LEAST_NOISE, _FURTHEST_METRES = 0.5, 0.04, 250.0
_N_PLACES = 16
_MOST_STEPS = 40
_SOLID_SCATTER, _FRINGE_SHARE = 0.27, 0.2
# Fewer points than this may be in line by chance, unless they are alone.
_SURE_POINTS, _ALONE_METRES = 20, 3.0
_MISFIT_METRES, _END_METRES = 0.12, 6.0


@dataclass(frozen=True, eq=False)
class Arc:
    curve: Catenary
    rows: Rows


class Tracer:
    def __init__(self, xyz: Floats, index: PlanIndex, tower_xyz: Floats) -> None:
        self._xyz, self._index = xyz, index
        self._tower_xyz, self._towers = tower_xyz, PlanIndex(tower_xyz)
        self._is_free = np.ones(len(xyz), bool)

    def arcs(self) -> list[Arc]:
        found, order = [], np.random.default_rng(0).permutation(len(self._xyz))
        for radius, least_length in _ROUNDS:
            untried = self._is_free.copy()
            for batch in np.array_split(order, len(order) // 256 + 1):
                for seed in batch[untried[batch]].tolist():
                    if untried[seed] & self._is_free[seed] and (
                        arc := self._from_seed(seed, radius, untried)
                    ):
                        untried[arc.rows] = False
                        if arc.curve.length >= least_length and self._take(arc):
                            found.append(arc)
        return self._joined(found)

    def _from_seed(self, seed: int, radius: float, untried: NDArray[np.bool_]) -> Arc | None:
        place = self._xyz[seed : seed + 1]
        near = self._index.around(place[0], radius)
        near = near[self._is_free[near]]
        offsets = self._xyz[near] - place
        distances = np.sqrt(np.square(offsets).sum(axis=1))
        untried[near[distances < 1]] = False
        within = distances < radius
        if len(rows := near[within][_best_line(offsets[within], distances[within])]) == 0:
            return None
        stops = place[:0]
        for _ in range(4):
            if not (arc := self._grown(rows, place, stops)):
                return None
            if not (found := self._kinks(arc)):
                break
            stops = np.vstack([stops, arc.curve.at(found)])
            low, high = _limits(arc.curve, place, stops)
            stations = arc.curve.local(self._xyz[arc.rows])[0]
            rows = arc.rows[(stations > low) & (stations < high)]
        return arc

    def _grown(self, rows: Rows, seed: Floats, stops: Floats) -> Arc | None:
        longest = 0.0
        for _ in range(_MOST_STEPS):
            if len(rows) < _FEWEST_POINTS:
                return None
            curve = Catenary.fit(self._xyz[rows])
            if curve.length < longest + 0.5:
                break
            longest, reach = curve.length, min(max(curve.length, 30), _FURTHEST_METRES)
            low, high = _limits(curve, seed, stops)
            low, high = max(low, curve.start - reach), min(high, curve.end + reach)
            near = self._index.along(curve.at([low, high]), 2)
            near = near[self._is_free[near]]
            local = curve.local(self._xyz[near])
            misses = np.hypot(*local[1:])
            tube = _tube(curve)
            chosen = (misses < tube + _MOST_SLACK_METRES) & (local[0] > low)
            chosen = np.flatnonzero(chosen & (local[0] < high))
            chosen = chosen[local[0, chosen].argsort()]
            # The further a curve is carried, the less sure it is.
            leverage = np.square(curve.basis(local[0, chosen])).cumsum(axis=0)[1:]
            slack = 2 * np.sqrt(np.square(curve.scatter.clip(_LEAST_NOISE)) @ leverage)
            chosen = chosen[(slack < _MOST_SLACK_METRES) & (misses[chosen] < tube + slack)]
            rows = near[chosen[_followed(local[:, chosen], curve, len(rows))]]
        return Arc(Catenary.fit(self._xyz[rows]), rows) if len(rows) >= _FEWEST_POINTS else None

    def _kinks(self, arc: Arc) -> list[float]:
        towers = self._tower_xyz[self._towers.along(arc.curve.ends, TOWER_METRES)]
        return kinks(arc.curve, self._xyz[arc.rows], towers)

    def _take(self, arc: Arc) -> bool:
        """If it stands out: any line through a tree or a roof finds points."""
        curve, near = arc.curve, self._index.along(arc.curve.ends, _ALONE_METRES)
        stations, aside, above = curve.local(self._xyz[near])
        is_beside = (stations >= curve.start) & (stations <= curve.end)
        # Two clumps are always in line.
        n_places = len(np.unique(curve.local(self._xyz[arc.rows])[0] * _N_PLACES // curve.length))
        around = near[is_beside & (np.hypot(aside, above) < 2 * _tube(curve))]
        excess = len(around) / len(arc.rows) - 1
        is_solid = excess > (0.8 if np.hypot(*curve.scatter) > _SOLID_SCATTER else 5)
        is_near = is_beside & (np.hypot(aside, above) < _ALONE_METRES) & self._is_free[near]
        is_chance = len(arc.rows) < min(_SURE_POINTS, curve.length / 2, is_near.sum() / 1.5)
        if (
            is_solid
            or is_chance
            or _is_misfit(curve, self._xyz[arc.rows])
            or n_places < _FEWEST_POINTS
        ):
            return False
        self._is_free[arc.rows] = False
        # A thin fringe is its own noise, and no wire beside it.
        self._is_free[around] &= excess > _FRINGE_SHARE
        return True

    def _joined(self, arcs: list[Arc]) -> list[Arc]:
        """A short piece cannot be carried across a long gap, but a long one can take it in."""
        arcs = sorted(arcs, key=lambda arc: -arc.curve.length)
        middles = np.array([arc.curve.ends.mean(axis=0) for arc in arcs]).reshape(-1, 3)
        index, is_left, joined = PlanIndex(middles, 128), np.ones(len(arcs), bool), []
        for k, arc in enumerate(arcs):
            if not is_left[k]:
                continue
            is_left[k], curve = False, arc.curve
            far = curve.at([curve.start - _FURTHEST_METRES, curve.end + _FURTHEST_METRES])
            near = index.along(far, 5)
            stations, aside, above = curve.local(middles[near])
            beyond = np.maximum(curve.start - stations, stations - curve.end)
            is_in_line = (np.abs(aside) < 1 + 0.01 * beyond) & (np.abs(above) < 1 + 0.05 * beyond)
            tried = np.flatnonzero(is_left[near] & is_in_line & (beyond > 0))
            for other in near[tried[beyond[tried].argsort()]].tolist():
                if both := self._as_one(arc, arcs[other]):
                    arc, is_left[other] = both, False
            joined.append(arc)
        return joined

    def _as_one(self, *parts: Arc) -> Arc | None:
        rows = np.concatenate([part.rows for part in parts])
        both = Arc(Catenary.fit(self._xyz[rows]), rows)
        allowed = 1.2 * np.max([part.curve.scatter for part in parts], axis=0) + [0.15, 0.05]
        for part in parts:
            scatter = np.sqrt(np.square(both.curve.local(self._xyz[part.rows])[1:]).mean(axis=1))
            if (scatter > allowed).any():
                return None
        low, high = both.curve.start + _END_METRES, both.curve.end - _END_METRES
        is_smooth = both.curve.curvature > 0 and not any(low < s < high for s in self._kinks(both))
        return both if is_smooth else None


def _is_misfit(curve: Catenary, xyz: Floats) -> bool:
    """Whether points stray from it in waves, as when it skims the bottoms of several spans."""
    stations, _, above = curve.local(xyz)
    noise = np.sqrt(np.square(np.diff(above[stations.argsort()])).mean() / 2)
    return bool(curve.scatter[1] > _MISFIT_METRES + 2 * noise)


def _tube(curve: Catenary) -> float:
    return min(max(2.1 * float(np.hypot(*curve.scatter)), TUBE_METRES), WIDEST_METRES)


def _best_line(offsets: Floats, distances: Floats) -> Rows:
    """The points on the fullest line through the origin; none, if that has too few."""
    is_aim = (distances > 1.5) & (np.abs(offsets[:, 2]) < _STEEPEST * np.hypot(*offsets.T[:2]))
    if len(offsets) < _FEWEST_POINTS or not len(aims := np.flatnonzero(is_aim)):
        return np.empty(0, np.intp)
    aims, few = aims[:: len(aims) // 96 + 1], slice(None, None, len(offsets) // 400 + 1)
    directions = offsets[aims] / distances[aims, None]
    misses = np.square(distances[few]) - np.square(directions @ offsets[few].T)
    best = directions[(_SEED_TUBE_METRES**2 - misses).clip(0).sum(axis=1).argmax()]
    on_line = np.flatnonzero(
        np.square(distances) - np.square(offsets @ best) < _SEED_TUBE_METRES**2
    )
    return on_line[: len(on_line) * (len(on_line) >= _FEWEST_POINTS)]


def _limits(curve: Catenary, seed: Floats, stops: Floats) -> tuple[float, float]:
    """The stations of the nearest stop on either side of the seed."""
    own, *others = curve.local(np.vstack([seed, stops]))[0].tolist()
    return (
        max((station for station in others if station <= own), default=-np.inf),
        min((station for station in others if station > own), default=np.inf),
    )


def _followed(local: Floats, curve: Catenary, n_points: int) -> slice:
    """Of points in order along a curve, those up to the furthest runs that keep to it.

    Past a support the curve climbs through other wires, whose points cross it at an angle.
    """
    widest = max(3.0, 8 * curve.length / n_points)
    edges = [0, *(np.flatnonzero(np.diff(local[0]) > widest) + 1).tolist(), local.shape[1]]
    kept = []
    for first, last in zip(edges, edges[1:] * (edges[-1] > 0), strict=False):
        run = local[:, first:last]
        if (run[0, -1] >= curve.start and run[0, 0] <= curve.end) or _is_parallel(run):
            kept += [first, last]
    return slice(kept[0], kept[-1]) if kept else slice(0)


def _is_parallel(run: Floats) -> bool:
    if run.shape[1] < 4 or run[0, -1] - run[0, 0] < 2:
        return False
    run = run - run.mean(axis=1, keepdims=True)
    slopes = run[1:] @ run[0] / (run[0] @ run[0])
    return bool((np.abs(slopes) < [0.06, 0.03]).all())
