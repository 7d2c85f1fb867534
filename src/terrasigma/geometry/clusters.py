"""Groups of points that touch, and the shapes of groups."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

# One of each opposite pair among a voxel's 26 neighbours.
_FORWARD = (np.indices((3, 3, 3)).reshape(3, -1).T - 1)[14:]
_N_SIDES = 8


def number_rows(*columns: NDArray) -> NDArray[np.int64]:
    """Number the distinct rows of some whole-number columns from 0, in sorted order."""
    keys, size = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        column = column.astype(np.int64) - (column.min() if len(column) else 0)
        if size * (span := int(column.max(initial=0)) + 1) >= 1 << 62:
            keys, size = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, size = keys * span + column, size * span
    return np.unique(keys, return_inverse=True)[1]


def connected(
    xyz: NDArray[np.float64], side: float, kinds: NDArray, links: NDArray[np.bool_] | None = None
) -> NDArray[np.int32]:
    """Number the groups of points of one kind whose voxels touch, if only at a corner.

    Two voxels join only if one of them holds a point that `links`.
    """
    if not len(xyz):
        return np.empty(0, np.int32)
    cells = np.column_stack([kinds, *(_closed_up(axis // side) for axis in xyz.T)])
    spans = cells.max(axis=0) + 2
    steps = np.cumprod([1, *spans[:0:-1]])[::-1]
    keys, voxel = np.unique(cells @ steps, return_inverse=True)
    linking = np.bincount(voxel, links) > 0
    pairs = []
    for step in _FORWARD @ steps[1:]:
        beside = keys.searchsorted(keys + step).clip(max=len(keys) - 1)
        joined = np.flatnonzero((keys[beside] == keys + step) & (linking | linking[beside]))
        pairs.append([joined, beside[joined]])
    edges = np.concatenate(pairs, axis=1)
    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), (len(keys), len(keys)))
    return connected_components(graph, directed=False)[1][voxel]


def _closed_up(cells: NDArray) -> NDArray[np.int64]:
    """With every gap one cell wide, so that a far stray cannot overflow the keys."""
    used, places = np.unique(cells, return_inverse=True)
    return np.cumsum(np.diff(used, prepend=used[0] - 1).clip(max=2)).astype(np.int64)[places]


@dataclass(frozen=True)
class Footprints:
    """Of groups of points, seen from above. Each array has a row for each group."""

    centres: NDArray[np.float64]
    angles: NDArray[np.float64]
    """Of the main axis, in radians anticlockwise from x."""
    reaches: NDArray[np.float64]
    """How far the points go from the centre: along the axis, then at every eighth of a turn."""

    @classmethod
    def of(cls, xy: NDArray[np.float64], starts: NDArray[np.int64]) -> Footprints:
        """Each group's points lie together, from one of `starts` to the next."""
        counts = np.diff(starts, append=len(xy))
        centres = np.add.reduceat(xy, starts) / counts[:, None]
        offsets = (xy - centres.repeat(counts, axis=0)) @ np.array([1, 1j])
        angles = np.angle(np.add.reduceat(offsets**2, starts)) / 2
        offsets *= np.exp(-1j * angles).repeat(counts)
        reaches = [np.maximum.reduceat((offsets / turn).real, starts) for turn in _turns()]
        return cls(centres, angles, np.column_stack(reaches))

    @property
    def lengths(self) -> NDArray[np.float64]:
        return self.reaches[:, 0] + self.reaches[:, 4]

    @property
    def widths(self) -> NDArray[np.float64]:
        return self.reaches[:, 2] + self.reaches[:, 6]

    def along(self, xy: NDArray[np.float64], groups: NDArray[np.int64]) -> NDArray[np.float64]:
        """How far along its group's axis each point lies, from 0 to 1."""
        offsets = (xy - self.centres[groups]) @ np.array([1, 1j])
        ahead = (offsets * np.exp(-1j * self.angles)[groups]).real + self.reaches[groups, 4]
        return ahead.clip(0) / np.maximum(self.lengths, 1e-9)[groups]

    def outlines(self, margin: float) -> NDArray[np.float64]:
        """Convex octagons, anticlockwise, `margin` outside the points: (groups, 8, 2)."""
        sides, step = self.reaches + margin, 2 * np.pi / _N_SIDES
        across = (np.roll(sides, -1, axis=1) - sides * np.cos(step)) / np.sin(step)
        corners = (sides + 1j * across) * _turns() * np.exp(1j * self.angles)[:, None]
        return self.centres[:, None] + np.stack([corners.real, corners.imag], axis=-1)


def _turns() -> NDArray[np.complex128]:
    return np.exp(2j * np.pi * np.arange(_N_SIDES) / _N_SIDES)
