"""An airborne scanner: its settings, and the pulses of its flight strips."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from terrasigma.simulate.frame import Frame, raised
from terrasigma.simulate.raycast import Beam
from terrasigma.simulate.sensor import (
    Pulses,
    Rays,
    Sensor,
    Water,
    draw_shift,
    join,
    log_uniform,
    sometimes,
)
from terrasigma.simulate.surfaces import draw_water

Pattern = Literal["lines", "zigzag", "tilted", "circular"]
# Each pattern's share of surveys, and the range of its half angle across the track, in degrees.
_PATTERNS: dict[Pattern, tuple[float, float, float]] = {
    "lines": (0.33, 15, 30),
    "zigzag": (0.3, 12, 30),
    "tilted": (0.2, 15, 22),
    "circular": (0.17, 14, 25),
}


@dataclass(frozen=True, kw_only=True)
class AirborneSensor(Sensor):
    strips: int
    pattern: Pattern = "lines"
    half_angle: float = np.radians(25)
    aspect: float = 1.0
    """The gap between lines over the gap between pulses in a line."""


DEMO_SENSOR = AirborneSensor(
    beam=Beam(0.12, 0.3, 0.04, 1.0, 5),
    range_noise=0.02,
    misalignment=0.04,
    water=Water(diffuse=0.1, glint=0.6),
    noise=6.0,
    strips=2,
)


def draw_density(rng: np.random.Generator) -> float:
    return log_uniform(rng, 1, 30) if rng.random() < 0.6 else log_uniform(rng, 0.5, 100)


def draw_sensor(rng: np.random.Generator, density: float = 10.0) -> AirborneSensor:
    """Sparse surveys are more often made by old sensors."""
    is_old = rng.random() < (0.3 if density < 3 else 0.03)
    pattern = list(_PATTERNS)[rng.choice(len(_PATTERNS), p=[row[0] for row in _PATTERNS.values()])]
    is_misaligned, is_uneven = rng.random(2) < 0.2
    return AirborneSensor(
        beam=_draw_old_beam(rng) if is_old else _draw_beam(rng),
        range_noise=rng.uniform(0.05, 0.12) if is_old else log_uniform(rng, 0.008, 0.06),
        misalignment=rng.uniform(0.08, 0.15) if is_misaligned else log_uniform(rng, 0.015, 0.08),
        water=draw_water(rng),
        dark_share=sometimes(rng, 0.25, 0.04, 0.4),
        noise=sometimes(rng, 0.5, 1, 30),
        multipath=sometimes(rng, 0.2, 1, 12),
        flocks=sometimes(rng, 0.12, 0.5, 4),
        strips=int(rng.choice([1, 2, 3, 4], p=[0.27, 0.38, 0.25, 0.1])),
        pattern=pattern,
        half_angle=np.radians(rng.uniform(*_PATTERNS[pattern][1:])),
        aspect=log_uniform(rng, 0.15, 10) if is_uneven else log_uniform(rng, 0.5, 2.5),
    )


def _draw_beam(rng: np.random.Generator) -> Beam:
    # A narrow beam with a dull detector seldom gets a second return from dense canopy.
    is_dull = rng.random() < 0.18
    return Beam(
        radius=rng.uniform(0.05, 0.12) if is_dull else rng.uniform(0.1, 0.25),
        leaf_cover=rng.uniform(0.6, 0.9) if is_dull else rng.uniform(0.15, 0.42),
        threshold=rng.uniform(0.1, 0.22) if is_dull else rng.uniform(0.015, 0.07),
        separation=log_uniform(rng, 0.5, 3),
        max_returns=int(rng.choice([1, 2, 3, 4, 5], p=[0.04, 0.06, 0.12, 0.28, 0.5])),
    )


def _draw_old_beam(rng: np.random.Generator) -> Beam:
    """A wide footprint, and only the first and last echoes."""
    return Beam(
        radius=rng.uniform(0.25, 0.5),
        leaf_cover=rng.uniform(0.15, 0.35),
        threshold=rng.uniform(0.04, 0.12),
        separation=rng.uniform(2, 4.5),
        max_returns=2,
    )


def fly(
    sensor: AirborneSensor,
    size: float,
    levels: tuple[float, float],
    density: float,
    rng: np.random.Generator,
) -> Pulses:
    """Scan the square from 0 to `size`, whose contents lie between two `levels`."""
    altitude = max(rng.uniform(600, 1800), 8 * size)
    centre = Frame(complex(size, size) / 2).at(0, 0, rng.uniform(0, 2 * np.pi))
    half_swath = altitude * np.tan(sensor.half_angle)
    ticks = (np.arange(32) + 0.5) * size / 32
    probes = ticks[:, None] + 1j * ticks
    tracks = [centre.at(0, rng.uniform(-1, 1) * (half_swath - size))]
    for _ in range(sensor.strips - 1):
        # Later strips may cross the first, and may end within the tile.
        across = rng.choice([-1, 1]) * half_swath * min(rng.uniform(0, 1.7), 1)
        turn = rng.choice([0, np.pi, np.pi, np.pi / 2]) + rng.normal(0, 0.02)
        tracks.append(centre.at(0, 0, turn).at(0, across + rng.uniform(-0.3, 0.3) * size))
    shares = rng.uniform(0.5, 1.5, len(tracks))
    shares /= shares @ [(abs(track.local(probes).imag) < half_swath).mean() for track in tracks]
    return join(
        _scan(sensor, track, altitude, size, levels, density * share, rng)
        for track, share in zip(tracks, shares, strict=True)
    )


def _scan(
    sensor: AirborneSensor,
    track: Frame,
    altitude: float,
    size: float,
    levels: tuple[float, float],
    density: float,
    rng: np.random.Generator,
) -> Rays:
    """The part of one strip that can reach the tile. Pulses are laid out at the lower level."""
    aspect = sensor.aspect * rng.uniform(0.85, 1.15)
    line_gap, pulse_gap = np.sqrt(aspect / density), np.sqrt(1 / (aspect * density))
    half_swath = altitude * np.tan(sensor.half_angle)
    corners = track.local(size * np.array([0, 1, 1j, 1 + 1j]))
    depth = levels[1] - levels[0]
    flying_height = altitude + depth / 4  # Most surfaces lie low in the scene's range.
    stretch = flying_height / altitude
    parallax = flying_height / max(flying_height - depth, 0.2 * flying_height)
    reach = np.clip(np.outer(corners.imag, [1, parallax]), -half_swath, half_swath)
    sweep = np.arange(reach.min() - 2 - pulse_gap, reach.max() + 2, pulse_gap * stretch)
    sweep = sweep[abs(sweep) < half_swath - pulse_gap]
    # How far ahead of the aircraft the even lines fall; the odd ones fall as far behind.
    lead = np.zeros_like(sweep)
    if sensor.pattern == "tilted":
        lead += altitude * np.tan(np.radians(rng.uniform(7, 20)))
    elif sensor.pattern == "circular":
        lead = np.sqrt(half_swath**2 - (abs(sweep) + pulse_gap) ** 2)
    margin = 3 + 2 * line_gap + lead.max(initial=0) * (1 - 1 / parallax)
    lines = np.arange(corners.real.min() - margin, corners.real.max() + margin, line_gap)[:, None]
    parity = (-1) ** np.arange(len(lines))[:, None]

    across = sweep + pulse_gap * rng.random(lines.shape)
    along = lines + rng.normal(0, 0.03 * line_gap, across.shape)
    if sensor.pattern == "zigzag":
        # Lines pair up towards the edge of the swath, where the mirror turns.
        across[1::2] = across[1::2, ::-1].copy()
        along += line_gap / 2 * across / half_swath * parity
    # Arcs repeat every second line, so only the remainder of the lead shows on the ground.
    along += parity * lead % (2 * line_gap)
    # The aircraft's pitching bunches the lines.
    wavelength = rng.uniform(2, 8)
    along += rng.uniform(0, 0.25) * wavelength * np.sin(along / wavelength)

    nadirs, lowest = track.point(along - parity * lead).ravel(), track.point(along, across).ravel()
    highest = nadirs + (lowest - nadirs) / parallax
    near = np.ones(len(lowest), bool)
    for low, high in ((lowest.real, highest.real), (lowest.imag, highest.imag)):
        near &= (np.maximum(low, high) > -1) & (np.minimum(low, high) < size + 1)
    origins = raised(nadirs[near], levels[0] + flying_height)
    directions = raised(lowest[near], levels[0]) - origins
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return origins, directions, draw_shift(sensor, rng)
