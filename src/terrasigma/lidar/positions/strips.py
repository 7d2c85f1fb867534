"""Tell flight strips apart: by point source id, or else by gaps in GPS time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.positions.marks import NO_TIME

AUTO, BY_ID, BY_TIME = "auto", "id", "time"
ID_BASIS, TIME_BASIS = "point source id", "GPS time"
GAP_SECONDS = 20
"""Longer than between a scanner's forward and backward looks, and shorter than a turn."""


@dataclass(frozen=True, eq=False)
class Strips:
    """Of a parcel, or of the whole delivery. A strip's label is its id or its first second."""

    sources: NDArray[np.int64]
    seconds: NDArray[np.int64]
    """Like `sources`, all that occur, rising."""
    wanted: str

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        sources = np.unique(np.concatenate([part.sources for part in parts]))
        seconds = np.unique(np.concatenate([part.seconds for part in parts]))
        return cls(sources, seconds, parts[0].wanted)

    @property
    def is_by_id(self) -> bool:
        return self.wanted == BY_ID or (self.wanted == AUTO and len(self.sources) > 1)

    @property
    def labels(self) -> NDArray[np.int64]:
        if self.is_by_id:
            return self.sources
        return self.seconds[np.diff(self.seconds, prepend=2 * NO_TIME) > GAP_SECONDS]

    @property
    def basis(self) -> str | None:
        if len(self.labels) < 2:
            return None
        return ID_BASIS if self.is_by_id else TIME_BASIS

    def of(self, marks: NDArray) -> NDArray[np.int64]:
        """Each point's place among the labels."""
        return self.labels.searchsorted(marks["source" if self.is_by_id else "second"], "right") - 1

    def adopt(self, part: Self, labels: NDArray[np.int64]) -> NDArray[np.int64]:
        """A parcel's labels as the delivery's. It may have seen one id, or only part of a strip."""
        if self.is_by_id:
            return labels if part.is_by_id else part.sources[:1].repeat(len(labels))
        own = self.labels
        return own[own.searchsorted(labels, "right") - 1]

    def name(self, label: int) -> str:
        if self.is_by_id or (len(self.sources) == 1 and not self.basis):
            return str(label if self.is_by_id else self.sources[0])
        return "no time" if label == NO_TIME else f"t{label}"
