"""Where a survey has first returns: its outline, its density and its voids."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.geometry.ticks import METRE_BITS, Cloud
from terrasigma.lidar.blocks import CELL_METRES
from terrasigma.lidar.positions.cells import IN_CELL, Cells
from terrasigma.lidar.positions.links import groups_of
from terrasigma.lidar.positions.marks import LATER_RETURN, NOISE, WATER
from terrasigma.lidar.positions.runs import ROW, ROW_BITS, Runs

VOID_SPACINGS = 4
WIDEST_SPACING = CELL_METRES / VOID_SPACINGS
# A gap between strips may run right across a survey, so the outline bridges inlets of up to this
# many metres. It bridges none to parts that are narrower than a body, such as strays.
_WIDEST_INLET, _LEAST_BODY = 32, 8
_PIXEL, _PIXEL_BITS, _ACROSS = 0.25, METRE_BITS - 2, 4 * CELL_METRES
BITMAP = np.dtype((np.uint8, (2, _ACROSS, _ACROSS // 8)))
"""A cell's quarter-metre pixels, by row: those with first returns from land, then with water."""

Bitmaps = Iterable[tuple[NDArray[np.int64], NDArray[np.uint8]]]
"""Batches of cells' places and their `BITMAP`s."""


def bitmaps_of(cells: Cells) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Also each cell's number of first returns from land."""
    bitmaps = np.zeros((len(cells.places), *BITMAP.shape), np.uint8)
    counts = np.zeros(len(cells.places), np.int64)
    _paint(cells.cloud, np.ascontiguousarray(cells.marks["kind"]), cells.bounds, bitmaps, counts)
    return bitmaps, counts


@dataclass(frozen=True)
class Gauge:
    """The smallest void: a square of `side` pixels, which is at least four spacings."""

    pixel: float
    side: int

    @classmethod
    def of(cls, density: float) -> Gauge:
        spacing = min(max(density, 1e-9) ** -0.5, WIDEST_SPACING)
        pixel = max(2.0 ** math.floor(math.log2(spacing)), _PIXEL)
        return cls(pixel, max(math.ceil(VOID_SPACINGS * spacing / pixel - 1e-9), VOID_SPACINGS))

    @property
    def metres(self) -> float:
        return self.pixel * self.side


