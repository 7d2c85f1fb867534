"""A model's answers on labels that it was not trained on, and the calibration they give."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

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

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.logits for part in parts], axis=1),
            np.concatenate([part.allowed for part in parts]),
            np.concatenate([part.squares for part in parts]),
        )


def held_out_answers(model: Model, data: SurveySet, progress: Progress = silent) -> Answers:
    names, n_members = model.class_names, model.architecture.n_members
    stride = 1 + sum(s.n_labelled(names, held_out=True) for s in data.surveys) // _SAMPLE_POINTS
    total, done = sum(survey.grid.n_points for survey in data.surveys), 0
    no_logits = np.empty((n_members, 0, len(names)), np.float32)
    parts = [Answers(no_logits, np.empty((0, len(names)), bool), np.empty(0, np.int64))]
    with Workers() as workers:
        for survey in data.surveys:
            table = survey.allowed(names, held_out=True)
            for low, high in survey.grid.plan():
                block = Block(survey.grid, low, high, HALO_METRES)
                cloud, labels = _sample(block, data, table, stride)
                if len(cloud):
                    logits = model.predictor(block, workers)(cloud)
                    squares = data.squares(block.corner + cloud[:, :2] * TICK)
                    parts.append(Answers(logits, table[labels], squares))
                done += block.count()
                progress("Calibrating", done, total)
    return Answers.joined(parts)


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
    # The exact category leaves out `NoGainWarning`: a check that ran and found nothing to fix.
    return fitted, [
        str(warning.message) for warning in caught if warning.category is CalibrationWarning
    ]
