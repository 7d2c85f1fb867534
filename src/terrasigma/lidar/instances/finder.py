"""What `objects` does to a parcel: two passes of the block engine."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from terrasigma.compiled.workers import Workers
from terrasigma.geometry.ticks import TICKS_PER_METRE, Cloud
from terrasigma.io.scratch import Column
from terrasigma.lidar import heights
from terrasigma.lidar.blocks import BLOCK_BYTES, Block, BlockGrid, Chunk, Piece, point_column
from terrasigma.lidar.instances import fragments, slender
from terrasigma.lidar.instances.found import Objects
from terrasigma.lidar.instances.fragments import Cutter, Fragments
from terrasigma.lidar.instances.kernels.cells import BITS, MARGIN, SQUARE_BITS
from terrasigma.lidar.instances.kernels.opinions import (
    BUILDING,
    GROUND,
    N_OPINIONS,
    NONE,
    POLE,
    WIRE,
    opine,
)
from terrasigma.lidar.instances.legend import Legend, kinds_of
from terrasigma.lidar.instances.methods import METHODS
from terrasigma.lidar.instances.plans import Sheet
from terrasigma.lidar.instances.slender import Slender
from terrasigma.lidar.labelling import classify_blocks
from terrasigma.lidar.learner import Predictor
from terrasigma.lidar.model import Model
from terrasigma.lidar.sources import Measured
from terrasigma.progress import Progress, silent
from terrasigma.uncertainty import decompose_logits

_BATCH = 8192


@dataclass(frozen=True)
class Haul:
    """From one block."""

    fragments: dict[int, Fragments]
    slender: list[Slender]
    building_points: list[NDArray[np.float64]]


def assembled(hauls: Sequence[Haul]) -> Objects:
    """All of one frame's objects, kind by kind."""
    kinds = sorted({kind for haul in hauls for kind in haul.fragments})
    parts = [
        fragments.joined(kind, [haul.fragments[kind] for haul in hauls if kind in haul.fragments])
        for kind in kinds
    ]
    points = [own for haul in hauls for own in haul.slender]
    return Objects.joined([*parts, *(slender.parted(Slender.joined(points)) if points else ())])


def _spread(values: NDArray, rows: NDArray, n_rows: int, rest: ArrayLike) -> NDArray:
    """`values` at `rows`, and `rest` elsewhere."""
    places = np.full(n_rows, len(rows))
    places[rows] = np.arange(len(rows))
    return np.vstack([values, np.full(values.shape[1], rest, values.dtype)]).take(places, axis=0)


