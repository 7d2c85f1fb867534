"""Sets of pixels as runs along rows, so that memory follows their outlines and not their extent.

Rows lie end to end on one line of numbers, `ROW` apart, so a set is a sorted list of intervals.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

ROW_BITS = 31
ROW = 1 << ROW_BITS
_FAR = 1 << 62


@dataclass(frozen=True, eq=False)
class Runs:
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]

    @classmethod
    def union(cls, parts: Iterable[Self]) -> Self:
        """The parts' own runs may be in any order."""
        parts = [cls(*np.empty((2, 0), np.int64)), *parts]
        starts = np.sort(np.concatenate([part.starts for part in parts]))
        stops = np.sort(np.concatenate([part.stops for part in parts]))
        is_break = np.r_[True, starts[1:] > stops[:-1], True]
        return cls(starts[is_break[: len(starts)]], stops[is_break[1 : len(starts) + 1]])

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: NDArray | slice) -> Runs:
        return Runs(self.starts[chosen], self.stops[chosen])

    def __invert__(self) -> Runs:
        starts, stops = np.r_[-_FAR, self.stops], np.r_[self.starts, _FAR]
        return Runs(starts, stops)[starts < stops]

    def __or__(self, other: Runs) -> Runs:
        return Runs.union([self, other])

    def __sub__(self, other: Runs) -> Runs:
        return ~(~self | other)

    @property
    def lengths(self) -> NDArray[np.int64]:
        return self.stops - self.starts

    def moved(self, east: int, north: int) -> Runs:
        return Runs(self.starts + (north * ROW + east), self.stops + (north * ROW + east))

    def swept(self, reach: int) -> Runs:
        """Grown by `reach` pixels to the north and east, or if negative to the south and west."""
        swept, done = Runs.union([Runs(self.starts, self.stops + abs(reach))]), 0
        while step := min(done + 1, abs(reach) - done):
            swept, done = Runs.union([swept, swept.moved(0, step)]), done + step
        return swept.moved(min(reach, 0), min(reach, 0))

    def closed(self, side: int) -> Runs:
        """With every pixel that lies in no empty square of `side` pixels."""
        return ~(~self.swept(side - 1)).swept(1 - side)

    def opened(self, side: int) -> Runs:
        """With only the pixels that lie in a full square of `side` pixels."""
        return ~(~self).closed(side)

    def meeting(self, other: Runs) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each of `other`, the first of these that overlaps it and the one after the last."""
        return self.stops.searchsorted(other.starts, "right"), self.starts.searchsorted(other.stops)

    def count_below(self, keys: NDArray[np.int64]) -> NDArray[np.int64]:
        """How many of the pixels come before each key."""
        begun = self.starts.searchsorted(keys)
        beyond = (np.r_[-_FAR, self.stops][begun] - keys).clip(0)
        return np.r_[0, self.lengths.cumsum()][begun] - beyond

    def holds(self, keys: NDArray[np.int64]) -> NDArray[np.bool_]:
        return self.starts.searchsorted(keys, "right") > self.stops.searchsorted(keys, "right")
