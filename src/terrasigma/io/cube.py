"""A hyperspectral cube: its bands, and its spectra with what is missing from them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader
from rasterio.windows import Window

from terrasigma.errors import InputError
from terrasigma.io.rasters import band_names, envi_header, open_raster, reading

MOST_BANDS, MOST_PIXELS = 2048, 4_000_000_000
_NANOMETRES = {"nm": 1, "nanomet": 1, "um": 1e3, "µm": 1e3, "μm": 1e3, "micro": 1e3}
_IN_WORDS = re.compile(rf"(\d+\.?\d*) *({'|'.join(_NANOMETRES)})", re.IGNORECASE)
# With fewer bands, a real pixel may well be the same in all.
_FLAT_BANDS = 8
# Far beyond any radiance, and short of overflow.
_LARGEST = 1e15
_KEYS_READ = (
    "bbl|byte order|coordinate system string|data (gain values|ignore value|offset values|type)|"
    "header offset|interleave|map info|reflectance scale factor|wavelength( units)?"
)


class Cube:
    def __init__(self, raster: DatasetReader, nodata: float | None) -> None:
        self.raster, self.name = raster, Path(raster.name).name
        self.height, self.width = raster.shape
        if raster.count > MOST_BANDS or self.height * self.width > MOST_PIXELS:
            raise InputError(
                f"{self.name} is past the limit of {MOST_BANDS:,} bands and {MOST_PIXELS:,} pixels"
            )
        _check_spaces(raster)
        header = {key.lower(): value for key, value in raster.tags(ns="ENVI").items()}
        layout = header.get("interleave", "").lower()[:3]
        # GDAL would take it for bsq, and so scramble the spectra.
        if raster.driver == "ENVI" and raster.count > 1 and layout not in ("bsq", "bil", "bip"):
            raise InputError(f"the header of {self.name} needs an interleave of bsq, bil or bip")
        self._is_alpha = np.array([kind == ColorInterp.alpha for kind in raster.colorinterp])
        self.wavelengths = _wavelengths(raster, self._is_alpha)
        """In nanometres, if every band has one."""
        self.is_good = ~self._is_alpha & (self._listed(header, "bbl", raster.count) != 0)
        if not self.is_good.any():
            raise InputError(f"{self.name} lists every band as bad")
        self._nodata = raster.nodata if nodata is None else nodata
        factor = self._listed(header, "reflectance_scale_factor", 1)[0] or 1
        self.scales, self.offsets = np.divide([raster.scales, raster.offsets], factor)
        """From stored values to physical ones."""
        self._has_mask = MaskFlags.per_dataset in raster.mask_flag_enums[0]

    def read(self, window: Window, bands: NDArray[np.intp]) -> tuple[NDArray[np.float32], NDArray]:
        """Stored values by band, row and column; and which of them are missing."""
        stored, is_missing = self.read_declared(window, bands)
        is_missing[:, self.is_fill(stored)] = True
        return stored, is_missing

    def read_declared(
        self, window: Window, bands: NDArray[np.intp]
    ) -> tuple[NDArray[np.float32], NDArray]:
        """As `read`, but without undeclared fill, which depends on the bands that are used."""
        with reading(self.raster):
            # GDAL's quick paths need every band.
            stored = self.raster.read(window=window)
            is_masked = self._has_mask and self.raster.read_masks(1, window=window) == 0
        is_masked |= (stored[self._is_alpha] == 0).any(axis=0)
        stored = stored if np.array_equal(bands, range(len(stored))) else stored[bands]
        is_float = stored.dtype.kind == "f"
        is_missing = ~(np.abs(stored) < _LARGEST) if is_float else np.zeros(stored.shape, bool)
        # A dark band may really be 0, and a pixel that is 0 throughout is flat.
        if self._nodata:
            is_missing |= stored == self._nodata
        is_missing[:, is_masked] = True
        with np.errstate(over="ignore"):
            return stored.astype(np.float32, copy=False), is_missing

    def is_fill(self, stored: NDArray[np.float32]) -> NDArray[np.bool_]:
        is_flat = stored.min(axis=0) == stored.max(axis=0)
        return is_flat & (stored[0] == self._nodata) if len(stored) < _FLAT_BANDS else is_flat

    def physical(self, stored: NDArray[np.float32], bands: NDArray[np.intp]) -> NDArray[np.float32]:
        """The stored values of `bands`, converted in place."""
        if (self.scales != 1).any() or self.offsets.any():
            stored *= np.float32(self.scales[bands, None, None])
            stored += np.float32(self.offsets[bands, None, None])
        return stored

    def _listed(self, header: dict[str, str], key: str, count: int) -> NDArray[np.float64]:
        try:
            words = re.findall(r"[^\s,{}]+", header.get(key, "1 " * count))
            return np.array(words, float).reshape(count)
        except ValueError as error:
            raise InputError(f"the header of {self.name} needs {count} numbers in {key}") from error


@contextmanager
def open_cube(path: str | Path, nodata: float | None = None) -> Iterator[Cube]:
    with open_raster(path) as raster:
        yield Cube(raster, nodata)


def _check_spaces(raster: DatasetReader) -> None:
    """GDAL silently passes over a key with a non-breaking space, as from a pasted web page."""
    text = re.sub(r"\{[^}]*", "{", envi_header(raster))
    for start in re.findall(r"(?m)^[^=\n]*=[ \t\xa0]*", text):
        key = " ".join(start.replace("=", "").lower().split())
        if "\xa0" in start and re.fullmatch(_KEYS_READ, key):
            raise InputError(
                f"the header of {raster.name} has a non-breaking space at `{key}`; retype that line"
            )


def _wavelengths(raster: DatasetReader, is_alpha: NDArray) -> NDArray[np.float64] | None:
    found = np.zeros(raster.count)
    for band, description in zip(raster.indexes, band_names(raster), strict=True):
        tags = {key.lower(): value for key, value in raster.tags(band).items()}
        value, unit = tags.get("wavelength", ""), tags.get("wavelength_units", "").lower()
        if re.fullmatch(r" *\d+\.?\d*([eE][-+]?\d+)? *", value):
            # Headers often have no unit, or a wrong one. No sensor sees below 100 nm.
            is_small = float(value) < 100 and "index" not in unit
            found[band - 1] = float(value) * (1e3 if is_small else 1)
        elif value := raster.tags(band, ns="IMAGERY").get("CENTRAL_WAVELENGTH_UM"):
            found[band - 1] = float(value) * 1e3
        elif words := _IN_WORDS.search(description or ""):
            found[band - 1] = float(words[1]) * _NANOMETRES[words[2].lower()]
    found[is_alpha] = found.max()
    return found if found.min() > 100 else None
