"""Positions in plan are complex numbers, x + iy, so that a rotation is a product."""

from cmath import rect
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Frame(NamedTuple):
    """A place and a heading. Lengths run along the heading, widths across it."""

    origin: complex
    axis: complex = 1

    def point(self, along: Any, across: Any = 0.0) -> Any:
        return self.origin + self.axis * (along + 1j * across)

    def at(self, along: float, across: float = 0.0, turn: float = 0.0) -> Frame:
        return Frame(self.point(along, across), self.axis * rect(1, turn))

    def local(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) / self.axis

    @classmethod
    def between(cls, start: complex, end: complex) -> Frame:
        """Midway between two points, and facing the second."""
        return cls((start + end) / 2, (end - start) / abs(end - start))

    def sides(self, length: float, width: float) -> list[tuple[Frame, float]]:
        """The middle of each side of a rectangle, with the inside across it, and its length."""
        return [
            (self.at(0, 0, quarter * np.pi / 2).at(0, -other / 2), side)
            for quarter, (side, other) in enumerate(((length, width), (width, length)) * 2)
        ]

    def outline(self, length: float, width: float) -> np.ndarray:
        """A closed rectangle about the origin."""
        along, across = np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]]) / 2
        return self.point(along * length, across * width)


def raised(points: ArrayLike, z: ArrayLike) -> np.ndarray:
    """Points in plan and their heights, broadcast together, as (..., 3) coordinates."""
    plan, height = np.broadcast_arrays(points, z)
    return np.stack([plan.real, plan.imag, height], axis=-1)


def spaced(start: complex, end: complex, spacing: float) -> np.ndarray:
    """Evenly spaced points from `start` to `end`, at most `spacing` apart."""
    return np.linspace(start, end, int(abs(end - start) / spacing) + 2)


def triangulate(mesh: np.ndarray) -> np.ndarray:
    """Two triangles for each square of grids of vertices (..., m, n, 3), as (k, 3, 3)."""
    halves = [
        np.stack([mesh[..., :-1, :-1, :], side, mesh[..., 1:, 1:, :]], axis=-2)
        for side in (mesh[..., 1:, :-1, :], mesh[..., :-1, 1:, :])
    ]
    return np.stack(halves, axis=-3).reshape(-1, 3, 3)
