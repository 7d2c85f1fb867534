from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma
from terrasigma.cli import console, options
from terrasigma.cli.engine import Engine, with_engine
from terrasigma.report.wording import count

if TYPE_CHECKING:
    from terrasigma.lidar.corridor import CorridorResult

_LISTED = 5


@with_engine
def corridor(
    sources: options.ClassifiedTiles,
    output: options.OutputFolder,
    limit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DISTANCE",
            help="The least clearance: 4.5, 15ft, or by class, as vegetation=3,ground=7.5. "
            "In metres unless it says otherwise. Default: 5.",
        ),
    ] = None,
    position_error: Annotated[
        float | None,
        typer.Option(
            metavar="METRES", help="A point's error, as one sigma. Default: measured on the wires."
        ),
    ] = None,
    scheme: options.Scheme = "asprs",
    *,
    engine: Engine,
) -> None:
    """Fit power lines, measure their clearances, and find what needs rework or a reflight.

    With --overwrite, the verdicts on an earlier run are kept.
    """
    with engine.running() as shared:
        result = terrasigma.corridor(
            sources,
            output,
            limit=",".join(limit) if limit else None,
            position_error=position_error,
            scheme=scheme,
            **shared,
        )
    engine.finish(result, describe(result))


def describe(result: CorridorResult) -> Iterator[str]:
    counts = result.counts
    if counts.spans:
        yield (
            f"{count(counts.spans, 'span')}, {count(counts.towers, 'tower')} and "
            f"{count(counts.conductors, 'conductor')}, which hold {counts.assigned_points:,} of "
            f"{counts.wire_points:,} wire points at {100 * result.rms:.1f} cm RMS."
        )
        yield from _clearances(result)
    else:
        yield f"No span was found among {count(counts.wire_points, 'wire point')}."
    if result.findings:
        yield f"Findings: {counts.rework:,} for rework and {counts.reflight:,} for reflight."
        for fault in result.findings[:_LISTED]:
            yield f"{fault.finding.rank:>6}  {fault.action:<8}  {fault.finding.reason}"
    elif counts.spans:
        yield "Nothing was found that needs rework or a reflight."
    yield f"Report: {result.report}"
    if result.findings:
        yield console.next_step("judge the findings", "review", result.folder)


def _clearances(result: CorridorResult) -> Iterator[str]:
    from terrasigma.report import corridor_summary as summary

    if not result.clearances:
        yield "No clearance was measured, because nothing was found near the wires."
        return
    places, counts = summary.places_of(result.clearances), result.counts
    yield (
        f"Inside the limit ({summary.limits_text(result.limits)}): "
        f"{count(counts.likely_inside, 'place')} likely, and {counts.possibly_inside:,} possibly."
        + " The tightest:"
        * (not places)
    )
    for c in places[:_LISTED] or [min(result.clearances, key=summary.margin)]:
        distance = f"{summary.metres_text(c.distance.value)} ({summary.interval_text(c.distance)})"
        yield (
            f"{summary.chance_text(c.probability):>6}  {distance} to {c.to}, "
            f"{round(c.along)} m along span {c.span}"
        )
    yield "As-flown clearance cannot prove compliance: limits apply at the worst sag and sway."
