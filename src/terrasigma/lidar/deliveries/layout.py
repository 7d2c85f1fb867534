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
from terrasigma.report.delivery_facts import CRS, OVERLAP, Problem

Halo = dict[str, Boxes]
"""For each tile that has part of a parcel's halo, boxes that hold that part."""

# Headers round their bounds, and projecting bends their sides.
_SLACK_METRES, _SLACK_SHARE = 0.1, 1e-3
_WIDEST_METRES = 20_000
_SAME_GROUND, _MUCH_GROUND = 0.9, 0.5
_MOST_LAYERS_TRIED, _MOST_RIVALS_TRIED = 4, 4


def stated_extents(members: Sequence[Member]) -> NDArray[np.float64]:
    """By their headers, in metres. NaN where that is not credible, or there are no points."""
    extents = np.full((len(members), 4), np.nan)
    for extent, member in zip(extents, members, strict=True):
        (west, south, _), (east, north, _) = member.tile.mins, member.tile.maxs
        if member.n_points and west <= east and south <= north and (west, south) != (east, north):
            corners = [[west, south], [west, north], [east, south], [east, north]]
            with np.errstate(all="ignore"):
                extent[:] = hull(np.tile(member.units.from_file(corners), 2))
    with np.errstate(all="ignore"):
        sides = (extents[:, 2:] - extents[:, :2]).max(axis=1)
    extents[~(sides < _WIDEST_METRES)] = np.nan
    return extents


def _entangled(extents: NDArray[np.float64]) -> Iterator[tuple[int, NDArray[np.int64]]]:
    """Each box, and the others that hold its centre or whose centre it holds."""
    known = ~np.isnan(extents[:, 0])
    centres = np.tile((extents[:, :2] + extents[:, 2:]) / 2, 2)
    boxes, points = (
        [row[None][: int(k)] for row, k in zip(rows, known, strict=True)]
        for rows in (extents, centres)
    )
    by_box, by_centre = BoxIndex(boxes), BoxIndex(points)
    for k in np.flatnonzero(known).tolist():
        others = np.union1d(by_box.meeting(points[k]), by_centre.meeting(boxes[k]))
        if len(others) > 1:
            yield k, others[others != k]


def in_doubt(members: Sequence[Member]) -> list[Member]:
    """Those whose headers do not show how they fit in: they must be scanned."""
    extents = stated_extents(members)
    aside = np.abs(_aside(np.array([_stated_height(member) for member in members])))
    doubtful = np.isnan(extents[:, 0]) | ~(aside < MAX_RELIEF_METRES / 4)
    doubtful[[k for k, _ in _entangled(extents)]] = True
    return [m for m, d in zip(members, doubtful, strict=True) if d and m.n_points and members[1:]]


