from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import terrasigma.scan as scan
from terrasigma.cli import options
from terrasigma.cli.console import figure, progress_bars, show, table, written
from terrasigma.cli.help import App
from terrasigma.report.wording import count

if TYPE_CHECKING:
    from terrasigma.scan.completion import Completion
    from terrasigma.scan.evaluation import ScanEvaluation
    from terrasigma.scan.fusing import Fusion
    from terrasigma.scan.sources import Reading
    from terrasigma.scan.training import ScanTraining

app = App("Fuse and complete partial 3D scans, with uncertainty.")

_FRAMES_HELP = "A folder of depth frames with poses."
_Scan = Annotated[
    Path, typer.Argument(metavar="SCAN", help=f"{_FRAMES_HELP[:-1]}, a cloud, a .tsdf or an .sdf.")
]
_Voxel = Annotated[
    float | None, typer.Option(help="In metres. Default: 0.04, or that of a .tsdf or an .sdf.")
]
_Up = Annotated[
    str, typer.Option(metavar="AXIS", help="Such as z, -y or 0,-0.9,-0.4; auto finds it.")
]
_Every = Annotated[int, typer.Option(min=1, metavar="N", help="Use only every Nth frame.")]
_MaxDepth = Annotated[float, typer.Option(help="Readings beyond this many metres give no surface.")]
_Intrinsics = Annotated[
    str | None, typer.Option(metavar="FX,FY,CX,CY", help="In pixels. Default: camera.json.")
]
_DepthScale = Annotated[
    float | None, typer.Option(help="Steps in a metre. Default: camera.json, 1000, or TUM's 5000.")
]
_Viewpoints = Annotated[
    list[str] | None,
    typer.Option(metavar="X,Y,Z", help="Where a cloud's scanner stood. Repeat it for each place."),
]
_Model = Annotated[str, typer.Option(help="A model from `scan train`.")]
_MaxSigma = Annotated[
    float | None,
    typer.Option(help="Invent no surface that is less sure, in metres. Default: the model's own."),
]
_MAX_DEPTH = 5.0


@app.command()
def fuse(
    source: _Scan,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="A .tsdf, an .sdf or a .ply mesh.")
    ],
    voxel: _Voxel = None,
    up: _Up = "auto",
    every: _Every = 1,
    max_depth: _MaxDepth = _MAX_DEPTH,
    intrinsics: _Intrinsics = None,
    depth_scale: _DepthScale = None,
    viewpoint: _Viewpoints = None,
    units: options.Units = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Fuse depth frames or a cloud into a sparse TSDF that knows which space was seen."""
    reading = _reading(voxel, up, every, max_depth, intrinsics, depth_scale, viewpoint, units)
    with progress_bars() as progress:
        result = scan.fuse(source, output, reading=reading, overwrite=overwrite, progress=progress)
    show(result, _fused(result), as_json)


@app.command()
def complete(
    source: _Scan,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for the results.")
    ],
    model: _Model = "builtin",
    max_sigma: _MaxSigma = None,
    voxel: _Voxel = None,
    up: _Up = "auto",
    every: _Every = 1,
    max_depth: _MaxDepth = _MAX_DEPTH,
    intrinsics: _Intrinsics = None,
    depth_scale: _DepthScale = None,
    viewpoint: _Viewpoints = None,
    units: options.Units = None,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Fill in what a scan missed, give each surface a sigma, and say where to scan next."""
    reading = _reading(voxel, up, every, max_depth, intrinsics, depth_scale, viewpoint, units)
    with progress_bars() as progress:
        result = scan.complete(
            source,
            output,
            model=model,
            max_sigma=max_sigma,
            reading=reading,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    show(result, _completed(result), as_json)


@app.command()
def train(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="MODEL", help="The model to write.")
    ],
    sources: Annotated[
        list[Path] | None,
        typer.Argument(metavar="SCAN...", help="Folders of depth frames, one for each room."),
    ] = None,
    hold_out: Annotated[
        list[Path] | None,
        typer.Option(metavar="SCAN", help="A room to calibrate sigma on. Repeat it for more."),
    ] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="Go on from builtin, or a file.")
    ] = None,
    simulated: Annotated[int, typer.Option(min=0, help="Simulated rooms to add.")] = 100,
    members: Annotated[
        int | None, typer.Option(min=2, help="And so folds. Default: 5, or as in --from.")
    ] = None,
    steps: Annotated[int, typer.Option(min=1, help="For each member.")] = 250,
    shared_steps: Annotated[
        int, typer.Option(min=0, help="Without --from: steps on other simulated rooms, first.")
    ] = 3000,
    batch: Annotated[
        int | None, typer.Option(min=1, help="Chunks a step. Default: 1, or 16 on a GPU.")
    ] = None,
    distil: options.Distil = None,
    voxel: _Voxel = None,
    up: _Up = "auto",
    every: _Every = 1,
    max_depth: _MaxDepth = _MAX_DEPTH,
    intrinsics: _Intrinsics = None,
    depth_scale: _DepthScale = None,
    seed: Annotated[int, typer.Option(min=0, help="On a CPU, it gives the same model.")] = 0,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train an ensemble, with no labels, by removing frames. Run it again to go on after a stop."""
    with progress_bars() as progress:
        result = scan.train(
            sources or [],
            output,
            hold_out=hold_out or [],
            start_from=start_from,
            simulated=simulated,
            members=members,
            steps=steps,
            shared_steps=shared_steps,
            batch=batch,
            distil=distil,
            reading=_reading(voxel, up, every, max_depth, intrinsics, depth_scale),
            seed=seed,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    show(result, _trained(result), as_json)


@app.command()
def evaluate(
    source: Annotated[Path, typer.Argument(metavar="SCAN", help=_FRAMES_HELP)],
    every: Annotated[int, typer.Option(min=2, metavar="N", help="Give every Nth frame.")] = 20,
    model: _Model = "builtin",
    max_sigma: _MaxSigma = None,
    up: _Up = "auto",
    max_depth: _MaxDepth = _MAX_DEPTH,
    intrinsics: _Intrinsics = None,
    depth_scale: _DepthScale = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Complete a few frames of a scan, and score the surface and its sigma against all of them."""
    reading = _reading(None, up, every, max_depth, intrinsics, depth_scale)
    with progress_bars() as progress:
        result = scan.evaluate(
            source,
            model=model,
            max_sigma=max_sigma,
            reading=reading,
            device=device,
            progress=progress,
        )
    show(result, _evaluated(result), as_json)


