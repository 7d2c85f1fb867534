"""Group suspect points into findings of an object's size."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from terrasigma.geometry.clusters import Footprints, connected, number_rows
from terrasigma.lidar.auditing import reasons
from terrasigma.lidar.auditing.conventions import Conventions
from terrasigma.lidar.auditing.folder import SUSPECT_FROM
from terrasigma.lidar.auditing.judging import Judged
from terrasigma.lidar.copies import FURTHEST_METRES
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.rowwise import Rowwise
from terrasigma.lidar.staging import Results
from terrasigma.report.finding import Finding

Found = tuple[Finding, dict[str, NDArray[np.int64]]]
"""A finding, and the places of its points and their copies in each of its tiles."""

LONGEST_METRES = 100.0
# Voxels of this side join points into objects. The wires of a span, or a lattice, are far apart.
_LINK_METRES, _WIDER_LINKS = 2.0, {"wire": 6.0, "tower": 3.0}
# Below this crowding, a suspect is speckle: it may join an object, but it cannot make one.
_SOLID = 0.15
_FEWEST_POINTS = 4
_SCATTER_METRES = 32.0
_LEAST_HARM = 1.0
_MARGIN_METRES = 0.25


@dataclass(frozen=True)
class Suspects(Rowwise):
    """Points whose label is more likely wrong than right."""

    rows: NDArray[np.int64]
    xyz: NDArray[np.float64]
    """In metres."""
    codes: NDArray[np.uint8]
    errors: NDArray[np.float32]
    suggested: NDArray[np.uint8]
    looks: NDArray[np.uint8]
    crowding: NDArray[np.float32]
    is_copy: NDArray[np.bool_]
    tiles: NDArray[np.int32]
    """Numbers, for whoever gathers several tiles' suspects."""

    @classmethod
    def among(cls, results: Results[Judged]) -> Self:
        judged, points = results.rows, results.points
        rows = np.flatnonzero(judged.fields[:, 0] >= SUSPECT_FROM)
        xyz = results.member.units.to_metres(points.tile.points(points.records[rows]))
        errors, suggested = judged.fields[rows].T
        facts = errors, suggested.astype(np.uint8), judged.looks[rows], judged.crowding[rows]
        is_copy = np.zeros(len(rows), bool) if results.is_copy is None else results.is_copy[rows]
        tiles = np.zeros(len(rows), np.int32)
        return cls(results.first_row + rows, xyz, judged.codes[rows], *facts, is_copy, tiles)

    def spread(self, values: NDArray, fill: int) -> NDArray:
        """Values for all, from those of the originals. A copy without its original gets `fill`."""
        if not self.is_copy.any():
            return values
        places = np.column_stack([self.xyz, self.codes])
        _, nearest = KDTree(places[~self.is_copy]).query(
            places[self.is_copy], p=np.inf, distance_upper_bound=2 * FURTHEST_METRES
        )
        spread = np.empty(len(self), values.dtype)
        spread[~self.is_copy], spread[self.is_copy] = values, np.append(values, fill)[nearest]
        return spread


def unsettled(
    suspects: Suspects, at_edge: NDArray[np.bool_], conventions: Conventions
) -> NDArray[np.bool_]:
    """Those whose finding may yet change, if more suspects turn up near the ones `at_edge`."""
    is_open = at_edge[~suspects.is_copy]
    if is_open.any():
        for groups in _objects(suspects[~suspects.is_copy], conventions)[:2]:
            is_open = (np.bincount(groups, is_open) > 0)[groups]
    return suspects.spread(is_open, False) | at_edge


