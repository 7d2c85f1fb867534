"""The heights at which a delivery parts its vegetation."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.schemes import PointClass

_FEWEST = 20


def delivered_bands(
    stated: PointClass, used: NDArray[np.bool_], codes: NDArray, heights: NDArray[np.float32]
) -> PointClass:
    """The class with the codes that are `used`, parted where a sample of its points says."""
    present = [code for code in stated.codes if used[code]]
    # Noise is low or high by the side of the ground that it is on, whichever kinds there are.
    if not present or stated.heights == (0,):
        return stated
    bands = stated.limited_to(present)
    by_band = [np.sort(heights[(codes == code) & np.isfinite(heights)]) for code in present]
    cuts = list(bands.heights)
    for k, (lower, upper) in enumerate(pairwise(by_band)):
        if min(len(lower), len(upper)) >= _FEWEST:
            # By shares, not counts, so that mistakes in a large band cannot outvote a small one.
            tried = np.sort(np.concatenate([lower, upper]))
            below = [band.searchsorted(tried, "right") / len(band) for band in (lower, upper)]
            best = (below[0] - below[1]).argmax()
            cuts[k] = round(float(tried[best : best + 2].mean()), 1)
    return replace(bands, heights=tuple(cuts)) if (np.diff(cuts) > 0).all() else bands


def bands_sentence(stated: PointClass, found: PointClass) -> str | None:
    """If they differ by more than the ground is uncertain."""
    if found.codes == stated.codes and np.allclose(found.heights, stated.heights, 0.1, 0.15):
        return None
    if not found.heights:
        return f"{found.name} of every height is labelled {found.codes[0]}"
    return (
        f"{found.name} is parted into {'/'.join(map(str, found.codes))} at about "
        f"{' and '.join(f'{height:g}' for height in found.heights)} m"
    )
