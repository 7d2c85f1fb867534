"""Match each photo with its calibration, depth maps and pose, before any slow work."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PureWindowsPath

from terrasigma.errors import InputError
from terrasigma.io import cameras, photos
from terrasigma.io.cameras import Camera
from terrasigma.io.decoding import folded
from terrasigma.io.poses import Pose
from terrasigma.road.lens import Lens, fit_lens


@dataclass(frozen=True)
class Job:
    name: str
    image: Path
    lens: Lens
    maps: tuple[Path, ...]
    exif_pose: Pose | None
    inputs: tuple[Path, ...]


@dataclass(frozen=True)
class CameraOptions:
    source: Camera | Path | None
    rectified: bool
    size: tuple[int, int] | None
    height: float | None
    pitch: float | None


class Matcher:
    def __init__(
        self, options: CameraOptions, depths: Sequence[Path], images: Mapping[str, Path]
    ) -> None:
        self._options, self._depths = options, depths
        self._read, n_photos = cache(cameras.read_camera), len(images)
        self._uses = Counter(folded(own) for pair in images.items() for own in _names(*pair))
        for depth in depths:
            if not depth.exists():
                raise InputError(f"depth map {depth} does not exist")
            if n_photos > 1 and not depth.is_dir():
                raise InputError(
                    f"{depth} is one depth map for {n_photos} photos; "
                    "give a folder of maps named as they are"
                )
        if isinstance(options.source, Path) and not options.source.is_dir():
            self._read(options.source, rectified=options.rectified)

    def job(self, name: str, image: Path) -> Job:
        header, options = photos.read_header(image), self._options
        camera, file = self._camera(name, image, header)
        if options.size and camera.width and options.size != (camera.width, camera.height):
            raise InputError(
                f"{camera.source} is for {camera.width} × {camera.height} already; "
                "leave out --camera-size"
            )
        if options.size:
            camera = replace(camera, width=options.size[0], height=options.size[1])
        if options.height is not None:
            camera = replace(camera, height_m=options.height)
        if options.pitch is not None:
            camera = replace(camera, pitch_deg=options.pitch)
        lens = fit_lens(camera, header.shape, header.orientation, str(image))
        maps = tuple(self._map(depth, name, image) for depth in self._depths)
        return Job(name, image, lens, maps, header.pose, (image, *maps, *([file] if file else [])))

    def _camera(
        self, name: str, image: Path, header: photos.PhotoHeader
    ) -> tuple[Camera, Path | None]:
        source = self._options.source
        if isinstance(source, Camera):
            return source, None
        if source is None:
            file = photos.companion(image.parent, ["camera"], cameras.SUFFIXES)
            if file is None and header.camera:
                return header.camera, None
            if file is None:
                raise InputError(
                    f"{image} has no focal length in its EXIF, and no camera.json beside it; "
                    "give --camera"
                )
        elif source.is_dir():
            file = photos.companion(
                source, [*_names(name, image), f"{name}/camera", "camera"], cameras.SUFFIXES
            )
            if file is None:
                raise InputError(f"{source} holds no calibration called {name}, for {image}")
        else:
            file = source
        return self._read(file, rectified=self._options.rectified), file

    def _map(self, source: Path, name: str, image: Path) -> Path:
        if not source.is_dir():
            return source
        # A name that two photos answer to is neither's.
        others = [own for own in _names(name, image)[1:] if self._uses[folded(own)] == 1]
        tries = (
            photos.companion(source, [own], [suffix])
            for own in (name, f"{name}_depth", *others)
            for suffix in photos.DEPTH_SUFFIXES
        )
        # A PNG photo may lie in the same folder, under the same name.
        if found := next((path for path in tries if path and not path.samefile(image)), None):
            return found
        raise InputError(f"{source} holds no depth map called {name}, for {image}")


def _names(name: str, image: Path) -> list[str]:
    """What a photo's other files may be called, the likeliest first."""
    folder = image.absolute().parent.name or name
    return [*dict.fromkeys([name, f"{folder}/{image.stem}", image.stem, folder])]


def match_poses(table: Mapping[str, Pose], jobs: Sequence[Job]) -> dict[str, Pose]:
    """A row may give a photo's name, its file's name or its path."""
    by_name: dict[str, list[Pose]] = {}
    for text, pose in table.items():
        path = PureWindowsPath(text)
        for key in {text, path.name, f"{path.parent.name}/{path.name}"}:
            by_name.setdefault(folded(key), []).append(pose)
    found, uses = {}, Counter(folded(job.image.name) for job in jobs)
    for job in jobs:
        keys = [f"{job.image.absolute().parent.name}/{job.image.name}", job.name]
        keys += [job.image.name] * (uses[folded(job.image.name)] == 1)
        if poses := next(
            (own for key in keys if len(own := by_name.get(folded(key), [])) == 1), None
        ):
            found[job.name] = poses[0]
    return found
