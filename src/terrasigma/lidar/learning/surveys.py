"""Labelled points in the block engine, with some blocks held out for calibration."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import SERIAL
from terrasigma.geometry.ticks import TICK
from terrasigma.io.scratch import Column
from terrasigma.io.units import Lattice
from terrasigma.lidar import copies, heights
from terrasigma.lidar.blocks import Block, BlockGrid, point_column
from terrasigma.lidar.deliveries.footprints import NOWHERE, extent_of, hull
from terrasigma.lidar.schemes import N_CODES, Scheme
from terrasigma.lidar.sources import Measured

# A label is the point's code, plus at most one of these marks, plus perhaps `HELD_OUT`.
NEAR_GROUND, REVIEWED, DOUBTED = N_CODES, 2 * N_CODES, 3 * N_CODES
HELD_OUT = 4 * N_CODES
N_LABELS = 2 * HELD_OUT

HELD_OUT_PERIOD = 7
"""One square in this many is held out."""
_SQUARE_SIDES = (32.0, 16.0, 8.0, 4.0, 2.0)
_MIN_SQUARES = 4 * HELD_OUT_PERIOD
_ANCHORS_PER_LABEL = 256


def has_mark(labels: NDArray, mark: int) -> NDArray[np.bool_]:
    return labels % HELD_OUT // N_CODES == mark // N_CODES


@dataclass(frozen=True)
class Marked(Measured):
    marks: NDArray[np.uint16]
    """`REVIEWED` where a person settled the code, `DOUBTED` where it is no label, or else 0."""


@dataclass
class Survey:
    scheme: Scheme
    grid: BlockGrid
    weight: float | None
    """Its share of the training crops, against the others'. By default it follows the size."""
    counts: NDArray[np.int64] = field(default_factory=lambda: np.zeros(N_LABELS, np.int64))
    """Points with each label."""
    anchors: NDArray[np.float64] = field(default_factory=lambda: np.empty((0, 4)))
    """A sample of the points not held out: x, y, label, and how many points each stands for."""

    @property
    def codes(self) -> list[int]:
        trusted = self.counts * ~has_mark(np.arange(N_LABELS), DOUBTED)
        return np.flatnonzero(trusted.reshape(-1, N_CODES).sum(axis=0)).tolist()

    def n_marked(self, mark: int) -> int:
        return int(self.counts[has_mark(np.arange(N_LABELS), mark)].sum())

    def allowed(self, names: Sequence[str], held_out: bool = False) -> NDArray[np.bool_]:
        """For each label, the classes it may be; none if it is on the other side of the split."""
        exact = self.scheme.allowed(names)
        or_ground = exact | np.outer(exact.any(axis=1), np.equal(names, "ground"))
        table = np.concatenate([exact, or_ground, exact, np.zeros_like(exact)])
        # A label that allows every class says nothing.
        table[table.all(axis=1)] = False
        nothing = np.zeros_like(table)
        return np.concatenate([nothing, table] if held_out else [table, nothing])

    def n_labelled(self, names: Sequence[str], held_out: bool = False) -> int:
        return int(self.counts[self.allowed(names, held_out).any(axis=1)].sum())

    def odds(self, names: Sequence[str]) -> float:
        """Its chance of giving the next crop, against the others'."""
        size = self.n_labelled(names)
        return (size**0.5 if self.weight is None else self.weight) * (size > 0)


