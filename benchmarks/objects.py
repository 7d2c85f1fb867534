"""Measure `objects`: its methods and its combined uncertainty. `commands.py` times it.

The test tiles are for reporting. While changing anything, pass --skip-test.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.stats import spearmanr

from terrasigma.compiled.workers import Workers
from terrasigma.io.las import open_tile
from terrasigma.lidar.instances import combining, runs
from terrasigma.lidar.instances.combining import FITTED_WEIGHTS, PARTS, weighted
from terrasigma.lidar.instances.finder import Finder, assembled
from terrasigma.lidar.instances.kernels.opinions import BUILDING, N_KINDS, TREE
from terrasigma.lidar.instances.legend import KIND_NAMES, Legend
from terrasigma.lidar.instances.matching import Reference, matched
from terrasigma.lidar.instances.measures import measured
from terrasigma.lidar.instances.methods import METHODS
from terrasigma.lidar.instances.plans import SIDE
from terrasigma.lidar.model import load_model
from terrasigma.lidar.schemes import N_CODES, load_scheme
from terrasigma.lidar.sources import from_arrays, from_tile
from terrasigma.simulate import airborne, buildings, simulate_survey, vegetation
from terrasigma.simulate.mistakes import mislabel_objects, spoil
from terrasigma.simulate.scene import Scene
from terrasigma.simulate.survey import scan
from terrasigma.uncertainty import error_auroc

CHOOSING_SEED, REPORTING_SEED = 3_000_000, 3_500_000
WRONG_ABOVE, MISSHAPEN_BELOW, THRESHOLD = 0.2, 50, 0.2
"""An object is wrong if more than that share of its points are, and misshapen below that CDM."""
CASES = {
    "real ours": (False, False),
    "real vend": (False, True),
    "sim ours": (True, False),
    "sim vend": (True, True),
}
"""Whether the survey is simulated, and whether its classes are spoilt labels or the model's."""
LANDSCAPES = ("suburb", "town", "city", "industrial", "corridor", "hillside", "forest", "street")
DEVELOPMENT = {
    "validation/br-atlantic-forest.laz": "asprs",
    "validation/us-ca-klamath-forest.laz": "asprs",
    "validation/us-co-lake.laz": "asprs",
    "validation/de-semantickitti-000700.laz": "asprs",
    "validation/de-semantickitti-000750.laz": "asprs",
    "train/fr-lidarhd-montpellier-*": "lidarhd",
    "train/fr-lidarhd-0931-6450.laz": "lidarhd",
    "train/fr-lidarhd-0292-6833-decimated.laz": "lidarhd",
    "train/nl-ahn3-delft-?.laz": "ahn",
    "train/nl-ahn4-amsterdam-2463-9714.laz": "ahn",
}
TEST = {
    "test/au-fusa.laz": "asprs",
    "test/au-house.laz": "asprs",
    "test/cr-pacific-coast-583.laz": "asprs",
    "test/us-hi-forest.laz": "asprs",
    "test/nl-ahn4-corridor-07cz2-14.laz": "ahn",
}
UNLABELLED = {"test/cr-pacific-coast-583.laz": [11]}
"""That survey keeps its flight overlap, unclassified, under the code for roads. It is left out."""
SIZE, EDGE = 110, 10
CODES = np.arange(N_CODES)


def show(name: str, values) -> None:
    print(f"{name:34}", *(f"{v:>9}" if isinstance(v, str) else f"{v:9.3f}" for v in values))


def legend_of(scheme: str, classes: str) -> Legend:
    return Legend.of(load_scheme(scheme), classes, np.zeros(N_CODES, int))


def find(chunks, legend: Legend, model, methods=("hybrid",)) -> list:
    with Finder() as finder, Workers(1) as workers:
        list(map(finder.add, chunks))
        finder.look(model, legend, workers)
        return [assembled(finder.cut(method, workers)) for method in methods]


