"""What surfaces do to echoes, beyond their shape: roughen them, or lose them."""

import numpy as np

from terrasigma.simulate import labels
from terrasigma.simulate.scene import Scene
from terrasigma.simulate.sensor import Sensor, Water, log_uniform, sometimes
from terrasigma.simulate.terrain import Terrain

_WAVE_TRAINS = 4


def draw_water(rng: np.random.Generator) -> Water:
    """From a calm canal that answers one pulse in hundreds to a turbid river that answers all."""
    low, high = [(0.002, 0.03), (0.03, 0.4), (0.4, 1.2)][rng.choice(3, p=[0.3, 0.45, 0.25])]
    return Water(
        diffuse=log_uniform(rng, low, high),
        glint=sometimes(rng, 0.75, 0.2, 2),
        lobe=np.radians(log_uniform(rng, 3, 20)),
        patchiness=log_uniform(rng, 0.2, 2),
        ripple=sometimes(rng, 0.5, 0.005, 0.04),
        waves=sometimes(rng, 0.3, 0.04, 0.3),
        tide=sometimes(rng, 0.2, 0.01, 0.08),
    )


def sward(scene: Scene, plan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The height of grass, litter and clods, too fine for the mesh. Earthworks are smooth."""
    texture = scene.ground_texture * np.exp(0.6 * scene.terrain.noise(10)) * ~scene.terrain.taken
    return np.minimum(scene.terrain.sample(texture, plan) * rng.exponential(size=len(plan)), 0.2)


def swell(
    water: Water, plan: np.ndarray, passes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The water's height above its mean level. Waves and tide move on between passes."""
    count = passes.max(initial=0) + 1
    headings = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.35, _WAVE_TRAINS)
    lengths = (1.5 + 50 * water.waves) * rng.uniform(0.4, 1.5, _WAVE_TRAINS)
    phases = (plan[:, None] * np.exp(1j * headings)).real / lengths
    phases += rng.random((count, _WAVE_TRAINS))[passes]
    waves = water.waves * np.sin(2 * np.pi * phases).mean(axis=1)
    return waves + rng.normal(0, water.tide, count)[passes] + rng.normal(0, water.ripple, len(plan))


def water_response(
    water: Water,
    terrain: Terrain,
    plan: np.ndarray,
    directions: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Water is a mirror: it answers most near the nadir, and where wind ruffles it."""
    angle = np.arccos(np.minimum(abs(directions[:, 2]), 1))
    ruffled = terrain.sample(terrain.noise(log_uniform(rng, 6, 45)), plan)
    response = water.diffuse + water.glint * np.exp(-((angle / water.lobe) ** 2))
    return response * np.exp(water.patchiness * ruffled)


def land_response(
    sensor: Sensor,
    scene: Scene,
    plan: np.ndarray,
    classes: np.ndarray,
    distance: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """The chance that an echo is recorded, given its range and how dark its surface is."""
    is_ground = classes == labels.GROUND
    response = (1 - sensor.dropout) * (distance < sensor.reach)
    response[is_ground] /= 1 + (distance[is_ground] / sensor.ground_reach) ** 6
    if sensor.dark_share:
        terrain = scene.terrain
        is_paved = is_ground & terrain.sample(terrain.taken, plan)
        is_made = is_paved | np.isin(classes, [labels.BUILDING, labels.OTHER, labels.BRIDGE])
        patches = scene.patches(sensor.dark_share, log_uniform(rng, 4, 25))
        # Jitter hides the steps of the grid that the patches are drawn on.
        jitter = rng.normal(0, 0.3, (len(plan), 2)).view(complex)[:, 0]
        response[is_made & terrain.sample(patches, plan + jitter)] *= log_uniform(rng, 0.01, 0.5)
    return response
