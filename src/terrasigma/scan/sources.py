"""Anything that can be scanned, as a volume: frames, a point cloud, or a file of distances."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.depth_frames import DepthFrames, open_frames
from terrasigma.io.depth_frames import Pinhole as Pinhole
from terrasigma.progress import Progress, silent
from terrasigma.scan.blocks import Grid
from terrasigma.scan.fusion import fuse_frames
from terrasigma.scan.upright import Up, axes_of_frames, axes_of_surface, check_convention, parse_up
from terrasigma.scan.volume import (
    USUAL_MAX_DEPTH,
    USUAL_VOXEL,
    WITHOUT_FRAMES,
    Reference,
    Volume,
    check_voxel,
)
from terrasigma.scan.volume_files import load_sdf, load_tsdf

type Source = str | Path | DepthFrames | NDArray
"""A folder of frames, a cloud, a `.tsdf` or an `.sdf`; frames in memory; or points in metres, as
(n, 3) or with normals as (n, 6)."""

_MOST_VOXELS_DEEP = 1000
_LEAST_POINTS = 20
_BLIND = "nothing says where the scanner stood, so free space is not known; see --viewpoint"
_COMPLETED = "this scan was completed before, so only its measured surface is used"
_NO_FREE_SPACE = "an .sdf file does not say which space was seen empty, beyond its truncation"


@dataclass(frozen=True)
class Reading:
    """How to read a scan."""

    voxel: float | None = None
    """Metres. By default 0.04, or that of a `.tsdf` or an `.sdf`."""
    up: Up = None
    """An axis such as "-y", or a vector. By default it is found."""
    every: int = 1
    """Use only every so many frames."""
    max_depth: float = USUAL_MAX_DEPTH
    intrinsics: Sequence[float] | None = None
    """fx, fy, cx and cy, in place of `camera.json`."""
    depth_scale: float | None = None
    viewpoints: Sequence[Sequence[float]] = ()
    """Where the scanner of a cloud stood, in the cloud's own coordinates."""
    units: str | None = None

    def __post_init__(self) -> None:
        check_voxel(voxel := USUAL_VOXEL if self.voxel is None else self.voxel)
        parse_up(self.up)
        if self.every < 1:
            raise InputError(f"--every must be 1 or more, not {self.every}")
        if not 0 < self.max_depth <= _MOST_VOXELS_DEEP * voxel:
            raise InputError(f"--max-depth must be above 0, and at most {_MOST_VOXELS_DEEP} voxels")
        if not all(len(own) == 3 and np.isfinite(own).all() for own in self.viewpoints):
            raise InputError("--viewpoint takes three numbers, as X,Y,Z")


@dataclass(frozen=True, eq=False)
class Scan:
    volume: Volume
    axes: NDArray[np.float64]
    """The room's own, with z up. Those of an `.sdf` file's grid may be others."""
    frames: DepthFrames | None = None
    notes: tuple[str, ...] = ()
    is_thin: bool = False
    """Whether it has only the voxels beside its surface, where the network needs a wider band."""


def name_of(source: Source) -> str:
    return Path(source).resolve().name if isinstance(source, str | Path) else "the scan"


def files_of(source: Source) -> list[Path]:
    """What an output must not replace."""
    if not isinstance(source, str | Path):
        return []
    if not (path := Path(source)).is_dir():
        return [path] * path.exists()
    return [own for kind in ("*.txt", "*.json", "depth/*") for own in path.glob(kind)]


def frames_of(source: Source, reading: Reading) -> DepthFrames:
    """All of them, whatever `reading.every` says."""
    if isinstance(source, str | Path) and Path(source).is_dir():
        source = open_frames(Path(source), reading.intrinsics, reading.depth_scale)
    if not isinstance(source, DepthFrames):
        raise InputError(f"{name_of(source)} is no folder of depth frames, which this needs")
    check_convention(source)
    return source


def every_nth(frames: DepthFrames, n: int) -> DepthFrames:
    """By their places in the recording, so that a lost pose does not shift the others."""
    return frames.pick((frames.numbers - frames.numbers[0]) % n == 0)


