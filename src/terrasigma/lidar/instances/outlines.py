"""Polygons in metres, to and from sets of cells."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.ranges import ranges
from terrasigma.lidar.instances.kernels import rings as traced
from terrasigma.lidar.instances.kernels.cells import Numbers
from terrasigma.lidar.instances.plans import SIDE
from terrasigma.lidar.instances.runs import NO_RUNS, Runs, in_order

_LEAST_EDGES, _SPECK_RATIO = 10, 5
"""A shorter ring is left out, if its object has one that many times as long."""
_BATCH = 20_000
_POLYGON, _MULTIPOLYGON, _HEAD, _COUNT = 3, 6, struct.Struct("<BII"), struct.Struct("<I")


@dataclass(frozen=True)
class Outlines:
    """Closed rings in the order of their owners. Holes follow the ring that they are in."""

    corners: NDArray[np.float64]
    counts: Numbers
    owners: Numbers
    is_hole: NDArray[np.bool_]

    @classmethod
    def plain(cls, corners: NDArray[np.float64]) -> Self:
        """From (owners, corners, 2), not closed."""
        n, closed = len(corners), np.concatenate([corners, corners[:, :1]], axis=1)
        return cls(
            closed.reshape(-1, 2), np.full(n, closed.shape[1]), np.arange(n), np.zeros(n, bool)
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Every owner has a ring, and each part's are numbered after those before it."""
        parts = [cls.plain(np.empty((0, 3, 2))), *parts]
        firsts = np.cumsum([0, *(part.owners.max(initial=-1) + 1 for part in parts)])
        return cls(
            np.concatenate([part.corners for part in parts]),
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.owners + k for part, k in zip(parts, firsts, strict=False)]),
            np.concatenate([part.is_hole for part in parts]),
        )

    @classmethod
    def around(cls, runs: Runs, n_owners: int) -> tuple[Self, Numbers]:
        """Also how many cell edges each owner's border has. The runs are `in_order`."""
        starts, parts = runs[:, 0].searchsorted(np.arange(n_owners + 1)), []
        edges = np.zeros(n_owners, np.int64)
        for first in range(0, n_owners, _BATCH):
            own = starts[first : first + _BATCH + 1]
            room = 2 * int((runs[own[0] : own[-1], 2:] @ [-1, 1] + 1).sum())
            corners, rings = traced.trace_rings(runs, own, room)
            owners, outer, lengths = rings.T[[traced.OWNER, traced.PART, traced.EDGES]]
            is_hole = outer != np.arange(len(rings))
            np.add.at(edges, first + owners, lengths)
            least = np.zeros(len(own), np.int64)
            np.maximum.at(least, owners, (lengths // _SPECK_RATIO).clip(max=_LEAST_EDGES))
            kept = np.flatnonzero(lengths >= least[owners])
            kept = kept[outer[kept].argsort(kind="stable")]
            firsts, lasts = rings[kept, traced.FIRST], rings[kept, traced.LAST]
            metres = corners.take(ranges(firsts, lasts - firsts), axis=0) * np.float64(SIDE / 2)
            parts.append(cls(metres, lasts - firsts, owners[kept], is_hole[kept]))
        return cls.joined(parts), edges

    def only(self, kept: NDArray[np.bool_]) -> Self:
        """Some of the rings."""
        corners = self.corners[kept.repeat(self.counts)]
        return type(self)(corners, self.counts[kept], self.owners[kept], self.is_hole[kept])

    def cells(self) -> Runs:
        """Those whose centres lie inside an odd number of an owner's rings; `in_order`."""
        if not len(self.counts):
            return NO_RUNS
        x, y = self.corners.T / SIDE - 0.5
        starts = np.delete(np.arange(len(x)), self.counts.cumsum() - 1)
        west, east = np.sort(np.ceil([x[starts], x[starts + 1]]), axis=0).astype(np.int64)
        edge, lines = starts.repeat(east - west), ranges(west, east - west)
        crossings = y[edge] + (lines - x[edge]) * (y[edge + 1] - y[edge]) / (x[edge + 1] - x[edge])
        each = self.owners.repeat(self.counts)[edge], lines, np.ceil(crossings).astype(np.int64)
        rows = in_order(np.column_stack(each))
        runs = np.column_stack([rows[::2], rows[1::2, 2]])
        return runs[runs[:, 2] < runs[:, 3]]

    def rings(self) -> Iterator[tuple[int, bool, int, int]]:
        """Each one's owner, whether it is a hole, and where its corners start and stop."""
        lasts = self.counts.cumsum()
        columns = self.owners, self.is_hole, lasts - self.counts, lasts
        return zip(*(column.tolist() for column in columns), strict=True)

    def well_known_binary(self) -> list[bytes]:
        """A MultiPolygon for each owner."""
        data, shapes = self.corners.astype("<f8").tobytes(), []
        for _, rings in groupby(self.rings(), lambda ring: ring[0]):
            parts: list[list[bytes]] = []
            for _, is_hole, first, last in rings:
                if not is_hole:
                    parts.append([])
                parts[-1].append(_COUNT.pack(last - first) + data[16 * first : 16 * last])
            polygons = [_HEAD.pack(1, _POLYGON, len(part)) + b"".join(part) for part in parts]
            shapes.append(_HEAD.pack(1, _MULTIPOLYGON, len(parts)) + b"".join(polygons))
        return shapes
