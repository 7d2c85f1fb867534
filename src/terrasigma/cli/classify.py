from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma
from terrasigma.cli import console, options
from terrasigma.cli.console import figure, table
from terrasigma.cli.engine import Engine, with_engine
from terrasigma.report.wording import count

if TYPE_CHECKING:
    from terrasigma.lidar.classifying.result import ClassifyResult


@with_engine
def classify(
    sources: Annotated[
        list[str], typer.Argument(metavar="IN...", help=f"Point clouds: {options.SOURCES_HELP}.")
    ],
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="OUT", help="For one file, a .las or .laz; else a folder."
        ),
    ],
    model: options.Model = "builtin",
    report: Annotated[
        bool, typer.Option("--report", help="Add a page: OUT.html, or report.html in a folder.")
    ] = False,
    sets: Annotated[
        float | None,
        typer.Option(
            metavar="COVERAGE",
            help="Add to each point the classes that cannot be ruled out at this level: "
            "0.8, 0.9, 0.95 or 0.99.",
        ),
    ] = None,
    patches: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Also write the patches most worth labelling, to correct and train on.",
        ),
    ] = None,
    patch_share: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of the area that the patches cover.")
    ] = 0.01,
    keep_classes: Annotated[
        list[str] | None,
        typer.Option(metavar="CODES", help="Input classes to leave as they are, such as 9,17."),
    ] = None,
    vegetation_heights: Annotated[
        str | None,
        typer.Option(
            metavar="LOW,MEDIUM", help="Tops of classes 3 and 4 in metres, such as 0.5,2."
        ),
    ] = None,
    copc: Annotated[
        bool, typer.Option("--copc", help="Write COPC, which reorders the points.")
    ] = False,
    *,
    engine: Engine,
) -> None:
    """Classify tiles, with a confidence on every point.

    Two more fields part the doubt: aleatoric lies in the data, and epistemic in the model.
    Run it again on a folder to go on after a stop.
    """
    heights = options.numbers("--vegetation-heights", [vegetation_heights or ""], float)
    with engine.running() as shared:
        result = terrasigma.classify(
            sources,
            output,
            model=model,
            report=report,
            sets=sets,
            patches=patches,
            patch_share=patch_share,
            keep_classes=options.numbers("--keep-classes", keep_classes or [], int),
            vegetation_heights=heights or None,
            copc=copc,
            **shared,
        )
    engine.finish(result, describe(result))


def describe(result: ClassifyResult) -> Iterator[str]:
    rows = [
        [f"{c.code:>3} {c.name}", f"{c.points:,}", figure(c.mean_confidence)]
        for c in result.classes
    ]
    yield from table([["Class", "Points", "Mean confidence"], *rows])
    if assessed := result.points - result.not_assessed:
        share = result.expected_errors / assessed
        yield f"The model expects {share:.1%} of {assessed:,} classified points to be wrong."
    if result.not_assessed:
        yield f"{result.not_assessed:,} points kept their class and were not assessed."
    if result.is_unfamiliar:
        from terrasigma.uncertainty.novelty import USUAL_SHARE  # NumPy would slow --help.

        yield (
            f"This survey is unfamiliar to the model: {result.unfamiliar_share:.0%} of its points "
            f"are unlike the training data, where {USUAL_SHARE:.0%} is usual."
        )
        can_advise = not (result.patches_file or result.tiles)
        advice = " --patches FILE.laz writes what to label first." * can_advise
        yield f"There may be more errors than it expects.{advice}"
    yield console.tiles_written(result, result.output) if result.tiles else f"Wrote {result.output}"
    if result.patches_file:
        points = sum(patch.points for patch in result.patches)
        yield (
            f"Wrote {result.patches_file}, with {points:,} points to correct in "
            f"{count(len(result.patches), 'patch', 'patches')}. "
            "Leave class 0 as it is, then use `train --from`."
        )
    if result.report:
        yield f"Report: {result.report}"
    elif assessed:
        yield "In a viewer, colour by `confidence` to see the doubt. --report adds a page of it."
