"""Which pixels become points, and the shape of the cloud round each."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry import shapes
from terrasigma.geometry.ticks import METRE_BITS, TICKS_PER_METRE
from terrasigma.geometry.voxels import Pyramid
from terrasigma.road.lens import Floats

FEATURES = (
    *("linearity", "planarity", "verticality", "surface variation"),
    *("sphericity", "anisotropy", "omnivariance", "eigenentropy"),
)
DEFAULT_RANGE = 1.0, 40.0
LONGEST_RANGE = 200.0
# A surface seen more nearly edge-on than this is a smear between an object and what is behind it.
_STEEPEST = math.tan(math.radians(86))
_ON_ROAD = 0.4
_FEWEST_NEIGHBOURS = 4
# Voxels are 0.25 m, and double at each of these depths, as the points thin out.
_FINEST_BITS, _DOUBLINGS = METRE_BITS - 2, (10.0, 20.0)


@dataclass(frozen=True)
class Cloud:
    """Masks over the grid; each leaves out more than the last."""

    in_range: NDArray[np.bool_]
    is_solid: NDArray[np.bool_]
    """And not in a streak."""
    is_kept: NDArray[np.bool_]
    """And not isolated."""
    features: Floats
    """(features, rows, columns), from 0 to 1. They are 0 where it is not solid."""
    voxels: NDArray[np.intp]
    """Pixels with the same number share their features."""


def make_cloud(depth: Floats, points: Floats, focal: float, reach: tuple[float, float]) -> Cloud:
    in_range = (depth >= reach[0]) & (depth <= reach[1])
    down, across = (abs(slope) * focal for slope in np.gradient(np.log(depth)))
    # The far road is seen edge-on too, but only down the photo.
    is_streak = (across > _STEEPEST) | (down > _STEEPEST) & (points[2] > _ON_ROAD)
    is_solid = in_range & ~is_streak
    features, is_kept = np.zeros((len(FEATURES), *depth.shape), np.float32), is_solid.copy()
    places = np.zeros(depth.shape, np.intp)
    if is_solid.any():
        table, rows = _describe(points[:, is_solid], np.digitize(depth[is_solid], _DOUBLINGS))
        places[is_solid] = rows
        features = table[:-1].take(places, axis=1)
        is_kept &= table[-1].take(places) > _FEWEST_NEIGHBOURS - 0.5
    return Cloud(in_range, is_solid, is_kept, features, places)


def _describe(xyz: Floats, levels: NDArray[np.intp]) -> tuple[Floats, NDArray[np.intp]]:
    """A column for each voxel, of features and then a count, and each point's column."""
    ticks = np.zeros((xyz.shape[1], 4), np.int32)
    ticks[:, :3] = ((xyz - np.floor(xyz.min(axis=1, keepdims=True))) * TICKS_PER_METRE).T
    extent = int(ticks[:, 0].max()) + 1, int(ticks[:, 1].max()) + 1
    pyramid = Pyramid(extent, _FINEST_BITS, len(_DOUBLINGS) + 1, len(ticks) // 4 + 8)
    pyramid.add(ticks)
    voxels, stack = pyramid.locate(ticks), pyramid.finish()
    tables, rows = [np.zeros((len(FEATURES) + 1, 1), np.float32)], np.zeros(len(ticks), np.intp)
    for k, level in enumerate(stack):
        is_own, is_used = levels == k, np.zeros(len(level), bool)
        is_used[voxels[is_own]] = True
        rows[is_own] = (sum(t.shape[1] for t in tables) - 1 + is_used.cumsum())[voxels[is_own]]
        found = shapes.describe(stack, k)
        tables.append(_features(found.measures[is_used], found.normals[is_used]))
        voxels = level.parent[voxels]
    return np.hstack(tables), rows


def _features(measures: Floats, normals: Floats) -> Floats:
    """The covariance's eigenvalues are the roots of a cubic in its invariants."""
    trace, width, thickness = (
        measures[:, [shapes.LENGTH, shapes.WIDTH, shapes.THICKNESS]].T.astype(float) ** 2
    )
    minors = width / trace
    product = minors * thickness / trace
    radius = np.sqrt(np.maximum(1 - 3 * minors, 1e-12)) / 3
    angle = np.arccos(((2 - 9 * minors + 27 * product) / (54 * radius**3)).clip(-1, 1)) / 3
    roots = (1 / 3 + 2 * radius * np.cos(angle + np.array([[0], [-2], [2]]) * np.pi / 3)).clip(1e-9)
    a, b, c = roots
    return np.array(
        [
            *((a - b) / a, (b - c) / a, 1 - abs(normals[:, 2]), c),
            *(
                c / a,
                (a - c) / a,
                np.cbrt(product),
                -(roots * np.log(roots)).sum(axis=0) / np.log(3),
            ),
            measures[:, shapes.SPARSENESS] ** -2,
        ],
        np.float32,
    )
