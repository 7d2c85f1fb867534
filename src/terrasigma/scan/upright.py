"""Find a room's own axes, so that it may arrive turned any way."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from terrasigma.errors import InputError
from terrasigma.io.depth_frames import DepthFrames

type Up = str | Sequence[float] | None

_FRAMES, _PAIRS, _SAMPLES, _CANDIDATES = 10, 3, 4000, 200
# From training/build_scan_up.py; and, like them, a log of odds.
_CUE_WEIGHTS, _USUAL_ODDS = np.array([1.4, 2.9, -3.1, -0.1, -1.4, -6.9, -3.2, -3.8]), 1.0
_PARALLEL = np.cos(np.radians(12))
_OPENGL = np.diag([1.0, -1, -1, 1])
_MISREADINGS = (
    "when inverted",
    "with y up and z backward, as in OpenGL and ARKit",
    "when inverted, and with y up and z backward",
)


def parse_up(up: Up) -> NDArray[np.float64] | None:
    """An axis such as "z" or "-y", or three numbers. None and "auto" leave it to be found."""
    if up is None or (isinstance(up, str) and up == "auto"):
        return None
    try:
        if isinstance(up, str) and (name := up.strip().lower().lstrip("+-")) in ("x", "y", "z"):
            return np.eye(3)["xyz".index(name)] * (-1 if "-" in up else 1)
        vector = np.array(up.split(",") if isinstance(up, str) else up, np.float64).reshape(3)
        if 0 < (length := np.linalg.norm(vector)) < np.inf:
            return vector / length
    except ValueError:
        pass
    raise InputError(f"--up takes auto, an axis such as z or -y, or X,Y,Z; not {up!r}")


def axes_of_frames(frames: DepthFrames, up: NDArray | None = None) -> NDArray[np.float64]:
    """People hold a camera roughly upright, which settles which axis is up."""
    camera, normals = frames.camera, []
    step = max(round(camera.fx / 30), 1)
    for k in np.unique(np.linspace(0, len(frames) - 1, _FRAMES).round().astype(int)):
        depth = frames.depth(k)[::step, ::step]
        xyz = np.where(depth > 0, depth, np.nan)[..., None] * camera.rays_every(step)
        facing = np.cross(xyz[2:, 1:-1] - xyz[:-2, 1:-1], xyz[1:-1, 2:] - xyz[1:-1, :-2])
        facing = facing[np.linalg.norm(facing, axis=-1) > 0] @ frames.poses[k, :3, :3].T
        normals.append(facing / np.linalg.norm(facing, axis=1, keepdims=True))
    return room_axes(np.concatenate(normals), -frames.poses[:, :3, 1].mean(axis=0), up)


def axes_of_surface(
    xyz: NDArray, normals: NDArray, up: NDArray | None = None, usual: ArrayLike = (0, 0, 1)
) -> NDArray[np.float64]:
    """With no cameras to go by, the surface has to tell. In doubt, up is the `usual` way."""
    axes, step = room_axes(normals, np.zeros(3), up), len(xyz) // _SAMPLES + 1
    if up is not None or not len(xyz):
        return axes
    ways = np.vstack([axes, -axes])
    cues = np.array([cues_of_up(xyz[::step], normals[::step], way) for way in ways])
    return _with_up(axes, int((cues @ _CUE_WEIGHTS + _USUAL_ODDS * np.dot(ways, usual)).argmax()))


def cues_of_up(xyz: NDArray, normals: NDArray, way: NDArray) -> list[float]:
    """What tells a floor from a wall: people scan from about eye level, and rooms are low."""
    heights, facing = xyz @ way, normals @ way
    low, high = np.quantile(heights, [0.02, 0.98])
    bands = np.digitize(heights - low, [0.25, 1.2])
    tops, undersides = (
        np.bincount(bands, own > _PARALLEL, 3) / len(xyz) for own in (facing, -facing)
    )
    return [*np.sqrt([*tops, *undersides]), np.log1p(high - low), max(high - low - 3, 0) ** 0.5]


def check_convention(frames: DepthFrames) -> None:
    """Refuse poses that fit the frames only if read another way: they would fuse to nonsense."""
    camera, agreeing, total = frames.camera, np.zeros(4), 0
    step, gap = max(camera.width // 24, 1), max(min(len(frames) // 10, 10), 1)
    for k in np.unique(
        np.linspace(0, len(frames) - 1 - gap, _PAIRS * (len(frames) > 1)).astype(int)
    ):
        first, second = frames.depth(k)[::step, ::step], frames.depth(k + gap)
        xyz = (first[..., None] * camera.rays_every(step))[first > 0]
        here, there, total = frames.poses[k], frames.poses[k + gap], total + len(xyz)
        moves = [np.linalg.solve(there, here), there @ np.linalg.inv(here)]
        for way, move in enumerate([*moves, *_OPENGL @ moves @ _OPENGL]):
            x, y, z = (xyz @ move[:3, :3].T + move[:3, 3]).T
            u = np.rint(camera.fx * x / z.clip(1e-3) + camera.cx).clip(0, camera.width - 1)
            v = np.rint(camera.fy * y / z.clip(1e-3) + camera.cy).clip(0, camera.height - 1)
            agreeing[way] += (np.abs(second[v.astype(int), u.astype(int)] - z) < 0.02 * z).sum()
    if agreeing[best := int(agreeing.argmax())] > max(2 * agreeing[0], 0.25 * total):
        raise InputError(
            f"the poses fit the frames only {_MISREADINGS[best - 1]}; give them as "
            "camera-to-world, for a camera with y down and z forward"
        )


def room_axes(normals: NDArray, hint: NDArray, up: NDArray | None) -> NDArray[np.float64]:
    """Rows x, y and z: square to most surfaces, with z up. Normals point into the open.

    Of the six ways up, that wins which most surface faces and which agrees best with `hint`.
    """
    normals = normals[:: len(normals) // _SAMPLES + 1]
    # With these, even an empty scan or a single wall has axes.
    normals = np.vstack([normals, np.eye(3)])
    first = _commonest(normals) if up is None else up
    level = normals - np.outer(normals @ first, first)
    lengths = np.linalg.norm(level, axis=1)
    is_across = lengths >= min(_PARALLEL, lengths.max())
    second = _commonest(level[is_across] / lengths[is_across, None])
    axes = np.array([second, np.cross(first, second), first])
    for _ in range(8):
        along = normals @ axes.T
        pulls = (np.sign(along) * (np.abs(along) > _PARALLEL)).T @ normals + 1e-3 * axes
        if up is not None:
            pulls[2] = 1e6 * up
        left, _, right = np.linalg.svd(pulls)
        axes = left @ right
    ways = np.vstack([axes, -axes])
    facing = (normals @ ways.T > _PARALLEL).mean(axis=0)
    return axes if up is not None else _with_up(axes, int((facing + ways @ hint).argmax()))


def _with_up(axes: NDArray, way: int) -> NDArray[np.float64]:
    """Ways 0 to 2 are the axes, and 3 to 5 their opposites."""
    z, x = axes[way % 3] * (1 if way < 3 else -1), axes[(way + 1) % 3]
    return np.array([x, np.cross(z, x), z])


def _commonest(directions: NDArray) -> NDArray[np.float64]:
    candidates = directions[:: len(directions) // _CANDIDATES + 1]
    return candidates[(np.abs(candidates @ directions.T) > _PARALLEL).sum(axis=1).argmax()]
