from pathlib import Path
from typing import Annotated

import typer

import terrasigma
from terrasigma.cli import options
from terrasigma.cli.classify import describe
from terrasigma.cli.console import progress_bars, show
from terrasigma.cli.evaluate import headline


def demo(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")] = Path(
        "terrasigma-demo"
    ),
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Run the whole job on a simulated survey, ending in a report to open."""
    with progress_bars() as progress:
        result = terrasigma.demo(output, overwrite=overwrite, progress=progress)
    against_truth = ["Against the simulator's truth:", *headline(result.evaluation), ""]
    show(result, [*against_truth, *describe(result.classified)], as_json)
