from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma.spectral as spectral
from terrasigma.cli import options
from terrasigma.cli.console import figure, progress_bars, show, table, written
from terrasigma.cli.help import App
from terrasigma.errors import InputError

if TYPE_CHECKING:
    from terrasigma.spectral.evaluation import SpectralEvaluation
    from terrasigma.spectral.prediction import SpectralPrediction
    from terrasigma.spectral.training import SpectralTraining

app = App("Segment hyperspectral images, with uncertainty.")

_Cube = Annotated[
    Path, typer.Argument(metavar="CUBE", help="A GeoTIFF, or ENVI data or its header.")
]
_Field = Annotated[str | None, typer.Option(help="The shapes' field that holds the class.")]
_NoData = Annotated[
    float | None, typer.Option(help="The value that means no data. Default: the file's.")
]
_LABELS_HELP = "A raster of class codes, with 0 for none; or polygons or points."


@app.command()
def train(
    cube: _Cube,
    labels: Annotated[Path, typer.Option(help=_LABELS_HELP)],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model to write.")
    ],
    field: _Field = None,
    name: Annotated[
        list[str] | None, typer.Option(metavar="CODE=NAME", help="Name a class, as 3=water.")
    ] = None,
    network: Annotated[str, typer.Option(help="pixel or unet-m.")] = "pixel",
    method: Annotated[
        str, typer.Option(help="deep, k-fold, batch, dropout, spatial-dropout or plain.")
    ] = "deep",
    members: Annotated[
        int | None, typer.Option(min=1, help="Default: 4, or 10 dropout passes.")
    ] = None,
    student: Annotated[
        bool, typer.Option(help="Teach one network what the ensemble knows.")
    ] = True,
    steps: Annotated[int | None, typer.Option(min=1, help="For each network.")] = None,
    distil: options.Distil = None,
    bad_bands: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="Further bands to leave out, as 1,104-108."),
    ] = None,
    nodata: _NoData = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same model.")] = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a model on a cube and a few labels. Run it again to go on after a stop."""
    bands = [
        band for own in options.numbers("--bad-bands", bad_bands or (), _range) for band in own
    ]
    with progress_bars() as progress:
        result = spectral.train(
            cube,
            labels,
            output,
            field=field,
            names=dict(map(_named, name or ())),
            network=network,
            method=method,
            members=members,
            student=student,
            steps=steps,
            distil=distil,
            bad_bands=bands,
            nodata=nodata,
            seed=seed,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    show(result, _trained(result), as_json)


@app.command()
def predict(
    cube: _Cube,
    model: Annotated[Path, typer.Option(help="A model from `spectral train`.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT.tif", help="The GeoTIFF to write.")
    ],
    mask: Annotated[
        Path | None,
        typer.Option(metavar="MASK.tif", help="Also write where not to trust this sensor."),
    ] = None,
    report: Annotated[
        bool, typer.Option("--report", help="Also write a page, as OUT.html.")
    ] = False,
    nodata: _NoData = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Give each pixel a class, a confidence, and aleatoric and epistemic uncertainty."""
    with progress_bars() as progress:
        result = spectral.predict(
            cube,
            model,
            output,
            mask=mask,
            report=report,
            nodata=nodata,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    show(result, _predicted(result), as_json)


@app.command()
def evaluate(
    predicted: Annotated[Path, typer.Argument(help="An output of `spectral predict`.")],
    reference: Annotated[Path, typer.Argument(help=_LABELS_HELP)],
    field: _Field = None,
    report: Annotated[Path | None, typer.Option(metavar="PAGE.html", help="Write a page.")] = None,
    cube: Annotated[
        Path | None, typer.Option(help="The cube, for the page's false colour.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Score a prediction and its confidence, against labels that training did not see."""
    result = spectral.evaluate(
        predicted, reference, field=field, report=report, cube=cube, overwrite=overwrite
    )
    show(result, _evaluated(result), as_json)


def _range(text: str) -> range:
    first, last = map(int, text.split("-") if "-" in text else (text, text))
    if not first <= last < 10_000:
        raise ValueError(text)
    return range(first, last + 1)


def _named(text: str) -> tuple[int, str]:
    code, _, name = map(str.strip, text.partition("="))
    if not code.isdecimal() or not name:
        raise InputError(f"--name takes a code and a name, as 3=water, not {text!r}")
    return int(code), name


def _trained(result: SpectralTraining) -> Iterator[str]:
    yield (
        f"Trained on {sum(result.pixels.values()):,} labelled pixels of {len(result.classes)} "
        f"classes and {result.bands} bands, {'with' if result.smooth else 'without'} smoothing."
    )
    if held := result.held_out:
        yield f"Held-out blocks: {held.accuracy:.1%} of {held.pixels:,} pixels, ECE {held.ece:.3f}."
    yield f"Wrote {result.model}"


def _predicted(result: SpectralPrediction) -> Iterator[str]:
    yield f"Classified {result.pixels - result.no_data:,} pixels; {result.no_data:,} have no data."
    if result.no_data < result.pixels:
        yield (
            f"The model expects {result.expected_error:.1%} to be wrong. "
            f"{result.untrusted:.0%} lie in regions unlike its labelled pixels."
        )
    yield from written(result.output, result.mask, report=result.report)


def _evaluated(result: SpectralEvaluation) -> Iterator[str]:
    yield (
        f"Accuracy {result.accuracy:.1%} and mean IoU {figure(result.miou)}, "
        f"on {result.pixels:,} pixels."
    )
    yield (
        f"Mean confidence {result.mean_confidence:.1%}, ECE {result.ece:.3f}, "
        f"Brier {result.brier:.3f}, error AUROC {figure(result.auroc)}."
    )
    rows = [
        [c.name, f"{c.pixels:,}", *map(figure, (c.iou, c.precision, c.recall))]
        for c in result.classes
    ]
    yield from ["", *table([["Class", "Pixels", "IoU", "Precision", "Recall"], *rows])]
    yield from written(report=result.report)
