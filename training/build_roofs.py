"""Train the built-in roof models: python training/build_roofs.py DATA/roofs

Weights come from AHN3's training split and simulated roofs. Its validation split calibrates them.
"""

import argparse
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from terrasigma.nets.devices import pick_device
from terrasigma.roofs import calibrating, completion_model, typing_model
from terrasigma.roofs.completion_training import train_completion
from terrasigma.roofs.model_files import model_path
from terrasigma.roofs.networks import Network
from terrasigma.roofs.tokens import Tokens
from terrasigma.roofs.type_training import Examples, train_network
from terrasigma.simulate.roof_types import ODD_SHAPES, TYPES, simulate_roofs

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
import roof_data

NETWORKS = Network("points", "linear"), Network("views", "attention")
STEPS = {"points": 2800, "views": 2400, "completion": 6000}
N_SIMULATED, N_BLOCKS = 3000, 300
LEAST_ODDS = -0.5
SOURCES = [
    "AHN3 (Dutch open data), cut into buildings by Huang, Stoter, Peters and Nan, 2022; "
    "model-labelled by rules on their meshes",
    "simulated roofs",
]


def simulated(folder):
    """Kept in `folder`, like the networks, so that a stopped build goes on."""
    if not (path := folder / "simulated.npz").exists():
        shapes = (*TYPES, *TYPES, *ODD_SHAPES, "odd_annex", "odd_annex", "winged")
        names, clouds = zip(*islice(simulate_roofs(shapes), N_SIMULATED), strict=True)
        np.savez(
            path,
            points=np.vstack([cloud - cloud.mean(axis=0) for cloud in clouds]).astype(np.float32),
            offsets=np.cumsum([0, *map(len, clouds)]),
            labels=[TYPES.index(name) if name in TYPES else -1 for name in names],
            class_names=TYPES,
        )
    return roof_data.load(folder, "simulated")


def examples(real, made, simulated_share):
    """The real roofs that the rules refused are few, so each is drawn twice as often."""
    assert real.types == TYPES
    weights = np.where(real.names == "", 2.0, 1.0)
    evenly = np.full(len(made.clouds), simulated_share / len(made.clouds))
    weights = np.r_[weights / weights.sum() * (1 - simulated_share), evenly]
    return Examples(real.clouds + made.clouds, np.r_[real.labels, made.labels], len(TYPES), weights)


def with_blocks(made, real):
    """Add rows of unlike houses, as a tile gives them without footprints. They have no type."""
    random, tokens, blocks = np.random.default_rng(0), Tokens.of(real.clouds), []
    is_pitched = np.isin(real.names, ("gable", "hip", "gable_with_flat_annex"))
    for _ in range(N_BLOCKS):
        rows = random.choice(len(tokens), int(4 * 5 ** random.random()))
        rows[::2] = random.choice(np.flatnonzero(is_pitched), len(rows[::2]))
        houses, corner, heading = [], 0j, 1 + 0j
        for row in rows:
            x, y, z = tokens.to_frame(row, real.clouds[row]).T
            x *= random.choice([-1, 1])
            plan = corner + heading * (y - y.min() + 1j * (x - x.min()))
            houses.append(np.column_stack([plan.real, plan.imag, z + tokens.origin[row, 2]]))
            corner += heading * np.ptp(y)
            heading *= -1j if random.random() < 0.15 else 1
        blocks.append(random.permutation(np.vstack(houses))[:4000].astype(np.float32))
    return replace(made, clouds=made.clouds + blocks, names=np.r_[made.names, [""] * N_BLOCKS])


def kept(path, train):
    if not path.exists():
        np.savez(path, **train())
    with np.load(path) as file:
        return dict(file)


def build_types(real, made, held_out, folder, device):
    lessons = examples(real, with_blocks(made, real), 0.3)

    def member(seed, network):
        job = network, lessons, STEPS[network.kind], device
        weights = kept(folder / f"types-{seed}.npz", lambda: train_network(*job, seed=seed))
        return typing_model.Member(network, weights)

    members = tuple(member(*pair) for pair in enumerate(NETWORKS))
    model = typing_model.TypeModel(TYPES, members, training={"sources": SOURCES})
    opinions = model.consult(Tokens.of(held_out.clouds))
    model = calibrating.with_memory(model, lessons)
    return calibrating.calibrated(model, opinions, held_out.labels, held_out.places)


def build_completion(real, made, held_out, folder, device):
    lessons = examples(real, made, 0.2)
    job = lessons.clouds, lessons.weights, STEPS["completion"], device
    weights = kept(folder / "completion.npz", lambda: train_completion(*job))
    model = completion_model.CompletionModel(weights, LEAST_ODDS, training={"sources": SOURCES})
    return calibrating.widened(model, held_out.clouds)


def main():
    builders = {"types": build_types, "completion": build_completion}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--jobs", nargs="*", choices=builders, default=builders)
    parser.add_argument("--work", type=Path, default=Path("build/roofs"))
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    real, held_out = (roof_data.load(options.data, "ahn3_roofs", own) for own in ("train", "val"))
    given = real, simulated(options.work), held_out, options.work, pick_device(options.device)
    for job in options.jobs:
        builders[job](*given).save(model_path(None, f"roof-{job}"))


if __name__ == "__main__":
    main()
