"""The CRSs of a delivery, and one way to measure all the tiles that share one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyproj

from terrasigma.errors import InputError
from terrasigma.io.crs import (
    METRE,
    Declared,
    declared_crs,
    group_by_crs,
    horizontal_part,
    same_across,
    unit_named,
)
from terrasigma.io.units import resolve_units
from terrasigma.lidar.deliveries.footprints import grown, hull, meet
from terrasigma.lidar.deliveries.members import Member, Source, placed
from terrasigma.report.delivery_facts import CRS, Problem
from terrasigma.report.wording import first_of

_FALSE_EASTING = 500_000
# This far from its meridian, a UTM zone stretches lengths by 1%.
_WIDEST_ZONE_METRES = 900_000
_MOST_NAMED = 4


@dataclass(frozen=True, eq=False)
class System:
    """Tiles that declare the same."""

    declared: Declared
    sources: list[Source]

    @property
    def label(self) -> str:
        crs, unit = self.declared.crs, self.declared.horizontal
        if not crs:
            return f"an unnamed CRS in {unit.name}" if unit else "no CRS"
        code = crs.to_epsg() or horizontal_part(crs).to_epsg()
        return crs.name + (f" (EPSG:{code})" if code else "")


def systems_of(sources: Sequence[Source]) -> list[System]:
    """The commonest first; but that of tiles with no CRS last."""
    groups = group_by_crs(
        ((declared_crs(source.tile), source) for source in sources),
        lambda pair: (pair[0].crs and pair[0].crs.srs, pair[0].horizontal),
        lambda a, b: _alike(a[0], b[0], with_heights=True),
    )
    systems = [System(group[0][0], [source for _, source in group]) for group in groups]
    return sorted(systems, key=lambda s: (not s.declared.horizontal, -len(s.sources)))


def mixture_note(systems: Sequence[System]) -> str | None:
    if len(systems) < 2:
        return None
    named = [
        f"{s.label} in {first_of([source.tile.path.name for source in s.sources])}"
        for s in systems[:_MOST_NAMED]
    ]
    return f"the tiles have {len(systems)} different CRSs, and none is reprojected: " + "; ".join(
        named + ["and others"] * (len(systems) > _MOST_NAMED)
    )


def crs_problems(systems: Sequence[System]) -> Iterator[Problem]:
    labels = [system.label for system in systems] if systems[1:] else ["no CRS"]
    for system, label in zip(systems, labels, strict=False):
        others = f", where most have {labels[0]}" if system is not systems[0] else ""
        if others or not system.declared.horizontal:
            for name in (source.tile.path.name for source in system.sources):
                yield Problem(CRS, name, f"{name} has {label}{others}")


def measured_alike(
    systems: Sequence[System], units: str | None, failures: dict[str, str]
) -> list[list[Member]]:
    """Groups whose metres fit together. A tile whose units are in doubt is added to `failures`."""
    groups: dict[tuple[int, str | None], list[Member]] = defaultdict(list)
    adopted = _adopted(systems[0], systems[-1]) if systems[1:] else []
    inherited: dict[Source, str | None] = dict.fromkeys(
        adopted, _as_option(systems[0].declared) if adopted and not units else None
    )
    flats = group_by_crs(systems, id, lambda a, b: _alike(a.declared, b.declared, False))
    for k, flat in enumerate(flats):
        own = [source for system in flat for source in system.sources if source not in inherited]
        for member in _resolved(own + adopted * (k == 0), units, inherited, failures):
            groups[k, member.units.zone].append(member)
    return list(groups.values())


def _alike(a: Declared, b: Declared, with_heights: bool) -> bool:
    if a.horizontal != b.horizontal or not (a.crs and b.crs):
        return a.horizontal == b.horizontal and a.crs is b.crs
    same_heights = not with_heights or _height_system(a.crs) == _height_system(b.crs)
    return same_heights and same_across(a.crs, b.crs)


def _height_system(crs: pyproj.CRS) -> object:
    return [part.to_epsg() or part.name for part in crs.sub_crs_list[1:]]


def _as_option(declared: Declared) -> str | None:
    named = [unit for unit in (declared.horizontal, declared.vertical) if unit]
    return None if {*named} <= {METRE} else ",".join(unit.name for unit in named)


def _boxes(sources: Sequence[Source]) -> np.ndarray:
    return np.array([[*s.tile.mins[:2], *s.tile.maxs[:2]] for s in sources])


def _adopted(commonest: System, last: System) -> list[Source]:
    """Tiles that lost their CRS, and lie among those of the commonest."""
    usual = commonest.declared
    units = [unit for unit in (usual.horizontal, usual.vertical) if unit]
    if last.declared.horizontal or usual.is_mercator or not all(unit_named(u.name) for u in units):
        return []
    boxes = _boxes([s for s in commonest.sources if s.tile.point_count] or commonest.sources)
    size = np.median(boxes[:, 2:] - boxes[:, :2])
    near = meet(_boxes(last.sources), grown(hull(boxes), float(size)))
    return [source for source, is_near in zip(last.sources, near, strict=True) if is_near]


def _resolved(
    sources: Sequence[Source],
    units: str | None,
    inherited: dict[Source, str | None],
    failures: dict[str, str],
) -> Iterator[Member]:
    """Tiles that are projected for measuring take the zone of their middle one, if it is near."""
    if not sources:
        return
    centres = _boxes(sources).reshape(-1, 2, 2).mean(axis=1)
    filled = [k for k in centres[:, 0].argsort(kind="stable") if sources[k].tile.point_count]
    middle, zones = sources[filled[len(filled) // 2] if filled else 0], [None] * len(sources)
    with suppress(InputError):
        usual = resolve_units(middle.tile, inherited.get(middle) or units)
        aside = np.abs(usual.from_file(centres)[:, 0] - _FALSE_EASTING)
        zones = [usual.zone if near else None for near in aside < _WIDEST_ZONE_METRES]  # type: ignore[misc]
    for source, zone in zip(sources, zones, strict=True):
        try:
            option = inherited.get(source)
            yield placed(source, resolve_units(source.tile, option or units, zone), option)
        except InputError as error:
            failures[source.name] = str(error)
