"""Where a survey stands against the quality levels and the targets, and what was not tested."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from terrasigma.lidar.positions.coverage import WIDEST_SPACING, Gauge
from terrasigma.lidar.positions.levels import Level
from terrasigma.lidar.positions.relative import Relative
from terrasigma.lidar.positions.strips import ID_BASIS
from terrasigma.lidar.positions.survey import Survey
from terrasigma.report.accuracy_facts import (
    FAIL,
    INCONCLUSIVE,
    PASS,
    UNTESTED,
    Absolute,
    LevelVerdict,
    Voids,
)

# Lone points each fill one pixel of the widest gauge, so no density near that is a measurement.
_LEAST_DENSITY = 2 / WIDEST_SPACING**2
# Fewer have an outline that is mostly pixels' margins.
_LEAST_RETURNS = 100


@dataclass(frozen=True, eq=False)
class Standing:
    survey: Survey
    relative: Relative
    absolute: Absolute | None
    levels: Sequence[Level]
    required: Level | None

    @property
    def density(self) -> float:
        return self._rough_density if self._rough_density >= _LEAST_DENSITY else math.nan

    @property
    def _rough_density(self) -> float:
        """Good enough to fail a level."""
        return self.survey.density if self.survey.first_returns >= _LEAST_RETURNS else math.nan

    @cached_property
    def verdicts(self) -> tuple[LevelVerdict, ...]:
        nva = self.absolute.nva if self.absolute else None
        measured = {
            "density": self._rough_density,
            "rmse_z": nva.rmse_v if nva else math.nan,
            "overlap": self.relative.rmsdz,
            "precision": self.relative.precision,
        }
        shares = (
            self.survey.void_share(gauge) if (gauge := self._gauge_of(level)) else math.nan
            for level in self.levels
        )
        return tuple(
            level.judge(measured | {"voids": share})
            for level, share in zip(self.levels, shares, strict=True)
        )

    @property
    def best(self) -> str | None:
        return next((level.name for level in self.verdicts if level.verdict == PASS), None)

    @property
    def verdict(self) -> str:
        """What was asked for and could not be tested is not a pass."""
        asked = []
        if self.required:
            own = self.verdicts[self.levels.index(self.required)]
            asked += [check.verdict for check in own.checks]
        if self.absolute and not math.isnan(self.absolute.target_z):
            asked.append(self.absolute.vertical_verdict)
        if self.absolute and not math.isnan(self.absolute.target_xy):
            asked.append(self.absolute.horizontal_verdict)
        if not asked:
            return UNTESTED
        return FAIL if FAIL in asked else INCONCLUSIVE if UNTESTED in asked else PASS

    @cached_property
    def gauge(self) -> Gauge:
        """For the voids that are listed: the required level's, or else that of the densest level
        that the survey is dense enough for, or else its own."""
        gauges = map(self._gauge_of, [*filter(None, [self.required]), *self.levels])
        return next(filter(None, gauges), self.survey.gauge)

    @cached_property
    def voids(self) -> Voids | None:
        return None if math.isnan(self.density) else self.survey.voids(self.gauge)

    def not_tested(self) -> Iterator[tuple[str, str]]:
        absolute, relative = self.absolute, self.relative
        if not absolute:
            yield from ((name, "no checkpoints") for name in ("rmse_z", "rmse_h", "rmse_3d"))
        else:
            if not absolute.all:
                yield from ((name, "no checkpoint has a height") for name in ("rmse_z", "rmse_3d"))
            elif not absolute.nva:
                yield "nva", "every covered checkpoint is vegetated"
            if not absolute.horizontal:
                why = "the checkpoints have no measured_x and measured_y"
                yield from ((name, why) for name in ("rmse_h", "rmse_3d"))
        if relative.is_normalised:
            why = "the ground is at zero, so the heights are normalised"
            yield from ((name, why) for name in ("strip_rmsdz", "precision"))
        elif not relative.basis:
            yield "strip_rmsdz", "neither point source ids nor GPS times show two strips"
        elif math.isnan(relative.rmsdz):
            hint = "; if the ids are not strips', give --strips time"
            is_hinted = relative.basis == ID_BASIS and not relative.pairs
            why = "no two strips share enough smooth, open surface"
            yield "strip_rmsdz", why + hint * is_hinted
        if math.isnan(relative.precision) and not relative.is_normalised:
            yield "precision", "no strip has enough smooth, open surface"
        if math.isnan(self.density):
            why = "the first returns are too few, or too scattered, to outline"
            yield from ((name, why) for name in ("density", "voids"))

    def _gauge_of(self, level: Level) -> Gauge | None:
        """None if the survey is too sparse for the level: it would be voids throughout."""
        density = level.limits.get("density")
        if not self.density >= (density or 0):
            return None
        return Gauge.of(density) if density else self.survey.gauge
