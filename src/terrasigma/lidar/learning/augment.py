"""Make a crop look as if another sensor had flown another landscape."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from terrasigma.geometry.ground import GroundSurface
from terrasigma.geometry.ticks import (
    METRE_BITS,
    MULTIPLE_RETURNS,
    NOT_LAST_RETURN,
    TICKS_PER_METRE,
    Cloud,
)

_RETURN_BITS = MULTIPLE_RETURNS | NOT_LAST_RETURN


@dataclass
class Crop:
    xyz: NDArray[np.float32]
    """Shape (3, n), in metres from the crop's centre."""
    tags: NDArray[np.int32]
    labels: NDArray[np.uint16]

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, keep: NDArray[np.bool_]) -> Self:
        rows = np.flatnonzero(keep) if keep.any() else np.arange(len(self))
        return type(self)(self.xyz.take(rows, 1), self.tags.take(rows), self.labels.take(rows))

    def cloud(self, margins: NDArray) -> tuple[Cloud, tuple[int, int]]:
        """The points in ticks, with the lowest x, y and z at `margins` metres, and their extent."""
        cloud = np.empty((len(self), 4), np.int32)
        for axis, values in enumerate(self.xyz):
            cloud[:, axis] = (values + float(margins[axis] - values.min())) * TICKS_PER_METRE
        cloud[:, 3] = self.tags
        return cloud, (int(cloud[:, 0].max()), int(cloud[:, 1].max()))


IsClass = Callable[..., NDArray[np.bool_]]
"""From class names to whether each label stands for one of them, and for nothing else."""


def turn(crop: Crop, random: Generator) -> None:
    angle, mirror = random.uniform(0, 2 * np.pi), float(random.choice([-1, 1]))
    cos, sin = float(np.cos(angle)), float(np.sin(angle))
    x, y, _ = crop.xyz
    crop.xyz[0], crop.xyz[1] = cos * x - sin * y, mirror * (sin * x + cos * y)


def change_sensor(crop: Crop, random: Generator) -> Crop:
    """Without this, a model learns one sensor's returns and takes dense canopy for a roof."""
    returns = crop.tags & _RETURN_BITS
    chance = random.random(len(crop), np.float32)
    if random.random() < 0.3:  # Less gets through the canopy.
        crop = crop.where((returns != MULTIPLE_RETURNS) | (chance < 10 ** random.uniform(-1.5, 0)))
    elif random.random() < 0.2:  # Fewer early returns are recorded.
        crop = crop.where((returns != _RETURN_BITS) | (chance < random.random()))
    if random.random() < 0.25:
        crop.tags &= ~_RETURN_BITS
    elif random.random() < 0.35:
        crop.tags[random.random(len(crop), np.float32) < random.random()] &= ~_RETURN_BITS
    if random.random() < 0.5:
        crop.xyz[2] += random.standard_normal(len(crop), np.float32) * random.uniform(0, 0.06)
    if random.random() < 0.25:
        crop.xyz[:2] += random.standard_normal((2, len(crop)), np.float32) * random.uniform(0, 0.05)
    return crop


def age_sensor(crop: Crop, random: Generator) -> None:
    """Early surveys scatter by a decimetre or more, which otherwise reads as low plants."""
    scatter = np.array([[0.25], [0.25], [0.16]], np.float32) * random.random()
    crop.xyz += random.standard_normal(crop.xyz.shape, np.float32) * scatter
    if random.random() < 0.6:
        crop.tags &= ~_RETURN_BITS


def hide_walls(crop: Crop, is_class: IsClass) -> Crop:
    """A narrow scan sees roofs alone, and a model that leans on walls takes those for ground."""
    cloud, extent = crop.cloud(np.zeros(3))
    cell = (cloud[:, 0] >> METRE_BITS) * ((extent[1] >> METRE_BITS) + 1) + (
        cloud[:, 1] >> METRE_BITS
    )
    built, top = is_class("building").take(crop.labels), np.zeros(cell.max() + 1, np.int32)
    np.maximum.at(top, cell[built], cloud[built, 2])
    return crop.where(~built | (cloud[:, 2] > top.take(cell) - TICKS_PER_METRE))


