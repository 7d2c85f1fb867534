"""All that speaks for or against each point's label, as a row of numbers for the judge."""

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline, kernel
from terrasigma.geometry.ticks import METRE_BITS, Cloud
from terrasigma.geometry.voxels import Pyramid
from terrasigma.lidar.auditing import columns as c
from terrasigma.lidar.auditing import sightings as s
from terrasigma.lidar.auditing.columns import Tables
from terrasigma.lidar.auditing.delivery import Delivery
from terrasigma.lidar.blocks import Block
from terrasigma.nets.compiled_ops import Floats

_COUNT, _SUPPORT, _DOUBTED = range(3)
_LOGIT_LIMIT = 11.0
_SUPPORT_STEPS = 256
_FEWEST_EXAMPLES = 10
_PROBABILITIES = np.exp((np.arange(256) - 128 - s.FULL_SCALE) / s.STEPS_PER_NAT).astype(np.float32)


class Evidence:
    """On the points of one block."""

    def __init__(
        self, block: Block, sightings: s.Sightings, delivery: Delivery, tables: Tables
    ) -> None:
        self._cross_fit, self._tables = delivery.cross_fit, tables
        self._pyramid = Pyramid(block.extent, METRE_BITS + 1, c.N_POOLS, block.count() // 16 + 1)
        for piece in block.pieces():
            self._pyramid.add(piece.cloud)
        levels, voxels = self._pyramid.finish(), []
        starts = np.cumsum([0, *map(len, levels)])
        within: NDArray = np.arange(len(levels[0]))
        for level, start in zip(levels, starts, strict=False):
            voxels.append(start + within)
            within = level.parent[within]
        self._pools = np.column_stack(voxels).astype(np.uint32)
        # Whole numbers, so that the sums do not depend on the order of the points.
        self._sums = np.zeros((starts[-1], delivery.labels.n_used, 3), np.int64)
        for piece in block.pieces():
            own = sightings.codes.read(piece.runs), sightings.descriptions.read(piece.runs)
            _add_sums(self._pyramid.locate(piece.cloud), *own, tables, self._sums)
        for finer, coarser in zip(levels, range(1, c.N_POOLS), strict=False):
            _add_up(finer.parent, self._sums[starts[coarser - 1] :], self._sums[starts[coarser] :])

    def on(
        self, cloud: Cloud, codes: NDArray[np.uint16], descriptions: NDArray[np.int8]
    ) -> tuple[Floats, NDArray[np.int16], Floats]:
        """For points whose descriptions have their heights: each one's columns; its rival, or -1
        if it is not assessed; and its entry in `Conventions.breaches`."""
        folds = s.folds(cloud)
        usual = self._cross_fit.logits(descriptions, folds)
        usual = np.exp(usual - _row_maxima(usual))
        columns = np.empty((len(cloud), c.N_COLUMNS), np.float32)
        rivals, strict = np.empty(len(cloud), np.int16), np.zeros_like(folds)
        odds = np.ones((4, len(cloud)), np.float32)
        around = self._pyramid.locate(cloud), self._pools, self._sums
        _weigh(codes, descriptions, folds, usual, *around, self._tables, rivals, strict, odds)
        logits = np.log(odds).clip(-_LOGIT_LIMIT, _LOGIT_LIMIT) * np.float32(c.LOGIT_GAIN)
        own = codes, descriptions, folds, rivals, strict, logits
        _fill(*own, *around, self._tables, columns)
        labels = self._tables.label_of_code.take(codes)
        return columns, rivals, self._tables.breaches[labels, rivals]


@kernel
def _row_maxima(values: Floats) -> Floats:
    maxima = np.full((len(values), 1), -np.inf, np.float32)
    for i in range(len(values)):
        for k in range(values.shape[1]):
            maxima[i, 0] = max(maxima[i, 0], values[i, k])
    return maxima


@inline
def _masses(
    descriptions: NDArray[np.int8],
    i: int,
    label: int,
    means: Floats,
    opposes: Floats,
    excuses: Floats,
) -> tuple[np.float32, np.float32, np.float32]:
    """The model's probability for the label's classes, for the excused, and for the others."""
    meant = opposed = np.float32(1e-5)
    excused = np.float32(0)
    for k in range(means.shape[1]):
        probability = _PROBABILITIES[np.uint8(descriptions[i, s.FIRST_CLASS + k] + 128)]
        meant += probability * means[label, k]
        excused += probability * excuses[label, k]
        opposed += probability * (opposes[label, k] - excuses[label, k])
    return meant, excused, opposed


@kernel
def _add_sums(
    voxels: NDArray[np.int32],
    codes: NDArray[np.uint16],
    descriptions: NDArray[np.int8],
    tables: Tables,
    sums: NDArray[np.int64],
) -> None:
    label_of_code, means, opposes, excuses = tables[:4]
    for i in range(len(codes)):
        label, voxel = label_of_code[codes[i]], np.uint32(voxels[i])
        if label >= 0:
            meant, excused, opposed = _masses(descriptions, i, label, means, opposes, excuses)
            sums[voxel, label, _COUNT] += 1
            sums[voxel, label, _SUPPORT] += int(
                _SUPPORT_STEPS * np.log(meant / (excused + opposed))
            )
            sums[voxel, label, _DOUBTED] += meant < excused + opposed


@kernel
def _add_up(parents: NDArray[np.int32], finer: NDArray, coarser: NDArray) -> None:
    for voxel in range(1, len(parents)):
        for label in range(finer.shape[1]):
            for k in range(finer.shape[2]):
                coarser[parents[voxel], label, k] += finer[voxel, label, k]


@kernel
def _weigh(
    codes: NDArray[np.uint16],
    descriptions: NDArray[np.int8],
    folds: NDArray[np.uint8],
    usual: Floats,
    voxels: NDArray[np.int32],
    pools: NDArray[np.uint32],
    sums: NDArray[np.int64],
    tables: Tables,
    rivals: NDArray[np.int16],
    strict: NDArray[np.uint8],
    odds: Floats,
) -> None:
    """Find each point's rival, whether habits excuse nothing there, and the odds behind the
    columns from `MEANT` to `RIVAL_USUAL`."""
    label_of_code, means, opposes, excuses, patience, right_labels, _, examples, _ = tables
    for i in range(len(codes)):
        label, rival, best = label_of_code[codes[i]], -1, -128
        for k in range(means.shape[1] if label >= 0 else 0):
            score = descriptions[i, s.FIRST_CLASS + k] if opposes[label, k] else -128
            rival, best = (k if score > best else rival), max(score, best)
        rivals[i] = rival
        if rival < 0:
            continue
        meant, excused, opposed = _masses(descriptions, i, label, means, opposes, excuses)
        height, stretch, others = descriptions[i, s.FAR_HEIGHT] + 128, 0, np.float32(1e-9)
        right = right_labels[rival, height]
        if patience[label, rival, height] < np.inf and right < sums.shape[1]:
            widest = pools[voxels[i], c.N_POOLS - 1]
            stretch = 0 if sums[widest, right, _COUNT] else sums[widest, label, _DOUBTED]
        strict[i] = stretch >= patience[label, rival, height]
        odds[0, i] = meant / (excused + opposed)
        odds[1, i] = odds[0, i] if strict[i] else (meant + excused) / opposed
        for k in range(usual.shape[1]):
            others += usual[i, k] * (k != label)
        own, proposed = usual[i, label], usual[i, right] if right < usual.shape[1] else 0
        odds[2, i], odds[3, i] = own / others + 1e-9, proposed / (others + own) + 1e-9
        # Without examples the delivery's own model has no opinion.
        if examples[folds[i], label] < _FEWEST_EXAMPLES or strict[i]:
            odds[2, i], odds[3, i] = odds[1, i], 1 / (1 + odds[1, i])


@kernel
def _fill(
    codes: NDArray[np.uint16],
    descriptions: NDArray[np.int8],
    folds: NDArray[np.uint8],
    rivals: NDArray[np.int16],
    strict: NDArray[np.uint8],
    logits: Floats,
    voxels: NDArray[np.int32],
    pools: NDArray[np.uint32],
    sums: NDArray[np.int64],
    tables: Tables,
    out: Floats,
) -> None:
    label_of_code, right_labels, fixed = tables.label_of_code, tables.right_labels, tables.fixed
    examples = (tables.examples / (tables.examples + 300)).astype(np.float32)
    one, unit = np.float32(1), np.float32(1 / s.FULL_SCALE)
    for i in range(len(codes)):
        if rivals[i] < 0:
            out[i] = 0
            continue
        label, rival = np.uint32(label_of_code[codes[i]]), np.uint32(rivals[i])
        right = right_labels[rival, descriptions[i, s.FAR_HEIGHT] + 128]
        for k in range(c.N_COLUMNS):
            out[i, k] = fixed[strict[i], label, rival, k]
        for k in range(len(logits)):
            out[i, c.MEANT + k] = logits[k, i]
        out[i, c.EXAMPLES] = examples[folds[i], label]
        out[i, c.NEAR_HEIGHT] = descriptions[i, s.NEAR_HEIGHT] * unit
        out[i, c.FAR_HEIGHT] = descriptions[i, s.FAR_HEIGHT] * unit
        out[i, c.NOVELTY] = descriptions[i, s.NOVELTY] * unit
        for level in range(c.N_POOLS):
            pool, at = pools[np.uint32(voxels[i]), level], c.POOLS + level * c.POOL_COLUMNS
            share, doubted = (
                one / np.float32(sums[pool, label, _COUNT]),
                sums[pool, label, _DOUBTED],
            )
            rivalling = np.float32(sums[pool, right, _COUNT] if right < sums.shape[1] else 0)
            suspects = np.float32(max(doubted, 1))
            out[i, at] = share
            out[i, at + 1] = np.float32(sums[pool, label, _SUPPORT]) * share
            out[i, at + 1] *= np.float32(c.LOGIT_GAIN / _SUPPORT_STEPS)
            out[i, at + 2] = np.float32(doubted) * share
            out[i, at + 3] = suspects / (suspects + rivalling)
            out[i, at + 4] = rivalling / (rivalling + np.float32(3))
