"""A parcel is a compact group of whole tiles: as much as one task takes through the engine."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.deliveries.footprints import hull
from terrasigma.lidar.deliveries.layout import footprint
from terrasigma.lidar.deliveries.members import Member

PARCEL_POINTS = 64_000_000
"""Larger parcels waste less on halos; smaller ones need less scratch, and lose less to a kill."""

_GOLDEN = 0.6180339887


def split(members: Sequence[Member], most_points: int, slots: int = 1) -> list[list[Member]]:
    """Parcels of about equal size, near ones in turn, and a multiple of `slots` in each frame."""
    parcels: list[list[Member]] = []
    for _, same in groupby(sorted(members, key=lambda m: m.frame), lambda m: m.frame):
        frame = list(same)
        sizes = np.array([member.n_points for member in frame])
        n_parcels = max(-(-int(sizes.sum()) // (most_points * slots)), 1) * slots
        for own in _halved(np.arange(len(frame)), _places(frame), sizes, n_parcels):
            parcels.append([frame[k] for k in sorted(own)])
    return parcels


def spread(count: int) -> list[int]:
    """The numbers below `count`, in an order of which any first few are spread evenly."""
    return np.argsort(np.arange(count) * _GOLDEN % 1).tolist()


def _places(frame: Sequence[Member]) -> NDArray[np.float64]:
    """Each tile's column and row, so that cuts follow those and not the noise of their bounds."""
    boxes = np.array([hull(b) if len(b := footprint(m)) else [np.nan] * 4 for m in frame], float)
    if np.isnan(boxes).all():
        return np.zeros((len(frame), 2))
    centres = boxes[:, :2] + boxes[:, 2:]
    side = max(np.nanmedian(boxes[:, 2:] - boxes[:, :2]), 1)
    return np.nan_to_num((centres - np.nanmin(centres, axis=0)) / (2 * side)).round()


def _halved(
    own: NDArray[np.intp], places: NDArray[np.float64], sizes: NDArray[np.int64], n_parcels: int
) -> Iterator[NDArray[np.intp]]:
    if n_parcels < 2 or len(own) < 2:
        yield own
        return
    axis = np.ptp(places[own], axis=0).argmax()
    own, n_first = own[np.lexsort((places[own, 1 - axis], places[own, axis]))], n_parcels // 2
    before = sizes[own].cumsum()
    cut = 1 + int(np.abs(before[:-1] - before[-1] * n_first / n_parcels).argmin())
    # Large tiles may not allow the cut that was wanted.
    n_first = int(
        np.clip(round(n_parcels * before[cut - 1] / max(before[-1], 1)), 1, n_parcels - 1)
    )
    yield from _halved(own[:cut], places, sizes, n_first)
    yield from _halved(own[cut:], places, sizes, n_parcels - n_first)