@dataclass(frozen=True, eq=False)
class Cover:
    """One frame, as a gauge sees it. Pixels count from the cell `origin`."""

    gauge: Gauge
    origin: NDArray[np.int64]
    solid: Runs
    holes: Runs
    """What is empty, and within the outline."""
    numbers: NDArray[np.int64]
    """Which void each of the holes' runs is part of."""
    is_water: NDArray[np.bool_]
    """For each void."""

    @cached_property
    def void_areas(self) -> NDArray[np.floating]:
        return np.bincount(self.numbers, self.holes.lengths) * self.gauge.pixel**2

    @cached_property
    def land(self) -> Runs:
        return self.solid | self.holes[~self.is_water[self.numbers]]

    @property
    def area(self) -> float:
        """Within the outline, and without water."""
        return float(self.land.lengths.sum()) * self.gauge.pixel**2

    def keys(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.int64]:
        """Of the pixels at these metres."""
        west, south = self.origin * CELL_METRES
        columns, rows = (x - west) // self.gauge.pixel, (y - south) // self.gauge.pixel
        return rows.clip(0, ROW - 1).astype(np.int64) * ROW + columns.clip(0, ROW - 1).astype(int)

    def land_in(self, places: NDArray[np.int64]) -> NDArray[np.float64]:
        """The area in each of these cells."""
        west, south = places.T * float(CELL_METRES)
        step, across = self.gauge.pixel, round(CELL_METRES / self.gauge.pixel)
        firsts = self.keys(west, south)[:, None] + np.arange(across) * ROW
        counts = self.land.count_below(firsts + across) - self.land.count_below(firsts)
        return counts.sum(axis=1) * step**2

    def outline(self, void: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """In metres: a point within it, and a ring round the two ends of each of its rows."""
        order, starts = self._by_void
        own = self.holes[order[starts[void] : starts[void + 1]]]
        rows, firsts = np.unique(own.starts >> ROW_BITS, return_index=True)
        wests, easts = own.starts[firsts] % ROW, np.maximum.reduceat(own.stops % ROW, firsts)
        ys = np.column_stack([rows, rows + 1]).ravel()
        ring = np.column_stack([np.r_[easts.repeat(2), wests.repeat(2)[::-1]], np.r_[ys, ys[::-1]]])
        ring = ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)]
        ring = ring[(np.roll(ring, 1, axis=0) != np.roll(ring, -1, axis=0)).all(axis=1)]
        k = own.lengths.cumsum().searchsorted(own.lengths.sum() / 2)
        inside = np.array([own.starts[k] % ROW + own.lengths[k] / 2, own.starts[k] // ROW + 0.5])
        corner = self.origin * CELL_METRES
        return inside * self.gauge.pixel + corner, ring * self.gauge.pixel + corner

    @cached_property
    def _by_void(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        return self.numbers.argsort(kind="stable"), np.r_[0, np.bincount(self.numbers).cumsum()]


def cover_of(parcels: Iterable[Bitmaps], origin: NDArray[np.int64], gauge: Gauge) -> Cover:
    """`origin` is a cell some way to the south-west of them all."""
    shift = round(math.log2(gauge.pixel / _PIXEL))

    def runs_in(batch: tuple[NDArray[np.int64], NDArray[np.uint8]]) -> list[Runs]:
        places, bitmaps = batch
        found = (_runs(bitmaps, plane, places - origin, shift, gauge.side) for plane in range(2))
        return [Runs.union([Runs(*own.T)]) for own in found]

    def joined(parts: Iterable[list[Runs]]) -> list[Runs]:
        # Closing a part fills only what closing the whole would, and leaves far fewer runs.
        planes = [*zip(*parts, strict=True)] or [(), ()]
        return [Runs.union(plane).closed(gauge.side) for plane in planes]

    solid, water = joined(joined(map(runs_in, parcel)) for parcel in parcels)
    filled, per_metre = _filled(solid), 1 / gauge.pixel
    body = filled.opened(round(_LEAST_BODY * per_metre)).closed(round(_WIDEST_INLET * per_metre))
    holes = (_filled(filled | body) - solid).opened(gauge.side)
    numbers = _pieces(holes)
    first, after = water.swept(2).moved(-1, -1).meeting(holes)
    return Cover(gauge, origin, solid, holes, numbers, np.bincount(numbers, after > first) > 0)


def _filled(solid: Runs) -> Runs:
    """With all that it encloses."""
    pieces = _pieces(gaps := ~solid)
    return ~gaps[pieces == pieces[0]]


def _pieces(runs: Runs) -> NDArray[np.int64]:
    """Numbers the runs that touch. One that goes on from row to row is outside, like the first."""
    is_outside = runs.starts >> ROW_BITS != runs.stops >> ROW_BITS
    inner, outer = np.flatnonzero(~is_outside), np.flatnonzero(is_outside)
    links = [np.array([outer, 0 * outer])]
    for north in (-1, 1):
        first, after = runs.meeting(runs[inner].moved(0, north))
        counts = after - first
        others = np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        links.append(np.array([inner.repeat(counts), others]))
    return groups_of(len(runs), *np.hstack(links))


@kernel
def _paint(
    cloud: Cloud,
    kinds: NDArray[np.uint8],
    bounds: NDArray[np.int64],
    bitmaps: NDArray[np.uint8],
    counts: NDArray[np.int64],
) -> None:
    for cell in range(len(counts)):
        for i in range(bounds[cell], bounds[cell + 1]):
            is_water = kinds[i] == WATER
            if is_water or not (cloud[i, 3] & LATER_RETURN or kinds[i] == NOISE):
                x = (cloud[i, 0] & IN_CELL) >> _PIXEL_BITS
                y = (cloud[i, 1] & IN_CELL) >> _PIXEL_BITS
                bitmaps[cell, int(is_water), y, x >> 3] |= 1 << (x & 7)
                counts[cell] += not is_water


@kernel
def _runs(
    bitmaps: NDArray[np.uint8], plane: int, places: NDArray[np.int64], shift: int, side: int
) -> NDArray[np.int64]:
    """Starts and stops. Pixels are pooled by `shift` bits, and gaps under `side` are filled."""
    across = _ACROSS >> shift
    runs, count = np.empty((len(places) * across * (across // side + 1), 2), np.int64), 0
    for cell in range(len(places)):
        for row in range(across):
            key = (places[cell, 1] * across + row) * ROW + places[cell, 0] * across
            last = -side - 1
            for byte in range(_ACROSS // 8):
                bits = 0
                for fine_row in range(row << shift, row + 1 << shift):
                    bits |= bitmaps[cell, plane, fine_row, byte]
                for bit in range(8 * (bits > 0)):
                    if bits >> bit & 1:
                        column = 8 * byte + bit >> shift
                        if column - last > side:
                            runs[count, 0] = key + column
                            count += 1
                        runs[count - 1, 1], last = key + column + 1, column
    return runs[:count]
