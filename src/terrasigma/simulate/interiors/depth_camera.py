"""A hand-held depth camera: its walk, its noise, what it misses, and its tracker's errors."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from terrasigma.io.depth_frames import DepthFrames, Pinhole
from terrasigma.simulate import raycast
from terrasigma.simulate.frame import raised
from terrasigma.simulate.interiors.room import Room

_FRAMES_A_STOP = 6
_CELLS_EACH = 12


def film(
    room: Room, rng: np.random.Generator, count: int = 48, width: int = 128, noise: float = 1.0
) -> DepthFrames:
    """`count` frames along one walk. With `noise` 0, depths and poses are exact."""
    height, focal = 3 * width // 4, width * rng.uniform(0.7, 0.95)
    camera = Pinhole(focal, focal, (width - 1) / 2, (height - 1) / 2, width, height)
    poses, (primitives, gloss) = _walk(room, rng, count), room.build()
    lengths = np.linalg.norm(camera.rays, axis=-1)
    directions = (camera.rays / lengths[..., None]).reshape(-1, 3) @ poses[:, :3, :3].mT
    origins = poses[:, :3, 3].repeat(width * height, axis=0)
    rays = origins, directions.reshape(-1, 3)
    echoes = raycast.cast(primitives, *rays, raycast.Beam(), rng, _CELLS_EACH)
    depths, shine = np.zeros((2, count, height, width), np.float32)
    depths.flat[echoes.ray], shine.flat[echoes.ray] = echoes.distance, gloss[echoes.primitive]
    depths /= lengths
    if noise:
        depths = _as_measured(depths, shine, focal, noise, rng)
        drift = noise * rng.uniform(0, 0.007)
        slips = Rotation.from_rotvec(rng.normal(0, 0.6 * drift, (count, 3))).as_matrix()
        poses[:, :3, :3] = poses[:, :3, :3] @ slips
        poses[:, :3, 3] += rng.normal(0, drift, (count, 3))
    return DepthFrames.from_arrays(depths.astype(np.float32), poses, camera)


def _walk(room: Room, rng: np.random.Generator, count: int) -> np.ndarray:
    """From stop to stop, looking about, and mostly at the furniture."""
    # Never inside anything tall, nor against a wall.
    tallest = ndimage.maximum_filter(
        room.tallest.reshape(room.plan_shape), 5, cval=9, mode="constant"
    )
    places = room.plan[tallest.ravel() <= max(0.8, tallest.min())]
    things = room.plan[room.tallest >= min(0.1, room.tallest.max())]
    stops = [rng.choice(places)]
    while len(stops) < count / _FRAMES_A_STOP + 1:
        stops.append(rng.choice(places[abs(places - stops[-1]) < 2.5]))
    path = np.array(stops)
    far = [max(rng.choice(things, 2), key=lambda thing: abs(thing - stop)) for stop in path]
    time = np.arange(count) / _FRAMES_A_STOP

    def between_stops(values: np.ndarray) -> np.ndarray:
        return np.interp(time, np.arange(len(path)), values)

    plan = places[abs(places - between_stops(path)[:, None]).argmin(axis=1)]
    heading = between_stops(np.unwrap(np.angle(far - path))) + rng.normal(0, 0.2, count)
    pitch = between_stops(rng.normal(rng.uniform(0.15, 0.55), 0.2, len(path)))
    angles = [heading - np.pi / 2, -np.pi / 2 - pitch - rng.normal(0, 0.13, count)]
    poses = np.tile(np.eye(4), (count, 1, 1))
    poses[:, :3, :3] = Rotation.from_euler(
        "ZXZ", np.transpose([*angles, rng.normal(0, 0.09, count)])
    ).as_matrix()
    poses[:, :3, 3] = raised(plan, between_stops(rng.uniform(1.1, 1.8, len(path))))
    return poses


def _as_measured(
    depths: np.ndarray, gloss: np.ndarray, focal: float, noise: float, rng: np.random.Generator
) -> np.ndarray:
    """Errors grow with the square of depth, as those of structured light and stereo do."""

    def blotches(size: int) -> np.ndarray:
        count, height, width = depths.shape
        coarse = rng.standard_normal((count, height // size + 1, width // size + 1), np.float32)
        fine = coarse.repeat(size, axis=1)[:, :height].repeat(size, axis=2)[..., :width]
        return 1.4 * ndimage.uniform_filter(fine, (1, size, size))

    down, across = (
        np.diff(depths, axis=k, append=depths.take([-1], k)) * focal / depths.clip(0.1)
        for k in (1, 2)
    )
    slope, patchiness = np.hypot(down, across), blotches(5)
    is_lost = slope > rng.uniform(3, 12) * (1 + 0.3 * patchiness)
    is_lost &= rng.random(depths.shape, np.float32) < rng.uniform(0.3, 1.3)
    is_lost |= (gloss >= 1) | (gloss * np.minimum(0.6 + slope / 2, 2) > 0.8 + 0.25 * patchiness)
    is_lost |= (depths < 0.4) | (depths > rng.uniform(3.2, 8) + 0.15 * patchiness)
    is_lost |= blotches(9) > rng.uniform(1.8, 4)
    growth = noise * rng.uniform(0.0004, 0.0022) * depths**2
    errors = growth * (blotches(24) + 0.6 * blotches(2))
    errors += noise * 0.002 * rng.standard_normal(depths.shape, np.float32)
    # Disparity comes in steps.
    steps = rng.uniform(300, 900) / noise
    measured = steps / np.round(steps / (depths + errors).clip(0.1)).clip(1)
    return np.where(is_lost, 0, measured)
