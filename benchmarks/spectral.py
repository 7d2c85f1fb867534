"""`spectral` with default settings on two real scenes: accuracy, few labels, and the unknown."""

import argparse
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import rasterio
from sklearn.metrics import roc_auc_score
from spectral_scenes import CLOUD_SHARE, JASPER, PINES, SHADOW_DEPTH, Site, run_all, scores, teacher

from terrasigma.nets.methods import Method
from terrasigma.simulate.weather import cloud_cover, shadowed
from terrasigma.spectral.model import Design
from terrasigma.spectral.training import teach
from terrasigma.spectral.windows import untrusted

DEFAULT, FEW = Design("pixel", Method(), True), 5


def usual(site: Site, seed: int, seeds: int) -> dict:
    trainer, truth = teacher(site.scene, seed, "cpu"), site.truth()
    model, held = teach(trainer, DEFAULT)
    found, novelty = site.segment(model)
    rows = {"test": scores(found, truth) | {"held-out OA": held.accuracy}}
    rows["cloud, simulated"] = site.weather(model, seed) | mask(site, model, novelty, seed)
    if site.folder.name == PINES:
        rows["buffered"] = scores(found, site.truth("test_buffered"))
    else:
        rows |= mixed(site, found, truth)
    # Each seed takes its share of the classes. Only the predictor is trained anew.
    outlook, labels, aurocs = trainer.outlook(), site.scene.labels, []
    for left in range(seed, len(site.scene.names), seeds):
        kept = np.where(labels == left, np.int16(-1), labels)
        other = replace(model, predictor=trainer.predictor(DEFAULT, outlook, kept, ""))
        epistemic = site.segment(other)[0].epistemic[0]
        aurocs.append(roc_auc_score(truth[truth >= 0] == left, epistemic[truth >= 0]))
    return rows | {"a class left out": {"AUROC": np.mean(aurocs), "worst": np.min(aurocs)}}


def mask(site: Site, model, novelty: np.ndarray, seed: int) -> dict[str, float]:
    """The shares that the mask covers: of test pixels in the clear, and of those in shadow."""
    scene, is_tested = site.scene, site.truth() >= 0
    cover = cloud_cover(novelty.shape, CLOUD_SHARE, np.random.default_rng(100 + seed))
    dark = site.segment(
        model, shadowed(scene.spectra, cover, SHADOW_DEPTH, scene.bands.wavelengths)
    )
    return {
        "masked, no cloud": untrusted(novelty, scene.is_valid)[is_tested].mean(),
        "masked in shadow": untrusted(dark[1], scene.is_valid)[is_tested & (cover > 0.5)].mean(),
    }


def mixed(site: Site, found, truth: np.ndarray) -> dict[str, dict]:
    """By the share of a pixel's chief material."""
    with rasterio.open(site.folder / "abundance.tif") as raster:
        purity = raster.read().max(axis=0)
    values = {name: getattr(found, name)[0] for name in ("confidence", "aleatoric", "epistemic")}
    values["right"] = found.label[0] == truth
    return {
        f"purity {low} to {high}": {"pixels": own.sum()}
        | {k: v[own].mean() for k, v in values.items()}
        for low, high in pairwise([0, 0.5, 0.6, 0.8, 1])
        for own in [(truth >= 0) & (purity > low) & (purity <= high)]
    }


def few(site: Site, seed: int, seeds: int) -> dict:
    every, random, truth = site.scene.labels, np.random.default_rng(100 + seed), site.truth()
    labels = np.full_like(every, -1)
    for label in range(every.max() + 1):
        labels.flat[random.choice(np.flatnonzero(every == label), FEW, replace=False)] = label
    model, _ = teach(teacher(replace(site.scene, labels=labels), seed, "cpu"), DEFAULT)
    svm, pixels = site.svm(labels)
    peer = svm.score(pixels[truth.ravel() >= 0], truth[truth >= 0])
    return {f"{FEW} pixels a class": scores(site.segment(model)[0], truth) | {"SVM's OA": peer}}


def job(part, folder: Path, seed: int, seeds: int) -> dict:
    return {f"{folder.name}, {k}": v for k, v in part(Site.read(folder), seed, seeds).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {PINES}/ and {JASPER}/")
    parser.add_argument("--seeds", type=int, default=3, choices=[1, 2, 3, 4])
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    folders, seeds = [options.data / PINES, options.data / JASPER], range(options.seeds)
    run_all(job, product([usual, few], folders, seeds, [options.seeds]), options.jobs)


if __name__ == "__main__":
    main()