class Layout:
    """`groups` are measured alike. Within one, tiles that cover the same ground are kept apart."""

    def __init__(self, groups: Sequence[Sequence[Member]], scans: Mapping[str, Scan]) -> None:
        self.problems: list[Problem] = []
        self.frames: list[list[Member]] = []
        for group in groups:
            # Of two versions the first stays with its neighbours, and a copy has the longer name.
            self._add(sorted(group, key=lambda m: (len(m.name), m.name)), scans)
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
        return [self.frames[frame][k] for k in self._indexes[frame].meeting(boxes).tolist()]

    def _add(self, group: list[Member], scans: Mapping[str, Scan]) -> None:
        extents, boxes = stated_extents(group), list[Boxes | None]()
        for member, extent in zip(group, extents, strict=True):
            if (scan := scans.get(member.name)) and len(scan.lots):
                boxes.append(scan.footprint)
                extent[:] = scan.bulk
            elif scan or np.isnan(extent[0]) or not group[1:]:
                boxes.append(None)
            else:
                slack = _SLACK_METRES + _SLACK_SHARE * bool(member.units.zone) * np.ptp(extent[::2])
                boxes.append(in_cells(grown(extent, slack))[None])
        frames = defaultdict(list)
        keys = zip(self._layers(group, extents, scans), _ranges(group, extents, scans), strict=True)
        for member, own, key in zip(group, boxes, keys, strict=True):
            frames[key].append((member, own))
            if any(key[1]):
                name = member.tile.path.name
                told = f"{name} lies too far from the other tiles, across or up, to be among them"
                self.problems.append(Problem(CRS, name, told))
        for frame in frames.values():
            placed = (replace(m, frame=len(self.frames), footprint=b) for m, b in frame)
            self.frames.append(sorted(placed, key=lambda member: member.name))

    def _layers(
        self, group: list[Member], extents: NDArray[np.float64], scans: Mapping[str, Scan]
    ) -> list[int]:
        layers, n_layers = np.zeros(len(group), int), 1
        for k, others in _entangled(extents):
            earlier = others[others < k]
            likest = earlier[
                np.abs(extents[earlier] - extents[k]).sum(axis=1).argsort(kind="stable")
            ]
            for layer in range(min(n_layers, _MOST_LAYERS_TRIED)):
                rivals = (group[j] for j in likest[layers[likest] == layer][:_MOST_RIVALS_TRIED])
                rival = next((r for r in rivals if _clash(group[k], r, scans)), None)
                if not rival:
                    layers[k] = layer
                    break
                if not layer:
                    own, other_name = group[k].tile.path.name, rival.tile.path.name
                    told = f"{own} covers the same ground as {other_name}, so they are kept apart"
                    self.problems.append(Problem(OVERLAP, own, told))
            else:
                layers[k], n_layers = n_layers, n_layers + 1
        return layers.tolist()


def footprint(member: Member) -> Boxes:
    return np.empty((0, 4), np.int64) if member.footprint is None else member.footprint


def _clash(a: Member, b: Member, scans: Mapping[str, Scan]) -> bool:
    """Whether they seem to be two versions, two surveys, or scans that each have their own origin.

    Buffered tiles and flight strips overlap too, but in part, and by a CRS or by shared points.
    """
    if not all(member.name in scans and len(scans[member.name].lots) for member in (a, b)):
        return False
    cover = scans[a.name].cover(scans[b.name])
    is_placed = not (a.units.assumed or b.units.assumed) and a.units.crs_name and b.units.crs_name
    is_linked = is_placed or scans[a.name].shares_points_with(scans[b.name])
    return min(cover) > _SAME_GROUND or (not is_linked and max(cover) > _MUCH_GROUND)


def _stated_height(member: Member) -> float:
    """NaN if its header's heights are too far apart to say."""
    per_metre = float(member.units.heights_to_file(np.ones(1))[0])
    low, high = (float(end[2]) / per_metre for end in (member.tile.mins, member.tile.maxs))
    return low if 0 <= high - low < MAX_RELIEF_METRES / 4 else np.nan


def _aside(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """How far each is from the usual one, which is one of them."""
    known = np.sort(values[np.isfinite(values)])
    return values - (known[len(known) // 2] if len(known) else 0)


def _ranges(
    group: Sequence[Member], extents: NDArray[np.float64], scans: Mapping[str, Scan]
) -> list[tuple[float, ...]]:
    """Numbers that part tiles too far from the rest for the engine to hold them together."""
    heights = [
        np.median(scan.xyz[:, 2])
        if (scan := scans.get(m.name)) and len(scan.lots)
        else _stated_height(m)
        for m in group
    ]
    aside = np.column_stack([_aside(np.array(axis)) for axis in (*extents.T[:2], heights)])
    spans = [MAX_EXTENT_METRES / 2, MAX_EXTENT_METRES / 2, MAX_RELIEF_METRES]
    is_known = np.isfinite(aside).all(axis=1, keepdims=True)
    return [*map(tuple, np.where(is_known, aside / spans, 0).round().tolist())]
