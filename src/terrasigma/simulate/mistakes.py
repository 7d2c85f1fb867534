"""Mistakes as vendors make them, planted in labels that are taken to be right."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from terrasigma.geometry.clusters import connected

Codes = NDArray[np.uint8]

GROUND_VEGETATION_BUILDING = ((2,), (3, 4, 5), (6,))
_PATCH_RADII = (1.5, 5.0)
_OBJECT_VOXEL = 1.0


def spoil(
    xyz: NDArray[np.float64],
    codes: Codes,
    rng: np.random.Generator,
    share: float = 0.03,
    *,
    speckle: float = 1 / 3,
    discs: bool = False,
    classes: Sequence[Sequence[int]] = GROUND_VEGETATION_BUILDING,
) -> Codes:
    """Move `share` of all points from one of the `classes` that are present to another.

    `speckle` of them are single points. The rest are one class's points within a ball, or under a
    disc. A point takes the commonest code of its new class.
    """
    counts = np.bincount(codes, minlength=256)
    classes = [group for group in classes if counts[[*group]].any()]
    spoilt = codes.copy()
    if len(classes) < 2:
        return spoilt
    commonest = np.array([max(group, key=counts.__getitem__) for group in classes])
    own = np.select([np.isin(codes, group) for group in classes], range(len(classes)), -1)
    rows = np.flatnonzero(own >= 0)
    wanted, done = min(round(share * len(codes)), len(rows) // 2), 0
    places = xyz[rows, : 2 if discs else 3]
    tree = KDTree(places, balanced_tree=False)
    while (room := round(wanted * (1 - speckle)) - done) > 0:
        centre = rng.integers(len(rows))
        near = np.array(tree.query_ball_point(places[centre], rng.uniform(*_PATCH_RADII)))
        near = near[np.linalg.norm(places[near] - places[centre], axis=1).argsort()]
        patch, kind = rows[near], own[rows[centre]]
        patch = patch[(own[patch] == kind) & (spoilt[patch] == codes[patch])][:room]
        spoilt[patch] = commonest[(kind + rng.integers(1, len(classes))) % len(classes)]
        done += len(patch)
    lone = rng.choice(rows[spoilt[rows] == codes[rows]], wanted - done, replace=False)
    spoilt[lone] = commonest[(own[lone] + rng.integers(1, len(classes), len(lone))) % len(classes)]
    return spoilt


def mislabel_objects(
    xyz: NDArray[np.float64],
    codes: Codes,
    rng: np.random.Generator,
    right: Sequence[int],
    wrong: int,
    share: float,
) -> Codes:
    """Give the code `wrong` to `share` of the objects whose codes are `right`, or to one."""
    spoilt, rows = codes.copy(), np.flatnonzero(np.isin(codes, right))
    if len(rows):
        objects = connected(xyz[rows], _OBJECT_VOXEL, np.zeros(len(rows), int))
        chosen = rng.random(objects.max() + 1) < share
        chosen[rng.choice(objects)] = True
        spoilt[rows[chosen[objects]]] = wrong
    return spoilt
