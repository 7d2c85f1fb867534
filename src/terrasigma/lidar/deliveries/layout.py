"""Which tiles are each other's neighbours."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.blocks import MAX_EXTENT_METRES, MAX_RELIEF_METRES
from terrasigma.lidar.deliveries.footprints import (
    REACH_CELLS,
    Boxes,
    BoxIndex,
    grown,
    hull,
    in_cells,
    meet,
)
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.scans import Scan
from terrasigma.report.delivery_facts import OVERLAP, Problem

Halo = dict[str, Boxes]
"""For each tile that has part of a parcel's halo, boxes that hold that part."""

# Headers round their bounds, and projecting bends their sides.
_SLACK_METRES, _SLACK_SHARE = 0.1, 1e-3
_WIDEST_METRES = 20_000
_SAME_GROUND, _MUCH_GROUND = 0.9, 0.5
_MOST_LAYERS_TRIED = 8


def stated_extents(members: Sequence[Member]) -> NDArray[np.float64]:
    """By their headers, in metres. NaN where that is not credible, or there are no points."""
    extents = np.full((len(members), 4), np.nan)
    for extent, member in zip(extents, members, strict=True):
        (west, south, _), (east, north, _) = member.tile.mins, member.tile.maxs
        if member.n_points and west <= east and south <= north and (west, south) != (east, north):
            corners = [[west, south], [west, north], [east, south], [east, north]]
            extent[:] = hull(np.tile(member.units.from_file(corners), 2))
    with np.errstate(invalid="ignore"):
        sides = (extents[:, 2:] - extents[:, :2]).max(axis=1)
    extents[~(sides < _WIDEST_METRES)] = np.nan
    return extents


def _entangled(extents: NDArray[np.float64]) -> Iterator[tuple[int, list[int]]]:
    """Each box, and the others that hold its centre or whose centre it holds."""
    known = ~np.isnan(extents[:, 0])
    centres = np.tile((extents[:, :2] + extents[:, 2:]) / 2, 2)
    boxes, points = (
        [row[None][: int(k)] for row, k in zip(rows, known, strict=True)]
        for rows in (extents, centres)
    )
    by_box, by_centre = BoxIndex(boxes), BoxIndex(points)
    for k in np.flatnonzero(known).tolist():
        if others := {*by_box.meeting(points[k]), *by_centre.meeting(boxes[k])} - {k}:
            yield k, sorted(others)


def in_doubt(members: Sequence[Member]) -> list[Member]:
    """Those whose headers do not show how they fit in: they must be scanned."""
    extents = stated_extents(members)
    doubtful = np.isnan(extents[:, 0])
    doubtful[[k for k, _ in _entangled(extents)]] = True
    return [m for m, d in zip(members, doubtful, strict=True) if d and m.n_points and members[1:]]


