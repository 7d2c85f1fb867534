"""Fuse a point cloud into a volume."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from terrasigma.errors import InputError
from terrasigma.geometry.ranges import ranges
from terrasigma.scan.blocks import FARTHEST_BLOCK, SIDE, WITHIN, Blocks, Grid, distinct
from terrasigma.scan.points import agreed, open_sides, planes, thinned
from terrasigma.scan.visibility import visible
from terrasigma.scan.volume import (
    BEHIND,
    FREE,
    MOST_BLOCKS,
    STEP,
    TRUNCATION,
    UNSEEN,
    WITHOUT_FRAMES,
    Volume,
    encoded,
    in_steps,
)

_BLOCKS_AT_ONCE, _STEPS_AT_ONCE = 512, 2_000_000
_NEAREST = 4
_FARTHEST_EYE = 500
_LEAST_REACH, _MOST_REACH = 0.8, 2.0
"""In voxels: how far a point's plane stands for the surface."""


@dataclass(frozen=True, eq=False)
class Patches:
    """Points of a surface, in metres."""

    xyz: NDArray[np.float64]
    normals: NDArray[np.float64]
    noise: NDArray[np.float64]


def patches_of(xyz: NDArray, normals: NDArray | None, viewpoints: NDArray, voxel: float) -> Patches:
    """Normals face a viewpoint that sees them; else the way of those given; else the open."""
    # A point with no neighbours has no plane, and a stray far away would cost time.
    is_kept = np.isfinite(
        KDTree(xyz).query(xyz, [_NEAREST], distance_upper_bound=6 * voxel)[0][:, 0]
    )
    if is_kept.sum() < len(xyz) / 10 + _NEAREST:
        raise InputError(
            f"points are too sparse for voxels of {voxel:g} m; check --units, or raise --voxel"
        )
    xyz, normals = xyz[is_kept], None if normals is None else normals[is_kept]
    fitted, roughness, near = planes(xyz)
    if len(viewpoints):
        votes = np.zeros(len(xyz))
        for eye in viewpoints:
            facing = np.vecdot(fitted, eye - xyz) / np.vecdot(eye - xyz, eye - xyz).clip(1e-9)
            votes += facing * np.where(visible(xyz, eye, voxel), 1, 1e-3)
    else:
        votes = open_sides(xyz, fitted) if normals is None else np.vecdot(fitted, normals)
    return Patches(xyz, agreed(fitted, votes, near), roughness)


