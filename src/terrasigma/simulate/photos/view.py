"""Photograph a street from a car."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from terrasigma.simulate import raycast
from terrasigma.simulate.photos import shading
from terrasigma.simulate.photos.street import CURB, PAVEMENT, SKY, THING, VERGE, Street

_ASPECTS = (3.3, 3.3, 16 / 9, 1.6, 4 / 3)
_FARTHEST = 300.0


@dataclass(frozen=True)
class View:
    """The principal point is the centre of the photo."""

    photo: NDArray[np.uint8]
    depth: NDArray[np.float32]
    """Along the optical axis; NaN in the sky."""
    kinds: NDArray[np.uint8]
    """Places in `street.KINDS`."""
    parts: NDArray[np.int32]
    """Places in the street's `parts`; -1 for the ground and the sky, and -2 for the bonnet."""
    level_depth: NDArray[np.float32]
    """What the depth would be if there were no curbs."""
    heights: NDArray[np.float32]
    """Above the carriageway."""
    focal: float
    camera_height: float
    pitch: float
    """In degrees below level."""


def photograph(street: Street, pixels: int = 120_000) -> View:
    """From its viewpoint, through any usual lens."""
    aspect = street.pick(*_ASPECTS)
    height, width = round((pixels / aspect) ** 0.5), round((pixels * aspect) ** 0.5)
    focal = pixels**0.5 * (street.between(0.9, 1.2) if aspect > 3 else street.log_between(0.6, 1.7))
    frame = street.viewpoint
    turn = street.pick(*[street.between(-0.15, 0.15)] * 3, street.between(-1.3, 1.3))
    above, pitch = street.between(1.3, 2.0), street.rng.normal(0, 1.0)
    eye = np.array([frame.origin.real, frame.origin.imag, above - street.curb_height])
    angles = np.angle(frame.axis) + turn, np.radians(pitch), street.rng.normal(0, 0.015)
    down, right = (np.indices((height, width)).reshape(2, -1).T + 0.5).T
    ahead = np.column_stack([np.full(down.size, focal), width / 2 - right, height / 2 - down])
    lengths = np.linalg.norm(ahead, axis=1)
    rays = Rotation.from_euler("ZYX", angles).apply(ahead / lengths[:, None])

    distance, level, kinds, is_face = _ground(street, eye, rays)
    primitives = np.concatenate([part.primitives for part in street.parts])
    owners = np.repeat(np.arange(len(street.parts)), [len(p.primitives) for p in street.parts])
    echoes = raycast.cast(primitives, eye, rays, raycast.Beam(), street.rng, 6)
    is_first = echoes.distance < distance[echoes.ray]
    hit, struck = echoes.ray[is_first], echoes.primitive[is_first]
    parts = np.full(len(rays), -1, np.int32)
    parts[hit], distance[hit] = owners[struck], echoes.distance[is_first]
    kinds[hit] = np.array([part.kind for part in street.parts])[parts[hit]]
    level[hit] = distance[hit]

    points = eye + rays * distance[:, None]
    normals = np.where(is_face[:, None], -rays * [1, 1, 0], [0, 0, 1])
    normals[hit] = shading.normals(primitives[struck], points[hit], rays[hit])
    seen = shading.Seen((height, width), rays, distance, points, normals, kinds, parts)
    colours = shading.colours(street, primitives, seen)
    if aspect < 3 and street.chance(0.4):
        lean = street.rng.normal(0, 0.18) * (right - width / 2)
        edge = height * street.between(0.75, 0.95) + lean + 0.2 * (right - width / 2) ** 2 / width
        is_bonnet = down > edge
        kinds[is_bonnet], parts[is_bonnet] = THING, -2
        # It mirrors the sky and the trees.
        mirrored = np.roll(colours.reshape(height, width, 3)[::-1], -height // 4, 0).reshape(-1, 3)
        gloss = street.paint(0.02, 0.5, 0.5) ** 2 + street.between(0, 0.5) * mirrored
        colours[is_bonnet] = gloss[is_bonnet]

    def depth_of(distances: NDArray) -> NDArray[np.float32]:
        depths = np.where(kinds == SKY, np.nan, distances * focal / lengths)
        return depths.astype(np.float32).reshape(height, width)

    return View(
        shading.exposed(street, colours.reshape(height, width, 3)),
        depth_of(distance),
        kinds.reshape(height, width),
        parts.reshape(height, width),
        depth_of(level),
        (points[:, 2] + street.curb_height).astype(np.float32).reshape(height, width),
        focal,
        above,
        pitch,
    )


def _ground(street: Street, eye: NDArray, rays: NDArray) -> tuple[NDArray, ...]:
    """Each ray's distance, that to the carriageway's plane, its kind, and if it meets a riser."""
    fall = np.maximum(-rays[:, 2], 1e-9)
    upper, lower = (np.minimum((eye[2] + z) / fall, _FARTHEST) for z in (0, street.curb_height))
    start, heading = complex(*eye[:2]), rays[:, 0] + 1j * rays[:, 1]
    at_upper, at_lower = (street.off_road(start + heading * far) for far in (upper, lower))
    is_raised, is_face = at_upper > 0, (at_upper <= 0) & (at_lower > 0)
    share = np.where(is_face, -at_upper / (at_lower - at_upper + 1e-12), ~is_raised)
    side = (street.across(start + heading * upper) > 0).astype(int)
    beyond = at_upper - street.curb_width - street.verges[side]
    kinds = np.select(
        [
            upper >= _FARTHEST,
            is_face | is_raised & (at_upper < street.curb_width),
            is_raised & ((beyond < 0) | (beyond > street.footways[side])),
        ],
        [SKY, CURB, VERGE],
        PAVEMENT,
    )
    return upper + share * (lower - upper), lower, kinds.astype(np.uint8), is_face
