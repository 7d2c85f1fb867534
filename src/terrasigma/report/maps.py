"""Draw a grid as hill-shaded maps."""

from collections.abc import Mapping

import numpy as np

from terrasigma.report.axes import round_up
from terrasigma.report.colours import NOT_ASSESSED, Ramp
from terrasigma.report.grid import CELLS_PER_SQUARE, Grid, coarsen
from terrasigma.report.images import hillshade, png

# Pixels grow until they hold this many points and cover this much of the map, so sparse data shows.
POINTS_PER_PIXEL = 2.5
MIN_COVER = 0.002


class Maps:
    """Views of one grid from above, at a pixel size that suits its density."""

    def __init__(self, grid: Grid) -> None:
        self.frame = grid.frame
        cells, factor = grid.cells, 1
        while factor < CELLS_PER_SQUARE and _too_sparse(cells["points"]):
            cells, factor = coarsen(cells, 2), factor * 2
        self.pixel = self.frame.square * factor / CELLS_PER_SQUARE
        self.columns = cells.shape[1]
        self.scale_bar = round_up(self.frame.width / 10)
        self._cells = cells
        self._holes, self._donors = _pinholes(cells["points"] > 0)
        self._visible = self._filled(cells["points"] > 0)
        self._assessed = cells["assessed"].astype(np.float32)
        top = np.where(self._visible, self._filled(cells["top"].copy()), np.nan)
        self._light = hillshade(top, self.pixel)

    def classes(self, colours: Mapping[int, str]) -> str:
        """The class of each pixel's highest point."""
        codes = self._filled(self._cells["top_class"].copy())
        return png(codes, by_code(colours), self._visible, self._light, relief=0.42)

    def mean(self, field: str, ramp: Ramp) -> str:
        """The mean of one of the grid's sums over each pixel's assessed points."""
        with np.errstate(invalid="ignore"):
            index = ramp.index(self._cells[field].astype(np.float32) / self._assessed)
        return png(self._filled(index), ramp.colours, self._visible, self._light, relief=0.2)

    def _filled(self, image: np.ndarray) -> np.ndarray:
        image[self._holes] = image[self._donors]
        return image


def by_code(colours: Mapping[int, str]) -> list[str]:
    return [colours.get(code, NOT_ASSESSED) for code in range(256)]


def _too_sparse(points: np.ndarray) -> bool:
    occupied = np.count_nonzero(points)
    return bool(points.sum() < POINTS_PER_PIXEL * occupied or occupied < MIN_COVER * points.size)


def _pinholes(occupied: np.ndarray) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
    """Empty pixels between two occupied ones, and the neighbour each copies. Wider gaps stay."""
    edged = np.pad(occupied, 1)
    across = edged[1:-1, :-2] & edged[1:-1, 2:]
    rows, columns = np.nonzero(~occupied & (across | (edged[:-2, 1:-1] & edged[2:, 1:-1])))
    sideways = across[rows, columns]
    return (rows, columns), (rows - ~sideways, columns - sideways)
