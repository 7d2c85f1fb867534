"""The shape of the points in each voxel's 3×3×3 neighbourhood.

Spreads come from the invariants of the covariance, not from its eigenvalues: with eigenvalues
a ≥ b ≥ c, length² = a + b + c, width² = (ab + ac + bc) / length² and thickness² = abc /
(ab + ac + bc). They tend to a, b and c as those part, carry the same information, and need no
eigensolver.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline, kernel
from terrasigma.compiled.workers import SERIAL, Workers
from terrasigma.geometry import voxels as v
from terrasigma.geometry.ticks import TICK
from terrasigma.geometry.voxels import Level, Table

# Columns of `Shapes.measures`. "Own" is the voxel without its neighbours.
(
    LENGTH,
    WIDTH,
    THICKNESS,
    VERTICAL_SPREAD,
    OWN_VERTICAL_SPREAD,
    OWN_ABOVE_PLANE,
    OWN_ABOVE_MEAN,
    OWN_ASIDE,
    FLATNESS,
    NORMAL_Z,
    SPARSENESS,
    OCCUPIED_SHARE,
    OWN_SHARE,
    MULTIPLE_SHARE,
    NOT_LAST_SHARE,
    OWN_NOT_LAST_SHARE,
) = range(16)
N_MEASURES = 16

# Added to every variance, so that coincident and collinear points have a defined shape.
VARIANCE_FLOOR = 0.005**2


@dataclass(frozen=True)
class Shapes:
    measures: NDArray[np.float32]
    """The first eight columns are in metres; the rest lie between 0 and 1."""
    centres: Table
    """The neighbourhood's mean, in ticks."""
    normals: NDArray[np.float32]
    """The fitted plane's unit normal, pointing up."""


def describe(levels: list[Level], k: int, workers: Workers = SERIAL) -> Shapes:
    """The shapes at level `k` of a pyramid."""
    level, above = levels[k], levels[min(k + 1, len(levels) - 1)]
    shapes = Shapes(
        np.zeros((len(level), N_MEASURES), np.float32),
        np.zeros((len(level), 3), np.int32),
        np.zeros((len(level), 3), np.float32),
    )
    tables = (level.neighbours, level.parent, level.octant, above.neighbours, above.children)
    outputs = (shapes.measures, shapes.centres, shapes.normals)
    workers.over_rows(_describe, 1, len(level), level.moments, *tables, *outputs)
    return shapes


@inline
def centroid(moments: NDArray[np.int64], voxel: int, axis: int) -> int:
    """A voxel's mean x, y or z, rounded down to a tick."""
    return int(np.floor(moments[voxel, v.X + axis] / moments[voxel, v.COUNT]))


@inline
def _mean_product(sums: NDArray[np.int64], row: int, product: int, a: tuple, b: tuple) -> float:
    """The mean of a product of two coordinates, each given as (column, origin), in m²."""
    n = sums[row, v.COUNT]
    moved = sums[row, product] - a[1] * sums[row, b[0]] - b[1] * (sums[row, a[0]] - n * a[1])
    return moved * (TICK * TICK / n)


@inline
def _mean(sums: NDArray[np.int64], row: int, a: tuple) -> float:
    return (sums[row, a[0]] - sums[row, v.COUNT] * a[1]) * (TICK / sums[row, v.COUNT])


@inline
def _plane(xx: float, xy: float, xz: float, yy: float, yz: float, zz: float) -> tuple:
    """Squared length, width and thickness of a covariance, and the direction of least spread."""
    axx, ayy, azz = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
    axy, axz, ayz = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
    trace, minors, determinant = xx + yy + zz, axx + ayy + azz, xx * axx + xy * axy + xz * axz
    # The adjugate is nearly the normal's outer product: sharpen its strongest column once.
    by_z = (azz >= axx) & (azz >= ayy)
    by_x = axx > ayy
    cx = axz if by_z else (axx if by_x else axy)
    cy = ayz if by_z else (axy if by_x else ayy)
    cz = azz if by_z else (axz if by_x else ayz)
    nx = axx * cx + axy * cy + axz * cz
    ny = axy * cx + ayy * cy + ayz * cz
    nz = axz * cx + ayz * cy + azz * cz
    unit = np.copysign(1.0, nz) / np.sqrt(nx * nx + ny * ny + nz * nz)
    return trace, minors / trace, max(determinant, 0.0) / minors, nx * unit, ny * unit, nz * unit


