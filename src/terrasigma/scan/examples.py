"""Training examples: chunks of a scan with frames removed, beside the same with all of them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from terrasigma.io.depth_frames import DepthFrames
from terrasigma.scan.blocks import SIDE, Blocks, Grid, box
from terrasigma.scan.fusion import fuse_frames
from terrasigma.scan.volume import FREE, UNSEEN, USUAL_MAX_DEPTH, Volume
from terrasigma.simulate.interiors import film, furnished_room

CHUNK = 14, 14, 10
"""In blocks: 4.5 × 4.5 × 3.2 m at 4 cm."""
_PLAIN = np.array([UNSEEN, FREE], np.int8).repeat(SIDE**3).reshape(2, SIDE, SIDE, SIDE)
_THINNINGS = 4
_SURFACE_A_COLUMN = 1.8
"""Blocks, in a usual room."""


@dataclass(frozen=True, eq=False)
class Examples:
    blocks: NDArray[np.int8]
    """Chunks share them. The first two are all unseen and all free."""
    chunks: NDArray[np.int32]
    """Rows of `blocks` for the input and the target, as (n, 2, *CHUNK)."""
    rooms: NDArray[np.int32]

    @classmethod
    def joined(cls, parts: Iterable[Examples]) -> Examples:
        blocks, chunks, rooms, used = [_PLAIN], [], [], 0
        for part in parts:
            blocks.append(part.blocks[2:])
            chunks.append(part.chunks + (part.chunks > 1) * np.int32(used))
            rooms.append(part.rooms)
            used += len(blocks[-1])
        return cls(np.concatenate(blocks), np.concatenate(chunks), np.concatenate(rooms))

    def __len__(self) -> int:
        return len(self.chunks)


def simulated_scan(seed: int, room: int, width: int = 128) -> DepthFrames:
    random = np.random.default_rng([seed, room])
    return film(furnished_room(random), random, width=width)


def with_frames_removed(frames: DepthFrames, random: np.random.Generator) -> DepthFrames:
    """A hurried scan keeps frames far apart; one that is cut short keeps a stretch."""
    n = len(frames)
    count = int(
        np.clip(np.exp(random.uniform(np.log(2), np.log(max(20, n / 10)))), 1, 0.6 * n + 0.4)
    )
    span = n if random.random() < 0.65 else max(int(n * random.uniform(0.2, 0.6)), count)
    return frames.pick(random.integers(n - span + 1) + np.sort(random.choice(span, count, False)))


def examples_of(
    frames: DepthFrames,
    axes: NDArray,
    room: int,
    voxel: float,
    random: np.random.Generator,
    max_depth: float = USUAL_MAX_DEPTH,
    shape: tuple[int, ...] = CHUNK,
) -> Examples:
    """Several thinnings of one scan, on one grid that is laid over it at random."""
    origin = frames.poses[0, :3, 3] + random.uniform(0, SIDE * voxel, 3)
    grid = Grid(_misaligned(random) @ axes, origin, voxel * random.uniform(0.9, 1.1))
    target = fuse_frames(frames, grid, max_depth)
    stored, target_rows = _packed(target.codes, 2)
    blocks, chunks = [_PLAIN, stored], [np.empty((0, 2, *shape), np.int32)]
    for _ in range(_THINNINGS):
        given = fuse_frames(with_frames_removed(frames, random), grid, max_depth)
        codes = given.codes
        if random.random() < 0.1:  # Point clouds and .sdf files do not say what was free.
            codes = Blocks(
                codes.places, np.where(codes.values == FREE, UNSEEN, codes.values), UNSEEN
            )
        stored, rows = _packed(codes, sum(map(len, blocks)))
        blocks.append(stored)
        for low in _corners(given, shape, random):
            places = box(low, shape)
            both = rows[codes.rows(places)], target_rows[target.codes.rows(places)]
            chunks.append(np.array([both]))
    joined = np.concatenate(chunks)
    return Examples(np.concatenate(blocks), joined, np.full(len(joined), room, np.int32))


def _misaligned(random: np.random.Generator) -> NDArray[np.float64]:
    """A room's axes are not always found, nor is up."""
    turn = Rotation.from_rotvec(random.normal(0, 0.008, 3))
    if random.random() < 0.15:
        turn = Rotation.from_rotvec([0, 0, random.uniform(0, np.pi)]) * turn
    if random.random() < 0.04:
        turn = Rotation.from_rotvec([random.integers(1, 4) * np.pi / 2, 0, 0]) * turn
    return turn.as_matrix()


def _packed(codes: Blocks, first: int) -> tuple[NDArray[np.int8], NDArray[np.int32]]:
    """The blocks that are not plain, and each one's row; the last is for no block at all."""
    is_unseen, is_free = ((codes.values == plain).all(axis=(1, 2, 3)) for plain in _PLAIN)
    is_kept = ~(is_unseen | is_free)
    rows = np.where(is_kept, first + is_kept.cumsum() - 1, is_free)
    return codes.values[is_kept], np.append(rows, 0).astype(np.int32)


def _corners(
    given: Volume, shape: tuple[int, ...], random: np.random.Generator
) -> NDArray[np.int64]:
    if not len(places := given.surface_blocks):
        return places
    middles = random.choice(
        places, 1 + int(len(places) / (_SURFACE_A_COLUMN * shape[0] * shape[1]))
    )
    # Where the scan is small, a chunk holds all of it and some space around.
    half, low, high = np.array(shape) // 2, places.min(axis=0) - 1, places.max(axis=0) + 2
    middles = middles.clip(*np.sort([low + half, high - half], axis=0))
    return middles - half + random.integers(-1, 2, middles.shape)
