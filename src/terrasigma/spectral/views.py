"""What a network is shown of a cube: a few components of each spectrum, perhaps smoothed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.linalg import eigh
from torch import Tensor

from terrasigma.spectral.smoothing import Smoother, contrasts

Floats = NDArray[np.float32]
N_COMPONENTS = 32
_MOST_PAIRS = 60_000
_BEFORE, _AFTER = 0.5, 0.15
# In deviations. No real surface is so far out, and a wild value must not swamp its neighbours.
_FURTHEST = 1e3


@dataclass(frozen=True, eq=False)
class Sight:
    """Of one window."""

    inputs: Tensor
    """By component, row and column."""
    signatures: Tensor
    """What novelty is measured on. Always smoothed, since shadow and haze cover whole regions."""
    is_valid: Tensor
    contrasts: list[Tensor]
    """1 is usual."""
    is_smooth: bool

    def settled(self, values: Tensor) -> Tensor:
        return self._smoother(values, 2)

    @cached_property
    def _smoother(self) -> Smoother:
        return Smoother(self.contrasts, self.is_valid, _AFTER)


@dataclass(frozen=True, eq=False)
class View:
    mean: Floats
    matrix: Floats
    """From bands, less their mean, to components."""
    signal: Floats
    """For each component, the share that neighbours have in common; scaled for `contrasts`."""
    is_smooth: bool

    @classmethod
    def fit(cls, spectra: Floats, is_valid: NDArray[np.bool_], shrinkage: float) -> Self:
        """No `shrinkage` gives minimum noise fractions, and much gives principal components."""
        flat, width = spectra.reshape(len(spectra), -1), is_valid.shape[1]
        valid = np.flatnonzero(is_valid)
        sample = flat[:, _thinned(valid)].astype(float)
        mean, spread = sample.mean(axis=1), sample.std(axis=1).clip(1e-30)
        is_pair = [is_valid[:-1] & is_valid[1:], is_valid & np.roll(is_valid, -1, axis=1)]
        is_pair[1][:, -1] = False
        firsts = [_thinned(np.flatnonzero(own)) for own in is_pair]
        steps = [flat[:, k + step] - flat[:, k] for k, step in zip(firsts, (width, 1), strict=True)]
        differences = np.hstack(steps) / spread[:, None]
        noise = differences @ differences.T / max(2 * differences.shape[1], 1)
        floor = (shrinkage + 1e-4) * max(np.trace(noise) / len(noise), 1e-6)
        covariance = np.atleast_2d(np.cov(sample / spread[:, None]))
        variances, axes = eigh(covariance, noise + floor * np.eye(len(noise)))
        variances, axes = variances[::-1][:N_COMPONENTS], axes[:, ::-1][:, :N_COMPONENTS].T
        axes = axes / np.sqrt(variances.mean())
        noisy = np.square(axes @ differences)
        signal = 1 - noisy.sum(axis=1) / max(
            2 * noisy.shape[1], 1
        ) * variances.mean() / variances.clip(1e-12)
        signal = signal.clip(0.05, 1)
        usual = np.median(np.square(signal) @ noisy) if noisy.size else 1
        signal /= np.sqrt(max(usual, 1e-4))
        return cls(_single(mean), _single(axes / spread), _single(signal), False)

    def components(self, spectra: Floats, is_valid: NDArray[np.bool_]) -> Tensor:
        """Zero where a pixel is not valid."""
        centred = torch.from_numpy(spectra).flatten(1) - torch.from_numpy(self.mean)[:, None]
        found = (torch.from_numpy(self.matrix) @ centred).unflatten(1, is_valid.shape)
        return torch.where(torch.from_numpy(is_valid), found.clamp(-_FURTHEST, _FURTHEST), 0)

    def see(self, components: Tensor, is_valid: Tensor) -> Sight:
        signal = torch.from_numpy(self.signal).to(components)[:, None, None]
        edges = contrasts(components * signal)
        smoothed = Smoother(edges, is_valid, _BEFORE)(components)
        inputs = smoothed if self.is_smooth else components
        return Sight(inputs, smoothed * signal, is_valid, edges, self.is_smooth)


def _single(values: NDArray) -> Floats:
    return np.ascontiguousarray(values, np.float32)


def _thinned(places: NDArray[np.intp]) -> NDArray[np.intp]:
    return places[:: len(places) // _MOST_PAIRS + 1]
