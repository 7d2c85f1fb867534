"""The loops over one roof's points. A cloud is float32 metres about its centroid, (3, n)."""

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel

Floats = NDArray[np.float32]
Rows = NDArray[np.int64]

# A point this close to another in plan, and this far below it, is on a wall.
_WALL_REACH, _WALL_DROP = np.float32(0.35), np.float32(0.8)
_INLIER_METRES = 0.12
N_MOMENTS = 10


@kernel
def under_others(cloud: Floats) -> NDArray[np.bool_]:
    x, y, z = cloud[0], cloud[1], cloud[2]
    is_under = np.empty(len(x), np.bool_)
    for i in range(len(x)):
        count, east, north, level = np.int32(0), x[i], y[i], z[i] + _WALL_DROP
        for k in range(len(x)):
            dx, dy = x[k] - east, y[k] - north
            count += (dx * dx + dy * dy < _WALL_REACH * _WALL_REACH) & (z[k] > level)
        is_under[i] = count > 0
    return is_under


@kernel
def neighbour_counts(cloud: Floats, reach: float) -> NDArray[np.int32]:
    x, y, z = cloud[0], cloud[1], cloud[2]
    counts, square = np.empty(len(x), np.int32), np.float32(reach * reach)
    for i in range(len(x)):
        count, east, north, up = np.int32(0), x[i], y[i], z[i]
        for k in range(len(x)):
            dx, dy, dz = x[k] - east, y[k] - north, z[k] - up
            count += dx * dx + dy * dy + dz * dz < square
        counts[i] = count
    return counts


@kernel
def farthest_first(cloud: Floats, count: int) -> tuple[Rows, Floats]:
    """Each row is the farthest from those before it; also its squared distance from them."""
    x, y, z = cloud[0], cloud[1], cloud[2]
    rows, gaps = np.empty(count, np.int64), np.empty(count, np.float32)
    nearest = np.empty(len(x), np.float32)
    for k in range(len(x)):
        nearest[k] = x[k] * x[k] + y[k] * y[k] + z[k] * z[k]
    # Floats that are not negative order as their bits do, and integer maxima vectorise.
    bits = nearest.view(np.int32)
    for i in range(count):
        most, row = np.int32(0), 0
        for k in range(len(x)):
            most = max(most, bits[k])
        while bits[row] != most:
            row += 1
        rows[i], gaps[i] = row, nearest[row]
        if i == 0:
            nearest[:] = np.inf
        east, north, up = x[row], y[row], z[row]
        for k in range(len(x)):
            dx, dy, dz = x[k] - east, y[k] - north, z[k] - up
            nearest[k] = min(nearest[k], dx * dx + dy * dy + dz * dz)
    return rows, gaps


