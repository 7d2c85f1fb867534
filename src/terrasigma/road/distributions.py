"""How a shape feature is distributed within a class: the paper's normal fit, and two more."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from terrasigma.road import classes
from terrasigma.road.cloud import FEATURES, Cloud
from terrasigma.road.selection import separation

PAPER_FEATURES = FEATURES[:4]
BINS = 24
_FEWEST, _MOST = 30, 200
_REPLICATES, _EM_STEPS = 49, 30
_LEAST_SPREAD = 1e-4
_SIDES = np.array([1, -1], np.float32)[:, None, None]


@dataclass(frozen=True)
class Fit:
    family: str
    parameters: dict[str, float]
    confidence: float
    """One minus the share of the histogram that stands above the fitted curve."""
    ks: float
    p_value: float
    """Of the Kolmogorov-Smirnov distance `ks`, by refitting samples drawn from the fit."""
    bic: float
    shares: tuple[float, ...]
    """What it expects in each bin."""


@dataclass(frozen=True)
class Distribution:
    """A row of the paper's Table 3."""

    source: str
    kind: str
    feature: str
    """The one that best parts this class from the others."""
    points: int
    neighbourhoods: int
    """The points of one voxel share their features, so these are what is counted."""
    mean: float
    sigma: float
    sigmas: dict[str, float]
    """Of each of the paper's four features."""
    three_sigma: float
    """The share within three sigma of the mean."""
    span: tuple[float, float]
    shares: tuple[float, ...]
    fits: tuple[Fit, ...]
    """Normal, Beta and mixture."""
    best: str
    """The family with the least BIC."""


def class_distributions(source: str, cloud: Cloud, labels: NDArray[np.uint8]) -> list[Distribution]:
    is_used = cloud.is_kept & (labels != classes.SKY)
    features, kinds = cloud.features[: len(PAPER_FEATURES), is_used], labels[is_used]
    voxels = cloud.voxels[is_used]
    firsts = np.unique(voxels * len(classes.NAMES) + kinds, return_index=True)[1]
    features, counts, kinds = features[:, firsts].astype(float), np.bincount(kinds), kinds[firsts]
    return [
        _describe(
            source,
            kind,
            features[:, kinds == kind],
            int(separation(features, kinds == kind).argmax()),
            int(counts[kind]),
        )
        for kind in classes.ASSETS
        if (kinds == kind).sum() >= _FEWEST and features[:, kinds == kind].std(axis=1).min() > 0
    ]


def _describe(source: str, kind: int, features: NDArray, row: int, points: int) -> Distribution:
    values = features[row]
    mean, sigma, edges = float(values.mean()), float(values.std()), _edges(values)
    fits = fit_families(values)
    return Distribution(
        *(source, classes.NAMES[kind], PAPER_FEATURES[row], points, len(values), mean, sigma),
        sigmas=dict(zip(PAPER_FEATURES, features.std(axis=1).tolist(), strict=True)),
        three_sigma=float(np.mean(abs(values - mean) <= 3 * sigma)),
        span=(float(edges[0]), float(edges[-1])),
        shares=tuple((np.histogram(values, edges)[0] / len(values)).tolist()),
        fits=fits,
        best=min(fits, key=lambda fit: fit.bic).family,
    )


def fit_families(values: NDArray[np.float64]) -> tuple[Fit, ...]:
    """For values from 0 to 1. The test takes up to 200 of them."""
    edges, rng = _edges(values), np.random.default_rng(0)
    shares = np.histogram(values, edges)[0] / len(values)
    sample = rng.permutation(values)[None, :_MOST]
    fits = []
    for family in (_Normal, _Beta, _Mixture):
        whole, fitted = family(values[None]), family(sample)
        expected = np.diff(whole.cdf(edges[None])[0])
        replicates = fitted.draw(rng, (_REPLICATES, sample.size))
        distance = float(_distances(sample, fitted)[0])
        n_worse = int((_distances(replicates, family(replicates)) >= distance).sum())
        parameters = {name: float(value[0, 0]) for name, value in whole.parameters.items()}
        fits.append(
            Fit(
                family.__name__[1:].lower(),
                parameters,
                1 - float((shares - expected).clip(0).sum()),
                distance,
                (n_worse + 1) / (_REPLICATES + 1),
                float(
                    len(parameters) * np.log(len(values))
                    - 2 * whole.log_density(values[None]).sum()
                ),
                tuple(expected.tolist()),
            )
        )
    return tuple(fits)


def _edges(values: NDArray) -> NDArray:
    return np.linspace(values.min(), max(values.max(), values.min() + _LEAST_SPREAD), BINS + 1)


