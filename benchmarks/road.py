"""The depth of `road` and its intervals, against lidar, with each rig left out in turn.

Also the paper's Table 3 on those frames, beside the true error. See docs/road-results.md.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.stats import spearmanr

from terrasigma.cli.console import table
from terrasigma.io.photos import read_photo
from terrasigma.road import classes
from terrasigma.road.analysis import Analysis, analyse
from terrasigma.road.constants import Constants
from terrasigma.road.depths import estimate_depth
from terrasigma.road.evaluation import DepthScores, mean_scores, score_depths
from terrasigma.road.grid import resized
from terrasigma.uncertainty import interval_score
from terrasigma.uncertainty.regression import COVERAGE

sys.path.insert(0, str(Path(__file__).parents[1] / "training"))
from road_frames import Frame, left_out, load_frames, weights_of


def show(*rows: list[str]) -> None:
    print(*table(rows), "", sep="\n", flush=True)


def at_returns(frame: Frame, constants: Constants, has_height: bool = True) -> np.ndarray:
    grid, lens = frame.grid, frame.grid.lens
    if not has_height:
        grid = replace(grid, lens=replace(lens, camera=replace(lens.camera, height_m=None)))
    return estimate_depth([frame.raw], grid, constants).bands(lens.shape)[:, *frame.returns]


def constant_width(frames: list[Frame], bands: list[np.ndarray], rig: str) -> np.ndarray:
    """The one relative interval that scores best on the other rigs."""
    others = [(f, own) for f, own in zip(frames, bands, strict=True) if f.rig != rig]
    truths = np.array([f.truth[f.sample] for f, _ in others])
    depths = np.array([own[0, f.sample] for f, own in others])
    weights = weights_of([f for f, _ in others])

    def score(ends: np.ndarray) -> float:
        return weights @ interval_score(truths, ends[0] * depths, ends[1] * depths, COVERAGE).mean(
            axis=1
        )

    return np.array([1, *minimize(score, [0.7, 1.5], method="Nelder-Mead").x])[:, None]


def depth_figures(frames: list[Frame], fitted: dict[str, Constants]) -> None:
    bands = [at_returns(frame, fitted[frame.rig]) for frame in frames]
    ends = {rig: constant_width(frames, bands, rig) for rig in fitted}
    scores: dict[str, list[list[DepthScores]]] = defaultdict(list)
    for frame, own in zip(frames, bands, strict=True):
        raw = resized(frame.raw.values, frame.grid.lens.shape)[frame.returns]
        blind = at_returns(frame, fitted[frame.rig], has_height=False)
        variants = np.stack([raw] * 3), own, own[0] * ends[frame.rig], blind
        row = [score_depths("", frame.truth, variant) for variant in variants]
        for group in (frame.rig, *["~ not kitti"] * (frame.rig != "kitti"), "~ all"):
            scores[group].append(row)
    rows = []
    for group, found in sorted(scores.items()):
        raw, ours, constant, blind = (
            mean_scores(group, [*own]) for own in zip(*found, strict=True)
        )
        errors = raw.abs_rel, raw.oracle_abs_rel, ours.abs_rel, blind.abs_rel
        rows.append([group, str(len(found)), *(f"{error:.3f}" for error in errors)])
        for own in (ours, constant, blind):
            rows[-1] += [f"{own.coverage:.1%}", f"{own.width:.0%}", f"{own.interval_score:.2f}"]
    intervals = [
        f"{who}{what}" for who in ("", "const ", "no h ") for what in ("cover", "width", "score")
    ]
    show(["Rig", "Frames", "raw", "oracle", "ours", "no height", *intervals], *rows)


def class_figures(frames: list[Frame], fitted: dict[str, Constants]) -> None:
    rows, held, paper = defaultdict(list), defaultdict(list), defaultdict(list)
    for frame in frames:
        photo = read_photo(frame.folder / "image.jpg", 200_000)
        found = analyse(photo, frame.grid.lens, [frame.raw], fitted=fitted[frame.rig])
        depth, labels = frame.on_grid(found.depth.metres), frame.on_grid(found.labels)
        stated, is_point = frame.on_grid(found.depth.sigma), frame.on_grid(found.is_point)
        for own in found.distributions:
            passes = [fit.p_value > 0.05 for fit in own.fits]
            paper[own.kind].append(
                [*own.sigmas.values(), own.three_sigma, *(f.confidence for f in own.fits), *passes]
            )
            if (chosen := is_point & (labels == classes.NAMES.index(own.kind))).sum() >= 20:
                error = abs(depth - frame.truth)[chosen]
                relative = (error / frame.truth[chosen]).mean()
                rows[own.kind].append(
                    [
                        own.sigma,
                        own.fits[0].confidence,
                        stated[chosen].mean(),
                        relative,
                        error.mean(),
                    ]
                )
        for kind, is_held in objects_held(frame, found):
            held[kind].append(is_held)
    headings = "linearity planarity verticality variation 3-sigma normal beta mixture"
    show(
        ["Class", "Frames", *headings.split(), "normal passes", "beta passes", "mixture passes"],
        *(
            [kind, str(len(own)), *(f"{n:.3f}" for n in np.mean(own, 0))]
            for kind, own in paper.items()
        ),
    )
    rows["all"] = [row for own in rows.values() for row in own]
    headings = "paper's sigma,confidence,our sigma,AbsRel,error (m),"
    headings += "rank: paper,rank: confidence,rank: ours"
    lines = []
    for kind, own in rows.items():
        columns = np.array(own).T
        ranks = (spearmanr(column, columns[3]).statistic for column in columns[:3])
        lines.append([kind, str(len(own)), *(f"{n:.3f}" for n in (*columns.mean(1), *ranks))])
    show(["Class", "Frames", *headings.split(",")], *lines)
    held["all"] = [row for own in held.values() for row in own]
    show(
        ["Objects", "Count", "Distance covered"],
        *([k, str(len(own)), f"{np.mean(own):.1%}"] for k, own in held.items()),
    )


def objects_held(frame: Frame, found: Analysis) -> list[tuple[str, bool]]:
    """Whether each object's interval holds its distance by lidar. The returns on a thin thing
    include what is behind it, so their lower quartile is taken. Those on a wide one cover only
    part of it, so their median ratio to our depths is."""
    ids = frame.on_grid(found.ids * found.is_point)
    ranges = frame.on_grid(np.hypot(*found.depth.points[:2]) / found.depth.metres) * frame.truth
    ratios, held = frame.truth / frame.on_grid(found.depth.metres), []
    for own in found.objects:
        if len(returns := ranges[ids == own.id]) >= 10:
            truth = np.quantile(returns, 0.25)
            if own.kind not in ("trunk", "lamp post"):
                truth = own.distance.value * np.median(ratios[ids == own.id])
            held.append((own.kind, own.distance.lower <= truth <= own.distance.upper))
    return held


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=["depth", "classes"])
    options = parser.parse_args()
    frames = load_frames(options.data)
    fitted = left_out(frames)
    if options.only != "classes":
        depth_figures(frames, fitted)
    if options.only != "depth":
        class_figures(frames, fitted)


if __name__ == "__main__":
    main()
