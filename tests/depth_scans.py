"""Depth frames of an empty box of a room with a ball in it, worked out in closed form."""

import json

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from terrasigma.io.depth_frames import DepthFrames, Pinhole

CAMERA = Pinhole(80, 80, 47.5, 35.5, 96, 72)
LOW, HIGH = np.array([-1.31, -1.03, 0.0]), np.array([1.27, 1.05, 2.21])
BALL, RADIUS = np.array([0.75, 0.45, 0.3]), 0.3
EYE = np.array([-0.3, -0.2, 1.3])


def pose(heading, pitch, place=EYE):
    """Degrees from +x, and below level."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_euler("ZX", [heading - 90, -90 - pitch], True).as_matrix()
    matrix[:3, 3] = place
    return matrix


def depth(matrix, camera=CAMERA):
    rays, eye = camera.rays @ matrix[:3, :3].T, matrix[:3, 3]
    with np.errstate(divide="ignore", invalid="ignore"):
        walls = (np.abs(np.where(rays > 0, HIGH, LOW) - eye) / np.abs(rays)).min(axis=-1)
        speed, approach = (rays**2).sum(-1), rays @ (BALL - eye)
        root = np.sqrt(approach**2 - speed * (((BALL - eye) ** 2).sum() - RADIUS**2))
    return np.where(approach > root, np.fmin(walls, (approach - root) / speed), walls)


def true_distance(xyz):
    walls = np.minimum(xyz - LOW, HIGH - xyz).min(axis=-1)
    return np.minimum(walls, np.linalg.norm(xyz - BALL, axis=-1) - RADIUS)


def frames(step=30, move=None):
    """A full turn, looking down. `move` takes the room to another frame."""
    poses = np.array([pose(heading, 35) for heading in range(0, 360, step)])
    depths = np.array([depth(own) for own in poses])
    return DepthFrames.from_arrays(depths, poses if move is None else move @ poses, CAMERA)


def points(scan):
    return np.concatenate(
        [
            (scan.depth(k)[..., None] * CAMERA.rays)[scan.depth(k) > 0] @ m[:3, :3].T + m[:3, 3]
            for k, m in enumerate(scan.poses)
        ]
    )


def moved(rotation_vector, shift=(0, 0, 0)):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(rotation_vector).as_matrix(), shift
    return matrix


def save(folder, scan, scale=1000):
    (folder / "depth").mkdir(parents=True)
    for k in range(len(scan)):
        steps = np.rint(scale * scan.depth(k)).astype(np.uint16)
        Image.fromarray(steps).save(folder / "depth" / f"{k:06}.png")
    np.savetxt(folder / "poses.txt", scan.poses.reshape(-1, 16))
    told = {
        name: getattr(scan.camera, name) for name in ("fx", "fy", "cx", "cy", "width", "height")
    }
    (folder / "camera.json").write_text(json.dumps(told | {"depth_scale": scale}))
    return folder


def read_mesh(path):
    """The vertices and faces of a binary PLY file."""
    head, body = path.read_bytes().split(b"end_header\n", 1)
    lines = [line.split() for line in head.decode().splitlines()]
    codes = {"float": "<f4", "double": "<f8", "uchar": "u1"}
    dtype = np.dtype([(w[2], codes[w[1]]) for w in lines if w[0] == "property" and w[1] != "list"])
    n_vertices, n_faces = (int(words[2]) for words in lines if words[0] == "element")
    faces = np.frombuffer(body, [("n", "u1"), ("at", "<i4", 3)], -1, n_vertices * dtype.itemsize)
    assert len(faces) == n_faces
    assert (faces["n"] == 3).all()
    vertices = np.frombuffer(body, dtype, n_vertices)
    return np.column_stack([vertices[axis] for axis in "xyz"]).astype(float), vertices, faces["at"]
