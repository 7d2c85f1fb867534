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
_CORE_METRES = 4.0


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
    """Link the `pairs` of core cells that `joins` allows. Any other cell goes to the nearest core
    cell; with none in reach, it stays with its like."""
    rest, (starts, ends) = np.flatnonzero(~is_core), pairs or touching(plan)
    nearest, is_lost = plan.nearest(rest, is_core, _CORE_METRES), np.zeros(len(plan), bool)
    is_lost[rest] = nearest == rest
    kept = is_core[starts] & is_core[ends] & (joins(starts, ends) if joins else True)
    kept |= is_lost[starts] & is_lost[ends]
    return np.concatenate([starts[kept], rest]), np.concatenate([ends[kept], nearest])
