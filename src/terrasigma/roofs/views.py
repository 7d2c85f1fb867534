"""Small pictures of a roof from above and from four sides, for the multi-view network."""

import numpy as np

from terrasigma.roofs import kernels
from terrasigma.roofs.kernels import Floats
from terrasigma.roofs.tokens import Tokens

SIDE = 16
_SPLAT_PIXELS = 1.3
_TILT = np.radians(45)


def _camera(heading: float, tilt: float) -> np.ndarray:
    """Rows of right, up and forwards."""
    ahead, up = np.array([np.cos(heading), np.sin(heading), 0]), np.array([0, 0, 1])
    forwards = np.sin(tilt) * ahead - np.cos(tilt) * up
    right = np.cross(ahead, up)
    return np.array([right, np.cross(right, forwards), forwards])


_CAMERAS = np.array([_camera(0, 0), *(_camera(k * np.pi / 2, _TILT) for k in range(4))], np.float32)


def render(tokens: Tokens) -> Floats:
    """(roofs, views, SIDE, SIDE, channels). Each roof is stretched to fill the pictures."""
    xyz, n_roofs = tokens.xyz, len(tokens)
    extent = np.abs(xyz).max(axis=1, keepdims=True).clip(0.1)
    extent[..., 2] = np.maximum(extent[..., 2], extent[..., 1])
    seen = (xyz / extent)[:, None] @ _CAMERAS.mT
    shown = np.full((n_roofs * len(_CAMERAS), SIDE, SIDE), -1)
    pixels = (0.45 * SIDE * seen + SIDE / 2).reshape(len(shown), -1, 3)
    kernels.splat(pixels, _SPLAT_PIXELS, shown)
    normals = tokens.normals
    facing = 2 * normals[:, None] @ _CAMERAS.mT
    plain = [
        np.log(tokens.radius / 3) + 1.5,
        np.tanh(tokens.height / 2),
        np.tanh(5 * np.abs(tokens.gradient)),
        tokens.flatness,
        np.tanh(tokens.walls),
    ]
    # The last row is the background, which -1 picks.
    colours = np.zeros((n_roofs, len(_CAMERAS), xyz.shape[1] + 1, 8), np.float32)
    colours[:, :, :-1, :2], colours[:, :, :-1, 2] = facing[..., :2], 2 - seen[..., 2]
    colours[:, :, :-1, 3:] = np.stack(np.broadcast_arrays(*plain), axis=-1)[:, None]
    rows = shown % colours.shape[2] + colours.shape[2] * np.arange(len(shown))[:, None, None]
    return colours.reshape(-1, 8).take(rows, axis=0).reshape(n_roofs, -1, SIDE, SIDE, 8)
