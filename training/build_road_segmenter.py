"""Rebuild the segmenter of `road` from simulated streets alone. See docs/road-results.md."""

import argparse
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import road_streets
import torch
from PIL import Image
from scipy import ndimage
from torch import Tensor, nn
from torch.nn import functional

from terrasigma.io.model_file import write_model
from terrasigma.nets.training import Schedule, fit
from terrasigma.road import classes, constants, segmenter
from terrasigma.road.cloud import DEFAULT_RANGE, FEATURES, Cloud, make_cloud
from terrasigma.road.depths import Depth, estimate_depth
from terrasigma.road.grid import Grid
from terrasigma.road.lens import fit_lens
from terrasigma.road.selection import select

CROP, BATCH, N_FEATURES = (128, 160), 6, 4
RARE = classes.CURB, classes.TRUNK, classes.LAMP_POST
FAR_WEIGHT = 0.3


@dataclass(frozen=True)
class Example:
    photo: np.ndarray
    shapes: np.ndarray
    labels: np.ndarray
    is_near: np.ndarray
    places: list[np.ndarray]
    """Some pixels of each rare class that it has."""


class Torch(nn.Module):
    """The segmenter's operations. A layer is made when it is first used."""

    def __init__(self) -> None:
        super().__init__()
        self.weights, self.norms = nn.ParameterDict(), nn.ModuleDict()

    def convolve(self, x: Tensor, name: str, width: int, size: int, last: bool = False) -> Tensor:
        if name not in self.weights:
            fan = size * size * x.shape[1]
            self.weights[name] = nn.Parameter(torch.randn(width, fan) / fan**0.5)
            self.norms[name] = nn.BatchNorm2d(width, momentum=0.02)
            nn.init.constant_(self.norms[name].weight, 2.5 if last else 1)
        weights = self.weights[name].view(width, size, size, -1).permute(0, 3, 1, 2)
        x = self.norms[name](functional.conv2d(x, weights, padding=size // 2))
        return x if last else x.relu_()

    def join(self, first: Tensor, second: Tensor) -> Tensor:
        return torch.cat([first, second], dim=1)

    def fold(self, x: Tensor) -> Tensor:
        count, _, rows, columns = x.shape
        blocks = x.permute(0, 2, 3, 1).reshape(count, rows // 2, 2, columns // 2, -1)
        return blocks.transpose(2, 3).flatten(3).permute(0, 3, 1, 2)

    def unfold(self, x: Tensor) -> Tensor:
        count, _, rows, columns = x.shape
        blocks = x.unflatten(1, (2, 2, -1)).permute(0, 3, 4, 1, 5, 2)
        return blocks.reshape(count, -1, 2 * rows, 2 * columns)

    def enlarge(self, x: Tensor) -> Tensor:
        return functional.interpolate(x, scale_factor=2)

    @torch.no_grad()
    def arrays(self) -> dict[str, np.ndarray]:
        """With each norm folded into its layer."""
        found = {}
        for name, norm in self.norms.items():
            gain = norm.weight / (norm.running_var + norm.eps).sqrt()
            found[name] = (self.weights[name].T * gain).contiguous().numpy()
            found[f"{name}.bias"] = (norm.bias - norm.running_mean * gain).numpy()
        return found


def geometry(shot: road_streets.Shot, farthest: float) -> tuple[Depth, Cloud]:
    grid = Grid.of(fit_lens(shot.camera, shot.view.depth.shape))
    depth = estimate_depth([shot.raw], grid, constants.shipped())
    return depth, make_cloud(depth.metres, depth.points, grid.focal, (1, farthest))


def chosen_features(cache: Path) -> list[str]:
    features, labels = [], []
    for seed in road_streets.TRAIN[:30]:
        shot = road_streets.shot(seed, cache)
        cloud = geometry(shot, DEFAULT_RANGE[1])[1]
        is_used = cloud.is_kept & np.isin(shot.view.kinds, classes.ASSETS)
        features.append(cloud.features[:, is_used][:, ::10])
        labels.append(shot.view.kinds[is_used][::10])
    return [FEATURES[k] for k in select(np.hstack(features), np.hstack(labels), N_FEATURES)]


def example(seed: int, cache: Path, features: list[str]) -> Example:
    shot, rng = road_streets.shot(seed, cache), np.random.default_rng(seed)
    depth, cloud = geometry(shot, rng.choice([25, 40, 40, 80]))
    shapes = np.stack(segmenter.shape_inputs(depth, cloud, features), axis=2).astype(np.float16)
    packed = io.BytesIO()
    Image.fromarray(shot.view.photo).save(packed, "JPEG", quality=95, subsampling=int(seed % 3))
    labels, is_near = shot.view.kinds, ~(shot.view.depth > DEFAULT_RANGE[1] + 5)
    places = [np.argwhere((labels == kind) & is_near)[::20].copy() for kind in RARE]
    photo = np.asarray(Image.open(packed))
    return Example(photo, shapes, labels, is_near, [own for own in places if len(own) > 2])


def retouched(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As another camera might have taken it."""
    light = photo.astype(np.float32) / 255
    grey = (light[..., :1] + light[..., 1:2] + light[..., 2:]) / 3
    light = grey + rng.uniform(0.4, 1.3) * (light - grey)
    light += rng.uniform(-0.7, 1.2) * (grey - ndimage.uniform_filter(grey, (3, 3, 1)))
    light = light.clip(0, 1) ** rng.lognormal(0, 0.25) * rng.lognormal(0, 0.2)
    light += (rng.random() < 0.2) * rng.uniform(0, 0.4) * (0.8 - light)
    return 255 * (light * rng.lognormal(0, 0.055, 3).astype(np.float32)).clip(0, 1)


def crop(examples: list[Example], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    own = examples[rng.integers(len(examples))]
    centre = rng.integers(own.labels.shape)
    if own.places and rng.random() < 0.65:
        centre = rng.choice(own.places[rng.integers(len(own.places))]) + rng.integers(-50, 50, 2)
    corner = (centre - np.array(CROP) // 2).clip(0, np.subtract(own.labels.shape, CROP))
    window = tuple(slice(start, start + side) for start, side in zip(corner, CROP, strict=True))
    colours = np.stack(segmenter.photo_inputs(retouched(own.photo[window], rng)), axis=2)
    inputs = np.concatenate([colours, own.shapes[window]], axis=2, dtype=np.float32)
    way = rng.choice([-1, 1])
    return inputs[:, ::way], own.labels[window][:, ::way], own.is_near[window][:, ::way]


def loss_of(network: Torch, batch: tuple[Tensor, ...]) -> Tensor:
    """Cross-entropy, and a soft IoU that makes the thin classes count."""
    inputs, labels, is_near = batch
    logs = segmenter.logits_of(network, inputs.permute(0, 3, 1, 2)).log_softmax(dim=1)
    weights, own = torch.where(is_near, 1, FAR_WEIGHT), logs.gather(1, labels.long()[:, None])[:, 0]
    kinds, empty = labels.flatten().long(), torch.zeros(len(classes.NAMES))
    both = empty.index_add(0, kinds, (weights * own.exp()).flatten())
    claimed = (logs.exp() * weights[:, None]).sum(dim=(0, 2, 3))
    either = claimed + empty.index_add(0, kinds, weights.flatten()) - both
    return -(weights * own).mean() + 2 * (1 - ((both + 50) / (either + 50)).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path("build/streets"))
    parser.add_argument("--streets", type=int, default=len(road_streets.TRAIN))
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument(
        "-o", type=Path, default=Path(segmenter.__file__).parent / "data/segmenter.tsm"
    )
    options = parser.parse_args()
    features = chosen_features(options.cache)
    print("The filter chose", *features, sep="\n  ", flush=True)
    seeds = road_streets.TRAIN[: options.streets]
    examples = [example(seed, options.cache, features) for seed in seeds]
    network, losses = Torch(), []

    def draw(rng: np.random.Generator) -> tuple[Tensor, ...]:
        crops = [crop(examples, rng) for _ in range(BATCH)]
        return tuple(torch.from_numpy(np.stack(part)) for part in zip(*crops, strict=True))

    def noted(batch: tuple[Tensor, ...]) -> Tensor:
        losses.append((loss := loss_of(network, batch)).item())
        return loss

    def save(_: str, step: int, steps: int) -> None:
        if step % 250 == 0 or step == steps:
            print(f"Step {step}: loss {np.mean(losses[-250:]):.3f}", flush=True)
            made = {"trained_on": f"{len(seeds)} simulated streets", "steps": step}
            described = {"classes": classes.NAMES, "features": features, **made}
            write_model(options.o, segmenter.KIND, described, network.arrays())

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    loss_of(network, draw(np.random.default_rng(0)))
    schedule = Schedule(options.steps, learning_rate=0.006, batches_per_step=1)
    fit(list(network.parameters()), draw, noted, schedule, save)


if __name__ == "__main__":
    main()
