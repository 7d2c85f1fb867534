"""From a measured volume, and what an ensemble adds to it, to one mesh."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from skimage.measure import marching_cubes

from terrasigma.scan.blocks import SIDE, Blocks, Places, chunks_of, distinct, keys_of
from terrasigma.scan.volume import (
    CHANCE,
    FREE,
    MEAN,
    SPREAD,
    STEP,
    TRUNCATION,
    UNSEEN,
    Volume,
    distances,
    is_crossing,
)

LEAST_CHANCE = 0.25
NOTHING_ADDED = Blocks(
    np.empty((0, 3), np.int64), np.empty((0, *[SIDE] * 3, 4), np.float16), np.nan
)
_CHUNK_SIDE = 16
_CLEARANCE = 0.5
"""In voxels: how far invented surface keeps from the middle of a voxel that was seen empty."""
_GRID_ERROR = 0.125
"""In voxels: what the grid itself loses, however exact the frames."""


@dataclass(frozen=True, eq=False)
class Surface:
    """Lengths are in voxels, on the volume's grid."""

    vertices: NDArray[np.float64]
    faces: NDArray[np.int32]
    """Anticlockwise, seen from the open side."""
    is_invented: NDArray[np.bool_]
    fields: NDArray[np.float32]
    """The ensemble's, interpolated at each vertex."""
    noise: NDArray[np.float32]
    """The standard error of each measured vertex."""

    def only(self, is_kept: NDArray[np.bool_]) -> Surface:
        """Invented vertices that are left with no face go too."""
        faces = self.faces[is_kept[self.faces].all(axis=1)]
        is_kept = is_kept & ~self.is_invented
        is_kept[faces] = True
        others = self.is_invented[is_kept], self.fields[is_kept], self.noise[is_kept]
        return Surface(self.vertices[is_kept], (is_kept.cumsum(dtype=np.int32) - 1)[faces], *others)

    def normals_and_areas(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Of each vertex, which has a third of each of its faces."""
        a, b, c = (self.vertices[corner] for corner in self.faces.T)
        doubled, n = np.cross(b - a, c - a), len(self.vertices)
        shares = np.column_stack([doubled, np.linalg.norm(doubled, axis=1) / 6])
        *sums, areas = (np.bincount(self.faces.ravel(), own.repeat(3), n) for own in shares.T)
        normals = np.transpose(sums)
        return normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12), areas


@dataclass(frozen=True, eq=False)
class _Window:
    low: Places
    codes: NDArray[np.int8]
    fields: NDArray[np.float16]
    values: NDArray[np.float32]
    """NaN where nothing can be said."""
    is_pinned: NDArray[np.bool_]


def extract_surface(
    volume: Volume, added: Blocks = NOTHING_ADDED, side: int = _CHUNK_SIDE
) -> Surface:
    """Marching cubes. Chunks share their border voxels, and are welded along them."""
    none = np.empty((0, 4), np.float32)
    parts = [
        Surface(np.empty((0, 3)), np.empty((0, 3), np.int32), none[:, 0] > 0, none, none[:, 0])
    ]
    parts += filter(None, (_mesh(volume, window) for window in _windows(volume, added, side)))
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)], dtype=np.int32)
    faces = np.concatenate([p.faces + start for p, start in zip(parts, starts, strict=False)])
    vertices, *others = (
        np.concatenate([getattr(part, name) for part in parts])
        for name in ("vertices", "is_invented", "fields", "noise")
    )
    # A vertex is known by its edge: the sum of that edge's ends.
    edges = keys_of(np.floor(vertices) + np.ceil(vertices))
    _, first, number = np.unique(edges, return_index=True, return_inverse=True)
    return Surface(vertices[first], number.astype(np.int32)[faces], *(own[first] for own in others))


def merged_fields(volume: Volume, added: Blocks) -> tuple[NDArray[np.int32], NDArray, NDArray]:
    """The voxels near any surface, with the mean and the standard deviation of their distance."""
    voxels, both = [np.empty((0, 3), np.int32)], [np.empty((0, 2), np.float32)]
    for window in _windows(volume, added, _CHUNK_SIDE):
        is_added = (window.fields[..., CHANCE] >= LEAST_CHANCE) & ~window.is_pinned
        is_near = is_added | ((window.codes != UNSEEN) & (window.codes != FREE))
        is_near &= np.abs(window.values) < TRUNCATION
        own = np.nonzero(is_near[:-1, :-1, :-1])
        spread = np.where(window.is_pinned[own], 0, np.nan_to_num(window.fields[*own, SPREAD]))
        voxels.append((np.transpose(own) + window.low).astype(np.int32))
        both.append(np.column_stack([window.values[own], spread]).astype(np.float32))
    mean, spread = np.concatenate(both).T
    return np.concatenate(voxels), mean, spread


def _windows(volume: Volume, added: Blocks, side: int) -> Iterator[_Window]:
    """Each has one more voxel than its chunk, at the far end of each axis."""
    places = np.concatenate([volume.surface_blocks, added.places])
    before = np.indices((2, 2, 2)).reshape(3, -1).T
    for first, shape in chunks_of(distinct((places[:, None] - before).reshape(-1, 3)), side):
        low, size = SIDE * first, SIDE * shape + 1
        codes = volume.codes.window(low - 1, size + 2)
        is_pinned = np.zeros(codes.shape, bool)
        for axis in range(3):
            along, pins = np.moveaxis(codes, axis, 0), np.moveaxis(is_pinned, axis, 0)
            crosses = is_crossing(along[:-1], along[1:])
            pins[:-1] |= crosses
            pins[1:] |= crosses
        codes, is_pinned = codes[1:-1, 1:-1, 1:-1], is_pinned[1:-1, 1:-1, 1:-1]
        fields = added.window(low, size)
        yield _Window(low, codes, fields, _merged(codes, fields, is_pinned), is_pinned)


def _merged(codes: NDArray, fields: NDArray, is_pinned: NDArray) -> NDArray[np.float32]:
    """Voxels beside a measured surface keep their distances, and those seen empty stay empty."""
    values = np.where(codes == UNSEEN, np.float32(np.nan), distances(codes))
    own = np.nonzero(~(np.isnan(fields[..., MEAN]) | is_pinned))
    guess, measured = fields[*own, MEAN].astype(np.float32), values[own]
    guess = np.copysign(np.abs(guess).clip(STEP / 2, TRUNCATION), guess)
    # Forcing a solid guess open would wrap a false skin round the space that was seen.
    in_open = np.where(
        guess < -_CLEARANCE, np.nan, np.maximum(guess, measured.clip(max=_CLEARANCE))
    )
    values[own] = np.where(measured > 0, in_open, guess)
    return values


def _mesh(volume: Volume, window: _Window) -> Surface | None:
    values = np.nan_to_num(window.values, nan=TRUNCATION)
    if not values.min() < 0 < values.max():
        return None
    vertices, faces, *_ = marching_cubes(values, 0.0)
    ends = [tuple(end.astype(np.intp).T) for end in (np.floor(vertices), np.ceil(vertices))]
    is_on_edge = (vertices % 1 > 0).sum(axis=1) == 1
    first, second = (window.values[end].astype(np.float64) for end in ends)
    # Again in doubles, so that a vertex is the same from any chunk.
    share = np.where(is_on_edge, first / np.where(is_on_edge, first - second, 1), 0.5)
    is_measured = is_on_edge & is_crossing(*(window.codes[end] for end in ends))

    def between(start: NDArray, end: NDArray) -> NDArray:
        return start + (end - start) * share.reshape(-1, *[1] * (start.ndim - 1))

    near, far = (window.fields[end].astype(np.float32) for end in ends)
    fields = between(np.where(np.isnan(near), far, near), np.where(np.isnan(far), near, far))
    noise = volume.noise.window(window.low, np.array(values.shape))
    error = np.hypot(STEP * between(*(noise[end].astype(np.float32) for end in ends)), _GRID_ERROR)
    xyz = between(*(np.transpose(end) for end in ends)) + window.low
    whole = Surface(xyz, faces, ~is_measured, fields.astype(np.float32), error.astype(np.float32))
    is_sound = is_measured | (np.isfinite(first - second) & (fields[:, CHANCE] >= LEAST_CHANCE))
    # A vertex inside a cube, which settles an ambiguous one, has no edge to be measured on.
    return whole.only(is_sound & is_on_edge)
