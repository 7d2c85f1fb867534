"""Crowns and other solid things, whose labels would have them pass for part of a line."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.clusters import connected, number_rows
from terrasigma.lidar.corridors.arcs import Rows
from terrasigma.lidar.corridors.flaws import Flaw, cubes
from terrasigma.lidar.corridors.legend import BUILDING, TOWER, VEGETATION, WIRE
from terrasigma.lidar.corridors.surroundings import Surroundings
from terrasigma.report.corridor_facts import SPECKLE

PROBABILITY = 0.9
"""That such a point is an obstacle."""
_FEWEST_POINTS, _LINK_METRES, _PLAN_METRES = 15, 1.0, 2.0
# Haze stops few pulses, and wires, insulators and arms are thin.
_STOPPED_SHARE, _THINNEST_METRES = 0.3, 0.25
_TOUCH_METRES, _TOUCHED_POINTS = 1.5, 3


def stops_pulses(around: Surroundings, rows: Rows) -> bool:
    """Whether some points are nearly as dense, from above, as the survey."""
    if len(rows) < _FEWEST_POINTS:
        return False
    n_cells = number_rows(*around.local[:2, rows] // _PLAN_METRES).max() + 1
    return bool(len(rows) > _STOPPED_SHARE * around.density * n_cells * _PLAN_METRES**2)


def solids(around: Surroundings, rows: Rows) -> Iterator[Rows]:
    """The groups among some points that stop pulses, and have depth every way."""
    groups = connected(
        around.local[:, rows].T.astype(float), _LINK_METRES, np.zeros(len(rows), int)
    )
    for group in np.flatnonzero(np.bincount(groups) >= _FEWEST_POINTS):
        own = rows[groups == group]
        thinnest = np.linalg.eigvalsh(np.cov(around.local[:, own]))[0]
        if thinnest > _THINNEST_METRES**2 and stops_pulses(around, own):
            yield own


def intruders(around: Surroundings, is_loose: NDArray[np.bool_]) -> tuple[Rows, list[Flaw]]:
    """Points labelled wire or tower, on no conductor or support, that belong to something else."""
    # A sure tower that holds no wire is an obstacle in its own right.
    is_line = (around.kinds == WIRE) | ((around.kinds == TOWER) & (around.doubts > 0))
    strays = np.flatnonzero(is_line & is_loose)
    clumps = [*solids(around, strays)]
    flaws = []
    for own in clumps:
        own = own[around.kinds[own] == WIRE]
        if len(own) and 0 <= around.local[0, own].mean() < around.axis.length:
            why = f"{len(own):,} points are a solid clump, on no conductor"
            flaws.append(Flaw(SPECKLE, own, VEGETATION, PROBABILITY, cubes(around.xyz(own)), why))
    return np.unique(np.concatenate([*clumps, _tips(around, strays, is_loose)])), flaws


def _tips(around: Surroundings, strays: Rows, is_loose: NDArray[np.bool_]) -> Rows:
    """Those that touch a tree or a building."""
    if not len(strays):
        return strays
    low = around.local[2, strays].min() - _TOUCH_METRES
    others = np.flatnonzero((around.local[2] > low) & (around.kinds <= BUILDING) & is_loose)
    return strays[around.count_near(strays, others) >= _TOUCHED_POINTS]
