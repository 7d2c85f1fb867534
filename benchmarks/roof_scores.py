"""Score the built-in roof models: python benchmarks/roof_scores.py DATA/roofs"""

import argparse
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import roof_baselines
import roof_data
from sklearn.metrics import average_precision_score, roc_auc_score

from terrasigma import roofs
from terrasigma.roofs import damage
from terrasigma.roofs.buildings import Building
from terrasigma.roofs.calibrating import calibrated
from terrasigma.roofs.completion_model import CompletionModel
from terrasigma.roofs.distances import gaps
from terrasigma.roofs.tokens import Tokens
from terrasigma.roofs.typing_model import TypeModel
from terrasigma.simulate.roof_types import RARE_SHAPES, TYPES, simulate_roofs
from terrasigma.uncertainty import expected_calibration_error
from terrasigma.uncertainty.regression import COVERAGE, HALF_WIDTH, interval_score

SITES = {
    "roofn3d_sample": {"saddleback": "gable", "two_sided_hip": "hip", "pyramid": "hip"},
    "trondheim_roofs": {"flat": "flat", "gabled": "gable", "hipped": "hip"},
}
"""Their names in ours. Any other should be called unknown."""


def placed(clouds, seed=0):
    """At random headings and map coordinates, to the millimetre."""
    random = np.random.default_rng(seed)
    shifts = random.uniform(0, [7e5, 6e6, 500], (len(clouds), 3))
    each = zip(clouds, shifts, strict=True)
    return [(damage.turned(own.astype(float), random) + shift).round(3) for own, shift in each]


def column(found, name):
    return np.array([getattr(roof, name) for roof in found])


def alone(model, kind, held_out):
    """One network, with its own calibration."""
    model = model.only(kind)
    opinions = model.consult(Tokens.of(held_out.clouds))
    return calibrated(model, opinions, held_out.labels, held_out.places)


def types(train, held_out, test):
    model, random, clouds = TypeModel.load(), np.random.default_rng(0), placed(test.clouds)
    sparse, known = [damage.thinned(own, 0.25, random) for own in clouds], test.names != ""
    print("| Model | Right | Of nearest type | Quarter density | ECE | Unknown AUROC | Rejects |")
    models = {
        "Built-in": model,
        **{kind: alone(model, kind, held_out) for kind in ("points", "views")},
    }
    for name, own in models.items():
        found, thin = (roofs.classify(given, model=own).roofs for given in (clouds, sparse))
        right = (column(found, "type") == test.names)[known]
        nearest = (column(found, "nearest_type") == test.names)[known].mean()
        quarter = (column(thin, "type") == test.names)[known].mean()
        ece = expected_calibration_error(column(found, "confidence")[known], right)
        auroc = roc_auc_score(~known, column(found, "unknown"))
        caught = (column(found, "type") == "unknown")[~known].mean()
        print(f"| {name} | {right.mean():.1%} | {nearest:.1%} | {quarter:.1%} |", end=" ")
        print(f"{ece:.3f} | {auroc:.3f} | {caught:.0%} called unknown |")
    forest = roof_baselines.fit_forest(train.clouds, train.names)
    chances, thin = (
        forest.predict_proba(roof_baselines.forest_features(own)) for own in (clouds, sparse)
    )
    right, quarter = ((forest.classes_[p.argmax(1)] == test.names)[known] for p in (chances, thin))
    ece = expected_calibration_error(chances.max(1)[known], right)
    auroc = roc_auc_score(~known, -chances.max(1))
    print(f"| Forest | {right.mean():.1%} | | {quarter.mean():.1%} | {ece:.3f} | {auroc:.3f} |")


def other_sites(folder):
    for site, ours in SITES.items():
        own = roof_data.load(folder, site).labelled
        found = roofs.classify(placed(own.clouds)).roofs
        truth = np.array([ours.get(name, "unknown") for name in own.names])
        right = column(found, "type") == truth
        ece = expected_calibration_error(column(found, "confidence"), right)
        print(f"{site}: {right.sum()} of {len(right)} right ({right.mean():.1%}), ECE {ece:.3f}")
        for name in own.types:
            print("  ", name, dict(Counter(column(found, "type")[own.names == name].tolist())))
    made = islice(simulate_roofs((*TYPES, *RARE_SHAPES), seed=1_000_000), 320)
    names, clouds = zip(*made, strict=True)
    found, is_rare = roofs.classify(clouds).roofs, np.isin(names, RARE_SHAPES)
    auroc = roc_auc_score(is_rare, column(found, "unknown"))
    caught = (column(found, "type") == "unknown")[is_rare].mean()
    print(f"Simulated {RARE_SHAPES}, never trained on: AUROC {auroc:.3f}, {caught:.0%} unknown")


