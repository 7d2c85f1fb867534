"""Quick searches for the points near a wire, among the millions round its span.

A path is a wire's positions at equal steps, within 45 degrees of the span's axis.
"""

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline, kernel
from terrasigma.lidar.corridors.arcs import Rows
from terrasigma.lidar.corridors.surroundings import Local

Floats32 = NDArray[np.float32]


@inline
def _distance(local: Local, i: int, path: Local, per_metre: float, furthest: float) -> float:
    """From the tangent beside a point: good to centimetres. May be infinite past `furthest`."""
    last, place = path.shape[1] - 1, (local[0, i] - path[0, 0]) * per_metre
    k = min(max(int(place), 0), last - 1)
    lean, slope = path[1, k + 1] - path[1, k], path[2, k + 1] - path[2, k]
    share = min(max(place, 0), last) - k
    aside = local[1, i] - path[1, k] - share * lean
    above = local[2, i] - path[2, k] - share * slope
    secant = 1 + (lean * lean + slope * slope) * per_metre**2
    if aside * aside + above * above > furthest * furthest * secant:
        return np.inf
    past, slant = (place - k - share) / per_metre, (lean * aside + slope * above) * per_metre
    # Beyond an end, the nearest place may be the end itself.
    ahead = (past + slant) ** 2 / secant * (past * (past + slant) <= 0)
    return np.sqrt(max(past * past + aside * aside + above * above - ahead, 0))


@kernel
def nearly_nearest(
    local: Local,
    path: Local,
    groups: NDArray[np.uint8],
    is_sure: NDArray[np.bool_],
    limits: Floats32,
    slack: float,
) -> tuple[Rows, Floats32]:
    """The points that are within `slack` of their group's limit, or of its nearest sure point so
    far; and their distances."""
    rows, found, count = np.empty(len(groups), np.intp), np.empty(len(groups), np.float32), 0
    per_metre = (path.shape[1] - 1) / (path[0, -1] - path[0, 0])
    furthest = np.full(len(limits), np.inf)
    # A sample first, so that most points fail at once.
    for step in (64, 1):
        count = 0
        for i in range(0, len(groups), step):
            group = groups[i]
            distance = _distance(local, i, path, per_metre, furthest[group])
            if distance < furthest[group]:
                rows[count], found[count] = i, distance
                count += 1
                if is_sure[i]:
                    furthest[group] = min(furthest[group], max(distance, limits[group]) + slack)
    return rows[:count], found[:count]


@kernel
def within(local: Local, path: Local, reach: float) -> NDArray[np.bool_]:
    per_metre = (path.shape[1] - 1) / (path[0, -1] - path[0, 0])
    is_near = np.empty(local.shape[1], np.bool_)
    for i in range(len(is_near)):
        is_near[i] = _distance(local, i, path, per_metre, reach) < reach
    return is_near
