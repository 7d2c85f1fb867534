"""A room under construction. The floor is at z = 0."""

import numpy as np
from numpy.typing import ArrayLike

from terrasigma.simulate import raycast
from terrasigma.simulate.frame import Frame, raised

# Corner k of a box has the bits of k as its x, y and z.
_CORNERS = np.indices((2, 2, 2)).reshape(3, 8).T - 0.5
_QUADS = [[0, 1, 3, 2], [4, 5, 7, 6], [0, 1, 5, 4], [2, 3, 7, 6], [0, 2, 6, 4], [1, 3, 7, 5]]
_TRIANGLES = np.array(_QUADS)[:, [0, 1, 2, 0, 2, 3]].ravel()
_PLAN_CELL = 0.1


class Room:
    def __init__(self, length: float, width: float, height: float, rng: np.random.Generator):
        self.length, self.width, self.height, self.rng = length, width, height, rng
        x, y = (np.arange(-side / 2, side / 2, _PLAN_CELL) for side in (length, width))
        self.plan = (x + _PLAN_CELL / 2 + 1j * (y[:, None] + _PLAN_CELL / 2)).ravel()
        self.plan_shape = len(y), len(x)
        self.tallest = np.zeros(len(self.plan))
        """The height of what stands at each place of the `plan`."""
        self._parts: list[np.ndarray] = []
        self._gloss: list[np.ndarray] = []

    def between(self, low: float, high: float) -> float:
        return self.rng.uniform(low, high)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def claim(self, at: Frame, length: float, width: float, top: float) -> bool:
        """Take a rectangle of the floor, unless something stands there or it leaves the room."""
        corners, local = at.outline(length - 0.1, width - 0.1), at.local(self.plan)
        under = (abs(local.real) < length / 2) & (abs(local.imag) < width / 2)
        is_in = max(abs(corners.real).max() / self.length, abs(corners.imag).max() / self.width)
        if is_in > 0.5 or self.tallest[under].any():
            return False
        self.tallest[under] = top
        return True

    def box(
        self,
        at: Frame,
        length: float,
        width: float,
        bottom: float,
        top: float,
        *,
        lean: float = 0.0,
        gloss: float | None = None,
    ) -> None:
        """Its top is moved `lean` across."""
        along, across, up = _CORNERS.T
        plan = at.point(along * length, across * width + lean * (up > 0))
        self._add(raycast.triangles(raised(plan, np.where(up > 0, top, bottom))[_TRIANGLES]), gloss)

    def cushion(self, at: Frame, length: float, width: float, bottom: float, top: float) -> None:
        """Anything from an egg to a box with soft edges."""
        power = self.between(0.25, 1)
        turn, rise = np.linspace(0, 2 * np.pi, 13)[:, None], np.linspace(-np.pi / 2, np.pi / 2, 7)
        x, y, girth, z = (
            np.sign(wave) * abs(wave) ** power
            for wave in (np.cos(turn), np.sin(turn), np.cos(rise).round(9), np.sin(rise))
        )
        plan = at.point(girth * x * length / 2, girth * y * width / 2)
        self._add(raycast.sheets(raised(plan, bottom + (top - bottom) * (z + 1) / 2)))

    def round(self, centre: complex, radii: ArrayLike, levels: ArrayLike) -> None:
        ring = np.exp(2j * np.pi * np.arange(13) / 12)[:, None]
        self._add(raycast.sheets(raised(centre + ring * np.asarray(radii), levels)))

    def sheet(self, vertices: np.ndarray) -> None:
        self._add(raycast.sheets(vertices))

    def rods(self, starts: np.ndarray, ends: np.ndarray, radius: float) -> None:
        starts, ends = (side.reshape(-1, 3) for side in np.broadcast_arrays(starts, ends))
        self._add(raycast.capsules(starts, ends, radius))

    def leaves(self, centre: np.ndarray, radius: float) -> None:
        middles = centre + self.rng.normal(0, radius / 2, (60, 1, 3))
        self._add(raycast.triangles(middles + self.rng.normal(0, 0.06, (60, 3, 3))))

    def build(self) -> tuple[np.ndarray, np.ndarray]:
        """The table of primitives, and the gloss of each: at 1, a camera gets no reading."""
        return np.concatenate(self._parts), np.concatenate(self._gloss)

    def _add(self, primitives: np.ndarray, gloss: float | None = None) -> None:
        self._parts.append(primitives)
        usual = self.between(0.3, 0.9) if self.chance(0.12) else 0.0
        self._gloss.append(np.full(len(primitives), usual if gloss is None else gloss))
