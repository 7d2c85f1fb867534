"""Sparse grids: only the blocks of 8 × 8 × 8 voxels that hold something are kept."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

SIDE = 8
FARTHEST_BLOCK = 1 << 19
"""From the origin, along any axis."""
WITHIN = np.indices((SIDE,) * 3).reshape(3, -1).T
"""The voxels of a block, in order."""

type Places = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Grid:
    """Where voxels lie in the world. Their centres are whole numbers."""

    axes: NDArray[np.float64]
    """The grid's x, y and z in the world, one a row."""
    origin: NDArray[np.float64]
    voxel: float

    @property
    def from_world(self) -> NDArray[np.float64]:
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([self.axes, -self.axes @ self.origin]) / self.voxel
        return matrix

    def to_voxels(self, xyz: NDArray) -> NDArray[np.float64]:
        return (xyz - self.origin) @ self.axes.T / self.voxel

    def to_world(self, voxels: NDArray) -> NDArray[np.float64]:
        return self.voxel * (voxels @ self.axes) + self.origin

    def blocks_on(self, other: Grid, places: Places) -> Places:
        """The blocks of another grid that these blocks of this one reach into."""
        ticks = np.linspace(-0.5, SIDE - 0.5, 2 + int(2 * self.voxel / other.voxel))
        found = [
            distinct((other.to_voxels(self.to_world(SIDE * places + ticks[k])) + 0.5) // SIDE)
            for k in box(0, [len(ticks)] * 3).reshape(-1, 3)
        ]
        return distinct(np.concatenate(found))


def keys_of(places: NDArray) -> NDArray[np.int64]:
    """One number for each row of three, in their sorted order."""
    moved = places.astype(np.int64) + 2 * FARTHEST_BLOCK
    return moved[..., 0] << 42 | moved[..., 1] << 21 | moved[..., 2]


def distinct(places: NDArray) -> Places:
    """Sorted."""
    return places[np.unique(keys_of(places), return_index=True)[1]].astype(np.int64)


def box(low: ArrayLike, shape: Iterable[int]) -> Places:
    """Every place of a box, as (*shape, 3)."""
    return np.moveaxis(np.indices(tuple(shape)), 0, -1) + np.asarray(low)


def grown(places: Places, steps: int) -> Places:
    """With all places up to `steps` away along each axis."""
    for axis in np.eye(3, dtype=np.int64):
        places = distinct(
            (places[:, None] + np.outer(range(-steps, steps + 1), axis)).reshape(-1, 3)
        )
    return places


@dataclass(frozen=True, eq=False)
class Blocks:
    places: Places
    """In blocks, sorted, as (n, 3)."""
    values: NDArray
    """As (n, 8, 8, 8), and perhaps channels after that."""
    blank: float
    """The value of every voxel that is in no block."""

    @classmethod
    def of_voxels(cls, voxels: NDArray, values: NDArray, blank: float) -> Blocks:
        owners = voxels // SIDE
        _, first, row = np.unique(keys_of(owners), return_index=True, return_inverse=True)
        dense = np.full((len(first), SIDE, SIDE, SIDE, *values.shape[1:]), blank, values.dtype)
        dense[row, *(voxels % SIDE).T] = values
        return cls(owners[first].astype(np.int64), dense, blank)

    @classmethod
    def sorted(cls, places: Places, values: NDArray, blank: float) -> Blocks:
        order = keys_of(places).argsort()
        return cls(places[order], values[order], blank)

    @cached_property
    def _keys(self) -> NDArray[np.int64]:
        return np.append(keys_of(self.places), np.iinfo(np.int64).max)

    def rows(self, places: NDArray) -> NDArray[np.intp]:
        """-1 where there is no block."""
        rows = self._keys.searchsorted(keys := keys_of(places))
        return np.where(self._keys[rows] == keys, rows, -1)

    def on(self, places: NDArray) -> NDArray:
        """The values of any blocks, which are given as (..., 3)."""
        rows = self.rows(places)
        found = np.full((*rows.shape, *self.values.shape[1:]), self.blank, self.values.dtype)
        found[rows >= 0] = self.values[rows[rows >= 0]]
        return found

    def at(self, voxels: NDArray) -> NDArray:
        """The values of voxels, which are given as (n, 3)."""
        rows = self.rows(voxels // SIDE)
        found = np.full((len(rows), *self.values.shape[4:]), self.blank, self.values.dtype)
        found[rows >= 0] = self.values[rows[rows >= 0], *(voxels[rows >= 0] % SIDE).T]
        return found

    def window(self, low: NDArray, shape: NDArray) -> NDArray:
        """A dense copy of `shape` voxels, from the voxel `low` on."""
        first, channels = low // SIDE, self.values.shape[4:]
        nx, ny, nz = -(-(low + shape) // SIDE) - first
        rows = self.rows(box(first, (nx, ny, nz)))
        dense = np.full((nx, SIDE, ny, SIDE, nz, SIDE, *channels), self.blank, self.values.dtype)
        x, y, z = np.nonzero(rows >= 0)
        dense[x, :, y, :, z] = self.values[rows[x, y, z]]
        whole = dense.reshape(nx * SIDE, ny * SIDE, nz * SIDE, *channels)
        return whole[*map(slice, low % SIDE, low % SIDE + shape, strict=True)]


def chunks_of(places: Places, side: int) -> list[tuple[Places, Places]]:
    """Boxes of at most `side` blocks each way that cover `places`, as first block and shape."""
    if not len(places):
        return []
    owners = keys_of((places - places.min(axis=0)) // side)
    order = owners.argsort(kind="stable")
    groups = np.split(places[order], np.flatnonzero(np.diff(owners[order])) + 1)
    return [(own.min(axis=0), np.ptp(own, axis=0) + 1) for own in groups]
