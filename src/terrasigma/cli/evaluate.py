from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma
from terrasigma.cli import options
from terrasigma.cli.comparison import describe_comparison
from terrasigma.cli.console import figure, progress_bars, show, table
from terrasigma.cli.sets import describe_sets
from terrasigma.errors import InputError

if TYPE_CHECKING:
    from terrasigma.lidar.evaluate import Evaluation


def evaluate(
    tiles: Annotated[
        list[Path],
        typer.Argument(
            metavar="TILE...",
            help="PREDICTED REFERENCE: a classified tile or folder, then its true classes. "
            "With --model, REFERENCE...: labelled tiles or folders.",
        ),
    ],
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model",
            metavar="MODEL",
            help="Classify the tiles with `builtin` or a model file. Repeat it to compare models.",
        ),
    ] = None,
    scheme: options.Scheme = "asprs",
    reference_scheme: options.ReferenceScheme = None,
    units: options.Units = None,
    as_json: options.Json = False,
) -> None:
    """Score classes against true ones, or compare models: IoU, confusion and calibration."""
    if models:
        with progress_bars() as progress:
            comparison = terrasigma.compare(
                tiles, models, scheme=reference_scheme or scheme, units=units, progress=progress
            )
        show(comparison, describe_comparison(comparison), as_json)
        return
    if len(tiles) != 2:
        raise InputError("give PREDICTED and REFERENCE, or references and --model; see --help")
    if units:
        raise InputError("--units applies only with --model; see --help")
    predicted, reference = tiles
    with progress_bars() as progress:
        result = terrasigma.evaluate(
            predicted,
            reference,
            scheme=scheme,
            reference_scheme=reference_scheme,
            progress=progress,
        )
    show(result, _describe(result), as_json)


def headline(result: Evaluation) -> Iterator[str]:
    yield (
        f"Accuracy {result.accuracy:.1%} and mean IoU {figure(result.miou)}, "
        f"on {result.scored:,} of {result.points:,} points."
    )
    if c := result.calibration:
        yield (
            f"Mean confidence {c.mean_confidence:.1%}, ECE {c.ece:.3f}, Brier {c.brier:.3f}, "
            f"log loss {c.log_loss:.3f}, error AUROC {figure(c.auroc)}."
        )


def _describe(result: Evaluation) -> Iterator[str]:
    yield from headline(result)
    yield ""
    scores = [
        [c.name, f"{c.points:,}", *map(figure, (c.iou, c.precision, c.recall))]
        for c in result.classes
    ]
    yield from table([["Class", "Points", "IoU", "Precision", "Recall"], *scores])
    yield ""
    confusion = result.confusion
    counts = [
        [name, *(f"{count:,}" for count in row)]
        for name, row in zip(confusion.reference, confusion.counts, strict=True)
    ]
    yield from table([["Reference \\ predicted", *confusion.predicted], *counts])
    yield from describe_sets(result)
