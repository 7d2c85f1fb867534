"""A scene under construction: terrain, labelled primitives, and the dice that shape them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from terrasigma.simulate import raycast
from terrasigma.simulate.frame import Frame, raised
from terrasigma.simulate.labels import GROUND
from terrasigma.simulate.sensor import log_uniform
from terrasigma.simulate.terrain import MARGIN, Terrain

# Corners 0 to 3 ring the bottom of a box and 4 to 7 its top. It has no floor.
_BOX_QUADS = np.array([[0, 1, 5, 4], [1, 2, 6, 5], [2, 3, 7, 6], [3, 0, 4, 7], [4, 5, 6, 7]])
_BOX_TRIANGLES = _BOX_QUADS[:, [0, 1, 2, 0, 2, 3]].ravel()
_BOX_ALONG, _BOX_ACROSS = np.tile([[-0.5, 0.5, 0.5, -0.5], [-0.5, -0.5, 0.5, 0.5]], 2)


class Scene:
    def __init__(self, size: float, rng: np.random.Generator) -> None:
        self.size = size
        self.rng = rng
        self.terrain = Terrain(size, rng)
        self.centre = complex(size, size) / 2
        self.span = (size + 2 * MARGIN) * 2**0.5  # Crosses the scene at any heading.
        self.hectares = (size / 100) ** 2
        self.foliage = 1.0  # Scales every plant's extinction; low when the leaves are off.
        self.ground_texture = self.log_between(0.004, 0.05)  # Mean height, in metres.
        self._parts: list[tuple[np.ndarray, int]] = []
        self._boxes: list[tuple] = []

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def log_between(self, low: float, high: float) -> float:
        return log_uniform(self.rng, low, high)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def pick[Option](self, *options: Option) -> Option:
        return options[self.rng.integers(len(options))]

    def random_frame(self, spread: float = 0.5) -> Frame:
        """Any heading, within `spread` tile sizes of the centre."""
        x, y = self.rng.uniform(-spread, spread, 2) * self.size
        return Frame(self.centre).at(x, y, self.between(0, 2 * np.pi))

    def divide(
        self, length: float, shortest: float, longest: float
    ) -> Iterator[tuple[float, float]]:
        """Cut a length centred on zero into random pieces; yield each one's middle and length."""
        count = max(round(2 * length / (shortest + longest)), 1)
        pieces = self.rng.uniform(shortest, longest, count)
        pieces *= length / pieces.sum()
        yield from zip(np.cumsum(pieces) - (pieces + length) / 2, pieces, strict=True)

    def contains(self, points: ArrayLike, slack: float = 0.0) -> np.ndarray:
        offset = np.asarray(points) - self.centre
        return np.maximum(abs(offset.real), abs(offset.imag)) < self.size / 2 + MARGIN + slack

    def is_open(self, points: ArrayLike) -> np.ndarray:
        return self.contains(points) & ~self.terrain.sample(self.terrain.taken, points)

    def scatter(self, per_hectare: float, where: np.ndarray | None = None) -> np.ndarray:
        """Loosely even points on open land, within the mask `where` if one is given."""
        spacing = 100 / per_hectare**0.5
        ticks = np.arange(-self.span / 2, self.span / 2 + spacing, spacing)
        jitter = self.rng.normal(0, 0.3 * spacing, (2, len(ticks), len(ticks)))
        points = self.random_frame(0).point(ticks + jitter[0], ticks[:, None] + jitter[1]).ravel()
        points = points[self.is_open(points)]
        return points if where is None else points[self.terrain.sample(where, points)]

    def patches(self, share: float, scale: float) -> np.ndarray:
        """A mask over this share of the terrain, in patches about `scale` metres across."""
        field = self.terrain.noise(scale)
        return field <= np.quantile(field, min(share, 1))

    def ground_level(self, frame: Frame) -> float:
        return float(self.terrain.height(frame.origin))

    def ground_range(self, frame: Frame, length: float, width: float) -> tuple[float, float]:
        """The lowest and highest ground at the corners of a rectangle."""
        corners = self.terrain.height(frame.outline(length, width))
        return corners.min(), corners.max()

    def is_dry(self, points: ArrayLike) -> np.ndarray:
        return self.contains(points) & ~self.terrain.sample(self.terrain.wet, points)

    def above_ground(self, points: ArrayLike, height: ArrayLike) -> np.ndarray:
        return raised(points, self.terrain.height(points) + np.asarray(height))

    def add(self, primitives: np.ndarray, label: int) -> None:
        self._parts.append((primitives, label))

    def add_rods(self, starts: ArrayLike, ends: ArrayLike, radius: ArrayLike, label: int) -> None:
        starts, ends = (side.reshape(-1, 3) for side in np.broadcast_arrays(starts, ends))
        self.add(raycast.capsules(starts, ends, radius), label)

    def add_line(self, vertices: np.ndarray, radius: float, label: int) -> None:
        """Rods through `vertices`, shape (..., n, 3)."""
        self.add_rods(vertices[..., :-1, :], vertices[..., 1:, :], radius, label)

    def add_surface(self, mesh: np.ndarray, label: int, opacity: float = 1.0) -> None:
        """Sheets through grids of vertices, shape (..., m, n, 3)."""
        self.add(raycast.sheets(mesh, opacity), label)

    def add_round(
        self, centre: complex, radii: ArrayLike, levels: ArrayLike, label: int, sides: int = 16
    ) -> None:
        """A surface of revolution, with these radii at these levels."""
        ring = np.exp(2j * np.pi * (np.arange(sides + 1) / sides + self.rng.random()))
        self.add_surface(raised(centre + ring[:, None] * np.asarray(radii), levels), label)

    def add_posts(self, places: ArrayLike, top: ArrayLike, radius: float, label: int) -> None:
        """Upright rods from the ground to the level `top`."""
        self.add_rods(self.above_ground(places, -0.2), raised(places, top), radius, label)

    def add_box(
        self,
        frame: Frame,
        plan: tuple[float, float],
        bottom: float,
        top: float,
        label: int,
        *,
        top_plan: tuple[float, float] | None = None,
        tilt: float = 0.0,
        opacity: float = 1.0,
    ) -> None:
        """A box of this length and width. It may taper, and its top may rise `tilt` across."""
        self._boxes.append((*frame, *plan, bottom, *(top_plan or plan), top, tilt, opacity, label))

    def build(self) -> tuple[np.ndarray, np.ndarray]:
        """The table of primitives, and the label of each."""
        parts: list = [(raycast.triangles(self.terrain.mesh()), GROUND), *self._parts]
        if self._boxes:
            parts.append(self._box_faces())
        labels = [np.full(len(rows), label, np.uint8) for rows, label in parts]
        return np.concatenate([rows for rows, _ in parts]), np.concatenate(labels)

    def _box_faces(self) -> tuple[np.ndarray, np.ndarray]:
        boxes = np.array(self._boxes)
        rings = boxes[:, 2:8].real.reshape(-1, 2, 3).repeat(4, axis=1)
        tilt, opacity, label = boxes[:, 8:].real.T
        local = rings[..., 0] * _BOX_ALONG + 1j * rings[..., 1] * _BOX_ACROSS
        z = rings[..., 2] + tilt[:, None] * _BOX_ACROSS * (np.arange(8) >= 4)
        corners = raised(boxes[:, :1] + boxes[:, 1:2] * local, z)[:, _BOX_TRIANGLES]
        faces = 2 * len(_BOX_QUADS)
        return raycast.triangles(corners, opacity.repeat(faces)), label.repeat(faces)
