"""The tables that `objects` writes: objects, tiles and references."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.io.geopackage import text_column
from terrasigma.lidar.instances.combining import PARTS, after_the_paper, weighted
from terrasigma.lidar.instances.found import Floats
from terrasigma.lidar.instances.kernels.cells import Numbers
from terrasigma.lidar.instances.legend import KIND_NAMES, kinds_of
from terrasigma.lidar.instances.matching import Reference, matched
from terrasigma.lidar.instances.measures import Columns, measured
from terrasigma.lidar.instances.search import Frame
from terrasigma.lidar.model import Model

_NAMES = np.array([KIND_NAMES.get(kind) for kind in range(max(KIND_NAMES) + 1)], object)
_NEAR_METRES = 200


@dataclass(frozen=True)
class Scoring:
    model: Model
    rmse: float | None
    combine: str
    weights: Mapping[str, float]
    threshold: float

    def combined(self, columns: Columns) -> Floats:
        if self.combine == "weighted":
            return weighted(columns, self.weights)
        # Without a reference, the samples are each other's.
        agreement = 1 - columns["boundary"]
        match = columns["cdm"] / 100 if "cdm" in columns else agreement
        match = np.where(np.isnan(match), agreement, match)
        return after_the_paper(match, columns["epistemic"], self.model)


@dataclass(frozen=True)
class Inventory:
    """Rows follow the frames' own order. An `id` counts the rows from 1; 0 stands for none."""

    frames: Sequence[Frame]
    references: Sequence[Reference]
    objects: Columns
    tiles: Columns
    compared: Columns
    """A row for each reference."""

    @classmethod
    def of(
        cls, frames: Sequence[Frame], scoring: Scoring, refer: Callable[[Frame], Reference] | None
    ) -> Self:
        objects, tiles, compared, first = [], [], [], 1
        references = [*map(refer, frames)] if refer else []
        known = kinds_of(scoring.model.class_names, dict(scoring.model.part_of))
        for k, frame in enumerate(frames):
            found, ids = frame.objects.found, np.arange(len(frame.objects)) + first
            columns = measured(found, np.isin(found.kind, known), scoring.rmse)
            if references:
                own, (ours, theirs) = references[k], matched(frame.objects, references[k])
                columns |= {"reference": np.append(own.features, 0)[ours.partners], **ours.metrics}
                head = {"reference": own.features, "kind": _NAMES[own.kind]}
                compared.append(head | {"id": np.append(ids, 0)[theirs.partners]} | theirs.metrics)
            combined = scoring.combined(columns)
            places, names = _tiles_of(frame), text_column([m.tile.path.name for m in frame.members])
            x, y = frame.units.to_file(found.xyz[:, :2]).T
            head = {"id": ids, "kind": _NAMES[found.kind], "tile": names[places]}
            head |= {"combined": combined, "reclassify": combined > scoring.threshold}
            head |= {"x": x, "y": y, "z": frame.units.heights_to_file(found.xyz[:, 2])}
            objects.append(head | columns)
            sums = summed(objects[-1], places, len(names))
            flags = {"reclassify": sums["combined"] > scoring.threshold}
            tiles.append({"tile": names, "points": frame.points} | sums | flags)
            first += len(ids)
        return cls(frames, references, *map(_stacked, (objects, tiles, compared)))


def summed(objects: Columns, groups: Numbers, n_groups: int) -> Columns:
    """Counts; and each part's mean, in which an object weighs as much as its points."""
    sums: Columns = {
        "objects": np.bincount(groups, minlength=n_groups),
        "flagged": np.bincount(groups[objects["reclassify"]], minlength=n_groups),
    }
    for name in ("combined", *PARTS):
        weights = objects["points"] * ~np.isnan(objects[name])
        totals = np.bincount(groups, weights * np.nan_to_num(objects[name]), n_groups)
        with np.errstate(invalid="ignore"):
            sums[name] = totals / np.bincount(groups, weights, n_groups)
    return sums


def worst_first(combined: Floats, points: NDArray) -> Numbers:
    """Of those that read the same to two places, the largest first."""
    return np.lexsort((-points, -combined.round(2)))


def _tiles_of(frame: Frame) -> Numbers:
    """An object is on the tile that has its middle, or else on the nearest."""
    xy = frame.objects.found.xyz[:, :2]
    tiles = frame.tiles_at(xy)
    for slack in (_NEAR_METRES, np.inf):
        if len(rest := np.flatnonzero(tiles < 0)):
            tiles[rest] = frame.tiles_at(xy[rest], slack)
    return tiles


def _stacked(tables: list[Columns]) -> Columns:
    names = tables[0] if tables else ()
    return {name: np.concatenate([table[name] for table in tables]) for name in names}
