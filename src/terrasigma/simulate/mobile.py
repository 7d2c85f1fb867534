"""Scanners on a vehicle: spinning multi-beam heads, and the profilers of mobile mapping."""

from dataclasses import replace

import numpy as np

from terrasigma.simulate import access
from terrasigma.simulate.access import Route
from terrasigma.simulate.frame import Frame, raised
from terrasigma.simulate.scene import Scene
from terrasigma.simulate.sensor import (
    Pulses,
    Rays,
    Sensor,
    draw_shift,
    join,
    log_uniform,
    sometimes,
)
from terrasigma.simulate.terrestrial import (
    MAX_PULSES,
    draw_narrow_beam,
    draw_survey_scanner,
    towards,
)

# The elevations of each head's rings in degrees, its firings a turn, and how often it is drawn.
_HEADS = (
    (np.r_[np.linspace(-24.8, -8.8, 32), np.linspace(-8.3, 2, 32)], 2083, 0.62),
    (np.linspace(-15, 15, 16), 1800, 0.06),
    (np.linspace(-30.7, 10.7, 32), 1500, 0.1),
    (np.linspace(-17.6, 2.4, 64), 2650, 0.06),
    (np.linspace(-22.5, 22.5, 64), 1024, 0.06),
    (np.linspace(-25, 15, 128), 1800, 0.1),
)


def drive(scene: Scene, is_open: np.ndarray, rng: np.random.Generator) -> tuple[Sensor, Pulses]:
    """Half of the drives give one sweep, a quarter several, and a quarter profiles."""
    route, kind = access.choose_route(scene, is_open, rng), rng.random()
    # Profiles need a path to spread along.
    if kind < 0.25 and route.length > 8:
        sensor = draw_survey_scanner(rng)
        return sensor, profile(scene, route, sensor, rng)
    sensor = _draw_spinning_scanner(rng)
    return sensor, spin(scene, route, sensor, int(rng.integers(2, 11)) if kind > 0.75 else 1, rng)


def _draw_spinning_scanner(rng: np.random.Generator) -> Sensor:
    return replace(
        draw_survey_scanner(rng),
        beam=draw_narrow_beam(rng, 1),
        range_noise=rng.uniform(0.008, 0.028),
        misalignment=log_uniform(rng, 0.01, 0.06),
        reach=int(rng.choice([50, 80, 80, 80, 120])),
        ground_reach=log_uniform(rng, 25, 70),
        dropout=log_uniform(rng, 0.01, 0.3),
        reflections=sometimes(rng, 0.8, 1, 15),
    )


def _attitude(scene: Scene, frame: Frame) -> np.ndarray:
    """The forward, left and up axes of a vehicle whose wheels rest on the terrain."""
    wheels = scene.above_ground(frame.point(np.array([1.4, -1.4, 0.8j, -0.8j])), 0)
    forward = wheels[0] - wheels[1]
    up = np.cross(forward, wheels[2] - wheels[3])
    axes = np.array([forward, np.cross(up, forward), up])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def spin(
    scene: Scene, route: Route, sensor: Sensor, sweeps: int, rng: np.random.Generator
) -> Pulses:
    """Whole turns of a multi-beam head, from places along the route."""
    degrees, firings, _ = _HEADS[rng.choice(len(_HEADS), p=[head[2] for head in _HEADS])]
    rings = len(degrees)
    firings = min(firings, MAX_PULSES // (sweeps * rings))
    azimuths = (np.arange(firings)[:, None] + rng.random(rings)) * 2 * np.pi / firings
    directions = towards(azimuths, np.radians(degrees + rng.normal(0, 0.03, rings)))
    bias = np.broadcast_to(rng.normal(0, rng.uniform(0.003, 0.015), rings), azimuths.shape)

    # The vehicle's own roof hides the steepest rays ahead and behind.
    mast, height = rng.uniform(0.4, 0.8), 1.73 if rng.random() < 0.6 else rng.uniform(1.5, 2.4)
    on_roof = mast * abs(directions[..., :2]) < -directions[..., 2:] * [1.6, 0.8]
    is_clear = ~on_roof.all(axis=-1)
    directions, bias = directions[is_clear], bias[is_clear, None]

    def sweep(along: float) -> Rays:
        frame = route.frame.at(along, 0, rng.normal(0, 0.02))
        rays = directions @ _attitude(scene, frame)
        return scene.above_ground(frame.origin, height), rays, bias * rays + draw_shift(sensor, rng)

    driven = min(route.length, (sweeps - 1) * log_uniform(rng, 1, 10))
    middle = rng.uniform(-0.3, 0.3) * (route.length - driven)
    return join(map(sweep, middle + np.linspace(-0.5, 0.5, sweeps) * driven))


def profile(scene: Scene, route: Route, sensor: Sensor, rng: np.random.Generator) -> Pulses:
    """One or two scanners, each turning in a tilted plane, that draw helices along the route."""
    yaws = (
        [rng.uniform(-0.3, 0.3)]
        if rng.random() < 0.5
        else np.array([-1, 1]) * rng.uniform(0.4, 0.8)
    )
    tilt, height = rng.uniform(0, 0.8), rng.uniform(2, 2.7)
    turns = int(route.length / log_uniform(rng, 0.06, 0.25))
    firings = min(int(MAX_PULSES * rng.uniform(0.6, 1) / (turns * len(yaws))), 3000)
    progress = np.arange(turns * firings) / (turns * firings)
    origins = scene.above_ground(route.frame.point((progress - 0.5) * route.length), height)
    angles = 2 * np.pi * (turns + rng.random()) * progress
    in_plan = np.sin(angles) * np.sin(tilt) + 1j * np.cos(angles)
    return join(
        (
            origins,
            raised(in_plan * route.frame.at(0, 0, yaw).axis, np.sin(angles) * np.cos(tilt)),
            draw_shift(sensor, rng),
        )
        for yaw in yaws
    )
