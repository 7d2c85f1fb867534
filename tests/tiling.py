"""Cut a survey into tiles with laspy, and put their results back together."""

from dataclasses import dataclass
from pathlib import Path

import laspy
import numpy as np
from scenes import CORNER, write_tile

from terrasigma.simulate import Survey


@dataclass
class Tiles:
    folder: Path
    rows: dict
    """For each file's name, the survey's rows that it holds."""

    def hold(self, expected, outputs, fields):
        """Whether every tile's output has its rows of `expected`."""
        return all(
            np.array_equal(columns(outputs / name, fields), expected[rows], equal_nan=True)
            for name, rows in self.rows.items()
        )


def in_millimetres(scene, **changes):
    """So that every file holds the same coordinates, whatever its offsets."""
    xyz = (scene.xyz - [*scene.xyz[:, :2].min(axis=0), 0] + CORNER).round(3)
    return Survey(**vars(scene) | {"xyz": xyz} | changes)


def write_rows(path, scene, rows=slice(None), **options):
    names = ("classification", "return_number", "number_of_returns")
    dimensions = {name: getattr(scene, name)[rows] for name in names}
    return write_tile(path, options.pop("xyz", scene.xyz[rows]), **dimensions | options)


def cut(scene, folder, side, buffer=0, mixed=False, **options):
    """Tiles are named by column and row. `mixed` varies their version, format and suffix."""
    folder.mkdir(parents=True)
    xy, rows = scene.xyz[:, :2] - CORNER[:2], {}
    for k, place in enumerate(np.unique(xy // side, axis=0)):
        inside = ((xy >= place * side - buffer) & (xy < (place + 1) * side + buffer)).all(axis=1)
        suffix, point_format = [(".laz", 6), (".LAZ", 1), (".Las", 7), (".laz", 3)][k % 4 * mixed]
        name = "t{:.0f}_{:.0f}".format(*place) + suffix
        rows[name] = np.flatnonzero(inside)
        write_rows(folder / name, scene, rows[name], point_format=point_format, **options)
    return Tiles(folder, rows)


def columns(path, fields):
    las = laspy.read(path)
    return np.column_stack([np.asarray(las[name]) for name in fields])


def contents(folder):
    """Hidden files too, but not the journal."""
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def times(folder):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob("t*")}
