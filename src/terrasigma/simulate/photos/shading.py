"""Colour a view: surfaces, sun and shadow, sky and haze, and the camera's exposure."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from terrasigma.simulate import raycast
from terrasigma.simulate.photos.street import CROWN, CURB, PAVEMENT, SKY, TRUNK, VERGE, Street

_GAMMA = 2.2


@dataclass(frozen=True)
class Seen:
    """A row for each pixel."""

    shape: tuple[int, int]
    rays: NDArray
    distance: NDArray
    points: NDArray
    normals: NDArray
    kinds: NDArray
    parts: NDArray


def normals(primitives: NDArray, points: NDArray, rays: NDArray) -> NDArray:
    """Facing the camera. Rods and clumps have no third vector, and are shaded as round."""
    first, second, third = np.split(primitives[:, :9], 3, axis=1)
    is_face = third.any(axis=1, keepdims=True)
    found = np.where(
        is_face, np.cross(second - first, third - first), (points - first) * [1, 1, 0.1]
    )
    found /= np.linalg.norm(found, axis=1, keepdims=True) + 1e-9
    return -found * np.sign((found * rays).sum(axis=1, keepdims=True))


def colours(street: Street, primitives: NDArray, seen: Seen) -> NDArray:
    """In linear light."""
    surfaces = _surfaces(street, seen).clip(0, 1) ** _GAMMA
    rise, turn = street.between(0.35, 1.2), street.between(0, 2 * np.pi)
    sun = np.array([np.cos(rise) * np.cos(turn), np.cos(rise) * np.sin(turn), np.sin(rise)])
    direct = (seen.normals @ sun).clip(0)
    direct[seen.kinds == CROWN] += 0.3
    strength = street.pick(0.1, 0.8, 0.85, 0.93)
    if strength > 0.5:
        direct *= _sunlit(street, primitives, seen, sun)
    shade = (1 - strength) * np.exp(street.between(0, 0.35) * np.array([-1, 0, 1]))
    lit = surfaces * (shade * (0.8 + 0.3 * seen.normals[:, 2:]) + strength * direct[:, None])

    glare = street.log_between(0.4, 3)
    blue = np.array([0.3, 0.55, 1]) ** street.pick(0, 0.3, 1, 1.5)
    clouds = _noise(street, seen.rays * [1, 1, 3], 0.2) + 0.4 * _noise(street, seen.rays, 0.05)
    white = (clouds - street.between(0, 3)).clip(0, 1) + 0.6 * np.exp(-8 * abs(seen.rays[:, 2]))
    sky = glare * (blue + (0.9 - blue) * white.clip(max=1)[:, None])
    haze = 1 - np.exp(-seen.distance / street.log_between(200, 10_000))
    lit += (0.4 * blue**0.5 - lit) * haze[:, None]
    return np.where((seen.kinds == SKY)[:, None], sky, lit)


def exposed(street: Street, light: NDArray) -> NDArray[np.uint8]:
    blur = street.between(0.4, 0.8)
    light = light * street.log_between(0.05, 0.3) / max(np.median(light), 0.03)
    photo = ndimage.gaussian_filter(light.clip(0, 1.5) ** (1 / _GAMMA), (blur, blur, 0))
    photo += street.rng.normal(0, street.log_between(0.001, 0.01), (*photo.shape[:2], 1))
    return (255 * photo.clip(0, 1)).astype(np.uint8)


def _noise(street: Street, points: NDArray, size: float) -> NDArray:
    """Blotches `size` across, of about unit variance, fixed in space."""
    table = street.rng.normal(0, 1.6, (32, 32))
    plan = points @ np.array([[1, 0], [0, 1], [0.8, -1.1]]) / size
    return ndimage.map_coordinates(table, plan.T % 31, order=1)


def _sunlit(street: Street, primitives: NDArray, seen: Seen, sun: NDArray) -> NDArray:
    """Shadows are soft, so every other pixel will do."""
    starts = (seen.points + 0.15 * sun).reshape(*seen.shape, 3)[::2, ::2]
    is_lit = np.ones(starts.shape[:2])
    rays = np.broadcast_to(sun, (is_lit.size, 3))
    echoes = raycast.cast(primitives, starts.reshape(-1, 3), rays, raycast.Beam(), street.rng, 6)
    is_lit.flat[echoes.ray] = 0
    whole = is_lit.repeat(2, 0).repeat(2, 1)[: seen.shape[0], : seen.shape[1]]
    return ndimage.gaussian_filter(whole, (0.6, 1.5)).ravel()


def _surfaces(street: Street, seen: Seen) -> NDArray:
    points, kinds = seen.points, seen.kinds
    found = np.array([part.colour for part in street.parts])[seen.parts]
    is_ground = seen.parts < 0
    found[is_ground] = _ground(street, points[is_ground], kinds[is_ground])

    bays = np.array([part.window_bay for part in street.parts])[seen.parts] * ~is_ground
    wall = np.flatnonzero(bays)
    is_glass = points[wall, :2].sum(axis=1) / bays[wall] % 1 < street.between(0.3, 0.9)
    is_glass &= points[wall, 2] / 3 % 1 > street.between(0.2, 0.6)
    found[wall[is_glass]] = street.paint(0.1, 0.5) * [0.85, 0.95, 1]
    tiles = np.floor(points[wall] / street.log_between(0.2, 1.5) + 0.37)
    found[wall] *= np.exp(street.pick(0, 0.3) * street.rng.random() * _noise(street, tiles, 0.7))[
        :, None
    ]

    roughness = np.full(SKY + 1, street.log_between(0.02, 0.25))
    roughness[[PAVEMENT, CURB]] = street.log_between(0.015, 0.1)
    roughness[[CROWN, TRUNK, VERGE]] = street.between(0.1, 0.3), 0.15, street.between(0.05, 0.3)
    fine = _noise(street, points, 0.12) / (1 + seen.distance / 15)
    blotches = fine + 0.7 * _noise(street, points, 0.5) + 0.6 * _noise(street, points, 3)
    return found * np.exp(roughness[kinds] * blotches)[:, None]


def _ground(street: Street, points: NDArray, kinds: NDArray) -> NDArray:
    """Asphalt with its lines and repairs, slabs, curbstones, and grass or bare earth."""
    places = points[:, 0] + 1j * points[:, 1]
    along, across, off = places.real, street.across(places), street.off_road(places)
    asphalt = street.paint(0.25, 0.65, 0.04)
    slabs = street.pick(asphalt * street.between(0.85, 1.3), street.paint(0.35, 0.75, 0.12))
    found = np.where((off > 0)[:, None], slabs, asphalt)
    lane, line = street.between(2.8, 3.8), street.between(0.1, 0.25)
    found[(off < 0) & (abs(across - street.between(-4, 4)) < 1)] *= street.between(0.85, 1.15)
    marks = (across % lane < line) & (along % 9 < street.pick(0, 3, 3, 9)) & (off < -1)
    marks |= (abs(off + street.log_between(0.3, 2.5)) < line / 2) & street.chance(0.5)
    if street.chance(0.3):
        crossing = abs(along - street.between(10, 40)) < street.pick(0.3, 2)
        marks |= crossing & (across % 1 < street.pick(0.5, 1)) & (off < -0.3)
    is_crack = abs(_noise(street, points, 3)) < street.pick(0, 0.015, 0.03)
    found[is_crack] *= street.between(0.5, 0.9)
    found[marks] = street.pick(0, 0, 1) * np.array([0, -0.15, -0.5]) + street.between(0.7, 1)
    stone = street.pick(street.paint(0.45, 0.8, 0.05), slabs * street.between(0.9, 1.3))
    is_dark = (along % 2 < 1) & street.chance(0.1)
    found[kinds == CURB] = stone * np.where(is_dark, 0.3, 1)[kinds == CURB, None]
    found[(off < 0) & (off > -street.curb_width)] *= street.between(0.7, 1.05)
    is_bare = _noise(street, points, 2) + street.between(-4, 2.5)
    grass, earth = 1.3 * street.leaf(), street.paint(0.25, 0.55) * [1, 0.88, 0.68]
    found[kinds == VERGE] = grass + (earth - grass) * is_bare.clip(0, 1)[kinds == VERGE, None]
    if street.chance(0.2):  # Ruts or rails.
        found[(kinds == VERGE) & (off % 1.5 < 0.2) & (off < 8)] *= street.pick(0.4, 0.6, 1.6)
    return found
