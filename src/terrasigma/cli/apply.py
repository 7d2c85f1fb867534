from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma
from terrasigma.cli import options
from terrasigma.cli.console import progress_bars, show

if TYPE_CHECKING:
    from terrasigma.lidar.apply import ApplyResult


def apply(
    folder: options.AuditFolder,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for the corrected tiles.")
    ],
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write corrected copies of the tiles, in which only confirmed points change."""
    with progress_bars() as progress:
        result = terrasigma.apply(folder, output, overwrite=overwrite, progress=progress)
    show(result, _describe(result), as_json)


def _describe(result: ApplyResult) -> Iterator[str]:
    n_tiles, n_corrected = len(result.tiles), sum(tile.changed > 0 for tile in result.tiles)
    n_points, n_verdicts = result.changed, result.verdicts_applied
    yield (
        f"Changed {n_points:,} point{'s' * (n_points != 1)} in {n_corrected:,} of {n_tiles:,} "
        f"tile{'s' * (n_tiles != 1)}, by {n_verdicts:,} verdict{'s' * (n_verdicts != 1)}."
    )
    if result.changed_copies:
        yield f"{result.changed_copies:,} of those points are copies in the tiles' buffers."
    yield f"Wrote {result.output}, with every change in {result.changes_file.name}"
