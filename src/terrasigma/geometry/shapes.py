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
from terrasigma.compiled.lanes import ROWS_AHEAD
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
    TILT,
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

# A batch of voxels has these rows: its neighbourhoods' moments, its own, and a neighbour count.
Sums = NDArray[np.int64]
_AROUND, _OWN, _OCCUPIED = 0, v.N_MOMENTS, 2 * v.N_MOMENTS
_BATCH = 64
_FEWEST_FOR_GRAIN = 6


@dataclass(frozen=True)
class Shapes:
    measures: NDArray[np.float32]
    """The first eight columns are in metres; the rest lie between 0 and 1."""
    centres: Table
    """The neighbourhood's mean, in ticks."""
    normals: NDArray[np.float32]
    """The fitted plane's unit normal, pointing up."""
    grain: NDArray[np.float32]
    """The thickness of a finest voxel's own points, in metres; 0 if they are too few to have one.

    It parts a wall from a clipped hedge, where the neighbourhood also holds the ground.
    """


def describe(levels: list[Level], k: int, workers: Workers = SERIAL) -> Shapes:
    """The shapes at level `k` of a pyramid."""
    level, above = levels[k], levels[min(k + 1, len(levels) - 1)]
    shapes = Shapes(
        np.zeros((len(level), N_MEASURES), np.float32),
        np.zeros((len(level), 3), np.int32),
        np.zeros((len(level), 3), np.float32),
        np.zeros(len(level), np.float32),
    )
    tables = (level.neighbours, level.parent, level.octant, above.neighbours, above.children)
    outputs = (shapes.measures, shapes.centres, shapes.normals, shapes.grain)
    workers.over_rows(_describe, 1, len(level), level.moments, *tables, *outputs)
    return shapes


@inline
def centroid(moments: NDArray[np.int64], voxel: int, axis: int) -> int:
    """A voxel's mean x, y or z, rounded down to a tick."""
    return int(np.floor(moments[voxel, v.X + axis] / moments[voxel, v.COUNT]))


@inline
def _origin(sums: Sums, column: int, i: int) -> tuple[int, int]:
    """A coordinate's column, and the voxel's own centroid along it."""
    return column, int(np.floor(sums[_OWN + column, i] / sums[_OWN + v.COUNT, i]))


@inline
def _total(sums: Sums, of: int, i: int, a: tuple) -> int:
    """The sum of a coordinate `a`, given as (column, origin), measured from that origin."""
    return sums[of + a[0], i] - sums[of + v.COUNT, i] * a[1]


@inline
def _product(sums: Sums, of: int, i: int, column: int, a: tuple, b: tuple) -> int:
    """The sum of a product of two coordinates, measured from their origins."""
    return sums[of + column, i] - a[1] * sums[of + b[0], i] - b[1] * _total(sums, of, i, a)


@inline
def _spread(sums: Sums, of: int, i: int, x: tuple, y: tuple, z: tuple) -> tuple:
    """The mean's x, y and z, in metres from their origins, and the covariance's upper half."""
    share = 1.0 / sums[of + v.COUNT, i]
    mx = _total(sums, of, i, x) * share * TICK
    my = _total(sums, of, i, y) * share * TICK
    mz = _total(sums, of, i, z) * share * TICK
    scale = share * TICK * TICK
    covariance = (
        _product(sums, of, i, v.XX, x, x) * scale - mx * mx + VARIANCE_FLOOR,
        _product(sums, of, i, v.XY, x, y) * scale - mx * my,
        _product(sums, of, i, v.XZ, x, z) * scale - mx * mz,
        _product(sums, of, i, v.YY, y, y) * scale - my * my + VARIANCE_FLOOR,
        _product(sums, of, i, v.YZ, y, z) * scale - my * mz,
        _product(sums, of, i, v.ZZ, z, z) * scale - mz * mz + VARIANCE_FLOOR,
    )
    return mx, my, mz, covariance


