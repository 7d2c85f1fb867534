"""Haze, birds and sensor noise among the wires, which are no obstacle whatever their label."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.clusters import connected
from terrasigma.lidar.corridors.arcs import Rows
from terrasigma.lidar.corridors.flaws import Flaw, by_section, cubes
from terrasigma.lidar.corridors.legend import GROUND, NOISE, OTHER, VEGETATION
from terrasigma.lidar.corridors.solids import stops_pulses
from terrasigma.lidar.corridors.surroundings import Surroundings
from terrasigma.report.corridor_facts import NOISE_ABOVE

AMONG_METRES = 2.0
"""Down to this far below the lowest wire, a point is among the wires."""
_APART_METRES, _LINK_METRES, _BESIDE_METRES, _SECTION_METRES = 6.0, 2.0, 6.0, 50.0
# Beside low wires a lone crown may hide its own trunk.
_HIGH_METRES, _SURE, _LIKELY, _EVEN = 15.0, 0.98, 0.8, 0.5
_MOST_STRAYS = 2


@dataclass(frozen=True, eq=False)
class Floating:
    around: Surroundings
    rises: NDArray[np.float32]
    """Of every point, above the lowest wire."""
    groups: list[Rows]
    """Those among or above the wires, with nothing that stands anywhere near."""
    dense: list[Rows]
    """Others that would be so, but may as well be crowns whose trunks are hidden."""

    @classmethod
    def of(
        cls, around: Surroundings, rises: NDArray[np.float32], is_loose: NDArray, half_width: float
    ) -> Self:
        """Points that are not loose belong to the line."""
        rows = np.flatnonzero(rises > -AMONG_METRES - _APART_METRES)
        rows = rows[is_loose[rows] & (around.kinds[rows] <= OTHER)]
        local, is_high = around.local[:, rows], rises[rows] > -AMONG_METRES
        is_over = is_high & (np.abs(local[1]) < half_width + _BESIDE_METRES)
        if not is_over.any():
            return cls(around, rises, [], [])
        groups = connected(local.T.astype(float), _LINK_METRES, np.zeros(len(rows), int))
        # What reaches lower stands on something, and so may what leaves the strip.
        is_rooted = ~is_high | (np.abs(local[1]) > half_width + 3 * _BESIDE_METRES)
        is_standing = (np.bincount(groups, is_rooted) > 0)[groups]
        order = groups.argsort(kind="stable")
        edges = groups[order].searchsorted(np.arange(groups.max() + 2))
        numbers = np.unique(groups[is_over & ~is_standing]).tolist()
        adrift = [rows[order[edges[k] : edges[k + 1]]] for k in numbers]
        adrift = _apart(around, adrift, rows[is_standing])
        dense, thin = list[Rows](), list[Rows]()
        for own in adrift:
            (dense if stops_pulses(around, own) else thin).append(own)
        return cls(around, rises, _apart(around, thin, np.concatenate([rows[:0], *dense])), dense)

    @property
    def probability(self) -> float:
        """That a group is no solid thing."""
        depths = -self.rises[self.around.kinds == GROUND]
        return _SURE if len(depths) and depths.mean() > _HIGH_METRES else _LIKELY

    def dismissed(self) -> Rows:
        """Vegetation, and lone points. Anything else may be a cable or a jib."""
        is_plant = self.around.kinds == VEGETATION
        parts = (own if len(own) <= _MOST_STRAYS else own[is_plant[own]] for own in self.groups)
        return np.concatenate([np.empty(0, np.intp), *parts])

    def flaws(self) -> Iterator[Flaw]:
        yield from self._flaws(self.groups, self.probability)
        yield from self._flaws(self.dense, _EVEN)

    def _flaws(self, groups: list[Rows], probability: float) -> Iterator[Flaw]:
        around = self.around
        plants = [own[around.kinds[own] == VEGETATION] for own in groups]
        plants = [own for own in plants if len(own) and self.rises[own].min() > 0]
        # A span answers only for what is abreast of it.
        middles = np.array([around.local[0, own].mean() for own in plants])
        abreast = np.flatnonzero((middles >= 0) & (middles < around.axis.length))
        for section in by_section(middles[abreast], _SECTION_METRES):
            own = np.concatenate([plants[k] for k in abreast[section]])
            if len(own) > _MOST_STRAYS:
                why = f"{len(own):,} points float above the wires"
                yield Flaw(NOISE_ABOVE, own, NOISE, probability, cubes(around.xyz(own)), why)


def _apart(around: Surroundings, groups: list[Rows], others: Rows) -> list[Rows]:
    """The groups that have none of the other points near."""
    standing, found = around.local[:, others[around.local[0, others].argsort()]], []
    for rows in groups:
        own = around.local[:, rows]
        low, high = own.min(axis=1) - _APART_METRES, own.max(axis=1) + _APART_METRES
        abreast = standing[:, slice(*standing[0].searchsorted([low[0], high[0]]))].T
        if not ((abreast > low) & (abreast < high)).all(axis=1).any():
            found.append(rows)
    return found
