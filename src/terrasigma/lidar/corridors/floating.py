"""Haze, birds and sensor noise above the wires, labelled as vegetation."""

from collections.abc import Iterator

import numpy as np

from terrasigma.geometry.clusters import connected
from terrasigma.lidar.corridors.arcs import Rows
from terrasigma.lidar.corridors.catenary import Floats
from terrasigma.lidar.corridors.flaws import Flaw, by_section, cubes
from terrasigma.lidar.corridors.legend import NOISE, VEGETATION
from terrasigma.lidar.corridors.surroundings import Surroundings
from terrasigma.report.corridor_facts import NOISE_ABOVE

DEPTH_METRES = 6.0
"""Nothing that stands may come this near to it, from below or from the side."""
_LINK_METRES, _BESIDE_METRES, _SECTION_METRES = 2.0, 6.0, 50.0
# Beneath low wires a lone crown may hide its own trunk.
_HIGH_METRES, _SURE, _LIKELY = 15.0, 0.98, 0.8


def floating(
    around: Surroundings, rows: Rows, rises: Floats, half_width: float, headroom: float
) -> Iterator[Flaw]:
    """`rows` are all the loose points down to `DEPTH_METRES` below the lowest wire, and `rises`
    their heights above it. `headroom` is that wire's own usual height."""
    local, is_plant = around.local[:, rows], around.kinds[rows] == VEGETATION
    is_over = (np.abs(local[1]) < half_width + _BESIDE_METRES) & (rises > 0) & is_plant
    is_over &= (local[0] >= 0) & (local[0] < around.axis.length)
    if not is_over.any():
        return
    groups = connected(local.T.astype(float), _LINK_METRES, np.zeros(len(rows), int))
    # What reaches below the wire stands on something, and so may what leaves the strip.
    is_rooted = (rises <= 0) | (np.abs(local[1]) > half_width + 3 * _BESIDE_METRES)
    is_standing = (np.bincount(groups, is_rooted) > 0)[groups]
    standing, found = local[:, is_standing], []
    for group in np.unique(groups[is_over & ~is_standing]).tolist():
        own = np.flatnonzero(groups == group)
        low, high = (end(local[:, own], axis=1, keepdims=True) for end in (np.min, np.max))
        if not ((standing > low - DEPTH_METRES) & (standing < high + DEPTH_METRES)).all(0).any():
            found.append(own[is_plant[own]])
    if not found:
        return
    starts = np.array([local[0, own].min() for own in found])
    for section in by_section(starts, _SECTION_METRES):
        own = np.concatenate([found[k] for k in section])
        counted = f"{len(own):,} points float" if len(own) > 1 else "one point floats"
        why, size = f"{counted} above the wires", cubes(around.xyz(rows[own]))
        yield Flaw(
            NOISE_ABOVE, rows[own], NOISE, _SURE if headroom > _HIGH_METRES else _LIKELY, size, why
        )
