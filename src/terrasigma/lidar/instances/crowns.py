"""Four ways to part a canopy into trees."""

import numpy as np

from terrasigma.geometry.ticks import TICK
from terrasigma.lidar.instances.kernels.cells import Numbers
from terrasigma.lidar.instances.links import TOUCHING, Links, around_cores
from terrasigma.lidar.instances.plans import SIDE, Plan

# A treetop is the highest place within this many metres, plus a share of its height.
WINDOW_METRES, WINDOW_SHARE, _WIDEST_WINDOW = 1.0, 0.06, 5.0
SMOOTHING_METRES = 0.6
_USUAL_HEIGHT = 20.0
VALLEY_METRES, VALLEY_DEPTH = 1.2, 0.1
_FITTED_METRES, _WIDEST_CROWN, _CURVATURES = 2.0, 6.0, (0.1, 2.0)
BANDWIDTH_METRES, SHIFT_METRES = 0.8, 2.0


def _canopy(plan: Plan) -> Numbers:
    """Without the pits where a pulse went deep."""
    return plan.smoothed(plan.tops.take(plan.highest(plan.tops, TOUCHING)), SMOOTHING_METRES)


def _uphill(plan: Plan, canopy: Numbers, widest: float) -> Numbers:
    """Each cell's highest neighbour. Only a treetop is its own."""
    above = plan.highest(canopy, TOUCHING)
    peaks = np.flatnonzero(above == np.arange(len(plan)))
    heights = np.nan_to_num(plan.heights[peaks], nan=_USUAL_HEIGHT)
    windows = (WINDOW_METRES + WINDOW_SHARE * heights).clip(WINDOW_METRES, widest)
    above[peaks] = plan.next_higher(peaks, canopy, windows)
    return above


def by_growth(plan: Plan) -> Links:
    """Regions grow downhill from the treetops until they meet."""
    return np.arange(len(plan)), _uphill(plan, _canopy(plan), _WIDEST_WINDOW)


def by_edges(plan: Plan) -> Links:
    """A difference of Gaussians finds the valleys and rims that enclose each crown."""
    canopy = _canopy(plan)
    bulge = (canopy - plan.smoothed(canopy, VALLEY_METRES)) * TICK
    return around_cores(plan, bulge > VALLEY_DEPTH)


def by_paraboloids(plan: Plan) -> Links:
    """A paraboloid is fitted to each top, and a cell goes to the one that it lies nearest."""
    from scipy.spatial import KDTree

    canopy, xy = _canopy(plan), np.column_stack(plan.xy)
    apexes = np.flatnonzero(_uphill(plan, canopy, 3.0) == np.arange(len(plan)))
    pairs = KDTree(xy[apexes]).sparse_distance_matrix(
        KDTree(xy), _WIDEST_CROWN / SIDE + 1e-6, output_type="ndarray"
    )
    crown, cell = pairs["i"], pairs["j"]
    squares = ((xy[cell] - xy[apexes[crown]]) ** 2).sum(axis=1)
    drops, is_fitted = canopy[apexes[crown]] - canopy[cell], squares <= (_FITTED_METRES / SIDE) ** 2
    products, norms = (np.bincount(crown, is_fitted * squares * k) for k in (drops, squares))
    curvatures = (products / norms.clip(1)).clip(*np.multiply(_CURVATURES, SIDE**2 / TICK))
    # A crown's shape is less sure far from its top.
    misfits = np.abs(drops - curvatures[crown] * squares) * TICK + squares * SIDE**2 / 2
    order = np.lexsort((crown, misfits, cell))
    best = order[np.diff(cell[order], prepend=-1) > 0]
    is_placed = np.bincount(cell, minlength=len(plan)) > 0
    rest = np.flatnonzero(~is_placed)
    uphill = plan.next_higher(rest, canopy, 1.0)
    return np.concatenate([cell[best], rest]), np.concatenate([apexes[crown[best]], uphill])


def by_quick_shift(plan: Plan) -> Links:
    """Mode seeking: each cell joins the nearest one of greater height-weighted density."""
    from scipy.ndimage import gaussian_filter

    weights, rows = np.zeros(len(plan.index), np.float32), np.arange(len(plan))
    weights[plan.places] = np.nan_to_num(plan.heights, nan=_USUAL_HEIGHT).clip(0) ** 2
    density = gaussian_filter(weights.reshape(-1, plan.depth), BANDWIDTH_METRES / SIDE)
    levels = (density.take(plan.places) / TICK).astype(np.int64)
    return rows, plan.next_higher(rows, levels, SHIFT_METRES)
