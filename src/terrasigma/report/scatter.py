"""Frame points, and draw them as dots."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

Span = tuple[float, float]

# Lone points this far above or below the rest would flatten the picture.
STRAY_METRES = 50.0


def near_the_rest(z: np.ndarray, reach: float) -> np.ndarray:
    trim = min(2 + len(z) // 500, (len(z) - 1) // 2)
    low, high = np.sort(z)[[trim, -1 - trim]]
    return (z >= low - reach) & (z <= high + reach)


def padded(low: float, high: float, margin: float, at_least: float) -> Span:
    half = max((high - low) * (0.5 + margin), at_least / 2)
    return (low + high) / 2 - half, (low + high) / 2 + half


@dataclass(frozen=True)
class Window:
    """The part of a plane that an image shows, at one scale both ways."""

    left: float
    top: float
    pixel: float
    shape: tuple[int, int]

    @classmethod
    def around(cls, xs: Span, ys: Span, shape: tuple[int, int]) -> Self:
        height, width = shape
        pixel = max((xs[1] - xs[0]) / width, (ys[1] - ys[0]) / height)
        return cls((sum(xs) - pixel * width) / 2, (sum(ys) + pixel * height) / 2, pixel, shape)

    @property
    def xs(self) -> Span:
        return self.left, self.left + self.pixel * self.shape[1]

    @property
    def ys(self) -> Span:
        return self.top - self.pixel * self.shape[0], self.top

    def shares(self, x: float, y: float) -> tuple[float, float]:
        """How far across and down, from 0 to 1."""
        height, width = self.shape
        return (x - self.left) / (self.pixel * width), (self.top - y) / (self.pixel * height)

    def holds(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (self.left <= x) & (x < self.xs[1]) & (self.ys[0] < y) & (y <= self.top)

    def pixels(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns."""
        rows, columns = (self.top - y) / self.pixel, (x - self.left) / self.pixel
        return rows.astype(np.intp), columns.astype(np.intp)


def paint_dots(
    image: np.ndarray, rows: np.ndarray, columns: np.ndarray, values: ArrayLike, radius: int
) -> None:
    """Later dots cover earlier ones."""
    height, width = image.shape
    down, across = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    disc = np.hypot(down, across) < radius + 0.4
    pixels = np.clip(rows[:, None] + down[disc], 0, height - 1) * width
    pixels += np.clip(columns[:, None] + across[disc], 0, width - 1)
    image.put(pixels, np.broadcast_to(values, len(rows)).repeat(disc.sum()))
