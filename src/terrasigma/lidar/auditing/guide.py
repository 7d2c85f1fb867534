"""Where a tile's points lie in its file, and a picture of it, so that no one need read it whole.

Each span of rows has a bit for every cell. Cells are anchored to the file's coordinates and their
numbers wrap around, so neither stray points nor their order can make a guide large.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.io.las import Points, Tile
from terrasigma.io.units import Units
from terrasigma.report.backdrop import Backdrop
from terrasigma.report.images import data_uri

SPAN_POINTS = 50_000
"""As in a chunk of the LAZ that we write, which is the least that can be decoded."""
CELL_METRES = 8
_WRAP = 256
_PICTURE_POINTS = 200_000


@dataclass(frozen=True)
class Guide:
    span_points: int
    cell_x: float
    cell_y: float
    """A cell's sides, in the file's units."""
    cells: bytes
    """The zlib of bits by span, x and y, lowest first."""
    png: bytes

    @property
    def picture(self) -> str:
        return data_uri(self.png)

    def spans_at(self, xy: NDArray[np.float64]) -> NDArray[np.intp]:
        """Those that have a point in the cell of any of these positions, and perhaps others."""
        x, y = (np.floor(xy / [self.cell_x, self.cell_y]) % _WRAP).astype(int).T
        byte, bit = np.divmod(np.unique(x * _WRAP + y), 8)
        return np.flatnonzero((self._bits[:, byte] & (1 << bit).astype(np.uint8)).any(axis=1))

    @cached_property
    def _bits(self) -> NDArray[np.uint8]:
        return np.frombuffer(zlib.decompress(self.cells), np.uint8).reshape(-1, _WRAP**2 // 8)


class CellMarks:
    """Takes the points of a tile in any order, from one thread at a time."""

    def __init__(self, tile: Tile, units: Units) -> None:
        self._tile, self._units, self._is_begun = tile, units, False
        self._bits = np.zeros((-(-tile.point_count // SPAN_POINTS), _WRAP**2 // 8), np.uint8)
        self._sides = np.full(2, float(CELL_METRES))

    def add(self, first_row: int, points: Points) -> None:
        tile = self._tile
        if not self._is_begun:
            few = tile.points(points.records[:: len(points) // 1000 + 1])
            usual = np.median(self._units.to_metres(few)[:, :2], axis=0)
            self._sides = CELL_METRES * units_per_metre(self._units, usual).round(12)
            self._is_begun = True
        scales, offsets = tile.scales[:2] / self._sides, tile.offsets[:2] / self._sides
        xy = np.ascontiguousarray(points.records[:, :8].view("<i8")).view("<i4")
        _mark(xy, scales, offsets, first_row, SPAN_POINTS, self._bits)

    def guide(self, backdrop: Backdrop) -> Guide:
        cell_x, cell_y = self._sides.tolist()
        return Guide(SPAN_POINTS, cell_x, cell_y, zlib.compress(self._bits.data), backdrop.png())


class GuideMaker:
    """Takes the points of a tile in order."""

    def __init__(self, tile: Tile, units: Units, bounds: tuple[float, ...]) -> None:
        self._units, self._marks, self._done = units, CellMarks(tile, units), 0
        self._backdrop = Backdrop(bounds, min(tile.point_count, _PICTURE_POINTS))

    def add(self, points: Points) -> None:
        # The backdrop has pixels for `_PICTURE_POINTS`, and more points smooth it.
        self._backdrop.add(*picture_points(points, self._units, 2 * _PICTURE_POINTS))
        self._marks.add(self._done, points)
        self._done += len(points)

    def guide(self) -> Guide:
        return self._marks.guide(self._backdrop)


def picture_points(points: Points, units: Units, of_tile: int) -> NDArray[np.float64]:
    """Their share of about so many points of the tile, as the rows that a backdrop takes."""
    tile = points.tile
    few = tile.points(points.records[:: max(tile.point_count // of_tile, 1)])
    xyz = (few.integer_xyz * tile.scales + tile.offsets).T
    xyz[2] = np.where(few.withheld, -np.inf, xyz[2] / units.heights_to_file(np.ones(1)))
    return xyz


def units_per_metre(units: Units, xy_metres: NDArray[np.float64]) -> NDArray[np.float64]:
    """How far the file's coordinates move for a step to the east, and for one to the north."""
    here = units.to_file(xy_metres.round() + np.eye(3, 2, -1))
    return np.hypot(*(here[1:] - here[0]).T)


@kernel
def _mark(
    xy: NDArray[np.int32],
    scales: NDArray[np.float64],
    offsets: NDArray[np.float64],
    first_row: int,
    span_points: int,
    bits: NDArray[np.uint8],
) -> None:
    span, in_span = divmod(first_row, span_points)
    for i in range(len(xy)):
        x = np.int64(np.floor(xy[i, 0] * scales[0] + offsets[0])) & (_WRAP - 1)
        y = np.int64(np.floor(xy[i, 1] * scales[1] + offsets[1])) & (_WRAP - 1)
        bits[span, (x * _WRAP + y) >> 3] |= 1 << (y & 7)
        in_span += 1
        if in_span == span_points:
            span, in_span = span + 1, 0
