"""Each network with each method, and the size of ensembles, on Indian Pines."""

import argparse
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

from spectral_scenes import PINES, Site, run_all, scores, teacher

from terrasigma.nets.ensembles import Members
from terrasigma.nets.methods import USUAL_MEMBERS, Method
from terrasigma.spectral.model import Design
from terrasigma.spectral.networks import NETWORKS
from terrasigma.spectral.training import teach

STUDENT = "deep, as a student"
SIZES = {"deep": (1, 2, 3), "spatial-dropout": (2, 4, 20)}


def job(folder: Path, network: str, name: str, seed: int, device: str, steps: int) -> dict:
    site, start = Site.read(folder), time.perf_counter()
    design = Design(network, Method(name.split(",")[0]), name == STUDENT)
    trainer = teacher(site.scene, seed, device, network)
    model, held = teach(replace(trainer, steps=steps or trainer.steps), design)
    figures = {"held-out OA": held.accuracy, "training s": time.perf_counter() - start}
    truth, whole = site.truth(), model.predictor.network
    figures = scores(site.segment(model)[0], truth) | site.weather(model, seed) | figures
    rows = {f"{network}, {name}": figures}
    for size in SIZES.get(name, ()):
        whole.passes = size
        part = Members(whole.members[:size]) if name == "deep" else whole
        smaller = replace(model, predictor=replace(model.predictor, network=part))
        rows[f"{network}, {name} of {size}"] = scores(site.segment(smaller)[0], truth)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder that holds {PINES}/")
    parser.add_argument("--networks", nargs="+", default=[*NETWORKS], choices=[*NETWORKS])
    names = [STUDENT, *USUAL_MEMBERS]
    parser.add_argument("--methods", nargs="+", default=names, choices=names)
    parser.add_argument("--steps", type=int, default=0, help="0 takes each network's usual number")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    names, seeds = options.methods, range(options.seeds)
    jobs = product(
        [options.data / PINES], options.networks, names, seeds, [options.device], [options.steps]
    )
    run_all(job, jobs, options.jobs)


if __name__ == "__main__":
    main()
