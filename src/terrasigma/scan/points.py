"""Thin points to one a cell, and give them normals that point into the open."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from terrasigma.geometry.clusters import number_rows
from terrasigma.scan.blocks import distinct, grown
from terrasigma.scan.visibility import visible

_NEIGHBOURS = 14
_ROWS_AT_ONCE = 100_000
_COARSE, _SIGHT, _EYE_SPACING, _MOST_EYES = 0.12, 5.0, 0.7, 2500


def thinned(parts: Iterable[NDArray], cell: float, width: int = 3) -> NDArray[np.float64]:
    """The mean of the rows in each cell. They begin with x, y and z; memory follows the cells."""
    held, n_waiting = [np.empty((0, width + 1))], 0
    for part in parts:
        held.append(np.column_stack([part, np.ones(len(part))]))
        if (n_waiting := n_waiting + len(part)) > max(len(held[0]), 1_000_000):
            held, n_waiting = [_pooled(np.concatenate(held), cell)], 0
    return _pooled(np.concatenate(held), cell)[:, :-1]


def _pooled(rows: NDArray, cell: float) -> NDArray[np.float64]:
    """The last column counts the points that a row stands for."""
    number = number_rows(*np.floor(rows[:, :3] / cell).T)
    counts = np.bincount(number, rows[:, -1])
    means = [np.bincount(number, own * rows[:, -1]) / counts for own in rows[:, :-1].T]
    return np.column_stack([*means, counts])


def planes(xyz: NDArray) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.intp]]:
    """Each point's normal, either way round; how far its neighbours stray from it; and those."""
    near = KDTree(xyz).query(xyz, np.arange(min(_NEIGHBOURS, len(xyz))) + 1)[1]
    normals, roughness = np.empty_like(xyz), np.empty(len(xyz))
    for first in range(0, len(xyz), _ROWS_AT_ONCE):
        around = xyz[near[part := slice(first, first + _ROWS_AT_ONCE)]]
        around -= around.mean(axis=1, keepdims=True)
        spreads, axes = np.linalg.eigh(around.mT @ around / near.shape[1])
        normals[part], roughness[part] = axes[..., 0], np.sqrt(spreads[:, 0].clip(0))
    return normals, roughness, near


def agreed(normals: NDArray, votes: NDArray, near: NDArray) -> NDArray[np.float64]:
    """Turn each normal the way that it and its parallel neighbours were voted to face."""
    alike = np.transpose([np.vecdot(normals, normals[own]) ** 5 for own in near.T])
    for _ in range(10):
        votes = np.vecdot(alike, votes[near]) / near.shape[1]
    return np.where(votes[:, None] < 0, -normals, normals)


def open_sides(xyz: NDArray, normals: NDArray) -> NDArray[np.float64]:
    """Votes, where nothing says where the scanner stood: positive if a normal faces the open.

    It stood where much surface shows. From behind a wall or inside a cupboard, less does.
    """
    coarse = thinned([xyz], _COARSE)
    tree, spacing = KDTree(coarse), _EYE_SPACING
    while len(eyes := _eyes(coarse, spacing)) > _MOST_EYES:
        spacing *= 1.25
    eyes = eyes[tree.query(eyes)[0] > 2 * _COARSE]
    toward = np.zeros_like(coarse)
    for eye in eyes:
        rows = np.array(tree.query_ball_point(eye, _SIGHT), np.intp)
        ways = eye - coarse[rows := rows[visible(coarse[rows], eye, _COARSE)]]
        # The power leaves the say to the few best places.
        toward[rows] += (
            (len(rows) / len(coarse)) ** 8 * ways / np.linalg.norm(ways, axis=1)[:, None]
        )
    return np.vecdot(normals, toward[tree.query(xyz)[1]])


def _eyes(xyz: NDArray, spacing: float) -> NDArray[np.float64]:
    """A lattice that lies about the points, however far apart they are."""
    lowest = xyz.min(axis=0)
    return lowest + (grown(distinct((xyz - lowest) // spacing), 2) + 0.5) * spacing
