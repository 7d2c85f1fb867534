import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma
from terrasigma.cli import options
from terrasigma.cli.console import next_step, show

if TYPE_CHECKING:
    from terrasigma.lidar.review import ReviewResult


def review(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="The folder that `audit` or `corridor` wrote.")
    ],
    sample: Annotated[
        bool, typer.Option("--sample", help="Open the blind sample that `accept` drew.")
    ] = False,
    reviewer: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Stored with each verdict. Default: your login name."),
    ] = None,
    port: Annotated[
        int,
        typer.Option(
            min=0, max=65535, show_default=False, help="The port to serve on. Default: a free one."
        ),
    ] = 0,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Print the address without opening it.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Judge an audit's or a corridor's findings, or a blind sample, in the browser."""

    def announce(url: str) -> None:
        text = f"Reviewing at {url}\nEach verdict is stored at once. Press Ctrl-C to stop."
        print(text, file=sys.stderr if as_json else sys.stdout, flush=True)

    result = terrasigma.review(
        folder,
        port=port,
        reviewer=reviewer,
        sample=sample,
        browser=not no_browser,
        on_ready=announce,
    )
    show(result, describe(result), as_json)


def describe(result: ReviewResult) -> Iterator[str]:
    yield (
        f"Findings: {result.confirmed:,} confirmed, {result.dismissed:,} dismissed, "
        f"{result.unsure:,} unsure and {result.open:,} to do."
    )
    if result.sample_judged or result.sample_waiting:
        yield f"Blind sample: {result.sample_judged:,} judged and {result.sample_waiting:,} to do."
    if result.reflights:
        yield f"Confirmed as needing a reflight: {result.reflights:,}."
    if result.confirmed > result.reflights:
        yield next_step("write the corrected tiles", "apply", result.folder, "-o", "corrected")
    if result.sample_judged and not result.sample_waiting:
        yield next_step("get the decision", "accept", result.folder)
    elif result.sample_waiting:
        yield next_step("judge the blind sample", "review", result.folder, "--sample")
