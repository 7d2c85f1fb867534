"""Samples of patches that stay small, and depend on neither the tiling nor the order of work."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.positions.planes import PATCH

MOST_PATCHES = 5000
"""Of each strip, and each pair: this many of each stratum."""
_STRATA = ("first", "second", "is_open", "is_sloped")


def drawn(parts: Iterable[NDArray]) -> NDArray:
    """The patches with the lowest lots, sorted by strata and lot."""
    kept, waiting = np.empty(0, PATCH), list[NDArray]()
    for part in parts:
        waiting.append(part)
        if sum(map(len, waiting)) > len(kept) + 4 * MOST_PATCHES:
            kept, waiting = _lowest(np.concatenate([kept, *waiting])), []
    return _lowest(np.concatenate([kept, *waiting]))


def by_strips(sample: NDArray) -> Iterator[tuple[int, int, NDArray]]:
    """Each pair's patches. A patch's `area` and `points` become those that it stands for."""
    sample = sample.copy()
    for own in np.split(sample, _starts(sample, *_STRATA)[1:]):
        if len(own) == MOST_PATCHES:
            for name in ("area", "points"):
                own[name] *= 2.0**63 / own["lot"][-1]
    for own in np.split(sample, _starts(sample, "first", "second"))[1:]:
        yield int(own["first"][0]), int(own["second"][0]), own


def _lowest(patches: NDArray) -> NDArray:
    patches = patches.take(np.lexsort([patches[name] for name in ("lot", *_STRATA[::-1])]))
    starts = _starts(patches, *_STRATA)
    ranks = np.arange(len(patches)) - starts.repeat(np.diff(starts, append=len(patches)))
    return patches[ranks < MOST_PATCHES]


def _starts(patches: NDArray, *fields: str) -> NDArray[np.int64]:
    changes = np.any([patches[name][1:] != patches[name][:-1] for name in fields], axis=0)
    return np.flatnonzero(np.r_[True, changes][: len(patches)])
