"""`road evaluate`: depths and their intervals, against lidar."""

import math
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io import photos
from terrasigma.io.rasters import band_names, open_raster, reading
from terrasigma.progress import Progress, silent
from terrasigma.road import classes, files
from terrasigma.uncertainty.regression import COVERAGE, interval_score

FARTHEST = 80.0
_FEWEST_OF_A_CLASS = 20


@dataclass(frozen=True)
class DepthScores:
    name: str
    returns: int
    abs_rel: float
    """The mean of |error| over true depth."""
    rmse: float
    delta1: float
    """The share within a factor of 1.25."""
    scale_error: float
    """The median of depth over true depth, less 1."""
    oracle_abs_rel: float
    """With that error taken out."""
    coverage: float
    width: float
    """Of the interval, over its depth."""
    interval_score: float
    """In metres."""


@dataclass(frozen=True)
class RoadEvaluation:
    abs_rel: float
    coverage: float
    mean: DepthScores
    """Each photo counts once, however many returns it has."""
    photos: tuple[DepthScores, ...]
    classes: tuple[DepthScores, ...]
    notes: tuple[str, ...]


def score_depths(name: str, truth: NDArray, bands: NDArray) -> DepthScores:
    """`bands` are depth, lower and upper at each return."""
    depth, lower, upper = bands = bands.astype(float)
    ratios = depth / truth
    scale = float(np.median(ratios))
    return DepthScores(
        name,
        len(truth),
        abs_rel=float(abs(ratios - 1).mean()),
        rmse=math.sqrt(((depth - truth) ** 2).mean()),
        delta1=float((abs(np.log(ratios)) < math.log(1.25)).mean()),
        scale_error=scale - 1,
        oracle_abs_rel=float(abs(ratios / scale - 1).mean()),
        coverage=float(((lower <= truth) & (truth <= upper)).mean()),
        width=float(((upper - lower) / depth).mean()),
        interval_score=float(interval_score(truth, lower, upper, COVERAGE).mean()),
    )


def mean_scores(name: str, scores: list[DepthScores]) -> DepthScores:
    means = (
        float(np.mean([getattr(own, field.name) for own in scores]))
        for field in fields(DepthScores)[2:]
    )
    return DepthScores(name, sum(own.returns for own in scores), *means)


def evaluate(
    predicted: str | Path,
    reference: str | Path,
    *,
    farthest: float = FARTHEST,
    depth_scale: float | None = None,
    progress: Progress = silent,
) -> RoadEvaluation:
    """`predicted` is a folder that `road` wrote, or its `depth.tif`. `reference` is lidar depth at
    the photo's size, or a folder of such maps named as the photos are."""
    if not farthest > 0 or (depth_scale is not None and not 0 < depth_scale < math.inf):
        raise InputError("--max-depth and --depth-scale must be above 0")
    pairs, notes = _pairs(Path(predicted), Path(reference))
    scores, n_missed = [], 0
    by_class: dict[int, list[DepthScores]] = {}
    for count, (name, (ours, theirs)) in enumerate(pairs.items(), 1):
        truth, bands, labels = _at_returns(ours, theirs, farthest, depth_scale)
        is_known = np.isfinite(bands).all(axis=0)
        n_missed += int((~is_known).sum())
        if is_known.any():
            scores.append(score_depths(name, truth[is_known], bands[:, is_known]))
        else:
            notes.append(f"{theirs} has no return within {farthest:g} m to score")
        for kind, kind_name in enumerate(classes.NAMES):
            if (own := is_known & (labels == kind)).sum() >= _FEWEST_OF_A_CLASS:
                by_class.setdefault(kind, []).append(
                    score_depths(kind_name, truth[own], bands[:, own])
                )
        progress("Scoring", count, len(pairs))
    if not scores:
        raise InputError(f"{notes[-1]}; check --depth-scale")
    mean = mean_scores("mean", scores)
    notes += [f"{n_missed:,} returns fall where there is no depth, and are not scored"] * bool(
        n_missed
    )
    if not 0.4 < mean.scale_error + 1 < 2.5:
        notes.append(
            f"the depths are {mean.scale_error + 1:.2g} times the reference's; check --depth-scale"
        )
    kinds = tuple(mean_scores(classes.NAMES[kind], by_class[kind]) for kind in sorted(by_class))
    return RoadEvaluation(mean.abs_rel, mean.coverage, mean, tuple(scores), kinds, tuple(notes))


def _pairs(predicted: Path, reference: Path) -> tuple[dict[str, tuple[Path, Path]], list[str]]:
    for path in (predicted, reference):
        if not path.exists():
            raise InputError(f"{path} does not exist")
    ours = [predicted]
    if predicted.is_dir():
        ours = [*predicted.glob(files.DEPTH), *sorted(predicted.glob(f"*/{files.DEPTH}"))]
        if len(ours) > 1 and ours[0].parent == predicted:
            raise InputError(
                f"{predicted} holds more than one run: {files.DEPTH}, and {ours[1]}; "
                f"give one {files.DEPTH}, or remove the older run"
            )
    if not ours:
        raise InputError(f"{predicted} holds no {files.DEPTH}; give a folder that `road` wrote")
    if len(ours) > 1 and not reference.is_dir():
        raise InputError(
            f"{reference} is one map for {len(ours)} photos; "
            "give a folder of maps named as they are"
        )
    pairs, lacking = {}, []
    for path in ours:
        name, theirs = path.absolute().parent.name, None if reference.is_dir() else reference
        names = [name, f"{name}/depth", *["depth"] * (len(ours) == 1)]
        if theirs := theirs or photos.companion(reference, names, photos.DEPTH_SUFFIXES):
            if theirs.samefile(path):
                raise InputError(f"{path} would be its own reference; give lidar depth second")
            pairs[name] = path, theirs
        else:
            lacking.append(name)
    if not pairs and len(ours) == 1:
        raise InputError(f"{predicted} is of one photo; give its map itself, not {reference}")
    if not pairs:
        raise InputError(f"{reference} holds no map named as a photo is, such as {lacking[0]}.png")
    return pairs, [
        f"{len(lacking):,} without a reference are left out, such as {lacking[0]}"
    ] if lacking else []


def _at_returns(
    ours: Path, theirs: Path, farthest: float, steps: float | None
) -> tuple[NDArray, NDArray, NDArray]:
    """What is masked as sky is scored too."""
    with open_raster(ours) as raster, reading(raster):
        if band_names(raster) != files.BANDS:
            raise InputError(
                f"{ours} lacks the bands {', '.join(files.BANDS)}; give an output of `road` first"
            )
        photos.check_size(ours, raster.width * raster.height)
        bands = raster.read()
    truth = photos.read_depth(theirs, steps)
    if truth.shape != bands.shape[1:]:
        sizes = (f"{shape[-1]} × {shape[-2]}" for shape in (truth.shape, bands.shape))
        raise InputError(f"{theirs} is {next(sizes)}, but {ours} is {next(sizes)}")
    rows, columns = np.nonzero(truth <= farthest)
    labels = np.full(len(rows), -1)
    if (path := ours.with_name(files.CLASSES)).is_file():
        picture = photos.read_labels(path)
        labels = picture[
            rows * len(picture) // len(truth), columns * picture.shape[1] // truth.shape[1]
        ]
    return truth[rows, columns].astype(float), bands[:, rows, columns], labels
