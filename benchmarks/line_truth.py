"""Simulated surveys of power lines, with each wire's true curve and each point's true place."""

from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np
from scipy.spatial import KDTree

from terrasigma.simulate import airborne, powerlines
from terrasigma.simulate.landscapes import build_scene
from terrasigma.simulate.survey import scan

CORNER = np.array([500_000.0, 5_000_000.0, 100.0])


@dataclass
class Truth:
    exact: np.ndarray
    xyz: np.ndarray
    """With noise."""
    classes: np.ndarray
    wires: list[np.ndarray]
    """Each from support to support, in steps of 5 cm."""

    def wire_at(self, middle: np.ndarray) -> tuple[np.ndarray, float]:
        """The wire that passes nearest to a place, and how near."""
        misses = [np.linalg.norm(wire[::4] - middle, axis=1).min() for wire in self.wires]
        return self.wires[int(np.argmin(misses))], min(misses)

    def strands(self, vertices: dict[int, np.ndarray]) -> dict[int, list[np.ndarray]]:
        """By conductor: the nearest true wire, and others of its bundle that no nearer one has."""
        middles = np.array([own[len(own) // 2] for own in vertices.values()])
        misses = np.array([KDTree(wire[::2]).query(middles)[0] for wire in self.wires])
        is_own = (misses == misses.min(axis=1, keepdims=True)) & (misses < 0.5)
        is_own |= misses == misses.min(axis=0)
        return {
            number: [self.wires[k] for k in np.flatnonzero(own)]
            for number, own in zip(vertices, is_own.T, strict=True)
        }


def surveyed_line(seed: int, landscape: str = "corridor", size: float = 260) -> Truth:
    """The scan itself is exact, but for the width of its beam. Noise is added afterwards."""
    scene_rng, rng = np.random.default_rng(seed).spawn(2)
    wires, catenary = [], powerlines.catenary

    def recorded(start, end, constant, count):
        n_steps = int(np.hypot(*(end - start)[:2]) / 0.05)
        wires.append(catenary(start, end, constant, n_steps) + CORNER)
        return catenary(start, end, constant, count)

    with patch.object(powerlines, "catenary", recorded):
        scene = build_scene(landscape, size, scene_rng)
    density = rng.uniform(5, 12)
    quiet = dict.fromkeys(("range_noise", "misalignment", "noise", "multipath", "flocks"), 0.0)
    survey = scan(scene, replace(airborne.draw_sensor(rng, density), **quiet), density, rng)
    exact, upright = survey.xyz + CORNER, rng.uniform(0.02, 0.07)
    noise = upright * np.array([*[rng.uniform(1, 1.5)] * 2, 1])
    return Truth(exact, exact + rng.normal(0, noise, exact.shape), survey.classification, wires)


def true_clearance(wire: np.ndarray, ends: np.ndarray, obstacles: KDTree) -> float:
    """Of the part of a wire between two places."""
    first, last = sorted(np.linalg.norm(wire[:, None, :2] - ends[:, :2], axis=2).argmin(axis=0))
    coarse = obstacles.query(wire[first : last + 1 : 20])[0]
    near = first + 20 * np.flatnonzero(coarse < coarse.min() + 0.3)
    fine = np.unique((near[:, None] + np.arange(-10, 11)).clip(first, last))
    return float(obstacles.query(wire[fine])[0].min())