def open_scan(source: Source, reading: Reading, progress: Progress = silent) -> Scan:
    is_cloud = is_cloud_file = False
    if isinstance(source, np.ndarray):
        scan, is_cloud = _from_array(source, reading), True
    elif isinstance(source, DepthFrames) or Path(source).is_dir():
        scan = from_frames(every_nth(frames_of(source, reading), reading.every), reading, progress)
    elif Path(source).suffix.lower() in (".tsdf", ".sdf"):
        scan = _from_volume(Path(source), reading)
    else:
        scan, is_cloud, is_cloud_file = _from_cloud(Path(source), reading), True, True
    if not len(scan.volume.surface_blocks):
        remedy = "the depth scale, and --max-depth" if scan.frames else "that it is in metres"
        raise InputError(f"{name_of(source)} shows no surface; check {remedy}")
    unused = {
        "--viewpoint applies only to clouds": len(reading.viewpoints) and not is_cloud,
        "--units applies only to cloud files": reading.units and not is_cloud_file,
        "--every applies only to depth frames": reading.every > 1 and not scan.frames,
    }
    return replace(scan, notes=(*scan.notes, *filter(unused.get, unused)))


def from_frames(frames: DepthFrames, reading: Reading, progress: Progress = silent) -> Scan:
    axes = axes_of_frames(frames, parse_up(reading.up))
    grid = Grid(axes, frames.poses[0, :3, 3], reading.voxel or USUAL_VOXEL)
    return Scan(fuse_frames(frames, grid, reading.max_depth, progress), axes, frames, frames.notes)


def _from_volume(path: Path, reading: Reading) -> Scan:
    if is_sdf := path.suffix.lower() == ".sdf":
        volume, is_completed = load_sdf(path)
        axes = volume.grid.axes
    else:
        (volume, axes), is_completed = load_tsdf(path), False
    up = parse_up(reading.up)
    if is_sdf or up is not None:
        points, normals = volume.crossings()
        xyz, normals = volume.grid.to_world(points), normals @ volume.grid.axes
        axes = axes_of_surface(xyz, normals, up, axes[2])
    if reading.voxel and reading.voxel != volume.grid.voxel and len(volume.surface_blocks):
        from terrasigma.scan.cloud_fusion import regridded

        volume = regridded(volume, Grid(axes, volume.grid.origin, reading.voxel))
    notes = (_NO_FREE_SPACE,) * is_sdf + (_COMPLETED,) * is_completed
    return Scan(volume, axes, notes=notes, is_thin=is_completed)


def _from_cloud(path: Path, reading: Reading) -> Scan:
    from terrasigma.io.room_clouds import open_room_cloud
    from terrasigma.scan.points import thinned

    with open_room_cloud(path, reading.units) as cloud:
        rows = thinned(cloud.chunks, _point_spacing(reading), 6)
    scan = _from_points(rows, reading, Reference(cloud.metres, cloud.wkt), str(path))
    return replace(scan, notes=(*cloud.notes, *scan.notes))


def _from_array(points: NDArray, reading: Reading) -> Scan:
    from terrasigma.scan.points import thinned

    if points.ndim != 2 or points.shape[1] not in (3, 6) or points.dtype.kind not in "fiu":
        raise InputError(f"points must be numbers of shape (n, 3) or (n, 6), not {points.shape}")
    rows = np.pad(points[np.isfinite(points).all(axis=1)], [(0, 0), (0, 6 - points.shape[1])])
    return _from_points(
        thinned([rows], _point_spacing(reading), 6), reading, Reference(), "the scan"
    )


def _point_spacing(reading: Reading) -> float:
    return 0.75 * (reading.voxel or USUAL_VOXEL)


def _from_points(rows: NDArray, reading: Reading, reference: Reference, name: str) -> Scan:
    from terrasigma.scan.cloud_fusion import fuse_patches, patches_of, seen_from, with_free_space

    if len(rows) < _LEAST_POINTS:
        raise InputError(f"{name} has too few points for a surface; check that it is in metres")
    voxel, (xyz, normals) = reading.voxel or USUAL_VOXEL, np.hsplit(rows, 2)
    viewpoints = np.reshape(reading.viewpoints, (-1, 3)) * reference.metres
    patches = patches_of(xyz, normals if normals.any() else None, viewpoints, voxel)
    axes = axes_of_surface(patches.xyz, patches.normals, parse_up(reading.up))
    volume = fuse_patches(patches, grid := Grid(axes, np.median(xyz, axis=0), voxel))
    if len(viewpoints):
        volume = with_free_space(volume, seen_from(viewpoints, patches.xyz, grid))
    return Scan(
        replace(volume, reference=reference, widening=WITHOUT_FRAMES),
        axes,
        notes=(_BLIND,) * (not len(viewpoints)),
    )
