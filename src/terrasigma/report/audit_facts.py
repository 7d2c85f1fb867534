"""What an audit's page is drawn from, beside its findings."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.report.delivery_facts import Problem

N_SECTIONS = 12
"""How many of the worst findings are drawn."""
SURROUNDINGS_METRES = 15.0
"""How far around a finding's points an excerpt reaches."""


@dataclass(frozen=True)
class CodeSummary:
    """The points that were delivered with one code."""

    code: int
    name: str
    points: int
    assessed: int
    expected_errors: float
    """The sum of `label_error`: the models' own estimate, not a measurement."""
    in_findings: int


@dataclass(frozen=True)
class TileSummary:
    name: str
    sha256: str
    points: int
    expected_errors: float
    findings: int
    bounds: tuple[float, float, float, float]
    """The lowest x and y, then the highest, in the file's coordinates. NaN if it is empty."""
    assessed: int = 0
    buffered: int = 0
    """Copies of other tiles' points, which `points`, `assessed` and `expected_errors` leave out."""
    frame: int = 0
    """Tiles of different frames do not share coordinates."""
    delivered_as: str = ""
    """The delivered file's name. `name` is the output's, which differs for COPC, PLY and so on."""

    @property
    def file_name(self) -> str:
        return self.delivered_as or self.name

    @property
    def error_share(self) -> float:
        return self.expected_errors / self.assessed if self.assessed else math.nan


@dataclass(frozen=True)
class AuditFacts:
    tiles: tuple[TileSummary, ...]
    codes: tuple[CodeSummary, ...]
    conventions: tuple[str, ...]
    """Habits of the delivery that are not counted as errors, a sentence each."""
    undefined_codes: tuple[int, ...]
    """Codes that the scheme does not define. Their points are not assessed."""
    required_classes: tuple[str, ...]
    scheme: str
    model: str
    model_sha256: str
    is_unfamiliar: bool
    """Whether the survey is so unlike the model's training data that it deserves less trust."""
    crs: str | None
    notes: tuple[str, ...]
    version: str
    problems: tuple[Problem, ...] = ()
    index: str | None = None
    """The name of the index that the tiles were checked against, if there was one."""

    @property
    def overall(self) -> CodeSummary:
        return CodeSummary(
            -1,
            "All classes",
            sum(code.points for code in self.codes),
            sum(code.assessed for code in self.codes),
            sum(code.expected_errors for code in self.codes),
            sum(code.in_findings for code in self.codes),
        )


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A finding's points and their surroundings, which are thinned if they are many."""

    xyz: NDArray[np.float64]
    """In metres."""
    delivered: NDArray[np.uint8]
    in_finding: NDArray[np.bool_]