def find(
    every: Suspects, tiles: Sequence[Member], conventions: Conventions, required: Collection[str]
) -> tuple[list[Found], NDArray[np.uint8]]:
    """The findings, unranked, and the codes of their points."""
    every = every[np.lexsort((every.rows, every.tiles))]
    if not len(suspects := every[~every.is_copy]):
        return [], suspects.codes
    labels, class_names = conventions.labels, conventions.model.class_names
    _, groups, scattered = _objects(suspects, conventions)
    groups = _shortened(suspects.xyz, groups)
    with_copies = every.spread(groups, -1)
    together = np.argsort(with_copies, kind="stable")
    edges = with_copies[together].searchsorted(np.arange(groups.max() + 2)).tolist()
    order, starts, footprints = _arranged(suspects.xyz, groups)
    groups, scattered, s = groups[order], scattered[order][starts], suspects[order]
    counts = np.diff(starts, append=len(groups))

    probabilities = np.add.reduceat(s.errors, starts, dtype=float) / counts
    # In cubic metres, so that density has no say. Speckle fills only its share of each.
    cubes = number_rows(groups, *(s.xyz // 1).T)
    sizes = np.add.reduceat(s.crowding / np.bincount(cubes)[cubes], starts)
    heights = np.maximum.reduceat(s.xyz[:, 2], starts) - np.minimum.reduceat(s.xyz[:, 2], starts)
    centres = np.add.reduceat(s.xyz, starts) / counts[:, None]
    aside = np.square(s.xyz - centres[groups]).sum(axis=1)
    nearest = np.flatnonzero(aside == np.minimum.reduceat(aside, starts)[groups])
    middles = nearest[groups[nearest].searchsorted(np.arange(len(starts)))]
    delivered, suggested = (_commonest(groups, codes) for codes in (s.codes, s.suggested))

    # The tiles of a frame share their x and y, though perhaps not the unit of their heights.
    to_file = tiles[s.tiles[0]].units.to_file
    places = to_file(s.xyz[middles, :2]).tolist()
    extents = np.column_stack([footprints.lengths, footprints.widths, heights]).round(2).tolist()
    bearings = ((90 - np.degrees(footprints.angles)).round(1) % 180).tolist()
    outlines = to_file(footprints.outlines(_MARGIN_METRES)).tolist()
    names, found = np.array(labels.names)[labels.of_code].tolist(), []
    is_listed = np.zeros(len(starts), bool)
    for k, (start, count) in enumerate(zip(starts.tolist(), counts.tolist(), strict=True)):
        was, right, looks = int(delivered[k]), int(suggested[k]), class_names[s.looks[start]]
        probability = float(probabilities[k])
        harm = reasons.gravity(names[was], looks, required) * probability * float(sizes[k])
        if harm >= _LEAST_HARM:
            length, width, height = extents[k]
            why = reasons.reason(names[was], looks, length, width, height, count * scattered[k])
            (x, y), home = places[k], tiles[s.tiles[middles[k]]]
            z = float(home.units.heights_to_file(s.xyz[middles[k], 2]))
            own = together[edges[k] : edges[k + 1]]
            numbers, firsts = np.unique(every.tiles[own], return_index=True)
            parts = zip(numbers.tolist(), np.split(every.rows[own], firsts[1:]), strict=True)
            rows = {tiles[number].name: part for number, part in parts}
            finding = Finding(
                *(0, home.name, why, was, names[was], right, names[right]),
                *(count, round(probability, 4), round(harm, 3), x, y, z),
                *(length, width, height, bearings[k], tuple(map(tuple, outlines[k]))),
                tuple(name for name in rows if name != home.name),
            )
            found.append((finding, rows))
            is_listed[k] = True
    return found, s.codes[is_listed[groups]]


def _objects(
    suspects: Suspects, conventions: Conventions
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.bool_]]:
    """Each point's cluster; its group, once small clusters are gathered by square; and whether
    that group is such leftovers rather than an object."""
    links = np.array([_WIDER_LINKS.get(n, _LINK_METRES) for n in conventions.model.class_names])
    kinds = number_rows(conventions.labels.of_code[suspects.codes], suspects.looks)
    xyz, solid = suspects.xyz, suspects.crowding >= _SOLID
    clusters = connected(xyz / links[suspects.looks, None], 1, kinds, solid).astype(np.int64)
    scattered = (np.bincount(clusters, solid) < _FEWEST_POINTS)[clusters]
    groups, squares = clusters.copy(), xyz[scattered, :2] // _SCATTER_METRES
    groups[scattered] = groups.max() + 1 + number_rows(kinds[scattered], *squares.T)
    return clusters, number_rows(groups), scattered


def _shortened(xyz: NDArray[np.float64], groups: NDArray[np.int64]) -> NDArray[np.int64]:
    # Twice, since a wide group is still too long after it is cut into strips.
    for _ in range(2):
        footprints = _arranged(xyz, groups)[2]
        if footprints.lengths.max() <= LONGEST_METRES:
            break
        n_parts = np.ceil(footprints.lengths / LONGEST_METRES)[groups]
        parts = np.minimum(footprints.along(xyz[:, :2], groups) * n_parts, n_parts - 1)
        groups = number_rows(groups, np.where(n_parts > 1, parts, 0))
    return groups


def _arranged(xyz: NDArray, groups: NDArray) -> tuple[NDArray, NDArray, Footprints]:
    """The order that brings each group together, where each then starts, and their footprints."""
    order, counts = np.argsort(groups, kind="stable"), np.bincount(groups)
    starts = np.cumsum(counts) - counts
    return order, starts, Footprints.of(xyz[order, :2], starts)


def _commonest(groups: NDArray[np.int64], codes: NDArray[np.uint8]) -> NDArray[np.intp]:
    used = np.flatnonzero(np.bincount(codes))
    votes = np.bincount(
        groups * len(used) + used.searchsorted(codes), None, (groups[-1] + 1) * len(used)
    )
    return used[votes.reshape(-1, len(used)).argmax(axis=1)]
