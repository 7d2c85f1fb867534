"""The part of a cube that training holds in memory: its labelled places, and what is round them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rasterio.windows import Window

from terrasigma.errors import InputError
from terrasigma.io.cube import Cube
from terrasigma.io.pixel_labels import PixelLabels
from terrasigma.spectral.bands import Bands
from terrasigma.spectral.views import Floats

MOST_PIXELS = 1 << 18
_MARGIN, _GUTTER, _SIDES, _DENSE = 32, 2, (64, 32, 16), 100
# Larger blocks take whole fields away, and the model is then calibrated to be too unsure.
_LEAST_BLOCK, _N_BLOCKS = 6, 24
# A band that is missing from more of the pixels than this costs more than it gives.
_LOST_SHARE = 0.02

Labels = NDArray[np.int16]
"""Each pixel's place among the classes, or -1."""


@dataclass(frozen=True, eq=False)
class Scene:
    spectra: Floats
    is_valid: NDArray[np.bool_]
    labels: Labels
    blocks: NDArray[np.int64]
    """Numbers squares of the cube, which are held out whole."""
    bands: Bands
    names: dict[int, str]
    notes: tuple[str, ...]


def read_scene(cube: Cube, given: PixelLabels, bad_bands: Sequence[int]) -> Scene:
    """`bad_bands` count from 1."""
    count = len(cube.is_good)
    if any(not 1 <= band <= count for band in bad_bands):
        raise InputError(f"--bad-bands must be from 1 to {count}, the bands of {cube.name}")
    used = np.setdiff1d(np.flatnonzero(cube.is_good), np.array(bad_bands, int) - 1)
    if not len(used):
        raise InputError(f"every band of {cube.name} is listed as bad")
    n_listed, windows = len(used), _windows(cube, given.codes)
    stored, is_missing, codes, blocks = _mosaic(cube, windows, given.codes, used)
    # Undeclared fill is flat, which shows only once dead bands are left out.
    while True:
        is_fill = cube.is_fill(stored)
        is_useful = _useful(stored, is_missing | is_fill)
        if is_useful.all() or not is_useful.any():
            break
        used, stored, is_missing = used[is_useful], stored[is_useful], is_missing[is_useful]
    spectra = cube.physical(stored, used)
    is_valid = ~is_missing.any(axis=0) & ~is_fill & is_useful.any()
    present = np.unique(codes[is_valid & (codes > 0)])
    if len(present) < 2:
        raise InputError(
            f"training needs two classes or more on pixels of {cube.name} that have data, "
            f"and the labels have {len(present)}"
        )
    labels = np.where(is_valid & (codes > 0), present.searchsorted(codes), -1).astype(np.int16)
    notes = []
    if n := n_listed - len(used):
        notes.append(f"{n} bands are constant or have missing values, and are left out")
    if n := int(((codes > 0) & ~is_valid).sum()):
        notes.append(f"{n:,} labelled pixels have no data, and are left out")
    if lost := [name for code, name in given.names.items() if code not in present]:
        notes.append(f"the model lacks {', '.join(lost)}: no labelled pixel has data")
    if (n := int((codes > 0).sum())) < (given.codes > 0).sum():
        notes.append(f"training takes {n:,} of the labelled pixels, with the rarest classes first")
    levels = np.array([np.abs(band[is_valid]).mean() for band in spectra], np.float32)
    bands = Bands(count, used, None if cube.wavelengths is None else cube.wavelengths[used], levels)
    names = {code: given.names[code] for code in present.tolist()}
    return Scene(spectra, is_valid, labels, blocks, bands, names, tuple(notes))


def _useful(spectra: Floats, is_missing: NDArray[np.bool_]) -> NDArray[np.bool_]:
    # Fill that was scaled by each band's gain equals the declared value in only some bands.
    is_scaled_fill = is_missing.any(axis=0) & (is_missing | (spectra < 0)).all(axis=0)
    has_data, found = ~is_scaled_fill, []
    for band, is_lost in zip(spectra, is_missing, strict=True):
        values = band[~is_lost]
        found.append(len(values) > (1 - _LOST_SHARE) * has_data.sum() and np.ptp(values) > 0)
    return np.array(found)


