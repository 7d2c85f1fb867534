import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma
from terrasigma.cli import console, options
from terrasigma.cli.console import progress_bars, show
from terrasigma.report.delivery_facts import problem_lines

if TYPE_CHECKING:
    from terrasigma.lidar.corridor import CorridorResult

_LISTED = 5


def corridor(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="IN...", help=f"Classified tiles: {options.SOURCES_HELP}."),
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")
    ],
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
    units: options.Units = None,
    separate: options.Separate = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier run. Its verdicts are kept.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Fit power lines, measure their clearances, and find what needs rework or a reflight."""
    console.limit_codec(workers)
    with progress_bars() as progress:
        result = terrasigma.corridor(
            sources,
            output,
            limit=",".join(limit) if limit else None,
            position_error=position_error,
            scheme=scheme,
            units=units,
            separate=separate,
            workers=workers,
            memory=memory,
            scheduler=scheduler,
            overwrite=overwrite,
            progress=progress,
            notify=console.notify,
        )
    show(result, describe(result), as_json)
    console.fail_if_incomplete(result.problems)


def describe(result: CorridorResult) -> Iterator[str]:
    counts = result.counts
    yield from problem_lines(result.problems)
    if counts.spans:
        yield (
            f"{_count(counts.spans, 'span')}, {_count(counts.towers, 'tower')} and "
            f"{_count(counts.conductors, 'conductor')}, which hold {counts.assigned_points:,} of "
            f"{counts.wire_points:,} wire points at {100 * result.rms:.1f} cm RMS."
        )
        yield from _clearances(result)
    else:
        yield f"No span was found among {_count(counts.wire_points, 'wire point')}."
    if result.findings:
        yield f"Findings: {counts.rework:,} for rework and {counts.reflight:,} for reflight."
        for fault in result.findings[:_LISTED]:
            yield f"{fault.finding.rank:>6}  {fault.action:<8}  {fault.finding.reason}"
        yield f"Next: terrasigma review {shlex.quote(str(result.folder))}"
    elif counts.spans:
        yield "Nothing was found that needs rework or a reflight."
    yield f"Report: {result.report}"


def _clearances(result: CorridorResult) -> Iterator[str]:
    from terrasigma.report import corridor_summary as summary

    if not result.clearances:
        yield "No clearance was measured, because nothing was found near the wires."
        return
    places, counts = summary.places_of(result.clearances), result.counts
    yield (
        f"Inside the limit ({summary.limits_text(result.limits)}): "
        f"{_count(counts.likely_inside, 'place')} likely, and {counts.possibly_inside:,} possibly."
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


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
