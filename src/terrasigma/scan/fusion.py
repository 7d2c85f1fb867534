"""Fuse depth frames into a volume."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import ahead, available_cores
from terrasigma.errors import InputError
from terrasigma.io.depth_frames import DepthFrames
from terrasigma.progress import Progress, silent
from terrasigma.scan.blocks import SIDE, Grid, Places
from terrasigma.scan.kernels import frames as kernels
from terrasigma.scan.volume import (
    BEHIND,
    MOST_BLOCKS,
    TRUNCATION,
    USUAL_MAX_DEPTH,
    Volume,
    encoded,
    in_steps,
)

_MOST_TABLE = 1 << 28
_BLOCKS_AT_ONCE = 256
_USUAL_NOISE = 0.01
"""In metres. It stands in for the frames' disagreement where they are few."""


def fuse_frames(
    frames: DepthFrames, grid: Grid, max_depth: float = USUAL_MAX_DEPTH, progress: Progress = silent
) -> Volume:
    """Distances are to the plane through each pixel, so slanting views leave no holes."""
    camera, greatest = frames.camera, max_depth / grid.voxel
    lens = float(camera.fx), float(camera.fy), float(camera.cx), float(camera.cy)
    poses = grid.from_world @ frames.poses
    poses[:, :3, :3] *= grid.voxel
    corners = camera.rays[[0, 0, -1, -1], [0, -1, 0, -1]]

    def bounds(pose: NDArray, reach: float) -> tuple[Places, Places]:
        frustum = np.vstack([reach * corners, np.zeros(3)]) @ pose[:3, :3].T + pose[:3, 3]
        low, high = frustum.min(axis=0) - SIDE / 2, frustum.max(axis=0) + SIDE / 2
        return (low // SIDE).astype(np.int64), (high // SIDE).astype(np.int64)

    sums = _Sums(np.concatenate([bounds(pose, greatest) for pose in poses]), grid.voxel)
    limits = np.array([TRUNCATION, BEHIND, greatest, 1 / grid.voxel], np.float32)
    for done, (pose, metres) in enumerate(zip(poses, depths_of(frames), strict=True), 1):
        depth, to_camera = metres * np.float32(1 / grid.voxel), np.linalg.inv(pose)
        farthest = kernels.farthest_by_tile(depth).clip(max=greatest)
        low, high = bounds(pose, min(float(farthest.max()) + SIDE, greatest))
        places = np.empty((int((high - low + 1).prod()), 3), np.int64)
        places = places[: kernels.blocks_in_view(farthest, lens, to_camera, low, high, 4.0, places)]
        view = kernels.with_slants(depth, lens), depth.shape, lens, to_camera.astype(np.float32)
        rows = sums.rows_for(places)
        kernels.integrate(*view, limits, places, rows, sums.near, sums.through)
        progress("Fusing", done, len(frames))
    return sums.volume(grid)


def depths_of(frames: DepthFrames) -> Iterator[NDArray[np.float32]]:
    """Decoding takes longer than fusing, so other cores do it."""
    indices = range(len(frames))
    if (cores := min(available_cores(), 4)) == 1 or not frames.is_stored:
        return map(frames.depth, indices)
    return ahead(frames.depth, indices, cores)


def seen_through(frames: DepthFrames, xyz: NDArray, margin: float) -> NDArray[np.int32]:
    """For each point, how many frames measured something over `margin` metres beyond it."""
    camera, counts = frames.camera, np.zeros(len(xyz), np.int32)
    lens = float(camera.fx), float(camera.fy), float(camera.cx), float(camera.cy)
    points = np.ascontiguousarray(xyz, np.float64)
    for to_camera, depth in zip(np.linalg.inv(frames.poses), depths_of(frames), strict=True):
        kernels.count_seen_through(depth, lens, to_camera, points, float(margin), counts)
    return counts


class _Sums:
    """Blocks get their rows as frames first see them."""

    def __init__(self, corners: Places, voxel: float) -> None:
        self._low, shape = corners.min(axis=0), np.ptp(corners, axis=0) + 1
        if shape.prod(dtype=float) > _MOST_TABLE:
            extent = " × ".join(f"{n * SIDE * voxel:,.0f}" for n in shape)
            raise InputError(
                f"the frames reach over {extent} m, which is too much for voxels of {voxel:g} m; "
                "check that poses are in metres, or raise --voxel"
            )
        # Untouched pages cost nothing.
        self._table = np.zeros(shape, np.int32)
        self._places = [np.empty((0, 3), np.int64)]
        self._used = 0
        self.near, self.through = self._empty(8192)

    def rows_for(self, places: Places) -> NDArray[np.int32]:
        cells = np.ravel_multi_index(tuple((places - self._low).T), self._table.shape)
        table = self._table.reshape(-1)
        is_new = table[cells] == 0
        before, self._used = self._used, self._used + int(is_new.sum())
        if self._used > MOST_BLOCKS:
            raise InputError("the frames see too much space; raise --voxel, or split the scan")
        if self._used > len(self.near):
            near, through = self._empty(min(3 * self._used, MOST_BLOCKS))
            near[:before], through[:before] = self.near[:before], self.through[:before]
            self.near, self.through = near, through
        table[cells[is_new]] = np.arange(before, self._used) + 1
        self._places.append(places[is_new])
        return table[cells] - 1

    def volume(self, grid: Grid) -> Volume:
        codes = np.empty((self._used, SIDE**3), np.int8)
        noise = np.zeros(codes.shape, np.uint8)
        for first in range(0, self._used, _BLOCKS_AT_ONCE):
            part = slice(first, min(first + _BLOCKS_AT_ONCE, self._used))
            distance, error = both = np.empty((2, *self.through[part].shape), np.float32)
            kernels.settle(self.near[part], self.through[part], _USUAL_NOISE / grid.voxel, both)
            codes[part], noise[part] = encoded(distance), in_steps(error)
        shape = -1, SIDE, SIDE, SIDE
        places = np.concatenate(self._places)
        return Volume.of(grid, places, codes.reshape(shape), noise.reshape(shape))

    @staticmethod
    def _empty(count: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return np.zeros((count, 4, SIDE**3), np.float32), np.zeros((count, SIDE**3), np.float32)
