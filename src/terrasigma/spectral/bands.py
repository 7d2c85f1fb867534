"""The bands that a model reads, and where a cube has them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from terrasigma.errors import InputError
from terrasigma.io.cube import Cube
from terrasigma.spectral.views import Floats

_LEAST_NANOMETRES, _SPACING_SHARE = 1.0, 0.3
_LISTED = 4


@dataclass(frozen=True, eq=False)
class Bands:
    count: int
    """In the training cube."""
    used: NDArray[np.intp]
    wavelengths: NDArray[np.float64] | None
    """Of those used, in nanometres."""
    levels: Floats
    """Of those used, the mean size of their values."""

    def places_in(self, cube: Cube) -> NDArray[np.intp]:
        """By wavelength if both have them, so that order and further bands do not matter."""
        places, count = self.used, len(cube.is_good)
        if self.wavelengths is not None and cube.wavelengths is not None:
            places = self._by_wavelength(cube, self.wavelengths, cube.wavelengths)
        elif count != self.count:
            lacking = "the model's training cube" if self.wavelengths is None else cube.name
            raise InputError(
                f"{cube.name} has {count} bands and the model needs {self.count}; {lacking} has no "
                "wavelengths to match them by, so give the same bands in the same order"
            )
        if len(bad := places[~cube.is_good[places]]):
            raise InputError(
                f"{cube.name} lists as bad {len(bad)} of the bands that the model needs "
                f"({_some(bad + 1)}); train again with those as --bad-bands"
            )
        return places

    def _by_wavelength(self, cube: Cube, wanted: NDArray, found: NDArray) -> NDArray[np.intp]:
        spacing = np.median(np.diff(np.sort(wanted))) if len(wanted) > 1 else 0
        allowed = max(_LEAST_NANOMETRES, _SPACING_SHARE * spacing)
        # Where two spectrometers overlap, the nearest band may be the other's.
        if len(found) == self.count and (np.abs(found[self.used] - wanted) <= allowed).all():
            return self.used
        misses = np.abs(wanted[:, None] - found)
        if len(lacking := wanted[misses.min(axis=1) > allowed]):
            raise InputError(
                f"{cube.name} has {len(found)} bands "
                f"from {found.min():.0f} to {found.max():.0f} nm, "
                f"and none within {allowed:.1f} nm of {len(lacking)} of the model's {len(wanted)} "
                f"({_some(lacking.round())} nm); resample it, or train on this sensor"
            )
        return (misses + allowed * ~cube.is_good).argmin(axis=1)


def read_spectra(
    cube: Cube, window: Window, places: NDArray[np.intp]
) -> tuple[Floats, NDArray[np.bool_]]:
    """In physical units, with which of the values are missing."""
    stored, is_missing = cube.read(window, places)
    return cube.physical(stored, places), is_missing


def _some(numbers: NDArray) -> str:
    return ", ".join(f"{n:.0f}" for n in numbers[:_LISTED]) + "…" * (len(numbers) > _LISTED)
