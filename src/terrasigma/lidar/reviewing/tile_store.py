"""An audited tile, decoded once into the block engine's cells, so any place is quick to read."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.ticks import TICK, Cloud, return_tags
from terrasigma.io.scratch import Column
from terrasigma.lidar.auditing.folder import LABEL_ERROR, SUGGESTED_CLASS, Audit, AuditedTile
from terrasigma.lidar.blocks import CELL_METRES, Block, BlockGrid, Chunk, point_column
from terrasigma.report.backdrop import Backdrop

BATCH = 100_000
"""The LAZ codec holds Python's lock, so a reviewer's key may have to wait for one batch."""
WITHHELD = 4
"""In a point's tag, above the bits that tell of its returns."""

_RECORD = np.dtype(
    [
        ("row", "<u4"),
        ("intensity", "<u2"),
        ("label_error", "<f2"),
        ("delivered", "u1"),
        ("suggested", "u1"),
    ]
)

Records = NDArray[np.void]


class TileStore:
    """Call `load_batch` until `is_loaded`. It takes 26 bytes a point in the audit's folder."""

    def __init__(self, audit: Audit, audited: AuditedTile) -> None:
        self.tile, self.units = audit.open(audited)
        self.backdrop = Backdrop(audited.bounds, self.tile.point_count)
        self.z_origin = 0.0
        """The height, in metres, that its clouds count from."""
        self._open = ExitStack()
        self._grid = BlockGrid(self._open.enter_context(point_column(audit.folder)))
        self._records = self._open.enter_context(Column(_RECORD, audit.folder))
        self._batches = self._open.enter_context(closing(self.tile.chunks(BATCH)))
        self._chunks: list[Chunk] = []

    def close(self) -> None:
        self._open.close()

    @property
    def is_loaded(self) -> bool:
        return self._records.n_rows == self.tile.point_count

    def load_batch(self) -> None:
        points = next(self._batches)
        xyz, withheld = self.units.to_metres(points), points.withheld
        tags = return_tags(points.return_number, points.number_of_returns)
        # Withheld points are stored too, since the sample may draw one.
        chunk = self._grid.add(xyz, tags | withheld * np.uint8(WITHHELD), np.ones(len(xyz), bool))
        places = self._grid.places(chunk)
        if not self._chunks:
            stored = self._grid.points.read(chunk.runs)[:, 2] * TICK
            self.z_origin = float(np.median(xyz[places, 2] - stored))
        self._chunks.append(chunk)

        records, suggested = self._records.blank(len(xyz)), points.field(SUGGESTED_CLASS)
        records["row"] = self._records.n_rows + np.arange(len(xyz))
        records["intensity"] = points.records[:, 12:14].view("<u2")[:, 0]
        records["label_error"] = points.field(LABEL_ERROR)
        records["delivered"] = points.classification
        records["suggested"] = np.where(np.isnan(suggested), records["delivered"], suggested)
        self._records.append(records.take(places))

        tile = self.tile
        x, y = (points.integer_xyz[:, k] * tile.scales[k] + tile.offsets[k] for k in range(2))
        self.backdrop.add(x, y, np.where(withheld, -np.inf, xyz[:, 2]))

    def block_around(self, rows: NDArray[np.int64]) -> Block:
        """The cells that hold these rising rows, with a ring of cells as their halo."""
        keys = []
        for own in np.split(rows, np.flatnonzero(np.diff(rows // BATCH)) + 1):
            chunk = self._chunks[own[0] // BATCH]
            stored = np.flatnonzero(np.isin(self._grid.places(chunk), own % BATCH, kind="table"))
            keys.append(chunk.cells[chunk.counts.cumsum().searchsorted(stored, "right")])
        all_keys, all_cells = self._cells
        cells = all_cells[all_keys.searchsorted(np.concatenate(keys))]
        return Block(self._grid, cells.min(axis=0), cells.max(axis=0), CELL_METRES)

    def pieces(self, block: Block, within: int = 0) -> Iterator[tuple[Cloud, Records]]:
        return ((piece.cloud, self._records.read(piece.runs)) for piece in block.pieces(within))

    @cached_property
    def _cells(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The key of each occupied cell, rising, and its place in the grid."""
        return np.unique(np.concatenate([c.cells for c in self._chunks])), self._grid.cells()[0]
