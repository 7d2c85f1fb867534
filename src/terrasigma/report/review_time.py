"""What reviewing findings in order should find, by the models' own probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from terrasigma.report.axes import Tick, ticks
from terrasigma.report.finding import Finding

SECONDS_PER_FINDING = 20
_MINUTES = (1, 5, 15, 30, 60, 120, 240, 480)
_MAX_STEPS, _MAX_VERTICES = 5, 200


@dataclass(frozen=True)
class Step:
    """The review so far."""

    minutes: float
    reviewed: int
    confirmed: float
    """Expected, if each finding is wrong or right as a whole."""
    errors: float
    errors_at_random: float
    """In as many points, drawn evenly from all that were assessed."""


@dataclass(frozen=True)
class Chart:
    """Lines are SVG points in a unit square."""

    along: list[Tick]
    up: list[Tick]
    in_order: str
    at_random: str


class ReviewTime:
    def __init__(self, findings: Sequence[Finding], error_share: float) -> None:
        probability = np.array([0, *(finding.probability for finding in findings)])
        points = np.array([0, *(finding.points for finding in findings)])
        self._confirmed, self._errors = probability.cumsum(), (probability * points).cumsum()
        self._at_random = points.cumsum() * error_share
        self._count = len(findings)

    def steps(self) -> list[Step]:
        """Round times up to a working day, and last the whole queue."""
        counts = [n for minutes in _MINUTES if (n := _findings_in(minutes)) < self._count]
        series = self._confirmed, self._errors, self._at_random
        return [
            Step(n * SECONDS_PER_FINDING / 60, n, *(float(values[n]) for values in series))
            for n in (*counts[-_MAX_STEPS:], self._count)
        ]

    def chart(self) -> Chart:
        """Wrong points against minutes, for up to a working day."""
        last = min(self._count, _findings_in(_MINUTES[-1]))
        counts = np.unique(np.rint(last * np.linspace(0, 1, _MAX_VERTICES) ** 2).astype(int))
        top = 1.05 * max(self._errors[last], self._at_random[last], 1)

        def line(values: np.ndarray) -> str:
            return " ".join(f"{n / last:.4f},{1 - values[n] / top:.4f}" for n in counts)

        along, up = ticks(0, last * SECONDS_PER_FINDING / 60, 6), ticks(0, top, 5)
        return Chart(along, up, line(self._errors), line(self._at_random))


def _findings_in(minutes: int) -> int:
    return minutes * 60 // SECONDS_PER_FINDING
