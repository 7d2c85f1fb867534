"""Depth frames with poses: a folder of PNGs with `poses.txt`, or TUM RGB-D's layout."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from terrasigma.errors import InputError
from terrasigma.io.cameras import read_depth_camera
from terrasigma.io.las import input_errors
from terrasigma.io.trajectories import is_rigid, poses_at, read_matrices, read_rows

_NO_READING = 65_535
_MOST_SIDE = 8192
_TUM_SCALE = 5000
# As TUM publishes them, for 640 × 480. Its advice for any other sequence comes last.
_TUM_LENSES = {
    "freiburg1": (517.3, 516.5, 318.6, 255.3),
    "freiburg2": (520.9, 521.0, 325.1, 249.7),
    "freiburg3": (535.4, 539.2, 320.1, 247.6),
    "": (525.0, 525.0, 319.5, 239.5),
}
_FARTHEST_JUMP = 100.0


@dataclass(frozen=True)
class Pinhole:
    """In pixels, whose centres are whole numbers. x runs right, y down and z forward."""

    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int

    def __post_init__(self) -> None:
        is_inside = 0 < self.cx < self.width and 0 < self.cy < self.height
        # No pinhole sees more than about 160 degrees.
        if not (is_inside and self.width / 12 < min(self.fx, self.fy) <= self.fx + self.fy < 1e6):
            raise InputError(
                f"fx {self.fx:g}, fy {self.fy:g}, cx {self.cx:g} and cy {self.cy:g} do not suit "
                f"an image of {self.width} × {self.height}; give them in its pixels"
            )

    @cached_property
    def rays(self) -> NDArray[np.float64]:
        """Each pixel's point at a depth of 1, as (height, width, 3)."""
        return self._rays_at(range(self.height), range(self.width))

    @property
    def corner_rays(self) -> NDArray[np.float64]:
        return self._rays_at([0, self.height - 1], [0, self.width - 1]).reshape(4, 3)

    def rays_every(self, step: int) -> NDArray[np.float64]:
        return self._rays_at(range(0, self.height, step), range(0, self.width, step))

    def _rays_at(self, rows: Sequence[int], columns: Sequence[int]) -> NDArray[np.float64]:
        """All of a large image's would take six times the memory of its depths."""
        u, v = np.meshgrid(columns, rows)
        return np.stack([(u - self.cx) / self.fx, (v - self.cy) / self.fy, np.ones(u.shape)], -1)


@dataclass(frozen=True, eq=False)
class DepthFrames:
    """Images are read only when asked for, so a long scan costs no memory."""

    camera: Pinhole
    poses: NDArray[np.float64]
    """Camera to world, as (n, 4, 4)."""
    numbers: NDArray[np.intp]
    """Each frame's place in the recording."""
    load: Callable[[int], NDArray[np.float32]]
    """From such a place to metres along z, with 0 for no reading."""
    skipped: int = 0
    notes: tuple[str, ...] = ()
    is_stored: bool = False
    """Whether `load` reads files."""

    @classmethod
    def from_arrays(cls, depths: ArrayLike, poses: ArrayLike, camera: Pinhole) -> DepthFrames:
        """Depths are metres, as (n, height, width)."""
        images, matrices = np.asarray(depths), np.asarray(poses, np.float64)
        n = len(matrices)
        if images.shape != (n, camera.height, camera.width) or matrices.shape != (n, 4, 4):
            raise InputError(
                f"depths must be (n, {camera.height}, {camera.width}) and poses (n, 4, 4), "
                f"not {images.shape} and {matrices.shape}"
            )

        def load(number: int) -> NDArray[np.float32]:
            image = images[number].astype(np.float32, order="C")
            image[~(np.isfinite(image) & (image > 0))] = 0
            return image

        return _tracked(camera, matrices, load, list(map(str, range(n))), "the scan")

    def __len__(self) -> int:
        return len(self.numbers)

    def depth(self, index: int) -> NDArray[np.float32]:
        return self.load(int(self.numbers[index]))

    def pick(self, chosen: slice | NDArray) -> DepthFrames:
        return replace(self, poses=self.poses[chosen], numbers=self.numbers[chosen])


def is_recording(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("poses.txt", "groundtruth.txt"))


