"""Judge a completion by frames that it was not given."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.stats import spearmanr

from terrasigma.io.depth_frames import DepthFrames
from terrasigma.scan.blocks import Blocks, Grid, distinct
from terrasigma.scan.fusion import fuse_frames
from terrasigma.scan.volume import TRUNCATION, UNSEEN, Volume, distances
from terrasigma.uncertainty.regression import COVERAGE, HALF_WIDTH, interval_score

RIGHT, MISSING = 0.05, 0.06
"""In metres: a point this near the true surface is right; true surface this far from the given one
is missing."""
_TRUTH_VOXEL = 0.02


@dataclass(frozen=True)
class Scores:
    """Each is NaN where there is nothing to judge."""

    missing: int
    """Points of the true surface."""
    added: int
    judged: int
    """Of the added points."""
    recall: float
    precision: float
    far_precision: float
    """Of added points that lie where the missing surface does: over 6 cm from the given one."""
    spearman: float
    coverage: float
    interval_score: float
    """In metres; lower is better."""
    constant_interval_score: float
    """Of the one width that suits these very errors best."""


@dataclass(frozen=True)
class DistanceErrors:
    """SG-NN's l1: of unsigned, truncated distances, in voxels, wherever all frames saw."""

    entire: float
    unobserved: float
    """Where the given frames did not."""
    target: float
    """Near the true surface."""
    predicted: float


@dataclass(frozen=True, eq=False)
class Truth:
    """What all frames of a scan say."""

    volume: Volume
    points: KDTree

    @classmethod
    def of(cls, frames: DepthFrames, grid: Grid, max_depth: float) -> Truth:
        return cls(fuse_frames(frames, grid, max_depth), surface_of(frames, grid, max_depth))

    def errors(self, xyz: NDArray) -> NDArray[np.float64]:
        """Metres from the true surface; NaN where neither near it nor in seen space."""
        gaps, volume = self.points.query(xyz)[0], self.volume
        is_seen = volume.codes.at(np.rint(volume.grid.to_voxels(xyz)).astype(np.int64)) != UNSEEN
        return np.where(is_seen | (gaps <= RIGHT), gaps, np.nan)


def surface_of(frames: DepthFrames, grid: Grid, max_depth: float) -> KDTree:
    fine = replace(grid, voxel=_TRUTH_VOXEL)
    return KDTree(fine.to_world(fuse_frames(frames, fine, max_depth).crossings()[0]))


def score(true: KDTree, given: KDTree, added: NDArray, errors: NDArray, sigma: NDArray) -> Scores:
    """`added` are the invented points, each with its true error and its sigma."""
    missing = true.data[~is_within(given, true.data, MISSING)]
    is_judged, is_far = np.isfinite(errors), ~is_within(given, added, MISSING)
    far_precision = _mean(errors[is_judged & is_far] <= RIGHT)
    errors, widths = errors[is_judged], HALF_WIDTH * sigma[is_judged]
    constant = np.quantile(errors, COVERAGE) if len(errors) else np.nan
    return Scores(
        len(missing),
        len(added),
        len(errors),
        _mean(is_within(KDTree(added), missing, RIGHT)),
        _mean(errors <= RIGHT),
        far_precision,
        float(spearmanr(widths, errors).statistic) if len(np.unique(widths)) > 2 else np.nan,
        _mean(errors <= widths),
        _mean(interval_scores(errors, widths)),
        _mean(interval_scores(errors, constant)),
    )


def is_within(tree: KDTree, xyz: NDArray, metres: float) -> NDArray[np.bool_]:
    return np.isfinite(tree.query(xyz, distance_upper_bound=metres)[0])


def interval_scores(errors: NDArray, half_widths: NDArray | float) -> NDArray[np.float64]:
    return interval_score(errors, -half_widths, half_widths, COVERAGE)


def distance_errors(guess: Blocks, given: Volume, true: Volume) -> DistanceErrors:
    """`guess` holds distances in voxels, on the grid of both volumes."""
    places = distinct(true.codes.places)
    codes = true.codes.on(places)
    is_seen = codes != UNSEEN
    guessed = np.fmin(np.abs(guess.on(places)[is_seen]), TRUNCATION)
    wanted = np.abs(distances(codes[is_seen])).clip(max=TRUNCATION)
    regions = given.codes.on(places)[is_seen] == UNSEEN, wanted < 1, guessed < 1
    errors = np.abs(guessed - wanted)
    return DistanceErrors(_mean(errors), *(_mean(errors[region]) for region in regions))


def _mean(values: NDArray) -> float:
    return float(values.mean()) if len(values) else np.nan
