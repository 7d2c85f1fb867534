"""How well strips agree with each other, and with themselves."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.positions.errors import rms, robust_deviation
from terrasigma.lidar.positions.job import Tally
from terrasigma.lidar.positions.links import groups_of, squares_of
from terrasigma.lidar.positions.planes import GENTLE, PATCH
from terrasigma.lidar.positions.samples import by_strips, drawn
from terrasigma.lidar.positions.strips import Strips
from terrasigma.report.accuracy_facts import Strip, StripPair

LEAST_PATCHES = 10
# Precision is judged from this share of the patches: the rest may be grass, kerbs and clutter.
_SMOOTHEST = 0.25
# A smooth patch scatters by at most this many times the precision, or by a file's usual step.
_SMOOTH, _LEAST_SCATTER = 2.0, 0.01
# Further than both of these from a pair's median, something has moved between the flights.
_MOVED_DEVIATIONS, _LEAST_MOVED = 5, 0.15
# But a vehicle is higher than this, and lower steps over more than this share are the strips' own.
_LOWEST_VEHICLE, _MOST_MOVED = 1, 0.02
_NOTED_SHARE = 0.05
# Errors are taken to be independent only between squares of this size.
_APART_METRES = 16
# An offset that open surfaces leave more doubtful than this may use the ground under vegetation.
_GOOD_ERROR = 0.002
_IMPLAUSIBLE_METRES = 1
_LEAST_SLOPED, _WORST_SHIFT_ERROR = 20, 0.05


@dataclass(frozen=True, eq=False)
class Relative:
    basis: str | None
    strips: tuple[Strip, ...]
    pairs: tuple[StripPair, ...]
    rmsdz: float
    precision: float
    compared: NDArray
    """The patches that `rmsdz` rests on."""
    is_normalised: bool
    """Whether heights are above the ground, so that nothing was compared."""

    @property
    def notes(self) -> list[str]:
        apart = [
            f"strips {pair.first} and {pair.second} differ by {pair.rmsdz:.1f} m; if one holds "
            "invented points, give a --scheme that lists their class as synthetic"
            for pair in self.pairs
            if pair.rmsdz > _IMPLAUSIBLE_METRES
        ]
        moved = [
            f"on {pair.moved_share:.0%} of their smooth overlap, strips {pair.first} and "
            f"{pair.second} differ so much that it is left out of RMSDz as things that moved"
            for pair in sorted(self.pairs, key=lambda pair: -pair.moved_share)
            if pair.moved_share > _NOTED_SHARE
        ]
        return apart[:1] + moved[:1]


def compare_strips(tallies: Sequence[Tally]) -> Relative:
    strips = Strips.joined([tally.strips for tally in tallies])
    points: dict[int, int] = defaultdict(int)
    for tally in tallies:
        labels = strips.adopt(tally.strips, tally.strips.labels).tolist()
        for label, count in zip(labels, tally.strip_points.tolist(), strict=True):
            points[label] += count
    # Over a ground that is zero throughout, any strips would seem perfect.
    is_normalised = sum(t.n_at_zero for t in tallies) > 0.9 * sum(t.n_ground for t in tallies)
    sample = drawn(_adopted(tally, strips) for tally in tallies if not is_normalised)
    every = {(a, b): own for a, b, own in by_strips(sample)}
    in_open = _Surfaces({key: own[own["is_open"]] for key, own in every.items()})
    anywhere, precisions = _Surfaces(every), in_open.precisions

    pairs, used = {}, {}
    for key in (key for key in every if key[0] != key[1]):
        names = strips.name(key[0]), strips.name(key[1])
        if found := _pair(in_open.smooth(key), *names):
            pairs[key], used[key] = found
        error = np.nan_to_num(found[0].offset_z_error, nan=np.inf) if found else np.inf
        other = _pair(anywhere.smooth(key), *names) if error > _GOOD_ERROR else None
        if other and (not found or other[0].offset_z_error < error):
            rmsdz, share = (found[0].rmsdz, found[0].moved_share) if found else (math.nan, 0.0)
            is_vegetated = not other[1]["is_open"].all()
            pairs[key] = replace(
                other[0], rmsdz=rmsdz, moved_share=share, is_vegetated=is_vegetated
            )

    offsets, of_strip = _offsets(pairs), defaultdict(list)
    for key, own in used.items():
        for label in key:
            of_strip[label].append(own)
    each = (
        Strip(
            strips.name(label),
            points[label],
            offsets.get(label, math.nan),
            _rmsdz(of_strip[label]),
            precisions.get(label, math.nan),
        )
        # Times that are no flight's can make any number of "strips" of a few points.
        for label in sorted(points)
        if points[label] and (strips.is_by_id or label in precisions or points[label] > 100)
    )
    return Relative(
        strips.basis,
        tuple(each),
        tuple(pairs.values()),
        _rmsdz([*used.values()]),
        in_open.precision,
        np.concatenate([np.empty(0, PATCH), *used.values()]),
        is_normalised,
    )


class _Surfaces:
    """Patches by their two strips, and what each strip makes of the smoothest."""

    def __init__(self, patches: dict[tuple[int, int], NDArray]) -> None:
        self._patches = patches
        alone = {
            a: _flattest(own)
            for (a, b), own in patches.items()
            if a == b and len(own) >= LEAST_PATCHES
        }
        self.precisions = {label: _precision(own) for label, own in alone.items()}
        # Not by area: a thin strip's wide patches show the terrain's roughness more than its noise.
        weights = np.array([own["points"].sum(dtype=float) for own in alone.values()])
        self.precision = rms(np.array([*self.precisions.values()]), weights)

    def smooth(self, pair: tuple[int, int]) -> NDArray:
        own, precisions = self._patches[pair], [self.precisions.get(k, np.nan) for k in pair]
        return own[_across(own) <= np.max([*np.multiply(_SMOOTH, precisions), _LEAST_SCATTER])]


def _adopted(tally: Tally, strips: Strips) -> NDArray:
    patches = tally.patches()
    were_two = patches["first"] != patches["second"]
    for name in ("first", "second"):
        patches[name] = strips.adopt(tally.strips, patches[name])
    return patches[were_two == (patches["first"] != patches["second"])]


def _slopes(patches: NDArray) -> NDArray[np.float64]:
    return np.hypot(patches["east"], patches["north"], dtype=float)


def _across(patches: NDArray) -> NDArray[np.float64]:
    """The scatter at right angles to each plane."""
    return patches["scatter"] / np.hypot(1, _slopes(patches))


def _flattest(patches: NDArray) -> NDArray:
    """The gentle ones; but on a hillside, where a few pass for gentle by chance, all."""
    gentle = patches[_slopes(patches) <= GENTLE]
    is_enough = gentle["area"].sum() > patches["area"].sum() / 20
    return gentle if is_enough and len(gentle) >= LEAST_PATCHES else patches


def _precision(patches: NDArray) -> float:
    """Scaled so that, of patches with normal noise, just `_SMOOTHEST` fall below its deviation."""
    # Wilson and Hilferty's quantile of chi-squared: within 1% here, and with no SciPy to load.
    variance = 2 / (9 * patches["freedom"].astype(float))
    expected = (1 - variance + NormalDist().inv_cdf(_SMOOTHEST) * np.sqrt(variance)) ** 1.5
    return float(np.quantile(_across(patches) / expected, _SMOOTHEST))


def _rmsdz(parts: Sequence[NDArray]) -> float:
    patches = np.concatenate([np.empty(0, PATCH), *parts])
    return rms(patches["dz"], patches["area"].astype(float))


def _unmoved(residuals: NDArray) -> NDArray[np.bool_]:
    limit = max(_MOVED_DEVIATIONS * robust_deviation(residuals), _LEAST_MOVED)
    return np.abs(residuals - np.median(residuals)) <= limit


def _pair(smooth: NDArray, first: str, second: str) -> tuple[StripPair, NDArray] | None:
    if len(smooth) < LEAST_PATCHES:
        return None
    level = _flattest(smooth)
    shift, shift_error = _shift(smooth)
    # Moving a slope sideways raises or lowers it, which is no part of the vertical offset.
    east, north = np.nan_to_num(shift)
    dz = level["dz"] + level["east"] * east + level["north"] * north
    kept, shares = _unmoved(dz), level["area"] / level["area"].sum(dtype=float)
    is_step = ~kept & (np.abs(dz - np.median(dz)) < _LOWEST_VEHICLE)
    counts = kept | is_step if shares[is_step].sum() > _MOST_MOVED else kept
    compared, level, dz = level[counts], level[kept], dz[kept]
    weights = level["area"].astype(float)
    offset = float(np.average(dz, weights=weights))
    [error] = _standard_errors(level, (weights * (dz - offset))[:, None] / weights.sum())
    is_steep = bool(_slopes(level).max() > GENTLE)
    offsets = offset, error, *shift, shift_error
    rmsdz, moved = _rmsdz([compared]), float(shares[~counts].sum())
    return StripPair(first, second, len(compared), *offsets, rmsdz, moved, is_steep), compared


def _shift(patches: NDArray) -> tuple[tuple[float, float], float]:
    """East and north, and their standard error; NaN unless slopes face enough ways."""
    untested = (math.nan, math.nan), math.nan
    design = np.column_stack([np.ones(len(patches)), -patches["east"], -patches["north"]])
    # The gradients of level patches are mostly noise, which would pull the shift toward zero.
    lever = design * np.where(patches["is_sloped"][:, None], 1, [1, 0, 0])
    dz, kept = patches["dz"].astype(float), np.abs(patches["dz"] - np.median(patches["dz"])) < 2
    for _ in range(3):
        sloped = lever[kept & patches["is_sloped"]]
        facing = (
            np.linalg.eigvalsh(np.cov(lever[kept, 1:].T)) * kept.sum() if len(sloped) > 1 else 0
        )
        if len(sloped) < _LEAST_SLOPED or np.min(facing) < _LEAST_SLOPED * GENTLE**2:
            return untested
        influence = lever[kept] @ np.linalg.pinv(lever[kept].T @ design[kept]).T
        solution = dz[kept] @ influence
        residuals, used = dz - design @ solution, kept
        kept = _unmoved(residuals)
    error = math.hypot(*_standard_errors(patches[used], influence * residuals[used, None])[1:])
    if not error <= _WORST_SHIFT_ERROR:
        return untested
    return (float(solution[1]), float(solution[2])), error


def _standard_errors(patches: NDArray, contributions: NDArray[np.float64]) -> list[float]:
    """Of sums of each patch's contributions, where near patches may err alike."""
    square = squares_of(np.column_stack([patches["x"], patches["y"]]), _APART_METRES)[1]
    sums = np.array([np.bincount(square, column) for column in contributions.T])
    count = sums.shape[1]
    factor = count / (count - len(sums)) if count > len(sums) else math.nan
    return np.sqrt(np.square(sums).sum(axis=1) * factor).tolist()


def _offsets(pairs: dict[tuple[int, int], StripPair]) -> dict[int, float]:
    """By least squares. Overlaps cannot say which strip is right, so the median one is zero."""
    if not pairs:
        return {}
    labels, ends = np.unique([*pairs], return_inverse=True)
    (a, b), count = ends.reshape(-1, 2).T, len(labels)
    weights = np.array([float(pair.patches) for pair in pairs.values()])
    pulls = weights * [pair.offset_z for pair in pairs.values()]
    normal, groups = np.zeros((count, count)), groups_of(count, a.copy(), b.copy())
    normal[a, b] = normal[b, a] = -weights
    normal -= np.diag(normal.sum(axis=1))
    pulled = np.bincount(b, pulls, count) - np.bincount(a, pulls, count)
    offsets = np.linalg.solve(normal + (groups[:, None] == groups), pulled)
    medians = np.array([np.median(offsets[groups == group]) for group in range(groups.max() + 1)])
    return dict(zip(labels.tolist(), (offsets - medians[groups]).tolist(), strict=True))
