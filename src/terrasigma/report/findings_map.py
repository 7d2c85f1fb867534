"""Every finding as a dot on the map of tiles."""

from collections.abc import Collection, Sequence

import numpy as np

from terrasigma.report.colours import RANK_BANDS, RankBand
from terrasigma.report.finding import Finding
from terrasigma.report.scatter import Window, paint_dots

DOT_COLOURS = ("#ffffff", *(band.colour for band in RANK_BANDS))
_PIXELS_PER_MILLIMETRE = 4.5
_CROWD = 5000


def paint_findings(
    image: np.ndarray,
    window: Window,
    findings: Sequence[Finding],
    left_off: Collection[str],
    first_colour: int,
) -> list[RankBand]:
    """Return the bands that have findings. `DOT_COLOURS` start at `first_colour` in the palette."""
    x = np.array([np.nan if f.tile in left_off else f.x for f in findings])
    y = np.array([f.y for f in findings])
    bands = [band for band in RANK_BANDS if band.first <= len(findings)]
    for k, band in reversed(list(enumerate(bands, first_colour + 1))):
        own = x[band.first - 1 : band.last], y[band.first - 1 : band.last]
        rows, columns = window.pixels(*np.compress(window.holds(*own), own, axis=1))
        radius = round(band.millimetres * _PIXELS_PER_MILLIMETRE / 2)
        if len(rows) < _CROWD:
            paint_dots(image, rows, columns, first_colour, radius + 1)
        else:
            radius = int(len(rows) < 5 * _CROWD)
        paint_dots(image, rows, columns, k, radius)
    return bands
