"""One parcel's part of `accuracy`. Its tiles are decoded once."""

import zlib
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import ahead
from terrasigma.geometry.ticks import TICK
from terrasigma.io.las import reading
from terrasigma.io.locations import Location
from terrasigma.io.outputs import temporary_name, whole_file
from terrasigma.io.scratch import Column
from terrasigma.lidar.blocks import point_column, runs_of, unpack
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.positions.cells import owned_batches, read_cells
from terrasigma.lidar.positions.coverage import BITMAP, Bitmaps, bitmaps_of
from terrasigma.lidar.positions.marks import GROUND, MARK, WATER, Marker, Store
from terrasigma.lidar.positions.planes import PATCH, patches_of
from terrasigma.lidar.positions.readings import Placing
from terrasigma.lidar.positions.samples import drawn
from terrasigma.lidar.positions.strips import Strips
from terrasigma.lidar.positions.tin import ground_under
from terrasigma.lidar.staging import Parcel, Staged

CELL = np.dtype([("place", "i8", 2), ("first_returns", "i8")])


@dataclass(frozen=True, eq=False)
class Tally:
    """What a parcel found, in the cells that it owns. The bulk of it waits in `file`."""

    frame: int
    cells: NDArray
    strips: Strips
    strip_points: NDArray[np.int64]
    n_ground: int
    n_water: int
    n_at_zero: int
    """Of the ground's points."""
    ground: NDArray | None
    """A `tin.FOUND` for each way to place the checkpoints, and each of them."""
    file: Location
    batches: list[tuple[int, int]]
    """The cells and the bytes of each batch of bitmaps. The sample of patches follows them."""

    def bitmaps(self) -> Bitmaps:
        with reading(self.file) as file:
            done = 0
            for n_cells, size in self.batches:
                packed = zlib.decompress(file.read(size))
                yield self.cells["place"][done : done + n_cells], np.frombuffer(packed, BITMAP)
                done += n_cells

    def patches(self) -> NDArray:
        with reading(self.file) as file:
            file.seek(sum(size for _, size in self.batches))
            return np.frombuffer(file.read(), PATCH).copy()


@dataclass(frozen=True, eq=False)
class Job:
    marker: Marker
    strips_by: str
    placing: Placing | None
    folder: Location

    def __call__(self, parcel: Parcel, bench: Bench) -> Tally:
        first = parcel.members[0]
        path = self.folder / temporary_name(first.name)
        with (
            point_column(bench.scratch) as points,
            Column(MARK, bench.scratch) as marks,
            Staged(parcel, store := Store(points, marks), bench) as staged,
        ):
            staged.read(self.marker, keep=False, brief=True)
            own = [chunk for chunks in staged.chunks.values() for chunk in chunks]
            strips = Strips(store.seen("source"), store.seen("second"), self.strips_by)
            sums = _Sums(store, strips)
            with whole_file(path) as partial, partial.open("wb") as file:
                found = ahead(sums.measure, owned_batches(store, own), bench.workers.count)
                file.write(drawn(sums.keep(batch, file) for batch in found).tobytes())
            ground = None
            if self.placing:
                xy = self.placing.in_metres(first.units)
                own_cells = unpack(np.unique(runs_of(own)[0]))
                distinct, rows = np.unique(xy.reshape(-1, 2), axis=0, return_inverse=True)
                ground = ground_under(store, own_cells, distinct)[rows].reshape(xy.shape[:2])
        cells, (n_ground, n_water, n_at_zero) = np.concatenate(sums.cells), sums.counts.tolist()
        counts = sums.points, n_ground, n_water, n_at_zero
        return Tally(first.frame, cells, strips, *counts, ground, path, sums.batches)


@dataclass(frozen=True, eq=False)
class _Batch:
    cells: NDArray
    bitmaps: bytes
    patches: NDArray
    points: NDArray[np.int64]
    counts: list[int]
    """Of ground, water, and ground at a height of zero."""


class _Sums:
    def __init__(self, store: Store, strips: Strips) -> None:
        self._store, self._strips, self._labels = store, strips, strips.labels
        self.cells, self.batches = [np.empty(0, CELL)], list[tuple[int, int]]()
        self.points, self.counts = np.zeros(len(self._labels), np.int64), np.zeros(3, np.int64)

    def measure(self, runs: NDArray[np.int64]) -> _Batch:
        cells = read_cells(self._store, runs)
        rows, strips = np.empty(len(cells.places), CELL), self._strips.of(cells.marks)
        bitmaps, rows["first_returns"] = bitmaps_of(cells)
        rows["place"] = cells.places
        is_ground, is_water = (cells.marks["kind"] == kind for kind in (GROUND, WATER))
        at_zero = is_ground & (cells.cloud[:, 2] == round(-self._store.grid.zero_height / TICK))
        return _Batch(
            rows,
            zlib.compress(bitmaps.data, 1),
            patches_of(cells, strips, self._labels),
            np.bincount(strips, minlength=len(self.points)),
            [int(np.count_nonzero(own)) for own in (is_ground, is_water, at_zero)],
        )

    def keep(self, batch: _Batch, file: BinaryIO) -> NDArray:
        """Returns its patches."""
        self.cells.append(batch.cells)
        self.batches.append((len(batch.cells), file.write(batch.bitmaps)))
        self.points += batch.points
        self.counts += batch.counts
        return batch.patches
