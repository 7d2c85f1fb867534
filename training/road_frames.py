"""Real frames with lidar, and fitting the constants of `road` to them.

The folder has a subfolder a frame, with image.jpg, camera.json (whose `dataset` names the rig) and
depth.png; and ZoeDepth's raw outputs in zoedepth_pred/.
"""

import json
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import brentq, minimize

from terrasigma.io.cameras import read_camera
from terrasigma.io.photos import read_depth
from terrasigma.road.constants import Constants
from terrasigma.road.depths import RawDepth, estimate_depth
from terrasigma.road.evaluation import FARTHEST
from terrasigma.road.grid import Grid, resized
from terrasigma.road.intervals import CUES, own_sigma
from terrasigma.road.lens import fit_lens
from terrasigma.road.plane import Plane, fit_road
from terrasigma.road.scale import find_scale
from terrasigma.uncertainty import interval_score
from terrasigma.uncertainty.regression import COVERAGE

_SAMPLE = 1500
_START = Constants(0.3, 0.8, 0.7, 1.0, (0.1,) * len(CUES), 1.645, 1.645)


@dataclass(frozen=True)
class Frame:
    folder: Path
    rig: str
    grid: Grid
    raw: RawDepth
    road: Plane | None
    returns: tuple[np.ndarray, np.ndarray]
    truth: np.ndarray
    sample: np.ndarray
    """The returns that are fitted to."""

    def on_grid(self, values: np.ndarray, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The values of the grid at the returns."""
        sides = zip(self.returns, self.grid.shape, self.grid.lens.shape, strict=True)
        return values[
            ..., *(((at[chosen] + 0.5) * new / old).astype(int) for at, new, old in sides)
        ]

    def with_depth(self, values: np.ndarray) -> Frame:
        return replace(
            self, raw=RawDepth(values), road=fit_road(resized(values, self.grid.shape), self.grid)
        )


def load_frames(data: Path) -> list[Frame]:
    frames = []
    for path in sorted(data.glob("*/camera.json")):
        folder, lidar = path.parent, read_depth(path.with_name("depth.png"))
        grid, returns = (
            Grid.of(fit_lens(read_camera(path), lidar.shape)),
            np.nonzero(lidar <= FARTHEST),
        )
        sample = np.random.default_rng(0).integers(len(returns[0]), size=_SAMPLE)
        rig, raw = (
            json.loads(path.read_bytes())["dataset"],
            read_depth(data / "zoedepth_pred" / f"{folder.name}.png"),
        )
        frame = Frame(folder, rig, grid, RawDepth(raw), None, returns, lidar[returns], sample)
        frames.append(frame.with_depth(raw))
    return frames


def weights_of(frames: list[Frame]) -> np.ndarray:
    """A rig counts as the square root of its frames, so that none decides alone."""
    counts = Counter(frame.rig for frame in frames)
    weights = np.array([counts[frame.rig] ** -0.5 for frame in frames])
    return weights / weights.sum()


def fit_constants(frames: list[Frame]) -> Constants:
    weights = weights_of(frames)
    truths = np.array([frame.truth[frame.sample] for frame in frames])
    raws = [f.on_grid(resized(f.raw.values, f.grid.shape), f.sample) for f in frames]

    def scaled(values: np.ndarray) -> Constants:
        return Constants(*values.tolist(), _START.shared, _START.own, _START.below, _START.above)

    def error(values: np.ndarray) -> float:
        scales = (find_scale(frame.road, frame.grid, False, scaled(values)) for frame in frames)
        depths = [scale.apply(raw) for scale, raw in zip(scales, raws, strict=True)]
        return weights @ abs(np.log(truths / depths)).mean(axis=1)

    start = _START.stretch, _START.focal_offset, _START.focal_power
    constants = scaled(minimize(error, start, method="Nelder-Mead", options={"xatol": 2e-3}).x)
    errors, cues, scale_sigmas = [], [], []
    for frame, truth in zip(frames, truths, strict=True):
        depth = estimate_depth([frame.raw], frame.grid, constants)
        errors.append(np.log(truth / frame.on_grid(depth.metres, frame.sample)))
        cues.append(frame.on_grid(depth.cues, frame.sample))
        scale_sigmas.append([depth.shared_sigma])
    return _fit_intervals(
        constants, np.array(errors), np.stack(cues, 1), np.array(scale_sigmas), weights
    )


def _fit_intervals(
    constants: Constants,
    errors: np.ndarray,
    cues: np.ndarray,
    scale_sigmas: np.ndarray,
    weights: np.ndarray,
) -> Constants:
    """The shared error comes from frames' medians, the rest from the interval score of log depth;
    then each end is set to leave out 5%."""
    shared = float(np.sqrt(weights @ (np.median(errors, axis=1) / scale_sigmas[:, 0]) ** 2))

    def sigmas(own: np.ndarray) -> np.ndarray:
        return np.sqrt(own_sigma(cues, tuple(own)) ** 2 + (shared * scale_sigmas) ** 2)

    def score(own: np.ndarray) -> float:
        reach = _START.above * sigmas(own)
        return weights @ interval_score(errors, -reach, reach, COVERAGE).mean(axis=1)

    own = abs(minimize(score, _START.own, method="L-BFGS-B", options={"eps": 1e-4, "ftol": 1e-5}).x)
    scores = errors / sigmas(own)
    below, above = (
        brentq(
            lambda end, side=side: weights @ (side > end).mean(axis=1) - (1 - COVERAGE) / 2,
            0,
            20,
            xtol=1e-3,
        )
        for side in (-scores, scores)
    )
    return replace(constants, shared=shared, own=tuple(own.tolist()), below=below, above=above)


def left_out(frames: list[Frame]) -> dict[str, Constants]:
    """For each rig, the constants from the others."""
    rigs = sorted({frame.rig for frame in frames})
    return {rig: fit_constants([f for f in frames if f.rig != rig]) for rig in rigs}
