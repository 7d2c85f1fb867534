"""A site is a span, a lone pole or a missing wire, with all that another machine needs of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.corridors import solids
from terrasigma.lidar.corridors.arcs import Rows
from terrasigma.lidar.corridors.breaks import Sleeve
from terrasigma.lidar.corridors.catenary import Floats
from terrasigma.lidar.corridors.clearances import Approach, Gauge, Obstacles, measured_noise
from terrasigma.lidar.corridors.flaws import Flaw, by_section
from terrasigma.lidar.corridors.floating import AMONG_METRES, Floating
from terrasigma.lidar.corridors.legend import OTHER, TOWER, VEGETATION, WIRE, Legend
from terrasigma.lidar.corridors.missing import Missing
from terrasigma.lidar.corridors.sketches import Rows32, sketch
from terrasigma.lidar.corridors.structures import Structure
from terrasigma.lidar.corridors.supports import Support
from terrasigma.lidar.corridors.surroundings import Store, Strip, Surroundings
from terrasigma.lidar.corridors.tracing import Bundle
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.members import Member
from terrasigma.report.corridor_facts import SPECKLE

REACH_METRES = 30.0
"""Beside the outer wires, unless a limit needs more."""
_FEWEST_SPECKS, _SECTION_METRES = 3, 100.0
# A smaller doubt is spread over too many classes and points to make an obstacle of another kind.
_LEAST_DOUBT = 0.1


@dataclass(frozen=True)
class Rules:
    legend: Legend
    limits: Floats
    """By kind."""
    position_error: float | None

    @property
    def past_ends(self) -> float:
        return float(self.limits.max()) + 5

    @property
    def reach(self) -> float:
        return max(REACH_METRES, self.past_ends)


@dataclass(frozen=True, eq=False)
class Site:
    strip: Strip
    pole: Support | None = None
    bundles: Sequence[Bundle] = ()
    half_width: float = 0
    """Of its wires."""
    others: Sequence[Bundle] = ()
    """Those of other spans that enter the strip."""
    supports: dict[int, Support] = field(default_factory=dict)
    """Of all those bundles."""
    answers_for: Sequence[int] = ()
    """The supports that no earlier site has."""
    missing: Missing | None = None


@dataclass(eq=False)
class Sighted:
    """A flaw, away from its surroundings."""

    flaw: Flaw
    xyz: Floats
    codes: NDArray[np.uint8]
    stored: NDArray[np.int64]
    rows: dict[str, Rows] = field(default_factory=dict)
    tile: str = ""
    """That of its `middle` point."""

    @property
    def middle(self) -> int:
        aside = np.square(self.xyz - self.xyz.mean(axis=0)).sum(axis=1).round(6)
        return int(np.lexsort((self.xyz[:, 0], aside))[0])


@dataclass(eq=False)
class Visit:
    flaws: list[Sighted]
    approaches: list[Approach] = field(default_factory=list)
    feet: dict[int, float] = field(default_factory=dict)
    """By support."""
    sketch: tuple[Rows32, Rows32, NDArray[np.uint8]] | None = None


def visit(
    sites: Sequence[Site], members: Sequence[Member], rules: Rules, bench: Bench
) -> list[Visit]:
    with Store(members, [site.strip for site in sites], rules.legend, bench) as store:
        visits = bench.workers.map(
            lambda site: _visit(site, store.within(site.strip), rules), sites
        )
        sighted = [flaw for own in visits for flaw in own.flaws]
        for one, rows in zip(
            sighted, store.rows_in_files([s.stored for s in sighted]), strict=True
        ):
            one.rows, one.tile = rows, store.tile_of(one.stored[one.middle])
    return visits


def _visit(site: Site, around: Surroundings, rules: Rules) -> Visit:
    def sighted(flaws: Sequence[Flaw | None]) -> list[Sighted]:
        return [
            Sighted(flaw, around.xyz(flaw.rows), around.codes[flaw.rows], around.stored[flaw.rows])
            for flaw in flaws
            if flaw
        ]

    if site.pole:
        return Visit(sighted([Structure.of(site.pole, around).false_pole()]))
    if site.missing:
        return Visit(sighted([site.missing.flaw(around)]))
    rises = around.local[2] - _lowest(around, site.bundles)
    # A point's share is the chance that it is no part of the line, nor noise.
    shares, flaws = np.ones(len(rises), np.float32), list[Flaw | None]()
    flaws += _along_wires(site, around, shares)
    structures = {k: Structure.of(support, around) for k, support in site.supports.items()}
    flaws += [structures[k].speckle(shares > 0) for k in site.answers_for]
    for structure in structures.values():
        shares[structure.parts()] = 0

    floating = Floating.of(around, rises, shares > 0, site.half_width)
    if floating.groups:
        shares[floating.dismissed()] = 1 - floating.probability
    intruding, clumps = solids.intruders(around, shares == 1)
    flaws += [*floating.flaws(), *clumps]
    # Up there, a doubtful wire or tower may be noise, but it is no tree.
    shares[(around.kinds >= WIRE) & (around.doubts > 0) & (rises > -AMONG_METRES)] = 0

    wires = [wire for bundle in site.bundles for wire in bundle.wires]
    noise = (
        measured_noise(wires) if rules.position_error is None else np.full(2, rules.position_error)
    )
    gauge = Gauge(
        around,
        _obstacles(around, shares, intruding, rules.legend),
        rules.limits,
        noise,
        rules.reach,
    )
    feet = {k: structures[k].foot for k in site.answers_for}
    return Visit(
        sighted(flaws), [*gauge.approaches(site.bundles)], feet, sketch(around, site.half_width)
    )


def _lowest(around: Surroundings, bundles: Sequence[Bundle]) -> NDArray[np.float32]:
    """Abreast of each point, the height of the lowest wire, or of its end."""
    first, last = int(around.local[0].min(initial=0)), int(around.local[0].max(initial=0))
    stations, paths = np.arange(first, last + 1), [around.path(b.curve) for b in bundles]
    heights = [np.interp(stations, *path[::2, path[0].argsort()]) for path in paths]
    places = (around.local[0] - first).astype(np.intp)
    return np.min(heights, axis=0).astype(np.float32).take(places, mode="clip")


def _along_wires(site: Site, around: Surroundings, shares: NDArray[np.float32]) -> list[Flaw]:
    """Also takes the points that are on any wire out of `shares`."""
    bundles = [*site.bundles, *site.others]
    high = np.flatnonzero(around.local[2] > _lowest(around, bundles) - 3)
    local, is_on = around.local.take(high, axis=1), np.zeros(len(shares), bool)
    sleeves = [Sleeve.of(bundle, site.supports, around, high, local) for bundle in bundles]
    for sleeve in sleeves:
        is_on[sleeve.rows[sleeve.is_on]] = True
    flaws, specks = [], []
    for k, (sleeve, bundle) in enumerate(zip(sleeves, bundles, strict=True)):
        is_hanging = sleeve.hanging(around, is_on)
        shares[sleeve.rows[is_hanging | sleeve.is_labelled]] = 0
        if k < len(site.bundles):
            flaws += sleeve.breaks(around, bundle, k, is_hanging)
            specks.append(sleeve.rows[is_hanging & sleeve.within_limits()])
    rest = np.setdiff1d(np.concatenate(specks), np.concatenate([[], *(f.rows for f in flaws)]))
    for own in by_section(around.local[0, rest].clip(0), _SECTION_METRES):
        if len(own) >= _FEWEST_SPECKS:
            why = f"{len(own):,} points are scattered along the conductors"
            flaws.append(Flaw(SPECKLE, rest[own], WIRE, 0.95, len(own) / 10, why))
    return flaws


def _obstacles(
    around: Surroundings, shares: NDArray[np.float32], intruding: Rows, legend: Legend
) -> Obstacles:
    # A tower on which nothing hangs is in the way like anything else.
    kinds = np.where(around.kinds == TOWER, np.uint8(OTHER), around.kinds)
    own = np.flatnonzero((kinds <= OTHER) & (shares > 0) & (around.doubts < 1))
    doubted = np.flatnonzero(around.doubts >= _LEAST_DOUBT)
    doubted = doubted[(shares[doubted] > 0) & (legend.rivals[around.codes[doubted]] <= OTHER)]
    parts = [
        (own, kinds[own], (1 - around.doubts[own]) * shares[own]),
        (doubted, legend.rivals[around.codes[doubted]], around.doubts[doubted] * shares[doubted]),
        (
            intruding,
            np.full(len(intruding), VEGETATION, np.uint8),
            np.full(len(intruding), solids.PROBABILITY, np.float32),
        ),
    ]
    return Obstacles(*map(np.concatenate, zip(*parts, strict=True)))
