"""What the review needs of a tile, noted while the analysis reads it."""

import threading
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.las import Points, file_sha256
from terrasigma.lidar.auditing.guide import CellMarks, Guide, picture_points
from terrasigma.lidar.deliveries.members import Member, SetbackError
from terrasigma.lidar.sources import Measured
from terrasigma.report.backdrop import Backdrop
from terrasigma.report.delivery_facts import Bounds

_PICTURE_POINTS = 60_000
_BULK = 0.005, 0.995


@dataclass(frozen=True)
class Seen:
    sha256: str
    bounds: Bounds
    guide: Guide


class Witness:
    """Takes a tile's points in any order, from several threads."""

    def __init__(self, member: Member) -> None:
        try:
            # Before the points are read, since reading ends by checking that nothing has changed.
            self._sha256 = file_sha256(member.location)
        except InputError as error:
            raise SetbackError({member.name: str(error)}) from error
        self._member, self._marks = member, CellMarks(member.tile, member.units)
        self._lock, self._n_left = threading.Lock(), member.n_points
        self._samples = [np.empty((3, 0))]
        self._seen: Seen | None = None

    def add(self, first_row: int, points: Points, measured: Measured) -> None:
        sample = picture_points(points, self._member.units, _PICTURE_POINTS)
        with self._lock:
            self._marks.add(first_row, points)
            self._samples.append(sample)
            self._n_left -= len(points)
            # Or else a parcel of small tiles would hold all its points.
            if not self._n_left:
                self.done()

    def done(self) -> Seen:
        if not self._seen:
            x, y, z = np.concatenate(self._samples, axis=1)
            is_kept = np.isfinite(z)
            bounds = _bulk_bounds(np.array([x[is_kept], y[is_kept]]))
            (backdrop := Backdrop(bounds, len(x) // 2)).add(x, y, z)
            self._seen = Seen(self._sha256, bounds, self._marks.guide(backdrop))
            self._samples.clear()
        return self._seen


def _bulk_bounds(xy: NDArray[np.float64]) -> Bounds:
    """Without far strays."""
    if not xy.size:
        return (np.nan,) * 4
    low, high = np.quantile(xy, _BULK, axis=1, method="nearest", keepdims=True)
    slack = (high - low).max() / 2
    bulk = xy.compress(((xy >= low - slack) & (xy <= high + slack)).all(axis=0), axis=1)
    west, south, east, north = np.r_[bulk.min(axis=1), bulk.max(axis=1)].tolist()
    return west, south, east, north
