from collections.abc import Iterator
from dataclasses import astuple, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma
from terrasigma.cli import console, options
from terrasigma.report.delivery_facts import problem_lines
from terrasigma.report.objects_facts import Parts

if TYPE_CHECKING:
    from terrasigma.lidar.instances.result import ObjectsResult


def objects(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="IN...", help=f"Tiles, classified or not: {options.SOURCES_HELP}."),
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")
    ],
    scheme: options.Scheme = "asprs",
    classes: Annotated[
        str,
        typer.Option(
            help="delivered, model, or auto: the model's for what the tiles do not label."
        ),
    ] = "auto",
    method: Annotated[
        str, typer.Option(help="hybrid, edges, region-growing, model-fitting or clustering.")
    ] = "hybrid",
    reference: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Polygons, or classified tiles, to compare with."),
    ] = None,
    reference_kind: Annotated[
        str, typer.Option(help="What the polygons outline: building, tree, pole or wire.")
    ] = "building",
    reference_scheme: Annotated[
        str | None, typer.Option(help="The reference tiles' scheme. Default: --scheme.")
    ] = None,
    accuracy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The accuracy.json of `accuracy`, for position."),
    ] = None,
    combine: Annotated[
        str, typer.Option(help="weighted, for a sum; or paper, for its equations 1, 6 and 7.")
    ] = "weighted",
    weights: Annotated[
        str | None,
        typer.Option(
            help="equal, or pairs such as boundary=1,aleatoric=0.5 for position, incompleteness, "
            "boundary, aleatoric, epistemic and class_error. Default: class_error=1."
        ),
    ] = None,
    threshold: Annotated[
        float, typer.Option(help="Flag objects and tiles whose combined uncertainty is higher.")
    ] = 0.2,
    model: options.Model = "builtin",
    units: options.Units = None,
    separate: options.Separate = False,
    workers: options.Workers = None,
    memory: options.Memory = None,
    scheduler: options.Scheduler = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Find buildings, trees, poles and wires, each with its uncertainty."""
    console.limit_codec(workers)
    with console.progress_bars() as progress:
        result = terrasigma.objects(
            sources,
            output,
            scheme=scheme,
            classes=classes,
            method=method,
            reference=reference,
            reference_kind=reference_kind,
            reference_scheme=reference_scheme,
            accuracy=accuracy,
            combine=combine,
            weights=weights,
            threshold=threshold,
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
    console.show(result, describe(result), as_json)
    console.fail_if_incomplete(result.problems)


def describe(result: ObjectsResult) -> Iterator[str]:
    yield from problem_lines(result.problems)
    count = f"{result.objects:,} object{'s' * (result.objects != 1)}"
    yield f"{count}; {result.flagged:,} above {result.threshold:g}, to reclassify or check."
    rows = [
        [own.name, f"{own.objects:,}", f"{own.flagged:,}"]
        + [console.figure(value) for value in (own.combined, *astuple(own.parts))]
        for own in result.kinds
        if own.objects
    ]
    if rows:
        parts = (part.name for part in fields(Parts))
        yield from console.table([["", "count", "flagged", "combined", *parts], *rows])
    for own in result.reference:
        yield (
            f"Of {own.references:,} reference {own.kind}{'s' * (own.references != 1)}, "
            f"{own.missed:,} missed, with {own.extra:,} extra. "
            f"Median AFI {console.figure(own.afi)}, CDM {console.figure(own.cdm)}, "
            f"boundary distance {console.figure(own.boundary_distance_m)} m."
        )
    if result.tiles[1:]:
        flagged = sum(tile.reclassify for tile in result.tiles)
        yield f"Tiles above the threshold: {flagged:,} of {len(result.tiles):,}."
    yield f"Report: {result.report}"
