"""A village whose every size is known, built without the simulator."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from pyogrio import raw
from scenes import CORNER, survey, write_tile
from tiling import in_millimetres, write_rows

from terrasigma import objects
from terrasigma.lidar.instances.result import ObjectsResult
from terrasigma.simulate.mistakes import spoil

HOUSES = [(10, 10, 30, 22, 6), (56, 8, 72, 38, 9), (90, 10, 100, 20, 4)]
"""West, south, east, north and height. The second lies across the engine's cells."""
TREES = [(15, 45, 4, 14), (32, 45, 3.5, 12), (38.5, 45, 3.5, 11), (96, 40, 5, 18)]
"""X, y, radius and height. Two of the crowns touch."""
POLES, POLE_HEIGHT, WIRE_ROWS = (10, 110), 12, (63, 65)


def _village():
    random = np.random.default_rng(0)
    x, y = np.mgrid[0.125:120:0.25, 0.125:72:0.25].reshape(2, -1)
    z, codes = random.normal(0, 0.01, len(x)), np.full(len(x), 2)
    for west, south, east, north, height in HOUSES:
        inside = (x > west) & (x < east) & (y > south) & (y < north)
        z[inside], codes[inside] = z[inside] + height, 6
    for east, north, radius, height in TREES:
        away = np.hypot(x - east, y - north) / radius
        inside = (away < 1) & (random.random(len(x)) < 0.8)
        depth = random.exponential(0.5, len(x))
        z[inside], codes[inside] = (height * (1 - 0.6 * away**2) - depth)[inside], 5
    parts = [np.column_stack([x, y, z, codes])]
    up, across = np.arange(0.1, POLE_HEIGHT, 0.1), np.arange(62.5, 65.6, 0.1)
    along = np.arange(POLES[0] + 0.3, POLES[1], 0.3)
    sag = 800 * (np.cosh((along - 60) / 800) - np.cosh(50 / 800))
    lines = [(east, 64, up, 15) for east in POLES]
    lines += [(east, across, POLE_HEIGHT, 15) for east in POLES]
    lines += [(along, north, POLE_HEIGHT + sag, 14) for north in WIRE_ROWS]
    parts += [np.column_stack(np.broadcast_arrays(*line)) for line in lines]
    points = np.vstack(parts)
    return points[:, :3], points[:, 3].astype(np.uint8)


@dataclass
class Run:
    result: ObjectsResult
    folder: Path

    def layer(self, name="objects"):
        meta, _, shapes, columns = raw.read(self.folder / "objects.gpkg", layer=name)
        return dict(zip(meta["fields"], columns, strict=True)) | {"shape": shapes}

    def of(self, kind, layer="objects"):
        table = self.layer(layer)
        return {name: own[table["kind"] == kind] for name, own in table.items()}

    @property
    def counts(self):
        return {group.name: group.objects for group in self.result.kinds}

    @property
    def page(self):
        return (self.folder / "report.html").read_text(encoding="utf-8")


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    def run(source, **options):
        folder = tmp_path_factory.mktemp("objects")
        return Run(objects(source, folder, **options), folder)

    return run


@pytest.fixture(scope="session")
def village():
    """Coordinates from `CORNER`, and codes. Tests change only copies."""
    return _village()


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("tiles"), count()

    def save(xyz, codes, **options):
        path = folder / f"tile{next(numbers)}.laz"
        returns = {"return_number": 1, "number_of_returns": 1}
        return write_tile(path, xyz + CORNER, classification=codes, **returns | options)

    return save


@pytest.fixture(scope="session")
def village_file(village, save):
    return save(*village)


@pytest.fixture(scope="session")
def found(run, village_file):
    return run(village_file, classes="delivered")


@pytest.fixture(scope="session")
def scene():
    """A simulated power line among trees and houses, longer than a halo, with some mistakes."""
    full = in_millimetres(survey(2_000_001, size=200, density=2.5, landscape="corridor"))
    codes = spoil(full.xyz, full.classification, np.random.default_rng(0), 0.01)
    return in_millimetres(full, classification=codes)


@pytest.fixture(scope="session")
def scene_file(scene, tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("whole") / "whole.laz", scene)