def _reading(
    voxel: float | None,
    up: str,
    every: int,
    max_depth: float,
    intrinsics: str | None,
    depth_scale: float | None,
    viewpoints: list[str] | None = None,
    units: str | None = None,
) -> Reading:
    lens = None if intrinsics is None else options.numbers("--intrinsics", [intrinsics], float)
    places = [options.numbers("--viewpoint", [text], float) for text in viewpoints or ()]
    return scan.Reading(voxel, up, every, max_depth, lens, depth_scale, places, units)


def _place(xyz: tuple[float, ...]) -> str:
    return ", ".join(f"{value:z.2f}" for value in xyz)


def _fused(result: Fusion) -> Iterator[str]:
    frames = count(result.frames, "frame") if result.frames else "the scan"
    yield (
        f"Fused {frames} at {result.voxel:g} m, with up at {_place(result.up)}; "
        f"{result.free_volume:,.1f} m³ are known to be empty."
    )
    yield f"Wrote {result.output}"


def _completed(result: Completion) -> Iterator[str]:
    yield (
        f"Measured {result.measured_area:,.1f} m² and invented {result.invented_area:,.1f} m²"
        + f", with a median sigma of {result.median_sigma:.3f} m" * bool(result.invented_points)
        + f". Left out {result.left_out_area:,.1f} m² with a sigma over {result.max_sigma:.3f} m."
    )
    for view in result.next_views[:1]:
        yield f"Scan next from {_place(view.stand)}, toward {_place(view.look_at)}."
    yield from written(result.mesh, result.cloud, result.mean, result.std, report=result.report)


def _trained(result: ScanTraining) -> Iterator[str]:
    yield (
        f"Trained {result.members} members on {result.chunks:,} of {result.all_chunks:,} chunks, "
        f"from {len(result.scans):,} real and {result.simulated:,} simulated rooms."
    )
    yield f"Wrote {result.model}"


def _evaluated(result: ScanEvaluation) -> Iterator[str]:
    scores = result.scores
    yield f"Given {result.given:,} of {result.frames:,} frames, it added {scores.added:,} points."
    yield from table(
        [
            ["Missing surface that is recovered", figure(scores.recall)],
            [f"Added points that are right, of {scores.judged:,} judged", figure(scores.precision)],
            ["The same, over 6 cm from the given surface", figure(scores.far_precision)],
            ["Spearman of sigma and error", figure(scores.spearman)],
            ["Coverage of 90% intervals", figure(scores.coverage)],
            ["Interval score (m)", figure(scores.interval_score)],
            ["The same, for the best constant width", figure(scores.constant_interval_score)],
            ["l1 in unobserved space (voxels)", figure(result.l1.unobserved)],
            ["The same, with nothing added", figure(result.l1_given.unobserved)],
        ]
    )
