"""The page for a corridor."""

from collections.abc import Mapping
from dataclasses import dataclass

from terrasigma.io.units import Units
from terrasigma.report import page
from terrasigma.report.corridor_colours import CHANCES, COLOURS, LIKELY, POSSIBLE, chance_of
from terrasigma.report.corridor_facts import Drawings
from terrasigma.report.corridor_plan import WIDTH, draw_plans
from terrasigma.report.corridor_summary import (
    WORDS,
    Summary,
    limits_text,
    margin,
    profile_name,
)
from terrasigma.report.delivery_facts import UNREADABLE, Problem, problem_lines
from terrasigma.uncertainty.regression import COVERAGE

N_LISTED = 20


@dataclass(frozen=True)
class CorridorFacts:
    summary: Summary
    units: Mapping[str, Units]
    """By tile."""
    crs: str | None
    scheme: str
    position_error: float | None
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]
    version: str


def render_corridor(facts: CorridorFacts, drawings: Drawings, profiles: Mapping[int, str]) -> str:
    """One HTML page, which needs no other file. `profiles` are those of `summary.drawn`."""
    summary, lines = facts.summary, facts.summary.lines
    least = (own.tightest for own in summary.worst_first if own.tightest)
    return page.render(
        "corridor.html",
        facts=facts,
        summary=summary,
        counts=summary.counts,
        lines=lines,
        length=sum(span.length for span in lines.spans),
        tightest=min(least, key=margin, default=None),
        limits=limits_text(lines.limits),
        plans=list(draw_plans(summary, drawings, facts.units)),
        plan_width=WIDTH,
        profiles=profiles,
        problems=problem_lines(facts.problems),
        n_unread=sum(problem.kind == UNREADABLE for problem in facts.problems),
        decimals=7 if any(units.zone for units in facts.units.values()) else 2,
        n_listed=N_LISTED,
        coverage=COVERAGE,
        likely=LIKELY,
        possible=POSSIBLE,
        colours=COLOURS,
        chances=CHANCES,
        chance_of=chance_of,
        profile_name=profile_name,
        **WORDS,
    )