def _distances(samples: NDArray, fitted: _Normal | _Beta | _Mixture) -> NDArray:
    count = samples.shape[1]
    gaps = fitted.cdf(np.sort(samples)) - (np.arange(count) + 0.5) / count
    return abs(gaps).max(axis=1) + 0.5 / count


def _moments(x: NDArray) -> tuple[NDArray, NDArray]:
    return x.mean(axis=1, keepdims=True), x.std(axis=1, keepdims=True).clip(_LEAST_SPREAD)


def _log_normal(x: NDArray, mean: NDArray, sigma: NDArray) -> NDArray:
    return -0.5 * ((x - mean) / sigma) ** 2 - np.log(sigma * (2 * np.pi) ** 0.5)


# Each family fits every row of a table at once, which is what makes the test quick.


class _Normal:
    def __init__(self, x: NDArray) -> None:
        self.mean, self.sigma = _moments(x)
        self.parameters: Mapping[str, NDArray] = {"mean": self.mean, "sigma": self.sigma}

    def cdf(self, x: NDArray) -> NDArray:
        return special.ndtr((x - self.mean) / self.sigma)

    def log_density(self, x: NDArray) -> NDArray:
        return _log_normal(x, self.mean, self.sigma)

    def draw(self, rng: np.random.Generator, shape: Sequence[int]) -> NDArray:
        return rng.normal(self.mean, self.sigma, shape)


class _Beta:
    """By moments."""

    def __init__(self, x: NDArray) -> None:
        mean, sigma = _moments(x.clip(1e-6, 1 - 1e-6))
        count = (mean * (1 - mean) / sigma**2 - 1).clip(1e-2)
        self.a, self.b = mean * count, (1 - mean) * count
        self.parameters: Mapping[str, NDArray] = {"alpha": self.a, "beta": self.b}

    def cdf(self, x: NDArray) -> NDArray:
        return special.betainc(self.a, self.b, x.clip(0, 1))

    def log_density(self, x: NDArray) -> NDArray:
        x = x.clip(1e-6, 1 - 1e-6)
        return (
            (self.a - 1) * np.log(x) + (self.b - 1) * np.log1p(-x) - special.betaln(self.a, self.b)
        )

    def draw(self, rng: np.random.Generator, shape: Sequence[int]) -> NDArray:
        return rng.beta(self.a, self.b, shape)


class _Mixture:
    """Two normals, by expectation-maximisation from a split at the mean."""

    def __init__(self, x: NDArray) -> None:
        centre, spread = _moments(x)
        # In standard units, a step needs only sums of powers, and the log odds are a quadratic.
        z = ((x - centre) / spread).astype(np.float32)
        powers = np.stack([np.ones_like(z), z, z * z], axis=1)
        halves, lean = powers.mean(axis=2) / 2, np.where(z <= 0, np.float32(1), np.float32(-1))
        for _ in range(_EM_STEPS):
            sums = halves + _SIDES * np.matvec(powers, lean) / (2 * x.shape[1])
            weights = sums[..., 0].clip(1e-4)
            means = sums[..., 1] / weights
            # No part may shrink onto a single value.
            variances = (sums[..., 2] / weights - means**2).clip(4e-4)
            constants = np.log(weights**2 / variances) - means**2 / variances
            terms = np.stack([constants, 2 * means / variances, -1 / variances], axis=2)
            lean = np.tanh(np.vecmat((terms[0] - terms[1]) / 4, powers))
        self.weight = (weights[0] / weights.sum(axis=0))[:, None].astype(float)
        self.parts = [
            (centre + spread * mean[:, None], spread * np.sqrt(variance[:, None]))
            for mean, variance in zip(means, variances, strict=True)
        ]
        (mean1, sigma1), (mean2, sigma2) = self.parts
        self.parameters: Mapping[str, NDArray] = {
            **{"weight": self.weight, "mean_1": mean1, "sigma_1": sigma1},
            **{"mean_2": mean2, "sigma_2": sigma2},
        }

    def _logs(self, x: NDArray) -> tuple[NDArray, NDArray]:
        first, second = (_log_normal(x, *part) for part in self.parts)
        return first + np.log(self.weight), second + np.log1p(-self.weight)

    def cdf(self, x: NDArray) -> NDArray:
        first, second = (special.ndtr((x - mean) / sigma) for mean, sigma in self.parts)
        return second + self.weight * (first - second)

    def log_density(self, x: NDArray) -> NDArray:
        return np.logaddexp(*self._logs(x))

    def draw(self, rng: np.random.Generator, shape: Sequence[int]) -> NDArray:
        first, second = (rng.normal(*part, shape) for part in self.parts)
        return np.where(rng.random(shape) < self.weight, first, second)
