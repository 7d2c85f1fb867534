import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma
from terrasigma.cli import console, options
from terrasigma.cli.console import progress_bars, show
from terrasigma.report.delivery_facts import problem_lines

if TYPE_CHECKING:
    from terrasigma.lidar.audit import AuditResult

_LISTED = 10


def audit(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="IN...", help=f"Classified tiles: {options.SOURCES_HELP}."),
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")
    ],
    scheme: options.Scheme = "asprs",
    contract: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The contract. No convention excuses a class that it requires."
        ),
    ] = None,
    index: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The tile index, or a list of the tiles that are due."),
    ] = None,
    findings_only: Annotated[
        bool, typer.Option("--findings-only", help="Write no copies of the tiles.")
    ] = False,
    model: options.Model = "builtin",
    units: options.Units = None,
    separate: options.Separate = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace an earlier audit. Its verdicts are kept.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Find the labels in a delivery that are likely to be wrong. Needs no truth."""
    console.limit_codec(workers)
    with progress_bars() as progress:
        result = terrasigma.audit(
            sources,
            output,
            scheme=scheme,
            contract=contract,
            index=index,
            findings_only=findings_only,
            model=model,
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


def describe(result: AuditResult) -> Iterator[str]:
    yield from problem_lines(result.problems)
    count, share = result.findings, result.points_in_findings / result.points
    covers = "finding covers" if count == 1 else "findings cover"
    percent = "under 0.01%" if 0 < share < 1e-4 else f"{share:.2%}"
    yield f"{count:,} {covers} {percent} of {result.points:,} points."
    for finding in result.worst_findings[:_LISTED]:
        where = f"{finding.tile}: " * (len(result.tiles) > 1)
        yield f"{finding.rank:>4}  {finding.probability:>4.0%}  {where}{finding.reason}"
    if result.conventions:
        yield "Taken as conventions, not errors:"
        yield from (f"  {sentence}" for sentence in result.conventions)
    if result.not_assessed:
        yield f"{result.not_assessed:,} points were not assessed."
    if result.undefined_codes:
        codes = ", ".join(map(str, result.undefined_codes))
        yield f"The scheme does not define these codes: {codes}. Is there a better --scheme?"
    if result.is_unfamiliar:
        yield "This survey is unfamiliar to the model, so more findings than usual may be false."
    if result.skipped or result.tiles[1:]:
        yield console.tiles_written(result, result.folder)
    folder = shlex.quote(str(result.folder))
    yield f"Next: terrasigma review {folder}; for an error rate, terrasigma accept {folder}"
    yield f"Report: {result.report}"
