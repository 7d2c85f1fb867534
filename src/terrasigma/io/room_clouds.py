"""A point cloud in any format, as metres, with the normals that it may hold."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io import foreign
from terrasigma.io.copc_crs import as_wkt
from terrasigma.io.crs import declared_crs
from terrasigma.io.las import open_tile
from terrasigma.io.units import resolve_units

_NORMALS = ("nx", "ny", "nz"), ("normalx", "normaly", "normalz")
_ASSUMED = "the file names no units, so metres are assumed; see --units"


@dataclass(frozen=True)
class RoomCloud:
    chunks: Iterator[NDArray[np.float64]]
    """Rows of x, y, z and a normal, which is zero where there is none."""
    metres: tuple[float, ...]
    """In one of the file's units, for each axis."""
    wkt: str
    notes: tuple[str, ...]


@contextmanager
def open_room_cloud(path: Path, units: str | None = None) -> Iterator[RoomCloud]:
    """Withheld points count as deleted, and synthetic ones were never measured."""
    with tempfile.TemporaryDirectory() as scratch:
        stored, notes = path, tuple[str, ...]()
        if foreign.is_foreign(path.name):
            notes = foreign.convert(path, stored := Path(scratch, "cloud.las"), str(path), units)
        tile = open_tile(path, stored)
        crs = (declared := declared_crs(tile)).crs
        is_told = bool(units or declared.horizontal or declared.vertical)
        # A room near the origin is as small as a survey in degrees, and has nothing to say so.
        resolved = resolve_units(tile, units if is_told else "m")
        if resolved.zone:
            raise InputError(f"{path} is in degrees or Mercator; project it to metres or feet")
        named = {name.lower().replace("_", "").replace(" ", ""): name for name in tile.field_names}
        normal = next(([named[n] for n in own] for own in _NORMALS if {*own} <= {*named}), [])

        def chunks() -> Iterator[NDArray[np.float64]]:
            for points in tile.chunks():
                rows = np.zeros((len(points), 6))
                rows[:, :3] = resolved.to_metres(points)
                for column, name in enumerate(normal, 3):
                    rows[:, column] = np.nan_to_num(points.field(name), posinf=0, neginf=0)
                yield rows[~(points.withheld | points.synthetic)]

        metres = (
            *resolved.from_file([1, 1]).tolist(),
            1 / float(resolved.heights_to_file(np.ones(()))),
        )
        notes += (*tile.notes, *(resolved.notes if is_told else [*declared.notes, _ASSUMED]))
        yield RoomCloud(chunks(), metres, as_wkt(crs) if crs else "", notes)