@kernel
def _describe(
    start: int,
    stop: int,
    moments: NDArray[np.int64],
    neighbours: Table,
    parent: Table,
    octant: NDArray[np.uint8],
    above: Table,
    cousins: Table,
    measures: NDArray[np.float32],
    centres: Table,
    normals: NDArray[np.float32],
) -> None:
    # Gathering a batch before measuring it lets the processor overlap the square roots.
    batch = 64
    near, sums = np.empty((batch, 27), np.int32), np.empty((batch, v.N_MOMENTS), np.int64)
    for first in range(start, stop, batch):
        size = min(batch, stop - first)
        for row in range(size):
            if len(neighbours):
                for k in range(27):
                    near[row, k] = neighbours[first + row, k]
            else:
                v.find_neighbours(
                    parent[first + row], octant[first + row], above, cousins, near, row
                )
        for row in range(size):
            v.sum_moments(moments, near, row, sums, row)
        for row in range(size):
            i = first + row
            x = (v.X, centroid(moments, i, 0))
            y = (v.Y, centroid(moments, i, 1))
            z = (v.Z, centroid(moments, i, 2))
            mx, my, mz = _mean(sums, row, x), _mean(sums, row, y), _mean(sums, row, z)
            zz = _mean_product(sums, row, v.ZZ, z, z) - mz * mz + VARIANCE_FLOOR
            length, width, thickness, nx, ny, nz = _plane(
                _mean_product(sums, row, v.XX, x, x) - mx * mx + VARIANCE_FLOOR,
                _mean_product(sums, row, v.XY, x, y) - mx * my,
                _mean_product(sums, row, v.XZ, x, z) - mx * mz,
                _mean_product(sums, row, v.YY, y, y) - my * my + VARIANCE_FLOOR,
                _mean_product(sums, row, v.YZ, y, z) - my * mz,
                zz,
            )
            occupied = 0
            for k in range(27):
                occupied += near[row, k] != 0
            share = 1.0 / sums[row, v.COUNT]
            measures[i, LENGTH] = np.sqrt(np.float32(length))
            measures[i, WIDTH] = np.sqrt(np.float32(width))
            measures[i, THICKNESS] = np.sqrt(np.float32(thickness))
            measures[i, VERTICAL_SPREAD] = np.sqrt(np.float32(zz))
            own_zz = _mean_product(moments, i, v.ZZ, z, z)
            measures[i, OWN_VERTICAL_SPREAD] = np.sqrt(np.float32(own_zz))
            measures[i, OWN_ABOVE_PLANE] = -(mx * nx + my * ny + mz * nz)
            measures[i, OWN_ABOVE_MEAN] = -mz
            measures[i, OWN_ASIDE] = np.sqrt(np.float32(mx * mx + my * my))
            measures[i, FLATNESS] = 1 - measures[i, THICKNESS] / measures[i, WIDTH]
            measures[i, NORMAL_Z] = nz
            measures[i, SPARSENESS] = np.sqrt(np.float32(share))
            measures[i, OCCUPIED_SHARE] = occupied * (1 / 27)
            measures[i, OWN_SHARE] = moments[i, v.COUNT] * share
            measures[i, MULTIPLE_SHARE] = sums[row, v.N_MULTIPLE] * share
            measures[i, NOT_LAST_SHARE] = sums[row, v.N_NOT_LAST] * share
            measures[i, OWN_NOT_LAST_SHARE] = moments[i, v.N_NOT_LAST] / moments[i, v.COUNT]
            centres[i, 0] = x[1] + np.rint(mx / TICK)
            centres[i, 1] = y[1] + np.rint(my / TICK)
            centres[i, 2] = z[1] + np.rint(mz / TICK)
            normals[i, 0], normals[i, 1], normals[i, 2] = nx, ny, nz
