"""Points by where they lie on the plan."""

from math import floor

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.corridors.catenary import Floats


class PlanIndex:
    """Each query gives the points of whole cells, so also some that are further than was asked."""

    def __init__(self, xyz: Floats, side: float = 16.0) -> None:
        # Complex numbers sort by column and then by row, so a column's cells lie together.
        self._side, cells = side, (xyz[:, :2] // side) @ [1, 1j]
        self._order = np.argsort(cells, kind="stable")
        self._cells = cells[self._order]

    def around(self, place: Floats, reach: float) -> NDArray[np.intp]:
        return self.along(np.array([place, place]), reach)

    def along(self, ends: Floats, reach: float) -> NDArray[np.intp]:
        """Near the straight line between two points."""
        (x0, y0), (x1, y1) = sorted((ends[:, :2] / self._side).tolist())
        reach, bounds = reach / self._side, []
        for column in range(floor(x0 - reach), floor(x1 + reach) + 1):
            ys = [y0, y1]
            if x1 > x0:
                shares = ((x - x0) / (x1 - x0) for x in (column - reach, column + 1 + reach))
                ys = [y0 + min(max(share, 0), 1) * (y1 - y0) for share in shares]
            bounds += [complex(column, floor(min(ys) - reach)), complex(column, max(ys) + reach)]
        first = self._cells.searchsorted(bounds[::2]).tolist()
        last = self._cells.searchsorted(bounds[1::2], "right").tolist()
        return np.concatenate([self._order[a:b] for a, b in zip(first, last, strict=True)])


def linked(xy: Floats, distance: float) -> list[list[int]]:
    """Groups in which each place is within `distance` of another. For few places, far apart."""
    index, first_of = PlanIndex(xy, 2 * distance), np.full(len(xy), -1)
    groups: list[list[int]] = []
    for first in range(len(xy)):
        if first_of[first] < 0:
            first_of[first] = first
            groups.append(group := [first])
            for k in group:
                near = index.around(xy[k], distance)
                near = near[(first_of[near] < 0) & (np.hypot(*(xy[near] - xy[k]).T) <= distance)]
                first_of[near] = first
                group += near.tolist()
    return groups
