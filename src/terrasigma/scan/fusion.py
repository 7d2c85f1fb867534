"""Fuse depth frames into a volume."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import ahead, available_cores
from terrasigma.errors import InputError
from terrasigma.geometry.clusters import number_rows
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
_FIRST_ROWS, _BLOCKS_AT_ONCE = 1 << 15, 64
_GROUP = 1.0
_USUAL_NOISE = 0.01
"""In metres. It stands in for the frames' disagreement where they are few."""


def fuse_frames(
    frames: DepthFrames, grid: Grid, max_depth: float = USUAL_MAX_DEPTH, progress: Progress = silent
) -> Volume:
    """Distances are to the plane through each pixel, so slanting views leave no holes."""
    camera, greatest = frames.camera, max_depth / grid.voxel
    lens = _lens(frames)
    poses = grid.from_world @ frames.poses
    poses[:, :3, :3] *= grid.voxel
    # The box round each frame's pyramid of sight, in blocks: its apex, and its reach at depth 1.
    edges = np.vstack([camera.corner_rays, np.zeros(3)]) @ poses[:, :3, :3].mT
    apexes = poses[:, None, :3, 3] / SIDE + [[-0.5], [0.5]]
    reaches = np.stack([edges.min(axis=1), edges.max(axis=1)], axis=1) / SIDE
    sums = _Sums(np.floor(apexes + greatest * reaches).astype(np.int64).reshape(-1, 3), grid.voxel)
    limits = np.array([TRUNCATION, BEHIND, greatest, 1 / grid.voxel], np.float32)
    to_cameras = np.linalg.inv(poses).astype(np.float32)
    for k, metres in enumerate(depths_of(frames)):
        depth = metres * limits[3]
        tiles = np.minimum(kernels.depths_by_tile(depth), limits[2])
        deepest = min(float(tiles[1].max()) + SIDE, greatest)
        low, high = np.floor(apexes[k] + deepest * reaches[k]).astype(np.int64)
        places = kernels.blocks_in_view(tiles, lens, to_cameras[k], low, high, 2 * BEHIND)
        sums.add(
            (kernels.with_slants(depth, lens), depth.shape, lens, to_cameras[k], limits), places
        )
        progress("Fusing", k + 1, len(frames))
    return sums.volume(grid)


def depths_of(frames: DepthFrames) -> Iterator[NDArray[np.float32]]:
    """Decoding takes longer than fusing, so other cores do it."""
    indices = range(len(frames))
    if (cores := min(available_cores(), 4)) == 1 or not frames.is_stored:
        return map(frames.depth, indices)
    return ahead(frames.depth, indices, cores)


def seen_through(frames: DepthFrames, xyz: NDArray, margin: float) -> NDArray[np.int32]:
    """For each point, how many frames measured something over `margin` metres beyond it."""
    camera, lens = frames.camera, _lens(frames)
    # In groups by place, so that in a large scan each frame passes over most of them.
    group = number_rows(*np.floor(xyz / _GROUP).T)
    order, ends = group.argsort(kind="stable"), np.append(0, np.bincount(group).cumsum())
    points, counts = xyz[order].astype(np.float64), np.zeros(len(xyz), np.int32)
    firsts, longest = points[ends[:-1]], np.linalg.norm(camera.corner_rays, axis=-1).max()
    for pose, depth in zip(frames.poses, depths_of(frames), strict=True):
        away = np.linalg.norm(firsts - pose[:3, 3], axis=1)
        near = np.flatnonzero(away < longest * depth.max() + 2 * _GROUP)
        spans = np.column_stack([ends[near], ends[near + 1]])
        kernels.count_seen_through(depth, lens, np.linalg.inv(pose), points, spans, margin, counts)
    return counts[order.argsort()]


def _lens(frames: DepthFrames) -> kernels.Lens:
    camera = frames.camera
    return float(camera.fx), float(camera.fy), float(camera.cx), float(camera.cy)


class _Sums:
    """A block gets a row when a frame first sees it, and another when it first holds surface."""

    def __init__(self, corners: Places, voxel: float) -> None:
        self._low, shape = corners.min(axis=0), np.ptp(corners, axis=0) + 1
        if shape.prod(dtype=float) > _MOST_TABLE:
            extent = " × ".join(f"{n * SIDE * voxel:,.0f}" for n in shape)
            raise InputError(
                f"the frames reach over {extent} m, which is too much for voxels of {voxel:g} m; "
                "check that poses are in metres, or raise --voxel"
            )
        # Untouched pages cost nothing. Row 0 stands for none.
        self._table, self._used = np.zeros(shape, np.int32), np.ones(2, np.int64)
        self._blocks = np.zeros((_FIRST_ROWS, 4), np.int64)
        self._through = np.zeros((_FIRST_ROWS, SIDE**3), np.float32)
        self._near = np.zeros((_FIRST_ROWS, 4, SIDE**3), np.float32)

    def add(
        self, view: tuple[NDArray, Any, kernels.Lens, NDArray, NDArray], places: Places
    ) -> None:
        seen, near = self._used.tolist()
        if seen + len(places) > MOST_BLOCKS:
            raise InputError("the frames see too much space; raise --voxel, or split the scan")
        self._blocks = _with_room(self._blocks, seen, len(places))
        self._through = _with_room(self._through, seen, len(places))
        self._near = _with_room(self._near, near, len(places))
        sums = self._blocks, self._through, self._near, self._used
        kernels.integrate(*view, places, self._table, self._low, *sums)

    def volume(self, grid: Grid) -> Volume:
        blocks, through = self._blocks[1 : self._used[0]], self._through[1 : self._used[0]]
        codes, noise = np.empty(through.shape, np.int8), np.empty(through.shape, np.uint8)
        for first in range(0, len(blocks), _BLOCKS_AT_ONCE):
            part = slice(first, first + _BLOCKS_AT_ONCE)
            sums = blocks[part], through[part], self._near
            distance, error = kernels.settle(*sums, _USUAL_NOISE / grid.voxel)
            codes[part], noise[part] = encoded(distance), in_steps(error)
        shape = -1, SIDE, SIDE, SIDE
        return Volume.of(grid, blocks[:, :3], codes.reshape(shape), noise.reshape(shape))


def _with_room(table: NDArray, used: int, more: int) -> NDArray:
    if used + more <= len(table):
        return table
    grown = np.zeros((min(4 * (used + more), MOST_BLOCKS), *table.shape[1:]), table.dtype)
    grown[:used] = table[:used]
    return grown
