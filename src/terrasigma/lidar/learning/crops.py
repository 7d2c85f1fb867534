"""Draw training examples: a square of a survey, augmented and turned into features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from terrasigma.compiled import kernel
from terrasigma.geometry import terrain
from terrasigma.geometry.ticks import TICK, TICKS_PER_METRE, Cloud
from terrasigma.lidar.blocks import CELL_METRES, Block
from terrasigma.lidar.features import Patch
from terrasigma.lidar.learning import augment
from terrasigma.lidar.learning.augment import Crop
from terrasigma.lidar.learning.surveys import N_LABELS, REVIEWED, Survey, SurveySet, has_mark
from terrasigma.nets.voxel_unet import VoxelGraph

_SCORED_POINTS = 4096
_MAX_POINTS = 200_000
_ADDED_NOISE = N_LABELS
_FAR = 4
"""A tag on the points that only add to the relief."""
_FAR_DENSITY, _MAX_FAR_POINTS_READ = 3.0, 150_000
_COARSEST_VOXEL = 8.0
_RAREST, _EMPHASIS_POWER = 1e-4, 0.4
_REVIEWED_CROPS, _REVIEWED_WEIGHT = 0.5, 20.0
"""The share of crops that are cut around reviewed points, and the most that one counts for."""


@dataclass(frozen=True)
class Example:
    graph: VoxelGraph
    features: NDArray[np.float32]
    voxel: NDArray[np.int32]
    allowed: NDArray[np.bool_]
    weights: NDArray[np.float32]
    """Of the scored points, summing to about one before rare classes' emphasis."""


class _Places:
    """Where crops are cut: at points with a `wanted` label, in surveys chosen by their `shares`."""

    def __init__(
        self, surveys: Sequence[Survey], wanted: Sequence[NDArray[np.bool_]], shares: NDArray
    ) -> None:
        self._surveys, self._shares = surveys, shares
        self._odds = list(map(_anchor_odds, surveys, wanted, strict=True))

    def draw(self, random: Generator) -> tuple[int, NDArray[np.float64]]:
        """A survey's index, and x and y in it."""
        index = int(random.choice(len(self._shares), p=self._shares))
        anchor = self._odds[index].searchsorted(random.random(), "right")
        return index, self._surveys[index].anchors[anchor, :2]