class Layout:
    """`groups` are measured alike. Within one, tiles that cover the same ground are kept apart."""

    def __init__(self, groups: Sequence[Sequence[Member]], scans: Mapping[str, Scan]) -> None:
        self.overlaps: list[Problem] = []
        self.frames: list[list[Member]] = []
        for group in groups:
            self._add(sorted(group, key=lambda member: member.name), scans)
        members = sorted((m for frame in self.frames for m in frame), key=lambda m: m.name)
        self.members = {member.name: member for member in members}
        self._indexes = [BoxIndex([footprint(m) for m in frame]) for frame in self.frames]

    def neighbours(self, member: Member, n_cells: int = REACH_CELLS) -> list[Member]:
        """By name: those with points near enough to change a result of this one."""
        near = self._meeting(member.frame, grown(footprint(member), n_cells))
        return [other for other in near if other is not member]

    def halo(self, parcel: Sequence[Member]) -> Halo:
        own = {member.name for member in parcel}
        if len(own) == len(self.frames[parcel[0].frame]):
            return {}
        boxes = grown(np.vstack([footprint(member) for member in parcel]), REACH_CELLS)
        others = {n.name: n for m in parcel for n in self.neighbours(m) if n.name not in own}
        return {name: boxes[meet(boxes, hull(footprint(others[name])))] for name in sorted(others)}

    def adjoining(self, names: Collection[str]) -> Iterator[list[str]]:
        """These tiles, in groups that are linked by neighbours."""
        left = set(names)
        for first in sorted(names):
            group = [first] * (first in left)
            left.discard(first)
            for name in group:
                linked = left.intersection(n.name for n in self.neighbours(self.members[name]))
                left -= linked
                group += linked
            if group:
                yield sorted(group)

    def around(self, frame: int, metres: NDArray[np.float64]) -> list[Member]:
        """Those that may have points in a box. A tile that is alone has no footprint to find."""
        return self._meeting(frame, in_cells(metres)[None])

    def _meeting(self, frame: int, boxes: Boxes) -> list[Member]:
        return [self.frames[frame][k] for k in self._indexes[frame].meeting(boxes)]

    def _add(self, group: list[Member], scans: Mapping[str, Scan]) -> None:
        extents, boxes = stated_extents(group), list[Boxes | None]()
        for member, extent in zip(group, extents, strict=True):
            if (scan := scans.get(member.name)) and len(scan.xy):
                boxes.append(scan.footprint)
                extent[:] = scan.bulk
            elif scan or np.isnan(extent[0]) or not group[1:]:
                boxes.append(None)
            else:
                slack = _SLACK_METRES + _SLACK_SHARE * bool(member.units.zone) * np.ptp(extent[::2])
                boxes.append(in_cells(grown(extent, slack))[None])
        frames = defaultdict(list)
        keys = zip(self._layers(group, extents, scans), *_ranges(group, extents), strict=True)
        for member, own, key in zip(group, boxes, keys, strict=True):
            frames[key].append((member, own))
        for frame in frames.values():
            self.frames.append([replace(m, frame=len(self.frames), footprint=b) for m, b in frame])

    def _layers(
        self, group: list[Member], extents: NDArray[np.float64], scans: Mapping[str, Scan]
    ) -> list[int]:
        layers, n_layers = [0] * len(group), 1
        for k, others in _entangled(extents):
            rivals = defaultdict(list)
            for other in (other for other in others if other < k):
                rivals[layers[other]].append(group[other])
            for layer in range(min(n_layers, _MOST_LAYERS_TRIED)):
                rival = next((r for r in rivals[layer] if _clash(group[k], r, scans)), None)
                if not rival:
                    layers[k] = layer
                    break
                if not layer:
                    own, other_name = group[k].tile.path.name, rival.tile.path.name
                    told = f"{own} covers the same ground as {other_name}, so they are kept apart"
                    self.overlaps.append(Problem(OVERLAP, own, told))
            else:
                layers[k], n_layers = n_layers, n_layers + 1
        return layers


def footprint(member: Member) -> Boxes:
    return np.empty((0, 4), np.int64) if member.footprint is None else member.footprint


def _clash(a: Member, b: Member, scans: Mapping[str, Scan]) -> bool:
    """Whether they seem to be two versions, two surveys, or scans that each have their own origin.

    Buffered tiles and flight strips overlap too, but in part, and by a CRS or by shared points.
    """
    if a.name not in scans or b.name not in scans:
        return False
    cover = scans[a.name].cover(scans[b.name])
    is_placed = not (a.units.assumed or b.units.assumed) and a.units.crs_name and b.units.crs_name
    is_linked = is_placed or scans[a.name].shares_points_with(scans[b.name])
    return min(cover) > _SAME_GROUND or (not is_linked and max(cover) > _MUCH_GROUND)


def _ranges(group: Sequence[Member], extents: NDArray[np.float64]) -> list[list[float]]:
    """Numbers that part tiles too far from the rest for the engine to hold them together."""
    heights = [m.tile.mins[2] / m.units.heights_to_file(np.ones(1))[0] for m in group]
    places = np.column_stack([extents[:, :2], heights])
    is_known = np.isfinite(places).all(axis=1)
    usual = np.median(places[is_known], axis=0) if is_known.any() else np.zeros(3)
    spans = [MAX_EXTENT_METRES / 2, MAX_EXTENT_METRES / 2, MAX_RELIEF_METRES]
    return np.where(is_known[:, None], (places - usual) / spans, 0).round().T.tolist()
