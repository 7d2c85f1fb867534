"""A truncated signed distance field that knows which space was seen.

Each voxel has a code. `UNSEEN` and `FREE` stand apart; the others are distances in equal steps,
positive in front of a surface. No code means exactly zero, so every voxel is on one side.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.scan.blocks import SIDE, Blocks, Grid, Places

UNSEEN, FREE = -128, 127
TRUNCATION = 3.0
"""In voxels, as all distances here are."""
BEHIND = 2.0
"""How far behind a surface counts as seen. More would swallow thin things."""
STEP = TRUNCATION / FREE
STEEPEST = 2.5
"""Neighbours that differ by more have a shadow's edge between them, and no surface."""
USUAL_VOXEL, USUAL_MAX_DEPTH = 0.04, 5.0
WITHOUT_FRAMES = 1.3
"""The network learns from fused frames. Given their surface alone, it errs this much more."""
MEAN, SPREAD, CHANCE, SCALE = range(4)
"""What an ensemble says of a voxel: the mean and standard deviation of its members' distances, the
chance that a surface is near, and the error that they expect of themselves."""
MOST_BLOCKS = 400_000
"""Of seen space: 4 GiB while they are fused, or 13,000 m³ at 4 cm."""
_VOXELS = 0.005, 0.5
_BLOCKS_AT_ONCE = 4096


@dataclass(frozen=True)
class Reference:
    """How a point cloud's own coordinates relate to the metres that are used here."""

    metres: tuple[float, ...] = (1.0, 1.0, 1.0)
    """In one unit of x, y and z."""
    wkt: str = ""


@dataclass(frozen=True, eq=False)
class Volume:
    grid: Grid
    codes: Blocks
    noise: Blocks
    """The standard error of each distance, in steps, on the same blocks."""
    reference: Reference = Reference()
    widening: float = 1.0
    """Of the sigma of what is invented for it."""

    @classmethod
    def of(cls, grid: Grid, places: Places, codes: NDArray, noise: NDArray) -> Volume:
        """From blocks in any order. Those of which nothing was seen are left out."""
        is_seen = (codes != UNSEEN).any(axis=(1, 2, 3))
        return cls(
            grid,
            Blocks.sorted(places[is_seen], codes[is_seen], UNSEEN),
            Blocks.sorted(places[is_seen], noise[is_seen], 0),
        )

    @property
    def surface_blocks(self) -> Places:
        values = self.codes.values
        return self.codes.places[((values > UNSEEN) & (values < 0)).any(axis=(1, 2, 3))]

    @property
    def free_volume(self) -> float:
        """Cubic metres that were seen to be empty."""
        return np.count_nonzero(self.codes.values >= 0) * self.grid.voxel**3

    def crossings(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The measured surface, in voxels, with normals that point into the open."""
        parts = [np.empty((0, 6))]
        codes, steps = self.codes, np.eye(3, dtype=np.int64)
        for first in range(0, len(codes.places), _BLOCKS_AT_ONCE):
            values = codes.values[first : first + _BLOCKS_AT_ONCE]
            row, *within = np.nonzero((values > UNSEEN) & (values < 0))
            inner = values[row, *within]
            voxels = codes.places[first + row] * SIDE + np.transpose(within)
            around = np.array([[codes.at(voxels + s * step) for step in steps] for s in (-1, 1)])
            is_near = (around != UNSEEN) & (around != FREE)
            low, high = np.where(is_near, around, inner).astype(np.float32)
            slopes = ((high - low) / is_near.sum(axis=0).clip(1)).T
            normals = slopes / np.linalg.norm(slopes, axis=1, keepdims=True).clip(1e-6)
            side, axis, k = np.nonzero(is_crossing(around, inner))
            here, there = distances(inner[k]), distances(around[side, axis, k])
            along = (2 * side - 1) * here / (here - there)
            parts.append(np.hstack([voxels[k] + along[:, None] * steps[axis], normals[k]]))
        found = np.concatenate(parts)
        return found[:, :3], found[:, 3:]


def check_voxel(voxel: float) -> None:
    if not _VOXELS[0] <= voxel <= _VOXELS[1]:
        raise InputError(f"the voxel must be {_VOXELS[0]} to {_VOXELS[1]} m, not {voxel:g}")


def distances(codes: NDArray) -> NDArray[np.float32]:
    return (codes + np.float32(0.5)) * np.float32(STEP)


def encoded(distance: NDArray) -> NDArray[np.int8]:
    """What lies beyond the truncation is `FREE` in front, and `UNSEEN` behind."""
    return np.floor(distance / STEP).clip(UNSEEN, FREE).astype(np.int8)


def in_steps(error: NDArray) -> NDArray[np.uint8]:
    return (error / STEP + 0.5).clip(0, 255).astype(np.uint8)


def is_crossing(first: NDArray, second: NDArray) -> NDArray[np.bool_]:
    """Whether a measured surface passes between neighbours that have these codes."""
    low, high = np.minimum(first, second), np.maximum(first, second)
    # Truncation puts both UNSEEN and FREE further than this from any code of the other sign.
    return (low < 0) & (high >= 0) & (high.astype(np.int16) - low <= STEEPEST / STEP)
