"""What `accuracy` finds. Lengths are metres, and NaN is "not tested".

Positions are in the tiles' own coordinates. A residual is the lidar less the survey.
"""

from dataclasses import dataclass
from pathlib import Path

from terrasigma.report.delivery_facts import Problem

Interval = tuple[float, float]
"""At 95% confidence."""

PASS, FAIL, UNTESTED, INCONCLUSIVE = "pass", "fail", "not tested", "inconclusive"
TESTS = {
    "density": "First returns",
    "rmse_z": "Vertical RMSE (NVA)",
    "overlap": "Between strips (RMSDz)",
    "precision": "Within a strip",
    "voids": "Area in voids",
}


@dataclass(frozen=True)
class Checkpoint:
    name: str
    x: float
    y: float
    z: float
    cover: str | None
    """NVA or VVA, if its file says."""
    dx: float
    dy: float
    dz: float
    longest_side: float
    """Of the ground's triangle that holds it."""
    local_rmse: float
    """Of its `LocalArea`."""
    is_blunder: bool
    uncovered: str | None
    """Why it has no `dz`."""


@dataclass(frozen=True)
class Errors:
    """Of some checkpoints, along one axis."""

    count: int
    rmse: float
    """Before survey error."""
    rmse_interval: Interval
    mean: float
    mean_interval: Interval
    median: float
    standard_deviation: float
    least: float
    most: float
    percentile_95: float
    """Of the absolute residuals."""
    is_biased: bool
    blunders: tuple[str, ...]
    rmse_without_blunders: float
    """For information only: every other figure includes them."""


@dataclass(frozen=True)
class Vertical:
    errors: Errors
    rmse_v: float
    """With survey error."""
    rmse_v_interval: Interval


@dataclass(frozen=True)
class Horizontal:
    x: Errors
    y: Errors
    rmse_h: float
    """With survey error."""
    rmse_h_interval: Interval


@dataclass(frozen=True)
class LocalArea:
    """A square that holds checkpoints."""

    x: float
    y: float
    count: int
    rmse_z: float
    mean_z: float
    nva_count: int
    nva_rmse_v: float
    """With survey error."""
    misses_target: bool
    """Never with under three NVA checkpoints."""


@dataclass(frozen=True)
class Absolute:
    """Against the checkpoints."""

    file: str
    all: Vertical | None
    nva: Vertical | None
    """Of every checkpoint that is not known to be vegetated."""
    vva: Vertical | None
    horizontal: Horizontal | None
    survey_z: float
    survey_xy: float
    target_z: float
    target_xy: float
    vertical_verdict: str
    horizontal_verdict: str
    statement: str
    reading: tuple[str, ...]
    """What had to be inferred to place them: swapped axes, or units."""
    local_side: float
    local_areas: tuple[LocalArea, ...]
    points: tuple[Checkpoint, ...]

    @property
    def uncovered(self) -> list[Checkpoint]:
        return [point for point in self.points if point.uncovered]


@dataclass(frozen=True)
class Strip:
    name: str
    """Its point source id, or its first second of GPS time after a "t"."""
    points: int
    offset_z: float
    """Above the median of the strips that it is linked to by overlaps."""
    rmsdz: float
    precision: float


@dataclass(frozen=True)
class StripPair:
    """Offsets are where the second lies from the first."""

    first: str
    second: str
    patches: int
    """How many were compared."""
    offset_z: float
    offset_z_error: float
    """A standard error."""
    offset_x: float
    offset_y: float
    offset_xy_error: float
    rmsdz: float
    """On open surfaces alone."""
    moved_share: float
    """Of those surfaces: left out of `rmsdz`, as things that moved between the flights."""
    is_steep: bool
    """Whether too few patches are gentle, so that steeper ones are used."""
    is_vegetated: bool = False
    """Whether too few are open, so that the offsets use the ground under vegetation too."""


@dataclass(frozen=True)
class Void:
    x: float
    y: float
    area: float
    is_water: bool


@dataclass(frozen=True)
class Voids:
    least_side: float
    count: int
    """Like `area` and `share`, without those that water excuses."""
    area: float
    share: float
    water_count: int
    water_area: float
    largest: tuple[Void, ...]


@dataclass(frozen=True)
class Check:
    test: str
    """One of `TESTS`."""
    measured: float
    limit: float
    verdict: str


@dataclass(frozen=True)
class LevelVerdict:
    name: str
    verdict: str
    """`PASS` if every test that could be made passes."""
    checks: tuple[Check, ...]

    def tests(self, verdict: str) -> list[str]:
        return [check.test for check in self.checks if check.verdict == verdict]


@dataclass(frozen=True)
class AccuracyResult:
    rmse_z: float
    """Over every covered checkpoint, blunders too, before survey error."""
    rmse_v: float
    rmse_h: float
    rmse_3d: float
    strip_rmsdz: float
    precision: float
    density: float
    """First returns a square metre."""
    quality_level: str | None
    """The best whose tests pass, as far as they could be made."""
    required_level: str | None
    verdict: str
    """Against the targets and the level that were asked for."""
    not_tested: dict[str, str]
    """Each figure that is lacking, and why."""
    levels: tuple[LevelVerdict, ...]
    checkpoints: Absolute | None
    strips_by: str | None
    """Either "point source id" or "GPS time"."""
    strips: tuple[Strip, ...]
    strip_pairs: tuple[StripPair, ...]
    voids: Voids | None
    area: float
    points: int
    first_returns: int
    tiles: int
    crs: str | None
    report: Path | str | None
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]
