"""A labelled airborne survey of a random scene."""

from dataclasses import dataclass

import numpy as np

from terrasigma.errors import InputError
from terrasigma.simulate import airborne, labels, raycast
from terrasigma.simulate.landscapes import LANDSCAPES, build_scene
from terrasigma.simulate.scene import Scene


@dataclass(frozen=True)
class Survey:
    """Points in scan order: (n, 3) float64 metres, and uint8 return counts and ASPRS classes."""

    xyz: np.ndarray
    return_number: np.ndarray
    number_of_returns: np.ndarray
    classification: np.ndarray


def simulate_survey(
    seed: int, *, size: float = 100.0, landscape: str | None = None, density: float | None = None
) -> Survey:
    """Build a square scene `size` metres wide and scan it at `density` pulses a square metre.

    The seed decides the scene, the sensor, and whichever of `landscape` and `density` is None.
    It gives the same scene at every density.
    """
    if landscape is not None and landscape not in LANDSCAPES:
        raise InputError(f"Unknown landscape {landscape!r}: choose from {', '.join(LANDSCAPES)}.")
    for name, value in (("size", size), ("density", density)):
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"Cannot simulate a {name} of {value}: give a positive number.")
    if seed < 0:
        raise InputError(f"Cannot simulate with the seed {seed}: give zero or more.")
    choices, scene_rng, rng = np.random.default_rng(seed).spawn(3)
    drawn_density = 40 ** choices.random()
    landscape = landscape or str(choices.choice([name for name in LANDSCAPES if name != "demo"]))
    sensor = airborne.DEMO_SENSOR if landscape == "demo" else airborne.draw_sensor(rng)
    return scan(build_scene(landscape, size, scene_rng), sensor, density or drawn_density, rng)


def scan(scene: Scene, sensor: airborne.Sensor, density: float, rng: np.random.Generator) -> Survey:
    """Fly a sensor over a scene."""
    primitives, primitive_labels = scene.build()
    levels = scene.terrain.z.min(), raycast.bounds(primitives)[1][:, 2].max()
    pulses = airborne.fly(sensor, scene.size, levels, density, rng)
    echoes = raycast.cast(primitives, pulses.origins, pulses.directions, sensor.beam, rng)

    directions = pulses.directions[echoes.ray]
    xyz = pulses.origins[echoes.ray] + directions * echoes.distance[:, None]
    plan = xyz[:, 0] + 1j * xyz[:, 1]
    classes = primitive_labels[echoes.primitive]
    height = xyz[:, 2] - scene.terrain.height(plan)
    is_plant = classes == labels.VEGETATION
    classes[is_plant] = labels.LOW_VEGETATION + np.digitize(height[is_plant], [0.5, 2.0])

    # Sward, litter and clods are too fine for the mesh. Earthworks are smooth.
    is_ground = classes == labels.GROUND
    texture = scene.ground_texture * np.exp(0.6 * scene.terrain.noise(10)) * ~scene.terrain.taken
    texture = scene.terrain.sample(texture, plan[is_ground])
    xyz[is_ground, 2] += np.minimum(texture * rng.exponential(size=len(texture)), 0.2)

    # Water is a mirror: it answers most near the nadir, and where wind ruffles it.
    is_lost = classes == labels.WATER
    ruffled = scene.terrain.sample(scene.terrain.noise(12), plan[is_lost])
    response = sensor.water_response * directions[is_lost, 2] ** 20 * np.exp(0.7 * ruffled)
    is_lost[is_lost] = rng.random(len(response)) > response
    # Water ends a pulse, so losing its echo leaves the earlier ones' numbers as they are.
    counts = echoes.number_of_returns - np.isin(echoes.ray, echoes.ray[is_lost])

    xyz += directions * rng.normal(0, sensor.range_noise, (len(xyz), 1))
    xyz += pulses.offsets[echoes.ray]
    _add_noise(scene, sensor, xyz, classes, np.flatnonzero((counts == 1) & ~is_lost), rng)
    kept = ~is_lost & (xyz[:, :2] >= 0).all(axis=1) & (xyz[:, :2] <= scene.size).all(axis=1)
    return Survey(xyz[kept], echoes.return_number[kept], counts[kept], classes[kept])


def _add_noise(
    scene: Scene,
    sensor: airborne.Sensor,
    xyz: np.ndarray,
    classes: np.ndarray,
    singles: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Turn a few single returns, alone or in short runs, into strays below and above the scene."""
    expected = sensor.noise * (scene.size / 100) ** 2
    for label in (labels.LOW_NOISE, labels.HIGH_NOISE):
        for start in rng.choice(len(singles), min(rng.poisson(expected), len(singles))):
            run = singles[start : start + (1 if rng.random() < 0.75 else rng.integers(2, 12))]
            plan = xyz[run, 0] + 1j * xyz[run, 1]
            scatter = np.abs(rng.normal(0, rng.uniform(0.1, 1), len(run)))
            if label == labels.LOW_NOISE:
                xyz[run, 2] = scene.terrain.height(plan) - 0.8 * 25 ** rng.random() - scatter
            else:
                # Well clear of the neighbouring returns, so as not to land inside a crown.
                near = xyz[max(run[0] - 30, 0) : run[-1] + 30, 2].max()
                xyz[run, 2] = near + 12 * 8 ** rng.random() + scatter
            classes[run] = label
