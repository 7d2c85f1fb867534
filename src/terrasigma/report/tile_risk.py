"""Each tile's standing, as the map and the GeoPackage show it."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from terrasigma.report.audit_facts import TileSummary
from terrasigma.report.delivery_facts import MISSING, UNREADABLE, Bounds, Problem, by_kind

_NOWHERE = (math.nan,) * 4


@dataclass(frozen=True)
class Risk:
    label: str
    colour: str
    hatch: str = ""
    """The colour of its stripes, which tell it from a share without the help of hue."""


# One hue that darkens, so that it reads in any colour vision and findings' warm dots stand out.
# The steps are fixed, so that two deliveries can be compared by eye.
_STEPS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
SHARES = (
    Risk("under 0.5%", "#e2edf8"),
    Risk("0.5–1%", "#c4daef"),
    Risk("1–2%", "#9cc5e3"),
    Risk("2–5%", "#6baed6"),
    Risk("5–10%", "#3787c0"),
    Risk("10–20%", "#125ba4"),
    Risk("20% or more", "#082a5e"),
)
NOT_ASSESSED = Risk("not assessed", "#ffffff", "#b4bcc2")
LEFT_OUT = {
    MISSING: Risk(MISSING, "#ffffff", "#c2185b"),
    UNREADABLE: Risk(UNREADABLE, "#ffd23f", "#1b2530"),
}
RISKS = (NOT_ASSESSED, *SHARES, *LEFT_OUT.values())
"""In the order in which they are drawn, so that the gravest is never hidden."""


@dataclass(frozen=True)
class MapTile:
    summary: TileSummary
    risk: Risk
    kinds: tuple[str, ...]
    """Of its problems."""

    @property
    def name(self) -> str:
        return self.summary.name

    @property
    def bounds(self) -> Bounds:
        return self.summary.bounds

    @property
    def is_left_out(self) -> bool:
        return self.risk.label in LEFT_OUT


def risk_of(tile: TileSummary) -> Risk:
    return SHARES[bisect_right(_STEPS, tile.error_share)] if tile.assessed else NOT_ASSESSED


def map_tiles(tiles: Sequence[TileSummary], problems: Sequence[Problem]) -> list[MapTile]:
    """The tiles, and then those that are unreadable or missing."""
    groups = by_kind(problems)
    kinds: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for kind, group in groups.items():
        for name in {problem.tile for problem in group}:
            kinds[name] += (kind,)
    return [MapTile(tile, risk_of(tile), kinds[tile.file_name]) for tile in tiles] + [
        MapTile(TileSummary(p.tile, "", 0, 0, 0, p.bounds or _NOWHERE), risk, kinds[p.tile])
        for kind, risk in LEFT_OUT.items()
        for p in groups.get(kind, ())
    ]
