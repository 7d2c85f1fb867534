"""A tile on its way through the block engine, and back out in the file's order."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import Workers, ahead
from terrasigma.errors import InputError
from terrasigma.io.las import Points, Tile
from terrasigma.io.scratch import Column
from terrasigma.io.units import Units
from terrasigma.lidar.blocks import Chunk
from terrasigma.lidar.rowwise import Rowwise
from terrasigma.lidar.sources import CHUNK_POINTS, Measured, from_records
from terrasigma.progress import Progress

# The LAZ codec holds the GIL, so it takes turns with our threads, which share a batch in parts.
_PART = CHUNK_POINTS // 8


Rows = TypeVar("Rows", bound=Rowwise)


def parts(rows: Rowwise | NDArray, size: int | None = None) -> list[Rowwise | NDArray]:
    size = size or _PART
    return [rows[first : first + size] for first in range(0, len(rows), size)]


class StagedTile(ExitStack):
    """Its records wait in scratch: decompressing them twice is slower."""

    def __init__(self, tile: Tile, units: Units, scratch_folder: Path) -> None:
        super().__init__()
        self.tile, self._units = tile, units
        self._records = self.enter_context(Column((np.uint8, tile.record_length), scratch_folder))
        self._batches: list[list[Chunk]] = []

    def read(
        self, add: Callable[[Points, Measured], Chunk], workers: Workers, progress: Progress
    ) -> None:
        """Hand every point to `add`, from several threads."""

        def store(records: NDArray[np.uint8], first_row: int) -> Chunk:
            self._records.write([(first_row, len(records))], records)
            points = self.tile.points(records)
            measured = from_records(points, self._units)
            try:
                return add(points, measured)
            except InputError as error:
                raise InputError(f"{self.tile.path}: {error}") from error

        done = 0
        progress("Reading", done, self.tile.point_count)
        for points in self.tile.chunks(CHUNK_POINTS):
            first_rows = range(done, done + len(points), _PART)
            self._batches.append(workers.map(store, parts(points.records), first_rows))
            done += len(points)
            progress("Reading", done, self.tile.point_count)

    def results(
        self,
        blank: Callable[[Points], Rows],
        restore: Callable[[Chunk, Rows], None],
        workers: Workers,
    ) -> Iterator[tuple[Points, Rows]]:
        """Records and their results, a batch at a time. `restore` fills one chunk's part."""

        def batch(k: int) -> tuple[Points, Rows]:
            first = k * CHUNK_POINTS
            count = min(CHUNK_POINTS, self.tile.point_count - first)
            points = self.tile.points(self._records.read([(first, count)]))
            rows = blank(points)
            workers.map(restore, self._batches[k], parts(rows))
            return points, rows

        # One batch ahead, so that no core idles while the caller works alone.
        return ahead(batch, range(len(self._batches)), 1)
