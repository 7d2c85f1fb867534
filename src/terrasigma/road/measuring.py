"""`road`: photos in; depth with intervals, a cloud, objects and a report out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from terrasigma import __version__
from terrasigma.errors import InputError
from terrasigma.io import photos
from terrasigma.io.cameras import Camera
from terrasigma.io.locations import identity
from terrasigma.io.outputs import check_output, check_replaceable, make_folder, whole_folder
from terrasigma.io.poses import Pose, read_poses
from terrasigma.progress import Progress, silent
from terrasigma.report.notes import merged_notes
from terrasigma.report.road import render_index
from terrasigma.road import classes, files, receipts
from terrasigma.road.analysis import Analysis, analyse, check_options
from terrasigma.road.cloud import DEFAULT_RANGE
from terrasigma.road.depths import RawDepth
from terrasigma.road.inputs import CameraOptions, Job, Matcher, match_poses
from terrasigma.road.models import DepthModel, load_model
from terrasigma.road.results import PhotoResult, RoadResult, SourceScale
from terrasigma.road.twin import Earth, write_twin

type Paths = str | Path | Iterable[str | Path]

MOST_PHOTOS = 10_000
DEPTH_KINDS = ("network", "metric")
# More than any of the networks takes in.
_ENOUGH_PIXELS = 700_000
# Rounding changes a map's shape less than this; the usual crop of KITTI changes it more.
_STRETCH = 1.03
_OTHER_SOURCE = "the intervals were calibrated on ZoeDepth; check them with `road evaluate`"


def measure(
    images: Paths,
    output: str | Path,
    *,
    camera: Camera | str | Path | None = None,
    camera_height: float | None = None,
    camera_size: tuple[int, int] | None = None,
    pitch: float | None = None,
    rectified: bool = False,
    models: str | Sequence[str | DepthModel] = (),
    depth: Paths = (),
    depth_kind: str = "network",
    depth_scale: float | None = None,
    reach: tuple[float, float] = DEFAULT_RANGE,
    method: str = "network",
    pose: Pose | Mapping[str, Pose] | str | Path | None = None,
    crs: object = None,
    device: str = "auto",
    exact: bool = False,
    overwrite: bool = False,
    progress: Progress = silent,
) -> RoadResult:
    """Write one photo's files into `output`, or several photos' into a folder each.

    With neither `models` nor `depth`, ZoeDepth runs. Of several photos, one that cannot be used is
    left out and named in `failures`, and one that an earlier run finished is skipped.
    """
    output, sources, maps = Path(output), _listed(images), _listed(depth)
    check_options(reach, method)
    if depth_kind not in DEPTH_KINDS:
        raise InputError(f"--depth-kind is {' or '.join(DEPTH_KINDS)}, not {depth_kind}")
    if depth_scale is not None and not 0 < depth_scale < np.inf:
        raise InputError(f"--depth-scale must be above 0, not {depth_scale:g}")
    found = photos.find_photos(sources, output)
    if not 0 < len(found) <= MOST_PHOTOS:
        raise InputError(f"one run takes 1 to {MOST_PHOTOS:,} photos, not {len(found):,}")
    is_single, failures = len(found) == 1, []

    def attempt[Result](work: Callable[..., Result], *arguments: object) -> list[Result]:
        try:
            return [work(*arguments)]
        except InputError as error:
            failures.append(str(error))
            if len(failures) == len(found):
                raise
            return []

    if isinstance(pose, Pose) and not is_single:
        raise InputError(f"--pose is one pose for {len(found)} photos; give a CSV file of poses")
    source = Path(camera) if isinstance(camera, str) else camera
    matcher = Matcher(
        CameraOptions(source, rectified, camera_size, camera_height, pitch), maps, found
    )
    jobs = [job for pair in found.items() for job in attempt(matcher.job, *pair)]
    earth, poses, notes = _placed(pose, crs, jobs)
    folders = {job.name: output if is_single else output / job.name for job in jobs}
    inputs = [path for job in jobs for path in job.inputs]
    inputs += [Path(pose)] if isinstance(pose, str | Path) else []
    chosen = [models] if isinstance(models, str) else models or ([] if maps else ["zoedepth"])
    settings = [
        *map(receipts.model_stamp, chosen),
        exact,
        maps,
        depth_kind,
        depth_scale,
        reach,
        method,
    ]
    keys = {} if is_single else {job.name: receipts.key_of(job, settings) for job in jobs}
    finished, ours = _earlier_run(output, [job for job in jobs if job.name in keys], keys)
    _check_outputs(output, folders.values(), inputs, overwrite, ours)

    stale, n_skipped = [job for job in jobs if job.name not in finished], len(finished)
    wanted = chosen if stale else []
    networks = [load_model(own, device, exact) if isinstance(own, str) else own for own in wanted]
    work = _Work(networks, maps, depth_kind == "metric", depth_scale, reach, method, folders, keys)
    for count, job in enumerate(stale):
        progress("Measuring", count, len(stale))
        finished |= {result.name: result for result in attempt(work.photo, job)}
    progress("Measuring", len(stale), len(stale))

    done = [finished[job.name] for job in jobs if job.name in finished]
    twin = output / files.TWIN if earth else None
    result = RoadResult(
        output,
        output / files.REPORT,
        twin,
        tuple(done),
        tuple(failures),
        (*notes, *merged_notes({photo.name: photo.notes for photo in done})),
        n_skipped,
    )
    with whole_folder(output, last=files.REPORT) as draft:
        if earth:
            write_twin(draft / files.TWIN, done, poses, earth)
        if not is_single:
            files.write_objects(draft / files.OBJECTS, done)
            (draft / files.REPORT).write_text(
                render_index(result, classes.NAMES, __version__), "utf-8", "replace"
            )
            receipts.sign(draft)
    if not earth:
        # An earlier run's would no longer agree with the other files.
        (output / files.TWIN).unlink(missing_ok=True)
    return result


@dataclass(frozen=True)
class _Work:
    networks: Sequence[DepthModel]
    sources: Sequence[Path]
    is_metric: bool
    steps: float | None
    reach: tuple[float, float]
    method: str
    folders: Mapping[str, Path]
    keys: Mapping[str, str]
    """For receipts. A photo that is alone gets none."""

    def photo(self, job: Job) -> PhotoResult:
        photo, folder = photos.read_photo(job.image, _ENOUGH_PIXELS), self.folders[job.name]
        raws = [
            RawDepth(photos.read_depth(path, self.steps), source.absolute().name, self.is_metric)
            for source, path in zip(self.sources, job.maps, strict=True)
        ]
        doubts = tuple(
            f"{raw.name} is {raw.values.shape[1]} × {len(raw.values)}, and was stretched to the "
            "photo's shape; if it is a crop, pad it with zeros instead"
            for raw in raws
            if not 1 / _STRETCH < np.divide(*np.divide(raw.values.shape, job.lens.shape)) < _STRETCH
        )
        focal = job.lens.focal * photo.width / job.lens.shape[1]
        raws += [
            RawDepth(own(photo, focal), own.name, own.knows_focal_length) for own in self.networks
        ]
        doubts += (_OTHER_SOURCE,) * any(raw.knows_focal_length for raw in raws)
        if len({raw.name for raw in raws}) < len(raws):
            raws = [replace(raw, name=f"{raw.name} {k}") for k, raw in enumerate(raws, 1)]
        try:
            found = analyse(photo, job.lens, raws, reach=self.reach, method=self.method)
        except InputError as error:
            raise InputError(f"{job.image}: {error}") from error
        result = _summary(job, folder, replace(found, notes=found.notes + doubts))
        make_folder(folder)
        with whole_folder(folder, last=files.REPORT) as draft:
            files.write_photo(draft, result, found, photo)
            if job.name in self.keys:
                receipts.sign(draft, self.keys[job.name], result)
        return result


def _summary(job: Job, folder: Path, found: Analysis) -> PhotoResult:
    is_land, cloud, depth = found.labels != classes.SKY, found.cloud, found.depth
    left = [
        is_land.size,
        *(
            int((is_land & own).sum())
            for own in (True, cloud.in_range, cloud.is_solid, cloud.is_kept)
        ),
    ]
    removed = dict(
        zip(("sky", "out of range", "streaks", "isolated"), (-np.diff(left)).tolist(), strict=True)
    )
    scales = tuple(
        SourceScale(m.name, m.scale.factor, m.scale.stretch, m.scale.road_share)
        for m in depth.members
    )
    return PhotoResult(
        job.name,
        job.image,
        folder,
        field_of_view=job.lens.field_of_view,
        camera_height=depth.road.height,
        given_height=job.lens.camera.height_m,
        scales=scales,
        shared_sigma=depth.shared_sigma,
        points=left[-1],
        removed=removed,
        objects=found.objects,
        distributions=found.distributions,
        notes=found.notes,
    )


def _listed(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else [*map(Path, paths)]


def _placed(
    pose: Pose | Mapping[str, Pose] | str | Path | None, crs: object, jobs: Sequence[Job]
) -> tuple[Earth | None, dict[str, Pose], list[str]]:
    if isinstance(pose, Pose):
        poses = {jobs[0].name: pose}
    elif pose is not None:
        poses = match_poses(pose if isinstance(pose, Mapping) else read_poses(Path(pose)), jobs)
        if not poses:
            raise InputError(f"the poses name none of the photos, such as {jobs[0].image.name}")
    else:
        poses = {job.name: job.exif_pose for job in jobs if job.exif_pose}
        if crs and not poses:
            raise InputError("--crs needs --pose, or photos with a GPS position and true heading")
    if not poses:
        return None, {}, []
    earth = Earth(crs or "EPSG:4326")
    notes, in_degrees = [], pose is None
    if not in_degrees and (in_degrees := all(map(earth.is_in_degrees, poses.values()))):
        notes.append(f"the poses are read as longitude and latitude, and put in {earth.crs.name}")
    for name, own in poses.items():
        if in_degrees:
            x, y = earth.from_degrees(own.x, own.y)
            poses[name] = replace(own, x=x, y=y)
        earth.degrees(poses[name], name)
    if missing := [job.name for job in jobs if job.name not in poses]:
        notes.append(
            f"{files.TWIN} leaves out {len(missing):,} without a pose, such as {missing[0]}"
        )
    if any(own.sigma_m is None or own.sigma_deg is None for own in poses.values()):
        notes.append("a pose with no sigma_m or sigma_deg is taken as exact")
    return earth, poses, notes


def _earlier_run(
    output: Path, jobs: Sequence[Job], keys: Mapping[str, str]
) -> tuple[dict[str, PhotoResult], set[Path]]:
    """The photos that are up to date, and the files that were made from any of these photos."""
    finished, ours = {}, set[Path]()
    for job in jobs:
        receipt = receipts.Receipt.of(folder := output / job.name, job.image)
        ours |= receipt.untouched(folder)
        if result := receipt.finished(keys[job.name], job.image, folder):
            finished[job.name] = result
    return finished, ours and ours | receipts.Receipt.of(output).untouched(output)


def _check_outputs(
    output: Path, folders: Iterable[Path], inputs: Sequence[Path], overwrite: bool, ours: set[Path]
) -> None:
    make_folder(output)
    names = files.TWIN, files.OBJECTS, files.REPORT
    paths = {folder / name for folder in folders for name in files.OF_A_PHOTO}
    identities = set(map(identity, inputs))
    for path in sorted(paths | {output / name for name in names}):
        if path.exists():
            check_replaceable(path, identities, overwrite or path in ours)
    check_output(output / files.REPORT, overwrite=True)
