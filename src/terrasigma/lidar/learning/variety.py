"""`--distil`: cut crops round only a few squares, which span what a network sees in them all."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import Workers
from terrasigma.errors import InputError
from terrasigma.geometry.ticks import TICK
from terrasigma.lidar.blocks import Block
from terrasigma.lidar.features import HALO_METRES, Patch
from terrasigma.lidar.learning.surveys import REVIEWED, Survey, SurveySet, has_mark
from terrasigma.lidar.network import Network
from terrasigma.nets.compiled_ops import CompiledOps
from terrasigma.nets.voxel_unet import trunk
from terrasigma.progress import Progress
from terrasigma.uncertainty.distillation import distil

_POINTS_PER_SQUARE = 256


def keep_varied_squares(
    data: SurveySet,
    names: Sequence[str],
    network: Network,
    keep: int,
    seed: int,
    progress: Progress,
) -> tuple[int, int]:
    """Drop the anchors of all but `keep` squares. Returns how many are kept, and of how many.

    Anchors are never held out, so calibration has no say in the choice and loses nothing by it.
    """
    places = [_Squares(data, survey, names) for survey in data.surveys]
    total = sum(len(own.numbers) for own in places)
    if keep >= total:
        return total, total
    exact, possible = (np.concatenate([own.held(e) for own in places]) for e in (True, False))
    # A catch-all may be all that teaches a class.
    is_kept = _one_for_each_class(np.where(exact.any(axis=0), exact, possible))
    if (left := keep - int(is_kept.sum())) < 0:
        raise InputError(
            f"--distil {keep} would lose a class; keep {is_kept.sum()} squares or more"
        )
    if left:
        embeddings = []
        for number, own in enumerate(places, 1):
            embeddings.append(own.embeddings(network))
            progress("Distilling", number, len(places))
        others = np.flatnonzero(~is_kept)
        is_kept[others[distil(np.concatenate(embeddings)[others], left, seed=seed)]] = True
    ends = np.cumsum([len(own.numbers) for own in places])
    for own, part in zip(places, np.split(is_kept, ends[:-1]), strict=True):
        own.keep(part)
    return keep, total


def _one_for_each_class(held: NDArray[np.float64]) -> NDArray[np.bool_]:
    """From the rarest class up, the square with most of it, unless one that is chosen has some."""
    is_chosen = np.zeros(len(held), bool)
    for column in sorted(held.T, key=np.count_nonzero):
        if column.any() and not column[is_chosen].any():
            is_chosen[column.argmax()] = True
    return is_chosen


class _Squares:
    """Those of one survey that a crop can be cut round."""

    def __init__(self, data: SurveySet, survey: Survey, names: Sequence[str]) -> None:
        self._data, self._survey, self._allowed = data, survey, survey.allowed(names)
        is_taught = self._allowed.any(axis=1)[survey.anchors[:, 2].astype(int)]
        self._anchors = survey.anchors[is_taught]
        self._labels = self._anchors[:, 2].astype(int)
        self.numbers, self._square_of = np.unique(
            data.squares(self._anchors[:, :2]), return_inverse=True
        )

    def held(self, is_exact: bool) -> NDArray[np.float64]:
        """About how many points of each class each square has."""
        allowed = self._allowed
        if is_exact:
            allowed = allowed & (allowed.sum(axis=1, keepdims=True) == 1)
        sizes = (self._anchors[:, 3] * own[self._labels] for own in allowed.T)
        return np.column_stack([np.bincount(self._square_of, own) for own in sizes])

    def embeddings(self, network: Network) -> NDArray[np.float64]:
        """The mean, over each square's points, of what the trunk hands to the heads."""
        grid, count = self._survey.grid, len(self.numbers)
        sums, sizes = np.zeros((count, network.architecture.channels[0])), np.zeros((count, 1))
        with Workers() as workers:
            ops = CompiledOps(network.weights[0], workers)
            for low, high in grid.plan() if count else ():
                block = Block(grid, low, high, HALO_METRES)
                cloud, squares = self._sample(block)
                if len(cloud):
                    patch = Patch.around(block, workers)
                    contexts = trunk(ops, network.architecture, patch.take_graph())
                    np.add.at(sums, squares, contexts[patch.point_features(cloud)[1]])
                    np.add.at(sizes, squares, 1)
        return sums / sizes

    def _sample(self, block: Block) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
        """Some points of each of its squares, however sparse; and which square each is in."""
        clouds, found = [], []
        for piece in block.pieces():
            numbers = self._data.squares(block.corner + piece.cloud[:, :2] * TICK)
            inside = np.flatnonzero(np.isin(numbers, self.numbers))
            squares = self.numbers.searchsorted(numbers[inside])
            order = squares.argsort(kind="stable")
            squares = squares[order]
            strides = 1 + np.bincount(squares)[squares] // _POINTS_PER_SQUARE
            is_drawn = np.arange(len(squares)) % strides == 0
            clouds.append(piece.cloud[inside[order][is_drawn]])
            found.append(squares[is_drawn])
        return np.concatenate(clouds), np.concatenate(found)

    def keep(self, is_kept: NDArray[np.bool_]) -> None:
        # Verdicts are too few to spare any.
        anchors = self._anchors[is_kept[self._square_of] | has_mark(self._labels, REVIEWED)]
        self._survey.anchors, self._survey.weight = anchors, float(anchors[:, 3].sum() ** 0.5)
