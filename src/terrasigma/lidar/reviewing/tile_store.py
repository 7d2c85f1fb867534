"""An audited tile, of which only the spans that are asked for are decoded, each of them once."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import available_cores
from terrasigma.io.las import Points
from terrasigma.io.scratch import Column
from terrasigma.lidar.auditing.folder import Audit, AuditedTile, Rows

_BATCH = available_cores()
"""A span for each core. The LAZ codec holds Python's lock, so a key may wait for one batch."""
_PIECE = 1 << 17
_FENCE_STEP = 128


@dataclass(frozen=True, eq=False)
class _Stored:
    """A span in scratch. It is sorted by x, so that a place is quick to read in any tile."""

    start: int
    count: int
    fences: NDArray[np.int32]
    """The x of every `_FENCE_STEP`-th point."""


class TileStore(ExitStack):
    """`give_way` is called before each batch is decoded. If it raises, nothing decoded is lost."""

    def __init__(self, audit: Audit, audited: AuditedTile, give_way: Callable[[], None]) -> None:
        super().__init__()
        self.audited, self.buffer = audited, audit.buffer_rows(audited)
        self.tile, self.units = audit.open(audited)
        self.guide, self._give_way = audit.guide(audited), give_way
        record = np.uint8, self.tile.record_length
        self._records = self.enter_context(Column(record, audit.folder))
        self._rows = self.enter_context(Column(np.uint32, audit.folder))
        self._spans: dict[int, _Stored] = {}

    @property
    def n_decoded(self) -> int:
        return self._records.n_rows

    def at(self, rows: Rows) -> Points:
        """The points of these rising rows."""
        numbers, firsts = np.unique(rows // self.guide.span_points, return_index=True)
        parts = [np.empty((0, self.tile.record_length), np.uint8)]
        for span, own in zip(self._decoded(numbers), np.split(rows, firsts)[1:], strict=True):
            stored = self._rows.read([(span.start, span.count)])
            places = np.flatnonzero(np.isin(stored, own, kind="table"))
            run = self._records.read([(span.start + places[0], places[-1] + 1 - places[0])])
            parts.append(run.take(places[stored[places].argsort()] - places[0], axis=0))
        return self.tile.points(np.concatenate(parts))

    def among(self, xy: NDArray[np.float64]) -> Iterator[tuple[Points, Rows]]:
        """In pieces, at least the points that lie within the bounds of these positions, given in
        the file's coordinates, and share a cell with one of them. The buffer is left out."""
        integers = (xy - self.tile.offsets[:2]) / self.tile.scales[:2]
        (west, east), (south, north) = ((axis.min(), axis.max()) for axis in integers.T)
        spans, runs, size = self._decoded(self.guide.spans_at(xy)), [], 0
        for span in spans:
            first = max(int(span.fences.searchsorted(west)) - 1, 0) * _FENCE_STEP
            stop = min(int(span.fences.searchsorted(east, "right")) * _FENCE_STEP, span.count)
            runs.append((span.start + first, stop - first))
            size += stop - first
            if size >= _PIECE or (size and span is spans[-1]):
                points = self.tile.points(self._records.read(runs))
                x, y, _ = points.integer_xyz.T
                rows = self._rows.read(runs).astype(np.int64)
                is_inside = (x >= west) & (x <= east) & (y >= south) & (y <= north)
                inside = np.flatnonzero(is_inside & ~self.buffer.holds(rows))
                yield self.tile.points(points.records.take(inside, axis=0)), rows.take(inside)
                runs, size = [], 0

    def _decoded(self, numbers: NDArray[np.intp]) -> list[_Stored]:
        size, everything = self.guide.span_points, range(self.tile.point_count)
        missing = [number for number in numbers.tolist() if number not in self._spans]
        for done in range(0, len(missing), _BATCH):
            self._give_way()
            spans = [everything[k * size : (k + 1) * size] for k in missing[done : done + _BATCH]]
            for span, points in zip(spans, self.tile.spans(spans, brief=True), strict=True):
                self._spans[span.start // size] = self._store(points, span.start)
        return [self._spans[number] for number in numbers.tolist()]

    def _store(self, points: Points, first_row: int) -> _Stored:
        # Sorting keys is several times quicker than `argsort`.
        keys = np.sort(points.integer_xyz[:, 0].astype(np.int64) << 32 | np.arange(len(points)))
        order = keys.astype(np.uint32)
        start = self._records.append(points.records.take(order, axis=0))
        self._rows.append(order + first_row)
        return _Stored(start, len(points), (keys[::_FENCE_STEP] >> 32).astype(np.int32))
