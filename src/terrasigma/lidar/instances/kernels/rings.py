"""The rings around sets of cells."""

import numpy as np

from terrasigma.compiled import kernel
from terrasigma.lidar.instances.kernels.cells import Numbers

OWNER, PART, FIRST, LAST, EDGES = range(5)
# With the cells on its left, a ring passes their south, east, north and west sides in these ways.
_EAST, _NORTH = (1, 0, -1, 0), (0, 1, 0, -1)


@kernel
def trace_rings(runs: Numbers, starts: Numbers, room: int) -> tuple[Numbers, Numbers]:
    """Each object's `runs` go from one of `starts` to the next; `room` is more than their edges.

    Returns corners in half cells, and a row for each closed ring. `PART` is the number of the
    outer ring, which for a hole is an earlier one. Rings cut the cells' corners, so none touch.
    """
    corners, rings = np.empty((room + room // 4, 2), np.int64), np.empty((room // 4, 5), np.int64)
    n_corners = n_rings = 0
    for owner in range(len(starts) - 1):
        first, last = starts[owner], starts[owner + 1]
        west, east, south, north = runs[first, 1], runs[first, 1], runs[first, 2], runs[first, 3]
        for k in range(first, last):
            west, east = min(west, runs[k, 1]), max(east, runs[k, 1])
            south, north = min(south, runs[k, 2]), max(north, runs[k, 3])
        west, south = west - 1, south - 1
        # 1 for a cell, and 2 once its north side is passed. Its south side keeps the part.
        cells = np.zeros((east - west + 2, north - south + 1), np.uint8)
        parts = np.zeros(cells.shape, np.int32)
        for k in range(first, last):
            for y in range(runs[k, 2], runs[k, 3]):
                cells[runs[k, 1] - west, y - south] = 1
        part = 0
        for k in range(first, last):
            x0 = runs[k, 1] - west
            for side0 in (0, 2):
                y0 = runs[k, 3] - south - 1 if side0 else runs[k, 2] - south
                if cells[x0, y0 + side0 - 1] or (side0 and cells[x0, y0] == 2):
                    continue
                if not side0:
                    part = parts[x0, y0] - 1 if parts[x0, y0] else n_rings
                    if parts[x0, y0]:
                        continue
                x, y, side, begun, n_edges, way = x0, y0, side0, n_corners, 0, -1
                while not n_edges or x != x0 or y != y0 or side != side0:
                    if side == 0:
                        parts[x, y] = part + 1
                    elif side == 2:
                        cells[x, y] = 2
                    out, n_edges = side + 3 & 3, n_edges + 1
                    corners[n_corners, 0] = 2 * (x + west) + 1 + _EAST[out]
                    corners[n_corners, 1] = 2 * (y + south) + 1 + _NORTH[out]
                    ahead_x, ahead_y, before = x + _EAST[side], y + _NORTH[side], way
                    if not cells[ahead_x, ahead_y]:
                        way, side = 2 * side + 1, side + 1 & 3
                    elif cells[ahead_x + _EAST[out], ahead_y + _NORTH[out]]:
                        x, y = ahead_x + _EAST[out], ahead_y + _NORTH[out]
                        way, side = 2 * out + 1, out
                    else:
                        x, y, way = ahead_x, ahead_y, 2 * side
                    n_corners += way != before
                corners[n_corners, 0], corners[n_corners, 1] = corners[begun, 0], corners[begun, 1]
                n_corners += 1
                rings[n_rings, OWNER], rings[n_rings, PART] = owner, part
                rings[n_rings, FIRST], rings[n_rings, LAST] = begun, n_corners
                rings[n_rings, EDGES] = n_edges
                n_rings += 1
    return corners[:n_corners].copy(), rings[:n_rings].copy()
