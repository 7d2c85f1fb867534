"""What `classify` returns, from the facts that it keeps of each tile."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from terrasigma.io.locations import Location, plain
from terrasigma.lidar.classifying.job import Job
from terrasigma.lidar.deliveries.members import Member, crs_names, joined
from terrasigma.report.audit_facts import TileSummary
from terrasigma.report.delivery_facts import Problem
from terrasigma.report.familiarity import Familiarity, SuggestedPatch
from terrasigma.report.notes import merged_notes
from terrasigma.report.totals import ClassTotals


@dataclass(frozen=True)
class ClassSummary:
    code: int
    name: str
    points: int
    mean_confidence: float
    """NaN if none of the points was assessed."""


@dataclass(frozen=True)
class ClassifyResult:
    """A URL is given as text. A point that several tiles hold counts once."""

    input: Path | str
    """The first that was given."""
    output: Path | str
    report: Path | str | None
    points: int
    not_assessed: int
    """Points that kept their class, and whose fields are NaN."""
    expected_errors: float
    """The sum of one minus confidence: the model's own estimate, not a measurement."""
    unfamiliar_share: float
    """Of assessed points, those whose novelty is above 1: 0.05 on data like the training data.
    NaN if the model cannot tell."""
    is_unfamiliar: bool
    """Whether that share is so high that the model's estimates deserve less trust."""
    classes: tuple[ClassSummary, ...]
    model: str
    model_sha256: str
    crs: str | None
    horizontal_units: str
    vertical_units: str
    units_assumed: bool
    notes: tuple[str, ...]
    patches: tuple[SuggestedPatch, ...] = ()
    """What to label, best first, in the file's coordinates. Found for `report` or `patches`."""
    patches_file: Path | str | None = None
    tiles: tuple[TileSummary, ...] = ()
    """Of a delivery: each that has an output."""
    skipped: int = 0
    """How many of those an earlier run had finished."""
    problems: tuple[Problem, ...] = ()
    """Tiles that are left out, or kept apart."""


class Sums:
    """`facts` are those of `Tally`, by tile."""

    def __init__(
        self, job: Job, members: Sequence[Member], facts: Mapping[str, Mapping[str, Any]]
    ) -> None:
        self._job, self._units = job, [member.units for member in members]
        self.names = job.class_names(member.tile for member in members)
        self.crs = crs_names(members)
        self.totals, self.familiarity = ClassTotals(), Familiarity()
        for own in facts.values():
            self.totals.add_rows(own["totals"])
            self.familiarity += Familiarity(**own["familiarity"])
        self.notes = merged_notes({name: own["notes"] for name, own in facts.items()})
        if count := sum(own["without_ground"] for own in facts.values()):
            self.notes.append(
                f"{count:,} {'points have' if count > 1 else 'point has'} no ground or water "
                "within 32 m, so the height band is unknown, and the highest is given"
            )

    def result(self, source: Location, output: Location, report: Location | None) -> ClassifyResult:
        overall, model = self.totals.overall(), self._job.model
        classes = tuple(
            ClassSummary(code, self.names.get(code, f"class {code}"), t.points, 1 - t.error_share)
            for code, t in self.totals.by_code().items()
        )
        return ClassifyResult(
            plain(source),
            plain(output),
            plain(report) if report else None,
            overall.points,
            overall.points - overall.assessed,
            overall.errors,
            self.familiarity.unfamiliar_share,
            self.familiarity.is_low,
            classes,
            model.name,
            model.sha256,
            self.crs,
            joined(units.horizontal for units in self._units),
            joined(units.vertical for units in self._units),
            any(units.assumed for units in self._units),
            tuple(self.notes),
        )
