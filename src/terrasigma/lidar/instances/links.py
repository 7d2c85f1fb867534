"""A method of segmentation links cells; an object is all the cells that links connect.

A link may depend only on what lies within `plans.CONTEXT_METRES` of its start. Objects of any
length are then the same however the survey is cut into blocks.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.instances.kernels.cells import Numbers
from terrasigma.lidar.instances.plans import Plan

Links = tuple[Numbers, Numbers]
"""The cells at which they start, and those at which they end."""

TOUCHING = 0.75
"""The metres within which a cell's eight neighbours lie."""
_GROWTH_STEPS = 8


def touching(plan: Plan) -> Links:
    """Each pair of neighbours, once."""
    ends = np.concatenate([plan.beside(*step) for step in ((0, 1), (1, -1), (1, 0), (1, 1))])
    return np.tile(np.arange(len(plan)), 4), ends


def around_cores(
    plan: Plan,
    is_core: NDArray[np.bool_],
    joins: Callable[[Numbers, Numbers], NDArray[np.bool_]] | None = None,
    pairs: Links | None = None,
) -> Links:
    """Link the `pairs` of core cells that `joins` allows. The cores then grow over the others, a
    cell at a time, so none leaps a gap. Cells that they do not reach stay with their like."""
    rest, is_reached, grown = np.flatnonzero(~is_core), is_core.copy(), []
    for _ in range(_GROWTH_STEPS):
        nearest = plan.nearest(rest, is_reached, TOUCHING)
        grown.append(np.array([rest, nearest])[:, nearest != rest])
        is_reached[grown[-1][0]], rest = True, rest[nearest == rest]
    starts, ends = pairs or touching(plan)
    kept = is_core[starts] & is_core[ends] & (joins(starts, ends) if joins else True)
    kept |= ~is_reached[starts] & ~is_reached[ends]
    starts, ends = np.hstack([[starts[kept], ends[kept]], *grown])
    return starts, ends
