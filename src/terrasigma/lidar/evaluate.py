"""`evaluate`: classified tiles against their references."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma import uncertainty
from terrasigma.errors import InputError
from terrasigma.io.folders import tile_paths, tile_stem
from terrasigma.io.las import Points, Tile, open_tile
from terrasigma.io.locations import Location, local, locate
from terrasigma.lidar.class_sets import has_sets
from terrasigma.lidar.schemes import N_CODES, Scheme, load_scheme
from terrasigma.lidar.set_scores import SetScores, SetTally
from terrasigma.lidar.sources import CHUNK_POINTS
from terrasigma.progress import Progress, silent

# Confidences are counted at this many levels, which holds terrasigma's own exactly.
_LEVELS = 1 << 16
_COVERAGES = (0.5, 0.8, 0.9, 0.95, 0.99, 1.0)
_NOTABLE_SHARE = 0.05


@dataclass(frozen=True)
class ClassScore:
    """NaN stands for 0 / 0."""

    name: str
    points: int
    """In the reference."""
    iou: float
    precision: float
    recall: float


@dataclass(frozen=True)
class Confusion:
    reference: tuple[str, ...]
    predicted: tuple[str, ...]
    counts: tuple[tuple[int, ...], ...]
    """A row for each reference label, and a column for each predicted class."""


@dataclass(frozen=True)
class CalibrationScore:
    """How well `confidence` foretells that a point's class is right."""

    mean_confidence: float
    ece: float
    brier: float
    log_loss: float
    auroc: float
    reliability: tuple[dict[str, float], ...]
    risk_coverage: tuple[dict[str, float], ...]


@dataclass(frozen=True)
class Evaluation:
    points: int
    scored: int
    accuracy: float
    miou: float
    """Over the classes that the reference has."""
    classes: tuple[ClassScore, ...]
    confusion: Confusion
    calibration: CalibrationScore | None
    notes: tuple[str, ...]
    sets: SetScores | None = None
    """If the predicted file has class sets."""


