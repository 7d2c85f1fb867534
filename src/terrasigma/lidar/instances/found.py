"""Objects as they are found, in metres."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.instances import runs as cell_sets
from terrasigma.lidar.instances.kernels import tallies
from terrasigma.lidar.instances.kernels.cells import Numbers, Rows
from terrasigma.lidar.instances.outlines import Outlines
from terrasigma.lidar.instances.runs import Runs
from terrasigma.lidar.rowwise import Rowwise

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Found(Rowwise):
    kind: Numbers
    sums: Numbers
    shared: Rows
    """Both as `Tally` gives them."""
    xyz: Floats
    """The middle in plan, at the level of the highest point."""
    height: Floats
    area: Floats
    perimeter: Floats
    length: Floats
    """Of a wire, in plan."""
    incompleteness: Floats
    spacing: Floats
    scatter: Floats
    """Of the ground's points nearby about their local planes, as an RMS."""

    @classmethod
    def none(cls) -> Self:
        sums = np.empty((0, tallies.N_SUMS), np.int64)
        shared = np.empty((0, len(tallies.PAIRS[0])), np.int32)
        return cls(np.empty(0, np.int64), sums, shared, np.empty((0, 3)), *np.empty((7, 0)))


@dataclass(frozen=True)
class Objects:
    found: Found
    outlines: Outlines
    runs: Runs
    """`in_order`."""

    def __len__(self) -> int:
        return len(self.found)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            Found.joined([Found.none(), *(part.found for part in parts)]),
            Outlines.joined([part.outlines for part in parts]),
            cell_sets.joined([part.runs for part in parts], [*map(len, parts)]),
        )
