"""Groups of points whose labels, or whose absence, a line's geometry shows to be wrong."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.corridors.arcs import Rows
from terrasigma.lidar.corridors.catenary import Floats


@dataclass(frozen=True, eq=False)
class Flaw:
    kind: str
    rows: Rows
    """In the surroundings where it was found."""
    looks: int | None
    """The kind that its points seem to be; None if their labels are right."""
    probability: float
    size: float
    """Metres of wire, or cubic metres of anything else."""
    reason: str
    """After what they are labelled."""
    bundle: int | None = None
    """Its place in the span."""
    strand: int = 0
    """The place of its wire in that bundle; the first, if it is of them all."""
    stretch: tuple[float, float] | None = None
    """Stations on that bundle."""


def cubes(xyz: Floats) -> int:
    return len(np.unique(xyz // 1, axis=0))


def by_section(stations: NDArray, metres: float) -> Iterator[NDArray[np.intp]]:
    """The places of the stations in each section, so that a finding is short enough to see."""
    sections = stations // metres
    return (np.flatnonzero(sections == section) for section in np.unique(sections))
