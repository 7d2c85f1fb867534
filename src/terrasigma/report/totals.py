"""Figures for each class, over every point."""

import math
from dataclasses import dataclass

import numpy as np

from terrasigma.compiled import kernel

UNSURE_BELOW = 0.8


@dataclass(frozen=True)
class Totals:
    """The two shares are of assessed points, and NaN when there are none."""

    points: int
    assessed: int
    unsure: int
    errors: float
    """The sum of 1 - confidence."""

    @property
    def error_share(self) -> float:
        return self.errors / self.assessed if self.assessed else math.nan

    @property
    def unsure_share(self) -> float:
        return self.unsure / self.assessed if self.assessed else math.nan


class ClassTotals:
    def __init__(self) -> None:
        self._sums = np.zeros((256, 4))

    def add(self, classification: np.ndarray, confidence: np.ndarray) -> None:
        _add(classification, confidence, self._sums)

    def rows(self) -> list[list[float]]:
        """Each code that occurs and its sums, as plain numbers for `add_rows`."""
        codes = np.flatnonzero(self._sums[:, 0])
        return np.column_stack([codes, self._sums[codes]]).tolist()

    def add_rows(self, rows: list[list[float]]) -> None:
        for code, *sums in rows:
            self._sums[int(code)] += sums

    def overall(self) -> Totals:
        return _totals(self._sums.sum(axis=0))

    def by_code(self) -> dict[int, Totals]:
        return {code: _totals(sums) for code, sums in enumerate(self._sums) if sums[0]}


def _totals(sums: np.ndarray) -> Totals:
    return Totals(int(sums[0]), int(sums[1]), int(sums[2]), float(sums[3]))


@kernel
def _add(classification: np.ndarray, confidence: np.ndarray, sums: np.ndarray) -> None:
    for i in range(len(classification)):
        code = classification[i]
        sums[code, 0] += 1
        if not np.isnan(confidence[i]):
            sums[code, 1] += 1
            sums[code, 2] += confidence[i] < UNSURE_BELOW
            sums[code, 3] += 1.0 - confidence[i]
