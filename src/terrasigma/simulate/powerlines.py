"""Transmission and distribution lines."""

from itertools import pairwise

import numpy as np

from terrasigma.simulate.frame import Frame, raised
from terrasigma.simulate.labels import POLE, WIRE
from terrasigma.simulate.scene import Scene


def catenary(start: np.ndarray, end: np.ndarray, constant: float, count: int) -> np.ndarray:
    """Points on a cable hung between two others; `constant` is its tension over its weight."""
    points = np.linspace(start, end, count)
    span = np.hypot(*(end - start)[:2])
    chord = 2 * constant * np.sinh(span / (2 * constant))
    vertex = span / 2 - constant * np.arcsinh((end[2] - start[2]) / chord)
    curve = constant * np.cosh((np.linspace(0, span, count) - vertex) / constant)
    points[:, 2] = start[2] + curve - curve[0]
    return points


def _string(scene: Scene, supports: list[np.ndarray], sag: float, radius: float) -> None:
    """Hang a wire between matching attachments of successive supports, `sag` of a span deep."""
    for starts, ends in pairwise(supports):
        for start, end in zip(starts, ends, strict=True):
            span = np.hypot(*(end - start)[:2])
            points = catenary(start, end, span / (8 * sag), int(span / 3) + 3)
            kept = scene.contains(points[:-1, 0] + 1j * points[:-1, 1])
            scene.add_rods(points[:-1][kept], points[1:][kept], radius, WIRE)


def _add_lattice(scene: Scene, frame: Frame, level: float, height: float) -> None:
    """Four tapering legs, ringed and cross-braced."""
    share = 1 - np.linspace(1, 0, int(height / 3.5) + 2) ** 1.3
    widths = np.interp(share, [0, 0.6, 1], np.array([scene.between(0.17, 0.26), 0.06, 0.02]))
    plan = np.array([frame.outline(side, side) for side in widths * height])
    rings = raised(plan, level + height * share[:, None])
    rings[0] = scene.above_ground(plan[0], 0)
    scene.add_rods(rings[:-1, :4], rings[1:, :4], 0.09, POLE)
    scene.add_line(rings[1:], 0.04, POLE)
    scene.add_rods(rings[:-1, :4], rings[1:, 1:], 0.04, POLE)
    scene.add_rods(rings[:-1, 1:], rings[1:, :4], 0.04, POLE)


def _add_tower(
    scene: Scene, frame: Frame, height: float, extension: float, arms: np.ndarray, is_lattice: bool
) -> None:
    """A mast with an arm and an insulator for each of `arms`: offsets across and above its foot."""
    level = scene.ground_level(frame)
    tips = raised(frame.point(0, arms[:, 0]), level + extension + arms[:, 1])
    if is_lattice:
        _add_lattice(scene, frame, level, height + extension)
        waist = frame.outline(0.05 * height, 0.05 * height)[:4]
        roots = raised(waist, tips[:, 2:] + np.array([0, -0.04 * height])[:, None, None])
        scene.add_rods(roots, tips[:, None], 0.05, POLE)
    else:
        shaft = raised(frame.origin, level + np.linspace(0, height + extension, 5))
        scene.add_rods(shaft[:-1], shaft[1:], height * np.linspace(0.018, 0.008, 4), POLE)
        scene.add_rods(raised(frame.origin, tips[:, 2] - 0.4), tips, 0.13, POLE)
    scene.add_rods(tips, tips - [0, 0, 0.06 * height], 0.1, POLE)


def transmission_line(scene: Scene, frame: Frame, height: float, is_lattice: bool) -> float:
    """A line along the frame, with a tower at its origin. Returns the width that it needs."""
    reach = height * scene.between(0.16, 0.26) * (1 if is_lattice else 0.6)
    layout = scene.pick(
        [(side * out, up) for side in (-1, 1) for out, up in ((0.8, 0.6), (1, 0.75), (0.7, 0.9))],
        [(side * out, up) for side in (-1, 1) for out, up in ((1.5, 0.7), (0.8, 0.7), (1.1, 0.87))],
        [(-1.3, 0.85), (0.35, 0.85), (1.3, 0.85)],
        [(-1, 0.7), (1, 0.8), (-0.8, 0.9)],
    )
    arms = np.array(layout) * [reach, height]
    bundle = scene.pick([0j], [0j], [-1, 1], [-1, 1, -1.7j], [-1, 1, -1 - 2j, 1 - 2j])
    # In the plane of a tower, as offset across + i × height.
    conductors = ((arms @ [1, 1j] - 0.06j * height)[:, None] + 0.22 * np.array(bundle)).ravel()
    shields = np.array(scene.pick([0.0], [-0.45, 0.45])) * reach + 1j * height

    span = height * scene.between(5, 9)
    count = int(scene.span / span) + 1
    towers = [frame.at(index * span) for index in range(-count, count + 1)]
    levels = np.array([scene.ground_level(tower) for tower in towers])
    # Working outwards, each tower is extended until its conductors clear the hills.
    sag = scene.between(0.1, 0.28) * height / span
    share = np.linspace(0.05, 0.95, 19)
    headroom = conductors.imag.min() - 4 * sag * span * share * (1 - share) - 5
    for outer in (*range(count + 1, len(towers)), *range(count - 1, -1, -1)):
        inner = outer - np.sign(outer - count)
        path = towers[inner].origin + share * (towers[outer].origin - towers[inner].origin)
        needed = (scene.terrain.height(path) - headroom - levels[inner] * (1 - share)) / share
        levels[outer] += np.clip(needed.max() - levels[outer], 0, height)
    for tower, level in zip(towers, levels, strict=True):
        if scene.contains(tower.origin):
            extension = level - scene.ground_level(tower)
            peaks = np.column_stack([shields.real, shields.imag])[shields.real != 0]
            _add_tower(scene, tower, height, extension, np.vstack([arms, peaks]), is_lattice)
    for wires, slack, radius in (
        (conductors, 1, scene.between(0.01, 0.025)),
        (shields, 0.7, 0.009),
    ):
        supports = [
            raised(tower.point(0, wires.real), level + wires.imag)
            for tower, level in zip(towers, levels, strict=True)
        ]
        _string(scene, supports, slack * sag, radius)
    return 2 * np.abs(arms[:, 0]).max() + 6


def distribution_line(scene: Scene, frame: Frame) -> None:
    """Wires on poles along the frame: on a crossarm, one above another, or both."""
    height, arm = scene.between(7, 13), scene.between(0.5, 1.3)
    crossarm, stack = [-arm, 0.3j, arm], [0.15 - 1.3j, 0.15 - 1.8j]
    wires = np.array(scene.pick(crossarm, stack, stack[:1], crossarm + stack)) + 1j * height
    supports = []
    for along, _ in scene.divide(scene.span + 100, 30, 55):
        pole = frame.at(along, scene.between(-0.4, 0.4))
        level = scene.ground_level(pole)
        supports.append(raised(pole.point(0, wires.real), level + wires.imag))
        if scene.contains(pole.origin):
            foot, top = raised(pole.origin, [level, level + height + 0.2])
            scene.add_rods(foot, top, 0.14, POLE)
            scene.add_rods(raised(pole.origin, level + wires.imag), supports[-1], 0.06, POLE)
    _string(scene, supports, scene.between(0.008, 0.025), scene.between(0.008, 0.02))
