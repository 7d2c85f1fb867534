"""Which points of a surface can be seen from a place."""

import numpy as np
from numpy.typing import NDArray

_COARSEST, _FINEST = 2, 7
"""A depth buffer has 2**level bins from pole to pole."""


def visible(xyz: NDArray, eye: NDArray, spacing: float) -> NDArray[np.bool_]:
    """Each point hides about `spacing` around it, so nearer points go in coarser depth buffers."""
    offsets = xyz - eye
    ranges = np.linalg.norm(offsets, axis=1).clip(1e-9)
    down = np.arccos((offsets[:, 2] / ranges).clip(-1, 1)) / np.pi
    around = np.arctan2(offsets[:, 1], offsets[:, 0]) / np.pi + 1
    rows, columns = ((own * (1 - 1e-9) * 2**_FINEST).astype(np.intp) for own in (down, around))
    levels = np.floor(np.log2(np.pi * ranges / spacing)).clip(_COARSEST, _FINEST)
    nearest = np.full(len(xyz), np.inf)
    for level in range(_COARSEST, _FINEST + 1):
        bins = (rows >> _FINEST - level << level + 1) + (columns >> _FINEST - level)
        buffer = np.full(2 << 2 * level, np.inf)
        np.minimum.at(buffer, bins[levels == level], ranges[levels == level])
        nearest = np.minimum(nearest, buffer[bins])
    # A slanting surface must not hide itself.
    return ranges <= nearest + 4 * spacing
