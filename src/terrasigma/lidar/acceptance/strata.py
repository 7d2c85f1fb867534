"""Strata of points, by delivered code, suggested code and band of `label_error`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.schemes import N_CODES

# Keys are stored in users' samples, so these numbers never change.
EDGES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6)
UNASSESSED, WITHHELD, SYNTHETIC = 13, 14, 15
OVERLAP_FLAG = N_CODES
"""Added to the delivered code of a point that has the flag."""
_N_BANDS = 16
N_STRATA = 2 * N_CODES * N_CODES * _N_BANDS
_FIRST_BAND_WITH_SUGGESTIONS = 3


@dataclass(frozen=True, eq=False)
class Strata:
    keys: NDArray[np.int64]
    """Rising."""
    sizes: NDArray[np.int64]
    expected_errors: NDArray[np.float64]
    """The sum of `label_error`. It steers the draws, and enters no estimate."""

    @classmethod
    def of_points(cls, keys: NDArray[np.int64], label_error: NDArray[np.floating]) -> Self:
        return cls._summed(keys, None, np.nan_to_num(label_error).clip(0, 1))

    @classmethod
    def joined(cls, parts: Iterable[Strata]) -> Self:
        none = Strata(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
        columns = zip(*(vars(part).values() for part in (none, *parts)), strict=True)
        return cls._summed(*map(np.concatenate, columns))

    @classmethod
    def _summed(cls, keys: NDArray[np.int64], sizes: NDArray | None, errors: NDArray) -> Self:
        counts = np.bincount(keys, sizes).astype(np.int64)
        used = np.flatnonzero(counts)
        return cls(used, counts[used], np.bincount(keys, errors)[used].astype(float))

    def sizes_of(self, keys: NDArray[np.int64]) -> NDArray[np.int64]:
        sizes = dict(zip(self.keys.tolist(), self.sizes.tolist(), strict=True))
        return np.array([sizes.get(key, 0) for key in keys.tolist()], np.int64)


def stratum_keys(
    delivered: NDArray[np.uint8],
    suggested: NDArray[np.number],
    label_error: NDArray[np.floating],
    *,
    withheld: NDArray[np.bool_] | bool = False,
    synthetic: NDArray[np.bool_] | bool = False,
    overlap: NDArray[np.bool_] | bool = False,
) -> NDArray[np.int64]:
    band = np.select(
        [withheld, synthetic, np.isnan(label_error)],
        [WITHHELD, SYNTHETIC, UNASSESSED],
        np.searchsorted(EDGES, label_error, side="right"),
    )
    doubted = (band >= _FIRST_BAND_WITH_SUGGESTIONS) & (band < UNASSESSED) & (suggested >= 0)
    instead = np.where(doubted, suggested, delivered).astype(np.uint8)
    codes = delivered.astype(np.int64) + OVERLAP_FLAG * np.asarray(overlap)
    return (codes * N_CODES + instead) * _N_BANDS + band


def delivered_codes(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    """With `OVERLAP_FLAG` where it is set."""
    return keys // (N_CODES * _N_BANDS)


def suggested_codes(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    return keys // _N_BANDS % N_CODES


def bands(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    return keys % _N_BANDS


def band_name(band: int) -> str:
    if band == UNASSESSED:
        return "not assessed"
    edges = (0, *EDGES, 1)
    return f"{edges[band]:g} to {edges[band + 1]:g}"
