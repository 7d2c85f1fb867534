"""Cloud shadow and haze on a hyperspectral image. Their shapes follow physics, and no real sky."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

Floats = NDArray[np.floating]
_USUAL_NANOMETRES = 400, 2500


def cloud_cover(shape: tuple[int, int], share: float, random: np.random.Generator) -> Floats:
    """From 0 in the clear to 1 under a cloud, with soft edges. Over a half on `share` of it."""
    field = gaussian_filter(random.standard_normal(shape), min(shape) / 12)
    return (0.5 + 2 * (field - np.quantile(field, 1 - share)) / field.std()).clip(0, 1)


def shadowed(
    spectra: Floats, cover: Floats, depth: float, nanometres: Floats | None = None
) -> Floats:
    """`depth` of the sun is cut off. Blue skylight remains, and so does the path radiance."""
    sky = (0.35 * _relative(spectra, nanometres) ** -1.5).clip(0.03, 0.7)
    dark = spectra.min(axis=(1, 2), keepdims=True)
    return dark + (spectra - dark) * (1 - depth * cover * (1 - sky))


def hazy(
    spectra: Floats, cover: Floats, thickness: float, nanometres: Floats | None = None
) -> Floats:
    """`thickness` is the aerosol's optical depth at 500 nm. It glows like the brightest ground."""
    passed = np.exp(-thickness * cover * _relative(spectra, nanometres) ** -1.3)
    return spectra * passed + np.quantile(spectra, 0.99, axis=(1, 2), keepdims=True) * (1 - passed)


def _relative(spectra: Floats, nanometres: Floats | None) -> Floats:
    known = np.linspace(*_USUAL_NANOMETRES, len(spectra)) if nanometres is None else nanometres
    return known[:, None, None] / 500
