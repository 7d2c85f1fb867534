"""From what an ensemble says about a vertex to its error in metres."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.spatial import KDTree

from terrasigma.scan.scoring import RIGHT, interval_scores
from terrasigma.scan.surfaces import Surface
from terrasigma.scan.volume import CHANCE, SCALE, SPREAD
from terrasigma.uncertainty.regression import HALF_WIDTH

N_SIGNS = 5
WANTED_PRECISION = 0.86
"""Of held-out invented surface that lies well away from the measured one."""
_FLOORS = np.array([0.02, 0.02, 0.01, 1])
_MOST_POINTS = 20_000


@dataclass(frozen=True)
class Calibration:
    weights: tuple[float, ...] = (-3.0, 0.3, 0.2, 0.2, 0.0)
    """Sigma is the exponential of the signs' weighted sum."""
    max_sigma: float = 0.05
    """Invented surface that is less sure is left out."""

    def sigma(self, signs: NDArray) -> NDArray[np.float64]:
        return np.exp((signs @ self.weights).clip(-9, 2))


@dataclass(frozen=True, eq=False)
class Trial:
    """The judged vertices that were invented for one held-out room."""

    signs: NDArray[np.float64]
    errors: NDArray[np.float64]
    is_far: NDArray[np.bool_]
    weight: float = 1.0


def signs_of(surface: Surface, voxel: float, model_voxel: float) -> NDArray[np.float64]:
    """For each invented vertex: 1, and the logs of the error that members expect, of their spread,
    of the doubt that there is a surface, and of the distance from measured surface."""
    fields, ratio = surface.fields[surface.is_invented].astype(np.float64), voxel / model_voxel
    measured = KDTree(surface.vertices[~surface.is_invented])
    away = measured.query(surface.vertices[surface.is_invented])[0].clip(max=100 / ratio)
    signs = fields[:, SCALE] * ratio, fields[:, SPREAD] * ratio, 1 - fields[:, CHANCE], away * ratio
    return np.column_stack([np.ones(len(away)), np.log(np.transpose(signs) + _FLOORS)])


def calibrate(trials: Sequence[Trial]) -> Calibration:
    """The limit decides which vertices count, and those decide the weights; so both are refined."""
    rows = [np.arange(0, len(t.errors), len(t.errors) // _MOST_POINTS + 1) for t in trials]
    signs, errors, is_far = (
        np.concatenate([getattr(t, name)[own] for t, own in zip(trials, rows, strict=True)])
        for name in ("signs", "errors", "is_far")
    )
    shares = np.repeat(
        [t.weight / max(len(own), 1) for t, own in zip(trials, rows, strict=True)],
        [*map(len, rows)],
    )
    found, is_kept = Calibration(), np.ones(len(errors), bool)
    for _ in range(2):
        weights = _fitted(signs[is_kept], errors[is_kept], shares[is_kept], found.weights)
        sigma = Calibration(weights).sigma(signs)
        found = Calibration(weights, _limit(sigma, errors <= RIGHT, shares * is_far))
        is_kept = sigma <= found.max_sigma
    return found


def _fitted(signs: NDArray, errors: NDArray, shares: NDArray, start: tuple) -> tuple[float, ...]:
    """The least interval score. No sign of doubt may lower sigma."""

    def loss(weights: NDArray) -> float:
        widths = HALF_WIDTH * Calibration(tuple(weights)).sigma(signs)
        return 100 * np.average(interval_scores(errors, widths), weights=shares)

    bounds = [(-9, 2), *[(0, 3)] * (N_SIGNS - 1)]
    return tuple(minimize(loss, start, method="L-BFGS-B", bounds=bounds).x.tolist())


def _limit(sigma: NDArray, is_right: NDArray, shares: NDArray) -> float:
    """The highest that keeps enough right; but the surest tenth stays in any case."""
    order = sigma.argsort()
    slack = (shares * (is_right - WANTED_PRECISION))[order].cumsum()
    return float(sigma[order[np.flatnonzero(slack >= 0).max(initial=len(order) // 10)]])
