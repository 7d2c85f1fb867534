"""The page for one classified point cloud."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from terrasigma.report import colours, page
from terrasigma.report.familiarity import Familiarity, SuggestedPatch
from terrasigma.report.grid import CELLS_PER_SQUARE, Grid, coarsen, frame_around
from terrasigma.report.maps import Maps
from terrasigma.report.places import (
    LEAST_SURE_AREA,
    DoubtedClasses,
    Place,
    errors_in_least_sure_area,
    worst_places,
)
from terrasigma.report.points import ClassifiedPoints
from terrasigma.report.section import SectionSample, strip_through
from terrasigma.report.totals import UNSURE_BELOW, ClassTotals
from terrasigma.shell import command_line
from terrasigma.uncertainty.novelty import USUAL_SHARE

__all__ = ["ClassifiedPoints", "RunFacts", "render_classification"]


@dataclass(frozen=True)
class RunFacts:
    input_name: str
    output_name: str
    model_name: str
    model_sha256: str
    calibrated_on: str
    """Shown as written; empty if the model is not calibrated."""
    crs_name: str | None
    units: str
    notes: tuple[str, ...]
    class_names: Mapping[int, str]
    bounds: tuple[float, float, float, float]
    """xmin, ymin, xmax and ymax, in metres, of the bulk of the points."""
    to_file: Callable[[np.ndarray], np.ndarray]
    """From (n, 2) metres to the file's own coordinates."""
    version: str
    patches: tuple[SuggestedPatch, ...] = ()
    """In metres."""
    patches_name: str = ""
    """The file that holds them, if one was written."""
    given_units: str = ""
    """The user's `--units`, which training on the patches needs too."""

    @property
    def train_command(self) -> str:
        words = [self.patches_name or "patches.laz", "--from", self.model_name, "-o", "tuned.tsm"]
        words += ["--units", self.given_units] if self.given_units else []
        return command_line("terrasigma", "train", *words)


def render_classification(run: RunFacts, chunks: Callable[[], Iterable[ClassifiedPoints]]) -> str:
    """One self-contained HTML page. Each call of `chunks` restarts the stream; there are two."""
    totals, familiarity, grid = ClassTotals(), Familiarity(), Grid(frame_around(run.bounds))
    for points in chunks():
        totals.add(points.classification, points.confidence)
        familiarity.add(points.novelty)
        grid.add(points)

    overall, classes = totals.overall(), totals.by_code()
    names = {code: run.class_names.get(code, f"Class {code}") for code in classes}
    palette = colours.class_colours(names)
    squares = coarsen(grid.cells, CELLS_PER_SQUARE)
    mapped = int(squares["points"].sum())
    maps = Maps(grid)
    places = worst_places(grid, squares)

    doubted, section = DoubtedClasses(grid.frame, places), None
    if places:
        sample = SectionSample(strip_through(places[0], grid, maps.pixel))
        for points in chunks():
            doubted.add(points)
            sample.add(points)
        section = sample.draw(palette)

    return page.render(
        "classification.html",
        run=run,
        overall=overall,
        classes=classes,
        names=names,
        palette=palette,
        colours=colours,
        maps=maps,
        mapped=mapped,
        places=places,
        markers=list(enumerate(places, 1)),
        doubted=doubted.codes(),
        coordinates=_file_coordinates(places, run.to_file),
        familiarity=familiarity,
        usual_share=USUAL_SHARE,
        patch_coordinates=_file_coordinates(run.patches, run.to_file),
        section=section,
        least_sure_area=LEAST_SURE_AREA,
        least_sure_errors=errors_in_least_sure_area(squares),
        unsure_below=UNSURE_BELOW,
    )


def _file_coordinates(
    places: Sequence[Place | SuggestedPatch], to_file: Callable[[np.ndarray], np.ndarray]
) -> list[str]:
    """To about a centimetre, whether the file is in metres, feet or degrees."""
    if not places:
        return []
    metres = np.array([(place.x, place.y) for place in places])
    own = np.asarray(to_file(metres))
    per_metre = np.abs(to_file(metres + 1) - own).max()
    decimals = max(2 - round(math.log10(per_metre) - 0.3), 0) if 0 < per_metre < math.inf else 2
    return [f"{x:.{decimals}f}, {y:.{decimals}f}" for x, y in own]
