"""Part an arc's points into the wires of its bundle."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.corridors.arcs import TUBE_METRES, Rows
from terrasigma.lidar.corridors.catenary import Catenary, Floats

RADIUS_METRES = 0.012
"""Of a usual wire. Returns come from somewhere on its top, so no fit finds its axis better."""

_BINS = np.linspace(-0.7, 0.7, 36)
_CENTRES = (_BINS[1:] + _BINS[:-1]) / 2
_BLUR = np.exp(-0.5 * np.square((_CENTRES[:, None] - _CENTRES) / 0.06))
# A wire beneath another is in its shadow, and may have few of the points.
_LEAST_SPACING_METRES, _LEAST_SHARE, _DEEPEST_DIP, _LEAST_SCORE = 0.2, 0.02, 0.7, 2.3
_FEWEST_POINTS, _N_BLOCKS = 5, 10


@dataclass(frozen=True, eq=False)
class Wire:
    curve: Catenary
    rows: Rows
    rms: float
    noise: Floats
    """Aside and above: the standard error of each weight of the curve's `basis`."""

    def error(self, weights: Floats) -> Floats:
        """The standard errors, aside and above, of a sum of the basis with these weights."""
        return self.noise * np.sqrt(weights @ weights)


def wires_of(curve: Catenary, xyz: Floats, rows: Rows) -> list[Wire]:
    """They have the curve's ends. A point that is too far from all of them is in none."""
    points, ends = xyz[rows], curve.ends
    offsets = curve.local(points)[1:]
    misses = np.hypot(*(offsets[:, None] - _modes(offsets).T[..., None]))
    for _ in range(2):
        nearest, least = misses.argmin(axis=0), misses.min(axis=0)
        # Insulators, dampers and marker balls should not pull on the fit.
        is_fitted = least <= max(3.5 * float(np.median(least)), 0.05)
        parts = [points[is_fitted & (nearest == k)] for k in range(len(misses))]
        parts = [part for part in parts if len(part) >= _FEWEST_POINTS] or [points]
        curves = [Catenary.fit(part).between(*ends) for part in parts]
        misses = np.array([np.hypot(*own.local(points)[1:]) for own in curves])
    nearest, least, wires = misses.argmin(axis=0), misses.min(axis=0), []
    for k, (own, part) in enumerate(zip(curves, parts, strict=True)):
        if (is_own := (nearest == k) & (least < TUBE_METRES)).any():
            rms = float(np.sqrt(np.square(least[is_own]).mean()))
            wires.append(Wire(own, rows[is_own], rms, _noise(own, part)))
    return wires


def _modes(offsets: Floats) -> Floats:
    """Peaks of the cross-section that a real dip parts: a wide beam alone makes no bundle."""
    density = _BLUR @ np.histogram2d(offsets[0], offsets[1], _BINS)[0] @ _BLUR
    around = np.lib.stride_tricks.sliding_window_view(np.pad(density, 1), (3, 3)).max(axis=(2, 3))
    peaks = np.argwhere((density == around) & (density >= _LEAST_SHARE * density.max()))
    kept: list[NDArray[np.intp]] = []
    for peak in peaks[np.argsort(-density[*peaks.T], kind="stable")]:
        if all(_are_apart(density, peak, other) for other in kept):
            kept.append(peak)
    return _CENTRES[np.array(kept)]


def _are_apart(density: Floats, lower: NDArray[np.intp], higher: NDArray[np.intp]) -> bool:
    path = density[*np.linspace(lower, higher, 9).round().astype(int).T]
    peak, dip = path[0], path.min()
    is_far = np.hypot(*(_CENTRES[lower] - _CENTRES[higher])) >= _LEAST_SPACING_METRES
    # A blurred count has half the variance of a plain one.
    is_sure = peak - dip > _LEAST_SCORE * np.sqrt((peak + dip) / 2)
    return bool(is_far and is_sure and dip < _DEEPEST_DIP * peak)


def _noise(curve: Catenary, xyz: Floats) -> Floats:
    """Strips and gusts move whole stretches together, so stretches count as the samples, if that
    gives more than the points do."""
    local, n = curve.local(xyz), len(xyz)
    blocks = np.eye(_N_BLOCKS)[local[0].argsort().argsort() * _N_BLOCKS // n]
    sums = (curve.basis(local[0]) * local[1:, None]) @ blocks
    of_points = np.square(local[1:]).sum(axis=1) / max(n - 3, 1)
    of_blocks = np.square(sums).sum(axis=(1, 2)) / 3 * _N_BLOCKS / (_N_BLOCKS - 3)
    return np.sqrt(np.maximum(of_points, of_blocks))
