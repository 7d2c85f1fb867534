"""The whole delivery's coverage, at whatever pulse spacing it is asked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from terrasigma.io.units import Units
from terrasigma.lidar.blocks import CELL_METRES
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.positions.coverage import Cover, Gauge, cover_of
from terrasigma.lidar.positions.job import Tally
from terrasigma.report.accuracy_facts import Void, Voids

_MOST_ROUNDS = 5
_LISTED_VOIDS = 100


@dataclass(frozen=True, eq=False)
class Frame:
    member: Member
    """Any of its tiles."""
    tallies: list[Tally]

    @cached_property
    def cells(self) -> NDArray:
        return np.concatenate([tally.cells for tally in self.tallies])

    @property
    def units(self) -> Units:
        return self.member.units


@dataclass(frozen=True, eq=False)
class Hole:
    void: Void
    frame: Frame
    ring: NDArray[np.float64]
    """In the tiles' own coordinates."""


class Survey:
    def __init__(self, tallies: Sequence[Tally], members: Sequence[Sequence[Member]]) -> None:
        frames = (
            Frame(own[0], [tally for tally in tallies if tally.frame == k])
            for k, own in enumerate(members)
        )
        self.frames = [frame for frame in frames if len(frame.cells)]
        self._counts = np.concatenate([tally.cells["first_returns"] for tally in tallies])
        self.first_returns = int(self._counts.sum())
        self._covers: dict[Gauge, list[Cover]] = {}

    def covers(self, gauge: Gauge) -> list[Cover]:
        """One for each frame."""
        if gauge not in self._covers:
            self._covers[gauge] = [
                cover_of(map(Tally.bitmaps, f.tallies), f.cells["place"].min(axis=0) - 4, gauge)
                for f in self.frames
            ]
        return self._covers[gauge]

    @cached_property
    def gauge(self) -> Gauge:
        """For the survey's own spacing. That depends on its area, and its area on the gauge."""
        counts = self._counts.astype(float)
        gauge = Gauge.of(counts @ counts / max(self.first_returns, 1) / CELL_METRES**2)
        for _ in range(_MOST_ROUNDS if self.first_returns else 0):
            finer = Gauge.of(self.first_returns / self._area(gauge))
            if finer.metres > 0.8 * gauge.metres:
                break
            gauge = finer
        return gauge

    @property
    def area(self) -> float:
        return self._area(self.gauge)

    @property
    def density(self) -> float:
        return self.first_returns / self.area if self.first_returns else math.nan

    def void_share(self, gauge: Gauge) -> float:
        dry = sum(cover.void_areas[~cover.is_water].sum() for cover in self.covers(gauge))
        return float(dry) / self._area(gauge)

    def holes(self, gauge: Gauge, most: int) -> list[Hole]:
        """The largest; but those that water excuses last."""
        holes = []
        for frame, cover in zip(self.frames, self.covers(gauge), strict=True):
            for k in np.lexsort((-cover.void_areas, cover.is_water))[:most].tolist():
                inside, ring = map(frame.units.to_file, cover.outline(k))
                x, y = inside.tolist()
                void = Void(x, y, float(cover.void_areas[k]), bool(cover.is_water[k]))
                holes.append(Hole(void, frame, ring))
        return sorted(holes, key=lambda hole: (hole.void.is_water, -hole.void.area))[:most]

    def voids(self, gauge: Gauge) -> Voids:
        areas = np.concatenate([cover.void_areas for cover in self.covers(gauge)])
        is_water = np.concatenate([cover.is_water for cover in self.covers(gauge)])
        dry, wet = areas[~is_water], areas[is_water]
        return Voids(
            gauge.metres,
            len(dry),
            float(dry.sum()),
            self.void_share(gauge),
            len(wet),
            float(wet.sum()),
            tuple(hole.void for hole in self.holes(gauge, _LISTED_VOIDS)),
        )

    def _area(self, gauge: Gauge) -> float:
        return sum(cover.area for cover in self.covers(gauge))
