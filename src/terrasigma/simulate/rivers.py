"""Water, its banks, and bridges over it."""

import numpy as np

from terrasigma.simulate import raycast, streets
from terrasigma.simulate.frame import Frame, raised
from terrasigma.simulate.labels import BRIDGE, OTHER, WATER
from terrasigma.simulate.scene import Scene


def river(scene: Scene, frame: Frame, width: float, *, bridged: bool, dry: bool = False) -> None:
    """A river or a canal along the frame, with any bridge at the frame's origin.

    A dry one is a level hollow of ground, like a sunken road or field: water's near double.
    """
    terrain = scene.terrain
    local = frame.local(terrain.nodes)
    offset, bank = local.imag, 6.0
    if scene.chance(0.75):
        offset = offset + scene.between(0, 12) * np.sin(local.real / scene.between(20, 50))
        offset, bank = offset + 0.7 * terrain.noise(9), scene.log_between(0.3, 1.2)
    inland = np.abs(offset) - width / 2
    level = terrain.z[inland < 3].min() - scene.between(0.4, 2.5)
    profile = np.maximum(bank * inland + (np.maximum(inland, 0) / 8) ** 3, -0.6)
    terrain.z = np.minimum(np.maximum(terrain.z, level + 0.3), level + profile)
    if dry:
        terrain.z = np.maximum(terrain.z, level + scene.log_between(0.005, 0.1) * terrain.noise(12))
    else:
        surface = terrain.mesh()
        surface = surface[surface[..., 2].min(axis=1) < level]
        surface[..., 2] = level
        scene.add(raycast.triangles(surface), WATER)
    terrain.taken |= inland < 0.5
    if bridged:
        crossing = frame.at(0, 0, np.pi / 2 + scene.between(-0.25, 0.25))
        _bridge(scene, crossing, 1.1 * width + scene.between(6, 18), level)


def _bridge(scene: Scene, frame: Frame, length: float, water_level: float) -> None:
    terrain = scene.terrain
    width, ramp = scene.log_between(3, 18), scene.between(25, 40)
    banks = terrain.height(frame.point(np.array([-0.5, 0.5]) * (length + 10)))
    deck = max(banks.max() + scene.log_between(0.1, 3), water_level + 2)
    for side in (-1, 1):
        approach = frame.at(side * (length + ramp) / 2, 0, np.pi * (side < 0))
        levels = deck - 0.03, scene.ground_level(approach.at(ramp / 2))
        terrain.grade(approach, ramp + 1, width + 1, levels=levels, batter=0.7)
        pier = frame.at(side * length / 6)
        scene.add_box(pier, (1.2, 0.8 * width), water_level - 1, deck - 0.8, OTHER)
        railing = frame.point(np.linspace(-0.5, 0.5, int(length / 2)) * length, side * width / 2)
        scene.add_line(raised(railing, deck + 1.1), 0.04, OTHER)
        scene.add_rods(raised(railing, deck), raised(railing, deck + 1.1), 0.04, OTHER)
    scene.add_box(frame, (length + 1, width), deck - scene.between(0.5, 1.3), deck, BRIDGE)
    terrain.take(frame, length, width + 2)
    for along, _ in scene.divide(length, 8, 20):
        if width > 6 and scene.chance(0.35):
            streets.car(scene, frame.at(along, scene.pick(-0.22, 0.22) * width), deck)
