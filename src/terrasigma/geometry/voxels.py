"""A sparse pyramid of voxels that holds the moments of the points inside each.

It is an octree under a grid of columns, filled piece by piece, so memory follows the number of
occupied voxels. Row 0 of every table stands for "no voxel" and is all zeros: kernels can then sum
over missing children and neighbours without a branch.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline, kernel
from terrasigma.compiled.lanes import INTEGER_LANES, load, prefetch, store
from terrasigma.compiled.workers import SERIAL, Workers
from terrasigma.geometry.ticks import MULTIPLE_RETURNS, NOT_LAST_RETURN, Cloud

# Columns of a moments table. Products may wrap around; they are right once moved to a near origin.
COUNT, X, Y, Z, XX, XY, XZ, YY, YZ, ZZ, N_MULTIPLE, N_NOT_LAST = range(12)
N_MOMENTS = 12

Table = NDArray[np.int32]


def _neighbour_routes() -> Table:
    """For each octant and neighbour: which neighbour of the parent holds it, and in what octant."""
    octants = np.indices((2, 2, 2)).reshape(3, 8, 1)
    reached = octants + np.indices((3, 3, 3)).reshape(3, 1, 27) - 1
    routes = [
        np.ravel_multi_index(tuple((reached >> 1) + 1), (3, 3, 3)),
        np.ravel_multi_index(tuple(reached & 1), (2, 2, 2)),
    ]
    return np.stack(routes, axis=-1).astype(np.int32)


_ROUTES = _neighbour_routes()


@dataclass
class Level:
    """The voxels of one size. Children and neighbours are ordered by z, then y, then x."""

    bits: int
    """A voxel's side is 2**bits ticks."""
    moments: NDArray[np.int64]
    children: Table
    parent: Table
    octant: NDArray[np.uint8]
    neighbours: Table
    """Empty at the finest level, where `find_neighbours` supplies one row at a time."""

    def __len__(self) -> int:
        return len(self.parent)


class Pyramid:
    """Collects points whose x and y lie below `extent`, in voxels of 2**bits ticks and up."""

    def __init__(self, extent: tuple[int, int], bits: int, n_levels: int, n_expected: int) -> None:
        self._bits = list(range(bits, bits + n_levels))
        columns = [(side >> self._bits[-1]) + 3 for side in extent]
        self._column_heads = np.zeros(columns, np.int32)
        self._roots = np.zeros((1, 4), np.int32)
        self._used = [1] * n_levels
        # Untouched pages cost nothing, so a generous guess saves copying as the tables grow.
        self._moments = np.zeros((n_expected, N_MOMENTS), np.int64)
        self._children = [
            np.zeros((n_expected >> k if k else 0, 8), np.int32) for k in range(n_levels)
        ]

    def add(self, cloud: Cloud) -> None:
        voxel = np.empty(len(cloud), np.int32)
        self._roots = _with_rows(self._roots, self._used[-1] + len(cloud))
        self._used[-1] = _enter_roots(
            cloud, self._bits[-1], self._column_heads, self._roots, self._used[-1], voxel
        )
        for k in reversed(range(1, len(self._bits))):
            self._children[k] = _with_rows(self._children[k], self._used[k])
            self._used[k - 1] = _enter_children(
                cloud, self._bits[k - 1], self._children[k], self._used[k - 1], voxel
            )
        self._moments = _with_rows(self._moments, self._used[0])
        _add_moments(cloud, voxel, self._moments)

    def locate(self, cloud: Cloud) -> Table:
        """The finest voxel of each point. The points must have been added."""
        voxel = np.empty(len(cloud), np.int32)
        _enter_roots(cloud, self._bits[-1], self._column_heads, self._roots, 0, voxel)
        for k in reversed(range(1, len(self._bits))):
            _follow_children(cloud, self._bits[k - 1], self._children[k], voxel)
        return voxel

    def finish(self, workers: Workers = SERIAL) -> list[Level]:
        """The levels, finest first. They take over the moments; add no points afterwards."""
        levels: list[Level] = []
        moments, self._moments = self._moments[: self._used[0]], self._moments[:0].copy()
        for bits, used, all_children in zip(self._bits, self._used, self._children, strict=True):
            children = all_children[:used]
            if levels:
                finer, moments = levels[-1], np.zeros((used, N_MOMENTS), np.int64)
                workers.over_rows(
                    _pool, 1, used, children, finer.moments, moments, finer.parent, finer.octant
                )
            parent, octant = np.zeros(used, np.int32), np.zeros(used, np.uint8)
            neighbours = np.zeros((used if levels else 0, 27), np.int32)
            levels.append(Level(bits, moments, children, parent, octant, neighbours))
        _link_roots(self._column_heads, self._roots, levels[-1].neighbours)
        for level, above in zip(levels[-2:0:-1], levels[::-1], strict=False):
            family = (level.parent, level.octant, above.neighbours, above.children)
            workers.over_rows(_link_children, 1, len(level), *family, level.neighbours)
        return levels


def _with_rows(table: NDArray, n_rows: int) -> NDArray:
    if len(table) >= n_rows:
        return table
    grown = np.zeros((2 * n_rows, table.shape[1]), table.dtype)
    grown[: len(table)] = table
    return grown