def open_frames(
    folder: Path, intrinsics: Sequence[float] | None = None, depth_scale: float | None = None
) -> DepthFrames:
    """`intrinsics` (fx, fy, cx, cy) and `depth_scale` (steps a metre) overrule `camera.json`."""
    if not is_recording(folder):
        raise InputError(
            f"{folder} is no scan: it needs depth/*.png with poses.txt and camera.json, "
            "or TUM's depth.txt and groundtruth.txt"
        )
    is_tum = not (folder / "poses.txt").is_file()
    files, poses = _tum_frames(folder) if is_tum else _numbered_frames(folder)
    height, width = _read_image(files[0]).shape
    calibration, notes = folder / "camera.json", []
    told, told_scale = read_depth_camera(calibration) if calibration.exists() else (None, None)
    if intrinsics is None and told:
        if told.width and (told.width, told.height) != (width, height):
            raise InputError(
                f"{calibration} is for images of {told.width} × {told.height}, and "
                f"{files[0].name} is {width} × {height}; give the intrinsics of these images"
            )
        intrinsics = told.fx, told.fy, told.cx, told.cy
    elif intrinsics is None and is_tum and (width, height) == (640, 480):
        sensor = next(name for name in _TUM_LENSES if name in folder.resolve().name)
        intrinsics = _TUM_LENSES[sensor]
        notes.append(f"TUM's {sensor or 'default'} intrinsics are assumed; see --intrinsics")
    if intrinsics is None or len(intrinsics) != 4:
        raise InputError(f"{folder} needs a camera.json, or --intrinsics FX,FY,CX,CY")
    if depth_scale is None:
        depth_scale = (_TUM_SCALE if is_tum else 1000) if told_scale is None else told_scale
    if not 0 < (scale := depth_scale) < np.inf:
        raise InputError(f"the depth scale of {folder} must be above 0, as 1000 for millimetres")
    if scale < 1:
        notes.append(f"the depth scale {scale:g} is read as the metres in a step")
        scale = 1 / scale

    def load(number: int) -> NDArray[np.float32]:
        steps = _read_image(files[number])
        if steps.shape != (height, width):
            raise InputError(f"{files[number]} is not {width} × {height}, as {files[0].name} is")
        return (steps * (steps != _NO_READING)).astype(np.float32) * np.float32(1 / scale)

    fx, fy, cx, cy = map(float, intrinsics)
    camera = Pinhole(fx, fy, cx, cy, width, height)
    frames = _tracked(camera, poses, load, [file.name for file in files], str(folder))
    return replace(frames, notes=(*notes, *frames.notes), is_stored=True)


def _tracked(
    camera: Pinhole, poses: NDArray, load: Callable, names: Sequence[str], scan: str
) -> DepthFrames:
    """Trackers mark a lost pose with NaN, infinity or zeros, or let it fly off."""
    is_kept = is_rigid(poses)
    if is_kept.sum() > 2:
        places = poses[is_kept, :3, 3]
        away = np.abs(places - np.median(places, axis=0)).max(axis=1)
        is_kept[is_kept] = away <= _FARTHEST_JUMP + 4 * np.quantile(away, 0.75, method="lower")
    if not is_kept.any():
        raise InputError(
            f"no frame of {scan} has a usable pose; give camera-to-world matrices, row by row"
        )
    lost = [names[k] for k in np.flatnonzero(~is_kept).tolist()]
    note = f"{len(lost):,} of {len(names):,} frames have no usable pose and are skipped: "
    notes = (note + ", ".join(lost[:5]) + ", …" * (len(lost) > 5),) if lost else ()
    return DepthFrames(camera, poses[is_kept], np.flatnonzero(is_kept), load, len(lost), notes)


def _numbered_frames(folder: Path) -> tuple[list[Path], NDArray]:
    def in_counting_order(file: Path) -> list[str]:
        return [part.zfill(20) for part in re.split(r"(\d+)", file.stem)]

    images = (folder / "depth").glob("[!.]*.png", case_sensitive=False)
    files, poses = sorted(images, key=in_counting_order), read_matrices(folder / "poses.txt")
    if len(files) != len(poses) or not files:
        raise InputError(
            f"{folder} has {len(files):,} PNG images in depth/ and {len(poses):,} poses in "
            "poses.txt; give one pose for each image, with nan for one that is lost"
        )
    return files, poses


def _tum_frames(folder: Path) -> tuple[list[Path], NDArray]:
    listing = folder / "depth.txt"
    rows = read_rows(listing, 2, "a time and a file name", n_numbers=1)
    if not rows:
        raise InputError(f"{listing} lists no images")
    files = [folder / name.replace("\\", "/") for _, name in rows]
    poses = poses_at(track := folder / "groundtruth.txt", np.array([float(t) for t, _ in rows]))
    if np.isnan(poses).all():
        raise InputError(
            f"{track} has no pose at any time in {listing.name}; check that both give seconds "
            "on one clock, and that quaternions have a length of 1"
        )
    return files, poses


def _read_image(path: Path) -> NDArray[np.uint16]:
    with input_errors(path), path.open("rb") as file:
        try:
            image = Image.open(file, formats=["PNG"])
            if not image.mode.startswith("I") or max(image.size) > _MOST_SIDE:
                raise InputError(
                    f"{path} is no depth image; give one 16-bit channel, "
                    f"at most {_MOST_SIDE:,} pixels a side"
                )
            return np.asarray(image).astype(np.uint16, copy=False)
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"{path} is damaged, or is no PNG image; export it again") from error
