"""Poles and wires. Their points are few, so a frame's are gathered and parted in one place."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.ticks import TICK
from terrasigma.lidar.instances.found import Floats, Found, Objects
from terrasigma.lidar.instances.kernels.cells import Numbers
from terrasigma.lidar.instances.kernels.opinions import POLE, WIRE
from terrasigma.lidar.instances.kernels.tallies import Tally
from terrasigma.lidar.instances.outlines import Outlines
from terrasigma.lidar.instances.plans import SIDE
from terrasigma.lidar.rowwise import Rowwise

LEAST_VOXELS = 8
LEAST_METRES = {POLE: 2.5, WIRE: 10.0}
"""From a pole's lowest point to its highest, and from one end of a wire to the other."""
_POLE_VOXEL, _WIRE_VOXEL = 1.5, 1.0
_FRINGE_METRES, _MARGIN_METRES = 2.0, 0.3
_GAP_METRES, _GAP_STEPS = 2.0, {POLE: 5, WIRE: 10}
"""Returns that fall at random leave 1% of a whole wire in steps over ten times the median."""
_ARM_METRES = 10.0


@dataclass(frozen=True)
class Slender(Rowwise):
    """Points that are a pole's or a wire's, if only in some samples."""

    xyz: Floats
    kinds: NDArray[np.uint8]
    opinions: NDArray[np.uint16]
    heights: NDArray[np.float32]
    quality: Numbers
    """As `Sheet.quality` gives it."""


def parted(points: Slender) -> list[Objects]:
    """The poles, then the wires."""
    points = points[np.lexsort((*points.opinions.T, *points.kinds.T, *points.xyz.T[::-1]))]
    poles, wires = (np.flatnonzero(points.kinds[:, 0] == kind) for kind in (POLE, WIRE))
    found, supports = [], np.empty((0, 3))
    if len(poles) >= LEAST_VOXELS:
        pieces = _structures(points.xyz[poles], points.heights[poles])
        poles, groups = _without_specks(POLE, points.xyz, poles, pieces)
        found += [_described(POLE, points, poles, groups)] if len(poles) else []
        supports = points.xyz[poles]
    if len(wires) >= LEAST_VOXELS:
        pieces = _conductors(points.xyz[wires], supports)
        wires, groups = _without_specks(WIRE, points.xyz, wires, pieces)
        found += [_described(WIRE, points, wires, groups)] if len(wires) else []
    return found


def _structures(xyz: Floats, heights: NDArray[np.float32]) -> NDArray[np.int32]:
    """Points that touch, seen from above. A piece that hangs in the air, such as the tip of an
    arm, belongs to a structure nearby that reaches down."""
    from terrasigma.geometry.clusters import connected

    groups = connected(xyz * [1, 1, 0], _POLE_VOXEL, np.zeros(len(xyz), int))
    lows, highs = np.full((2, groups.max() + 1), np.nan)
    np.fmin.at(lows, groups, heights)
    np.fmax.at(highs, groups, heights)
    hangs = (lows > highs / 2)[groups]
    if hangs.all() or not hangs.any():
        return groups
    from scipy.spatial import KDTree

    distances, nearest = KDTree(xyz[~hangs, :2]).query(xyz[hangs, :2], 1, 0, 2, _ARM_METRES)
    order = distances.argsort(kind="stable")[: np.isfinite(distances).sum()]
    pieces, firsts = np.unique(groups[hangs][order], return_index=True)
    owners = np.arange(len(lows), dtype=np.int32)
    owners[pieces] = groups[~hangs][nearest[order[firsts]]]
    return owners[groups]


def _conductors(xyz: Floats, supports: Floats) -> NDArray[np.int32]:
    """Points that follow no catenary are grouped by touch."""
    from terrasigma.geometry.clusters import connected
    from terrasigma.lidar.corridors.tracing import trace

    groups = trace(xyz, supports)
    rest = np.flatnonzero(groups < 0)
    groups[rest] = groups.max() + 1 + connected(xyz[rest], _WIRE_VOXEL, np.zeros(len(rest), int))
    return groups


def _along(kind: int, xyz: Floats, groups: Numbers) -> Floats:
    """Metres up a pole, or along a wire. The points are sorted by group."""
    from terrasigma.geometry.clusters import Footprints

    if kind == POLE:
        return xyz[:, 2]
    shapes = Footprints.of(xyz[:, :2], _starts(groups))
    return shapes.along(xyz[:, :2], groups) * shapes.lengths[groups]


