"""An airborne scanner: its settings, and the pulses of its flight strips."""

from dataclasses import dataclass

import numpy as np

from terrasigma.simulate.frame import Frame, raised
from terrasigma.simulate.raycast import Beam

MAX_SCAN_ANGLE = np.radians(25)


@dataclass(frozen=True)
class Sensor:
    """Lengths are in metres. `noise` counts clusters of stray points a hectare, on either side."""

    beam: Beam
    range_noise: float
    misalignment: float
    strips: int
    is_zigzag: bool
    water_response: float
    noise: float


@dataclass(frozen=True)
class Pulses:
    """Rays in the order fired, and the error in each one's recorded position."""

    origins: np.ndarray
    directions: np.ndarray
    offsets: np.ndarray


DEMO_SENSOR = Sensor(Beam(0.12, 0.3, 0.04, 1.0, 5), 0.02, 0.02, 2, False, 0.9, 6.0)


def draw_sensor(rng: np.random.Generator) -> Sensor:
    # A narrow beam with a dull detector seldom gets a second return from dense canopy.
    is_dull = rng.random() < 0.18
    beam = Beam(
        radius=rng.uniform(0.05, 0.12) if is_dull else rng.uniform(0.1, 0.25),
        leaf_cover=rng.uniform(0.6, 0.9) if is_dull else rng.uniform(0.15, 0.42),
        threshold=rng.uniform(0.1, 0.22) if is_dull else rng.uniform(0.015, 0.07),
        separation=0.5 * 6 ** rng.random(),
        max_returns=int(rng.choice([1, 2, 3, 4, 5], p=[0.04, 0.06, 0.12, 0.28, 0.5])),
    )
    return Sensor(
        beam,
        range_noise=0.01 * 6 ** rng.random(),
        misalignment=0.01 * 6 ** rng.random(),
        strips=int(rng.integers(1, 4)),
        is_zigzag=rng.random() < 0.45,
        water_response=0.03 * 20 ** rng.random(),
        noise=0.0 if rng.random() < 0.5 else 30 ** rng.random(),
    )


def fly(
    sensor: Sensor,
    size: float,
    levels: tuple[float, float],
    density: float,
    rng: np.random.Generator,
) -> Pulses:
    """Scan the square from 0 to `size`, whose contents lie between two `levels`."""
    altitude = max(rng.uniform(600, 1800), 8 * size)
    centre = Frame(complex(size, size) / 2).at(0, 0, rng.uniform(0, 2 * np.pi))
    half_swath = altitude * np.tan(MAX_SCAN_ANGLE)
    ticks = (np.arange(32) + 0.5) * size / 32
    probes = ticks[:, None] + 1j * ticks
    tracks = [centre.at(0, rng.uniform(-1, 1) * (half_swath - size))]
    for _ in range(sensor.strips - 1):
        # Later strips may cross the first, and may end within the tile.
        across = rng.choice([-1, 1]) * half_swath * min(rng.uniform(0, 1.3), 1)
        turn = rng.choice([0, np.pi, np.pi, np.pi / 2]) + rng.normal(0, 0.02)
        tracks.append(centre.at(0, 0, turn).at(0, across + rng.uniform(-0.3, 0.3) * size))
    overlap = sum((abs(track.local(probes).imag) < half_swath).mean() for track in tracks)
    strips = [
        _scan(sensor, track, altitude, size, levels, density / overlap, rng) for track in tracks
    ]
    return Pulses(*(np.concatenate(column) for column in zip(*strips, strict=True)))


def _scan(
    sensor: Sensor,
    track: Frame,
    altitude: float,
    size: float,
    levels: tuple[float, float],
    density: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The part of one strip that can reach the tile. Pulses are laid out at the lower level."""
    aspect = np.exp(rng.uniform(-0.7, 0.9))
    line_gap, pulse_gap = np.sqrt(aspect / density), np.sqrt(1 / (aspect * density))
    half_swath = altitude * np.tan(MAX_SCAN_ANGLE)
    corners = track.local(size * np.array([0, 1, 1j, 1 + 1j]))
    depth = levels[1] - levels[0]
    flying_height = altitude + depth / 4  # Most surfaces lie low in the scene's range.
    stretch = flying_height / altitude
    parallax = flying_height / max(flying_height - depth, 0.2 * flying_height)
    reach = np.clip(np.outer(corners.imag, [1, parallax]), -half_swath, half_swath)
    sweep = np.arange(reach.min() - 2, reach.max() + 2, pulse_gap * stretch)
    sweep = sweep[abs(sweep) < half_swath - 2]
    lines = np.arange(corners.real.min() - 3, corners.real.max() + 3, line_gap)[:, None]

    across = sweep + pulse_gap * rng.random(lines.shape)
    along = lines + rng.normal(0, 0.03 * line_gap, across.shape)
    if sensor.is_zigzag:
        # Lines pair up towards the edge of the swath, where the mirror turns.
        across[1::2] = across[1::2, ::-1].copy()
        along += line_gap / 2 * across / half_swath * (-1) ** np.arange(len(lines))[:, None]
    # The aircraft's pitching bunches the lines.
    wavelength = rng.uniform(2, 8)
    along += rng.uniform(0, 0.25) * wavelength * np.sin(along / wavelength)
    along, across = along.ravel(), across.ravel()

    lowest, highest = track.point(along, across), track.point(along, across / parallax)
    near = np.ones(len(along), bool)
    for low, high in ((lowest.real, highest.real), (lowest.imag, highest.imag)):
        near &= (np.maximum(low, high) > -1) & (np.minimum(low, high) < size + 1)
    origins = raised(track.point(along[near]), levels[0] + flying_height)
    directions = raised(lowest[near], levels[0]) - origins
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    offset = rng.normal(0, sensor.misalignment, 3) * [2, 2, 0.7]
    return origins, directions, np.broadcast_to(offset, origins.shape)
