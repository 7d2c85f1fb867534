"""What the network sees of a patch of lidar. Training and inference both come through here.

No intensity or colour is used: both differ too much from one sensor to the next.
"""

from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline, kernel
from terrasigma.compiled.lanes import FLOAT_LANES, larger, load, repeat, store
from terrasigma.compiled.workers import SERIAL, Workers
from terrasigma.geometry import shapes, terrain
from terrasigma.geometry.relief import N_SURFACES, OPENINGS, Raster, Relief
from terrasigma.geometry.ticks import METRE_BITS, MULTIPLE_RETURNS, NOT_LAST_RETURN, TICK, Cloud
from terrasigma.geometry.voxels import Pyramid, Table
from terrasigma.lidar.blocks import VOXEL_BYTES, Block
from terrasigma.nets.compiled_ops import Floats, aligned_empty
from terrasigma.nets.voxel_unet import VoxelGraph

FEATURE_SET = "voxel-shapes-2"
"""Stored in each model. Any change to what a feature means needs a new name."""
N_LEVELS = 5
"""Voxels of 0.5, 1, 2, 4 and 8 m."""
N_POINT_FEATURES = 48
N_VOXEL_FEATURES = (shapes.N_MEASURES, 48, *[shapes.N_MEASURES] * 3)

CONTEXT_METRES = 32
"""How far the network looks."""
HALO_METRES = CONTEXT_METRES + max(OPENINGS[-1] + 1, terrain.REACH_METRES)
"""The context, and the relief that it depends on. Nothing further away changes a result."""

_FINEST_BITS = METRE_BITS - 1
_N_PLANES = 3
_TERRAIN = 32
"""Where the terrain's measures start, for points and for one-metre voxels."""
_GRAIN = _TERRAIN + terrain.N_MEASURES - 1
"""The terrain's spare column holds the finest voxels' grain."""
_NO_GRAIN = -0.02
PLAIN_COLUMNS = np.array(
    [
        *(shapes.THICKNESS, shapes.TILT, shapes.SPARSENESS, shapes.MULTIPLE_SHARE),
        *(shapes.N_MEASURES + k for k in (0, 2, 4, N_SURFACES, N_SURFACES + 2)),
        *(_TERRAIN - 2, _TERRAIN - 1, _TERRAIN + terrain.ABOVE_PLANES, _TERRAIN + terrain.SLOPE),
    ]
)
"""Point features that vendors' own rules are made of: roughness, height, returns and slope."""

# Every feature is squashed by h / (1 + |h|) after a gain, which for lengths is per metre. Shape
# gains are for 1 m voxels and fall with their size; slowly, where centimetres tell water from land.
_SHAPE_GAINS = np.array([1, 1.5, 16, 5, 12, 12, 3, 2, *[3] * 8])
_SHAPE_GAIN_POWERS = np.array([1, 1, 0.5, 0.5, 0.5, 0.5, 1, 1, *[0] * 8])
_TERRAIN_GAINS = [6, 3, 1.5, 2, *[0.4] * 4, 2, 4, 4, 4, 30]
_SURFACE_GAINS = np.array(
    [*[3] * N_SURFACES, *[0.2] * N_SURFACES, 2, 1, 0.5, *_TERRAIN_GAINS], np.float32
)
_OFFSET_GAINS = [12, 6, 8, 3, 4, 1.5]
_POINT_GAINS = np.array(
    [8, 1, 1, 6, 4, 3, 2, 1, *_OFFSET_GAINS, 100, 100, 8, 5, 3, *_TERRAIN_GAINS], np.float32
)