@inline
def _find_root(heads: Table, roots: Table, column_x: int, column_y: int, z: int) -> int:
    """Roots are rows (column x, column y, z, next root in the column)."""
    root = heads[column_x, column_y]
    while root and roots[root, 2] != z:
        root = roots[root, 3]
    return root


@kernel
def _enter_roots(
    cloud: Cloud, bits: int, heads: Table, roots: Table, used: int, voxel: Table
) -> int:
    for i in range(len(cloud)):
        x, y, z = (cloud[i, 0] >> bits) + 1, (cloud[i, 1] >> bits) + 1, cloud[i, 2] >> bits
        root = _find_root(heads, roots, x, y, z)
        if not root:
            root = used
            used += 1
            roots[root, 0], roots[root, 1], roots[root, 2], roots[root, 3] = x, y, z, heads[x, y]
            heads[x, y] = root
        voxel[i] = root
    return used


@inline
def _octant(cloud: Cloud, i: int, bits: int) -> int:
    return (cloud[i, 2] >> bits & 1) * 4 + (cloud[i, 1] >> bits & 1) * 2 + (cloud[i, 0] >> bits & 1)


@kernel
def _enter_children(cloud: Cloud, bits: int, children: Table, used: int, voxel: Table) -> int:
    for i in range(len(cloud)):
        parent, octant = np.uint32(voxel[i]), _octant(cloud, i, bits)
        is_new = children[parent, octant] == 0
        voxel[i] = children[parent, octant] = children[parent, octant] + used * is_new
        used += is_new
    return used


@kernel
def _follow_children(cloud: Cloud, bits: int, children: Table, voxel: Table) -> None:
    for i in range(len(cloud)):
        voxel[i] = children[np.uint32(voxel[i]), _octant(cloud, i, bits)]


@kernel
def _add_moments(cloud: Cloud, voxel: Table, moments: NDArray[np.int64]) -> None:
    for i in range(len(cloud)):
        x, y, z = np.int64(cloud[i, 0]), np.int64(cloud[i, 1]), np.int64(cloud[i, 2])
        multiple = np.int64(cloud[i, 3] & MULTIPLE_RETURNS != 0)
        not_last = np.int64(cloud[i, 3] & NOT_LAST_RETURN != 0)
        terms = (1, x, y, z, x * x, x * y, x * z, y * y, y * z, z * z, multiple, not_last)
        row = np.uint32(voxel[i])
        for k in range(N_MOMENTS):
            moments[row, k] += terms[k]


@inline
def prefetch_moments(moments: NDArray[np.int64], voxel: int) -> None:
    prefetch(moments, voxel * N_MOMENTS)
    prefetch(moments, (voxel + 1) * N_MOMENTS - 1)


@inline
def sum_moments(
    moments: NDArray[np.int64], table: Table, row: int, out: NDArray[np.int64], out_row: int
) -> None:
    """Sum the moments of the voxels that one row of `table` lists."""
    a, b, c = load(moments, 0), load(moments, 0), load(moments, 0)
    for k in range(table.shape[1]):
        at = table[row, k] * N_MOMENTS
        a = a + load(moments, at)
        b = b + load(moments, at + INTEGER_LANES)
        c = c + load(moments, at + 2 * INTEGER_LANES)
    store(out, out_row * N_MOMENTS, a)
    store(out, out_row * N_MOMENTS + INTEGER_LANES, b)
    store(out, out_row * N_MOMENTS + 2 * INTEGER_LANES, c)


@kernel
def _pool(
    start: int,
    stop: int,
    children: Table,
    finer: NDArray[np.int64],
    moments: NDArray[np.int64],
    parent: Table,
    octant: NDArray[np.uint8],
) -> None:
    for voxel in range(start, stop):
        sum_moments(finer, children, voxel, moments, voxel)
        later = min(voxel + 8, stop - 1)
        for k in range(8):
            prefetch_moments(finer, children[later, k])
            child = children[voxel, k]
            if child:
                parent[child], octant[child] = voxel, k


@kernel
def _link_roots(heads: Table, roots: Table, neighbours: Table) -> None:
    for root in range(1, len(neighbours)):
        x, y, z = roots[root, 0] - 1, roots[root, 1] - 1, roots[root, 2] - 1
        for k in range(27):
            neighbours[root, k] = _find_root(heads, roots, x + k % 3, y + k // 3 % 3, z + k // 9)


@inline
def find_neighbours(
    parent: int, octant: int, above: Table, cousins: Table, out: Table, out_row: int
) -> None:
    """A voxel's 27 neighbours, from its parent's neighbours `above` and their children."""
    for k in range(27):
        holder = above[np.uint32(parent), np.uint32(_ROUTES[octant, k, 0])]
        out[np.uint32(out_row), k] = cousins[np.uint32(holder), np.uint32(_ROUTES[octant, k, 1])]


@kernel
def _link_children(
    start: int,
    stop: int,
    parent: Table,
    octant: NDArray[np.uint8],
    above: Table,
    cousins: Table,
    neighbours: Table,
) -> None:
    for voxel in range(start, stop):
        find_neighbours(parent[voxel], octant[voxel], above, cousins, neighbours, voxel)
