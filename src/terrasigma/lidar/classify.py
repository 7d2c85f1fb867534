"""`classify`: a tile or arrays in; classes and their uncertainty out."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from terrasigma import __version__
from terrasigma.compiled.workers import Workers
from terrasigma.errors import OutputError
from terrasigma.io.las import Points, Tile, open_tile
from terrasigma.io.las_writer import TileWriter, check_tile_output, rewrite_tile
from terrasigma.io.outputs import check_output, whole_file, writing
from terrasigma.io.units import Units, resolve_units
from terrasigma.lidar.blocks import Chunk
from terrasigma.lidar.class_sets import SET_FIELDS, SetEncoder
from terrasigma.lidar.labelling import FIELDS, Labelling, Labels
from terrasigma.lidar.model import Model, load_model, model_path
from terrasigma.lidar.patches import PATCH_FIELD, PATCH_SHARE, PatchFinder, check_share, locate
from terrasigma.lidar.schemes import N_CODES, OVERLAP, check_codes
from terrasigma.lidar.sources import CHUNK_POINTS, Measured, from_arrays
from terrasigma.lidar.staging import StagedTile, parts
from terrasigma.progress import Progress, silent
from terrasigma.report.familiarity import Familiarity, SuggestedPatch
from terrasigma.report.points import ClassifiedPoints
from terrasigma.report.totals import ClassTotals

_PATCH_FIELD = {PATCH_FIELD: "Number of the patch to label"}


@dataclass(frozen=True)
class ClassSummary:
    code: int
    name: str
    points: int
    mean_confidence: float
    """NaN if none of the points was assessed."""


@dataclass(frozen=True)
class ClassifyResult:
    input: Path
    output: Path
    report: Path | None
    points: int
    not_assessed: int
    """Points that kept their class, and whose fields are NaN."""
    expected_errors: float
    """The sum of one minus confidence: the model's own estimate, not a measurement."""
    unfamiliar_share: float
    """Of assessed points, those whose novelty is above 1: 0.05 on data like the training data.
    NaN if the model cannot tell."""
    is_unfamiliar: bool
    """Whether that share is so high that the model's estimates deserve less trust."""
    patches: tuple[SuggestedPatch, ...]
    """What to label, best first, in the file's coordinates. Found for `report` or `patches`."""
    patches_file: Path | None
    classes: tuple[ClassSummary, ...]
    model: str
    model_sha256: str
    crs: str | None
    horizontal_units: str
    vertical_units: str
    units_assumed: bool
    notes: tuple[str, ...]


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
    source: str | Path,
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
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> ClassifyResult:
    """Copy a LAS or LAZ file to `output`, with new classes and their uncertainty.

    `report` adds a page beside it, with the suffix .html. Points whose class is in `keep_classes`
    keep it. `units` overrides the file's: "m", "ft", "us-ft", "deg" or a pair such as "m,us-ft".
    `sets` adds fields for the classes that cannot be ruled out at that coverage, such as 0.9.
    `patches` is a file to write, correct and train on: the `patch_share` of the area that is most
    worth labelling, with its surroundings as class 0.
    """
    source, output = Path(source), Path(output)
    tile, loaded = open_tile(source), _resolve_model(model, vegetation_heights)
    resolved, kept = resolve_units(tile, units), _kept_codes(tile, keep_classes)
    if (highest := max(loaded.code_names)) > tile.max_class:
        raise OutputError(
            f"{source} has point format {tile.point_format}, which cannot hold class {highest} of "
            f"model {loaded.name}; convert it to point format 6 or later"
        )
    encoder = None if sets is None else SetEncoder.of(loaded, sets)
    check_share(patch_share)
    page, excerpt = (
        output.with_suffix(".html") if report else None,
        Path(patches) if patches else None,
    )
    for path in filter(None, (output, excerpt)):
        check_tile_output(tile, path)
    inputs = [source] if isinstance(model, Model) else [source, model_path(model)]
    for path in filter(None, (output, page, excerpt)):
        check_output(path, inputs=inputs, overwrite=overwrite)
    if excerpt and excerpt.resolve() == output.resolve():
        raise OutputError(f"{excerpt} is also the output; choose another name for the patches")

    suggests = bool(page or excerpt)
    # The system's temporary folder may be small, or be memory; the output's must have room anyway.
    labelling = Labelling(loaded, output.parent, encoder, with_rivals=suggests)
    with _Run(tile, resolved, kept, labelling, output.parent) as run, Workers(workers) as pool:
        run.read(pool, progress)
        labelling.run(pool, progress)
        with ExitStack() as outputs:
            partial_page = outputs.enter_context(whole_file(page)) if page else None
            if excerpt:
                fields = labelling.fields | _PATCH_FIELD
                copy = rewrite_tile(tile, excerpt, fields, SET_FIELDS, excerpt=True)
                patch_writer = outputs.enter_context(copy)
            # Entered last, so that it is finished first: it is the likeliest to fill the disk.
            writer = outputs.enter_context(rewrite_tile(tile, output, labelling.fields, SET_FIELDS))
            finder = PatchFinder(labelling.grid, loaded, patch_share) if suggests else None
            totals, familiarity = run.write(writer, finder, pool, progress)
            suggested, notes = finder.choose() if finder else (), (*run.notes(), *writer.notes)
            if excerpt:
                run.write_patches(patch_writer, suggested, pool)
            if page and partial_page:
                html = run.page(output, notes, suggested, excerpt, units, pool)
                with writing(page):
                    partial_page.write_text(html, encoding="utf-8")

    names, overall = run.class_names(), totals.overall()
    classes = tuple(
        ClassSummary(code, names.get(code, f"class {code}"), t.points, 1 - t.error_share)
        for code, t in totals.by_code().items()
    )
    return ClassifyResult(
        source,
        output,
        page,
        tile.point_count,
        overall.points - overall.assessed,
        overall.errors,
        familiarity.unfamiliar_share,
        familiarity.is_low,
        tuple(patch.moved(resolved.to_file) for patch in suggested),
        excerpt,
        classes,
        loaded.name,
        loaded.sha256,
        resolved.crs_name,
        resolved.horizontal,
        resolved.vertical,
        resolved.assumed,
        notes,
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
        measured = from_arrays(xyz, return_number, number_of_returns)
        chunks = [labelling.grid.add(m.xyz, m.tags, m.usable) for m in measured]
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


def _kept_codes(tile: Tile, keep_classes: Iterable[int]) -> NDArray[np.bool_]:
    codes = np.unique(list(keep_classes)).tolist()
    check_codes(codes)
    kept = np.zeros(N_CODES, bool)
    kept[codes] = True
    # These formats have no overlap flag, so the class is the only record of it.
    kept[OVERLAP] |= tile.point_format < 6
    return kept


class _Run(ExitStack):
    """One tile in scratch."""

    def __init__(
        self, tile: Tile, units: Units, kept: NDArray[np.bool_], labelling: Labelling, folder: Path
    ) -> None:
        super().__init__()
        self._tile, self._units, self._kept, self._model = tile, units, kept, labelling.model
        self.labelling = self.enter_context(labelling)
        self._staged = self.enter_context(StagedTile(tile, units, folder))

    def read(self, workers: Workers, progress: Progress) -> None:
        def add(_: Points, measured: Measured) -> Chunk:
            return self.labelling.grid.add(measured.xyz, measured.tags, measured.usable)

        self._staged.read(add, workers, progress)

    def results(self, workers: Workers) -> Iterator[tuple[Points, Labels]]:
        return self._staged.results(
            lambda points: self.labelling.blank_labels(points.classification),
            lambda chunk, labels: self.labelling.restore(chunk, self._kept, labels),
            workers,
        )

    def write(
        self, writer: TileWriter, finder: PatchFinder | None, workers: Workers, progress: Progress
    ) -> tuple[ClassTotals, Familiarity]:
        totals, familiarity, done = ClassTotals(), Familiarity(), 0
        for points, labels in self.results(workers):
            writer.write(points, labels.codes, labels.fields)
            totals.add(labels.codes, labels.fields[:, 0])
            familiarity.add(labels.novelty)
            if finder:
                finder.add(self._units.to_metres(points), labels)
            done += len(points)
            progress("Writing", done, self._tile.point_count)
        return totals, familiarity

    def write_patches(
        self, writer: TileWriter, patches: Sequence[SuggestedPatch], workers: Workers
    ) -> None:
        for points, labels in self.results(workers):
            rows, numbers = locate(patches, self._units.to_metres(points))
            codes, fields = labels.codes[rows], np.column_stack([labels.fields[rows], numbers])
            codes[numbers == 0], fields[numbers == 0] = 0, np.nan
            writer.write(self._tile.points(points.records[rows]), codes, fields)

    def class_names(self) -> dict[int, str]:
        return (
            {OVERLAP: "overlap"} if self._tile.point_format < 6 else {}
        ) | self._model.code_names

    def notes(self) -> Iterator[str]:
        yield from self._tile.notes
        yield from self._units.notes
        if count := self.labelling.n_without_ground:
            yield (
                f"{count:,} points have no ground or water within 32 m, so their height band is "
                "unknown; they are given the highest"
            )

    def page(
        self,
        output: Path,
        notes: tuple[str, ...],
        patches: tuple[SuggestedPatch, ...],
        patches_file: Path | None,
        given_units: str | None,
        workers: Workers,
    ) -> str:
        from terrasigma.report.classification import RunFacts, render_classification

        def chunks() -> Iterator[ClassifiedPoints]:
            for points, labels in self.results(workers):
                fields = *labels.fields.T[: len(FIELDS)], labels.novelty
                yield ClassifiedPoints(self._units.to_metres(points), labels.codes, *fields)

        units, model = self._units, self._model
        facts = RunFacts(
            input_name=self._tile.path.name,
            output_name=output.name,
            model_name=model.name,
            model_sha256=model.sha256,
            calibrated_on=model.calibrated_on,
            crs_name=units.crs_name,
            units=f"{units.horizontal} across, {units.vertical} up",
            notes=notes,
            class_names=self.class_names(),
            bounds=self.labelling.grid.bulk_bounds(),
            to_file=units.to_file,
            version=__version__,
            patches=patches,
            patches_name=patches_file.name if patches_file else "",
            given_units=given_units or "",
        )
        return render_classification(facts, chunks)
