from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import terrasigma.roofs as roofs
from terrasigma.cli import options
from terrasigma.cli.console import (
    fail_if_incomplete,
    limit_codec,
    progress_bars,
    show,
    table,
    written,
)
from terrasigma.cli.help import App
from terrasigma.report.wording import count

if TYPE_CHECKING:
    from terrasigma.roofs.classification import RoofClassification
    from terrasigma.roofs.completion import RoofCompletion
    from terrasigma.roofs.retrieval import RoofSearch
    from terrasigma.roofs.training import RoofTraining

app = App("Type, search and complete the roofs in lidar.")

_Source = Annotated[
    list[str], typer.Argument(metavar="IN...", help=f"Tiles, as {options.SOURCES_HELP}.")
]
_OnePerFile = Annotated[
    bool, typer.Option("--one-per-file", help="Each file is one roof, and its stem is the id.")
]
_Footprints = Annotated[
    Path | None, typer.Option(help="Polygons to cut buildings by. They part terraced houses.")
]
_IdField = Annotated[str | None, typer.Option(help="The footprints' field that holds the id.")]
_Layer = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="OUT", help="A .gpkg; or a folder, for a page too."),
]
_Model = Annotated[str, typer.Option(help="A model from `roofs train`.")]
_Report = Annotated[bool, typer.Option("--report", help="Also write a page with a gallery.")]
_Classes = Annotated[
    str, typer.Option(help="Whose buildings: delivered, model, or auto for delivered if any are.")
]
_LISTED = 12


@app.command()
def classify(
    source: _Source,
    output: _Layer = None,
    one_per_file: _OnePerFile = False,
    footprints: _Footprints = None,
    id_field: _IdField = None,
    model: _Model = "builtin",
    report: _Report = False,
    scheme: options.Scheme = "asprs",
    classes: _Classes = "auto",
    units: options.Units = None,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Give each roof a type, a confidence, a slope, an aspect and an area."""
    _run("classify", _classified, **locals())


@app.command()
def search(
    source: _Source,
    like: Annotated[
        list[str], typer.Option(help="A file of one roof or of part of one, or an id in the input.")
    ],
    output: _Layer = None,
    top: Annotated[int, typer.Option(min=1, help="How many to list for each.")] = 10,
    one_per_file: _OnePerFile = False,
    footprints: _Footprints = None,
    id_field: _IdField = None,
    model: _Model = "builtin",
    report: _Report = False,
    scheme: options.Scheme = "asprs",
    classes: _Classes = "auto",
    units: options.Units = None,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Find the roofs that are most like a given one."""
    _run("search", _found, **locals())


@app.command()
def complete(
    source: _Source,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="A file; for several, a folder.")
    ],
    one_per_file: _OnePerFile = False,
    footprints: _Footprints = None,
    id_field: _IdField = None,
    model: _Model = "builtin",
    report: _Report = False,
    scheme: options.Scheme = "asprs",
    classes: _Classes = "auto",
    units: options.Units = None,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Fill holes in roofs, with points that are flagged as synthetic and have a sigma."""
    _run("complete", _completed, **locals())


@app.command()
def train(
    source: _Source,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model to write.")
    ],
    labels: Annotated[
        Path | None,
        typer.Option(help="Ids and types. Default: the footprints' field, or each file's folder."),
    ] = None,
    field: Annotated[str | None, typer.Option(help="The field that holds the type.")] = None,
    job: Annotated[
        str, typer.Option(help="types, or completion, which needs no labels.")
    ] = "types",
    start: Annotated[
        str, typer.Option("--from", metavar="MODEL", help="A model to go on from, or scratch.")
    ] = "builtin",
    network: Annotated[str, typer.Option(help="points, views or both.")] = "both",
    steps: Annotated[int | None, typer.Option(min=1, help="For each network.")] = None,
    distil: options.Distil = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same model.")] = 0,
    device: options.Device = "auto",
    one_per_file: _OnePerFile = False,
    footprints: _Footprints = None,
    id_field: _IdField = None,
    scheme: options.Scheme = "asprs",
    classes: _Classes = "auto",
    units: options.Units = None,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Learn your own types from labelled roofs."""
    _run("train", _trained, **locals())


def _run(command: str, describe: Any, as_json: bool, **given: Any) -> None:
    limit_codec(given["workers"])
    with progress_bars() as progress:
        result = getattr(roofs, command)(**given, progress=progress)
    show(result, describe(result), as_json)
    fail_if_incomplete(result.problems)


def _classified(result: RoofClassification) -> Iterator[str]:
    yield f"Found {count(len(result.roofs), 'roof')}."
    if len(result.roofs) > _LISTED:
        yield from table([["Type", "Roofs"], *([k, f"{n:,}"] for k, n in result.counts.items())])
    elif result.roofs:
        rows = (
            [roof.id, roof.type, f"{roof.confidence:.1%}" if roof.nearest_type else "-"]
            for roof in result.roofs
        )
        yield from table([["Id", "Type", "Confidence"], *rows])
    yield from written(result.geopackage, report=result.report)


def _found(result: RoofSearch) -> Iterator[str]:
    yield f"Searched {count(result.searched, 'roof')}."
    rows = ([m.query, str(m.rank), m.id, m.type, f"{m.similarity:.3f}"] for m in result.matches)
    yield from table([["Like", "Rank", "Id", "Type", "Similarity"], *rows])
    yield from written(result.geopackage, report=result.report)


def _completed(result: RoofCompletion) -> Iterator[str]:
    mended = sum(roof.added > 0 for roof in result.roofs)
    among = count(len(result.roofs), "roof")
    if mended:
        yield f"Added {count(result.added, 'point')} to {mended:,} of {among}."
    else:
        yield f"Found nothing to add to {among}."
    if result.outputs[1:]:
        yield f"Wrote {len(result.outputs):,} files to {result.outputs[0].parent}"
    yield from written(*result.outputs[: len(result.outputs) == 1], report=result.report)


def _trained(result: RoofTraining) -> Iterator[str]:
    yield f"Trained on {result.trained_on:,} roofs."
    if held := result.held_out:
        yield from table([["Type", "Roofs"], *([k, f"{n:,}"] for k, n in result.counts.items())])
        yield f"Held-out places: {held.accuracy:.1%} of {held.roofs:,} roofs, ECE {held.ece:.3f}."
    yield from written(result.model)
