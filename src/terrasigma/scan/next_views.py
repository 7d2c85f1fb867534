"""Where to stand, and what to point at, to settle the most doubt."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from terrasigma.geometry.clusters import number_rows
from terrasigma.scan.rooms import Room
from terrasigma.scan.visibility import visible
from terrasigma.scan.volume import FREE, Volume

MOST_VIEWS = 5
_CELL, _PATCH, _RANGE = 0.1, 0.8, 3.5
_CONE, _SLANT = np.cos(np.radians(28)), 0.25
_STANDOFFS, _CLEARANCE = (1.2, 2.2), 0.3
_WORST_SIGMA, _LEAST_AREA = 0.1, 0.05
_UNPROVEN = 0.25
"""What a place is worth that was not seen to be empty: it may be inside a wall."""
_TRIES = 3 * MOST_VIEWS


@dataclass(frozen=True)
class View:
    """Places are in the scan's own frame and units."""

    stand: tuple[float, ...]
    look_at: tuple[float, ...]
    area: float
    """Square metres of unmeasured surface that it should show."""
    sigma: float
    """Their mean."""
    is_clear: bool
    """Whether the place to stand was seen to be empty."""


def next_views(room: Room, volume: Volume, axes: NDArray) -> list[View]:
    """In turn: the patch with most area times sigma, from where most doubt is in sight."""
    number = number_rows(*np.floor(room.xyz @ axes.T / _CELL).T)

    def summed(values: NDArray) -> NDArray[np.float64]:
        return np.transpose([np.bincount(number, own) for own in np.atleast_2d(values.T)])

    xyz = summed(room.xyz) / np.bincount(number)[:, None]
    unknown = room.areas * room.is_invented
    facing = summed(room.normals * unknown[:, None])
    facing /= np.linalg.norm(facing, axis=1, keepdims=True).clip(1e-12)
    areas, errors, doubts = summed(
        np.transpose([unknown, unknown * room.sigma, unknown * room.sigma.clip(max=_WORST_SIGMA)])
    ).T
    patches = number_rows(*np.floor(xyz @ axes.T / _PATCH).T)
    tree, offsets, views = KDTree(xyz), _offsets() @ axes, list[View]()
    for _ in range(_TRIES):
        if len(views) == MOST_VIEWS or not doubts.any():
            break
        is_patch = patches == np.bincount(patches, doubts).argmax()
        target = np.average(xyz[is_patch], 0, doubts[is_patch])
        near = np.array(tree.query_ball_point(target, max(_STANDOFFS)), np.intp)
        eyes = target + offsets
        eyes = eyes[tree.query(eyes)[0] > _CLEARANCE]
        is_clear = volume.codes.at(np.rint(volume.grid.to_voxels(eyes)).astype(np.int64)) == FREE
        shown = [near[_in_sight(xyz[near], facing[near], eye, target)] for eye in eyes]
        worth = np.where(is_clear, 1, _UNPROVEN) * [doubts[own].sum() for own in shown]
        if worth.any():
            own = shown[best := int(worth.argmax())]
            own = own[doubts[own] > 0]
            if (area := float(areas[own].sum())) >= _LEAST_AREA:
                stand, look_at = (
                    tuple(p.tolist())
                    for p in (eyes[best], target) / np.array(room.reference.metres)
                )
                views.append(
                    View(
                        stand, look_at, area, float(errors[own].sum()) / area, bool(is_clear[best])
                    )
                )
            doubts[own] = 0
        doubts[is_patch] = 0
    return sorted(views, key=lambda view: -view.area * min(view.sigma, _WORST_SIGMA))


def _offsets() -> NDArray[np.float64]:
    turn, rise = np.meshgrid(np.arange(12) * np.pi / 6, np.radians([-35, 0, 35]))
    ways = np.stack([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)], -1)
    return np.multiply.outer(_STANDOFFS, ways).reshape(-1, 3)


def _in_sight(xyz: NDArray, facing: NDArray, eye: NDArray, target: NDArray) -> NDArray[np.bool_]:
    ranges = np.linalg.norm(rays := xyz - eye, axis=1)
    ahead = rays @ (target - eye) / np.linalg.norm(target - eye)
    is_framed = (ahead > _CONE * ranges) & (ranges < _RANGE)
    is_framed[is_framed] = visible(xyz[is_framed], eye, _CELL)
    return is_framed & (np.vecdot(facing, rays) < -_SLANT * ranges)
