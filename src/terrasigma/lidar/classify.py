"""`classify`: tiles or arrays in; classes and their uncertainty out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from terrasigma.compiled.workers import Workers
from terrasigma.errors import InputError, OutputError
from terrasigma.io.folders import LAS_SUFFIXES, Paths, listed, single_file, tile_paths
from terrasigma.io.las_writer import is_copc
from terrasigma.io.locations import locate
from terrasigma.io.outputs import make_folder, scratch_beside
from terrasigma.lidar.class_sets import SetEncoder
from terrasigma.lidar.classifying.job import Job
from terrasigma.lidar.classifying.many_files import REPORT, classify_delivery
from terrasigma.lidar.classifying.one_file import OneFile
from terrasigma.lidar.classifying.result import ClassifyResult
from terrasigma.lidar.deliveries.crews import do_one, hire
from terrasigma.lidar.deliveries.folder import OutputFolder
from terrasigma.lidar.deliveries.journal import Journal
from terrasigma.lidar.deliveries.members import output_name
from terrasigma.lidar.deliveries.tile_set import TileSet, named
from terrasigma.lidar.labelling import FIELDS, Labelling
from terrasigma.lidar.model import Model, load_model, model_path
from terrasigma.lidar.patches import PATCH_SHARE, check_share
from terrasigma.lidar.schemes import N_CODES, check_codes
from terrasigma.lidar.sources import CHUNK_POINTS, from_arrays
from terrasigma.lidar.staging import parts
from terrasigma.progress import Notify, Progress, silent, unheard


@dataclass(frozen=True)
class PointLabels:
    """One value for each point, in the order given."""

    classification: NDArray[np.uint8]
    confidence: NDArray[np.float32]
    aleatoric: NDArray[np.float32]
    epistemic: NDArray[np.float32]
    novelty: NDArray[np.float32]
    """One training point in twenty is above 1. NaN if the model cannot tell."""
    sets: NDArray[np.bool_] | None
    """If asked for: (points, the model's classes), true where a class cannot be ruled out."""


def classify(
    source: Paths,
    output: str | Path,
    *,
    model: str | Path | Model | None = None,
    report: bool = False,
    sets: float | None = None,
    patches: str | Path | None = None,
    patch_share: float = PATCH_SHARE,
    units: str | None = None,
    keep_classes: Iterable[int] = (),
    vegetation_heights: Sequence[float] | None = None,
    copc: bool = False,
    separate: bool = False,
    workers: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = unheard,
) -> ClassifyResult:
    """Copy a point cloud to the file `output`, with new classes and their uncertainty; or copy
    the tiles of folders, patterns or lists to the folder `output`. Any of them may be a URL.

    `report` adds a page. Points whose class is in `keep_classes` keep it. `units` overrides the
    file's: "m", "ft", "us-ft", "deg" or a pair such as "m,us-ft". `sets` adds fields for the
    classes that cannot be ruled out at that coverage, such as 0.9. `patches` is a file to write,
    correct and train on: the `patch_share` of one file's area that is most worth labelling.

    Tiles are each other's context, unless they are `separate`. A rerun skips those that are
    finished. One that cannot be read is left out, and listed in the result's `problems`.
    `scheduler` is the address of a Dask scheduler.
    """
    sources, target = listed(source), locate(output)
    kept = np.unique(list(keep_classes)).tolist()
    check_codes(kept)
    check_share(patch_share)
    job = Job(_resolve_model(model, vegetation_heights), sets, tuple(kept), units)
    job.encoder()
    others = [] if isinstance(model, Model) else [model_path(model)]
    hired = partial(hire, scheduler, workers, memory, progress=progress, notify=notify)

    if only := single_file(sources):
        if copc and not is_copc(target):
            raise OutputError(f"{target} would be COPC, so its name must end in .copc.laz")
        page = target.with_suffix(".html") if report else None
        excerpt = locate(patches) if patches else None
        task = OneFile(job, only, target, page, excerpt, patch_share, others, overwrite)
        with hired(scratch_beside(target)) as crew:
            result = do_one(crew, task.absolute() if scheduler else task, only)
        if not target.exists():
            raise OutputError(
                f"{target} was written where only the worker sees it; share its folder"
            )
        return result

    paths = named(tile_paths(sources, outputs=target), partial(output_name, copc=copc))
    if patches:
        raise InputError("--patches takes one file; give the tile that the report finds riskiest")
    if target.suffix.lower() in LAS_SUFFIXES and not target.is_dir():
        raise OutputError(f"{target} names a file, but several tiles go to a folder; name one")
    journal, given = Journal(target.absolute(), "classify"), (locate(sources[0]), target)
    with (
        hired(scratch_beside(target / REPORT)) as crew,
        TileSet(paths, journal.outputs, crew, progress, notify, journal) as tiles,
        OutputFolder(tiles, journal) as outputs,
    ):
        make_folder(target)
        return classify_delivery(
            job,
            tiles,
            outputs,
            given,
            others,
            report=report,
            separate=separate,
            overwrite=overwrite,
        )


def classify_points(
    xyz: ArrayLike,
    return_number: ArrayLike | None = None,
    number_of_returns: ArrayLike | None = None,
    *,
    model: str | Path | Model | None = None,
    sets: float | None = None,
    vegetation_heights: Sequence[float] | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> PointLabels:
    """Classify points given as an (n, 3) array in metres. Returns help, if you have them."""
    loaded = _resolve_model(model, vegetation_heights)
    encoder = None if sets is None else SetEncoder.of(loaded, sets)
    with Labelling(loaded, sets=encoder) as labelling, Workers(workers) as pool:
        chunks = list(map(labelling.add, from_arrays(xyz, return_number, number_of_returns)))
        labelling.run(pool, progress)
        labels = labelling.blank_labels(np.zeros(labelling.grid.n_points, np.uint8))
        kept = repeat(np.zeros(N_CODES, bool))
        pool.map(labelling.restore, chunks, kept, parts(labels, CHUNK_POINTS))
    members = encoder.members(labels.fields[:, len(FIELDS) :]) if encoder else None
    confidence, aleatoric, epistemic = labels.fields.T[: len(FIELDS)]
    return PointLabels(labels.codes, confidence, aleatoric, epistemic, labels.novelty, members)


def _resolve_model(model: str | Path | Model | None, heights: Sequence[float] | None) -> Model:
    loaded = model if isinstance(model, Model) else load_model(model)
    if heights is None:
        return loaded
    return loaded.with_heights("vegetation", tuple(map(float, heights)))
