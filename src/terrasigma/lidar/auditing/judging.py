"""From the evidence on each point to the probability that its label is wrong."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.compiled.workers import Workers
from terrasigma.errors import InputError
from terrasigma.io.model_file import read_model, write_model
from terrasigma.io.scratch import Column
from terrasigma.lidar import copies
from terrasigma.lidar.auditing.columns import CROWDING, EVIDENCE_SET, bounded, tables_for
from terrasigma.lidar.auditing.delivery import Delivery
from terrasigma.lidar.auditing.evidence import Evidence
from terrasigma.lidar.auditing.folder import SUSPECT_FROM
from terrasigma.lidar.auditing.sightings import Sightings, add_heights
from terrasigma.lidar.blocks import Block, Chunk
from terrasigma.lidar.rowwise import Rowwise
from terrasigma.nets.compiled_ops import Perceptron

JUDGE_PATH = Path(__file__).parents[1] / "data" / "judge.tsm"

_KIND = "label-judge"
_BATCH = 4096
# A score is the log-odds in these steps. Digits beyond them are noise that LAZ cannot compress.
_LOWEST, _STEP, _NOT_ASSESSED = -9.0, 1 / 15, 255
_ERRORS = 1 / (1 + np.exp(-_LOWEST - _STEP * np.arange(256)))
_ERRORS = _ERRORS.astype(np.float16).astype(np.float32)
_ERRORS[_NOT_ASSESSED] = np.nan
_FIRST_SUSPECT = int(np.searchsorted(_ERRORS, SUSPECT_FROM))
_SCORE, _SUGGESTED, _LOOKS, _CROWDING = range(4)


def load_judge(path: Path = JUDGE_PATH) -> Perceptron:
    file = read_model(path, _KIND)
    if file.description["evidence"] != EVIDENCE_SET:
        raise InputError(f"{path} does not belong to this release; install terrasigma again")
    return Perceptron(file.arrays)  # type: ignore[arg-type]


def save_judge(judge: Perceptron, path: Path = JUDGE_PATH) -> None:
    write_model(path, _KIND, {"evidence": EVIDENCE_SET}, judge.weights)


@dataclass(frozen=True)
class Judged(Rowwise):
    """Points in the order given."""

    codes: NDArray[np.uint8]
    fields: NDArray[np.float32]
    """`label_error` and the suggested code. NaN where a point is not assessed."""
    looks: NDArray[np.uint8]
    """The model's class that is suggested. Like `crowding`, it is set for suspects alone."""
    crowding: NDArray[np.float32]
    """Near 1 within a wrong object or patch; near 0 for one wrong point among right ones."""

    @classmethod
    def blank(cls, codes: NDArray[np.uint8]) -> Judged:
        n = len(codes)
        return cls(codes, np.empty((n, 2), np.float32), np.empty_like(codes), np.empty(n, "f4"))

    def totals(self) -> NDArray[np.float64]:
        """For each code: its points, those assessed, and the sum of their `label_error`."""
        return _totals(self.codes, self.fields)


class Judgement:
    """On the points of one `Sightings`, which must have been measured."""

    def __init__(self, sightings: Sightings, delivery: Delivery, judge: Perceptron) -> None:
        self._sightings, self._delivery, self._judge = sightings, delivery, judge
        self._tables = tables_for(delivery)
        self._results = sightings.enter_context(Column((np.uint8, 4), sightings.scratch_folder))

    def run(self, workers: Workers) -> None:
        grid, block_bytes = self._sightings.grid, self._sightings.block_bytes
        list(grid.map(lambda block: self._run(block, workers), 0, workers, block_bytes))
        copies.share(grid, [self._results], self._sightings.codes, _NOT_ASSESSED)

    def restore(self, chunk: Chunk, judged: Judged) -> None:
        judged.fields.fill(np.nan)
        stored = self._sightings.grid.places(chunk), self._results.read(chunk.runs)
        _restore(*stored, judged.codes, judged.fields, judged.looks, judged.crowding)

    def _run(self, block: Block, workers: Workers) -> None:
        sightings, delivery = self._sightings, self._delivery
        evidence = Evidence(block, sightings, delivery, self._tables)

        def judge(
            cloud: NDArray, codes: NDArray, descriptions: NDArray, heights: NDArray, out: NDArray
        ) -> None:
            add_heights(heights, descriptions)
            facts, rivals, breaches = evidence.on(cloud, codes, descriptions)
            logits = bounded(self._judge(facts)[:, 0], facts, breaches)
            _pack(logits, rivals, facts[:, CROWDING], out)

        for piece in block.pieces():
            stored = sightings.codes, sightings.descriptions, sightings.heights
            codes, descriptions, heights = (column.read(piece.runs) for column in stored)
            out = self._results.blank(len(codes))
            workers.over_batches(judge, _BATCH, piece.cloud, codes, descriptions, heights, out)
            rows = np.flatnonzero(
                out[:, _SCORE] - np.uint8(_FIRST_SUSPECT) < _NOT_ASSESSED - _FIRST_SUSPECT
            )
            labels = delivery.conventions.right_labels[out[rows, _LOOKS]]
            for label in np.unique(labels):
                own = rows[labels == label]
                out[own, _SUGGESTED] = delivery.suggested[label].codes_at(heights[own])
            self._results.write(piece.runs, out)


@kernel
def _pack(
    logits: NDArray[np.float32],
    rivals: NDArray[np.int16],
    crowding: NDArray,
    out: NDArray[np.uint8],
) -> None:
    for i in range(len(out)):
        score = min(max(np.rint((logits[i] - _LOWEST) / _STEP), 0), _NOT_ASSESSED - 1)
        out[i, _SCORE] = score if rivals[i] >= 0 else _NOT_ASSESSED
        out[i, _LOOKS], out[i, _CROWDING] = rivals[i], 255 * crowding[i]


@kernel
def _totals(codes: NDArray[np.uint8], fields: NDArray[np.float32]) -> NDArray[np.float64]:
    totals = np.zeros((3, 256))
    for i in range(len(codes)):
        totals[0, codes[i]] += 1
        if not np.isnan(fields[i, 0]):
            totals[1, codes[i]] += 1
            totals[2, codes[i]] += fields[i, 0]
    return totals


@kernel
def _restore(
    places: NDArray[np.int32],
    stored: NDArray[np.uint8],
    codes: NDArray[np.uint8],
    fields: NDArray[np.float32],
    looks: NDArray[np.uint8],
    crowding: NDArray[np.float32],
) -> None:
    for i in range(len(places)):
        place, score = np.uint32(places[i]), stored[i, _SCORE]
        if score != _NOT_ASSESSED:
            fields[place, 0], fields[place, 1] = _ERRORS[score], codes[place]
            if score >= _FIRST_SUSPECT:
                fields[place, 1], looks[place] = stored[i, _SUGGESTED], stored[i, _LOOKS]
                crowding[place] = stored[i, _CROWDING] / 255
