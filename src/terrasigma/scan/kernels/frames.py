"""What one depth frame says about voxels and points. In fusion, lengths are in voxels."""

from math import floor, sqrt

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline, kernel

type Single = np.float32
type Lens = tuple[float, float, float, float]

TILE = 16
# What is summed for each voxel near a surface.
WEIGHT, SUM, SQUARES, COUNT = range(4)
# Plain numbers would turn the sums into doubles, at half the speed.
_ZERO, _HALF, _ONE, _TINY = np.float32(0), np.float32(0.5), np.float32(1), np.float32(1e-9)
_BLOCK_RADIUS = 3.5 * sqrt(3)
# At a lower slant the plane through a pixel says little about voxels far along its ray.
_LEAST_SLANT, _MOST_SLANT = np.float32(0.3), np.float32(1.3)


@kernel
def depths_by_tile(depth: NDArray[np.float32]) -> NDArray[np.float32]:
    """The nearest and the farthest reading in each."""
    height, width = depth.shape
    found = np.empty((2, (height - 1) // TILE + 1, (width - 1) // TILE + 1), np.float32)
    nearest, farthest = np.empty(width, np.float32), np.empty(width, np.float32)
    for tile in range(found.shape[1]):
        for u in range(width):
            nearest[u], farthest[u] = np.inf, 0
        for v in range(tile * TILE, min(height, (tile + 1) * TILE)):
            row = depth[v]
            for u in range(width):
                nearest[u] = row[u] if (row[u] < nearest[u]) & (row[u] > 0) else nearest[u]
                farthest[u] = row[u] if row[u] > farthest[u] else farthest[u]
        for column in range(found.shape[2]):
            least, most = np.float32(np.inf), _ZERO
            for u in range(column * TILE, min(width, (column + 1) * TILE)):
                least, most = min(least, nearest[u]), max(most, farthest[u])
            found[0, tile, column], found[1, tile, column] = least, most
    return found


@inline
def _tiles(side: float, near: float, far: float, focal: float, middle: float, n: int) -> range:
    """Those that a block's ball can touch, along one axis of the image."""
    low, high = side - _BLOCK_RADIUS, side + _BLOCK_RADIUS
    first = focal * low / (near if low < 0 else far) + middle + 0.5
    last = focal * high / (near if high > 0 else far) + middle + 0.5
    return range(max(floor(first / TILE), 0), min(floor(last / TILE) + 1, n))


@inline
def _gentler(before: Single, here: Single, after: Single) -> Single:
    """Of the steps on either side, the one that does not run over an edge."""
    back, forth = here - before, after - here
    step = back if (abs(back) < abs(forth)) else forth
    return step if (before > 0) | (after > 0) else _ZERO


@kernel
def with_slants(depth: NDArray[np.float32], lens: Lens) -> NDArray[np.float32]:
    """Each depth, beside the distance from its plane for each unit of depth along its ray.

    The last row is a pixel with no reading, for voxels outside the image.
    """
    height, width = depth.shape
    reach = max(int(lens[0] / 80), 1)
    fx, fy, cx = np.float32(lens[0] / reach), np.float32(lens[1] / reach), np.float32(lens[2])
    pixels = np.zeros((height * width + 1, 2), np.float32)
    left, right = np.zeros(width, np.float32), np.zeros(width, np.float32)
    blank, slants, per_step = left.copy(), left.copy(), np.float32(1 / reach)
    for v in range(height):
        here, y = depth[v], np.float32(v - lens[3])
        above = depth[v - reach] if v >= reach else blank
        below = depth[v + reach] if v + reach < height else blank
        for u in range(max(width - reach, 0)):
            left[np.uint64(u + reach)], right[u] = here[u], here[np.uint64(u + reach)]
        for u in range(width):
            across, down = (
                _gentler(left[u], here[u], right[u]),
                _gentler(above[u], here[u], below[u]),
            )
            forward = here[u] + ((np.float32(u) - cx) * across + y * down) * per_step
            length = sqrt(fx * across * fx * across + fy * down * fy * down + forward * forward)
            slants[u] = _between(here[u] / (length + _TINY), _LEAST_SLANT, _MOST_SLANT)
        row = pixels[v * width : (v + 1) * width].reshape(-1)
        for u in range(width):
            row[2 * u], row[2 * u + 1] = here[u], slants[u]
    return pixels


@inline
def _between(value: Single, least: Single, most: Single) -> Single:
    value = value if value > least else least
    return value if value < most else most


@kernel
def blocks_in_view(
    tiles: NDArray[np.float32],
    lens: Lens,
    to_camera: NDArray[np.float32],
    low: NDArray[np.int64],
    high: NDArray[np.int64],
    behind: float,
) -> NDArray[np.int64]:
    """List those from `low` to `high` that are neither outside the image nor hidden.

    A fourth column says whether the block is well in front of all that is behind it.
    """
    count, m = 0, to_camera
    found = np.empty(
        ((high[0] - low[0] + 1) * (high[1] - low[1] + 1) * (high[2] - low[2] + 1), 4), np.int64
    )
    for i in range(low[0], high[0] + 1):
        for j in range(low[1], high[1] + 1):
            for k in range(low[2], high[2] + 1):
                x, y, z = 8 * i + 3.5, 8 * j + 3.5, 8 * k + 3.5
                ahead = m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3]
                near, far = max(ahead - _BLOCK_RADIUS, 1.0), ahead + _BLOCK_RADIUS
                if far <= near:
                    continue
                right = m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3]
                down = m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3]
                least, most = np.float32(np.inf), _ZERO
                for v in _tiles(down, near, far, lens[1], lens[3], tiles.shape[1]):
                    for u in _tiles(right, near, far, lens[0], lens[2], tiles.shape[2]):
                        least, most = min(least, tiles[0, v, u]), max(most, tiles[1, v, u])
                if most > 0 and near < most + behind:
                    found[count, 0], found[count, 1], found[count, 2] = i, j, k
                    found[count, 3] = far + behind < least
                    count += 1
    return found[:count]


