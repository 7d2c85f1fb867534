from collections.abc import Iterator
from dataclasses import astuple, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma
from terrasigma.cli import console, options
from terrasigma.cli.engine import Engine, with_engine
from terrasigma.report.objects_facts import Parts
from terrasigma.report.wording import count

if TYPE_CHECKING:
    from terrasigma.lidar.instances.result import ObjectsResult


@with_engine
def objects(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="IN...", help=f"Tiles, classified or not: {options.SOURCES_HELP}."),
    ],
    output: options.OutputFolder,
    scheme: options.Scheme = "asprs",
    classes: Annotated[
        str,
        typer.Option(
            help="Whose classes to use: delivered, model, or auto, which takes the model's "
            "for what the tiles do not label."
        ),
    ] = "auto",
    method: Annotated[
        str,
        typer.Option(
            help="How to part objects: hybrid, edges, region-growing, model-fitting or clustering."
        ),
    ] = "hybrid",
    reference: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Polygons, or classified tiles, to compare with."),
    ] = None,
    reference_kind: Annotated[
        str, typer.Option(help="What the polygons outline: building, tree, pole or wire.")
    ] = "building",
    reference_scheme: options.ReferenceScheme = None,
    accuracy: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The accuracy.json that `accuracy` wrote, for the error of position.",
        ),
    ] = None,
    combine: Annotated[
        str,
        typer.Option(
            metavar="RULE",
            help="How to combine the uncertainties: weighted, for a sum; or paper, "
            "for the equations of Sen and Turel.",
        ),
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
    *,
    engine: Engine,
) -> None:
    """Find buildings, trees, poles and wires, each with its uncertainty."""
    with engine.running() as shared:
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
            **shared,
        )
    engine.finish(result, describe(result))


def describe(result: ObjectsResult) -> Iterator[str]:
    yield (
        f"{count(result.objects, 'object')}; {result.flagged:,} flagged to reclassify or check, "
        f"for a combined uncertainty above {result.threshold:g}."
    )
    rows = [
        [own.name, f"{own.objects:,}", f"{own.flagged:,}"]
        + [console.figure(value) for value in (own.combined, *astuple(own.parts))]
        for own in result.kinds
        if own.objects
    ]
    if rows:
        parts = (part.name.replace("_", " ").capitalize() for part in fields(Parts))
        yield from console.table([["Kind", "Count", "Flagged", "Combined", *parts], *rows])
    for own in result.reference:
        yield (
            f"Of {count(own.references, f'reference {own.kind}')}, "
            f"{own.missed:,} missed, with {own.extra:,} extra. "
            f"Median AFI {console.figure(own.afi)}, CDM {console.figure(own.cdm)}, "
            f"boundary distance {console.figure(own.boundary_distance_m)} m."
        )
    if result.tiles[1:]:
        flagged = sum(tile.reclassify for tile in result.tiles)
        yield f"Tiles above the threshold: {flagged:,} of {len(result.tiles):,}."
    yield f"Wrote {result.geopackage}, and {result.table} with the least sure first"
    yield f"Report: {result.report}"