def _starts(groups: Numbers) -> Numbers:
    return np.flatnonzero(np.diff(groups, prepend=-1))


def _without_specks(kind: int, xyz: Floats, rows: Numbers, groups: NDArray) -> tuple[Numbers, ...]:
    """The rows that are left, sorted by group, and their groups, numbered by their first rows."""
    from terrasigma.geometry.clusters import number_rows

    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    groups = firsts.argsort().argsort()[groups]
    order = groups.argsort(kind="stable")
    rows, groups = rows[order], groups[order]
    along, starts = _along(kind, xyz[rows], groups), _starts(groups)
    spans = np.maximum.reduceat(along, starts) - np.minimum.reduceat(along, starts)
    _, one_a_voxel = np.unique(number_rows(groups, *xyz[rows].T // SIDE), return_index=True)
    kept = (np.bincount(groups[one_a_voxel]) >= LEAST_VOXELS) & (spans >= LEAST_METRES[kind])
    return rows[kept[groups]], (kept.cumsum() - 1)[groups[kept[groups]]]


def _gap_share(kind: int, along: Floats) -> float:
    """Of its length, in steps far longer than its usual one."""
    steps = np.diff(np.sort(along))
    is_gap = steps > max(_GAP_METRES, _GAP_STEPS[kind] * np.median(steps))
    return steps[is_gap].sum() / steps.sum()


def _described(kind: int, points: Slender, rows: Numbers, groups: Numbers) -> Objects:
    from terrasigma.geometry.clusters import Footprints

    own, starts = points[rows], _starts(groups)
    shapes = Footprints.of(own.xyz[:, :2], starts)
    corners = shapes.outlines(_MARGIN_METRES)
    around = (corners - shapes.centres[:, None]) @ np.array([1, 1j])
    following = np.roll(around, -1, axis=1)

    def mean(values: NDArray, is_known: NDArray[np.bool_]) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.bincount(groups, np.where(is_known, values, 0)) / np.bincount(
                groups, is_known
            )

    tops, along = np.maximum.reduceat(own.xyz[:, 2], starts), _along(kind, own.xyz, groups)
    ground = mean(own.xyz[:, 2] - own.heights, ~np.isnan(own.heights))
    stretches = np.split(along, starts[1:])
    if kind == POLE:
        # A pole is missing whatever lies between the ground and its lowest point.
        stretches = [
            np.append(z, np.fmin(g, z.min())) for z, g in zip(stretches, ground, strict=True)
        ]
    spacing, scatter = (mean(ticks * TICK, ticks >= 0) for ticks in own.quality.T)
    sums, shared = _tallied(kind, points, rows, groups)
    found = Found(
        kind=np.full(len(starts), kind),
        sums=sums,
        shared=shared,
        xyz=np.column_stack([shapes.centres, tops]),
        height=tops - ground,
        area=(around.conj() * following).imag.sum(axis=1) / 2,
        perimeter=np.abs(following - around).sum(axis=1),
        length=shapes.lengths if kind == WIRE else np.full(len(starts), np.nan),
        incompleteness=np.array([_gap_share(kind, stretch) for stretch in stretches]),
        spacing=spacing,
        scatter=scatter,
    )
    outlines = Outlines.plain(corners)
    return Objects(found, outlines, outlines.cells())


def _tallied(kind: int, points: Slender, rows: Numbers, groups: Numbers) -> tuple[NDArray, NDArray]:
    from terrasigma.geometry.clusters import number_rows

    # A point that only some samples give this kind goes to the object that shares its cube.
    both = np.r_[rows, np.flatnonzero(points.kinds[:, 1] == kind)]
    cubes = number_rows(*points.xyz[both].T // _FRINGE_METRES)
    holders = np.full(cubes.max() + 1, -1)
    np.maximum.at(holders, cubes[: len(rows)], groups)
    groups = np.r_[groups, holders[cubes[len(rows) :]]]
    rows, groups = both[groups >= 0], groups[groups >= 0]
    columns = number_rows(groups, *points.xyz[rows, :2].T // SIDE)
    owners, cloud = np.empty(columns.max() + 1, np.int64), np.zeros((len(points), 4), np.int32)
    owners[columns], cloud[:, 2] = groups, (points.xyz[:, 2] / TICK).astype(np.int64)
    tally = Tally(owners, int(groups.max()) + 1)
    tally.add(cloud, points.kinds, points.opinions, kind, rows, columns)
    return tally.finish()