@kernel
def integrate(
    pixels: NDArray[np.float32],
    shape: tuple[int, int],
    lens: Lens,
    to_camera: NDArray[np.float32],
    limits: NDArray[np.float32],
    places: NDArray[np.int64],
    table: NDArray[np.int32],
    low: NDArray[np.int64],
    blocks: NDArray[np.int64],
    through: NDArray[np.float32],
    near: NDArray[np.float32],
    used: NDArray[np.int64],
) -> None:
    """Add a frame to `through`, which is (rows, 512), and to `near`, which is (rows, 4, 512).

    `table` has the row in `through` and `blocks` of each place from `low` on. `blocks` has its
    place, and its row in `near`. `used` counts the rows of each that are taken.
    `limits` are the truncation, how far behind a surface counts, the greatest depth, and the depth
    beyond which noise grows. The loops have no branches, so that they are vectorised.
    """
    truncation, behind, greatest, metre = limits[0], limits[1], limits[2], limits[3]
    height, width, outside = np.float32(shape[0]), np.float32(shape[1]), np.int32(len(pixels) - 1)
    fx, fy, stride = np.float32(lens[0]), np.float32(lens[1]), np.int32(shape[1])
    cx, cy, m = np.float32(lens[2] + 0.5), np.float32(lens[3] + 0.5), to_camera
    offsets, first = np.empty((3, 512), np.float32), np.empty(3, np.float32)
    for axis in range(3):
        for n in range(512):
            offsets[axis, n] = m[axis, 0] * (n >> 6) + m[axis, 1] * (n >> 3 & 7)
            offsets[axis, n] += m[axis, 2] * (n & 7)
    xs, ys, zs = offsets[0], offsets[1], offsets[2]
    pixel, trusts = np.empty(512, np.uint32), np.empty(512, np.float32)
    found, gaps = np.empty(1024, np.float32), np.empty(512, np.float32)
    # A depth and its slant move as one number.
    pairs, found_pairs = pixels.reshape(-1).view(np.uint64), found.view(np.uint64)
    fading = np.float32(1.5) / behind
    for block in range(len(places)):
        for axis in range(3):
            first[axis] = m[axis, 3]
            for other in range(3):
                first[axis] += m[axis, other] * 8 * places[block, other]
        x, y, z = first[0], first[1], first[2]
        i, j, k = places[block, 0], places[block, 1], places[block, 2]
        row = table[i - low[0], j - low[1], k - low[2]]
        # Most blocks in view are open air, and known to be. They need no voxel looked up.
        if places[block, 3] and row and not blocks[row, 3]:
            passed, n_unseen = through[row], np.int32(0)
            for n in range(512):
                n_unseen = np.int32(n_unseen + (passed[n] == _ZERO))
            if not n_unseen:
                trust = _between(metre / (z + _HALF * zs[511]), _ZERO, _ONE)
                for n in range(512):
                    passed[n] += trust * trust
                continue
        for n in range(512):
            ahead = z + zs[n]
            inverse = _ONE / ahead
            u, v = fx * (x + xs[n]) * inverse + cx, fy * (y + ys[n]) * inverse + cy
            is_in = (ahead > _ONE) & (ahead < greatest) & (u >= _ZERO) & (v >= _ZERO)
            is_in &= (u < width) & (v < height)
            pixel[n] = np.int32(np.int32(v) * stride + np.int32(u)) if is_in else outside
            trust = _between(metre * inverse, _ZERO, _ONE)
            trusts[n] = trust * trust
        readings = np.uint64(0)
        for n in range(512):
            found_pairs[n] = pairs[pixel[n]]
            readings |= found_pairs[n]
        if not readings:
            continue
        if not row:
            row = table[i - low[0], j - low[1], k - low[2]] = used[0]
            blocks[row, 0], blocks[row, 1], blocks[row, 2] = i, j, k
            used[0] += 1
        passed, n_near = through[row], np.int32(0)
        for n in range(512):
            measured, slant, trust = found[2 * n], found[2 * n + 1], trusts[n]
            gap = (measured - z - zs[n]) * slant if measured > _ZERO else -behind
            passed[n] += trust if gap >= truncation else _ZERO
            is_near = (gap > -behind) & (gap < truncation)
            gaps[n], trusts[n] = gap, trust * slant if is_near else _ZERO
            n_near = np.int32(n_near + is_near)
        if not n_near:
            continue
        if not blocks[row, 3]:
            blocks[row, 3] = used[1]
            used[1] += 1
        sums = near[blocks[row, 3]].reshape(-1)
        for n in range(512):
            gap, trust = gaps[n], trusts[n]
            # The deeper behind a surface, the likelier it is open air on the other side.
            weight = trust * _between(np.float32(1.5) + fading * gap, np.float32(0.1), _ONE)
            sums[512 * WEIGHT + n] += weight
            sums[512 * SUM + n] += weight * gap
            sums[512 * SQUARES + n] += weight * gap * gap
            sums[512 * COUNT + n] += _ONE if trust > _ZERO else _ZERO