def fuse_patches(patches: Patches, grid: Grid) -> Volume:
    """A voxel's distance is to the planes of the points nearest to it."""
    points, normals = grid.to_voxels(patches.xyz), patches.normals @ grid.axes.T
    if np.abs(points).max(initial=0) >= FARTHEST_BLOCK / 2:
        raise InputError("the points lie too far apart; remove strays, or raise --voxel")
    tree, k = KDTree(points), np.arange(_NEAREST) + 1
    # Sparser points have to reach further, or the surface would be all holes.
    reach = (0.6 * tree.query(points, [_NEAREST + 1])[0][:, 0]).clip(_LEAST_REACH, _MOST_REACH)
    corners = TRUNCATION * (2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1)
    places = distinct(np.concatenate([distinct((points + own) // SIDE) for own in corners]))
    if len(places) > MOST_BLOCKS:
        raise InputError("the points cover too much space; raise --voxel, or split the scan")
    codes = np.full((len(places), SIDE, SIDE, SIDE), UNSEEN, np.int8)
    noise = np.zeros(codes.shape, np.uint8)
    for first in range(0, len(places), _BLOCKS_AT_ONCE):
        voxels = (SIDE * places[first : first + _BLOCKS_AT_ONCE, None] + WITHIN).reshape(-1, 3)
        gaps, near = tree.query(voxels, k, distance_upper_bound=TRUNCATION + _LEAST_REACH)
        own = np.flatnonzero(np.isfinite(gaps[:, 0]))
        gaps, near = gaps[own], near[own].clip(max=len(points) - 1)
        heights = np.vecdot(voxels[own, None] - points[near], normals[near])
        is_over = gaps**2 - heights**2 <= reach[near] ** 2
        weights = is_over * np.exp(gaps[:, :1] ** 2 - gaps**2)
        distance = np.vecdot(weights, heights) / weights.sum(axis=1).clip(1e-30)
        is_seen = (weights.sum(axis=1) > 0.1) & (distance > -BEHIND)
        spots = first * SIDE**3 + own[is_seen]
        codes.flat[spots] = encoded(distance[is_seen])
        noise.flat[spots] = in_steps(patches.noise[near[is_seen, 0]] / grid.voxel)
    return Volume.of(grid, places, codes, noise)


def seen_from(viewpoints: NDArray, xyz: NDArray, grid: Grid) -> Blocks:
    """The voxels between each viewpoint and the points that it sees, as `FREE`."""
    found = Blocks.of_voxels(np.empty((0, 3), np.int64), np.empty(0, np.int8), UNSEEN)
    for eye in viewpoints:
        own = xyz[visible(xyz, eye, grid.voxel)] if len(viewpoints) > 1 else xyz
        start = grid.to_voxels(eye)
        rays = grid.to_voxels(own) - start
        lengths = np.linalg.norm(rays, axis=1)
        if lengths.min() > _FARTHEST_EYE:
            raise InputError("a --viewpoint is far from every point; give it as the cloud has it")
        counts = np.where(lengths < 4 * _FARTHEST_EYE, lengths - TRUNCATION, 0).clip(0).astype(int)
        for part in np.array_split(np.arange(len(rays)), counts.sum() // _STEPS_AT_ONCE + 1):
            ray, steps = part.repeat(counts[part]), ranges(0, counts[part])
            voxels = np.rint(start + rays[ray] * (steps / lengths[ray])[:, None]).astype(np.int64)
            found = filled(
                found, Blocks.of_voxels(voxels, np.full(len(ray), FREE, np.int8), UNSEEN)
            )
    return found


def filled(codes: Blocks, others: Blocks) -> Blocks:
    """`others` speak where `codes` saw nothing."""
    places = distinct(np.concatenate([codes.places, others.places]))
    if len(places) > MOST_BLOCKS:
        raise InputError("the viewpoints see too much space; check them, or raise --voxel")
    own = codes.on(places)
    return Blocks(places, np.where(own == UNSEEN, others.on(places), own), UNSEEN)


def with_free_space(volume: Volume, free: Blocks) -> Volume:
    codes = filled(volume.codes, free)
    return Volume.of(volume.grid, codes.places, codes.values, volume.noise.on(codes.places))


def regridded(volume: Volume, grid: Grid) -> Volume:
    """Made anew from its surface, since coarser voxels need distances from further away."""
    points, normals = volume.crossings()
    noise = volume.noise.at(np.rint(points).astype(np.int64)) * STEP * volume.grid.voxel
    rows = np.column_stack([volume.grid.to_world(points), normals @ volume.grid.axes, noise])
    rows = thinned([rows], grid.voxel / 2, 7)
    normals = rows[:, 3:6] / np.linalg.norm(rows[:, 3:6], axis=1, keepdims=True).clip(1e-9)
    fused = fuse_patches(Patches(rows[:, :3], normals, rows[:, 6]), grid)
    places = volume.grid.blocks_on(grid, volume.codes.places)
    free = np.empty((len(places), SIDE**3), np.int8)
    for first in range(0, len(places), _BLOCKS_AT_ONCE):
        voxels = SIDE * places[part := slice(first, first + _BLOCKS_AT_ONCE), None] + WITHIN
        there = np.rint(volume.grid.to_voxels(grid.to_world(voxels.reshape(-1, 3)))).astype(
            np.int64
        )
        free[part] = np.where(volume.codes.at(there) == FREE, FREE, UNSEEN).reshape(-1, SIDE**3)
    fused = with_free_space(fused, Blocks(places, free.reshape(-1, SIDE, SIDE, SIDE), UNSEEN))
    return replace(fused, reference=volume.reference, widening=WITHOUT_FRAMES)
