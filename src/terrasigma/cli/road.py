from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import terrasigma.road as road
from terrasigma.cli import options
from terrasigma.cli.console import fail, progress_bars, show, table, written
from terrasigma.cli.help import App, Group
from terrasigma.errors import InputError
from terrasigma.report.wording import count

if TYPE_CHECKING:
    from terrasigma.road.evaluation import RoadEvaluation
    from terrasigma.road.objects import Measure
    from terrasigma.road.results import RoadResult


class _MeasureByDefault(Group):
    """`road PHOTO` is short for `road measure PHOTO`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(
            ctx, args if args[:1] and args[0] in self.commands else ["measure", *args]
        )


app = App("Measure objects in road photos, with error bars.", cls=_MeasureByDefault)

_Steps = Annotated[
    float | None,
    typer.Option(help="A map's units in a metre. Default: 256 for whole numbers, 1 for floats."),
]


@app.command(
    epilog="`terrasigma road evaluate PREDICTED REFERENCE` scores the result against lidar."
)
def measure(
    images: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGE...", help="Photos or folders. Run it again to resume."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ],
    camera: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="JSON, KITTI, OpenCV or ROS calibration, or a folder of them. "
            "Default: camera.json beside the photo, or else its EXIF.",
        ),
    ] = None,
    camera_height: Annotated[
        float | None, typer.Option(metavar="METRES", help="Above the road.")
    ] = None,
    camera_size: Annotated[
        str | None,
        typer.Option(metavar="WxH", help="The size that was calibrated, if the file lacks it."),
    ] = None,
    pitch: Annotated[
        float | None,
        typer.Option(metavar="DEGREES", help="How far the camera looks down. Default: 0."),
    ] = None,
    rectified: Annotated[
        bool, typer.Option("--rectified", help="The photos are undistorted already.")
    ] = False,
    model: Annotated[
        list[str] | None,
        typer.Option(
            help="zoedepth (the default), metric3d, or a hub name, folder or ONNX file. "
            "Repeat it to combine."
        ),
    ] = None,
    depth: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="MAP", help="A ready depth map, or a folder of them. Repeat it to combine."
        ),
    ] = None,
    depth_kind: Annotated[
        str, typer.Option(help="network, for maps made without the focal length; or metric.")
    ] = "network",
    depth_scale: _Steps = None,
    min_range: Annotated[float, typer.Option(metavar="METRES", help="Trim nearer points.")] = 1.0,
    max_range: Annotated[float, typer.Option(metavar="METRES", help="Trim farther points.")] = 40.0,
    method: Annotated[
        str, typer.Option(help="How to classify: network, or clusters of shape alone.")
    ] = "network",
    pose: Annotated[
        str | None,
        typer.Option(
            metavar="X,Y,HEADING[,Z]",
            help="The camera's place and its degrees from true north, or a CSV file of them. "
            "Default: EXIF.",
        ),
    ] = None,
    pose_sigma: Annotated[
        str | None,
        typer.Option(metavar="METRES,DEGREES", help="The standard errors of one --pose."),
    ] = None,
    crs: Annotated[
        str | None, typer.Option(help="Of the pose and the GeoPackage. Default: EPSG:4326.")
    ] = None,
    device: options.Device = "auto",
    exact: Annotated[
        bool, typer.Option("--exact", help="Run ZoeDepth in 32 bits, which is slower.")
    ] = False,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Turn road photos into depth, a cloud and objects, all in metres and with intervals."""
    with progress_bars() as progress:
        result = road.measure(
            images,
            output,
            camera=camera,
            camera_height=camera_height,
            camera_size=_size(camera_size) if camera_size else None,
            pitch=pitch,
            rectified=rectified,
            models=model or (),
            depth=depth or (),
            depth_kind=depth_kind,
            depth_scale=depth_scale,
            reach=(min_range, max_range),
            method=method,
            pose=_pose(pose, pose_sigma),
            crs=crs,
            device=device,
            exact=exact,
            overwrite=overwrite,
            progress=progress,
        )
    show(result, _measured(result), as_json)
    if result.failures:
        more = f" (and {len(result.failures) - 1:,} more)" * (len(result.failures) > 1)
        fail(f"the other photos are done, but {result.failures[0]}{more}")


