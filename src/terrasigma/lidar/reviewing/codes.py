"""The code that each point of a confirmed finding gets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.lidar.schemes import PointClass


@dataclass(frozen=True, eq=False)
class Part:
    """A finding's points in one tile, with those that are copies."""

    tile_sha256: str
    rows: NDArray[np.int64]
    places: NDArray[np.intp]
    """For each of `rows`, the point of the subject that it is, or that it copies."""


@dataclass(frozen=True, eq=False)
class Subject:
    """A finding's points, each once."""

    parts: Sequence[Part]
    delivered: NDArray[np.uint8]
    suggested: NDArray[np.uint8]
    heights: NDArray[np.float32]
    """In metres above the ground, or NaN where there is none within reach."""
    max_class: int
    """The highest code that the point formats of all its tiles hold."""

    def codes_by_height(self, point_class: PointClass) -> NDArray[np.uint8]:
        """As in `classify`, a point with no ground within reach goes to the highest band."""
        if min(point_class.codes) > self.max_class:
            raise InputError(
                f"{point_class.name} is code {point_class.codes[0]}, but this tile's point format "
                f"holds none above {self.max_class}; choose another class"
            )
        return point_class.limited_to(range(self.max_class + 1)).codes_at(self.heights)

    def suggested_codes(self, point_class: PointClass) -> NDArray[np.uint8]:
        """Each point's own suggestion, where that is a change to this class."""
        fits = np.isin(self.suggested, point_class.codes) & (self.suggested <= self.max_class)
        is_change = fits & (self.suggested != self.delivered)
        return np.where(is_change, self.suggested, self.codes_by_height(point_class))
