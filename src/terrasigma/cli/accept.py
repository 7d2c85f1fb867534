from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma
from terrasigma.cli import console, options
from terrasigma.cli.console import progress_bars, show, table

if TYPE_CHECKING:
    from terrasigma.report.acceptance_facts import Acceptance

_EXIT_CODES = {"accept": 0, "reject": console.REJECTED, "inconclusive": console.INCONCLUSIVE}


def accept(
    folder: options.AuditFolder,
    contract: options.Contract = None,
    seed: Annotated[
        int | None,
        typer.Option(help="For the draws from now on. Default: the last, and at first random."),
    ] = None,
    samples: Annotated[
        int | None,
        typer.Option(metavar="N", help="Draw N more points. Default: as many as seem needed."),
    ] = None,
    recheck: Annotated[
        bool, typer.Option("--recheck", help="Judge again the points that could not be told.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Accept or reject an audited delivery, from a sample that you judge blind.

    Run it to draw the sample, judge that with `review DIR --sample`, and run it again.
    It exits with 0 for accept, 3 for reject, 4 for inconclusive and 2 if it could not run.
    """
    with progress_bars() as progress:
        result = terrasigma.accept(
            folder, contract, seed=seed, samples=samples, recheck=recheck, progress=progress
        )
    show(result, _describe(result, folder), as_json)
    raise typer.Exit(_EXIT_CODES[result.decision])


def _describe(result: Acceptance, folder: Path) -> Iterator[str]:
    from terrasigma.report.acceptance import bounds, estimate, exact_percent, left_out, named_rates

    yield (
        f"{result.decision.capitalize()}, at {exact_percent(result.confidence)} confidence, "
        f"with {result.judged:,} of {result.tested_points:,} points judged."
    )
    yield from left_out(result)
    if result.judged:
        rows = [
            [name, estimate(r), bounds(r), exact_percent(r.limit), r.decision or ""]
            for name, r in named_rates(result)
        ]
        yield ""
        yield from map(
            str.rstrip, table([["Rate", "Estimate", "Bounds", "Limit", "Answer"], *rows])
        )
        if answers := [f"{c.name}: {c.decision}" for c in result.classes if c.decision]:
            yield f"By class, {'; '.join(answers)}."
        yield ""
    if result.cannot_accept:
        yield result.cannot_accept
    elif result.more_needed:
        # At first it is the number that waits, rounded.
        if result.judged or not result.waiting:
            yield f"About {result.more_needed:,} more points are needed."
    elif result.decision == "inconclusive":
        yield "So far the sample leans toward neither answer, so it may take very many more."
    yield f"Report: {result.report}"
    if result.waiting and result.decision == "inconclusive":
        purpose = f"judge the {result.waiting:,} waiting and run this again"
        yield console.next_step(purpose, "review", folder, "--sample")
    elif result.decision == "reject":
        yield console.next_step("see what to correct", "review", folder)
