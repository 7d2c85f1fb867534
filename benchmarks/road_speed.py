"""ZoeDepth as `road` runs it against the stock pipeline, and the time of all that follows it.

Times are CPU seconds on one thread. See docs/road-results.md.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import pipeline

from terrasigma import road
from terrasigma.cli.console import table
from terrasigma.road import constants
from terrasigma.road.depths import RawDepth, estimate_depth
from terrasigma.road.evaluation import score_depths
from terrasigma.road.models import HUB_NAMES, DepthModel, load_model
from terrasigma.road.models.zoedepth import keep_outdoors

sys.path.insert(0, str(Path(__file__).parents[1] / "training"))
from road_frames import Frame, load_frames


class Timed:
    name, knows_focal_length = "zoedepth", False

    def __init__(self, model: DepthModel) -> None:
        self._model = model

    def __call__(self, photo: Image.Image, focal: float) -> np.ndarray:
        self.depth, self.seconds = timed(self._model, photo, focal)
        return self.depth


def timed(work: Callable, *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments, **options), time.process_time() - start


def stock_depth(stock: Any, photo: Image.Image) -> np.ndarray:
    """Its last step, a resize, needs torchvision. The margins are cut here instead."""
    depth = stock.forward(stock.preprocess(photo)).predicted_depth[0].numpy()
    size = np.array(photo.size)
    margins = (3 * np.sqrt(size / 2)).astype(int)
    box = np.tile(depth.shape[::-1] / (size + 2 * margins), 2) * [*margins, *(margins + size)]
    kept = (box[2:] - box[:2]).round().astype(int).tolist()
    return np.asarray(Image.fromarray(depth).resize(kept, Image.Resampling.BILINEAR, box.tolist()))


def errors(frame: Frame, raw: np.ndarray) -> list[float]:
    """AbsRel after the scale is fixed, and with the oracle's scale on raw depths."""
    fixed = estimate_depth([RawDepth(raw)], frame.grid, constants.shipped())
    bands = fixed.bands(frame.grid.lens.shape)[:, *frame.returns]
    plain = np.asarray(Image.fromarray(raw).resize(frame.grid.lens.shape[::-1]))[frame.returns]
    oracle = score_depths("", frame.truth, np.stack([plain] * 3)).oracle_abs_rel
    return [score_depths("", frame.truth, bands).abs_rel, oracle]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--each", type=int, default=2, help="frames of each rig")
    parser.add_argument(
        "--keep", type=Path, help="a folder for raw depths, which spares stock passes"
    )
    options = parser.parse_args()
    torch.set_num_threads(1)
    frames, chosen = load_frames(options.data), []
    for rig in sorted({frame.rig for frame in frames}):
        own = [frame for frame in frames if frame.rig == rig]
        chosen += own[:: -(-len(own) // options.each)]
    stock = pipeline("depth-estimation", HUB_NAMES["zoedepth"], device="cpu")
    # Left to choose, it would take its indoor head for some, and be easy to beat.
    keep_outdoors(stock.model, "zoedepth")
    ours, figures = Timed(load_model("zoedepth", "cpu")), {}
    with tempfile.TemporaryDirectory() as folder:
        stored = options.data / "zoedepth_pred"
        road.measure(chosen[0].folder, folder, depth=stored)  # Loads the kernels.
        for frame in chosen:
            kept = options.keep and options.keep / f"{frame.folder.name}.npz"
            if kept and kept.exists():
                theirs, slow = np.load(kept)["stock"], np.nan
            else:
                with Image.open(frame.folder / "image.jpg") as photo:
                    theirs, slow = timed(stock_depth, stock, photo.convert("RGB"))
            _, whole = timed(road.measure, frame.folder, folder, models=[ours], overwrite=True)
            row = [
                slow,
                ours.seconds,
                whole - ours.seconds,
                *errors(frame, theirs),
                *errors(frame, ours.depth),
            ]
            figures[frame.folder.name] = row
            print(frame.folder.name, np.round(row, 3), file=sys.stderr, flush=True)
            if kept:
                np.savez(kept, stock=theirs, ours=ours.depth)
    rigs = np.array([frame.rig for frame in chosen])
    groups = {rig: rigs == rig for rig in rigs} | {"not kitti": rigs != "kitti", "all": rigs != ""}
    rows = [["Rig", "Frames", "Speed-up", "After/network", "Stock s", "Ours s", "After s"]]
    rows[0] += ["Stock AbsRel", "oracle", "Our AbsRel", "oracle"]
    for name, is_in in groups.items():
        means = np.array([*figures.values()])[is_in].mean(axis=0)
        ratios = means[0] / means[1], means[2] / means[1]
        rows.append([name, str(is_in.sum()), *(f"{n:.3f}" for n in (*ratios, *means))])
    print(*table(rows), sep="\n")


if __name__ == "__main__":
    main()
