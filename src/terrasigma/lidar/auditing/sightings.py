"""What the model sees at each point, kept beside the point's delivered code."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.compiled.workers import Workers
from terrasigma.geometry.ground import GroundSurface
from terrasigma.geometry.ticks import TICKS_PER_METRE, Cloud, scrambled
from terrasigma.io.scratch import Column
from terrasigma.lidar import features, heights
from terrasigma.lidar.auditing.labels import NO_CODE, Labels
from terrasigma.lidar.blocks import BLOCK_BYTES, CELL_METRES, Block, BlockGrid, Chunk, point_column
from terrasigma.lidar.labelling import classify_blocks
from terrasigma.lidar.model import Model
from terrasigma.lidar.rowwise import Rowwise
from terrasigma.lidar.sources import Measured
from terrasigma.nets.voxel_unet import WIDTH_STEP
from terrasigma.progress import Progress, silent
from terrasigma.report.familiarity import Familiarity
from terrasigma.uncertainty import decompose_logits

# A description is a row of int8: these columns, then the model's log-probabilities.
NEAR_HEIGHT, FAR_HEIGHT, NOVELTY = range(3)
FIRST_CLASS = 16
"""Between them lie `features.PLAIN_COLUMNS`."""
FULL_SCALE = 127
STEPS_PER_NAT = 22
"""A probability of 1 is `FULL_SCALE`; the least, 0.00001, is its negative."""

_NEAR_GAIN, _FAR_GAIN = 8, 0.5
_SQUASHED = np.arange(-128, 128) / 128.5
FAR_HEIGHTS = _SQUASHED / (1 - abs(_SQUASHED)) / _FAR_GAIN
"""About the metres that each value of that column stands for."""

_SURE = 0.8
_BATCH = 8192
_LOT_BITS = 40


@dataclass(frozen=True)
class Sample(Rowwise):
    """Points drawn by a hash of their position, so that their order in the file has no say."""

    lots: NDArray[np.int64]
    codes: NDArray[np.uint16]
    folds: NDArray[np.uint8]
    heights: NDArray[np.float32]
    descriptions: NDArray[np.int8]


class Sightings(ExitStack):
    """`add` points, then `look`, then `measure`."""

    def __init__(
        self, model: Model, scratch_folder: Path | None = None, block_bytes: int = BLOCK_BYTES
    ) -> None:
        super().__init__()
        self.model, self.scratch_folder, self.block_bytes = model, scratch_folder, block_bytes
        width = -(-(FIRST_CLASS + len(model.classes)) // WIDTH_STEP) * WIDTH_STEP
        self.grid = BlockGrid(self.enter_context(point_column(scratch_folder)))
        self.codes = self.enter_context(Column(np.uint16, scratch_folder))
        self.descriptions = self.enter_context(Column((np.int8, width), scratch_folder))
        self.heights = self.enter_context(Column(np.float32, scratch_folder))
        """Above the ground on which the delivery and the model agree, or else above the model's."""
        # The likeliest class; plus the number of classes, where the model is not sure of it.
        self._guesses = self.enter_context(Column(np.uint16, scratch_folder))
        self._novelty = self.enter_context(Column(np.float32, scratch_folder))
        self.given: Sequence[Column] = [self.codes]

    def add(self, measured: Measured) -> Chunk:
        chunk = self.grid.add(measured.xyz, measured.tags, measured.usable)
        self.set_codes(chunk, measured.codes)
        return chunk

    def set_codes(self, chunk: Chunk, codes: NDArray) -> None:
        """In the order in which the chunk's points were given."""
        self.codes.write(chunk.runs, codes.astype(np.uint16)[self.grid.places(chunk)])

    def look(self, workers: Workers, progress: Progress = silent) -> None:
        look = partial(self._look, workers=workers)
        classify_blocks(self.grid, look, workers, progress, self.block_bytes)

    def count_codes(self, chunks: Iterable[Chunk]) -> NDArray[np.int64]:
        """Without copies, as is `familiarity`."""
        counts = np.zeros(NO_CODE + 1, np.int64)
        for chunk in chunks:
            counts += np.bincount(self.codes.read(chunk.originals), minlength=NO_CODE + 1)
        return counts[:NO_CODE]

    def familiarity(self, chunks: Iterable[Chunk]) -> Familiarity:
        familiarity = Familiarity()
        for chunk in chunks:
            familiarity.add(self._novelty.read(chunk.originals))
        return familiarity

    def measure(
        self, labels: Labels, rates: NDArray[np.float64], workers: Workers
    ) -> tuple[NDArray[np.int64], list[Sample]]:
        """Find heights. Count each code's points by the class that the model is sure of, and draw
        each label's at its rate."""
        is_ground = np.append(np.isin(labels.names, heights.GROUND_CLASSES), False)[labels.of_code]
        limits = np.zeros(len(labels.classes) + 1, np.int64)
        limits[: len(rates)] = rates * (1 << _LOT_BITS)
        counts, samples = np.zeros((NO_CODE + 1, len(self.model.classes)), np.int64), []
        for found, drawn in self.grid.map(
            lambda block: self._measure(block, is_ground, limits[labels.of_code]),
            heights.HALO_METRES,
            workers,
            self.block_bytes,
        ):
            counts += found
            samples += drawn
        return counts, samples

    def _look(self, block: Block, workers: Workers) -> None:
        predict = self.model.learner.predictor(block, workers)

        def describe(cloud: Cloud, out: NDArray, guesses: NDArray, novelty: NDArray) -> None:
            scores = predict(cloud)
            found = decompose_logits(scores.logits, self.model.calibration, scores.novelty)
            novelty[:] = np.nan if scores.novelty is None else scores.novelty
            guesses[:] = found.label + len(self.model.classes) * (found.confidence < _SURE)
            logs = np.log(np.maximum(found.probabilities.T, 1e-5))
            _describe(novelty, scores.features, features.PLAIN_COLUMNS, logs, out)

        for piece in block.pieces():
            count = len(piece.cloud)
            out = self.descriptions.blank(count), self._guesses.blank(count)
            novelty = np.empty(count, np.float32)
            workers.over_batches(describe, _BATCH, piece.cloud, *out, novelty)
            self.descriptions.write(piece.runs, out[0])
            self._guesses.write(piece.runs, out[1])
            self._novelty.write(piece.runs, novelty)

    def _measure(
        self, block: Block, is_ground: NDArray[np.bool_], limits: NDArray[np.int64]
    ) -> tuple[NDArray[np.int64], list[Sample]]:
        looks_ground = np.tile(np.isin(self.model.class_names, heights.GROUND_CLASSES), 2)
        # A model that knows no ground cannot disagree.
        looks_ground |= not looks_ground.any()

        @cache
        def surface(agreed: bool) -> GroundSurface:
            made = GroundSurface(block.extent)
            for piece in block.pieces(heights.HALO_METRES):
                chosen = looks_ground.take(self._guesses.read(piece.runs))
                made.add(
                    piece.cloud,
                    chosen & is_ground.take(self.codes.read(piece.runs)) if agreed else chosen,
                )
            return made

        counts, samples = np.zeros((NO_CODE + 1, len(looks_ground)), np.int64), []
        corner = np.rint(block.corner * TICKS_PER_METRE).astype(np.int64)
        for piece in block.pieces():
            codes, guesses = self.codes.read(piece.runs), self._guesses.read(piece.runs)
            height = surface(True).heights(piece.cloud, np.ones(len(codes), bool))
            if (lost := np.isnan(height)).any():
                height[lost] = surface(False).heights(piece.cloud, lost)[lost]
            self.heights.write(piece.runs, height)
            rows, lots = _count_and_draw(piece.cloud, corner, codes, guesses, limits, counts)
            described = self.descriptions.read(piece.runs)[rows]
            add_heights(height[rows], described)
            drawn = codes[rows], folds(piece.cloud[rows]), height[rows], described
            samples.append(Sample(lots, *drawn))
        return counts[:, : len(self.model.classes)], samples


