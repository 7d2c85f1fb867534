"""Every finding as a dot on the delivery's tiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from terrasigma.report.audit_facts import TileSummary
from terrasigma.report.axes import Tick, ticks
from terrasigma.report.colours import RANK_BANDS, RankBand
from terrasigma.report.finding import Finding
from terrasigma.report.images import png
from terrasigma.report.scatter import Window, padded, paint_dots

_WIDTH, _LEAST_HEIGHT, _MOST_HEIGHT = 1400, 360, 800
_COLOURS = ("#e9ece8", "#b4bcc2", "#ffffff", *(band.colour for band in RANK_BANDS))
_TILE, _EDGE, _HALO, _FIRST_BAND, _BLANK = 0, 1, 2, 3, -1
_PIXELS_PER_MILLIMETRE = 4.5
_LEAST_EXTENT = 1e-4
_CROWD = 5000


@dataclass(frozen=True)
class FindingsMap:
    image: str
    window: Window
    along: list[Tick]
    up: list[Tick]
    bands: list[RankBand]
    """Those that are drawn."""


def draw_map(tiles: Sequence[TileSummary], findings: Sequence[Finding]) -> FindingsMap | None:
    """In the files' own coordinates. Findings among far strays may lie off it."""
    bounds = np.reshape([tile.bounds for tile in tiles], (-1, 4))
    bounds = bounds[np.isfinite(bounds).all(axis=1)]
    if not len(bounds):
        return None
    xs, ys = (
        padded(bounds[:, k].min(), bounds[:, k + 2].max(), 0.03, _LEAST_EXTENT) for k in (0, 1)
    )
    height = int(np.clip(_WIDTH * np.ptp(ys) / np.ptp(xs), _LEAST_HEIGHT, _MOST_HEIGHT))
    window = Window.around(xs, ys, (height, _WIDTH))
    image = np.full(window.shape, _BLANK, np.int8)
    corners = *window.pixels(bounds[:, 0], bounds[:, 3]), *window.pixels(bounds[:, 2], bounds[:, 1])
    for top, left, bottom, right in np.transpose(corners).tolist():
        image[top : bottom + 2, left : right + 2] = _EDGE
        image[top + 1 : bottom + 1, left + 1 : right + 1] = _TILE

    x, y = np.array([f.x for f in findings]), np.array([f.y for f in findings])
    bands = [band for band in RANK_BANDS if band.first <= len(findings)]
    for k, band in reversed(list(enumerate(bands))):
        own = x[band.first - 1 : band.last], y[band.first - 1 : band.last]
        rows, columns = window.pixels(*np.compress(window.holds(*own), own, axis=1))
        radius = round(band.millimetres * _PIXELS_PER_MILLIMETRE / 2)
        if len(rows) < _CROWD:
            paint_dots(image, rows, columns, _HALO, radius + 1)
        else:
            radius = int(len(rows) < 5 * _CROWD)
        paint_dots(image, rows, columns, _FIRST_BAND + k, radius)
    picture = png(image, _COLOURS, image != _BLANK)
    return FindingsMap(picture, window, ticks(*window.xs, 4), ticks(*window.ys, 4), bands)
