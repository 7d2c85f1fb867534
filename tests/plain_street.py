"""A street whose depth has a closed form: a road, a wall across it, and one post."""

import json
from dataclasses import replace

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from terrasigma.io.cameras import Camera
from terrasigma.road import classes, constants
from terrasigma.road.depths import RawDepth, estimate_depth
from terrasigma.road.grid import Grid
from terrasigma.road.lens import fit_lens

CAMERA = Camera(350, 350, 199.5, 149.5, 400, 300, height_m=1.5)
SHAPE, WALL = (300, 400), 30.0
POST_X, POST_Y, POST_HEIGHT, POST_WIDTH = 3.0, 12.0, 5.0, 0.3


def street(camera=CAMERA, pitch=0.0, roll=0.0):
    """Depth and classes. The angles are in degrees."""
    down, right = np.indices((camera.height, camera.width))
    rays = np.stack(
        [(right - camera.cx) / camera.fx, np.ones(down.shape), (camera.cy - down) / camera.fy], 2
    )
    x, y, z = np.moveaxis(
        rays @ Rotation.from_euler("yx", [roll, -pitch], True).as_matrix().T, 2, 0
    )
    road, post = camera.height_m / np.maximum(-z, 1e-9), POST_Y / y
    is_post = (abs(x * post - POST_X) < POST_WIDTH / 2) & (camera.height_m + z * post < POST_HEIGHT)
    depths = np.stack([WALL / y, road, np.where(is_post, post, np.inf)])
    kinds = np.array([classes.OTHER, classes.PAVEMENT, classes.LAMP_POST], np.uint8)
    return depths.min(axis=0).astype(np.float32), kinds[depths.argmin(axis=0)]


def photo_of(kinds):
    colours = np.zeros((len(classes.NAMES), 3)) + 200
    colours[[classes.PAVEMENT, classes.LAMP_POST]] = [[105, 105, 110], [50, 50, 55]]
    return (colours[kinds] + np.random.default_rng(0).normal(0, 2, (*kinds.shape, 1))).astype(
        np.uint8
    )


def estimate(*maps, **changes):
    raws = [own if isinstance(own, RawDepth) else RawDepth(own) for own in maps]
    return estimate_depth(
        raws, Grid.of(fit_lens(replace(CAMERA, **changes), SHAPE)), constants.shipped()
    )


def save_frame(folder, factor=1.7):
    depth, kinds = street()
    Image.fromarray(photo_of(kinds)).save(folder / "photo.png")
    np.save(folder / "depth.npy", factor * depth)
    fields = {name: getattr(CAMERA, name) for name in ("fx", "fy", "cx", "cy", "width", "height")}
    (folder / "camera.json").write_text(json.dumps(fields | {"camera_height_m": CAMERA.height_m}))