class CropSampler:
    """`variety` is the share of crops that are made to look like another sensor and landscape."""

    def __init__(self, data: SurveySet, names: Sequence[str], variety: float) -> None:
        self._data, self._variety = data, variety
        noise = np.equal(names, "noise")[None]
        self._names = names
        self._allowed = [np.concatenate([s.allowed(names), noise]) for s in data.surveys]
        odds = [survey.odds(names) for survey in data.surveys]
        self._survey_odds = np.array(odds) / sum(odds)
        self._is_reviewed = has_mark(np.arange(N_LABELS + 1), REVIEWED)
        taught = [allowed.sum(axis=1) > 0 for allowed in self._allowed]
        self._anywhere = _Places(data.surveys, taught, self._survey_odds)
        reviewed = [labels & self._is_reviewed for labels in taught]
        sizes = [s.counts @ labels[:-1] for s, labels in zip(data.surveys, reviewed, strict=True)]
        shares = np.sqrt(sizes) / max(np.sqrt(sizes).sum(), 1)
        self._reviewed = _Places(data.surveys, reviewed, shares) if any(sizes) else None
        self.emphasis = self._emphasis()
        """Per class, how much more its points weigh in the loss than the commonest class's."""

    def _emphasis(self) -> NDArray[np.float32]:
        shares = np.zeros(self._allowed[0].shape[1])
        for odds, survey, allowed in zip(
            self._survey_odds, self._data.surveys, self._allowed, strict=True
        ):
            exact = survey.counts * (allowed[:N_LABELS].sum(axis=1) == 1)
            shares += odds * (exact @ allowed[:N_LABELS]) / survey.grid.n_points
        rarity = (shares.max() + _RAREST) / (shares + _RAREST)
        return (rarity**_EMPHASIS_POWER).astype(np.float32)

    def __call__(self, random: Generator) -> Example:
        while True:
            places = self._anywhere
            if self._reviewed and random.random() < _REVIEWED_CROPS:
                places = self._reviewed
            index, centre = places.draw(random)
            survey, allowed = self._data.surveys[index], self._allowed[index]
            varied = random.random() < self._variety
            is_old = varied and random.random() < 0.2
            crop = self._cut(survey, centre, varied, is_old, random)
            if is_old:
                augment.age_sensor(crop, random)
            if varied:
                crop = self._vary(crop, allowed, random)
            augment.turn(crop, random)
            near_labels = crop.labels[crop.tags & _FAR == 0]
            counts = np.bincount(near_labels, minlength=len(allowed)) * allowed.any(axis=1)
            if counts.any():
                return self._example(crop, counts, allowed, random)

    def _vary(self, crop: Crop, allowed: NDArray[np.bool_], random: Generator) -> Crop:
        def is_class(*names: str) -> NDArray[np.bool_]:
            others = allowed[:, ~np.isin(self._names, names)]
            return (allowed.sum(axis=1) > 0) & (others.sum(axis=1) == 0)

        if random.random() < 0.1:
            crop = augment.hide_walls(crop, is_class)
        if random.random() < 0.2:
            crop = augment.add_closed_crowns(crop, is_class, random)
        crop = augment.change_landscape(augment.change_sensor(crop, random), is_class, random)
        if random.random() < 0.07:
            crop = augment.normalise_heights(crop, is_class)
        if random.random() < 0.2:
            crop = augment.add_noise_points(crop, _ADDED_NOISE, random)
        return crop

    def _cut(
        self, survey: Survey, anchor: NDArray, thin: bool, is_old: bool, random: Generator
    ) -> Crop:
        grid = survey.grid
        cell = grid.cell_at(anchor)
        around = grid.runs_within(cell - 1, cell + 1)
        density = around[2].sum() / (len(np.unique(around[0])) * CELL_METRES**2)
        kept = 1.0
        if is_old:
            kept = min(1.0, 0.15 * 12 ** random.random() / density)
        elif thin and random.random() < 0.6:
            kept = min(1.0, max(10 ** random.uniform(-1.4, 0), 0.4 / density))
        # Sparse crops are wider, so that they cost about as much as dense ones.
        half = np.clip(50 * (density * kept) ** -0.25 * random.uniform(0.7, 1.2), 12, 90)
        centre = anchor + random.uniform(-0.5, 0.5, 2) * half
        # In use, the relief draws on points far around; a thin ring stands for them.
        widest = np.sqrt(_MAX_FAR_POINTS_READ / density + 4 * half**2) / 2
        outer = min(half + np.clip(random.uniform(-40, 80), 0, terrain.REACH_METRES), widest)
        block = Block(grid, grid.cell_at(centre - outer), grid.cell_at(centre + outer), 0)
        kept = min(kept, 4 * _MAX_POINTS / block.count())
        middle = np.rint((centre - block.corner) * TICKS_PER_METRE).astype(np.int32)
        sides = np.array([half, outer]) * TICKS_PER_METRE
        shares = np.array([kept, min(kept, _FAR_DENSITY / density)])
        clouds, labels = [], []
        for piece in block.pieces():
            own, chance = (
                self._data.labels.read(piece.runs),
                random.random(len(piece.cloud), np.float32),
            )
            count = _keep_within(piece.cloud, own, middle, sides, shares, chance)
            clouds.append(piece.cloud[:count].copy())
            labels.append(own[:count].copy())
        cloud = np.concatenate(clouds)
        if not len(cloud):
            return self._cut(survey, anchor, False, False, random)
        xyz = np.stack([cloud[:, k] - at for k, at in enumerate([*middle, cloud[0, 2]])])
        return Crop(xyz.astype(np.float32) * TICK, cloud[:, 3].copy(), np.concatenate(labels))

    def _example(self, crop: Crop, counts: NDArray, allowed: NDArray, random: Generator) -> Example:
        cloud, extent = crop.cloud(random.uniform(0, _COARSEST_VOXEL, 3))
        is_far = crop.tags & _FAR != 0
        near, far = (cloud.take(np.flatnonzero(rows), axis=0) for rows in (~is_far, is_far))
        patch = Patch(extent, [near], [far], len(near) + 1)
        # Rare labels are scored more often and weighted down again, so probabilities stay true.
        odds = np.divide(1, np.sqrt(counts), out=np.zeros(len(counts)), where=counts > 0)
        chance = np.minimum(odds * _SCORED_POINTS / (odds @ counts), 1).astype(np.float32)
        scored = np.flatnonzero(
            random.random(len(crop), np.float32) < chance.take(crop.labels) * ~is_far
        )
        labels = crop.labels[scored]
        emphasis = np.where(allowed[labels], self.emphasis, np.inf).min(axis=1)
        weights = emphasis / (chance[labels] * max(counts.sum(), len(near) / 4))
        if (reviewed := self._is_reviewed[labels]).any():
            # No more than makes them half of the crop, or one large roof would drown the rest.
            balance = weights[~reviewed].sum() / weights[reviewed].sum()
            weights[reviewed] *= np.clip(balance, 1, _REVIEWED_WEIGHT)
        features, voxel = patch.point_features(cloud[scored])
        return Example(
            patch.take_graph(), features, voxel, allowed[labels], weights.astype(np.float32)
        )


@kernel
def _keep_within(
    cloud: Cloud,
    labels: NDArray,
    middle: NDArray,
    halves: NDArray,
    shares: NDArray,
    chance: NDArray,
) -> int:
    """Move to the front a share of the points in the inner square, and of those in the outer."""
    count = 0
    for i in range(len(cloud)):
        distance = max(abs(cloud[i, 0] - middle[0]), abs(cloud[i, 1] - middle[1]))
        is_far = distance >= halves[0]
        for k in range(4):
            cloud[count, k] = cloud[i, k]
        cloud[count, 3] = cloud[count, 3] & (_FAR - 1) | _FAR * is_far
        labels[count] = labels[i]
        count += (distance < halves[1]) & (chance[i] < shares[int(is_far)])
    return count


def _anchor_odds(survey: Survey, wanted: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Cumulative odds that favour places with rare labels."""
    labels, stands_for = survey.anchors[:, 2].astype(int), survey.anchors[:, 3]
    odds = np.cumsum(stands_for * wanted[labels] / np.sqrt(survey.counts[labels]))
    return odds / odds[-1] if odds.any() else odds
