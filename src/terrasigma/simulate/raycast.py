"""One ray caster for every sensor: any origins and directions, over three kinds of primitive.

A scene is a table with one primitive a row. Stack the rows that `triangles`, `capsules` and
`clumps` return, and pass them to `cast`.
"""

from dataclasses import dataclass
from math import floor, inf, log, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from terrasigma.compiled import inline, kernel
from terrasigma.simulate.frame import triangulate

Vector = tuple[float, float, float]

_TRIANGLE, _CAPSULE, _CLUMP = range(3)
# Columns 0 to 8 hold up to three vectors; then come opacity, radius or extinction, and the kind.
_SCALAR, _KIND = 9, 10
_MAX_PENDING = 256


class Beam(NamedTuple):
    """A laser and its detector. The default is an ideal thin ray that stops at its first hit."""

    radius: float = 0.0
    """Of the footprint, in metres."""
    leaf_cover: float = 1.0
    """Mean share of the beam that one encounter with foliage stops."""
    threshold: float = 1e-6
    """Smallest share of the pulse that gives a return."""
    separation: float = 0.0
    """Of two echoes closer than this, in metres, only the stronger is kept."""
    max_returns: int = 1
    is_narrow: bool = False
    """Whether glass and mesh stop all of the beam or none, with their opacity as the chance."""


@dataclass(frozen=True)
class Echoes:
    """One entry a return, ordered by ray and then by distance."""

    ray: np.ndarray
    distance: np.ndarray
    primitive: np.ndarray
    return_number: np.ndarray
    number_of_returns: np.ndarray


def triangles(corners: ArrayLike, opacity: ArrayLike = 1.0) -> np.ndarray:
    """Two-sided faces, from corners of shape (n, 3, 3). Glass and mesh have opacity below 1."""
    return _rows(_TRIANGLE, opacity, np.reshape(corners, (-1, 9)))


def sheets(vertices: np.ndarray, opacity: float = 1.0) -> np.ndarray:
    """Surfaces through grids of vertices, shape (..., rows, columns, 3), as triangles."""
    return triangles(triangulate(vertices), opacity)


def capsules(starts: ArrayLike, ends: ArrayLike, radius: ArrayLike) -> np.ndarray:
    """Rods with round ends. Each stops the share of the footprint's width that it covers."""
    return _rows(_CAPSULE, radius, np.hstack([np.atleast_2d(starts), np.atleast_2d(ends)]))


def clumps(centres: ArrayLike, radii: ArrayLike, extinction: ArrayLike) -> np.ndarray:
    """Porous ellipsoids that, on average, pass exp(-extinction × path length) of a beam."""
    return _rows(_CLUMP, extinction, np.hstack([np.atleast_2d(centres), np.atleast_2d(radii)]))


def thickened(primitives: np.ndarray, factor: ArrayLike, limit: float) -> np.ndarray:
    """A copy with clumps `factor` times as dense, though none is raised beyond `limit`."""
    rows, scalar = primitives.copy(), primitives[:, _SCALAR]
    denser = np.maximum(scalar, np.minimum(scalar * factor, limit))
    rows[:, _SCALAR] = np.where(rows[:, _KIND] == _CLUMP, denser, scalar)
    return rows


def _rows(kind: int, scalar: ArrayLike, vectors: np.ndarray) -> np.ndarray:
    rows = np.zeros((len(vectors), _KIND + 1))
    rows[:, : vectors.shape[1]] = vectors
    rows[:, _SCALAR] = scalar
    rows[:, _KIND] = kind
    return rows


