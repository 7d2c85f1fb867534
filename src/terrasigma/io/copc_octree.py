"""Sort records into COPC's octree, holding only a bucket of them at a time.

Each node keeps one point for each cell of its grid, and passes the rest down. The top of the tree
is planned from a sample and ends in buckets; the same is then done within each bucket.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from terrasigma.compiled import kernel
from terrasigma.io.scratch import Column

Key = tuple[int, int, int, int]
"""A node's depth, and its place along x, y and z."""
Node = tuple[Key, np.ndarray]
ROOT: Key = (0, 0, 0, 0)

_GRID_BITS = 7
_DEEPEST = 30
_BITS = _DEEPEST + _GRID_BITS
_LEAF_POINTS = 60_000
_BUCKET_BYTES = 24 << 20
_SAMPLE_POINTS = 200_000
_BUCKET_STRIDE = 17


@dataclass(frozen=True)
class Cube:
    corner: np.ndarray
    side: float

    @property
    def spacing(self) -> float:
        """Between the points of the root."""
        return self.side / 2**_GRID_BITS


class Octree:
    """`add` every record, then take the `nodes`, in batches."""

    def __init__(self, scratch: Column, count: int, scales: np.ndarray, offsets: np.ndarray):
        self._scratch, self._scales, self._offsets = scratch, scales, offsets
        self._record = scratch.blank(0).dtype
        self.points_at_once = max(_BUCKET_BYTES // self._record.itemsize, 1)
        self._stride = count // _SAMPLE_POINTS + 1
        self._sample = [np.empty((0, 3), np.int32)]

    def add(self, records: np.ndarray) -> None:
        self._scratch.append(records.view(self._record)[:, 0])
        self._sample.append(_integer_xyz(records[:: self._stride]).copy())

    def cube(self, max_and_min: np.ndarray) -> Cube:
        # A margin keeps every point inside, however a reader rounds.
        margin = np.abs(self._scales)
        side = (max_and_min[:, 0] - max_and_min[:, 1] + 2 * margin).max()
        return Cube(max_and_min[:, 1] - margin, float(side))

    def nodes(self, cube: Cube) -> Iterator[list[Node]]:
        gain = 2**_BITS / cube.side
        frame = np.array([self._scales * gain, (self._offsets - cube.corner) * gain])
        most = max(self.points_at_once, _LEAF_POINTS)
        top = _Branch(ROOT, np.concatenate(self._sample), most / self._stride, frame)
        # Each stretch of the scratch file is regrouped where it lies.
        runs = defaultdict(list)
        for start in range(0, self._scratch.n_rows, most):
            records = self._read([(start, min(most, self._scratch.n_rows - start))])
            for key, group in top.share(records):
                self._scratch.write([(start, len(group))], group)
                runs[key].append((start, len(group)))
                start += len(group)

        batch: list[Node] = []
        for key in sorted(runs):
            records = self._read(runs[key])
            if key in top.inner:
                batch.append((key, records))
            else:
                sample = _integer_xyz(records[::_BUCKET_STRIDE])
                batch += _Branch(key, sample, _LEAF_POINTS / _BUCKET_STRIDE, frame).share(records)
            if 2 * sum(len(records) for _, records in batch) >= most:
                yield batch
                batch = []
        if batch:
            yield batch

    def _read(self, runs: list[tuple[int, int]]) -> np.ndarray:
        return self._scratch.read(runs).view(np.uint8).reshape(-1, self._record.itemsize)


class _Branch:
    """A node and those below it, split until none holds more than `most` points of a sample."""

    def __init__(self, root: Key, sample: np.ndarray, most: float, frame: np.ndarray) -> None:
        self._keys, self._frame = [root], frame
        self.inner: set[Key] = set()
        # For each node: its row of `_taken`, which also gives its eight children; -1 for a leaf.
        rows, waiting = [], [(sample * frame[0] + frame[1]).astype(np.int64)]
        for index, key in enumerate(self._keys):
            places, (depth, x, y, z) = waiting[index], key
            waiting[index] = places[:0].copy()
            if len(places) <= most or depth == _DEEPEST or (places == places[0]).all():
                rows.append(-1)
                continue
            rows.append(len(self.inner))
            self.inner.add(key)
            octants = (places >> (_BITS - 1 - depth) & 1) @ [1, 2, 4]
            for n in range(8):
                self._keys.append((depth + 1, 2 * x + n % 2, 2 * y + n // 2 % 2, 2 * z + n // 4))
                waiting.append(places[octants == n])
        self._rows = np.array(rows)
        self._taken = np.zeros((len(self.inner), 2 ** (3 * _GRID_BITS) // 8), np.uint8)

    def share(self, records: np.ndarray) -> list[Node]:
        """The records that each node gets, in their order. Cells stay taken between calls."""
        if not self.inner:
            return [(self._keys[0], records)]
        nodes = np.empty(len(records), np.int32)
        xyz = np.ascontiguousarray(_integer_xyz(records))
        _descend(xyz, self._frame, self._keys[0][0], self._rows, self._taken, nodes)
        counts = np.bincount(nodes, minlength=len(self._keys))
        order = np.argsort(nodes.astype(np.min_scalar_type(len(self._keys))), kind="stable")
        groups = np.split(records.take(order, axis=0), counts.cumsum()[:-1])
        return [(key, group) for key, group in zip(self._keys, groups, strict=True) if len(group)]


def _integer_xyz(records: np.ndarray) -> np.ndarray:
    return records[:, :12].view("<i4")


@kernel
def _descend(
    xyz: np.ndarray,
    frame: np.ndarray,
    top_depth: int,
    rows: np.ndarray,
    taken: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """Give each point to the first node on its way down in which its cell is free."""
    last = 2**_GRID_BITS - 1
    for i in range(len(xyz)):
        x = np.int64(xyz[i, 0] * frame[0, 0] + frame[1, 0])
        y = np.int64(xyz[i, 1] * frame[0, 1] + frame[1, 1])
        z = np.int64(xyz[i, 2] * frame[0, 2] + frame[1, 2])
        node, shift = 0, _DEEPEST - top_depth
        while rows[node] >= 0:
            row = rows[node]
            u, v, w = x >> shift & last, y >> shift & last, z >> shift & last
            cell = (w << _GRID_BITS | v) << _GRID_BITS | u
            if not taken[row, cell >> 3] & 1 << (cell & 7):
                taken[row, cell >> 3] |= 1 << (cell & 7)
                break
            half = _GRID_BITS - 1
            node = 1 + 8 * row + (u >> half) + 2 * (v >> half) + 4 * (w >> half)
            shift -= 1
        nodes[i] = node