def add_closed_crowns(crop: Crop, is_class: IsClass, random: Generator) -> Crop:
    """Some broadleaf crowns are as smooth as a dome, and let nothing through."""
    plants = np.flatnonzero(is_class("vegetation").take(crop.labels))
    if not len(plants):
        return crop
    (x, y, z), keep = crop.xyz, np.ones(len(crop), bool)
    is_natural = is_class("ground", "vegetation").take(crop.labels)
    for centre in random.choice(plants, random.integers(1, 12)):
        radius, stretch = 1.5 * 5 ** random.random(), random.uniform(0.8, 1.25)
        reach = (((x - x[centre]) * stretch) ** 2 + ((y - y[centre]) / stretch) ** 2) / radius**2
        rows = np.flatnonzero(reach < 1)
        depth = radius * random.uniform(0.3, 1.1)
        top = z[rows].max() + random.uniform(0, 0.5) * depth
        if not is_natural[rows].all() or top - depth < z[rows].min() + 0.5:
            continue
        # One return of each pulse moves to the crown, unless the pulse slips through.
        stopped = rows[random.random(len(rows)) > 0.1 * random.random() ** 2]
        keep[stopped] &= crop.tags[stopped] & NOT_LAST_RETURN == 0
        crown = Crop(crop.xyz[:, rows], crop.tags[rows], crop.labels[rows])
        lumps = sum(_wave(crown, size, random) * size for size in (1.5, 3, 5))
        surface = (
            top - depth * (1 - np.sqrt(1 - 0.9 * reach[rows])) + lumps * random.uniform(0, 0.06)
        )
        surface -= random.exponential(0.04 * 8 ** random.random(), len(rows))
        z[stopped] = surface[rows.searchsorted(stopped)]
        crop.labels[stopped] = crop.labels[centre]
        crop.tags[stopped] &= ~_RETURN_BITS
    return crop.where(keep)


def change_landscape(crop: Crop, is_class: IsClass, random: Generator) -> Crop:
    size = np.exp(random.uniform(np.log(0.8), np.log(1.4)))
    crop.xyz *= np.float32(size * np.exp(random.uniform(-0.15, 0.15, (3, 1))))
    has_water = is_class("water").take(crop.labels).any()
    if random.random() < 0.5 and not has_water:
        steepness = 0.7 * random.random() ** 2
        crop.xyz[2] += steepness * random.uniform(-1, 1) * crop.xyz[0]
        for wavelength in random.uniform([25, 60], [60, 200]).tolist():
            height = steepness * random.random() * wavelength / 16
            crop.xyz[2] += height * _wave(crop, wavelength, random)
    if random.random() < 0.18:
        crop = _add_cliff(crop, is_class, random)
    return crop


def _wave(crop: Crop, wavelength: float, random: Generator) -> NDArray[np.float32]:
    along_x, along_y = (random.normal(0, 1, 2) * 2 * np.pi / wavelength).tolist()
    return np.sin(along_x * crop.xyz[0] + along_y * crop.xyz[1] + random.uniform(0, 2 * np.pi))


def _add_cliff(crop: Crop, is_class: IsClass, random: Generator) -> Crop:
    """Lift one side of a ragged line, which may close round a knoll. The face is unbuilt."""
    height = 2 * 25 ** random.random()
    width = height * 0.15 * 10 ** random.random()
    across = crop.xyz[0] * random.uniform(0.3, 1) + random.uniform(-10, 10)
    for wavelength in (120, 60, 20, 8, 4):
        across += wavelength * random.uniform(0, 0.1) * _wave(crop, wavelength, random)
    # A sharp foot and a rounded top, or an even face.
    lifted = np.tanh(np.maximum(across / width, float(random.choice([0, -9]))))
    lifted = (lifted - lifted.min()) / max(np.ptp(lifted), 1)
    crop.xyz[2] += height * lifted
    on_face = (lifted > 0.01) & (lifted < 0.97)
    for wavelength in (9, 3):  # Ledges and overhangs.
        ledges = np.sin(crop.xyz[2] * (2 * np.pi / wavelength) + 2 * _wave(crop, 25, random))
        crop.xyz[0] += ledges * on_face * (wavelength * random.uniform(0, 0.12))
    is_natural = is_class("ground", "vegetation").take(crop.labels)
    is_lifted_water = is_class("water").take(crop.labels) & (height * lifted > 0.01)
    return crop.where((is_natural | ~on_face) & ~is_lifted_water)


def normalise_heights(crop: Crop, is_class: IsClass) -> Crop:
    """Foresters save heights above the ground, which leaves it as level as a lake."""
    cloud, extent = crop.cloud(np.zeros(3))
    is_ground, surface = is_class("ground").take(crop.labels), GroundSurface(extent)
    surface.add(cloud, is_ground)
    heights = surface.heights(cloud, np.ones(len(crop), bool))
    known = ~np.isnan(heights) & ~is_class("water").take(crop.labels)
    if not known.any():
        return crop
    crop.xyz[2] = np.where(is_ground, 0, heights)
    return crop.where(known)


def add_noise_points(crop: Crop, label: int, random: Generator) -> Crop:
    """Stray returns well below the lowest point or above the highest, as seen from nearby."""
    n = int(10 ** random.uniform(0, 2))
    xyz = crop.xyz[:, random.integers(len(crop), size=n)]
    low, high = crop.xyz[2].min(), crop.xyz[2].max()
    gap = 10 ** random.uniform(0.2, 2, n)
    xyz[2] = np.where(random.random(n) < random.random(), low - gap, high + 3 * gap)
    return Crop(
        np.concatenate([crop.xyz, xyz], axis=1),
        np.append(crop.tags, np.zeros(n, np.int32)),
        np.append(crop.labels, np.full(n, label, np.uint16)),
    )
