from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma
from terrasigma.cli import options
from terrasigma.cli.console import next_step, progress_bars, show
from terrasigma.report.wording import count

if TYPE_CHECKING:
    from terrasigma.lidar.apply import ApplyResult


def apply(
    folder: options.AuditFolder,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="OUT", help="The folder for the corrected tiles."),
    ],
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write corrected copies of the tiles, in which only confirmed points change."""
    with progress_bars() as progress:
        result = terrasigma.apply(folder, output, overwrite=overwrite, progress=progress)
    show(result, _describe(result, folder), as_json)


def _describe(result: ApplyResult, folder: Path) -> Iterator[str]:
    n_corrected = sum(tile.changed > 0 for tile in result.tiles)
    yield (
        f"Changed {count(result.changed, 'point')} in {n_corrected:,} of "
        f"{count(len(result.tiles), 'tile')}, by {count(result.verdicts_applied, 'verdict')}."
    )
    if result.changed_copies:
        yield f"{result.changed_copies:,} of those points are copies in the tiles' buffers."
    yield f"Wrote {result.output}, with every change in {result.changes_file.name}"
    if not result.changed:
        yield next_step("confirm some findings", "review", folder)
