"""Groups that links join, and that squares hold.

SciPy's graphs, and so `geometry.clusters`, take longer to import than a small tile does to measure.
"""

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel


@kernel
def groups_of(count: int, first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
    """Numbered from 0, in the order of their first members."""
    parents = np.arange(count)
    for k in range(len(first)):
        a, b = first[k], second[k]
        while parents[a] != parents[b]:
            if parents[a] < parents[b]:
                a, b = b, a
            parents[a], a = parents[b], parents[a]
    n_groups = 0
    for node in range(count):
        is_root = parents[node] == node
        parents[node] = n_groups if is_root else parents[parents[node]]
        n_groups += is_root
    return parents


def squares_of(xy: NDArray[np.float64], side: float) -> tuple[NDArray, NDArray[np.int64]]:
    """The south-west corners of those that hold a position, and which one holds each."""
    corners, square = np.unique(xy // side @ [1, 1j], return_inverse=True)
    return np.column_stack([corners.real, corners.imag]) * side, square