class Patch:
    """The voxel graph of `near` points. `far` points only add to the relief around them."""

    def __init__(
        self,
        extent: tuple[int, int],
        near: Iterable[Cloud],
        far: Iterable[Cloud] = (),
        n_expected: int = 1,
        workers: Workers = SERIAL,
    ) -> None:
        self._pyramid = Pyramid(extent, _FINEST_BITS, N_LEVELS, n_expected)
        relief, self._terrain = Relief(extent), terrain.Terrain(extent)
        for cloud in near:
            for collector in (self._pyramid, relief, self._terrain):
                collector.add(cloud)
        for cloud in far:
            relief.add(cloud)
            self._terrain.add(cloud)
        levels = self._pyramid.finish(workers)

        centroids = _centroids(levels[1].moments)
        features, planes, grains = [], [], []
        for k, level in enumerate(levels):
            described = shapes.describe(levels, k, workers)
            # The moments are the largest tables, and nothing needs them now.
            level.moments = level.moments[:0].copy()
            side = (1 << level.bits) * TICK
            gains = (_SHAPE_GAINS / side**_SHAPE_GAIN_POWERS).astype(np.float32)
            workers.over_rows(_squash, 1, len(level), described.measures, gains)
            features.append(described.measures)
            grains.append(described.grain)
            planes.append((described.centres, described.normals))
        self._planes = tuple(planes[:_N_PLANES])
        self._finest = features[0], grains[0]

        self._surfaces = np.empty((N_SURFACES, len(centroids)), np.int32)
        for surface, raster in zip(self._surfaces, relief.surfaces(), strict=True):
            _sample(raster, centroids, surface)
        with_heights = aligned_empty(len(centroids), N_VOXEL_FEATURES[1])
        self._terrain.finish(*_bounds(centroids))
        self._terrain.describe(centroids[1:], with_heights[1:], _TERRAIN)
        with_heights[0] = 0
        _pool_grain(grains[0], levels[1].children, with_heights)
        workers.over_rows(
            _add_heights, 0, len(centroids), features[1], centroids, self._surfaces, with_heights
        )
        features[1] = with_heights
        self._graph: VoxelGraph | None = VoxelGraph(
            features,
            [level.children for level in levels],
            [level.neighbours for level in levels],
            [level.parent for level in levels],
        )
        self._parents = tuple(level.parent for level in levels[:_N_PLANES])

    @classmethod
    def around(cls, block: Block, workers: Workers = SERIAL) -> Self:
        """All that the block's own points depend on. The block needs a halo of `HALO_METRES`."""
        return cls(
            block.extent,
            near=(piece.cloud for piece in block.pieces(CONTEXT_METRES)),
            far=(piece.cloud for piece in block.pieces(HALO_METRES, beyond=CONTEXT_METRES)),
            n_expected=min(block.count(CONTEXT_METRES), block.n_bytes() // VOXEL_BYTES) + 1,
            workers=workers,
        )

    def take_graph(self) -> VoxelGraph:
        """The network's input. It is handed over once, so that its memory goes when it is used."""
        graph, self._graph = self._graph, None
        assert graph is not None
        return graph

    def point_features(self, cloud: Cloud) -> tuple[Floats, Table]:
        """The features of some of the near points, and the one-metre voxel of each."""
        voxel = self._pyramid.locate(cloud)
        features = aligned_empty(len(cloud), N_POINT_FEATURES)
        self._terrain.describe(cloud, features, _TERRAIN)
        _describe_points(
            cloud, voxel, self._parents, self._planes, self._finest, self._surfaces, features
        )
        return features, voxel

    def two_metre_voxels(self, one_metre: Table) -> Table:
        return self._parents[1].take(one_metre)


@inline
def _squash_row(values: Floats, at: int, gains: Floats) -> None:
    for column in range(0, len(gains), FLOAT_LANES):
        gained = load(values, at + column) * load(gains, column)
        store(values, at + column, gained / (repeat(1) + larger(gained, repeat(0) - gained)))


@kernel
def _squash(start: int, stop: int, measures: Floats, gains: Floats) -> None:
    for row in range(start, stop):
        _squash_row(measures, row * shapes.N_MEASURES, gains)


@kernel
def _centroids(moments: NDArray[np.int64]) -> Table:
    centroids = np.zeros((len(moments), 3), np.int32)
    for voxel in range(1, len(moments)):
        for axis in range(3):
            centroids[voxel, axis] = shapes.centroid(moments, voxel, axis)
    return centroids


@kernel
def _bounds(centroids: Table) -> tuple[Table, Table]:
    low, high = centroids[-1, :2].copy(), centroids[-1, :2].copy()
    for voxel in range(1, len(centroids)):
        for axis in range(2):
            low[axis] = min(low[axis], centroids[voxel, axis])
            high[axis] = max(high[axis], centroids[voxel, axis])
    return low, high


@kernel
def _sample(raster: Raster, centroids: Table, out: Table) -> None:
    for voxel in range(len(out)):
        out[voxel] = raster[centroids[voxel, 0] >> METRE_BITS, centroids[voxel, 1] >> METRE_BITS]


@kernel
def _pool_grain(grain: Floats, children: Table, out: Floats) -> None:
    for voxel in range(1, len(out)):
        total, count = np.float32(0), 0
        for k in range(8):
            own = grain[np.uint32(children[voxel, k])]
            total, count = total + own, count + (own > 0)
        out[voxel, _GRAIN] = total / count if count else _NO_GRAIN


@kernel
def _add_heights(
    start: int, stop: int, measures: Floats, centroids: Table, surfaces: Table, out: Floats
) -> None:
    for voxel in range(start, stop):
        for k in range(shapes.N_MEASURES):
            out[voxel, k] = measures[voxel, k]
        for k in range(N_SURFACES):
            height = (centroids[voxel, 2] - surfaces[k, voxel]) * TICK
            out[voxel, shapes.N_MEASURES + k] = height
            out[voxel, shapes.N_MEASURES + N_SURFACES + k] = height
    for voxel in range(start, stop):
        _squash_row(out, voxel * out.shape[1] + shapes.N_MEASURES, _SURFACE_GAINS)


@kernel
def _describe_points(
    cloud: Cloud,
    voxel: Table,
    parents: tuple[Table, ...],
    planes: tuple[tuple[Table, Floats], ...],
    finest: tuple[Floats, Floats],
    surfaces: Table,
    out: Floats,
) -> None:
    """A row is the finest voxel's shape; the point's heights, plane offsets and returns; terrain.

    `voxel` comes in as each point's finest voxel, and leaves as that voxel's parent.
    """
    heights, tick = shapes.N_MEASURES, np.float32(TICK)
    offsets = heights + N_SURFACES
    containing, (measures, grain) = voxel.copy(), finest
    for i in range(len(cloud)):
        for k in range(0, shapes.N_MEASURES, FLOAT_LANES):
            store(out, i * N_POINT_FEATURES + k, load(measures, voxel[i] * shapes.N_MEASURES + k))
        own = grain[np.uint32(voxel[i])]
        out[i, _GRAIN] = own if own > 0 else np.float32(_NO_GRAIN)
        voxel[i] = parents[0][np.uint32(voxel[i])]
        for k in range(N_SURFACES):
            out[i, heights + k] = np.float32(cloud[i, 2] - surfaces[k, np.uint32(voxel[i])]) * tick
        out[i, _TERRAIN - 2] = cloud[i, 3] & MULTIPLE_RETURNS
        out[i, _TERRAIN - 1] = cloud[i, 3] & NOT_LAST_RETURN
    for level in range(_N_PLANES):
        (centres, normals), parent = planes[level], parents[level]
        for i in range(len(cloud)):
            at = np.uint32(containing[i])
            dx = np.float32(cloud[i, 0] - centres[at, 0])
            dy = np.float32(cloud[i, 1] - centres[at, 1])
            dz = np.float32(cloud[i, 2] - centres[at, 2])
            above_plane = dx * normals[at, 0] + dy * normals[at, 1] + dz * normals[at, 2]
            out[i, offsets + 2 * level] = above_plane * tick
            out[i, offsets + 2 * level + 1] = dz * tick
            containing[i] = parent[at]
    for i in range(len(cloud)):
        _squash_row(out, i * N_POINT_FEATURES + heights, _POINT_GAINS)
