"""What `accuracy` keeps of each point, beside its place in the block engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.geometry.ticks import TICK
from terrasigma.io.las import Points
from terrasigma.io.scratch import Column
from terrasigma.io.units import Units
from terrasigma.lidar.blocks import BlockGrid, Chunk
from terrasigma.lidar.schemes import N_CODES, Scheme
from terrasigma.lidar.sources import Measured, from_records

OTHER, GROUND, VEGETATION, WATER, NOISE, UNMEASURED = range(6)
# Checkpoints are often on roads, which a triangulation without them would bridge.
_KINDS = {
    "ground": GROUND,
    "road": GROUND,
    "vegetation": VEGETATION,
    "water": WATER,
    "noise": NOISE,
}
_KEY_POINT = 8
LATER_RETURN = 4
"""A bit of the tag, above those that `geometry.ticks` defines."""
FINE = TICK / 250
NO_TIME = -(2**31)

MARK = np.dtype([("second", "<i4"), ("source", "<u2"), ("kind", "u1"), ("fine", "i1", 3)])
"""`fine` is what rounding to ticks lost, in `FINE` steps: half a millimetre can flip a triangle."""


@dataclass(frozen=True, eq=False)
class Marker:
    """A `Measure` whose codes are `MARK`s."""

    kinds: NDArray[np.uint8]
    """For each class code."""

    @classmethod
    def of(cls, scheme: Scheme) -> Self:
        names = [scheme.class_name(code) for code in range(N_CODES)]
        kinds = np.array([_KINDS.get(scheme.part_of.get(n, n), OTHER) for n in names], np.uint8)
        # Older deliveries move the ground's key points to a class of their own.
        if kinds[2] == GROUND and not any(_KEY_POINT in own.codes for own in scheme.classes):
            kinds[_KEY_POINT] = GROUND
        kinds[list(scheme.synthetic)] = UNMEASURED
        return cls(kinds)

    def __call__(self, points: Points, units: Units) -> Measured:
        plain, marks = from_records(points, units), np.empty(len(points), MARK)
        marks["kind"] = kinds = self.kinds.take(plain.codes)
        marks["source"] = points.point_source_id
        _fill(plain.xyz, np.array(points.gps_time), marks)
        tags = plain.tags | (points.return_number > 1).view(np.uint8) * np.uint8(LATER_RETURN)
        return Measured(plain.xyz, tags, plain.usable & (kinds != UNMEASURED), marks)


class Store:
    """The block engine's part: the points, their marks, and the sources and seconds among them."""

    def __init__(self, points: Column, marks: Column) -> None:
        self.grid, self.marks = BlockGrid(points), marks
        self.given: Sequence[Column] = [marks]
        self._seen: dict[str, list[NDArray]] = {"source": [], "second": []}

    def add(self, measured: Measured) -> Chunk:
        chunk = self.grid.add(measured.xyz, measured.tags, measured.usable)
        marks = measured.codes.take(self.grid.places(chunk))
        self.marks.write(chunk.runs, marks)
        for field, seen in self._seen.items():
            values = marks[field]
            seen.append(np.unique(np.r_[values[:1], values[1:][values[1:] != values[:-1]]]))
        return chunk

    def seen(self, field: str) -> NDArray[np.int64]:
        return np.unique(np.concatenate([np.empty(0, np.int64), *self._seen[field]]))


@kernel
def _fill(xyz: NDArray[np.float64], times: NDArray[np.float64], marks: NDArray) -> None:
    for i in range(len(xyz)):
        mark = marks[i]
        mark["second"] = np.floor(times[i]) if abs(times[i]) < -NO_TIME - 1 else NO_TIME
        for axis in range(3):
            lost = xyz[i, axis] - np.rint(xyz[i, axis] / TICK) * TICK
            mark["fine"][axis] = np.rint(lost / FINE)
