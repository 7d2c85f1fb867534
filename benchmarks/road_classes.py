"""The classes and objects of `road` on simulated streets. See docs/road-results.md."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from terrasigma.cli.console import table
from terrasigma.road import classes
from terrasigma.road.analysis import METHODS, Analysis, analyse
from terrasigma.road.cloud import DEFAULT_RANGE
from terrasigma.road.depths import RawDepth
from terrasigma.road.objects import Measure
from terrasigma.simulate.photos import View
from terrasigma.uncertainty import class_scores, confusion_matrix

sys.path.insert(0, str(Path(__file__).parents[1] / "training"))
import road_streets


def matched(found: Analysis, view: View) -> Iterator[tuple[str, Measure, float]]:
    """Each measure of a trunk or post, with the truth for the one that most of it lies on."""
    lengths = np.hypot(1, found.grid.right)
    for own in found.objects:
        kind = classes.NAMES.index(own.kind)
        parts = view.parts[(found.ids == own.id) & (view.kinds == kind)]
        if kind not in (classes.TRUNK, classes.LAMP_POST):
            continue
        if 2 * len(parts) < (found.ids == own.id).sum():
            yield "false", own.distance, np.nan
            continue
        is_part = view.parts == np.bincount(parts).argmax()
        # It may be in sight again higher up, through the leaves.
        rows = np.flatnonzero((found.ids == own.id).any(axis=1))
        depth, across = np.median(view.depth[is_part]), is_part[rows].sum(axis=1)
        yield "distance", own.distance, np.median((view.depth * lengths)[is_part])
        yield (
            "width",
            own.width,
            np.median(across[across > 0]) * depth / view.focal / np.median(lengths[is_part]),
        )
        if kind == classes.LAMP_POST:
            yield "height", own.height, view.heights[is_part].max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path("build/streets"))
    parser.add_argument("--validation", action="store_true")
    options = parser.parse_args()
    tables, measures, errors = defaultdict(int), defaultdict(list), []
    for seed in road_streets.VALIDATION if options.validation else road_streets.TEST:
        shot = road_streets.shot(seed, options.cache)
        view, exact = shot.view, RawDepth(shot.view.depth, knows_focal_length=True)
        runs = {
            method: analyse(view.photo, shot.camera, [shot.raw], method=method)
            for method in METHODS
        }
        runs["clusters, exact depth"] = analyse(view.photo, shot.camera, [exact], method="clusters")
        # The sky counts, since it can be taken for a crown.
        is_scored = ~(view.depth > DEFAULT_RANGE[1])
        for name, found in runs.items():
            tables[name] += confusion_matrix(
                view.kinds[is_scored], found.labels[is_scored], len(classes.NAMES)
            )
        found, is_seen = runs["network"], (view.depth <= 80) & (view.parts > -2)
        ratios = (shot.raw.values / view.depth)[is_seen]
        errors.append([np.mean(abs(own - 1)) for own in (ratios, ratios / np.median(ratios))])
        for name, measure, truth in matched(found, view):
            measures[name].append(
                [measure.lower <= truth <= measure.upper, abs(measure.value / truth - 1)]
            )
    print("Simulated raw AbsRel, and with the oracle's scale:", np.mean(errors, axis=0).round(3))
    rows = [["Method", "mIoU", *(classes.NAMES[kind] for kind in classes.ASSETS)]]
    for name, counts in tables.items():
        ious = class_scores(counts).iou[list(classes.ASSETS)]
        rows.append([name, *(f"{iou:.3f}" for iou in (ious.mean(), *ious))])
    print(*table(rows), sep="\n")
    print("Trunks and posts that are not one:", len(measures.pop("false", [])))
    for name, own in measures.items():
        covered, error = np.transpose(own)
        print(
            f"{name}: {len(own)} objects, {covered.mean():.1%} covered, "
            f"median error {np.median(error):.1%}"
        )


if __name__ == "__main__":
    main()
