"""Classify the points of a grid, and hand the results back chunk by chunk."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline, kernel
from terrasigma.compiled.workers import Workers
from terrasigma.io.scratch import Column
from terrasigma.lidar import cleanup, copies, heights
from terrasigma.lidar.blocks import BLOCK_BYTES, Block, BlockGrid, Chunk, Piece, point_column
from terrasigma.lidar.class_sets import SetEncoder
from terrasigma.lidar.features import HALO_METRES
from terrasigma.lidar.learner import Predictor, Scores
from terrasigma.lidar.model import Model
from terrasigma.lidar.rowwise import Rowwise
from terrasigma.lidar.sources import Measured
from terrasigma.progress import Progress, silent
from terrasigma.uncertainty import ClassUncertainty, decompose_logits

FIELDS = {
    "confidence": "Probability the class is right",
    "aleatoric": "Uncertainty in the data, 0 to 1",
    "epistemic": "Uncertainty in the model, 0 to 1",
}

# Points whose features and logits fit in the second-level cache.
_BATCH = 8192
# Fields are stored in these steps, and rounded further as they grow: digits beyond that are noise
# that LAZ cannot compress. Confidence is rounded as its distance from 1, which keeps its ranking.
_STEPS = 1 << 14
_SIGNIFICANT_BITS = 5
# Novelty is stored after the fields, and rounded up so that "above 1" stays exact.
_NOVELTY_STEPS, _UNKNOWN_NOVELTY = 256, 0xFFFF
# Added to the stored code of a point whose height band is unknown.
_NO_GROUND = 256


@dataclass(frozen=True)
class Labels(Rowwise):
    """Results for points in the order given. Floats are NaN where a point is not assessed."""

    codes: NDArray[np.uint8]
    fields: NDArray[np.float32]
    """A column for each of `Labelling.fields`."""
    novelty: NDArray[np.float32]
    """NaN too if the learner cannot tell."""
    rivals: NDArray[np.uint8]
    """The first code of the second likeliest class, if that was asked for."""


class Labelling(ExitStack):
    """`add` points, call `run`, then read each chunk's results."""

    given: Sequence[Column] = ()

    def __init__(
        self,
        model: Model,
        scratch_folder: Path | None = None,
        sets: SetEncoder | None = None,
        with_rivals: bool = False,
    ) -> None:
        super().__init__()
        self.model, self._encoder, self._with_rivals = model, sets, with_rivals
        self.fields = FIELDS | (sets.fields if sets else {})
        n_set_fields = len(self.fields) - len(FIELDS)
        self.grid = BlockGrid(self.enter_context(point_column(scratch_folder)))
        self._classes = self.enter_context(Column(np.uint8, scratch_folder))
        self._codes = self.enter_context(Column(np.uint16, scratch_folder))
        self._fields = self.enter_context(Column((np.uint16, len(FIELDS) + 1), scratch_folder))
        self._sets = self.enter_context(Column((np.float32, (n_set_fields,)), scratch_folder))
        self._rivals = self.enter_context(Column(np.uint8, scratch_folder))
        self._columns = [self._classes, self._fields]
        self._columns += [self._sets] * bool(sets) + [self._rivals] * with_rivals
        self._first_codes = np.array([c.codes[0] for c in model.classes], np.uint8)
        n_bands = max(len(c.codes) for c in model.classes)
        self._band_codes = np.array(
            [np.pad(c.codes, (0, n_bands - len(c.codes)), "edge") for c in model.classes]
        )
        self._tops = np.array(
            [[*c.heights, *[np.inf] * (n_bands - len(c.heights))] for c in model.classes]
        )

    def add(self, measured: Measured) -> Chunk:
        return self.grid.add(measured.xyz, measured.tags, measured.usable)

    def run(
        self, workers: Workers, progress: Progress = silent, block_bytes: int = BLOCK_BYTES
    ) -> None:
        grid = self.grid
        classify_blocks(grid, lambda b: self._classify(b, workers), workers, progress, block_bytes)
        list(grid.map(self._code, heights.HALO_METRES, workers, block_bytes))
        copies.share(grid, [self._codes, *self._columns[1:]])

    def blank_labels(self, codes: NDArray[np.uint8]) -> Labels:
        """Room for `restore` to fill, for points whose present codes these are."""
        fields = np.empty((len(codes), len(self.fields)), np.float32)
        return Labels(codes, fields, np.empty(len(codes), np.float32), np.zeros_like(codes))

    def restore(self, chunk: Chunk, kept: NDArray[np.bool_], labels: Labels) -> None:
        """Fill `labels`, in the order in which the chunk was given.

        Points that were not usable, or whose present code is true in `kept`, keep that code and
        are not assessed.
        """
        labels.fields.fill(np.nan)
        labels.novelty.fill(np.nan)
        places = self.grid.places(chunk)
        if self._with_rivals:
            labels.rivals[places] = self._rivals.read(chunk.runs)
        if self._encoder:
            free = ~kept[labels.codes[places]]
            labels.fields[places[free], len(FIELDS) :] = self._sets.read(chunk.runs)[free]
        stored = self._codes.read(chunk.runs), self._fields.read(chunk.runs)
        _restore(places, *stored, kept, labels.codes, labels.fields, labels.novelty)

    def n_without_ground(self, chunk: Chunk) -> int:
        """Points whose code depends on a height, with no ground in reach to measure it from."""
        return int(np.count_nonzero(self._codes.read(chunk.originals) >= _NO_GROUND))

    def _classify(self, block: Block, workers: Workers) -> None:
        predict = self.model.learner.predictor(block, workers)
        votes, doubtful = cleanup.Votes(len(self.model.classes)), cleanup.DOUBTFUL_BELOW * _STEPS

        def label(cloud: NDArray, voxels: NDArray, *out: NDArray) -> None:
            scores, found = self._answer(predict, cloud)
            voxels[:] = scores.voxels
            self._fill(list(out), scores, found)

        for piece in block.pieces():
            count = len(piece.cloud)
            out, voxels = (
                [column.blank(count) for column in self._columns],
                np.empty(count, np.int32),
            )
            workers.over_batches(label, _BATCH, piece.cloud, voxels, *out)
            for column, values in zip(self._columns, out, strict=True):
                column.write(piece.runs, values)
            if self.model.cleanup:
                votes.add(voxels, out[0], out[1][:, 0] < int(doubtful))
        for (rows, others), piece in zip(votes.outvoted(), block.pieces(), strict=False):
            if len(rows):
                self._clean(predict, piece, rows, others)

    def _answer(self, predict: Predictor, cloud: NDArray) -> tuple[Scores, ClassUncertainty]:
        scores = predict(cloud)
        return scores, decompose_logits(scores.logits, self.model.calibration, scores.novelty)

    def _clean(self, predict: Predictor, piece: Piece, rows: NDArray, votes: NDArray) -> None:
        """Rewrite the points whose class the votes change. Their doubt and their sets stand."""
        scores, found = self._answer(predict, piece.cloud[rows])
        weighed = cleanup.weighed(found.probabilities, votes, self.model.cleanup)
        found, before = (
            replace(found, label=weighed.argmax(1), confidence=weighed.max(1)),
            found.label,
        )
        out, changed = [column.blank(len(rows)) for column in self._columns], found.label != before
        self._fill(out, scores, found)
        for column, values in zip(self._columns, out, strict=True):
            stored = column.read(piece.runs)
            stored[rows[changed]] = values[changed]
            column.write(piece.runs, stored)

    def _fill(self, out: list[NDArray], scores: Scores, found: ClassUncertainty) -> None:
        """`out` has rows for each of `_columns`."""
        classes, fields, *optional = out
        classes[:] = found.label
        _round(found.confidence, found.aleatoric, found.epistemic, fields)
        if scores.novelty is None:
            fields[:, -1] = _UNKNOWN_NOVELTY
        else:
            fields[:, -1] = np.fmin(np.ceil(scores.novelty * _NOVELTY_STEPS), _UNKNOWN_NOVELTY - 1)
        if self._encoder:
            optional[0][:] = self._encoder.encode(found.probabilities, classes)
        if self._with_rivals:
            _second_likeliest(found.probabilities, classes, self._first_codes, optional[-1])

    def _code(self, block: Block) -> None:
        """Turn classes into codes. Without ground in reach, a class takes its highest band."""
        is_ground = np.isin(self.model.class_names, heights.GROUND_CLASSES)
        banded = np.array([bool(c.heights) for c in self.model.classes])
        for piece, own, height in heights.block_heights(block, self._classes, is_ground, banded):
            self._codes.write(piece.runs, _band(own, height, self._tops, self._band_codes))


