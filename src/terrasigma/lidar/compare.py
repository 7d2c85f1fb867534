"""`compare`: several models on the same labelled tiles, by accuracy, uncertainty and cost."""

import math
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from terrasigma.errors import InputError
from terrasigma.io.folders import Paths, listed, tile_paths
from terrasigma.io.las import open_tile
from terrasigma.io.locations import local
from terrasigma.io.units import resolve_units
from terrasigma.lidar.classify import classify, classify_points
from terrasigma.lidar.evaluate import Evaluation, evaluate
from terrasigma.lidar.model import Model, load_model, model_path
from terrasigma.lidar.schemes import PointClass, Scheme, load_scheme
from terrasigma.lidar.sources import CHUNK_POINTS, from_tile
from terrasigma.progress import Progress, silent

_TIMED_STAGE = "Classifying"


@dataclass(frozen=True)
class TileScore:
    reference: Path
    evaluation: Evaluation
    aleatoric: float
    epistemic: float
    """Both are means over the assessed points, labelled or not."""
    assessed: int
    seconds: float


@dataclass(frozen=True)
class ModelScore:
    """Accuracy and uncertainty are means over the references. NaN and None stand for unknown."""

    model: str
    sha256: str
    learner: str
    sources: tuple[str, ...]
    training_points: int | None
    accuracy: float
    miou: float
    iou: dict[str, float]
    """By class, over the references that have it."""
    ece: float
    log_loss: float
    auroc: float
    aleatoric: float
    epistemic: float
    points_per_second: float
    """Features, learner and uncertainty; not compiling, reading or writing."""
    file_bytes: int
    training_seconds: float
    tiles: tuple[TileScore, ...]


@dataclass(frozen=True)
class Comparison:
    references: tuple[Path, ...]
    models: tuple[ModelScore, ...]
    notes: tuple[str, ...]


def compare(
    references: Paths,
    models: Paths,
    *,
    scheme: str | Path | Scheme = "asprs",
    units: str | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Classify labelled LAS or LAZ files, or folders of them, with each model, and score it.

    A model is "builtin" or a file. `scheme` says what the references' codes mean; a model names
    its own classes, and the two are matched by name.
    """
    paths, meanings = local(tile_paths(references, las_first=True)), load_scheme(scheme)
    loaded = {str(source): load_model(str(source)) for source in listed(models)}
    if not paths or not loaded:
        raise InputError("a comparison needs at least one reference and one model")
    # A reference that cannot be used is refused before any model has run.
    notes = [note for path in paths for note in _check_reference(path, meanings, units)]
    scores = []
    for name, model in loaded.items():
        tiles = tuple(_score_tiles(name, model, paths, meanings, units, progress))
        scores.append(_summary(name, model, tiles))
        notes += _cautions(scores[-1], model, meanings)
    return Comparison(tuple(paths), tuple(scores), tuple(dict.fromkeys(notes)))


def _check_reference(path: Path, scheme: Scheme, units: str | None) -> list[str]:
    """Returns the notes on it."""
    tile = open_tile(path)
    resolved, no_label = resolve_units(tile, units), [*scheme.unlabelled, *scheme.synthetic]
    if all(np.isin(part.codes[part.usable], no_label).all() for part in from_tile(tile, resolved)):
        raise InputError(f"{path} has no labelled points to score against; check it, and --scheme")
    notes = [*tile.notes, *resolved.notes]
    if "confidence" in tile.field_names:
        notes.append(f"{path.name} has a confidence field, but its classes are taken as the truth")
    return notes


def _cautions(score: ModelScore, model: Model, scheme: Scheme) -> Iterator[str]:
    name, paths = score.model, [tile.reference for tile in score.tiles]
    for use, sources in (("trained", model.sources), ("calibrated", model.calibration_sources)):
        # A tile is the same tile once it has been compressed.
        stems = {Path(source).stem for source in sources}
        if seen := [path.name for path in paths if path.stem in stems]:
            yield f"{name} was {use} on {', '.join(seen)}, so its scores there flatter it"
    if lacking := sorted(score.iou.keys() - _own_scheme(model).merged_into(scheme.names).names):
        yield f"{name} has no class named {' or '.join(lacking)}, so such points count as errors"


def _own_scheme(model: Model) -> Scheme:
    """Its classes, renumbered: only names are compared, and small codes fit any point format."""
    classes = tuple(PointClass(name, (k,)) for k, name in enumerate(model.class_names))
    return Scheme(classes, {}, frozenset(), frozenset(), 0, model.part_of)


class _Stopwatch:
    """A `Progress` that times one stage, and reports each under the model's name."""

    def __init__(self, name: str, progress: Progress) -> None:
        self._name, self._progress = name, progress
        self._began, self.seconds = 0.0, 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        if stage == _TIMED_STAGE:
            self._began = self._began or time.perf_counter()
            self.seconds = time.perf_counter() - self._began
        self._progress(f"{stage}: {self._name}", done, total)


def _score_tiles(
    name: str,
    model: Model,
    paths: Sequence[Path],
    scheme: Scheme,
    units: str | None,
    progress: Progress,
) -> Iterator[TileScore]:
    own = _own_scheme(model)
    model = replace(model, classes=own.classes)
    # Kernels are compiled on first use, which must not be timed.
    classify_points(np.random.default_rng(0).uniform(0, 10, (500, 3)), model=model)
    for path in paths:
        with tempfile.TemporaryDirectory(prefix="terrasigma-") as folder:
            output, clock = Path(folder) / "classified.las", _Stopwatch(name, progress)
            result = classify(path, output, model=model, units=units, progress=clock)
            evaluation = evaluate(output, path, scheme=own, reference_scheme=scheme, progress=clock)
            assessed = result.points - result.not_assessed
            aleatoric, epistemic = _total_uncertainty(output) / assessed
        yield TileScore(
            path, evaluation, float(aleatoric), float(epistemic), assessed, clock.seconds
        )


def _total_uncertainty(path: Path) -> np.ndarray:
    totals = np.zeros(2)
    for points in open_tile(path).chunks(CHUNK_POINTS):
        totals += np.nansum([points.field("aleatoric"), points.field("epistemic")], 1, float)
    return totals


def _summary(name: str, model: Model, tiles: tuple[TileScore, ...]) -> ModelScore:
    scores = [tile.evaluation for tile in tiles]
    calibrations = [score.calibration for score in scores if score.calibration]
    classes = [c for score in scores for c in score.classes if c.points]
    return ModelScore(
        model=name,
        sha256=model.sha256,
        learner=model.learner.kind,
        sources=model.sources,
        training_points=model.cost.points if model.cost else None,
        accuracy=_mean(score.accuracy for score in scores),
        miou=_mean(score.miou for score in scores),
        iou={c.name: _mean(same.iou for same in classes if same.name == c.name) for c in classes},
        ece=_mean(c.ece for c in calibrations),
        log_loss=_mean(c.log_loss for c in calibrations),
        auroc=_mean(c.auroc for c in calibrations),
        aleatoric=_mean(tile.aleatoric for tile in tiles),
        epistemic=_mean(tile.epistemic for tile in tiles),
        points_per_second=sum(t.assessed for t in tiles) / sum(t.seconds for t in tiles),
        file_bytes=model_path(name).stat().st_size,
        training_seconds=model.cost.seconds if model.cost else math.nan,
        tiles=tiles,
    )


def _mean(values: Iterable[float]) -> float:
    return float(np.mean([value for value in values if not math.isnan(value)] or math.nan))
