"""Make a crop look as if another sensor had flown another landscape."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from terrasigma.geometry.ticks import MULTIPLE_RETURNS, NOT_LAST_RETURN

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
        crop.tags[:] = 0
    elif random.random() < 0.35:
        crop.tags[random.random(len(crop), np.float32) < random.random()] = 0
    if random.random() < 0.5:
        crop.xyz[2] += random.standard_normal(len(crop), np.float32) * random.uniform(0, 0.06)
    return crop


def change_landscape(crop: Crop, stay_level: bool, random: Generator) -> None:
    size = np.exp(random.uniform(np.log(0.8), np.log(1.4)))
    crop.xyz *= np.float32(size * np.exp(random.uniform(-0.15, 0.15, (3, 1))))
    if not stay_level and random.random() < 0.5:
        x, y, z = crop.xyz
        steepness = 0.7 * random.random() ** 2
        z += steepness * random.uniform(-1, 1) * x
        for wavelength in random.uniform([25, 60], [60, 200]).tolist():
            wave_x, wave_y = (random.normal(0, 1, 2) * 2 * np.pi / wavelength).tolist()
            height = steepness * random.random() * wavelength / 16
            z += height * np.sin(wave_x * x + wave_y * y + random.uniform(0, 2 * np.pi))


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