def evaluate(
    predicted: str | Path,
    reference: str | Path,
    *,
    scheme: str | Path | Scheme = "asprs",
    reference_scheme: str | Path | Scheme | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score the classes of `predicted`. Both files must hold the same points in the same order.

    Two folders are scored as one, with their tiles paired by name.
    `scheme` says what the codes of both mean, unless the reference has a `reference_scheme`.
    """
    ours = load_scheme(scheme)
    theirs = ours if reference_scheme is None else load_scheme(reference_scheme)
    ours, theirs = ours.merged_into(theirs.names), theirs.merged_into(ours.names)
    tiles = _paired(locate(predicted), locate(reference))
    name_of = [ours.class_name(code) for code in range(N_CODES)]
    is_right = theirs.allowed(name_of)
    labelled = ~np.isin(np.arange(N_CODES), [*theirs.unlabelled, *theirs.synthetic])
    notes = [note for pair in tiles for tile in pair for note in tile.notes]
    own = [tile for tile, _ in tiles]
    lacking = [tile.path.name for tile in own if "confidence" not in tile.field_names]
    notes += [
        f"{name} has no confidence field, so calibration is not scored" for name in lacking[:1]
    ]

    sets = SetTally(own, is_right) if all(map(has_sets, own)) else None
    pairs, outcomes = np.zeros((N_CODES, N_CODES), np.int64), np.zeros(2 * _LEVELS + 2)
    unscaled: set[str] = set()
    done, total = 0, sum(tile.point_count for tile in own)
    for points, truth in _chunks(tiles):
        name, confidence = points.tile.path.name, None
        scored = labelled[truth.classification] & ~(truth.withheld | truth.synthetic)
        if "confidence" in points.tile.field_names and name not in unscaled:
            values = points.field("confidence")
            if values.ndim > 1 or ((values < 0) | (values > 1)).any():
                unscaled.add(name)
                notes.append(f"{name} has a confidence that is not from 0 to 1")
            else:
                # Such points kept their input class, which may well be the reference's own.
                scored &= ~np.isnan(values)
                confidence = values[scored]
        true_codes, codes = truth.classification[scored], points.classification[scored]
        pairs += uncertainty.confusion_matrix(true_codes, codes, N_CODES)
        if confidence is not None:
            levels = np.rint(confidence * np.float64(_LEVELS)).astype(np.intp)
            outcomes += np.bincount(2 * levels + is_right[true_codes, codes], None, len(outcomes))
        if sets:
            sets.add(points, scored, true_codes)
        done += len(points)
        progress("Comparing", done, total)
    if not pairs.any():
        raise InputError(
            f"{reference} has no labelled point that {predicted} assessed; check that the "
            "reference is classified and comes second, and check --scheme"
        )

    if sets and not sets.is_readable:
        notes.append(
            f"{locate(predicted).name} has set fields that hold no sets, so they are not scored"
        )
        sets = None
    notes += _note_on_unclassified(pairs, is_right, theirs)
    classes, confusion = _by_class(pairs, is_right, name_of, theirs)
    return Evaluation(
        points=total,
        scored=int(pairs.sum()),
        accuracy=float(pairs[is_right].sum() / pairs.sum()),
        miou=float(np.mean([c.iou for c in classes if c.points] or np.nan)),
        classes=classes,
        confusion=confusion,
        calibration=None if lacking or unscaled else _calibration(outcomes),
        notes=tuple(dict.fromkeys(notes)),
        sets=sets.scores(theirs.label_names()) if sets else None,
    )


def _paired(predicted: Location, reference: Location) -> list[tuple[Tile, Tile]]:
    if predicted.is_dir() != reference.is_dir() and predicted.exists() and reference.exists():
        raise InputError(f"{predicted} and {reference} must be two files or two folders")
    paths = [(predicted, reference)]
    if predicted.is_dir():
        ours, theirs = (_by_stem(folder) for folder in (predicted, reference))
        # Checked labels often cover only a few tiles, but none may go unscored unnoticed.
        if alone := [path for stem, path in theirs.items() if stem not in ours]:
            raise InputError(f"{predicted} has no tile named like {alone[0]}; classify that too")
        paths = [(ours[stem], path) for stem, path in theirs.items()]
    tiles = [(open_tile(first), open_tile(second)) for first, second in paths]
    for tile, truth in tiles:
        if tile.point_count != truth.point_count:
            raise InputError(
                f"{tile.path} has {tile.point_count:,} points and {truth.path} has "
                f"{truth.point_count:,}; both must hold the same points in the same order"
            )
    return tiles


def _by_stem(folder: Location) -> dict[str, Path]:
    """A tile is the same tile once it has been compressed, or is no longer COPC."""
    paths: dict[str, Path] = {}
    for path in local(tile_paths(folder, las_first=True)):
        if (other := paths.setdefault(tile_stem(path), path)) != path:
            raise InputError(f"{other} and {path.name} have one name; keep only one in the folder")
    return paths


def _chunks(tiles: Sequence[tuple[Tile, Tile]]) -> Iterator[tuple[Points, Points]]:
    for pair in tiles:
        done = 0
        for points, truth in zip(*(tile.chunks(CHUNK_POINTS) for tile in pair), strict=True):
            _require_same_points(points, truth, done)
            yield points, truth
            done += len(points)


def _note_on_unclassified(
    pairs: NDArray[np.int64], is_right: NDArray[np.bool_], scheme: Scheme
) -> Iterator[str]:
    """Vendors leave much in class 1, and then a good result scores as a bad one."""
    errors = (pairs * ~is_right).sum(axis=1)
    is_other = scheme.label_names()[1] == "other"
    if is_other and errors[1] > max(errors.sum() / 2, _NOTABLE_SHARE * pairs.sum()):
        yield (
            f"{errors[1] / errors.sum():.0%} of the errors are on the reference's class 1; if that "
            "means not classified, give a --reference-scheme with unlabelled = [0, 1]"
        )


def _require_same_points(points: Points, other: Points, first: int) -> None:
    a, b = points.tile, other.tile
    same_grid = (a.scales == b.scales).all() and (a.offsets == b.offsets).all()
    # A tool that saved at another scale moved each point by up to half a step.
    tolerance = 0.51 * (np.abs(a.scales) + np.abs(b.scales))
    differs = np.zeros(len(points), bool)
    for k, (ours, theirs) in enumerate(zip(points.integer_xyz.T, other.integer_xyz.T, strict=True)):
        if same_grid:
            differs |= ours != theirs
        else:
            gap = ours * a.scales[k] - theirs * b.scales[k] + (a.offsets[k] - b.offsets[k])
            differs |= np.abs(gap) > tolerance[k]
    if differs.any():
        raise InputError(
            f"{a.path} and {b.path} differ in position at point {first + differs.argmax() + 1:,}; "
            "both must hold the same points in the same order"
        )


def _by_class(
    pairs: NDArray[np.int64], is_right: NDArray[np.bool_], name_of: Sequence[str], scheme: Scheme
) -> tuple[tuple[ClassScore, ...], Confusion]:
    rows, columns = (axis.tolist() for axis in np.nonzero(pairs))
    label_of = scheme.label_names()
    reference = list(dict.fromkeys(label_of[code] for code in rows))
    predicted = list(dict.fromkeys(name_of[code] for code in sorted(columns)))
    names = list(dict.fromkeys([*reference, *predicted]))
    cells = [names.index(label_of[c]) for c in rows], [names.index(name_of[c]) for c in columns]
    counts = pairs[rows, columns]
    shown = uncertainty.confusion_matrix(*cells, len(names), counts)
    # A partial label can show that a class is wrong, but not that it is right.
    decided = ~(np.isin(rows, list(scheme.partial)) & is_right[rows, columns])
    table = uncertainty.confusion_matrix(*cells, len(names), counts * decided)
    scores = uncertainty.class_scores(table)
    exact = {label_of[code] for code in rows if code not in scheme.partial}
    classes = tuple(
        ClassScore(name, int(table[k].sum()), *map(float, values))
        for k, (name, *values) in enumerate(
            zip(names, scores.iou, scores.precision, scores.recall, strict=True)
        )
        if name in exact or (name in predicted and not scheme.partial)
    )
    predicted.sort(key=names.index)
    shown = shown[: len(reference), [names.index(name) for name in predicted]]
    return classes, Confusion(tuple(reference), tuple(predicted), tuple(map(tuple, shown.tolist())))


def _calibration(outcomes: NDArray[np.float64]) -> CalibrationScore:
    [used] = np.nonzero(outcomes)
    table, weights = (used // 2 / _LEVELS, used % 2 == 1), outcomes[used]
    bins = uncertainty.reliability(*table, weights=weights)
    curve = uncertainty.risk_coverage(*table, weights=weights)
    steps = np.unique(curve.coverage.searchsorted(np.array(_COVERAGES) - 1e-9))
    return CalibrationScore(
        mean_confidence=float(np.average(table[0], weights=weights)),
        ece=uncertainty.expected_calibration_error(*table, weights=weights),
        brier=uncertainty.brier_score(*table, weights=weights),
        log_loss=uncertainty.log_loss(*table, weights=weights),
        auroc=uncertainty.error_auroc(*table, weights=weights),
        reliability=tuple(
            {"confidence": float(confidence), "accuracy": float(accuracy), "points": int(count)}
            for confidence, accuracy, count in zip(
                bins.confidence, bins.accuracy, bins.count, strict=True
            )
            if count
        ),
        risk_coverage=tuple(
            {
                "threshold": float(curve.threshold[k]),
                "coverage": float(curve.coverage[k]),
                "risk": float(curve.risk[k]),
            }
            for k in steps
        ),
    )
