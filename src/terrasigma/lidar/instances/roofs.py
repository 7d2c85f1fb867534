"""Five ways to part roofs into buildings where they touch."""

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.ticks import TICK
from terrasigma.lidar.instances.kernels.cells import BITS, Numbers
from terrasigma.lidar.instances.links import Links, around_cores
from terrasigma.lidar.instances.plans import Plan

_STEP_METRES = 2.0
"""Roofs that differ by less are one building's."""
_SMOOTH_METRES, _RIM_METRES = 0.5, 1.25
_INLIER_METRES, _LEAST_INLIERS, _WINDOW, _BATCH = 0.4, 12, 8, 4096
_RADIUS_METRES, _LEAST_NEIGHBOURS = 1.5, 8

_EAST, _NORTH = np.indices((3, 3)).reshape(2, 9) - 1


def _rises(plan: Plan) -> NDArray[np.float64]:
    """From each cell to those of its 3×3 window, in metres: (9, cells)."""
    window = [plan.tops[plan.beside(*step)] for step in zip(_EAST, _NORTH, strict=True)]
    return (np.array(window) - plan.tops) * TICK


def by_rims_and_growth(plan: Plan) -> Links:
    """Regions grow from what lies well inside the roofs' rims, so they part at narrow necks.

    Where nothing was seen is no rim: wet or dark roofs return only from around their edges."""
    may_be_roof = (plan.index > 0) | plan.is_blind
    inside = [may_be_roof.take(plan.places + offset) for offset in plan.offsets(_RIM_METRES)]
    return around_cores(plan, np.logical_and.reduce(inside))


def by_edges(plan: Plan) -> Links:
    """Sobel's operator finds the steps, and what they enclose is one roof."""
    sobel = np.array([_EAST * (2 - abs(_NORTH)), _NORTH * (2 - abs(_EAST))]) / 4
    return around_cores(plan, np.hypot(*sobel @ _rises(plan)) < _STEP_METRES)


def by_growth(plan: Plan) -> Links:
    """Regions grow from planar seeds, for as long as the surface is smooth."""
    rises, terms = _rises(plan), np.array([np.ones(9), _EAST, _NORTH])
    explained = ((terms @ rises) ** 2 / (terms**2).sum(axis=1, keepdims=True)).sum(axis=0)
    is_seed = (rises**2).sum(axis=0) - explained < 9 * _SMOOTH_METRES**2
    return around_cores(
        plan, is_seed, lambda a, b: np.abs(plan.tops[a] - plan.tops[b]) * TICK < _STEP_METRES
    )


def by_planes(plan: Plan) -> Links:
    """Sample consensus finds the planes of each 4 m square, and planes that meet are one roof."""
    xy, z = np.column_stack(plan.xy), plan.tops * TICK
    slopes = np.column_stack([z[plan.beside(*step)] - z for step in ((3, 0), (0, 3))]) / 3
    _, square = np.unique(xy // _WINDOW @ [plan.depth, 1], return_inverse=True)
    table = np.full((square.max() + 1, _WINDOW**2), -1)
    table[square, xy % _WINDOW @ np.array([_WINDOW, 1])] = np.arange(len(plan))

    def misfits(planes: Numbers, cells: Numbers) -> NDArray[np.float64]:
        """A plane is named after the first of its three cells."""
        rises = (slopes[planes] * (xy[cells] - xy[planes])).sum(axis=-1)
        return np.abs(z[planes] - z[cells] + rises)

    plane, support = np.zeros(len(plan), np.int64), np.zeros(len(plan), np.int64)
    for cells in np.array_split(table, 1 + len(table) // _BATCH):
        tried, is_cell = cells[:, ::3, None], cells >= 0
        fits = (misfits(tried, cells[:, None]) < _INLIER_METRES) & (tried >= 0) & is_cell[:, None]
        votes = fits * fits.sum(axis=2, keepdims=True)
        plane[cells[is_cell]] = np.take_along_axis(tried[..., 0], votes.argmax(axis=1), 1)[is_cell]
        support[cells[is_cell]] = votes.max(axis=1)[is_cell]
    return around_cores(
        plan, support >= _LEAST_INLIERS, lambda a, b: misfits(plane[a], b) < _STEP_METRES
    )


def by_dbscan(plan: Plan) -> Links:
    """DBSCAN on the cells' tops. A border cell goes to its nearest core, not to the first found."""
    from scipy.spatial import KDTree

    x, y = plan.xy
    tree = KDTree(np.column_stack([x << BITS, y << BITS, plan.tops]))
    starts, ends = tree.query_pairs(_RADIUS_METRES / TICK + 1e-6, output_type="ndarray").T
    counts = np.bincount(np.concatenate([starts, ends]), minlength=len(plan))
    return around_cores(plan, counts >= _LEAST_NEIGHBOURS, pairs=(starts, ends))
