"""Group a tile's suspect points into findings of an object's size."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.clusters import Footprints, connected, number_rows
from terrasigma.io.las import Points
from terrasigma.io.units import Units
from terrasigma.lidar.auditing import reasons
from terrasigma.lidar.auditing.conventions import Conventions
from terrasigma.lidar.auditing.folder import SUSPECT_FROM
from terrasigma.lidar.auditing.judging import Judged
from terrasigma.lidar.rowwise import Rowwise
from terrasigma.report.finding import Finding

Found = tuple[Finding, NDArray[np.int64]]
"""A finding, and the places of its points in its tile."""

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

    @classmethod
    def among(cls, points: Points, judged: Judged, first_row: int, units: Units) -> Self:
        rows = np.flatnonzero(judged.fields[:, 0] >= SUSPECT_FROM)
        xyz = units.to_metres(points.tile.points(points.records[rows]))
        errors, suggested = judged.fields[rows].T
        facts = errors, suggested.astype(np.uint8), judged.looks[rows], judged.crowding[rows]
        return cls(first_row + rows, xyz, judged.codes[rows], *facts)


def find(
    suspects: Suspects, tile: str, units: Units, conventions: Conventions, required: Collection[str]
) -> list[Found]:
    """By falling harm. Their ranks are left to whoever sees the whole delivery."""
    if not len(suspects):
        return []
    labels, class_names = conventions.labels, conventions.model.class_names
    links = np.array([_WIDER_LINKS.get(name, _LINK_METRES) for name in class_names])
    groups, scattered = _group(suspects, labels.of_code[suspects.codes], links[suspects.looks])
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
    middles = s.xyz[nearest[groups[nearest].searchsorted(np.arange(len(starts)))]]
    delivered, suggested = (_commonest(groups, codes) for codes in (s.codes, s.suggested))

    places = np.column_stack([units.to_file(middles[:, :2]), units.heights_to_file(middles[:, 2])])
    extents = np.column_stack([footprints.lengths, footprints.widths, heights]).round(2).tolist()
    bearings = ((90 - np.degrees(footprints.angles)).round(1) % 180).tolist()
    outlines = units.to_file(footprints.outlines(_MARGIN_METRES)).tolist()
    names, found = np.array(labels.names)[labels.of_code].tolist(), []
    for k, (start, count) in enumerate(zip(starts.tolist(), counts.tolist(), strict=True)):
        was, right, looks = int(delivered[k]), int(suggested[k]), class_names[s.looks[start]]
        probability = float(probabilities[k])
        harm = reasons.gravity(names[was], looks, required) * probability * float(sizes[k])
        if harm >= _LEAST_HARM:
            length, width, height = extents[k]
            why = reasons.reason(names[was], looks, length, width, height, count * scattered[k])
            x, y, z = places[k].tolist()
            finding = Finding(
                *(0, tile, why, was, names[was], right, names[right]),
                *(count, round(probability, 4), round(harm, 3), x, y, z),
                *(length, width, height, bearings[k], tuple(map(tuple, outlines[k]))),
            )
            found.append((finding, s.rows[start : start + count]))
    return sorted(found, key=lambda pair: -pair[0].harm)


def _group(
    suspects: Suspects, labels: NDArray, links: NDArray
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Each point's group, and whether that is a square's leftovers rather than an object."""
    xyz, kinds = suspects.xyz, number_rows(labels, suspects.looks)
    solid = suspects.crowding >= _SOLID
    groups = connected(xyz / links[:, None], 1, kinds, solid).astype(np.int64)
    scattered = (np.bincount(groups, solid) < _FEWEST_POINTS)[groups]
    squares = xyz[scattered, :2] // _SCATTER_METRES
    groups[scattered] = groups.max() + 1 + number_rows(kinds[scattered], *squares.T)
    groups = number_rows(groups)
    # Twice, since a wide group is still too long after it is cut into strips.
    for _ in range(2):
        footprints = _arranged(xyz, groups)[2]
        if footprints.lengths.max() <= LONGEST_METRES:
            break
        n_parts = np.ceil(footprints.lengths / LONGEST_METRES)[groups]
        parts = np.minimum(footprints.along(xyz[:, :2], groups) * n_parts, n_parts - 1)
        groups = number_rows(groups, np.where(n_parts > 1, parts, 0))
    return groups, scattered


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