def chunks_of(survey, codes=None) -> list:
    codes = survey.classification if codes is None else codes
    return list(from_arrays(survey.xyz, survey.return_number, survey.number_of_returns, codes))


def planted(seed: int, kind: int, density: float):
    """A survey of a stand of trees, or of houses 1.5 to 6 m apart; and where each one stands."""
    scene = Scene(SIZE, rng := np.random.default_rng(seed))
    scene.terrain.add_hills(scene.between(0, 20 if kind == TREE else 5), 0.05)
    if kind == TREE:
        tallest, is_conifer = scene.between(10, 32), seed % 2
        apart = tallest * scene.between(0.4, 0.8) * (0.6 if is_conifer else 1)
        places = scene.scatter(10_000 / apart**2)
        plant = vegetation.conifers if is_conifer else vegetation.broadleaves
        plant(scene, places, tallest * rng.uniform(0.55, 1, len(places)))
    else:
        grid, sites = scene.random_frame(0), []
        for row, (along, plot) in product(range(-3, 4), scene.divide(scene.span, 10, 26)):
            site, width = grid.at(along, 26 * row), scene.between(7, 13)
            if scene.contains(site.origin):
                length, floor = plot - scene.between(1.5, 6), scene.ground_level(site)
                eaves, roof = floor + scene.log_between(3, 12), scene.pick(*buildings.ROOFS)
                buildings.wing(scene, site, length, width, eaves, roof, scene.between(0.2, 1))
                if scene.chance(0.5):
                    annex = site.at(0, width / 2 + 2), length / 2, 4.2, floor + 2.7, "flat", 0
                    buildings.wing(scene, *annex)
                sites.append(site.origin)
        places = np.array(sites)
        vegetation.trees(scene, scene.scatter(25), 15)
    survey = scan(scene, airborne.draw_sensor(rng, density), density, rng)
    return survey, np.column_stack([places.real, places.imag])


