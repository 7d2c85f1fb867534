"""How often a file's class sets hold the reference's class, and how large they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.io.las import Points, Tile
from terrasigma.lidar.class_sets import promised_coverage, read_sets
from terrasigma.lidar.schemes import N_CODES


@dataclass(frozen=True)
class SetScore:
    name: str
    points: int
    coverage: float
    """The share of these points whose set holds a class that the reference allows."""
    mean_size: float


@dataclass(frozen=True)
class SetScores:
    promised: float | None
    """The coverage that was asked for. None if the files no longer say, or differ."""
    overall: SetScore
    classes: tuple[SetScore, ...]
    """By the reference's label."""


class SetTally:
    """`is_right` says which predicted codes (columns) each true code allows."""

    def __init__(self, tiles: Sequence[Tile], is_right: NDArray[np.bool_]) -> None:
        promises = {promised_coverage(tile) for tile in tiles}
        self._promised = promises.pop() if len(promises) == 1 else None
        self._is_right = is_right
        self._sums = np.zeros((3, N_CODES))
        self.is_readable = True

    def add(self, points: Points, scored: NDArray[np.bool_], true_codes: NDArray) -> None:
        sets = read_sets(points, scored)
        if sets is None:
            self.is_readable = False
            return
        (sizes, holds), covered = sets, np.zeros(len(true_codes), bool)
        for code, held in holds.items():
            covered |= held & self._is_right[:, code].take(true_codes)
        self._sums += [np.bincount(true_codes, w, N_CODES) for w in (None, covered, sizes)]

    def scores(self, label_of: Sequence[str]) -> SetScores:
        def score(name: str, codes: NDArray[np.bool_]) -> SetScore:
            points, covered, sizes = self._sums[:, codes].sum(axis=1).tolist()
            return SetScore(name, int(points), covered / points, sizes / points)

        present = self._sums[0] > 0
        names = dict.fromkeys(label_of[code] for code in np.flatnonzero(present).tolist())
        classes = tuple(score(name, np.equal(label_of, name)) for name in names)
        return SetScores(self._promised, score("all", present), classes)