def classify_blocks(
    grid: BlockGrid,
    operation: Callable[[Block], None],
    workers: Workers,
    progress: Progress,
    block_bytes: int,
) -> None:
    """Run a learner's operation on the focus, and on the ground that its heights will need."""

    def counted(block: Block) -> int:
        operation(block)
        return block.count()

    done, total = 0, int(grid.cells(heights.HALO_METRES)[1].sum())
    progress("Classifying", done, total)
    for count in grid.map(counted, HALO_METRES, workers, block_bytes, heights.HALO_METRES):
        done += count
        progress("Classifying", done, total)


@inline
def _in_steps(value: float, lowest: int) -> int:
    steps = np.float32(max(value * _STEPS, lowest))
    # Adding and removing a larger number drops the low bits of a float.
    shifted = steps * np.float32((1 << (24 - _SIGNIFICANT_BITS)) + 1)
    return int(np.rint(shifted - (shifted - steps)))


@kernel
def _round(
    confidence: NDArray, aleatoric: NDArray, epistemic: NDArray, out: NDArray[np.uint16]
) -> None:
    for i in range(len(out)):
        out[i, 0] = _STEPS - _in_steps(1 - confidence[i], 1)
        out[i, 1] = _in_steps(aleatoric[i], 0)
        out[i, 2] = _in_steps(epistemic[i], 0)


