"""Simulated streets as `road` sees them, for training and for scoring."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from terrasigma.io.cameras import Camera
from terrasigma.road.depths import RawDepth
from terrasigma.simulate.photos import Street, View, like_a_network, photograph

# Seeds. Designs were compared on VALIDATION; TEST gives the published figures.
TRAIN, VALIDATION, TEST = range(600), range(10_000, 10_024), range(20_000, 20_060)


@dataclass(frozen=True)
class Shot:
    view: View
    camera: Camera
    raw: RawDepth


def shot(seed: int, cache: Path) -> Shot:
    path = cache / f"{seed}.npz"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(path, **vars(photograph(Street(np.random.default_rng(seed)))))
    with np.load(path) as stored:
        view = View(**{name: stored[name][()] for name in stored})
    rows, columns = view.depth.shape
    focal, height = float(view.focal), float(view.camera_height)
    camera = Camera(focal, focal, columns / 2 - 0.5, rows / 2 - 0.5, columns, rows, height_m=height)
    return Shot(view, camera, RawDepth(like_a_network(view, np.random.default_rng([seed, 1]))))
