"""Put new points into copies of their tiles, but never where the survey saw otherwise."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from terrasigma.compiled.workers import ahead
from terrasigma.errors import InputError, OutputError
from terrasigma.geometry.clusters import connected
from terrasigma.io.las import FLAGS_BYTE, RETURNS_BYTE, Points
from terrasigma.io.las_writer import rewrite_tile
from terrasigma.lidar.deliveries.footprints import NOWHERE, extent_of, hull, in_boxes
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.instances.kernels.opinions import BUILDING, NOISE, NONE
from terrasigma.lidar.sources import CHUNK_POINTS
from terrasigma.roofs.buildings import Town
from terrasigma.roofs.completion_model import Filling

FIELDS = {"sigma": "Error of an added point, metres"}
# A return this far below shows that no roof is there, within a reach that is short for a wall's.
_BELOW_METRES, _REACH_METRES, _WALL_REACH_METRES, _N_WITNESSES = 1.0, 0.7, 0.15, 8
_TAKEN_METRES = 0.12
# Where this share of a patch was seen through, the rest is a courtyard's shadow.
_OPEN_SHARE, _PATCH_METRES = 0.5, 1.0
_LEAST_IN_PATCH = 6

Homes = list[NDArray[np.int64]]
"""For each building, the place in `Town.members` of each new point's tile; or -1 to drop it."""


def homes_in_tiles(town: Town, fillings: Sequence[Filling], kinds: NDArray) -> Homes:
    """New points are dropped off the tiles, over lower returns, on other points, and as specks."""
    sizes = [len(filling.xyz) for filling in fillings]
    xyz = np.vstack([np.empty((0, 3)), *(filling.xyz for filling in fillings)])
    frames = np.repeat([own.member.frame for own in town.buildings if own.member], sizes)
    owners, homes = np.arange(len(sizes)).repeat(sizes), np.full(len(xyz), -1)
    is_open, is_taken = np.zeros((2, len(xyz)), bool)
    for frame in np.unique(frames):
        rows = np.flatnonzero(frames == frame)
        tree = KDTree(xyz[rows, :2])
        for k, member in enumerate(town.members):
            if member.frame == frame:
                returns = _Returns.near(member, tree, kinds, (BUILDING,))
                own = rows[returns.reached(tree)]
                seen_through, taken = returns.against(xyz[own])
                is_open[own] |= seen_through
                is_taken[own] |= taken
                homes[own[in_boxes(xyz[own], returns.extent[None])]] = k
        is_taken[rows] |= _repeats(xyz[rows], owners[rows])
    patches = connected(xyz * [1, 1, 0], _PATCH_METRES, owners)
    is_open |= (np.bincount(patches, is_open) > _OPEN_SHARE * np.bincount(patches))[patches]
    is_kept = ~is_open & ~is_taken
    is_kept &= np.bincount(patches, is_kept)[patches] >= _LEAST_IN_PATCH
    return np.split(np.where(is_kept, homes, -1), np.cumsum(sizes))[:-1]


def homes_in_files(town: Town, fillings: Sequence[Filling], kinds: NDArray) -> Homes:
    """For one roof a file, where a point of no class may be on a wall."""
    homes = [np.full(len(filling.xyz), k) for k, filling in enumerate(fillings)]
    for member, filling, own in zip(town.members, fillings, homes, strict=True):
        returns = _Returns.near(member, KDTree(filling.xyz[:, :2]), kinds, (BUILDING, NONE))
        own[np.logical_or(*returns.against(filling.xyz))] = -1
    return homes


