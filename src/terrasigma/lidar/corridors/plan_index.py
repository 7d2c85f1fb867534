"""Points by where they lie on the plan."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.corridors.catenary import Floats

_NONE = np.empty(0, np.intp)


class PlanIndex:
    """Each query gives the points of whole cells, so also some that are further than was asked."""

    def __init__(self, xyz: Floats, side: float = 16.0) -> None:
        self._side, cells = side, (xyz[:, :2] // side) @ [1, 1j]
        order = np.argsort(cells, kind="stable")
        used, firsts = np.unique(cells[order], return_index=True)
        self._rows = dict(zip(used.tolist(), np.split(order, firsts[1:]), strict=False))

    def around(self, places: Floats, reach: float) -> NDArray[np.intp]:
        low, high = (((places[:, :2] + r) // self._side).astype(int) for r in (-reach, reach))
        boxes = dict.fromkeys(map(tuple, np.hstack([low, high]).tolist()))
        cells = {
            complex(x, y): None
            for west, south, east, north in boxes
            for x in range(west, east + 1)
            for y in range(south, north + 1)
        }
        return np.concatenate([_NONE, *(self._rows.get(cell, _NONE) for cell in cells)])

    def along(self, ends: Floats, reach: float) -> NDArray[np.intp]:
        """Near the straight line between two points."""
        step = self._side / 4
        shares = np.linspace(0, 1, int(np.hypot(*(ends[1] - ends[0])[:2]) / step) + 2)
        return self.around(ends[0] + shares[:, None] * (ends[1] - ends[0]), reach + step / 2)


def linked(xy: Floats, distance: float) -> list[list[int]]:
    """Groups in which each place is within `distance` of another. For few places, far apart."""
    index, groups, first_of = PlanIndex(xy, 2 * distance), defaultdict(list), np.full(len(xy), -1)
    for first in range(len(xy)):
        if first_of[first] < 0:
            first_of[first] = first
            (group := groups[first]).append(first)
            for k in group:
                near = index.around(xy[k : k + 1], distance)
                near = near[(first_of[near] < 0) & (np.hypot(*(xy[near] - xy[k]).T) <= distance)]
                first_of[near] = first
                group += near.tolist()
    return [*groups.values()]