def folds(cloud: Cloud) -> NDArray[np.uint8]:
    """The colour of each point's square on a chessboard of half cells: wider than most mistakes."""
    half_cell = CELL_METRES * TICKS_PER_METRE // 2
    return ((cloud[:, 0] ^ cloud[:, 1]) & half_cell != 0).view(np.uint8)


@kernel
def add_heights(height: NDArray[np.float32], descriptions: NDArray[np.int8]) -> None:
    for i in range(len(height)):
        near, far = _NEAR_GAIN * height[i], _FAR_GAIN * height[i]
        known = not np.isnan(height[i])
        descriptions[i, NEAR_HEIGHT] = FULL_SCALE * (near / (1 + abs(near)) if known else 1)
        descriptions[i, FAR_HEIGHT] = FULL_SCALE * (far / (1 + abs(far)) if known else 0)


@kernel
def _describe(
    novelty: NDArray[np.float32],
    seen: NDArray[np.float32],
    columns: NDArray[np.int64],
    logs: NDArray[np.float32],
    out: NDArray[np.int8],
) -> None:
    out[:] = 0
    scale, steps = np.float32(FULL_SCALE), np.float32(STEPS_PER_NAT)
    for i in range(len(out)):
        out[i, NOVELTY] = scale * (0.3 if np.isnan(novelty[i]) else novelty[i] / (1 + novelty[i]))
        for k in range(len(columns)):
            out[i, NOVELTY + 1 + k] = np.int32(scale * seen[i, np.uint32(columns[k])])
        for k in range(len(logs)):
            out[i, FIRST_CLASS + k] = FULL_SCALE + np.int32(steps * logs[k, i])


@kernel
def _count_and_draw(
    cloud: Cloud,
    corner: NDArray[np.int64],
    codes: NDArray[np.uint16],
    guesses: NDArray[np.uint16],
    limits: NDArray[np.int64],
    counts: NDArray[np.int64],
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    rows, lots, n_drawn = np.empty(len(cloud), np.int64), np.empty(len(cloud), np.int64), 0
    # Heights count from a level that depends on the order of the points, but in whole cells.
    within_cell = CELL_METRES * TICKS_PER_METRE - 1
    for i in range(len(cloud)):
        counts[codes[i], guesses[i]] += 1
        x, y, z = corner[0] + cloud[i, 0], corner[1] + cloud[i, 1], cloud[i, 2] & within_cell
        lot = scrambled(x, y, z) >> (64 - _LOT_BITS) & (1 << _LOT_BITS) - 1
        rows[n_drawn], lots[n_drawn] = i, lot
        n_drawn += lot < limits[codes[i]]
    return rows[:n_drawn], lots[:n_drawn].copy()