def detections(objects, kind: int, places: np.ndarray) -> np.ndarray:
    """Objects that hold one of the places, all objects, and all places; away from the edge."""
    is_inner = (np.abs(objects.found.xyz[:, :2] - SIZE / 2) < SIZE / 2 - EDGE).all(axis=1)
    is_own, cells = objects.found.kind == kind, (places // SIDE).astype(int)
    spots = np.column_stack([np.arange(len(cells)), cells, cells[:, 1] + 1])
    spot, holder, _ = runs.overlaps(spots, objects.runs[is_own[objects.runs[:, 0]]]).T
    is_counted = (np.abs(places - SIZE / 2) < SIZE / 2 - EDGE).all(axis=1)
    is_counted[spot] = is_inner[holder]
    return np.array([len({*holder[is_inner[holder]]}), (is_inner & is_own).sum(), is_counted.sum()])


def compare_methods(first_seed: int, n_scenes: int = 8) -> None:
    cases = list(product((BUILDING, TREE), (2, 8, 25)))
    show("F1, by kind and pulses a m²", [f"{KIND_NAMES[k][:5]} {density}" for k, density in cases])
    counts, legend = np.zeros((len(METHODS), len(cases), 3)), legend_of("asprs", "delivered")
    for (k, (kind, density)), scene in product(enumerate(cases), range(n_scenes)):
        survey, places = planted(first_seed + n_scenes * k + scene, kind, density)
        found = find(chunks_of(survey), legend, None, METHODS)
        counts[:, k] += [detections(objects, kind, places) for objects in found]
    for method, (right, found, true) in zip(METHODS, counts.transpose(0, 2, 1), strict=True):
        show(method, 2 * right / (found + true))
    show("True objects", [f"{n:.0f}" for n in counts[0, :, 2]])


def judged(chunks, legend: Legend, model, truth) -> dict:
    """Each object's parts, and whether the legend's `possible` rules out too many of its points."""
    [objects] = find(chunks, legend, model)
    table = measured(objects.found, np.ones(len(objects), bool))
    reference = Reference(truth.found.kind, np.arange(len(truth)), truth.outlines, truth.runs)
    return table | {
        "kind": objects.found.kind,
        "wrong": table["against_delivery"] > WRONG_ABOVE,
        "misshapen": ~(matched(objects, reference)[0].metrics["cdm"] >= MISSHAPEN_BELOW),
    }


def exact(scheme: str, classes: str) -> Legend:
    """For labels whose class 1 is known to be none of the others."""
    legend = legend_of(scheme, classes)
    legend.possible[1] = np.arange(N_KINDS) == 0
    return legend


def spoilt(chunks, legend: Legend, seed: int) -> tuple[list, Legend]:
    """With mistakes planted in the labels. A code then holds both a label and the truth."""
    rng, kinds = np.random.default_rng(seed), legend.chosen[:, 0]
    xyz, codes = (np.concatenate([getattr(c, name) for c in chunks]) for name in ("xyz", "codes"))
    labels = spoil(xyz, codes, rng, 0.01)
    for right, wrong in (([6], 5), ([5], 6)):
        labels = mislabel_objects(xyz, labels, rng, right, wrong, 0.03)
    used, truth = np.unique(codes, return_inverse=True)
    both = (truth * N_KINDS + kinds[labels]).astype(np.uint8)
    each = np.split(both, np.cumsum([len(chunk.xyz) for chunk in chunks[:-1]], dtype=int))
    tables = Legend(
        np.tile(CODES % N_KINDS, (N_KINDS, 1)).T.astype(np.uint8, order="C"),
        legend.possible[used[(CODES // N_KINDS).clip(max=len(used) - 1)]],
    )
    return [replace(c, codes=own) for c, own in zip(chunks, each, strict=True)], tables


def surveys(data: Path, real: dict, seeds: range) -> Iterator[tuple[str, list, str]]:
    for k in seeds:
        density = float(np.exp(np.random.default_rng(k).uniform(0, np.log(25))))
        options = {"landscape": LANDSCAPES[k % len(LANDSCAPES)], "density": density}
        size = float(np.clip(np.sqrt(90_000 / density), 80, 200))
        yield "simulated", chunks_of(simulate_survey(k, size=size, **options)), "asprs"
    for pattern, scheme in real.items():
        tiles = map(open_tile, sorted(data.glob(pattern)))
        chunks = [chunk for tile in tiles for chunk in from_tile(tile)]
        for chunk in chunks:
            chunk.usable[np.isin(chunk.codes, UNLABELLED.get(pattern, []))] = False
        yield pattern, chunks, scheme


def gather(data: Path, real: dict, first_seed: int, model) -> dict:
    """Objects of the model's classes, and of spoilt labels."""
    tables, seeds = [], range(first_seed, first_seed + 48)
    for k, (name, chunks, scheme) in enumerate(surveys(data, real, seeds)):
        read = exact if name == "simulated" or scheme == "lidarhd" else legend_of
        ways = (chunks, read(scheme, "model")), spoilt(chunks, read(scheme, "delivered"), k)
        [truth] = find(chunks, legend_of(scheme, "delivered"), None)
        for is_spoilt, way in enumerate(ways):
            table = judged(*way, model, truth)
            facts = {"spoilt": bool(is_spoilt), "simulated": name == "simulated", "survey": k}
            facts |= {"name": Path(name).stem}
            tables.append(table | {key: np.full(len(table["kind"]), v) for key, v in facts.items()})
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def cases_of(table: dict) -> list[np.ndarray]:
    return [(table["simulated"] == a) & (table["spoilt"] == b) for a, b in CASES.values()]


def log_loss(table: dict, scores: np.ndarray) -> float:
    """Each case counts the same."""
    chances = np.where(table["wrong"], scores, 1 - scores).clip(0.001, 0.999)
    return -np.mean([np.log(chances[rows]).mean() for rows in cases_of(table)])


def fitted(table: dict, parts: tuple[str, ...]) -> dict[str, float]:
    def loss(weights: np.ndarray) -> float:
        return log_loss(table, weighted(table, dict(zip(parts, weights + 1e-12, strict=True))))

    best = minimize(loss, np.full(len(parts), 0.1), bounds=[(0, 5)] * len(parts))
    return dict(zip(parts, best.x.round(2).tolist(), strict=True))


def combinations(table: dict, model) -> dict[str, Callable[[dict], np.ndarray]]:
    """Whatever is fitted, is fitted to this table."""

    def paper(k: float, own: dict) -> np.ndarray:
        return combining.after_the_paper(1 - own["boundary"], own["epistemic"], model, k)

    best = minimize_scalar(lambda x: log_loss(table, paper(np.exp(x), table)), bounds=(0, 8))
    five, six = fitted(table, PARTS[:5]), fitted(table, PARTS)
    print(f"Fitted: {five}; {six}; K = {np.exp(best.x):.0f}")
    weights = {name: {name: 1} for name in PARTS[:5]} | {
        "mean of the five": dict.fromkeys(PARTS[:5], 0.2),
        "five, fitted": five,
        "six, fitted": six,
        "default": FITTED_WEIGHTS,
    }
    sums = {name: partial(weighted, weights=own) for name, own in weights.items()}
    return sums | {"paper": partial(paper, combining.PAPER_K)}


def compare_combinations(split: str, table: dict, ways: dict) -> None:
    cases, wrong = cases_of(table), table["wrong"]
    drawn, misshapen = cases[2], table["misshapen"]
    show(f"{split}: AUROC", [*CASES, "log loss", "outline"])
    for name, way in ways.items():
        scores = way(table)
        each = [error_auroc(1 - scores[rows], ~wrong[rows]) for rows in cases]
        outline = error_auroc(1 - scores[drawn], ~misshapen[drawn])
        show(name, [*each, log_loss(table, scores), outline])
    show("Objects", [str(rows.sum()) for rows in cases])
    show("Wrong", [*(str(wrong[rows].sum()) for rows in cases), "", str(misshapen[drawn].sum())])
    for name in ("default", "paper"):
        is_flagged = ways[name](table) > THRESHOLD
        show(f"{name}: precision", [wrong[rows & is_flagged].mean() for rows in cases])
        show(f"{name}: recall", [is_flagged[rows & wrong].mean() for rows in cases])
    # A survey stands for a tile.
    each = []
    for rows in cases:
        tiles, points = table["survey"][rows], table["points"][rows]
        values = ways["default"](table), table["against_delivery"]
        totals = np.bincount(tiles, points)
        said, true = (
            np.bincount(tiles, own[rows] * points)[totals > 0] / totals[totals > 0]
            for own in values
        )
        each.append([spearmanr(said, true)[0], said.mean(), true.mean()])
    titles = "rank correlation", "mean combined", "mean share wrong"
    for title, values in zip(titles, np.transpose(each), strict=True):
        show(f"Tiles: {title}", values)
    show("Real ours, by survey", ["objects", "wrong", "flagged", "both"])
    is_flagged = ways["default"](table) > THRESHOLD
    for name in np.unique(table["name"][cases[0]]):
        rows = cases[0] & (table["name"] == name)
        show(
            name, [str((rows & own).sum()) for own in (True, wrong, is_flagged, wrong & is_flagged)]
        )


def main() -> None:
    parts = "methods", "combined"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with train, validation and test")
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--skip-test", action="store_true")
    options = parser.parse_args()
    wanted = [options.only] if options.only else parts
    if "methods" in wanted:
        compare_methods((CHOOSING_SEED if options.skip_test else REPORTING_SEED) + 100_000)
    if "combined" in wanted:
        model = load_model()
        table = gather(options.data, DEVELOPMENT, CHOOSING_SEED, model)
        ways = combinations(table, model)
        compare_combinations("Development", table, ways)
        if not options.skip_test:
            compare_combinations("Test", gather(options.data, TEST, REPORTING_SEED, model), ways)


if __name__ == "__main__":
    main()