@kernel
def settle(
    blocks: NDArray[np.int64], through: NDArray[np.float32], near: NDArray, usual_noise: float
) -> NDArray[np.float32]:
    """Each voxel's distance and its standard error, as (2, blocks, 512).

    Free space is at infinity, and unseen space at minus infinity.
    """
    out = np.empty((2, len(blocks), 512), np.float32)
    for row in range(len(blocks)):
        sums = near[blocks[row, 3]]
        for n in range(512):
            weight, count = sums[WEIGHT, n], sums[COUNT, n]
            if weight == 0:
                out[0, row, n], out[1, row, n] = np.inf if through[row, n] > 0 else -np.inf, 0
                continue
            mean = sums[SUM, n] / weight
            spread = count * max(sums[SQUARES, n] / weight - mean * mean, 0) + usual_noise**2
            # Behind a surface for some frames, yet in plain view for others: open air beside it.
            out[0, row, n] = abs(mean) if through[row, n] > weight else mean
            # Neighbouring frames share much of their error, so it falls slowly with their number.
            out[1, row, n] = sqrt(spread / (count * sqrt(count)))
    return out


@kernel
def count_seen_through(
    depth: NDArray[np.float32],
    lens: Lens,
    to_camera: NDArray[np.float64],
    points: NDArray[np.float64],
    spans: NDArray[np.int64],
    margin: float,
    counts: NDArray[np.int32],
) -> None:
    """Count the points in `spans` whose pixel measured something more than `margin` beyond them."""
    height, width = depth.shape
    m = to_camera
    for span in range(len(spans)):
        for n in range(spans[span, 0], spans[span, 1]):
            x, y, z = points[n, 0], points[n, 1], points[n, 2]
            ahead = m[2, 0] * x + m[2, 1] * y + m[2, 2] * z + m[2, 3]
            u = lens[0] * (m[0, 0] * x + m[0, 1] * y + m[0, 2] * z + m[0, 3]) / ahead + lens[2]
            v = lens[1] * (m[1, 0] * x + m[1, 1] * y + m[1, 2] * z + m[1, 3]) / ahead + lens[3]
            if ahead > 0 and 0 <= u + 0.5 < width and 0 <= v + 0.5 < height:
                counts[n] += depth[int(v + 0.5), int(u + 0.5)] > ahead + margin