def _windows(cube: Cube, codes: NDArray[np.int32]) -> list[Window]:
    whole, extents = Window(0, 0, cube.width, cube.height), _extents(codes)
    slices = ((first - _MARGIN, last + _MARGIN) for first, last in extents)
    box = Window.from_slices(*slices, boundless=True).intersection(whole)
    if box.width * box.height <= MOST_PIXELS:
        return [box]
    return [square.intersection(whole) for square in _squares(codes)]


def _extents(codes: NDArray[np.int32]) -> NDArray[np.intp]:
    """The first and last labelled row, and column."""
    return np.array([np.flatnonzero(codes.any(axis=axis))[[0, -1]] for axis in (1, 0)])


def _mosaic(
    cube: Cube, windows: list[Window], codes: NDArray[np.int32], used: NDArray[np.intp]
) -> list[NDArray]:
    """Stored values, what is missing, codes and blocks; of the windows, set apart in a grid."""
    side = max(_LEAST_BLOCK, int(np.sqrt(np.diff(_extents(codes)).prod()) / _N_BLOCKS))
    steps = np.max([(w.height, w.width) for w in windows], axis=0) + _GUTTER
    across = int(np.ceil(np.sqrt(len(windows))))
    shape = (steps * [-(-len(windows) // across), across] - _GUTTER).tolist()
    spectra, is_missing = (
        np.zeros((len(used), *shape), np.float32),
        np.ones((len(used), *shape), bool),
    )
    own_codes, blocks = np.zeros(shape, np.int32), np.zeros(shape, np.int64)
    for k, window in enumerate(windows):
        top, left = steps * divmod(k, across)
        here = np.s_[..., top : top + window.height, left : left + window.width]
        spectra[here], is_missing[here] = cube.read_declared(window, used)
        row, column = np.ogrid[window.toslices()]
        own_codes[here], blocks[here] = (
            codes[row, column],
            row // side * cube.width + column // side,
        )
    return [spectra, is_missing, own_codes, blocks]


def _squares(codes: NDArray[np.int32]) -> list[Window]:
    """As large as lets every label in; or else some for each class in turn."""
    width, n_labelled = codes.shape[1], np.count_nonzero(codes)
    for side in _SIDES:
        # A row of squares at a time, since every pixel may be labelled.
        parts = []
        for row, top in enumerate(range(0, len(codes), side)):
            rows, columns = np.nonzero(band := codes[top : top + side])
            own = band[rows, columns].astype(np.int64)
            parts.append(np.unique(own << 32 | row * width + columns // side))
        pairs = np.concatenate(parts)
        count, most = len(np.unique(pairs & 0xFFFFFFFF)), MOST_PIXELS // side**2
        if count <= most or n_labelled > _DENSE * count:
            break
    pairs = np.random.default_rng(0).permutation(pairs)
    pairs = pairs[(pairs >> 32).argsort(kind="stable")]
    turns = np.arange(len(pairs)) - (pairs >> 32).searchsorted(pairs >> 32)
    squares = [*dict.fromkeys((pairs & 0xFFFFFFFF)[turns.argsort(kind="stable")].tolist())]
    return [Window(k % width * side, k // width * side, side, side) for k in sorted(squares[:most])]


def folds_of(labels: Labels, blocks: NDArray[np.int64], count: int, seed: int) -> NDArray[np.int64]:
    """Deal out the blocks, so that each class is in as many folds as it can be. -1 has no label."""
    is_labelled = labels >= 0
    index = np.unique(blocks[is_labelled], return_inverse=True)[1]
    table = np.zeros((index.max() + 1, labels.max() + 1))
    np.add.at(table, (index, labels[is_labelled]), 1)
    table /= table.sum(axis=0).clip(1)
    held, chosen = np.zeros((count, table.shape[1])), np.zeros(len(table), int)
    order = np.random.default_rng(seed).permutation(len(table))
    for block in order[np.argsort(-table[order].max(axis=1).round(1), kind="stable")]:
        chosen[block] = (held @ table[block] + 1e-6 * held.sum(axis=1)).argmin()
        held[chosen[block]] += table[block]
    folds = np.full(labels.shape, -1)
    folds[is_labelled] = chosen[index]
    return folds