@inline
def _plane(covariance: tuple) -> tuple:
    """Squared length, width and thickness of a covariance, and the direction of least spread."""
    xx, xy, xz, yy, yz, zz = covariance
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
    grain: NDArray[np.float32],
) -> None:
    near, row = np.empty((_BATCH, 27), np.int32), np.empty((_BATCH, v.N_MOMENTS), np.int64)
    sums = np.ones((_OCCUPIED + 1, _BATCH), np.int64)
    found, middle = np.empty((N_MEASURES + 3, _BATCH), np.float32), np.empty((3, _BATCH), np.int32)
    for first in range(start, stop, _BATCH):
        size = min(_BATCH, stop - first)
        for i in range(size):
            voxel = np.uint64(first + i)
            if len(neighbours):
                for k in range(27):
                    near[i, k] = neighbours[voxel, k]
            else:
                v.find_neighbours(parent[voxel], octant[voxel], above, cousins, near, i)
        for i in range(size):
            v.prefetch_moments(moments, first + i + ROWS_AHEAD)
            v.sum_moments(moments, near, i, row, i)
        for i in range(size):
            for k in range(v.N_MOMENTS):
                sums[_AROUND + k, i], sums[_OWN + k, i] = (
                    row[i, k],
                    moments[np.uint64(first + i), k],
                )
            occupied = np.int32(0)
            for k in range(27):
                occupied += np.int32(near[i, k] != 0)
            sums[_OCCUPIED, i] = occupied
        _measure(sums, found, middle)
        if not len(neighbours):
            _measure_grain(sums, grain[first : first + size])
        for i in range(size):
            voxel = np.uint64(first + i)
            for k in range(N_MEASURES):
                measures[voxel, k] = found[k, i]
            for k in range(3):
                centres[voxel, k], normals[voxel, k] = middle[k, i], found[N_MEASURES + k, i]


@inline
def _measure_grain(sums: Sums, grain: NDArray[np.float32]) -> None:
    if sums[_OWN + v.COUNT].max() < _FEWEST_FOR_GRAIN:
        return
    for i in range(len(grain)):
        x, y, z = _origin(sums, v.X, i), _origin(sums, v.Y, i), _origin(sums, v.Z, i)
        thickness = _plane(_spread(sums, _OWN, i, x, y, z)[3])[2]
        grain[i] = np.sqrt(np.float32(thickness)) * (sums[_OWN + v.COUNT, i] >= _FEWEST_FOR_GRAIN)


@inline
def _measure(sums: Sums, found: NDArray[np.float32], middle: Table) -> None:
    """Voxels run along the last axis, so this loop compiles to SIMD."""
    for i in range(_BATCH):
        x, y, z = _origin(sums, v.X, i), _origin(sums, v.Y, i), _origin(sums, v.Z, i)
        share, own_share = 1.0 / sums[_AROUND + v.COUNT, i], 1.0 / sums[_OWN + v.COUNT, i]
        mx, my, mz, covariance = _spread(sums, _AROUND, i, x, y, z)
        length, width, thickness, nx, ny, nz = _plane(covariance)
        zz = covariance[5]
        own_zz = _product(sums, _OWN, i, v.ZZ, z, z) * own_share * TICK * TICK
        width, thickness = np.sqrt(np.float32(width)), np.sqrt(np.float32(thickness))
        found[LENGTH, i] = np.sqrt(np.float32(length))
        found[WIDTH, i], found[THICKNESS, i] = width, thickness
        found[VERTICAL_SPREAD, i] = np.sqrt(np.float32(zz))
        found[OWN_VERTICAL_SPREAD, i] = np.sqrt(np.float32(own_zz))
        found[OWN_ABOVE_PLANE, i] = -(mx * nx + my * ny + mz * nz)
        found[OWN_ABOVE_MEAN, i] = -mz
        found[OWN_ASIDE, i] = np.sqrt(np.float32(mx * mx + my * my))
        found[FLATNESS, i] = 1 - thickness / width
        found[TILT, i] = np.sqrt(np.float32(nx * nx + ny * ny))
        found[SPARSENESS, i] = np.sqrt(np.float32(share))
        found[OCCUPIED_SHARE, i] = sums[_OCCUPIED, i] * (1 / 27)
        found[OWN_SHARE, i] = sums[_OWN + v.COUNT, i] * share
        found[MULTIPLE_SHARE, i] = sums[_AROUND + v.N_MULTIPLE, i] * share
        found[NOT_LAST_SHARE, i] = sums[_AROUND + v.N_NOT_LAST, i] * share
        found[OWN_NOT_LAST_SHARE, i] = sums[_OWN + v.N_NOT_LAST, i] * own_share
        found[N_MEASURES, i], found[N_MEASURES + 1, i], found[N_MEASURES + 2, i] = nx, ny, nz
        middle[0, i] = x[1] + int(np.rint(mx / TICK))
        middle[1, i] = y[1] + int(np.rint(my / TICK))
        middle[2, i] = z[1] + int(np.rint(mz / TICK))
