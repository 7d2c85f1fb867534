"""A model's answers on labels that it was not trained on, and the calibration they give."""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import Workers
from terrasigma.geometry.ticks import TICK
from terrasigma.lidar.blocks import Block
from terrasigma.lidar.learning.surveys import SurveySet
from terrasigma.lidar.model import HALO_METRES, Model
from terrasigma.progress import Progress, silent
from terrasigma.uncertainty import Calibration, CalibrationWarning, fit_calibration

_SAMPLE_POINTS = 300_000


@dataclass(frozen=True)
class Answers:
    """A sample of held-out points."""

    logits: NDArray[np.float32]
    allowed: NDArray[np.bool_]
    squares: NDArray[np.int64]
    survey: NDArray[np.int64]


def held_out_answers(model: Model, data: SurveySet, progress: Progress = silent) -> Answers:
    tables = [survey.allowed(model.class_names, held_out=True) for survey in data.surveys]
    sizes = [survey.n_labelled(model.class_names, held_out=True) for survey in data.surveys]
    stride = 1 + sum(sizes) // _SAMPLE_POINTS
    n_classes, total, done = len(model.classes), sum(s.grid.n_points for s in data.surveys), 0
    logits = [np.empty((model.architecture.n_members, 0, n_classes), np.float32)]
    allowed, squares, surveys = [np.empty((0, n_classes), bool)], [np.empty(0, np.int64)], []

    with Workers() as workers:
        for index, (survey, table) in enumerate(zip(data.surveys, tables, strict=True)):
            for low, high in survey.grid.plan():
                block = Block(survey.grid, low, high, HALO_METRES)
                cloud, labels = _sample(block, data, table, stride)
                if len(cloud):
                    logits.append(model.predictor(block, workers)(cloud))
                    allowed.append(table[labels])
                    squares.append(data.squares(block.corner + cloud[:, :2] * TICK))
                    surveys += [index] * len(cloud)
                done += block.count()
                progress("Calibrating", done, total)
    return Answers(
        np.concatenate(logits, axis=1),
        np.concatenate(allowed),
        np.concatenate(squares),
        np.array(surveys, np.int64),
    )


def _sample(block: Block, data: SurveySet, table: NDArray, stride: int) -> tuple[NDArray, NDArray]:
    clouds, labels, scored = [], [], table.sum(axis=1) > 0
    for piece in block.pieces():
        own = data.labels.read(piece.runs)
        chosen = np.flatnonzero(scored[own])[::stride]
        clouds.append(piece.cloud[chosen])
        labels.append(own[chosen])
    return np.concatenate(clouds), np.concatenate(labels)


def calibrate(answers: Answers, weights: NDArray | None = None) -> tuple[Calibration, list[str]]:
    """The calibration, and the reason if it could not be checked. Identity may well be best."""
    if not len(answers.allowed):
        return Calibration(), ["Left uncalibrated: the labelled area is too small to hold any out."]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", CalibrationWarning)
        fitted = fit_calibration(answers.logits, answers.allowed, weights, groups=answers.squares)
    return fitted, [
        str(warning.message) for warning in caught if warning.category is CalibrationWarning
    ]