def bounds(primitives: np.ndarray, padding: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """The lower and upper corners of each primitive's box."""
    first, second, third = primitives[:, 0:3], primitives[:, 3:6], primitives[:, 6:9]
    kind = primitives[:, _KIND, None]
    reach = np.where(kind == _CAPSULE, primitives[:, _SCALAR, None] + padding, 1e-6)
    reach = np.where(kind == _CLUMP, second, reach)
    second = np.where(kind == _CLUMP, first, second)
    third = np.where(kind == _TRIANGLE, third, first)
    return (
        np.minimum(np.minimum(first, second), third) - reach,
        np.maximum(np.maximum(first, second), third) + reach,
    )


def cast(
    primitives: np.ndarray,
    origins: ArrayLike,
    directions: ArrayLike,
    beam: Beam,
    rng: np.random.Generator,
    cells_each: float = 1.0,
) -> Echoes:
    """Trace rays with unit `directions`, shape (n, 3), from one origin or one each.

    More `cells_each` primitive are quicker where many rays meet a few crowded primitives.
    """
    directions = np.array(directions, dtype=float, ndmin=2, order="C")
    origins = np.array(np.broadcast_to(origins, directions.shape), dtype=float, order="C")
    distance = np.zeros((len(directions), beam.max_returns))
    primitive = np.full(distance.shape, -1, np.int32)
    if len(primitives):
        settings = (*(float(value) for value in beam[:4]), bool(beam.is_narrow))
        grid = _build_grid(primitives, beam.radius, cells_each)
        _trace(primitives, grid, origins, directions, settings, rng, distance, primitive)
    found = primitive >= 0
    ray, slot = np.nonzero(found)
    count = np.bincount(ray)[ray].astype(np.uint8)
    return Echoes(ray, distance[found], primitive[found], (slot + 1).astype(np.uint8), count)


def _build_grid(primitives: np.ndarray, padding: float, cells_each: float) -> tuple:
    """Cubic cells, each listing the primitives whose boxes touch it."""
    lower, upper = bounds(primitives, padding)
    corner = lower.min(axis=0)
    extent = upper.max(axis=0) - corner
    room = np.maximum(extent, extent.max() / 20).prod()
    cell = float(np.cbrt(room / (len(primitives) * cells_each)))
    first, last = (((side - corner) / cell).astype(np.int64) for side in (lower, upper))
    shape = last.max(axis=0) + 1
    starts = np.zeros(shape.prod() + 1, np.int64)
    members = np.empty((last - first + 1).prod(axis=1).sum(), np.int32)
    _fill_cells(first, last, shape, starts, members)
    return corner, cell, shape, starts, members


@kernel
def _fill_cells(
    first: np.ndarray, last: np.ndarray, shape: np.ndarray, starts: np.ndarray, members: np.ndarray
) -> None:
    """A counting sort: count on the first pass, then fill each cell from its end."""
    for filling in range(2):
        for index in range(len(first)):
            for x in range(first[index, 0], last[index, 0] + 1):
                for y in range(first[index, 1], last[index, 1] + 1):
                    for z in range(first[index, 2], last[index, 2] + 1):
                        cell = (x * shape[1] + y) * shape[2] + z
                        starts[cell] += -1 if filling else 1
                        if filling:
                            members[starts[cell]] = index
        if not filling:
            for cell in range(1, len(starts)):
                starts[cell] += starts[cell - 1]


@inline
def _vector(table: np.ndarray, row: int, column: int) -> Vector:
    return table[row, column], table[row, column + 1], table[row, column + 2]


@kernel
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def _plus(a: Vector, scale: float, b: Vector) -> Vector:
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@kernel
def _cross_sphere(offset: Vector, direction: Vector, radius: float) -> tuple[float, float]:
    """Where a ray from `offset` enters and leaves a sphere about zero; infinite if it misses."""
    speed, approach = _dot(direction, direction), _dot(offset, direction)
    discriminant = approach * approach - speed * (_dot(offset, offset) - radius * radius)
    if discriminant <= 0:
        return inf, inf
    root = sqrt(discriminant)
    return (-approach - root) / speed, (-approach + root) / speed


@kernel
def _hit_triangle(origin: Vector, direction: Vector, a: Vector, b: Vector, c: Vector) -> float:
    """Möller and Trumbore's test, a hair generous so that no ray slips between neighbours."""
    ab, ac, offset = _plus(b, -1.0, a), _plus(c, -1.0, a), _plus(origin, -1.0, a)
    p, q = _cross(direction, ac), _cross(offset, ab)
    scale = 1.0 / _dot(ab, p)
    u, v = _dot(offset, p) * scale, _dot(direction, q) * scale
    inside = u >= -1e-9 and v >= -1e-9 and u + v <= 1 + 1e-9 and abs(scale) < 1e9
    return _dot(ac, q) * scale if inside else inf


@kernel
def _hit_capsule(
    origin: Vector, direction: Vector, a: Vector, b: Vector, radius: float, footprint: float
) -> tuple[float, float]:
    """The distance to a capsule, and the share of the beam that it stops."""
    axis, offset = _plus(b, -1.0, a), _plus(origin, -1.0, a)
    # Seen along the ray, the problem is a point's distance from a segment.
    seen_axis, seen_offset = _cross(axis, direction), _cross(offset, direction)
    share = min(max(_dot(seen_offset, seen_axis) / (_dot(seen_axis, seen_axis) + 1e-18), 0.0), 1.0)
    miss = _plus(seen_offset, -share, seen_axis)
    gap = sqrt(_dot(miss, miss))
    overlap = min(gap + radius, footprint) - max(gap - radius, -footprint)
    cover = overlap / (2 * footprint) if footprint > 0 else 1.0
    if overlap < 0:
        return inf, 0.0
    if gap >= radius:
        return -_dot(_plus(offset, -share, axis), direction), cover
    squared = _dot(axis, axis)
    side = _cross_sphere(_cross(axis, offset), seen_axis, radius * sqrt(squared))[0]
    if 0 <= _dot(_plus(offset, side, direction), axis) <= squared:
        return side, cover
    first_cap = _cross_sphere(offset, direction, radius)[0]
    return min(first_cap, _cross_sphere(_plus(origin, -1.0, b), direction, radius)[0]), cover


@kernel
def _cross_clump(
    origin: Vector, direction: Vector, centre: Vector, radii: Vector
) -> tuple[float, float]:
    x, y, z = 1 / radii[0], 1 / radii[1], 1 / radii[2]
    offset = _plus(origin, -1.0, centre)
    return _cross_sphere(
        (offset[0] * x, offset[1] * y, offset[2] * z),
        (direction[0] * x, direction[1] * y, direction[2] * z),
        1.0,
    )


@inline
def _queue(pending: np.ndarray, count: int, distance: float, cover: float, index: int) -> int:
    """Insert a hit among those not yet reached, which are kept with the nearest last."""
    if count == _MAX_PENDING:  # Forget the farthest.
        count -= 1
        for slot in range(count):
            for column in range(3):
                pending[slot, column] = pending[slot + 1, column]
    slot = count
    while slot > 0 and pending[slot - 1, 0] < distance:
        for column in range(3):
            pending[slot, column] = pending[slot - 1, column]
        slot -= 1
    pending[slot, 0], pending[slot, 1], pending[slot, 2] = distance, cover, index
    return count + 1


@kernel
def _trace(
    table: np.ndarray,
    grid: tuple,
    origins: np.ndarray,
    directions: np.ndarray,
    settings: tuple,
    rng: np.random.Generator,
    distances: np.ndarray,
    primitives: np.ndarray,
) -> None:
    """Walk each ray through the grid, spending its energy on hits in order of distance."""
    corner, cell_size, shape, starts, members = grid
    footprint, leaf_cover, threshold, separation, is_narrow = settings
    last_ray = np.full(len(table), -1)
    pending = np.empty((_MAX_PENDING, 3))
    cell, crossing = np.empty(3, np.int64), np.empty(3)
    for ray in range(len(origins)):
        origin, direction = _vector(origins, ray, 0), _vector(directions, ray, 0)
        enter, leave = 0.0, inf
        for axis in range(3):
            near = (corner[axis] - origin[axis]) / direction[axis]
            far = (corner[axis] + shape[axis] * cell_size - origin[axis]) / direction[axis]
            enter, leave = max(enter, min(near, far)), min(leave, max(near, far))
        if not enter < leave:
            continue
        for axis in range(3):
            start, speed = origin[axis] - corner[axis], direction[axis]
            cell[axis] = min(max(floor((start + enter * speed) / cell_size), 0), shape[axis] - 1)
            wall = (cell[axis] + (speed > 0)) * cell_size
            crossing[axis] = (wall - start) / speed if speed != 0 else inf

        energy, peak, waiting, returns, inside = 1.0, 0.0, 0, 0, True
        while inside and energy >= threshold:
            here = (cell[0] * shape[1] + cell[1]) * shape[2] + cell[2]
            for member in range(starts[here], starts[here + 1]):
                index = members[member]
                if last_ray[index] == ray:
                    continue
                last_ray[index] = ray
                a, b = _vector(table, index, 0), _vector(table, index, 3)
                kind, scalar = table[index, _KIND], table[index, _SCALAR]
                cover, end, passed = scalar, inf, 1.0
                if kind == _TRIANGLE:
                    distance = _hit_triangle(origin, direction, a, b, _vector(table, index, 6))
                    if is_narrow and scalar < 1 and distance < inf:
                        cover = 1.0 if rng.random() < scalar else 0.0
                elif kind == _CAPSULE:
                    distance, cover = _hit_capsule(origin, direction, a, b, scalar, footprint)
                else:
                    distance, end = _cross_clump(origin, direction, a, b)
                    distance = max(distance, 1e-9)
                while 0 < distance < end:
                    if kind == _CLUMP:
                        # Encounters at this rate, with this mean cover, give Beer-Lambert's law.
                        distance -= log(1 - rng.random()) * leaf_cover / scalar
                        if distance >= end:
                            break
                        cover = rng.random() ** (1 / leaf_cover - 1)
                    waiting = _queue(pending, waiting, distance, cover, index)
                    passed *= 1 - cover
                    if kind != _CLUMP or passed < threshold:  # Nothing deeper could answer.
                        break

            axis = 0 if crossing[0] < crossing[1] else 1
            axis = axis if crossing[axis] < crossing[2] else 2
            cell[axis] += 1 if direction[axis] > 0 else -1
            inside = 0 <= cell[axis] < shape[axis]
            while waiting and (pending[waiting - 1, 0] <= crossing[axis] or not inside):
                waiting -= 1
                distance, echo = pending[waiting, 0], energy * pending[waiting, 1]
                energy -= echo
                if echo < threshold:
                    continue
                if returns and distance - distances[ray, returns - 1] < separation:
                    if echo <= peak:
                        continue
                elif returns < distances.shape[1]:
                    returns += 1
                elif returns == 1:  # Other full detectors give their last slot to the last echo.
                    continue
                peak = echo
                distances[ray, returns - 1] = distance
                primitives[ray, returns - 1] = int(pending[waiting, 2])
            crossing[axis] += cell_size / abs(direction[axis])
