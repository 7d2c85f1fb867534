"""The heights at which a delivery parts its vegetation."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.schemes import PointClass

_FEWEST = 20
_WELL_PARTED = 0.9


def delivered_bands(
    stated: PointClass, used: NDArray[np.bool_], codes: NDArray, heights: NDArray[np.float32]
) -> PointClass:
    """The class with the codes that are `used`, parted where a sample of its points says."""
    present = [code for code in stated.codes if used[code]]
    # Noise is low or high by the side of the ground that it is on, whichever kinds there are.
    if not present or stated.heights == (0,):
        return stated
    bands = stated.limited_to(present)
    by_band = [heights[codes == code] for code in present]
    cuts = tuple(
        _parting(lower, upper)[0] or usual
        for (lower, upper), usual in zip(pairwise(by_band), bands.heights, strict=True)
    )
    return replace(bands, heights=cuts) if (np.diff(cuts) > 0).all() else bands


def with_floor(
    bands: PointClass, catch_all: int, codes: NDArray, heights: NDArray[np.float32]
) -> PointClass:
    """With the catch-all as its lowest band, if a sample of its look-alikes is left there below
    some height."""
    floor, parted = _parting(heights[codes == catch_all], heights[np.isin(codes, bands.codes)])
    if parted < _WELL_PARTED or not 0 < floor < min(bands.heights, default=np.inf):
        return bands
    return replace(bands, codes=(catch_all, *bands.codes), heights=(floor, *bands.heights))


def _parting(*bands: NDArray[np.float32]) -> tuple[float, float]:
    """The height that best parts two bands, and how well, from 0 to 1; zeros for too few points.

    It goes by shares, not counts, so that mistakes in a large band cannot outvote a small one.
    """
    lower, upper = (np.sort(band[np.isfinite(band)]) for band in bands)
    if min(len(lower), len(upper)) < _FEWEST:
        return 0, 0
    tried = np.sort(np.concatenate([lower, upper]))
    below = [band.searchsorted(tried, "right") / len(band) for band in (lower, upper)]
    best = (parted := below[0] - below[1]).argmax()
    return round(float(tried[best : best + 2].mean()), 1), parted[best]


def bands_sentence(stated: PointClass, found: PointClass) -> str | None:
    """If they differ by more than the ground is uncertain."""
    if found.codes == stated.codes and np.allclose(found.heights, stated.heights, 0.1, 0.15):
        return None
    if found.codes[0] not in stated.codes:
        return (
            f"{found.name} below about {found.heights[0]:g} m is labelled {found.codes[0]} (other)"
        )
    if not found.heights:
        return f"{found.name} of every height is labelled {found.codes[0]}"
    return (
        f"{found.name} is parted into {'/'.join(map(str, found.codes))} at about "
        f"{' and '.join(f'{height:g}' for height in found.heights)} m"
    )
