"""What an acceptance test found: the result of `accept`, and all that its page shows."""

from dataclasses import dataclass
from pathlib import Path

from terrasigma.report.delivery_facts import Problem

ACCEPT, REJECT, INCONCLUSIVE = "accept", "reject", "inconclusive"


@dataclass(frozen=True)
class Rate:
    is_tested: bool
    """False for an excused class's omission, and the commission of one that is not delivered."""
    estimate: float
    """From the points that could be told. NaN if none of them bears on it."""
    lower: float
    upper: float
    judged: int
    """Judged points that bear on it. Risky points are drawn more often, so..."""
    errors: int
    """...these over `judged` is not the rate."""
    limit: float | None
    decision: str | None
    """None without a limit."""
    fewest_samples: float | None
    """What showing the limit to be met takes at the least; infinite if nothing can."""


@dataclass(frozen=True)
class ClassResult:
    name: str
    points: int
    """Delivered as this class, and tested."""
    decision: str | None
    omission: Rate
    commission: Rate


@dataclass(frozen=True)
class Excused:
    """Judged points of a class that were not delivered as it, and yet count as no error."""

    name: str
    judged: int


@dataclass(frozen=True)
class StratumSummary:
    """The strata that share a band of `label_error`, in one round."""

    label_error: str
    points: int
    chance: float
    draws: int


@dataclass(frozen=True)
class RoundSummary:
    time: str
    seed: int
    draws: int
    model_sha256: str
    strata: tuple[StratumSummary, ...]


@dataclass(frozen=True)
class Reviewer:
    name: str
    judgements: int
    first: str
    last: str


@dataclass(frozen=True)
class TileHash:
    name: str
    points: int
    sha256: str


@dataclass(frozen=True)
class Acceptance:
    decision: str
    cannot_accept: str | None
    """Why no sample can accept this delivery, and what to do."""
    untested_share: float
    """Of all its points."""
    excused: tuple[Excused, ...]
    confidence: float
    overall: Rate
    classes: tuple[ClassResult, ...]
    judged: int
    """Points that the answer rests on."""
    cannot_tell: int
    waiting: int
    more_needed: int | None
    """About how many more points will decide. None if decided, or if no number is in sight."""
    points: int
    tested_points: int
    buffer_points: int
    """Copies of other tiles' points. They are not among `points`."""
    problems: tuple[Problem, ...]
    """The defects of the files that the audit found."""
    contract: str
    """Its text."""
    is_default_contract: bool
    required_classes: tuple[str, ...]
    untested: tuple[str, ...]
    """A sentence each."""
    history: tuple[str, ...]
    """Other samples, contracts and answers in this folder, a sentence each."""
    rounds: tuple[RoundSummary, ...]
    reviewers: tuple[Reviewer, ...]
    judgements_sha256: str
    tiles: tuple[TileHash, ...]
    delivery_sha256: str
    model: str
    model_sha256: str
    version: str
    report: Path | None = None
    notes: tuple[str, ...] = ()
    format: int = 1
