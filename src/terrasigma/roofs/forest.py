"""A forest on measures of the whole roof, which tells unknown shapes better than the networks do.

Most such roofs differ from a type only in a share of area or in size. Trees learn those limits
from a hundred examples, where a network learns the examples.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.roofs.kernels import Floats
from terrasigma.roofs.tokens import Tokens

_SLOPE_EDGES = np.array([4, 8, 15, 25, 35, 45, 55, 65])
_N_TREES, _MOST_LEVELS, _LEAST_IN_LEAF = 80, 24, 3
_ODDS_FLOOR = 0.01


def shape_measures(tokens: Tokens) -> Floats:
    """22 for each roof: its slopes, harmonics of its aspects, its heights and its elongation."""
    slopes = _slopes(tokens)
    shares = np.eye(len(_SLOPE_EDGES) + 1)[_SLOPE_EDGES.searchsorted(slopes)].mean(axis=1)
    facing = np.exp(1j * np.angle(tokens.gradient))
    harmonics = [np.abs((facing**k * (slopes > 10)).mean(axis=1)) for k in (1, 2, 3, 4)]
    heights = np.quantile(tokens.height, [0.02, 0.1, 0.25, 0.4, 0.6, 0.75, 0.9, 0.98], axis=1)
    elongation = tokens.plan.real.std(axis=1) / tokens.plan.imag.std(axis=1).clip(0.01)
    return np.column_stack([shares, *harmonics, *heights, elongation]).astype(np.float32)


def measures(tokens: Tokens) -> Floats:
    """Those, and its size, its roughness and how much of it is level."""
    slopes, weights = _slopes(tokens), tokens.flatness**2 + 1e-9
    is_level = slopes < 8
    parts = is_level, slopes > 14, is_level & (tokens.height < -1), is_level & (tokens.height > 0.5)
    more = [
        np.abs(tokens.xyz[..., :2]).max(axis=1).prod(axis=1),
        *(np.average(part, axis=1, weights=weights) for part in parts),
        tokens.flatness.mean(axis=1),
        np.quantile(tokens.flatness, 0.25, axis=1),
        tokens.walls.mean(axis=1),
        np.median(slopes, axis=1),
    ]
    return np.column_stack([shape_measures(tokens), *more]).astype(np.float32)


def _slopes(tokens: Tokens) -> Floats:
    return np.degrees(np.arctan(np.abs(tokens.gradient)))


@dataclass(frozen=True)
class Forest:
    """Every tree's nodes, end to end. A node's lower child follows it."""

    roots: Floats
    columns: NDArray[np.uint8]
    limits: Floats
    uppers: Floats
    """The child for values above the limit. A leaf names itself."""
    shares: NDArray[np.uint8]
    """Of each type and then of unknown, in 255ths."""

    @classmethod
    def fit(cls, rows: Floats, labels: NDArray[np.int64], seed: int = 0) -> Self:
        """Every label occurs, and the last is unknown."""
        from sklearn.ensemble import RandomForestClassifier

        sizes = {"max_depth": _MOST_LEVELS, "min_samples_leaf": _LEAST_IN_LEAF}
        fitted = RandomForestClassifier(_N_TREES, random_state=seed, **sizes).fit(rows, labels)
        trees = [tree.tree_ for tree in fitted.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        uppers = [
            root
            + np.where(tree.children_right < 0, np.arange(tree.node_count), tree.children_right)
            for root, tree in zip(roots, trees, strict=True)
        ]
        return cls(
            roots.astype(np.float32),
            np.hstack([tree.feature.clip(0) for tree in trees]).astype(np.uint8),
            np.hstack([tree.threshold for tree in trees]).astype(np.float32),
            np.hstack(uppers).astype(np.float32),
            np.rint(255 * np.vstack([tree.value[:, 0] for tree in trees])).astype(np.uint8),
        )

    def chances(self, rows: Floats) -> NDArray[np.float64]:
        nodes = np.tile(self.roots.astype(int), (len(rows), 1))
        for _ in range(_MOST_LEVELS):
            values, uppers = np.take_along_axis(rows, self.columns[nodes], 1), self.uppers[nodes]
            is_lower = (values <= self.limits[nodes]) & (uppers != nodes)
            nodes = np.where(is_lower, nodes + 1, uppers.astype(int))
        return self.shares[nodes].mean(axis=1) / 255

    def unknown_odds(self, rows: Floats) -> NDArray[np.float64]:
        """As a logarithm, against the likeliest type."""
        chances = self.chances(rows) + _ODDS_FLOOR
        return np.log(chances[:, -1] / chances[:, :-1].max(axis=1))
