"""How far apart two clouds are, in their own unit."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist


def gaps(points: NDArray, others: NDArray) -> NDArray[np.float64]:
    """From each point to the nearest of the others."""
    return KDTree(others).query(points)[0]


def chamfer_distance(one: NDArray, other: NDArray) -> float:
    """The mean gap from each cloud to the other, the two added."""
    return float(gaps(one, other).mean() + gaps(other, one).mean())


def earth_movers_distance(one: NDArray, other: NDArray, count: int = 256, seed: int = 0) -> float:
    """The mean length of the best one-to-one matching of `count` points from each.

    Unlike Chamfer's, it notices uneven density. Clouds of `count` points are matched exactly; a
    larger one is sampled, and a smaller one repeated.
    """
    random = np.random.default_rng(seed)
    lengths = cdist(*(np.resize(random.permutation(own), (count, 3)) for own in (one, other)))
    return float(lengths[linear_sum_assignment(lengths)].mean())
