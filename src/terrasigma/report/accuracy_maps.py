"""Maps of local RMSE, the differences between strips, density and voids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import ImageColor

from terrasigma.report import page
from terrasigma.report.accuracy_facts import AccuracyResult
from terrasigma.report.axes import round_up
from terrasigma.report.images import png
from terrasigma.report.scatter import Window, padded

NOTHING, LAND, VOID, WATER = range(4)
GROUND_COLOURS = ("#ffffff", "#dfe2e5", "#c4145a", "#8fc1e8")
_WARM = ("#cfe8d5", "#f3e3a6", "#f8b95e", "#ea6a3a", "#b3204f", "#4a0c4e")
_GREEN = ("#f8b95e", "#f3e3a6", "#d3e6b5", "#a3d0a0", "#68ab88", "#367f77")
_WIDTH, _LEAST_HEIGHT, _MOST_HEIGHT = 720, 300, 720
_CELL_METRES = 32
# A smaller square would not be seen. Nor would a survey that fills less of its map than this.
_LEAST_PIXELS, _LEAST_SHARE = 4, 0.01


@dataclass(frozen=True, eq=False)
class Squares:
    side: float
    corners: NDArray[np.float64]
    """To the south-west, in metres."""
    values: NDArray[np.float64]

    def at(self, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.float64]:
        """On the grid of these columns and rows."""
        found = np.full((len(y), len(x)), np.nan)
        half = max(self.side, _LEAST_PIXELS * abs(x[1] - x[0])) / 2
        for (east, north), value in zip(self.corners + self.side / 2, self.values, strict=True):
            left, right = x.searchsorted([east - half, east + half])
            top, bottom = (-y).searchsorted([-north - half, half - north])
            found[top:bottom, left:right] = value
        return found


@dataclass(frozen=True)
class Scale:
    """Bands of colour."""

    edges: tuple[float, ...]
    colours: tuple[str, ...]
    unit: str
    per_unit: float = 1

    def index(self, values: ArrayLike) -> NDArray[np.intp]:
        return np.searchsorted(self.edges, values, "right")

    @property
    def bands(self) -> list[tuple[float, float, str, str]]:
        """Each one's limits, label and colour."""
        words = [f"{edge * self.per_unit:.3g}" for edge in self.edges]
        labels = [
            f"under {words[0]}",
            *map("{}–{}".format, words, words[1:], strict=False),
            f"{words[-1]}+",
        ]
        labels[-1] += f" {self.unit}"
        return [*zip((0, *self.edges), (*self.edges, 1e9), labels, self.colours, strict=True)]


def scales_of(result: AccuracyResult) -> dict[str, Scale]:
    """Those of errors are fixed, so that two reports can be compared by eye."""
    step = round_up(np.nan_to_num(result.density, nan=0.01) / 5)
    return {
        "rmse_z": Scale((0.025, 0.05, 0.1, 0.15, 0.3), _WARM, "cm", 100),
        "rmsdz": Scale((0.02, 0.04, 0.08, 0.16, 0.32), _WARM, "cm", 100),
        "density": Scale(tuple(step * k for k in (1, 2, 3, 4, 6)), _GREEN, "first returns a m²"),
    }


def graded_style(field: str, scale: Scale) -> str:
    return page.render("graded.qml", field=field, bands=scale.bands, rgb=ImageColor.getrgb)


@dataclass(frozen=True, eq=False)
class Plan:
    """One frame of the survey, in metres."""

    cells: NDArray
    ground_at: Callable[[NDArray[np.float64], NDArray[np.float64]], NDArray[np.uint8]]
    from_file: Callable[[ArrayLike], NDArray[np.float64]]
    squares: dict[str, Squares]

    @cached_property
    def window(self) -> Window:
        """Without far strays."""
        xy, weights = self.cells["place"] * _CELL_METRES, self.cells["first_returns"] + 1e-9
        low, high = np.quantile(xy, [0.005, 0.995], 0, method="inverted_cdf", weights=weights)
        slack = (high - low).max() / 2 + 2 * _CELL_METRES
        xy = xy[((xy >= low - slack) & (xy <= high + slack)).all(axis=1)]
        low, high = xy.min(axis=0), xy.max(axis=0) + _CELL_METRES
        xs, ys = (padded(a, b, 0.04, 0) for a, b in zip(low, high, strict=True))
        height = np.clip(_WIDTH * (ys[1] - ys[0]) / (xs[1] - xs[0]), _LEAST_HEIGHT, _MOST_HEIGHT)
        return Window.around(xs, ys, (int(height), _WIDTH))

    @property
    def width(self) -> float:
        return self.window.pixel * _WIDTH

    @property
    def scale_bar(self) -> float:
        return round_up(self.width / 10)

    @cached_property
    def _axes(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        window, (height, width) = self.window, self.window.shape
        x, y = (window.pixel * (np.arange(n) + 0.5) for n in (width, height))
        return window.left + x, window.top - y

    @cached_property
    def _ground(self) -> NDArray[np.uint8]:
        x, y = self._axes
        # From the south, so that the pixels are looked up in their order.
        ground = self.ground_at(x, y[::-1, None])[::-1].copy()
        if self.window.pixel > _CELL_METRES / 4:
            centres = (self.cells["place"] + 0.5) * _CELL_METRES
            pixels = self.window.pixels(*centres[self.window.holds(*centres.T)].T)
            ground[pixels] = ground[pixels].clip(LAND)
        return ground

    def image(self, squares: Squares, scale: Scale, voids: bool = False, clip: bool = True) -> str:
        values, ground = squares.at(*self._axes), self._ground
        index = ground if voids else np.where(ground == LAND, LAND, NOTHING)
        clip &= bool(np.mean(ground != NOTHING) >= _LEAST_SHARE)
        is_shown = np.isfinite(values) & ((ground == LAND) | (not clip))
        index = np.where(is_shown, len(GROUND_COLOURS) + scale.index(values), index)
        return png(index, (*GROUND_COLOURS, *scale.colours), index != NOTHING)

    def places(self, things: Sequence) -> list[tuple[object, float, float]]:
        """Those that are on the map, each with how far across and down it is."""
        metres = self.from_file(np.reshape([(thing.x, thing.y) for thing in things], (-1, 2)))
        return [
            (thing, *self.window.shares(*xy))
            for thing, xy in zip(things, metres, strict=True)
            if self.window.holds(*xy)
        ]
