"""Take a cube of any size through a model, in windows that leave no seams."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from rasterio.windows import Window
from torch import Tensor

from terrasigma.compiled.workers import ahead
from terrasigma.io.cube import Cube
from terrasigma.io.rasters import BLOCK
from terrasigma.spectral.bands import read_spectra
from terrasigma.spectral.model import SpectralModel
from terrasigma.spectral.views import Floats
from terrasigma.uncertainty.novelty import UNFAMILIAR_ABOVE

FIELDS = ("class", "confidence", "aleatoric", "epistemic")
REGION = 16
"""The side of the squares that are trusted or not, as a whole."""
_STRIP_BLOCKS, _READ_VALUES = 16, 8_000_000


@dataclass(frozen=True, eq=False)
class Segmented:
    window: Window
    fields: Floats
    """As in `FIELDS`; NaN with no data."""
    is_untrusted: NDArray[np.bool_]
    """In a region of which most is unlike the labelled pixels."""
    colours: Floats
    """The values of the bands that are shown."""


@dataclass(frozen=True, eq=False)
class _Strip:
    window: Window
    components: Tensor
    is_valid: Tensor
    colours: Floats


def segmented(model: SpectralModel, cube: Cube, shown: list[int]) -> Iterator[Segmented]:
    """`shown` are places among the model's bands."""
    places, halo = model.bands.places_in(cube), model.halo
    whole, codes = Window(0, 0, cube.width, cube.height), np.array([*model.classes], np.float32)

    def read(own: Window) -> tuple[Window, _Strip]:
        return own, _read(model, cube, _grown(own, halo).intersection(whole), places, shown)

    # One thread reads the next strip, while the network has this one.
    for own, strip in ahead(read, _tiles(whole, _STRIP_BLOCKS * BLOCK), 1):
        for window in _tiles(own, BLOCK):
            seen = _grown(window, halo).intersection(whole)
            outer, inner = _within(seen, strip.window), _within(window, seen)
            is_valid = strip.is_valid[outer]
            fields = np.full((len(FIELDS), window.height, window.width), np.nan, np.float32)
            is_untrusted = has_data = is_valid[inner].numpy()
            if has_data.any():
                found, novelty = model.segment(strip.components[outer].contiguous(), is_valid)
                parts = codes[found.label], found.confidence, found.aleatoric, found.epistemic
                np.copyto(fields, np.concatenate(parts)[inner], where=has_data)
                is_untrusted = untrusted(novelty[inner], has_data)
            yield Segmented(window, fields, is_untrusted, strip.colours[outer][inner])


def untrusted(novelty: NDArray, has_data: NDArray[np.bool_]) -> NDArray[np.bool_]:
    is_novel = has_data & (novelty > UNFAMILIAR_ABOVE)
    return has_data & (2 * _by_region(is_novel) > _by_region(has_data))


def _read(
    model: SpectralModel, cube: Cube, window: Window, places: NDArray[np.intp], shown: list[int]
) -> _Strip:
    view, shape = model.predictor.view, (window.height, window.width)
    components, is_valid = torch.empty(len(view.matrix), *shape), np.empty(shape, bool)
    colours = np.empty((len(shown), *shape), np.float32)
    for part in _parts(window, cube):
        spectra, is_missing = read_spectra(cube, part, places)
        here = _within(part, window)
        is_valid[here], colours[here] = ~is_missing.any(axis=0), spectra[shown]
        components[here] = view.components(spectra, is_valid[here])
    return _Strip(window, components, torch.from_numpy(is_valid), colours)


def _parts(window: Window, cube: Cube) -> Iterator[Window]:
    """Small enough to hold, and in the order that decodes each of the file's blocks once."""
    (high, wide), pixels = cube.raster.block_shapes[0], _READ_VALUES // len(cube.is_good)
    wide = min(wide, cube.width)
    rows = max(pixels // min(wide, window.width), 1)
    # A tile may be too large for GDAL to keep between readings.
    rows = rows // high * high or (high if wide < cube.width else rows)
    top, left = window.row_off // rows * rows, window.col_off // wide * wide
    for column in range(left, window.col_off + window.width, wide):
        for row in range(top, window.row_off + window.height, rows):
            yield Window(column, row, wide, rows).intersection(window)


def _tiles(window: Window, width: int) -> Iterator[Window]:
    (top, bottom), (left, right) = window.toranges()
    for row, column in product(range(top, bottom, BLOCK), range(left, right, width)):
        yield Window(column, row, width, BLOCK).intersection(window)


def _grown(window: Window, by: int) -> Window:
    return Window(
        window.col_off - by, window.row_off - by, window.width + 2 * by, window.height + 2 * by
    )


def _within(inner: Window, outer: Window) -> tuple:
    top, left = inner.row_off - outer.row_off, inner.col_off - outer.col_off
    return np.s_[..., top : top + inner.height, left : left + inner.width]


def _by_region(is_counted: NDArray[np.bool_]) -> NDArray[np.intp]:
    """For each pixel, the count in its region."""
    counts = is_counted.astype(np.intp)
    for axis, size in enumerate(is_counted.shape):
        sums = np.add.reduceat(counts, range(0, size, REGION), axis)
        counts = sums.take(np.arange(size) // REGION, axis)
    return counts
