"""A model that fills a roof's holes, and its file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.spatial import KDTree

from terrasigma.errors import InputError
from terrasigma.io.model_file import write_model
from terrasigma.lidar.rowwise import Rowwise
from terrasigma.roofs.buildings import Building
from terrasigma.roofs.completion_network import Draft, Refined, draft, refine
from terrasigma.roofs.kernels import Floats
from terrasigma.roofs.layers import Layers
from terrasigma.roofs.model_files import opened, trial_roof
from terrasigma.roofs.tokens import Tokens
from terrasigma.uncertainty.regression import HALF_WIDTH

KIND = "roof-completion"

_FINEST_METRES, _COMPANY = 0.15, 20
# A hole has a place this far from any point, in metres and in spacings. Scan lines leave less.
_CORE_METRES, _CORE_SPACINGS, _CLEAR_SPACINGS = 0.5, 2.0, 0.8
# The network resolves no more than this RMS radius, so a larger roof is mended in windows.
_LARGEST_RADIUS, _WINDOW_METRES, _LEAST_CONTEXT = 12.0, 10.0, 300
_SCOUT_STEP, _SCOUT_ODDS, _SURE_ODDS = 3, -3.0, 0.5
_PLACES_AT_ONCE = 4096
_WALL_METRES = 0.6


@dataclass(frozen=True, eq=False)
class Filling(Rowwise):
    xyz: NDArray[np.float64]
    sigma: Floats


NOTHING = Filling(np.empty((0, 3)), np.empty(0, np.float32))


@dataclass(frozen=True)
class CompletionModel:
    weights: Mapping[str, Floats]
    least_odds: float = 0.0
    """Roof is added where the log odds that it is missing are above this."""
    widening: tuple[float, float] = (1.0, 1.0)
    """Of the network's bounds: where it guessed that roof is missing, and where that was known."""
    training: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    sha256: str = ""

    def fill(self, building: Building, *, may_grow: bool = True) -> Filling:
        """Every hole in its outline is filled. If it `may_grow`, so is what else seems missing."""
        xyz, outline = building.xyz, building.outline
        tokens, tree = Tokens.of([xyz]), KDTree(xyz[:, :2])
        step = _spacing(tree)
        if tokens.radius[0, 0] > _LARGEST_RADIUS:
            return self._in_windows(xyz, tree, step, building.traced())
        net, radius = Layers(self.weights), tokens.radius[0]
        made = draft(net, tokens)
        corners = [tokens.xyz[0], made.stages[-1][0] * radius]
        if outline is not None:
            corners.append(tokens.to_frame(0, _raised(shapely.get_coordinates(outline))))
        plan = _lattice(np.vstack(corners)[:, :2], step, margin=0.3 * radius[0])
        world = tokens.to_world(0, _raised(plan))[:, :2]
        is_inside = _within(outline, world)
        is_tried = is_inside.copy()
        if may_grow:
            # A coarser lattice shows first where it is worth looking.
            scouts = _lattice(plan, _SCOUT_STEP * step)
            odds = _refined(net, made, scouts / radius).odds
            is_tried |= odds[KDTree(scouts).query(plan)[1]] > _SCOUT_ODDS
        found = self._at(net, tokens, made, plan[is_tried], is_inside[is_tried])
        found = found[_in_holes(found.xyz[:, :2], tree, step)]
        return Filling.joined([found, self._walls(tokens, made, found)])

    def _walls(self, tokens: Tokens, made: Draft, roof: Filling) -> Filling:
        """The drafted points that hang below new roof, as the returns from its walls would."""
        xyz = tokens.to_world(0, made.stages[-1][0] * tokens.radius[0])
        sigma = np.exp(made.log_bounds[0]) * tokens.radius[0] * self.widening[0] / HALF_WIDTH
        above = KDTree(roof.xyz[:, :2]).query(xyz[:, :2], distance_upper_bound=_WALL_METRES)[1]
        drops = np.append(roof.xyz[:, 2], -np.inf)[above] - xyz[:, 2]
        return Filling(xyz, sigma.astype(np.float32))[drops > _WALL_METRES]

    def _at(
        self, net: Layers, tokens: Tokens, made: Draft, plan: NDArray, is_inside: NDArray[np.bool_]
    ) -> Filling:
        radius = tokens.radius[0]
        refined, column = _refined(net, made, plan / radius), is_inside.astype(int)
        bounds = np.exp(refined.log_bounds[np.arange(len(plan)), column]) * radius
        sigma = bounds * np.take(self.widening, column) / HALF_WIDTH
        xyz = tokens.to_world(0, np.column_stack([plan, refined.height * radius]))
        found = Filling(xyz, sigma.astype(np.float32))
        # Without one place that it is fairly sure of, a guess is only the blur of an edge.
        is_sure = (refined.odds > _SURE_ODDS).any()
        return found[is_inside | (is_sure & (refined.odds > self.least_odds))]

    def _in_windows(
        self, xyz: NDArray, tree: KDTree, step: float, outline: shapely.Geometry
    ) -> Filling:
        plan = _lattice(shapely.get_coordinates(outline), step)
        plan = plan[_within(outline, plan)]
        plan = plan[_in_holes(plan, tree, step)]
        squares = (plan // _WINDOW_METRES) @ [1, 1j]
        order, net, parts = squares.argsort(), Layers(self.weights), [NOTHING]
        for own in np.split(plan[order], np.unique(squares[order], return_index=True)[1])[1:]:
            middle = own.mean(axis=0)
            enough = tree.query(middle, [min(_LEAST_CONTEXT, len(xyz))])[0][0]
            tokens = Tokens.of([xyz[tree.query_ball_point(middle, max(enough, _WINDOW_METRES))]])
            local, is_inside = tokens.to_frame(0, _raised(own))[:, :2], np.ones(len(own), bool)
            parts.append(self._at(net, tokens, draft(net, tokens), local, is_inside))
        return Filling.joined(parts)

    def save(self, path: Path) -> None:
        names = "least_odds", "widening", "training"
        write_model(path, KIND, {name: getattr(self, name) for name in names}, self.weights)

    @classmethod
    def load(cls, source: str | Path | None = None) -> Self:
        """None and "builtin" are the built-in model."""
        with opened(source, KIND) as (name, file):
            about, net = file.description, Layers(file.arrays)
            guessed, known = map(float, about["widening"])
            trial = _refined(net, draft(net, trial_roof()), np.zeros((1, 2)))
            if not (
                np.isfinite(np.hstack([own.ravel() for own in trial])).all() and guessed > 0 < known
            ):
                raise InputError("its answers are not finite")
            least_odds, training = float(about["least_odds"]), dict(about["training"])
            return cls(net.weights, least_odds, (guessed, known), training, name, file.sha256)


def _refined(net: Layers, made: Draft, plan: NDArray) -> Refined:
    """For one roof, and any number of places."""
    if not len(plan):
        return Refined(np.empty(0), np.empty(0), np.empty((0, 2)))
    batches = np.array_split(plan.astype(np.float32), -(-len(plan) // _PLACES_AT_ONCE))
    parts = zip(*(refine(net, made, batch[None]) for batch in batches), strict=True)
    return Refined(*(np.concatenate(own, axis=1)[0] for own in parts))


def _spacing(measured: KDTree) -> float:
    """From the usual circle that holds so many points, which holes do not change."""
    count = min(_COMPANY, measured.n - 1)
    radii = measured.query(measured.data[:: 1 + measured.n // 200], [count + 1])[0]
    return max(float(np.quantile(radii, 0.35)) * (np.pi / count) ** 0.5, _FINEST_METRES)


def _lattice(corners: NDArray, step: float, margin: float = 0) -> NDArray[np.float64]:
    low, high = corners.min(axis=0) - margin, corners.max(axis=0) + margin
    sides = (np.arange(a, b + step, step, dtype=float) for a, b in zip(low, high, strict=True))
    return np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, 2)


def _raised(plan: NDArray) -> NDArray:
    return np.pad(plan, [(0, 0), (0, 1)])


def _within(outline: shapely.Geometry | None, plan: NDArray) -> NDArray[np.bool_]:
    return shapely.contains_xy(outline, *plan.T)


def _in_holes(plan: NDArray, measured: KDTree, step: float) -> NDArray[np.bool_]:
    core = max(_CORE_METRES, _CORE_SPACINGS * step)
    gaps = measured.query(plan, distance_upper_bound=core)[0]
    to_cores = KDTree(plan[gaps > core]).query(plan, distance_upper_bound=1.5 * core)[0]
    return (gaps > _CLEAR_SPACINGS * step) & np.isfinite(to_cores)