class Finder(ExitStack):
    """`add` points, then `look`, then `cut`."""

    def __init__(self, scratch_folder: Path | None = None, block_bytes: int = BLOCK_BYTES) -> None:
        super().__init__()
        self._block_bytes = block_bytes
        self.grid = BlockGrid(self.enter_context(point_column(scratch_folder)))
        self.codes = self.enter_context(Column(np.uint16, scratch_folder))
        self._kinds = self.enter_context(Column((np.uint8, 2), scratch_folder))
        self._opinions = self.enter_context(Column((np.uint16, N_OPINIONS), scratch_folder))
        self.given: Sequence[Column] = [self.codes]

    def add(self, measured: Measured) -> Chunk:
        chunk = self.grid.add(measured.xyz, measured.tags, measured.usable)
        codes = measured.codes.take(self.grid.places(chunk))
        self.codes.write(chunk.runs, codes.astype(np.uint16, copy=False))
        return chunk

    def look(
        self, model: Model | None, legend: Legend, workers: Workers, progress: Progress = silent
    ) -> None:
        """With no model, the delivered classes stand and opinions mean nothing."""
        look = partial(self._look, model, workers=workers) if model else self._take
        classify_blocks(self.grid, partial(look, legend), workers, progress, self._block_bytes)

    def cut(self, method: str, workers: Workers, for_roofs: bool = False) -> list[Haul]:
        """`for_roofs` finds only buildings, and keeps their points."""
        cut = partial(self._cut, method, for_roofs)
        return list(self.grid.map(cut, heights.HALO_METRES, workers, self._block_bytes))

    def _take(self, legend: Legend, block: Block) -> None:
        for piece in block.pieces():
            kinds = np.zeros((len(piece.cloud), 2), np.uint8)
            kinds[:, 0] = legend.chosen[self.codes.read(piece.runs).astype(np.uint8), NONE]
            self._kinds.write(piece.runs, kinds)
            self._opinions.write(piece.runs, np.zeros((len(kinds), N_OPINIONS), np.uint16))

    def _look(self, model: Model, legend: Legend, block: Block, workers: Workers) -> None:
        predictor = cache(partial(model.learner.predictor, block, workers))
        corner = np.rint(block.corner * TICKS_PER_METRE).astype(np.int64)
        tables = kinds_of(model.class_names, dict(model.part_of)), legend.chosen, legend.possible
        # Delivered ground is in no object whatever the model thinks, so it is not asked.
        is_ground, columns = (legend.chosen == GROUND).all(axis=1), (self._kinds, self._opinions)

        def judge(predict: Predictor, cloud: Cloud, codes: NDArray, *out: NDArray) -> None:
            scores = predict(cloud)
            split = partial(decompose_logits, calibration=model.calibration, novelty=scores.novelty)
            found = split(scores.logits)
            members = [split(own[None]) for own in scores.logits] if scores.logits[1:].size else []
            chances = np.array([own.probabilities.T for own in members or [found]], np.float32)
            said = found.label, chances, found.aleatoric, found.epistemic
            opine(cloud, corner, codes, *said, *tables, *out)

        for piece in block.pieces():
            codes = self.codes.read(piece.runs)
            asked = np.flatnonzero(~is_ground.take(codes.astype(np.uint8)))
            out = [column.blank(len(asked)) for column in columns]
            if len(asked):
                rows = piece.cloud.take(asked, 0), codes[asked], *out
                workers.over_batches(partial(judge, predictor()), _BATCH, *rows)
            for column, values, rest in zip(columns, out, ([GROUND, NONE], [0]), strict=True):
                column.write(piece.runs, _spread(values, asked, len(codes), rest))

    def _cut(self, method: str, for_roofs: bool, block: Block) -> Haul:
        def pieces() -> chain[tuple[Piece, bool]]:
            own, halo = block.pieces(), block.pieces(heights.HALO_METRES, beyond=0)
            return chain(((piece, True) for piece in own), ((piece, False) for piece in halo))

        sheet, kinds = Sheet(block, self.grid.zero_height), []
        for piece, _ in pieces():
            kinds.append(self._kinds.read(piece.runs))
            sheet.add_ground(piece.cloud, kinds[-1])
        for (piece, is_own), own in zip(pieces(), kinds, strict=True):
            sheet.add(piece.cloud, own, is_own)
        links = {BUILDING: METHODS[method][BUILDING]} if for_roofs else METHODS[method]
        plans = ((kind, link, sheet.plan(kind)) for kind, link in links.items())
        cutters = {
            kind: Cutter(sheet, plan, kind, link(plan))
            for kind, link, plan in plans
            if sheet.is_own(*plan.xy).any()
        }
        quality, points, roofs = sheet.quality(), [], []
        for (piece, is_own), own in zip(pieces(), kinds, strict=True):
            opinions = self._opinions.read(piece.runs)
            for cutter in cutters.values():
                cutter.add(piece.cloud, own, opinions)
            is_slender = (own == POLE) | (own == WIRE)
            if is_own and for_roofs:
                roofs.append(block.in_metres(piece.cloud[own[:, 0] == BUILDING]))
            elif is_own and len(rows := np.flatnonzero(is_slender[:, 0] | is_slender[:, 1])):
                cloud = piece.cloud[rows]
                x, y = (cloud.T[:2] >> BITS) + MARGIN >> SQUARE_BITS
                around = sheet.heights(cloud, np.ones(len(rows), bool)), quality[:, x, y].T
                points.append(Slender(block.in_metres(cloud), own[rows], opinions[rows], *around))
        return Haul({kind: cutter.finish() for kind, cutter in cutters.items()}, points, roofs)
