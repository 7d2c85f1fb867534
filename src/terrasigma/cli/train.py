from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma
from terrasigma.cli import console, options
from terrasigma.cli.console import progress_bars, show

if TYPE_CHECKING:
    from terrasigma.lidar.train import TrainResult


def train(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="IN...", help=f"A reviewed audit, or labelled tiles: {options.SOURCES_HELP}."
        ),
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")
    ],
    learner: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="network, ensemble, dropout, random-forest, decision-tree, svm or "
            "nearest-neighbours.",
        ),
    ] = "network",
    start_from: Annotated[
        str | None,
        typer.Option("--from", metavar="MODEL", help="Start from `builtin` or a model file."),
    ] = None,
    scheme: Annotated[
        str | None,
        typer.Option(
            help=f"{options.SCHEME_HELP} Default: asprs, an audit's own, "
            "or for patches the codes of --from."
        ),
    ] = None,
    calibrate_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="Calibrate on this other labelled file or folder, and hold no block out. "
            "Repeat the option for each one.",
        ),
    ] = None,
    calibration_scheme: Annotated[
        str | None, typer.Option(help="The scheme of --calibrate-on, if it has another.")
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(
            help="Training steps. Default: 3000; 1000 with --from or a classical learner; "
            "400 with --from on patches."
        ),
    ] = None,
    distil: options.Distil = None,
    units: options.Units = None,
    separate: options.Separate = False,
    seed: Annotated[int, typer.Option(help="The same seed gives the same answers.")] = 0,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Learn from labelled tiles, or from verdicts. Needs the `train` or `classical` extra."""
    with progress_bars() as progress:
        result = terrasigma.train(
            sources,
            output,
            learner=learner,
            start_from=start_from,
            scheme=scheme,
            calibrate_on=calibrate_on or (),
            calibration_scheme=calibration_scheme,
            steps=steps,
            distil=distil,
            units=units,
            separate=separate,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
            notify=console.notify,
        )
    show(result, _describe(result), as_json)
    console.fail_if_incomplete(result.problems)


def _describe(result: TrainResult) -> Iterator[str]:
    classes = (f"{c.name} ({'/'.join(map(str, c.codes))})" for c in result.classes)
    yield f"Learnt {', '.join(classes)} from {result.training_points:,} points."
    if result.reviewed_points or result.doubted_points:
        yield (
            f"Verdicts settle {result.reviewed_points:,} points. Another "
            f"{result.doubted_points:,} are still in doubt, so their labels were not used."
        )
    if result.held_out_points:
        yield (
            f"On {result.held_out_points:,} held-out points: accuracy "
            f"{result.held_out_accuracy:.1%}, and ECE {result.held_out_ece:.3f} "
            f"at temperature {result.temperature:.2f}."
        )
    yield f"Wrote {result.model}"
    yield console.next_step("use it", "classify", "IN", "-o", "OUT", "--model", result.model)
