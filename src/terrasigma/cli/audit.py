from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma
from terrasigma.cli import console, options
from terrasigma.cli.engine import Engine, with_engine

if TYPE_CHECKING:
    from terrasigma.lidar.audit import AuditResult

_LISTED = 10


@with_engine
def audit(
    sources: options.ClassifiedTiles,
    output: options.OutputFolder,
    scheme: options.Scheme = "asprs",
    contract: options.Contract = None,
    index: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A tile index or list, to find the tiles that are missing."
        ),
    ] = None,
    findings_only: Annotated[
        bool, typer.Option("--findings-only", help="Write no copies of the tiles.")
    ] = False,
    model: options.Model = "builtin",
    *,
    engine: Engine,
) -> None:
    """Find the labels in a delivery that are likely to be wrong. Needs no truth.

    With --overwrite, the verdicts on an earlier audit are kept.
    """
    with engine.running() as shared:
        result = terrasigma.audit(
            sources,
            output,
            scheme=scheme,
            contract=contract,
            index=index,
            findings_only=findings_only,
            model=model,
            **shared,
        )
    engine.finish(result, describe(result))


def describe(result: AuditResult) -> Iterator[str]:
    from terrasigma.report.page import percent  # Jinja would slow --help.

    n, share = result.findings, result.points_in_findings / result.points
    covers = "finding covers" if n == 1 else "findings cover"
    yield f"{n:,} {covers} {percent(share, 2)} of {result.points:,} points."
    if result.worst_findings:
        yield "Rank  Chance of an error"
    for finding in result.worst_findings[:_LISTED]:
        where = f"{finding.tile}: " * (len(result.tiles) > 1)
        yield f"{finding.rank:>4}  {percent(finding.probability, 0):>4}  {where}{finding.reason}"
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
    yield f"Report: {result.report}"
    if result.findings:
        yield console.next_step("judge the findings", "review", result.folder)
    yield console.next_step("measure the error rate", "accept", result.folder)
