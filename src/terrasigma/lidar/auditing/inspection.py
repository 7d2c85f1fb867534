"""What one pass over a tile's points shows of the file itself, whatever its labels' worth."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.io import foreign
from terrasigma.io.las import FLAGS_BYTE, RETURNS_BYTE, Points, Tile
from terrasigma.io.scratch import Column
from terrasigma.lidar.auditing.header_checks import header_defects
from terrasigma.lidar.schemes import N_CODES

_MEASURED, _SYNTHETIC, _WITHHELD = range(3)
_HELD_HASHES = 1 << 21
_INTENSITY_BYTE = 12


@dataclass(frozen=True)
class Inspection:
    """Plain JSON values."""

    point_format: int | None
    """None for a file that was not delivered as LAS or LAZ."""
    points: int
    measured: dict[str, int]
    """By code, the points that are neither withheld nor synthetic."""
    synthetic: dict[str, int]
    """By code, the synthetic points that are not withheld."""
    duplicates: int
    """Points with the coordinates, intensity and returns of another. A pair counts as one."""
    impossible_returns: int
    """Measured points whose return number is 0, or above their number of returns."""
    header: dict[str, str]
    """Each defect of the header, and what it is in this tile."""

    @property
    def code_counts(self) -> NDArray[np.int64]:
        counts = np.zeros(N_CODES, np.int64)
        counts[[int(code) for code in self.measured]] = list(self.measured.values())
        return counts


class Inspector:
    """Takes every point of a tile once, in any order and from any thread."""

    def __init__(self, tile: Tile, scratch: Path) -> None:
        self._tile, self._lock = tile, threading.Lock()
        self._codes, self._returns = np.zeros((2, 3, N_CODES), np.int64)
        self._extremes: list[NDArray] = []
        self._spilled = Column(np.uint64, scratch)
        self._hashes = _Repeats(self._spilled, tile.point_count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spilled.__exit__()

    def add(self, points: Points) -> None:
        layout = self._tile.layout
        bits = layout.class_byte, layout.max_class, layout.synthetic_bit, layout.withheld_bit
        for start in range(0, len(points), _HELD_HASHES):
            records = points.records[start : start + _HELD_HASHES]
            codes, returns, extremes, hashes = _tally(records, records[:, :12].view("<i4"), *bits)
            with self._lock:
                self._codes += codes
                self._returns += returns
                self._extremes.append(extremes)
            self._hashes.add(hashes)

    def finish(self) -> Inspection:
        tile, bits = self._tile, self._tile.layout.return_bits
        number, of = (np.arange(N_CODES) >> [[0], [bits]]) & (2**bits - 1)
        by_return = np.bincount(number, self._returns.sum(axis=0), 16).astype(np.int64)
        integers = np.reshape(self._extremes, (-1, 3))
        measured, synthetic = (
            {str(code): int(counts[code]) for code in np.flatnonzero(counts)}
            for counts in self._codes[:_WITHHELD]
        )
        defects = header_defects(tile, integers * tile.scales + tile.offsets, by_return.tolist())
        is_converted = foreign.is_foreign(tile.path.name)
        return Inspection(
            None if is_converted else tile.point_format,
            int(by_return.sum()),
            measured,
            synthetic,
            self._hashes.count(),
            int(self._returns[_MEASURED, (number == 0) | (number > of)].sum()),
            # A conversion's header and notes are our own work, and no fault of the delivery.
            {} if is_converted and tile.point_count else defects,
        )


class _Repeats:
    """Counts equal hashes. Many are spilled in sorted runs, and read back a bucket at a time."""

    def __init__(self, spilled: Column, n_expected: int) -> None:
        self._spilled, self._lock = spilled, threading.Lock()
        n_buckets = n_expected // _HELD_HASHES + 1
        self._bucket_starts = np.array([2**64 * k // n_buckets for k in range(n_buckets)], "u8")
        self._held: list[NDArray[np.uint64]] = []
        self._n_held = self._n_added = 0
        self._runs: list[NDArray[np.int64]] = []

    def add(self, hashes: NDArray[np.uint64]) -> None:
        with self._lock:
            self._held.append(hashes)
            self._n_held += len(hashes)
            self._n_added += len(hashes)
            if self._n_held < _HELD_HASHES:
                return
            full, self._held, self._n_held = self._held, [], 0
        self._spill(full)

    def count(self) -> int:
        return self._n_added - sum(len(_distinct(bucket)) for bucket in self._buckets())

    def _spill(self, parts: list[NDArray[np.uint64]]) -> None:
        # Without its repeats, so that a tile of one point many times over fills no bucket.
        run = _distinct(np.concatenate(parts))
        edges = np.append(run.searchsorted(self._bucket_starts), len(run))
        self._runs.append(np.column_stack([self._spilled.append(run) + edges[:-1], np.diff(edges)]))

    def _buckets(self) -> Iterator[NDArray[np.uint64]]:
        if self._held and not self._runs:
            yield np.concatenate(self._held)
        elif self._held:
            self._spill(self._held)
            self._held = []
        for runs in zip(*self._runs, strict=True):
            yield self._spilled.read(np.array(runs).tolist())


def _distinct(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """In place. `np.unique` builds a hash table, which takes many times as long."""
    hashes.sort()
    return hashes[: _drop_repeats(hashes)]


@kernel
def _drop_repeats(ordered: np.ndarray) -> int:
    n_kept = min(len(ordered), 1)
    for i in range(1, len(ordered)):
        if ordered[i] != ordered[n_kept - 1]:
            ordered[n_kept] = ordered[i]
            n_kept += 1
    return n_kept


@kernel
def _tally(
    records: np.ndarray,
    xyz: np.ndarray,
    class_byte: int,
    max_class: int,
    synthetic_bit: int,
    withheld_bit: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Counts of codes and of return bytes by standing, the extremes, and the points' hashes."""
    codes, returns = np.zeros((3, N_CODES), np.int64), np.zeros((3, N_CODES), np.int64)
    hashes, n_hashes = np.empty(len(records), np.uint64), 0
    low = high = xyz[0, 0], xyz[0, 1], xyz[0, 2]
    for i in range(len(records)):
        x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        low = min(low[0], x), min(low[1], y), min(low[2], z)
        high = max(high[0], x), max(high[1], y), max(high[2], z)
        flags = records[i, FLAGS_BYTE]
        standing = _SYNTHETIC if flags & synthetic_bit else _MEASURED
        standing = _WITHHELD if flags & withheld_bit else standing
        codes[standing, records[i, class_byte] & max_class] += 1
        returns[standing, records[i, RETURNS_BYTE]] += 1
        # SplitMix64's mixer is one-to-one, so points of one height or one plan never collide.
        mixed = np.uint64(np.uint32(x)) << np.uint64(32) | np.uint64(np.uint32(y))
        mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        mixed ^= mixed >> np.uint64(31)
        # Two pulses may meet in one place, but seldom with the same intensity and returns too.
        rest = np.uint64(np.uint32(z))
        for byte in range(_INTENSITY_BYTE, RETURNS_BYTE + 1):
            rest = rest << np.uint64(8) | np.uint64(records[i, byte])
        hashes[n_hashes] = mixed + rest * np.uint64(0x9E3779B97F4A7C15)
        n_hashes += standing != _WITHHELD
    return codes, returns, np.array([low, high]), hashes[:n_hashes]
