"""`roofs complete`: fill the holes in roofs, and say how far off each new point may be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import ArrayLike

from terrasigma.compiled.workers import Workers, ahead
from terrasigma.errors import InputError
from terrasigma.io.folders import LAS_SUFFIXES, Paths, single_file
from terrasigma.io.foreign import SUFFIXES, TEXT_SUFFIXES
from terrasigma.io.outputs import make_folder, whole_folder
from terrasigma.lidar.deliveries.members import output_name
from terrasigma.lidar.deliveries.tile_set import named
from terrasigma.lidar.instances.kernels.opinions import BUILDING
from terrasigma.lidar.schemes import Scheme
from terrasigma.progress import Progress, silent
from terrasigma.report.delivery_facts import Problem
from terrasigma.roofs import files, mended_tiles
from terrasigma.roofs.buildings import SHAPELESS, Building, checked
from terrasigma.roofs.completion_model import KIND, NOTHING, CompletionModel, Filling
from terrasigma.roofs.model_files import model_files
from terrasigma.roofs.sources import Reader

_ASPRS_BUILDING = 6


@dataclass(frozen=True)
class MendedRoof:
    id: str
    measured: int
    added: int
    median_sigma: float


@dataclass(frozen=True)
class RoofCompletion:
    roofs: tuple[MendedRoof, ...]
    added: int
    outputs: tuple[Path, ...]
    report: Path | None
    model: str
    model_sha256: str
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]


def complete_points(xyz: ArrayLike, model: str | Path | CompletionModel | None = None) -> Filling:
    """The points that one roof, (n, 3) in metres, seems to lack: their `xyz` and `sigma`."""
    roof = Building("1", checked("1", xyz))
    if not roof.has_shape:
        raise InputError(f"the roof has {SHAPELESS}; give more of it")
    return _filled(roof, _loaded(model), may_grow=True)


def complete(
    source: Paths,
    output: str | Path,
    *,
    one_per_file: bool = False,
    footprints: str | Path | None = None,
    id_field: str | None = None,
    model: str | Path | CompletionModel | None = None,
    report: bool = False,
    scheme: str | Path | Scheme = "asprs",
    classes: str = "auto",
    units: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> RoofCompletion:
    """Copy each file with its measured points as they are, and new ones after them.

    One file goes to the file `output`; several keep their names, in the folder `output`. None
    appears until all are written.
    """
    reader = Reader(one_per_file, footprints, id_field, scheme, classes, units, workers, progress)
    loaded, target = _loaded(model), Path(output)
    if not (paths := reader.paths(source)):
        raise InputError("complete copies files; give an array to complete_points")
    names = named(paths, output_name)
    if single_file(source) and target.suffix.lower() in LAS_SUFFIXES:
        outputs, page = dict.fromkeys(names, target), target.with_suffix(".html")
    elif target.suffix.lower() in (*LAS_SUFFIXES, *SUFFIXES, *TEXT_SUFFIXES):
        raise InputError(
            f"{target} cannot be written: one file goes to a .las or .laz, more to a folder"
        )
    else:
        make_folder(target)
        outputs, page = {name: target / name for name in names}, target / "report.html"
    wanted = [*outputs.values(), *[page] * report]
    with (
        reader.town(paths, wanted, overwrite, model_files(model, KIND)) as town,
        Workers(workers) as threads,
        whole_folder(page.parent, last=page.name) as draft,
    ):
        mended_tiles.check_fields(town)
        fillings = list[Filling]()
        for filling in ahead(
            lambda own: _filled(own, loaded, may_grow=not footprints), town.buildings, threads.count
        ):
            fillings.append(filling)
            progress("Completing roofs", len(fillings), len(town.buildings))
        place = mended_tiles.homes_in_files if one_per_file else mended_tiles.homes_in_tiles
        homes = place(town, fillings, reader.kinds)
        code = int((reader.kinds == BUILDING).argmax()) or _ASPRS_BUILDING
        drafts = {name: draft / path.name for name, path in outputs.items()}
        notes = mended_tiles.write(town, fillings, homes, drafts, code, threads.count)
        fillings = [filling[own >= 0] for filling, own in zip(fillings, homes, strict=True)]
        result = RoofCompletion(
            _summaries(town.buildings, fillings),
            sum(len(filling.xyz) for filling in fillings),
            tuple(outputs[member.name] for member in town.members),
            page if report else None,
            loaded.name,
            loaded.sha256,
            (*town.notes, *notes),
            town.problems,
        )
        if report:
            files.write_completion_page(draft / page.name, result, fillings, town)
    return result


def _loaded(model: str | Path | CompletionModel | None) -> CompletionModel:
    return model if isinstance(model, CompletionModel) else CompletionModel.load(model)


def _filled(building: Building, model: CompletionModel, may_grow: bool) -> Filling:
    if not building.has_shape:
        return NOTHING
    if may_grow and building.outline is not None:
        # A large hole looks like a courtyard, until the returns in it are counted.
        rings = shapely.get_exterior_ring(shapely.get_parts(building.outline))
        building = replace(
            building, outline=shapely.union_all(shapely.make_valid(shapely.polygons(rings)))
        )
    return model.fill(building, may_grow=may_grow)


def _summaries(
    buildings: Sequence[Building], fillings: Sequence[Filling]
) -> tuple[MendedRoof, ...]:
    return tuple(
        MendedRoof(
            b.id, len(b.xyz), len(f.xyz), float(np.median(f.sigma)) if len(f.xyz) else np.nan
        )
        for b, f in zip(buildings, fillings, strict=True)
    )
