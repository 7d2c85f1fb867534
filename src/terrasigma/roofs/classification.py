"""`roofs classify`: each building's type, with a calibrated confidence and its measures."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path

import shapely

from terrasigma.compiled.workers import Workers
from terrasigma.io.outputs import whole_file
from terrasigma.lidar.schemes import Scheme
from terrasigma.progress import Progress, silent
from terrasigma.report.delivery_facts import Problem
from terrasigma.roofs import files
from terrasigma.roofs.buildings import Building, tokens_of
from terrasigma.roofs.faces import main_face
from terrasigma.roofs.model_files import model_files
from terrasigma.roofs.sources import Reader, Roofs
from terrasigma.roofs.typing_model import KIND, UNKNOWN, TypeModel

AT_ONCE = 1024


@dataclass(frozen=True)
class Roof:
    """With too few points to assess, its type is unknown and its figures are NaN."""

    id: str
    type: str
    confidence: float = math.nan
    """The probability that `type` is right."""
    unknown: float = math.nan
    """From 0 to 1, how likely it is to be of none of the model's types."""
    nearest_type: str = ""
    """The likeliest of those."""
    aleatoric: float = math.nan
    epistemic: float = math.nan
    slope_deg: float = math.nan
    aspect_deg: float = math.nan
    area_m2: float = math.nan
    """In plan."""
    points: int = 0
    cut_off: bool = False
    """It reaches the survey's edge, so it was judged as what may be a part."""


@dataclass(frozen=True)
class RoofClassification:
    roofs: tuple[Roof, ...]
    counts: dict[str, int]
    geopackage: Path | None
    report: Path | None
    model: str
    model_sha256: str
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]


def classify(
    source: Roofs,
    output: str | Path | None = None,
    *,
    one_per_file: bool = False,
    footprints: str | Path | None = None,
    id_field: str | None = None,
    model: str | Path | TypeModel | None = None,
    report: bool = False,
    scheme: str | Path | Scheme = "asprs",
    classes: str = "auto",
    units: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> RoofClassification:
    """Type the roofs of classified or raw tiles, of one file each, or of arrays in metres.

    `output` is a GeoPackage, with a page beside it if `report`; or else a folder for both.
    """
    reader = Reader(one_per_file, footprints, id_field, scheme, classes, units, workers, progress)
    loaded = model if isinstance(model, TypeModel) else TypeModel.load(model)
    layer, page = files.names(output, "roofs.gpkg", report)
    outputs = [path for path in (layer, page) if path]
    with (
        reader.town(source, outputs, overwrite, model_files(model, KIND)) as town,
        Workers(workers) as threads,
        ExitStack() as stack,
    ):
        roofs, outlines = list[Roof](), list[shapely.Geometry]()
        for batch in batched(town.buildings, AT_ONCE, strict=False):
            outlines += threads.map(Building.traced, batch)
            roofs += _typed(batch, outlines[len(roofs) :], loaded, threads)
            progress("Typing roofs", len(roofs), len(town.buildings))
        counts = Counter(roof.type for roof in roofs)
        result = RoofClassification(
            tuple(roofs),
            {name: counts[name] for name in loaded.names},
            layer,
            page,
            loaded.name,
            loaded.sha256,
            tuple(town.notes),
            town.problems,
        )
        if page:
            files.write_types_page(stack.enter_context(whole_file(page)), result, town)
        if layer:
            draft = stack.enter_context(whole_file(layer))
            files.write_layer(draft, "roofs", Roof, roofs, town.buildings, outlines, loaded.names)
    return result


def _typed(
    buildings: Sequence[Building],
    outlines: Sequence[shapely.Geometry],
    model: TypeModel,
    workers: Workers,
) -> list[Roof]:
    roofs = [
        Roof(
            own.id,
            UNKNOWN,
            area_m2=outline.area or math.nan,
            points=len(own.xyz),
            cut_off=own.is_cut_off,
        )
        for own, outline in zip(buildings, outlines, strict=True)
    ]
    for is_part, judge in ((False, model), (True, model.for_parts())):
        rows = [k for k, own in enumerate(buildings) if own.has_shape and own.is_cut_off == is_part]
        if not rows:
            continue
        tokens = tokens_of([buildings[row] for row in rows], workers)
        found = judge.judge(model.consult(tokens, parts=is_part, workers=workers))
        for k, row in enumerate(rows):
            face, chances = main_face(tokens, k), found.probabilities[k]
            roofs[row] = replace(
                roofs[row],
                type=model.names[found.label[k]],
                confidence=float(found.confidence[k]),
                unknown=float(chances[-1]),
                nearest_type=model.types[chances[:-1].argmax()],
                aleatoric=float(found.aleatoric[k]),
                epistemic=float(found.epistemic[k]),
                slope_deg=face.slope,
                aspect_deg=face.aspect,
            )
    return roofs
