"""Rebuild the audit's judge, after the built-in model: `make model DATA=FOLDER` runs both.

The judge learns from mistakes planted in simulated scenes and in the training tiles. The places
that the first model left out are seen through that model, so that the judge meets real errors of
a model too. A first judge leaves those places out as well, so that they can test the two together.
"""

import argparse
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import sources
from blind_spots import with_blind_spot
from deliveries import deliver
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from terrasigma.compiled.workers import SERIAL, available_cores
from terrasigma.io.las import open_tile
from terrasigma.lidar.auditing.columns import ALLOWED, USUAL, tables_for
from terrasigma.lidar.auditing.delivery import Delivery, Lesson
from terrasigma.lidar.auditing.evidence import Evidence
from terrasigma.lidar.auditing.judging import JUDGE_PATH, save_judge
from terrasigma.lidar.auditing.sightings import Sightings, add_heights
from terrasigma.lidar.blocks import Block
from terrasigma.lidar.model import Model, load_model
from terrasigma.lidar.schemes import N_CODES
from terrasigma.lidar.sources import Measured, from_arrays, from_tile
from terrasigma.nets.compiled_ops import Perceptron

Rows = tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.float32]]
"""Evidence, whether the label is wrong, and the row's weight."""

_FIRST_SEED = 4_000_000
_SCENES, _CROPS, _DELIVERIES = 300, 520, 7
_CROP_POINTS = (15_000, 200_000)
_BLIND_SHARE = 0.2
_ROWS = 500
_HIDDEN, _EPOCHS, _DECAY = 64, 8, 0.02


def evidence_rows(model: Model, points: Measured, rng: np.random.Generator) -> Iterator[Rows]:
    """For each of a few deliveries of the same points."""
    if rng.random() < _BLIND_SHARE:
        model = with_blind_spot(model, points.codes, rng)
    with Sightings(model) as sightings:
        chunk = sightings.grid.add(points.xyz, points.tags, points.usable)
        sightings.look(SERIAL)
        for _ in range(_DELIVERIES):
            delivered = deliver(points.xyz, points.codes, rng)
            sightings.set_codes(chunk, delivered.codes)
            counts = np.bincount(delivered.codes, minlength=N_CODES)
            lesson = Lesson.draw(sources.ASPRS, counts, counts, [sightings], SERIAL)
            delivery = Delivery.learn(sources.ASPRS, delivered.required, model, lesson)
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


def real_rows(model: Model, tiles: sources.Tiles, folder: Path, seed: int) -> list[Rows]:
    rng, paths, found = np.random.default_rng(seed), tiles.paths(folder), []
    for path in paths:
        tile = next(from_tile(open_tile(path)))
        tile = replace(tile, usable=tile.usable & ~np.isin(tile.codes, [*tiles.scheme.synthetic]))
        for _ in range(max(round(_CROPS * tiles.share / len(paths)), 2)):
            found += evidence_rows(model, _crop(tile, rng), rng)
    return found


def simulated_rows(model: Model, scenes: sources.Scenes, seed: int) -> list[Rows]:
    s, rng = sources.simulated(seed, scenes), np.random.default_rng(seed)
    [points] = from_arrays(s.xyz, s.return_number, s.number_of_returns, s.classification)
    return list(evidence_rows(model, _crop(points, rng), rng))


def all_rows(final: Model, first: Model, folder: Path) -> tuple[list[Rows], list[Rows]]:
    """Without the places that the first model left out, and from them."""
    total, seeds = sum(scenes.share for scenes in sources.SIMULATED), count(_FIRST_SEED)
    each = [s for s in sources.SIMULATED for _ in range(round(_SCENES * s.share / total))]
    with ProcessPoolExecutor(available_cores()) as pool:
        left_out = [pool.submit(real_rows, first, t, folder, next(seeds)) for t in sources.LEFT_OUT]
        kept = [pool.submit(real_rows, final, t, folder, next(seeds)) for t in sources.ALWAYS_IN]
        kept += [pool.submit(simulated_rows, final, scenes, next(seeds)) for scenes in each]
    return tuple([rows for job in jobs for rows in job.result()] for jobs in (kept, left_out))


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
    kept, left_out = all_rows(final, first, folder)
    save_judge(fit_judge(kept), options.work / "first-judge.tsm")
    save_judge(fit_judge(kept + left_out), options.output)


if __name__ == "__main__":
    main()