def retrieval(train, test):
    random, count = np.random.default_rng(0), len(train.clouds)

    def halves(clouds):
        return placed([own[damage.beyond_line(own, 0.5, random)] for own in clouds])

    matches = roofs.search(train.clouds, halves(test.clouds), top=count).matches
    ranked = train.names[column(matches, "id").astype(int) - 1].reshape(-1, count)
    each = zip(ranked, test.names, strict=True)
    mean = np.mean([average_precision_score(own == name, -np.arange(count)) for own, name in each])
    matches = roofs.search(test.clouds, halves(test.clouds)).matches
    own = np.mean(column(matches, "id") == column(matches, "query")) * 10
    print(f"Half a roof: mAP {mean:.3f}; its own whole is in the top ten for {own:.0%}")


def mean_score(misses, bounds):
    """Of intervals from minus to plus the bound."""
    return interval_score(misses, -bounds, bounds, COVERAGE).mean()


def completion(test):
    model, random, clouds = CompletionModel.load(), np.random.default_rng(0), placed(test.clouds)
    kinds = damage.beyond_line, damage.around_point
    holes = [kinds[k % 2](c, random.uniform(0.25, 0.5), random) for k, c in enumerate(clouds)]
    for has_outline in (False, True):
        scores, misses, bounds = [], [], []
        for whole, hole in zip(clouds, holes, strict=True):
            kept, outline = whole[~hole], Building("", whole).traced() if has_outline else None
            filling = model.fill(Building("", kept, outline), may_grow=not has_outline)
            answers = (
                filling.xyz if len(filling.xyz) else kept,
                roof_baselines.mirror(kept, outline),
                roof_baselines.extend_planes(kept, outline),
            )
            measures = roofs.chamfer_distance, roofs.earth_movers_distance
            scores.append([[measure(own, whole[hole]) for own in answers] for measure in measures])
            misses.append(gaps(filling.xyz, whole))
            bounds.append(HALF_WIDTH * filling.sigma)
        scores, misses, bounds = np.array(scores), np.concatenate(misses), np.concatenate(bounds)
        print(f"{'With' if has_outline else 'Without'} outlines; ours, mirror, planes, in metres")
        print("  Chamfer", scores[:, 0].mean(0).round(2), "EMD", scores[:, 1].mean(0).round(2))
        print("  beyond a line", scores[::2, 0].mean(0).round(2), end="; ")
        print("around a point", scores[1::2, 0].mean(0).round(2), end="; ")
        print(f"the better baseline for each roof {scores[:, 0, 1:].min(1).mean():.2f}")
        constant = mean_score(misses, np.quantile(misses, COVERAGE))
        print(f"  coverage {np.mean(misses < bounds):.1%}, interval score", end=" ")
        print(f"{mean_score(misses, bounds):.2f} against {constant:.2f} for the best constant")
    gains = np.array([len(model.fill(Building("", own)).xyz) / len(own) for own in clouds])
    print(f"Whole roofs: {np.mean(gains > 0):.0%} gain points, {gains.mean():.1%} in all")


def main():
    parts = ["types", "sites", "retrieval", "completion"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test", help="choose designs on val, never on test")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    train = roof_data.load(options.data, "ahn3_roofs", "train").labelled
    test = roof_data.load(options.data, "ahn3_roofs", options.split)
    if "types" in options.parts:
        types(train, roof_data.load(options.data, "ahn3_roofs", "val"), test)
    if "sites" in options.parts:
        other_sites(options.data)
    if "retrieval" in options.parts:
        retrieval(train, test.labelled)
    if "completion" in options.parts:
        completion(test)


if __name__ == "__main__":
    main()
