"""What `corridor` says of a power line.

`x`, `y` and `z` are in the coordinates of the file called `tile`. All else is in metres.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.report.finding import Finding

OBSTACLES = ("vegetation", "building", "ground", "other")
KINDS = (*OBSTACLES, "wire", "tower")
REWORK, REFLIGHT = "rework", "reflight"
MISLABELLED, NO_RETURNS = "mislabelled stretch", "no returns"
FALSE_POLE, SPECKLE, NOISE_ABOVE = "false pole", "salt and pepper", "noise above wires"

Place = tuple[float, float, float]


@dataclass(frozen=True)
class Interval:
    """A value, and bounds that hold the truth with the probability `regression.COVERAGE`."""

    value: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Tower:
    id: int
    tile: str
    x: float
    y: float
    z: float
    """Of its foot. NaN if no ground is near."""
    height: float
    points: int
    """Those labelled as a tower. With none, it is known only from the wires that hang on it."""


@dataclass(frozen=True)
class Span:
    id: int
    tile: str
    start_tower: int | None
    """None where the wires leave the survey, as for `end_tower`."""
    end_tower: int | None
    length: float
    """Across the ground."""
    bearing: float
    """From start to end, in degrees clockwise from grid north."""
    conductors: int
    ends: tuple[tuple[float, float], tuple[float, float]]


@dataclass(frozen=True)
class Conductor:
    """One wire between two supports, be that a phase, part of a bundle or a shield wire."""

    id: int
    span: int
    tile: str
    points: int
    rms: float
    """Of its points' distances from the curve."""
    length: float
    """Across the ground."""
    is_whole: bool
    """If not, it leaves the survey, and `sag` and `height` are those of the part that was seen."""
    constant: float
    """The catenary's: horizontal tension over weight a metre."""
    sag: Interval
    """Its greatest depth below the chord between its ends."""
    height: Interval
    """The elevation of its lowest point."""
    swing: float
    """Of its plane from the vertical, in degrees; positive to the left of the span's bearing."""


@dataclass(frozen=True)
class Clearance:
    span: int
    conductor: int
    tile: str
    to: str
    """One of `OBSTACLES`."""
    distance: Interval
    limit: float
    probability: float
    """That the true distance is under `limit`."""
    is_nearest: bool
    """The conductor's least to that class. The rest are other places that may be in the limit."""
    along: float
    """From the span's start."""
    obstacle: Place
    wire: Place


@dataclass(frozen=True)
class Fault:
    """A finding about a line. If it has no returns, its points are those that flank the gap, and
    the finding suggests the class that they have."""

    kind: str
    """`MISLABELLED`, `NO_RETURNS`, `FALSE_POLE`, `SPECKLE` or `NOISE_ABOVE`."""
    action: str
    """`REWORK` or `REFLIGHT`."""
    span: int | None
    conductor: int | None
    start: float
    """With `end`, where it lies from the span's start. NaN without a span."""
    end: float
    finding: Finding


@dataclass(frozen=True, eq=False)
class Profile:
    """A span from the side. Each array has rows of distance from its start, and elevation."""

    span: int
    ground: NDArray[np.float32]
    """Beneath the line, in order. Elevation is NaN where there is none."""
    points: NDArray[np.float32]
    """A few thousand: of wires and towers, and the tops of what stands under or beside them."""
    kinds: NDArray[np.uint8]
    """For each of `points`, its place in `KINDS`."""
    curves: dict[int, NDArray[np.float32]]
    """By conductor."""
    marks: list[tuple[Clearance, NDArray[np.float32]]]
    """Each of the span's clearances, with its wire's row and then its obstacle's."""
    faults: list[tuple[Fault, float]]
    """Each of the span's faults, with its elevation."""


@dataclass(frozen=True)
class Lines:
    towers: tuple[Tower, ...]
    spans: tuple[Span, ...]
    conductors: tuple[Conductor, ...]
    clearances: tuple[Clearance, ...]
    """The likeliest to be inside its limit first."""
    faults: tuple[Fault, ...]
    """By their findings' rank."""
    limits: dict[str, float]
    """For each of `OBSTACLES`."""
    wire_points: int
    assigned_points: int
    """The wire points that lie on a conductor."""
    rms: float
    """Of those points' distances from their conductors."""


@dataclass(frozen=True, eq=False)
class Drawings:
    profiles: tuple[Profile, ...]
    """For each span."""
    vertices: dict[int, list[Place]]
    """By conductor: its curve, in its tile's coordinates."""
