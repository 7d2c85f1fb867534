"""A side view of the points in a narrow strip through one place."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from terrasigma.compiled import kernel
from terrasigma.report.axes import Tick, ticks
from terrasigma.report.colours import CONFIDENCE
from terrasigma.report.grid import CELLS_PER_SQUARE, Grid
from terrasigma.report.images import png
from terrasigma.report.maps import by_code
from terrasigma.report.places import Place
from terrasigma.report.points import ClassifiedPoints
from terrasigma.report.scatter import STRAY_METRES, near_the_rest, padded, paint_dots

MAX_POINTS = 50_000
IMAGE_WIDTH = 1500
HEADINGS = (
    "west to east",
    "south-west to north-east",
    "south to north",
    "north-west to south-east",
)


class Strip(NamedTuple):
    """Centred on (x, y) and running along the unit vector (dx, dy). Metres."""

    x: float
    y: float
    dx: float
    dy: float
    length: float
    width: float


@dataclass(frozen=True)
class Section:
    by_class: str
    by_confidence: str
    codes: list[int]
    heading: str
    width: float
    along: list[Tick]
    up: list[Tick]
    centre: float
    """Where the place lies, from 0 at the left to 1 at the right."""
    aspect: float
    """Width over height."""
    true_scale: bool
    sampled: bool
    strays: int


def strip_through(place: Place, grid: Grid, pixel: float) -> Strip:
    """West to east, unless the points nearby lie in a line, as in a corridor."""
    side = CELLS_PER_SQUARE
    top, left = max(place.row - 2, 0) * side, max(place.column - 2, 0) * side
    nearby = grid.cells["points"][top : (place.row + 3) * side, left : (place.column + 3) * side]
    rows, columns = np.nonzero(nearby)
    spread, axes = np.linalg.eigh(np.cov([columns, -rows], bias=True))
    angle = math.atan2(axes[1, 1], axes[0, 1]) if spread[1] > 4 * spread[0] else 0.0
    angle = (angle + 3 * math.pi / 8) % math.pi - 3 * math.pi / 8
    length = max(3 * grid.frame.square, 60.0)
    return Strip(place.x, place.y, math.cos(angle), math.sin(angle), length, max(2 * pixel, 2.0))


class SectionSample:
    """An even sample, of bounded size, of the points in a strip."""

    def __init__(self, strip: Strip) -> None:
        self._strip = strip
        self._random = np.random.default_rng(0)
        self._seen = 0
        # Rows: distance along, height, class, confidence, and a lottery ticket.
        self._kept = np.empty((5, 0))

    def add(self, points: ClassifiedPoints) -> None:
        index, along = _inside(points.xyz, self._strip)
        self._seen += len(index)
        fields = points.xyz[index, 2], points.classification[index], points.confidence[index]
        kept = np.hstack([self._kept, [along, *fields, self._random.random(len(index))]])
        if kept.shape[1] > MAX_POINTS:
            kept = kept[:, np.argpartition(kept[-1], MAX_POINTS)[:MAX_POINTS]]
        self._kept = kept

    def draw(self, colours: Mapping[int, str]) -> Section | None:
        if not self._seen:
            return None
        shown = near_the_rest(self._kept[1], max(STRAY_METRES, self._strip.length / 2))
        along, z, codes, confidence, _ = self._kept[:, shown]
        codes = codes.astype(np.uint8)
        left, right = padded(min(along.min(), 0), max(along.max(), 0), 0.015, 10.0)
        low, high = padded(z.min(), z.max(), 0.08, (right - left) / 6)
        true_height = round(IMAGE_WIDTH * (high - low) / (right - left))
        height = min(true_height, IMAGE_WIDTH * 2 // 5)
        rows = ((high - z) / (high - low) * height).astype(np.intp)
        columns = ((along - left) / (right - left) * IMAGE_WIDTH).astype(np.intp)
        owner = _dots(rows, columns, np.nan_to_num(1 - confidence, nan=-1), height)
        visible = owner >= 0
        heading = round(math.atan2(self._strip.dy, self._strip.dx) / (math.pi / 4))
        return Section(
            by_class=png(codes[owner], by_code(colours), visible),
            by_confidence=png(CONFIDENCE.index(1 - confidence)[owner], CONFIDENCE.colours, visible),
            codes=np.unique(codes).tolist(),
            heading=HEADINGS[heading],
            width=self._strip.width,
            along=ticks(left, right, 8),
            up=ticks(low, high, 4),
            centre=-left / (right - left),
            aspect=IMAGE_WIDTH / height,
            true_scale=height == true_height,
            sampled=self._seen > MAX_POINTS,
            strays=int((~shown).sum()),
        )


def _dots(rows: np.ndarray, columns: np.ndarray, doubt: np.ndarray, height: int) -> np.ndarray:
    """The point seen in each pixel, or -1. The least sure is drawn on top."""
    radius = 6 if len(rows) < 500 else 3 if len(rows) < 8000 else 2
    order = np.argsort(doubt, kind="stable")
    owner = np.full((height, IMAGE_WIDTH), -1)
    paint_dots(owner, rows[order], columns[order], order, radius)
    return owner


@kernel
def _inside(xyz: np.ndarray, strip: Strip) -> tuple[np.ndarray, np.ndarray]:
    index, distances = np.empty(len(xyz), np.intp), np.empty(len(xyz))
    found = 0
    for i in range(len(xyz)):
        east, north = xyz[i, 0] - strip.x, xyz[i, 1] - strip.y
        along, across = east * strip.dx + north * strip.dy, north * strip.dx - east * strip.dy
        if abs(across) <= strip.width / 2 and abs(along) <= strip.length / 2:
            index[found], distances[found] = i, along
            found += 1
    return index[:found], distances[:found]