@kernel
def _second_likeliest(
    probabilities: NDArray, classes: NDArray[np.uint8], codes: NDArray, out: NDArray[np.uint8]
) -> None:
    for i in range(len(out)):
        best = -1.0
        for k in range(len(codes)):
            if k != classes[i] and probabilities[i, k] > best:
                best, out[i] = probabilities[i, k], codes[k]


@kernel
def _band(
    classes: NDArray[np.uint8], height: NDArray[np.float32], tops: NDArray, band_codes: NDArray
) -> NDArray[np.uint16]:
    codes = np.empty(len(classes), np.uint16)
    for i in range(len(classes)):
        band = 0
        for k in range(tops.shape[1] - 1):
            band += not height[i] < tops[classes[i], k]
        is_unknown = np.isnan(height[i]) & (tops[classes[i], 0] < np.inf)
        codes[i] = band_codes[classes[i], band] + _NO_GROUND * is_unknown
    return codes


@kernel
def _restore(
    places: NDArray[np.int32],
    stored_codes: NDArray[np.uint16],
    stored_fields: NDArray[np.uint16],
    kept: NDArray[np.bool_],
    codes: NDArray[np.uint8],
    fields: NDArray[np.float32],
    novelty: NDArray[np.float32],
) -> None:
    for i in range(len(places)):
        place = np.uint32(places[i])
        if not kept[codes[place]]:
            codes[place] = stored_codes[i] % _NO_GROUND
            for k in range(3):
                fields[place, k] = stored_fields[i, k] * np.float32(1 / _STEPS)
            if stored_fields[i, 3] != _UNKNOWN_NOVELTY:
                novelty[place] = stored_fields[i, 3] * np.float32(1 / _NOVELTY_STEPS)