@kernel
def describe(
    cloud: Floats, walls: Floats, rows: Rows, reach: float, moments: Floats, planes: Floats
) -> None:
    """For each of `rows`: weighted moments of the offsets within `reach` and within twice that.

    `planes` takes the two gradients of the face that the point is on, that face's height above the
    point, the share of the neighbours that lie on it, and the wall points within `reach` in plan.
    """
    x, y, z = cloud[0], cloud[1], cloud[2]
    squares, near = np.empty(len(x), np.float32), np.empty((len(x), 4), np.float32)
    sums, widest = np.empty(N_MOMENTS), np.float32(4 * reach * reach)
    for i in range(len(rows)):
        east, north, up, n = x[rows[i]], y[rows[i]], z[rows[i]], 0
        for k in range(len(x)):
            dx, dy, dz = x[k] - east, y[k] - north, z[k] - up
            squares[k] = dx * dx + dy * dy + dz * dz
        for k in range(len(x)):
            if squares[k] < widest:
                near[n, 0], near[n, 1], near[n, 2] = x[k] - east, y[k] - north, z[k] - up
                near[n, 3] = squares[k] / widest
                n += 1
        gx = gy = lift = 0.0
        # The wide ball, the narrow one, then the wide one twice with strays from the face let go.
        for turn in range(4):
            sums[:] = 0
            for k in range(n):
                dx, dy, dz = near[k, 0], near[k, 1], near[k, 2]
                w = max(1 - near[k, 3] * (4.0 if turn == 1 else 1.0), 0.0)
                if turn > 1:
                    w /= (1 + ((dz - lift - gx * dx - gy * dy) / _INLIER_METRES) ** 2) ** 2
                wx, wy, wz = w * dx, w * dy, w * dz
                terms = w, wx, wy, wz, wx * dx, wx * dy, wy * dy, wx * dz, wy * dz, wz * dz
                for column in range(N_MOMENTS):
                    sums[column] += terms[column]
            total = sums[0]
            mx, my, mz = sums[1] / total, sums[2] / total, sums[3] / total
            xx, xy = sums[4] / total - mx * mx, sums[5] / total - mx * my
            yy, zz = sums[6] / total - my * my, sums[9] / total - mz * mz
            xz, yz = sums[7] / total - mx * mz, sums[8] / total - my * mz
            if turn < 2:
                terms = total, mx, my, mz, xx, xy, yy, xz, yz, zz
                for column in range(N_MOMENTS):
                    moments[i, turn, column] = terms[column]
            # Points in a line fix no plane, so the fit leans a little towards level.
            xx, yy = xx + 1e-3 * reach * reach, yy + 1e-3 * reach * reach
            determinant = xx * yy - xy * xy
            gx, gy = (yy * xz - xy * yz) / determinant, (xx * yz - xy * xz) / determinant
            lift = mz - gx * mx - gy * my if turn > 1 else 0.0
        count = np.int32(0)
        for k in range(walls.shape[1]):
            dx, dy = walls[0, k] - east, walls[1, k] - north
            count += dx * dx + dy * dy < widest / np.float32(4)
        planes[i, 0], planes[i, 1], planes[i, 2] = gx, gy, lift
        planes[i, 3], planes[i, 4] = sums[0] / moments[i, 0, 0], count


@kernel
def splat(places: Floats, radius: float, shown: Rows) -> None:
    """Fill images (n, side, side) with the row that each pixel sees of `places` (n, rows, 3).

    Those are a column, a line and a depth, all in pixels.
    """
    side, reach = shown.shape[1], int(radius + 1)
    depths = np.empty((side, side), np.float32)
    for image in range(len(places)):
        depths[:] = np.inf
        for row in range(places.shape[1]):
            u, v, depth = places[image, row, 0], places[image, row, 1], places[image, row, 2]
            for a in range(max(int(u) - reach, 0), min(int(u) + reach + 1, side)):
                for b in range(max(int(v) - reach, 0), min(int(v) + reach + 1, side)):
                    square = (a + 0.5 - u) ** 2 + (b + 0.5 - v) ** 2
                    # As blunt cones, so that a nearer point hides only what is well behind it.
                    if square < radius * radius and depth + 2 * square < depths[a, b]:
                        depths[a, b], shown[image, a, b] = depth + 2 * square, row


@kernel
def nearest(places: Floats, clouds: Floats, rise: float) -> Rows:
    """For places (n, 3, count), rows of `clouds` (n, 3, any). A `rise` of 0 looks in plan only."""
    rows = np.empty((len(places), places.shape[2]), np.int64)
    squares, weight = np.empty(clouds.shape[2], np.float32), np.float32(rise)
    bits = squares.view(np.int32)
    for n in range(len(places)):
        x, y, z = clouds[n, 0], clouds[n, 1], clouds[n, 2]
        for i in range(places.shape[2]):
            east, north, up = places[n, 0, i], places[n, 1, i], places[n, 2, i]
            for k in range(len(x)):
                dx, dy, dz = x[k] - east, y[k] - north, weight * (z[k] - up)
                squares[k] = dx * dx + dy * dy + dz * dz
            least, row = bits[0], 0
            for k in range(len(x)):
                least = min(least, bits[k])
            while bits[row] != least:
                row += 1
            rows[n, i] = row
    return rows
