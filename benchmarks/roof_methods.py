"""The paper's comparisons: python benchmarks/roof_methods.py DATA/roofs

Each network learns from the training split alone, at its own headings and undamaged, and is then
shown the test split with damage that it never saw.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import roof_data
import torch

from terrasigma.nets.devices import pick_device
from terrasigma.roofs import damage
from terrasigma.roofs.layers import Layers
from terrasigma.roofs.networks import Network
from terrasigma.roofs.tokens import Tokens
from terrasigma.roofs.type_training import Examples, train_network
from terrasigma.roofs.typing_model import Member, TypeModel

METHODS = {
    "Views, attention": (Network("views", "attention"), 0),
    "One view": (Network("views", "single"), 0),
    "Views, max": (Network("views", "max"), 0),
    "Views, mean": (Network("views", "mean"), 0),
    "Attention forced even": (Network("views", "attention"), -1),
    "Attention forced onto one": (Network("views", "attention"), 1),
    "Points, linear attention": (Network("points", "linear"), 0),
    "Points, softmax attention": (Network("points", "softmax"), 0),
}
# ModelNet's unit spheres are grown to the size of a house, for the features are in metres.
SETS = {"ahn3_roofs": (1, False), "modelnet10_slice": (5, True)}


def occluded(xyz, random):
    """As seen from one side, 40° above the horizon: the nearest points of each half metre."""
    xyz, (sine, cosine) = damage.turned(xyz, random), (np.sin(0.7), np.cos(0.7))
    depth, up = xyz[:, 0] * cosine - xyz[:, 2] * sine, xyz[:, 0] * sine + xyz[:, 2] * cosine
    _, pixel = np.unique(xyz[:, 1] // 0.5 + 1j * (up // 0.5), return_inverse=True)
    nearest = np.full(len(xyz), np.inf)
    np.minimum.at(nearest, pixel, depth)
    return xyz[depth < nearest[pixel] + 0.5]


DAMAGES = {
    "Clean": lambda xyz, random: xyz,
    "Turned": damage.turned,
    "Noise": lambda xyz, random: damage.noisy(xyz, 0.15, random),
    "Missing": lambda xyz, random: xyz[~damage.around_point(xyz, 0.3, random)],
    "Sparse": lambda xyz, random: damage.thinned(xyz, 1 / 8, random),
    "Occluded": occluded,
}


def trained(options, examples, name, seed):
    torch.set_num_threads(1)
    network, entropy = METHODS[name]
    job = network, examples, options.steps, pick_device(options.device)
    return Member(network, train_network(*job, seed=seed, view_entropy=entropy, damaged=False))


def compare(options, name):
    size, solid = SETS[name]
    train, test = (roof_data.load(options.data, name, own).labelled for own in ("train", "test"))
    clouds, random = [size * cloud for cloud in train.clouds], np.random.default_rng(0)
    examples = Examples(clouds, train.labels, len(train.types), np.ones(len(clouds)), solid)
    damaged = [
        Tokens.of([harm(size * cloud, random) for cloud in test.clouds], solid=solid)
        for harm in DAMAGES.values()
    ]
    print(f"\n{name}, {options.steps} steps, mean of {options.seeds} seeds")
    print("| Method |", " | ".join(DAMAGES), "| Mean | Views in use |")
    with ProcessPoolExecutor(options.processes) as pool:
        each = partial(pool.submit, trained, options, examples)
        jobs = {method: [each(method, k) for k in range(options.seeds)] for method in METHODS}
        for method, own in jobs.items():
            members = tuple(job.result() for job in own)
            model = TypeModel(train.types, members)
            right = [test.labels == model.consult(t).logits.argmax(-1).T for t in damaged]
            shares = 100 * np.mean(right, axis=(1, 2))
            cells = [f"{share:.1f}" for share in (*shares, shares.mean())]
            print(f"| {method} |", " | ".join(cells), f"| {views_in_use(members[0], damaged[0])} |")


def views_in_use(member, tokens):
    """The exponential of the weights' entropy."""
    if member.network.mixing != "attention":
        return ""
    inputs, flags = member.network.inputs(tokens[:64]), np.zeros((64, 1), np.float32)
    n_types = len(member.weights["types.bias"]) - 1
    weights = member.network.run(Layers(member.weights), inputs, flags, n_types).view_weights
    return f"{np.exp(-(weights * np.log(weights + 1e-12)).sum(axis=1)).mean():.1f}"


def attention_costs():
    from terrasigma.roofs.torch_layers import TorchLayers

    print("\n| Points | Softmax over linear attention, in time |")
    for count in (128, 1024, 8192):
        features, seconds = torch.randn(8192 // count, count, 39), []
        for mixing in ("linear", "softmax"):
            net, flags = TorchLayers(torch.device("cpu")), torch.zeros(len(features), 1)
            run = partial(Network("points", mixing).run, net, features, flags, 6)
            with torch.no_grad():
                run()
                start = time.process_time()
                run()
            seconds.append(time.process_time() - start)
        print(f"| {count} | {seconds[1] / seconds[0]:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="*", choices=SETS, default=SETS)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    for name in options.sets:
        compare(options, name)
    torch.set_num_threads(1)
    attention_costs()


if __name__ == "__main__":
    main()