class _Returns(NamedTuple):
    """A tile's points near new ones. Those added before count, so a second run adds few."""

    xyz: NDArray[np.float64]
    reaches: NDArray[np.float64]
    extent: NDArray[np.float64]
    """Of the whole tile."""

    @classmethod
    def near(cls, member: Member, new: KDTree, kinds: NDArray, walls: tuple[int, ...]) -> _Returns:
        near, reaches, extents = [np.empty((0, 3))], [np.empty(0)], [NOWHERE]
        for points in member.tile.chunks(CHUNK_POINTS, brief=True):
            xyz, kind = member.units.to_metres(points), kinds[points.classification]
            is_used = ~points.withheld & (kind != NOISE)
            extents.append(extent_of(xyz, is_used))
            is_used &= np.isfinite(new.query(xyz[:, :2], distance_upper_bound=_REACH_METRES)[0])
            near.append(xyz[is_used])
            reaches.append(np.where(np.isin(kind[is_used], walls), _WALL_REACH_METRES, np.inf))
        return cls(np.vstack(near), np.concatenate(reaches), hull(np.array(extents)))

    def reached(self, new: KDTree) -> list[int]:
        low, high = self.extent.reshape(2, 2)
        if (low > high).any():
            return []
        return new.query_ball_point((low + high) / 2, max(high - low) / 2 + _REACH_METRES, np.inf)

    def against(self, new: NDArray) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which new points were seen through, and which have a point in their place."""
        tree = KDTree(self.xyz[:, :2])
        gaps, rows = tree.query(new[:, :2], _N_WITNESSES, distance_upper_bound=_REACH_METRES)
        rises = np.append(self.xyz[:, 2], np.inf)[rows] - new[:, 2:]
        is_below = (rises < -_BELOW_METRES) & (gaps < np.append(self.reaches, 0)[rows])
        return is_below.any(1), ((gaps < _TAKEN_METRES) & (abs(rises) < _BELOW_METRES)).any(1)


def _repeats(xyz: NDArray, owners: NDArray) -> NDArray[np.bool_]:
    """Where footprints overlap, the first building's points stand."""
    rows = KDTree(xyz).query(xyz, _N_WITNESSES, distance_upper_bound=_REACH_METRES / 2)[1]
    return (np.append(owners, owners.max())[rows] < owners[:, None]).any(axis=1)


def check_fields(town: Town) -> None:
    for tile in (member.tile for member in town.members):
        if any(field.name == "sigma" and field.element[1] > 1 for field in tile.extra_fields):
            raise InputError(f"{tile.path} has a field 'sigma' of several values; rename it")


def write(
    town: Town,
    fillings: Sequence[Filling],
    homes: Homes,
    outputs: Mapping[str, Path],
    code: int,
    threads: int,
) -> list[str]:
    """New points have the class `code`. Gives the writers' notes."""
    parts: list[list[Filling]] = [[] for _ in town.members]
    for filling, own in zip(fillings, homes, strict=True):
        for k in np.unique(own[own >= 0]):
            parts[k].append(filling[own == k])

    def mend(k: int) -> tuple[str, ...]:
        member, tile = town.members[k], town.members[k].tile
        with rewrite_tile(tile, outputs[member.name], FIELDS, excerpt=True) as writer:
            for points in tile.chunks(CHUNK_POINTS):
                sigma = points.field("sigma") if "sigma" in tile.field_names else np.nan
                values = np.broadcast_to(np.reshape(sigma, (-1, 1)), (len(points), 1))
                writer.write(points, points.classification, values)
            for filling in parts[k]:
                codes = np.full(len(filling.xyz), code, np.uint8)
                writer.write(_records(member, filling.xyz), codes, filling.sigma[:, None])
        return writer.notes

    return list({note: None for own in ahead(mend, range(len(parts)), threads) for note in own})


def _records(member: Member, xyz: NDArray[np.float64]) -> Points:
    """Synthetic single returns. Their other fields are 0, or NaN if those are extra floats."""
    tile, units = member.tile, member.units
    own = np.column_stack([units.to_file(xyz[:, :2]), units.heights_to_file(xyz[:, 2])])
    steps = np.rint((own - tile.offsets) / tile.scales)
    if np.abs(steps).max() > np.iinfo(np.int32).max:
        raise OutputError(f"{tile.path} cannot hold the new points; give it nearer offsets")
    points = tile.points(np.zeros((len(xyz), tile.record_length), np.uint8))
    records = points.records
    records[:, :12] = steps.astype("<i4").view(np.uint8)
    records[:, RETURNS_BYTE] = 1 | 1 << tile.layout.return_bits
    records[:, FLAGS_BYTE] = tile.layout.synthetic_bit
    for field in tile.extra_fields:
        if field.element[0].kind == "f":
            records[:, field.start : field.end].view(field.element[0])[:] = np.nan
    return points
