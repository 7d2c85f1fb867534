"""The points in and round a tower."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.corridors.arcs import Rows
from terrasigma.lidar.corridors.flaws import Flaw, cubes
from terrasigma.lidar.corridors.legend import GROUND, OTHER, TOWER, WIRE
from terrasigma.lidar.corridors.solids import solids
from terrasigma.lidar.corridors.supports import Support
from terrasigma.lidar.corridors.surroundings import Surroundings
from terrasigma.report.corridor_facts import FALSE_POLE, SPECKLE

MARGIN_METRES = 2.0
_DEEPEST_METRES, _UNDERGROWTH_METRES, _TALLEST_METRES = 10.0, 3.0, 400.0
_POLE_METRES, _ARM_SHARE = 20.0, 0.35
_FEWEST_SPECKS = 5


@dataclass(frozen=True, eq=False)
class Structure:
    support: Support
    around: Surroundings
    rows: Rows
    """Those above the ground, in a box that holds it."""
    foot: float
    """NaN if the box has no ground."""

    @classmethod
    def of(cls, support: Support, around: Surroundings) -> Self:
        [along], [aside], _ = around.axis.local(np.append(support.xy, 0)[None])
        reach, local = support.radius + MARGIN_METRES, around.local
        rows = np.flatnonzero(np.abs(local[0] - np.float32(along)) < min(reach, _DEEPEST_METRES))
        beside, z, is_ground = (
            np.abs(local[1, rows] - aside),
            local[2, rows],
            around.kinds[rows] == GROUND,
        )
        is_inside = beside < reach
        foot = (
            float(np.median(z[is_under])) if (is_under := is_ground & is_inside).any() else np.nan
        )
        if not support.points and (height := support.top - foot) > _POLE_METRES:
            # A tower may have arms that carry nothing yet.
            is_inside |= (beside < _ARM_SHARE * height) & (z > foot + height / 3)
        rows = rows[is_inside & ~is_ground & (np.abs(z - support.top) < _TALLEST_METRES)]
        return cls(support, around, rows, foot)

    def parts(self) -> Rows:
        """The points that may be its own. Unlabelled, it cannot be told from a tree."""
        if not self.support.points:
            return self.rows
        kinds = self.around.kinds[self.rows]
        is_own = (kinds == TOWER) | (kinds == WIRE)
        is_among = self._counts(is_own) >= self._counts(~is_own)
        # Insulators are often left unclassified, and so are some vendors' trees.
        crowns = solids(self.around, self.rows[(kinds == OTHER) & ~is_among])
        parts = self.rows[is_own | is_among | (kinds == OTHER)]
        return np.setdiff1d(parts, np.concatenate([parts[:0], *crowns]))

    def speckle(self, is_loose: NDArray[np.bool_]) -> Flaw | None:
        """Points that are not loose lie on a wire, which may pass right through the tower."""
        kinds, z = self.around.kinds[self.rows], self.around.local[2, self.rows]
        n_others = self._counts(kinds != TOWER) * np.where(kinds == WIRE, 2, 1)
        is_speck = (kinds != TOWER) & (self._counts(kinds == TOWER) > 2 * n_others)
        rows = self.rows[is_speck & is_loose[self.rows] & ~(z < self.foot + _UNDERGROWTH_METRES)]
        # Insulators are often left unclassified on purpose.
        count = np.where(self.around.kinds[rows] == OTHER, 0.25, 1).sum()
        if count < max(_FEWEST_SPECKS, self.support.points / 100):
            return None
        why = f"{len(rows):,} points are scattered over a tower"
        return Flaw(SPECKLE, rows, TOWER, 0.85, cubes(self.around.xyz(rows)) / 10, why)

    def false_pole(self) -> Flaw | None:
        """For one on which no wire hangs. It is taken for what its points lie among."""
        kinds = self.around.kinds[self.rows]
        if not len(rows := self.rows[kinds == TOWER]):
            return None
        is_beside = (kinds <= OTHER) & (self._counts(kinds == TOWER) > 0)
        votes = np.bincount(kinds[is_beside], minlength=OTHER + 1)
        looks = int(votes.argmax()) if votes.max() >= len(rows) / 4 else OTHER
        xyz = self.around.xyz(rows)
        why = f"{max(np.ptp(xyz[:, 2]), 1):,.0f} m tall, but no wire hangs on it"
        return Flaw(FALSE_POLE, rows, looks, 0.85, cubes(xyz), why)

    def _counts(self, chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
        return self.around.count_near(self.rows, self.rows[chosen])
