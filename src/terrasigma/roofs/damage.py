"""What surveys do to roofs, for training and for tests of robustness. Clouds are (n, 3) metres."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from terrasigma.roofs.tokens import FEWEST_POINTS

Mask = NDArray[np.bool_]


def turned(xyz: NDArray, random: Generator) -> NDArray:
    cosine, sine = np.cos(angle := random.uniform(0, 2 * np.pi)), np.sin(angle)
    return xyz @ np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]], xyz.dtype)


def thinned(xyz: NDArray, share: float, random: Generator) -> NDArray:
    count = max(round(share * len(xyz)), 2 * FEWEST_POINTS)
    return xyz.take(random.permutation(len(xyz))[:count], axis=0)


def noisy(xyz: NDArray, metres: float, random: Generator) -> NDArray:
    return xyz + metres * random.standard_normal(xyz.shape, np.float32)


def beyond_line(xyz: NDArray, share: float, random: Generator) -> Mask:
    """This share of the points, on one side of a line of any heading."""
    return _least(turned(xyz, random)[:, 0], share)


def around_point(xyz: NDArray, share: float, random: Generator) -> Mask:
    """This share of the points, nearest to one of them: as under a tree, or where a roof is wet."""
    offsets = xyz - xyz[random.integers(len(xyz))]
    offsets[:, 2] *= random.integers(2)
    return _least(np.einsum("ij,ij->i", offsets, offsets), share)


def in_patches(xyz: NDArray, share: float, random: Generator) -> Mask:
    centres = xyz[random.integers(len(xyz), size=random.integers(2, 6)), :2]
    return _least(((xyz[:, None, :2] - centres) ** 2).sum(axis=2).min(axis=1), share)


def any_hole(xyz: NDArray, share: float, random: Generator) -> Mask:
    kinds = beyond_line, beyond_line, around_point, around_point, in_patches
    return kinds[random.integers(len(kinds))](xyz, share, random)


def overgrown(xyz: NDArray, random: Generator) -> NDArray:
    """As a footprint cuts it from a raw tile: with branches over one side, and some ground."""
    xyz, most = turned(xyz, random), len(xyz) // 8 + 2
    order = (xyz[:, 0] + random.normal(0, 0.5, len(xyz))).argsort()
    branches, ground = (
        xyz[order[: random.integers(most)]],
        order[-random.integers(1, most // 2 + 1) :],
    )
    lowest, depth = random.uniform(0.5, 5), random.uniform(1, 6)
    branches[:, 2] += lowest + depth * random.random(len(branches))
    xyz[ground, 2] = np.quantile(xyz[:, 2], 0.2) - random.uniform(2, 7)
    return np.vstack([xyz, noisy(branches, 0.2, random)])


def varied(xyz: NDArray, random: Generator, chance: float = 0.5) -> NDArray:
    """As another house of its type might look; with this `chance`, to a poorer scanner."""
    size = np.exp(random.exponential(0.07) + random.normal(0, 0.05, 3)).astype(np.float32)
    xyz = turned(xyz - xyz.mean(axis=0), random) * size
    if random.random() < chance:
        xyz = thinned(xyz, 0.08 ** random.random(), random)
    return noisy(xyz, random.uniform(0, 0.1), random) if random.random() < chance / 2 else xyz


def warped(xyz: NDArray, random: Generator) -> NDArray:
    """Bent into a shape that is no type: an example of the unknown for any set of types."""
    xyz = turned(xyz, random)
    size = xyz[:, :2].std(axis=0).mean()
    phases = xyz[:, :2] @ random.normal(0, 1.5 / size, (2, 3)) + random.uniform(0, 7, 3)
    waves = (np.abs(np.sin(phases)) if random.random() < 0.5 else np.sin(phases)).sum(axis=1)
    terms = np.column_stack([xyz[:, :2], np.ones(len(xyz))])
    waves -= terms @ np.linalg.lstsq(terms, waves)[0]
    xyz[:, 2] += waves * size * random.uniform(0.2, 0.5) / (waves.std() + 1e-6)
    return xyz


def _least(values: NDArray, share: float) -> Mask:
    count = min(round(share * len(values)), max(len(values) - FEWEST_POINTS, 0))
    chosen = np.zeros(len(values), bool)
    chosen[values.argpartition(count)[:count]] = True
    return chosen
