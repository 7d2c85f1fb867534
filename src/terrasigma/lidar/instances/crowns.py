"""Five ways to part a canopy into trees."""

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.ticks import TICK
from terrasigma.lidar.instances.kernels.cells import Numbers
from terrasigma.lidar.instances.links import TOUCHING, Links, around_cores
from terrasigma.lidar.instances.plans import SIDE, Plan

# Each method's constants did best on simulated stands. A window or a dip is some metres, plus a
# share of the tree's height.
_SMOOTHING_METRES, _WIDEST_CROWN, _USUAL_HEIGHT = 0.5, 6.0, 20.0
_WINDOW, _NARROW_WINDOW = (1.0, 0.1), (1.0, 0.06)
_BOUGH_SHARE, _DIP_SHARE = 0.25, 0.04
_VALLEY_METRES, _LEAST_BULGE = 2.0, 0.1
_FITTED_METRES, _CURVATURES, _WIDEST_FITTED_WINDOW = 2.0, (0.1, 2.0), 4.0
_BANDWIDTH_METRES, _SHIFT_METRES = 1.2, 1.5


def _canopy(plan: Plan) -> Numbers:
    """Without the pits where a pulse went deep."""
    return plan.smoothed(plan.tops.take(plan.highest(plan.tops, TOUCHING)), _SMOOTHING_METRES)


def _heights(plan: Plan, rows: Numbers) -> NDArray[np.float32]:
    return np.nan_to_num(plan.heights[rows], nan=_USUAL_HEIGHT).clip(0)


def _uphill(
    plan: Plan, canopy: Numbers, window: tuple[float, float], widest: float = _WIDEST_CROWN
) -> tuple[Numbers, Numbers]:
    """A higher cell for each; and the treetops, which have none in their windows."""
    above = plan.highest(canopy, TOUCHING)
    peaks = np.flatnonzero(above == np.arange(len(plan)))
    windows = (window[0] + window[1] * _heights(plan, peaks)).clip(max=widest)
    above[peaks] = plan.next_higher(peaks, canopy, windows)
    return above, peaks[above[peaks] == peaks]


def by_growth(plan: Plan) -> Links:
    """Regions grow downhill from the treetops until they meet."""
    return np.arange(len(plan)), _uphill(plan, _canopy(plan), _WINDOW)[0]


def by_growth_and_valleys(plan: Plan) -> Links:
    """Regions grow from every bough; one joins a higher one nearby if no valley lies between."""
    canopy = _canopy(plan)
    above, tops = _uphill(plan, canopy, _NARROW_WINDOW)
    heights = _heights(plan, tops)
    higher = plan.next_higher(tops, canopy, (_BOUGH_SHARE * heights).clip(max=_WIDEST_CROWN))
    starts, ends = (np.array(np.divmod(plan.places[own], plan.depth)) for own in (tops, higher))
    shares = np.linspace(0, 1, 9)[1:-1, None, None]
    x, y = (starts + np.rint(shares * (ends - starts)).astype(np.int64)).swapaxes(0, 1)
    between = plan.index[x * plan.depth + y] - 1
    dips = np.where(between < 0, np.inf, (canopy[tops] - canopy[between]) * TICK).max(axis=0)
    above[tops] = np.where(dips < _DIP_SHARE * heights, higher, tops)
    return np.arange(len(plan)), above


def by_edges(plan: Plan) -> Links:
    """A difference of Gaussians finds the valleys and rims that enclose each crown."""
    canopy = _canopy(plan)
    bulge = (canopy - plan.smoothed(canopy, _VALLEY_METRES)) * TICK
    return around_cores(plan, bulge > _LEAST_BULGE)


def by_paraboloids(plan: Plan) -> Links:
    """A paraboloid is fitted to each top, and a cell goes to the one that it lies nearest."""
    from scipy.spatial import KDTree

    canopy, xy = _canopy(plan), np.column_stack(plan.xy)
    _, apexes = _uphill(plan, canopy, _WINDOW, _WIDEST_FITTED_WINDOW)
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
    weights[plan.places] = _heights(plan, rows) ** 2
    density = gaussian_filter(weights.reshape(-1, plan.depth), _BANDWIDTH_METRES / SIDE)
    levels = (density.take(plan.places) / TICK).astype(np.int64)
    return rows, plan.next_higher(rows, levels, _SHIFT_METRES)