@app.command()
def evaluate(
    predicted: Annotated[
        Path, typer.Argument(help="A folder that `road` wrote, or its depth.tif.")
    ],
    reference: Annotated[
        Path, typer.Argument(help="Lidar depth at the photo's size, or a folder of such maps.")
    ],
    max_depth: Annotated[
        float, typer.Option(metavar="METRES", help="Leave out farther returns.")
    ] = 80.0,
    depth_scale: _Steps = None,
    as_json: options.Json = False,
) -> None:
    """Score depths and their intervals against lidar."""
    with progress_bars() as progress:
        result = road.evaluate(
            predicted, reference, farthest=max_depth, depth_scale=depth_scale, progress=progress
        )
    show(result, _evaluated(result), as_json)


def _size(text: str) -> tuple[int, int]:
    match options.numbers("--camera-size", [text.lower().replace("x", ",")], int):
        case [width, height]:
            return width, height
    raise InputError(f"--camera-size takes a width and a height, as 1242x375, not {text!r}")


def _pose(text: str | None, sigmas: str | None) -> Any:
    if text is None or Path(text).is_file() or "," not in text:
        if sigmas:
            raise InputError("--pose-sigma goes with one --pose; a table has sigma_m and sigma_deg")
        return text
    place, errors = (
        options.numbers("--pose", [text], float),
        options.numbers("--pose-sigma", [sigmas or ""], float),
    )
    if len(place) not in (3, 4) or len(errors) not in (0, 2):
        raise InputError(
            "--pose takes X,Y,HEADING and perhaps Z; --pose-sigma takes METRES,DEGREES"
        )
    return road.Pose(*[*place, None][:4], *errors)  # type: ignore[arg-type]


def _metres(measure: Measure) -> str:
    digits = 1 + (measure.upper < 2)
    text = f"{measure.value:.{digits}f} ({measure.lower:.{digits}f}-{measure.upper:.{digits}f})"
    return "-" if "nan" in text else text


def _measured(result: RoadResult) -> Iterator[str]:
    objects = [own for photo in result.photos for own in photo.objects]
    counts = ", ".join(count(n, kind) for kind, n in Counter(own.kind for own in objects).items())
    if len(result.photos) > 1:
        yield f"Found {counts or 'no objects'} in {len(result.photos):,} photos."
        if result.skipped:
            yield f"Skipped {result.skipped:,} that an earlier run finished."
    else:
        sigma = result.photos[0].shared_sigma
        yield f"Found {counts or 'no objects'}. The scale's standard error is {sigma:.0%}."
        rows = [
            [f"{o.id} {o.kind}", *map(_metres, (o.distance, o.height, o.width))] for o in objects
        ]
        if rows:
            yield from ["", *table([["Metres (90%)", "Distance", "Height", "Width"], *rows]), ""]
    yield from written(result.geopackage, report=result.report)


def _evaluated(result: RoadEvaluation) -> Iterator[str]:
    mean = result.mean
    yield f"AbsRel {mean.abs_rel:.3f} and RMSE {mean.rmse:.2f} m, on {mean.returns:,} returns."
    yield f"The 90% intervals cover {mean.coverage:.1%}, and score {mean.interval_score:.2f} m."
    for title, scores in (("Photo", result.photos), ("Class", result.classes)):
        rows = [
            [
                s.name,
                f"{s.returns:,}",
                f"{s.abs_rel:.3f}",
                f"{s.scale_error:+.0%}",
                f"{s.coverage:.0%}",
                f"{s.width:.0%}",
            ]
            for s in scores
        ]
        if rows:
            yield from [
                "",
                *table([[title, "Returns", "AbsRel", "Scale error", "Covered", "Width"], *rows]),
            ]
