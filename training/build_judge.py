"""Rebuild the audit's judge, after the built-in model: `make model DATA=FOLDER` runs both.

The judge learns from mistakes planted in simulated scenes and in the training tiles. The places
that the first model left out are seen through that model, so that the judge meets real errors of
a model too. A first judge leaves those places out as well, so that they can test the two together.
"""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import sources
from blind_spots import with_blind_spot
from deliveries import deliver
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from terrasigma.compiled.workers import SERIAL
from terrasigma.io.las import open_tile
from terrasigma.lidar.auditing.delivery import Delivery
from terrasigma.lidar.auditing.evidence import ALLOWED, USUAL, Evidence, tables_for
from terrasigma.lidar.auditing.judging import JUDGE_PATH, save_judge
from terrasigma.lidar.auditing.sightings import Sightings, add_heights
from terrasigma.lidar.blocks import Block
from terrasigma.lidar.model import Model, load_model
from terrasigma.lidar.schemes import N_CODES, Scheme
from terrasigma.lidar.sources import Measured, from_arrays, from_tile
from terrasigma.nets.compiled_ops import Perceptron

Rows = tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.float32]]
"""Evidence, whether the label is wrong, and the row's weight."""

_FIRST_SEED = 4_000_000
_SCENES, _CROPS, _DELIVERIES = 300, 520, 3
_CROP_POINTS = (15_000, 200_000)
_BLIND_SHARE = 0.2
_ROWS = 900
_HIDDEN, _EPOCHS, _DECAY = 64, 8, 0.02


def evidence_rows(
    model: Model, scheme: Scheme, points: Measured, rng: np.random.Generator
) -> Iterator[Rows]:
    """For each of a few deliveries of the same points."""
    if rng.random() < _BLIND_SHARE:
        model = with_blind_spot(model, points.codes, rng)
    with Sightings(model) as sightings:
        chunk = sightings.grid.add(points.xyz, points.tags, points.usable)
        sightings.look(SERIAL)
        for _ in range(_DELIVERIES):
            delivered = deliver(points.xyz, points.codes, rng)
            sightings.set_codes(chunk, delivered.codes)
            counts = np.bincount(delivered.codes, minlength=N_CODES)[None]
            delivery = Delivery.learn(scheme, delivered.required, counts, [sightings], SERIAL)
            block = Block(
                sightings.grid, *np.quantile(sightings.grid.cells()[0], [0, 1], 0).astype(int), 0
            )
            evidence = Evidence(block, sightings, delivery, tables_for(delivery))
            [piece] = block.pieces()
            descriptions = sightings.descriptions.read(piece.runs)
            add_heights(sightings.heights.read(piece.runs), descriptions)
            facts, rivals, _ = evidence.on(
                piece.cloud, sightings.codes.read(piece.runs), descriptions
            )
            wrong = delivered.wrong[sightings.grid.places(chunk)]
            yield _drawn(facts[rivals >= 0], wrong[rivals >= 0], rng)


def _drawn(facts: NDArray, wrong: NDArray, rng: np.random.Generator) -> Rows:
    """As many plain right labels as doubted right ones, and as wrong ones."""
    strata = np.where(wrong, 2, facts[:, [ALLOWED, USUAL]].min(axis=1) < 0)
    rates = np.minimum(_ROWS / np.maximum(np.bincount(strata, minlength=3), 1), 1)[strata]
    kept = rng.random(len(rates)) < rates
    return facts[kept], wrong[kept], (1 / rates[kept] / len(rates) ** 0.5).astype(np.float32)


def _crop(tile: Measured, rng: np.random.Generator) -> Measured:
    """Sometimes thinned or without returns, as from a poorer sensor."""
    rows = np.flatnonzero(
        tile.usable & (rng.random(len(tile.xyz)) < rng.choice([1, 1, 1, 0.3, 0.1]))
    )
    distances = np.abs(tile.xyz[rows, :2] - tile.xyz[rng.choice(rows), :2]).max(axis=1)
    rows = rows[distances.argsort()[: rng.integers(*_CROP_POINTS)]]
    tags = tile.tags[rows] * np.uint8(rng.random() < 0.85)
    return Measured(tile.xyz[rows], tags, tile.usable[rows], tile.codes[rows])


def real_rows(model: Model, folder: Path, groups: Sequence[sources.Tiles], seed: int) -> list[Rows]:
    rng, found = np.random.default_rng(seed), []
    for tiles in groups:
        paths = tiles.paths(folder)
        for path in paths:
            tile = next(from_tile(open_tile(path)))
            tile = replace(
                tile, usable=tile.usable & ~np.isin(tile.codes, [*tiles.scheme.synthetic])
            )
            for _ in range(max(round(_CROPS * tiles.share / len(paths)), 2)):
                found += evidence_rows(model, sources.ASPRS, _crop(tile, rng), rng)
    return found


def simulated_rows(model: Model) -> list[Rows]:
    total, found = sum(scenes.share for scenes in sources.SIMULATED), []
    each = [s for s in sources.SIMULATED for _ in range(round(_SCENES * s.share / total))]
    for seed, scenes in enumerate(each, _FIRST_SEED):
        s, rng = sources.simulated(seed, scenes), np.random.default_rng(seed)
        [points] = from_arrays(s.xyz, s.return_number, s.number_of_returns, s.classification)
        found += evidence_rows(model, sources.ASPRS, _crop(points, rng), rng)
    return found


def fit_judge(rows: Sequence[Rows]) -> Perceptron:
    facts, wrong, weights = map(np.concatenate, zip(*rows, strict=True))
    estimator = MLPClassifier(
        hidden_layer_sizes=(_HIDDEN,),
        batch_size=2048,
        max_iter=_EPOCHS,
        warm_start=True,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for rate in (0.005, 0.0005):
            estimator.set_params(learning_rate_init=rate, alpha=_DECAY)
            estimator.fit(facts, wrong, sample_weight=weights / weights.mean())
    return Perceptron.of(estimator.coefs_, estimator.intercepts_)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds train/")
    parser.add_argument("-o", "--output", type=Path, default=JUDGE_PATH)
    parser.add_argument("--work", type=Path, default=Path("build/model"))
    options = parser.parse_args()
    final, folder = load_model(), options.data / "train"
    first = replace(load_model(options.work / "first.tsm"), calibration=final.calibration)
    rows = simulated_rows(final) + real_rows(final, folder, sources.ALWAYS_IN, 0)
    save_judge(fit_judge(rows), options.work / "first-judge.tsm")
    save_judge(fit_judge(rows + real_rows(first, folder, sources.LEFT_OUT, 1)), options.output)


if __name__ == "__main__":
    main()
