"""Where tiles lie, as boxes: rows of the lowest x and y, then the highest."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.lidar import features, heights
from terrasigma.lidar.blocks import CELL_METRES

Boxes = NDArray[np.int64]
"""In the engine's cells, counted from the world's origin. Both ends are included."""

REACH_CELLS = (features.HALO_METRES + heights.HALO_METRES) // CELL_METRES
"""A height depends on the classes around it, and those on what is around them."""
NOWHERE = np.array([np.inf, np.inf, -np.inf, -np.inf])


def in_cells(metres: NDArray[np.float64]) -> Boxes:
    return (metres // CELL_METRES).astype(np.int64)


def grown(boxes: NDArray, margin: float) -> NDArray:
    return boxes + np.array([-margin, -margin, margin, margin])


def meet(boxes: NDArray, box: NDArray) -> NDArray[np.bool_]:
    sides = (boxes[:, :2] <= box[2:]) & (boxes[:, 2:] >= box[:2])
    return sides[:, 0] & sides[:, 1]


def hull(boxes: NDArray) -> NDArray:
    return np.concatenate([boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)])


class BoxIndex:
    """Finds owners by any of their boxes. It is quick while no box is much wider than the rest."""

    def __init__(self, owned: Sequence[NDArray]) -> None:
        boxes = np.concatenate([np.empty((0, 4), np.int64), *owned])
        order = boxes[:, 0].argsort()
        self._owners = np.repeat(np.arange(len(owned)), list(map(len, owned)))[order]
        self._boxes, self._wests = boxes[order], boxes[order, 0]
        self._widest = (boxes[:, 2] - boxes[:, 0]).max(initial=0)

    def meeting(self, boxes: NDArray) -> NDArray[np.int64]:
        """Rising, and each once."""
        found = [self._owners[:0]]
        for box in boxes:
            first = self._wests.searchsorted(box[0] - self._widest)
            near = slice(first, self._wests.searchsorted(box[2], "right"))
            found.append(self._owners[near][meet(self._boxes[near], box)])
        owners = np.sort(np.concatenate(found))
        return owners[np.diff(owners, prepend=-1) > 0]


@kernel
def extent_of(xyz: NDArray[np.float64], usable: NDArray[np.bool_]) -> NDArray[np.float64]:
    west, south, east, north = NOWHERE
    for i in range(len(xyz)):
        if usable[i]:
            west, east = min(west, xyz[i, 0]), max(east, xyz[i, 0])
            south, north = min(south, xyz[i, 1]), max(north, xyz[i, 1])
    return np.array([west, south, east, north])


def within(xyz: NDArray[np.float64], boxes: Boxes, slack_metres: float) -> NDArray[np.bool_]:
    metres = (boxes + np.array([0.0, 0, 1, 1])) * CELL_METRES
    return in_boxes(xyz, grown(metres, slack_metres))


@kernel
def in_boxes(xyz: NDArray[np.float64], metres: NDArray[np.float64]) -> NDArray[np.bool_]:
    inside, last = np.zeros(len(xyz), np.bool_), 0
    for i in range(len(xyz)):
        for step in range(len(metres)):
            k = (last + step) % len(metres)
            if (
                metres[k, 0] <= xyz[i, 0] < metres[k, 2]
                and metres[k, 1] <= xyz[i, 1] < metres[k, 3]
            ):
                inside[i], last = True, k
                break
    return inside