class SurveySet(ExitStack):
    """Surveys that share scratch space. Each is an island: it takes no context from the others."""

    def __init__(self, scratch_folder: Path | None = None) -> None:
        super().__init__()
        self.surveys: list[Survey] = []
        self._points = self.enter_context(point_column(scratch_folder))
        self.labels = self.enter_context(Column(np.uint16, scratch_folder))
        self._labelled_places = [np.empty((0, 2))]
        self.square_side = _SQUARE_SIDES[0]

    def add(self, scheme: Scheme, chunks: Iterable[Measured], weight: float | None = None) -> None:
        with self.adding(scheme, weight) as add_tile:
            add_tile(chunks, Lattice())

    @contextmanager
    def adding(
        self, scheme: Scheme, weight: float | None = None
    ) -> Iterator[Callable[[Iterable[Measured], Lattice], None]]:
        """Yield a function that adds a tile to a new survey: all of it, or none if it raises."""
        grid, tiles = BlockGrid(self._points), list[copies.Holder]()

        def add_tile(chunks: Iterable[Measured], lattice: Lattice) -> None:
            own, boxes, places = [], [NOWHERE], []
            for chunk in chunks:
                usable = chunk.usable & ~np.isin(chunk.codes, [*scheme.synthetic])
                own.append(grid.add(chunk.xyz, chunk.tags, usable))
                marks = chunk.marks if isinstance(chunk, Marked) else np.uint16(0)
                self.labels.append((chunk.codes + marks)[grid.places(own[-1])])
                boxes.append(extent_of(chunk.xyz, usable))
                labelled = np.flatnonzero(usable & ~np.isin(chunk.codes, [*scheme.unlabelled]))
                places.append(chunk.xyz[labelled[:: 1 + len(labelled) // 1000], :2])
            tiles.append(copies.Holder(own, hull(np.array(boxes)), lattice))
            self._labelled_places += places

        yield add_tile
        grid.chunks = [chunk for tile in tiles for chunk in tile.chunks]
        copies.set_aside(grid, tiles, [self.labels])
        if grid.n_points:
            self.surveys.append(Survey(scheme, grid, weight))

    def add_for_training(self, scheme: Scheme, chunks: Iterable[Measured], weight: float) -> None:
        """After `split`, add a survey of which nothing is held out."""
        first = len(self.surveys)
        self.add(scheme, chunks, weight)
        self._finish(self.surveys[first:], None)

    @property
    def codes(self) -> set[int]:
        return {code for survey in self.surveys for code in survey.codes}

    @property
    def is_mostly_unlabelled(self) -> bool:
        """Whether most points were never classified, as around a few labelled patches."""
        blank = sum(s.counts[::N_CODES].sum() for s in self.surveys if 0 in s.scheme.unlabelled)
        return bool(2 * blank > sum(survey.grid.n_points for survey in self.surveys))

    def split(self, period: int | None = HELD_OUT_PERIOD) -> None:
        """Finish every label, holding out one square in `period`.

        Squares are as large as still leaves enough of them to choose from.
        """
        for side in _SQUARE_SIDES:
            self.square_side = side
            n_squares = len(np.unique(self.squares(np.concatenate(self._labelled_places))))
            if n_squares >= _MIN_SQUARES:
                break
        self._finish(self.surveys, period)

    def _finish(self, surveys: Iterable[Survey], period: int | None) -> None:
        for survey in surveys:
            operation = partial(self._label, scheme=survey.scheme, period=period)
            counts, anchors = zip(
                *survey.grid.map(operation, heights.HALO_METRES, SERIAL), strict=True
            )
            survey.counts, survey.anchors = np.sum(counts, 0, np.int64), np.concatenate(anchors)

    def squares(self, xy: NDArray[np.float64]) -> NDArray[np.int64]:
        """A number for the square that holds each position. Held-out ones are multiples of the
        period, and lie on a lattice, so that none touches another and all parts are sampled."""
        column, row = np.floor(xy / self.square_side).astype(np.int64).T
        return column * (1 + HELD_OUT_PERIOD * 2**26) + 3 * row

    def _label(self, block: Block, scheme: Scheme, period: int | None) -> tuple[NDArray, NDArray]:
        """Write the block's labels, and return its part of a survey's counts and anchors."""
        counts, anchors = np.zeros(N_LABELS, np.int64), [np.empty((0, 4))]
        is_ground = np.zeros(N_CODES, bool)
        is_ground[[code for c in scheme.classes if c.name == "ground" for code in c.codes]] = True
        # Water, noise and bridges lie at ground level in their own right.
        doubtful = scheme.allowed(["other", "vegetation"]).sum(axis=1) * scheme.near_ground > 0
        # By label, because the neighbouring blocks' labels may be finished already.
        every = np.arange(N_LABELS)
        is_ground = is_ground[every % N_CODES] & ~has_mark(every, DOUBTED)
        doubtful = doubtful[every % N_CODES] & has_mark(every, 0)
        for piece, labels, height in heights.block_heights(block, self.labels, is_ground, doubtful):
            xy = block.corner + piece.cloud[:, :2] * TICK
            labels[height < scheme.near_ground] |= NEAR_GROUND
            if period:
                held_out = self.squares(xy) % period == 0
                # Verdicts are too few to spare any, unless the whole survey is held out.
                labels[held_out & ((period == 1) | ~has_mark(labels, REVIEWED))] |= HELD_OUT
            self.labels.write(piece.runs, labels)
            found = np.bincount(labels, minlength=N_LABELS)
            counts += found
            for label in np.flatnonzero(found[:HELD_OUT]):
                drawn = np.flatnonzero(labels == label)[:: 1 + found[label] // _ANCHORS_PER_LABEL]
                facts = np.broadcast_to([label, found[label] / len(drawn)], (len(drawn), 2))
                anchors.append(np.column_stack([xy[drawn], facts]))
        return counts, np.concatenate(anchors)
