"""Put new points into copies of their tiles, but never where the survey saw otherwise."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from terrasigma.errors import OutputError
from terrasigma.io.las import FLAGS_BYTE, RETURNS_BYTE, Points
from terrasigma.io.las_writer import rewrite_tile
from terrasigma.lidar.deliveries.footprints import NOWHERE, extent_of, hull, in_boxes
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.sources import CHUNK_POINTS
from terrasigma.roofs.buildings import Town
from terrasigma.roofs.completion_model import Filling

FIELDS = {"sigma": "Error of an added point, metres"}
# A return this near in plan and this far below shows that no roof is there.
_NEAR_METRES, _BELOW_METRES, _N_WITNESSES = 0.7, 1.0, 8
_TAKEN_METRES = 0.12

Homes = list[NDArray[np.int64]]
"""For each building, the place in `Town.members` of each new point's tile; or -1 to drop it."""


def homes_in_tiles(town: Town, fillings: Sequence[Filling]) -> Homes:
    """New points are dropped off the tiles, over lower returns, and on other points."""
    sizes = [len(filling.xyz) for filling in fillings]
    xyz = np.vstack([np.empty((0, 3)), *(filling.xyz for filling in fillings)])
    frames = np.repeat([own.member.frame for own in town.buildings if own.member], sizes)
    homes, is_refuted = np.full(len(xyz), -1), np.zeros(len(xyz), bool)
    for frame in np.unique(frames):
        rows = np.flatnonzero(frames == frame)
        tree = KDTree(xyz[rows, :2])
        for k, member in enumerate(town.members):
            if member.frame == frame:
                near, extent = _returns_near(member, tree)
                is_refuted[rows] |= _refuted(xyz[rows], near)
                homes[rows[in_boxes(xyz[rows], extent[None])]] = k
    return np.split(np.where(is_refuted, -1, homes), np.cumsum(sizes))[:-1]


def homes_in_files(town: Town, fillings: Sequence[Filling]) -> Homes:
    """For one roof a file. Only its other points count against a new one, for its walls do not."""
    homes = [np.full(len(filling.xyz), k) for k, filling in enumerate(fillings)]
    for member, filling, own in zip(town.members, fillings, homes, strict=True):
        near, _ = _returns_near(member, KDTree(filling.xyz[:, :2]))
        own[_refuted(filling.xyz, near)] = -1
    return homes


def _returns_near(member: Member, tree: KDTree) -> tuple[NDArray, NDArray]:
    """Also the tile's extent. Points that were added before count, so a second run adds few."""
    near, extents = [np.empty((0, 3))], [NOWHERE]
    for points in member.tile.chunks(CHUNK_POINTS, brief=True):
        xyz, is_used = member.units.to_metres(points), ~points.withheld
        extents.append(extent_of(xyz, is_used))
        gaps = tree.query(xyz[:, :2], distance_upper_bound=_NEAR_METRES, workers=-1)[0]
        near.append(xyz[is_used & np.isfinite(gaps)])
    return np.vstack(near), hull(np.array(extents))


def _refuted(new: NDArray, returns: NDArray) -> NDArray[np.bool_]:
    tree = KDTree(returns[:, :2])
    gaps, rows = tree.query(new[:, :2], _N_WITNESSES, distance_upper_bound=_NEAR_METRES)
    rises = np.append(returns[:, 2], np.inf)[rows] - new[:, 2:]
    return ((rises < -_BELOW_METRES) | ((gaps < _TAKEN_METRES) & (rises < _BELOW_METRES))).any(1)


def write(
    town: Town, fillings: Sequence[Filling], homes: Homes, outputs: Mapping[str, Path], code: int
) -> list[str]:
    """New points have the class `code`. Gives the writers' notes."""
    parts: list[list[Filling]] = [[] for _ in town.members]
    for filling, own in zip(fillings, homes, strict=True):
        for k in np.unique(own[own >= 0]):
            parts[k].append(filling.only(own == k))
    notes = list[str]()
    for member, added in zip(town.members, parts, strict=True):
        tile = member.tile
        with rewrite_tile(tile, outputs[member.name], FIELDS, excerpt=True) as writer:
            for points in tile.chunks(CHUNK_POINTS):
                sigma = points.field("sigma") if "sigma" in tile.field_names else np.nan
                values = np.broadcast_to(np.reshape(sigma, (-1, 1)), (len(points), 1))
                writer.write(points, points.classification, values)
            for filling in added:
                codes = np.full(len(filling.xyz), code, np.uint8)
                writer.write(_records(member, filling.xyz), codes, filling.sigma[:, None])
        notes += writer.notes
    return list(dict.fromkeys(notes))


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
