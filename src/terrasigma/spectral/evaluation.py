"""`spectral evaluate`: how right a prediction is, and whether its confidence says so."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.io import DatasetReader
from rasterio.windows import Window

from terrasigma import __version__
from terrasigma.errors import InputError
from terrasigma.io.cube import open_cube
from terrasigma.io.outputs import check_output, whole_file
from terrasigma.io.pixel_labels import CLASSES_TAG, MOST_CLASSES, read_labels
from terrasigma.io.rasters import BLOCK, open_raster, reading
from terrasigma.report.spectral import Overview, false_colour_bands, render_evaluation
from terrasigma.uncertainty import (
    brier_score,
    class_scores,
    confusion_matrix,
    error_auroc,
    expected_calibration_error,
    reliability,
)


@dataclass(frozen=True)
class ClassResult:
    code: int
    name: str
    pixels: int
    """In the reference."""
    iou: float
    precision: float
    recall: float


@dataclass(frozen=True)
class SpectralEvaluation:
    pixels: int
    """That have both a label and a prediction."""
    accuracy: float
    miou: float
    """Over the classes of the reference."""
    mean_confidence: float
    ece: float
    brier: float
    auroc: float
    """Of confidence, for telling right from wrong."""
    classes: tuple[ClassResult, ...]
    confusion: list[list[int]]
    """The reference in rows, in the order of `classes`."""
    report: Path | None
    notes: tuple[str, ...]


def evaluate(
    predicted: str | Path,
    reference: str | Path,
    *,
    field: str | None = None,
    report: str | Path | None = None,
    cube: str | Path | None = None,
    overwrite: bool = False,
) -> SpectralEvaluation:
    """Score an output of `predict` against labels. `cube` gives the `report` its false colour."""
    page = Path(report) if report else None
    with open_raster(predicted) as raster:
        names = _class_names(raster)
        given = read_labels(reference, raster, field, names)
        overview, inputs = Overview(*raster.shape), [*map(Path, raster.files), *given.files]
        codes, confidence, truth = _labelled(raster, given.codes, overview)
    has_data = np.isfinite(codes) & np.isfinite(confidence)
    if not has_data.any():
        raise InputError(f"no pixel that {reference} labels has a prediction in {predicted}")
    notes = []
    if n := (~has_data).sum():
        notes.append(f"{n:,} labelled pixels have no prediction, and are left out")
    if unknown := [name for code, name in given.names.items() if code not in names]:
        notes.append(f"the model lacks {', '.join(unknown)}, so those pixels count as wrong")
    codes, confidence, truth = codes[has_data], confidence[has_data], truth[has_data]
    used, is_right = np.union1d(codes, truth).astype(int), codes == truth
    if len(used) > 2 * MOST_CLASSES:
        raise InputError(f"the class band of {predicted} does not hold class codes")
    table = confusion_matrix(used.searchsorted(truth), used.searchsorted(codes), len(used))
    scores, sizes, names = class_scores(table), table.sum(axis=1), given.names | names
    rows = zip(
        used.tolist(),
        sizes.tolist(),
        np.c_[scores.iou, scores.precision, scores.recall].tolist(),
        strict=True,
    )
    result = SpectralEvaluation(
        len(truth),
        float(is_right.mean()),
        float(scores.iou[sizes > 0].mean()),
        float(confidence.mean()),
        expected_calibration_error(confidence, is_right),
        brier_score(confidence, is_right),
        error_auroc(confidence, is_right),
        tuple(
            ClassResult(code, names.get(code, str(code)), size, *own) for code, size, own in rows
        ),
        table.tolist(),
        page,
        tuple(notes),
    )
    if page:
        inputs += _add_colours(Path(cube), overview) if cube else []
        check_output(page, inputs=inputs, overwrite=overwrite)
        bins = reliability(confidence, is_right, 10)
        html = render_evaluation(Path(predicted).name, result, names, overview, bins, __version__)
        with whole_file(page) as partial:
            partial.write_text(html, encoding="utf-8")
    return result


def _class_names(raster: DatasetReader) -> dict[int, str]:
    try:
        names = json.loads(raster.tags()[CLASSES_TAG])
        if raster.count == 4:
            return {int(code): str(name) for code, name in names.items()}
    except AttributeError, KeyError, ValueError:
        pass
    raise InputError(f"{raster.name} is not an output of `spectral predict`; give that first")


def _labelled(raster: DatasetReader, truth: np.ndarray, overview: Overview) -> np.ndarray:
    """Rows of class, confidence and truth."""
    parts = []
    for top in range(0, raster.height, BLOCK):
        own = truth[top : top + BLOCK]
        with reading(raster):
            fields = raster.read(window=Window(0, top, raster.width, len(own)))
        parts.append(np.vstack([fields[:2, own > 0], np.float32(own[own > 0])]))
        overview.add(top, 0, np.concatenate([fields, np.where(own > 0, fields[:1] != own, np.nan)]))
    return np.hstack(parts)


def _add_colours(path: Path, overview: Overview) -> list[Path]:
    with open_cube(path) as cube, reading(cube.raster):
        if cube.raster.shape != overview.shape:
            raise InputError(
                f"{path} is not the size of the prediction; give the cube that it is of"
            )
        good = np.flatnonzero(cube.is_good)
        known = None if cube.wavelengths is None else cube.wavelengths[good]
        bands = (good[false_colour_bands(len(good), known)] + 1).tolist()
        for top in range(0, cube.height, BLOCK):
            window = Window(0, top, cube.width, min(BLOCK, cube.height - top))
            overview.add(top, 0, cube.raster.read(bands, window=window), first=Overview.COLOURS)
        return [*map(Path, cube.raster.files)]
