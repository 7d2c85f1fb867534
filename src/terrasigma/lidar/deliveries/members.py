"""A delivery's files, opened."""

import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma import shell
from terrasigma.errors import InputError
from terrasigma.io import foreign
from terrasigma.io.folders import tile_stem
from terrasigma.io.las import Tile, input_errors, open_tile, reading
from terrasigma.io.locations import Location, Remote, stamp
from terrasigma.io.outputs import make_folder, temporary_name, whole_file
from terrasigma.io.units import Lattice, Units
from terrasigma.lidar.deliveries.bench import Bench


@dataclass(frozen=True, eq=False)
class Source:
    tile: Tile
    name: str
    """Of its output. No two in a delivery are alike."""
    location: Location
    """Absolute, unlike the tile's `path`."""
    stamp: str


@dataclass(frozen=True, eq=False)
class Member(Source):
    """A file with its place among the others."""

    units: Units
    inherited_units: str | None = None
    """The delivery's, as `--units` would give them, for a tile that states none."""
    frame: int = 0
    """Only tiles of one frame can be neighbours."""
    footprint: NDArray[np.int64] | None = None
    """Boxes of the world's cells that hold all its points, if it has any others to fit in with."""

    @property
    def n_points(self) -> int:
        return self.tile.point_count

    @property
    def lattice(self) -> Lattice:
        return self.units.lattice(self.tile)


class SetbackError(InputError):
    """Work cannot go on as planned. For each tile: why it is unusable, or None if its points
    merely lie outside its footprint."""

    def __init__(self, tiles: Mapping[str, str | None]) -> None:
        super().__init__(tiles)
        self.tiles = tiles

    def __str__(self) -> str:
        return str(next(iter(self.tiles.values())))


def output_name(path: Location, copc: bool = False) -> str:
    """The input's own, unless that would misstate the format."""
    stem, suffix = tile_stem(path), path.suffix
    if shell.IS_WINDOWS:
        # A URL's name may hold these. A colon or a backslash would even lead out of the folder.
        stem = re.sub(r'[<>:"\\|?*\x00-\x1f]', "_", stem)
    if copc:
        return f"{stem}.copc.laz"
    return stem + (suffix if suffix.lower() in (".las", ".laz") else ".laz")


def open_source(
    path: Location, location: Location, name: str, units: str | None, folder: Location
) -> Source:
    """Another format is converted, to a leftover of `name` in `folder`."""
    with input_errors(path):
        before = stamp(location)
    if not foreign.is_foreign(path.name):
        return Source(open_tile(path, location, quick=True), name, location, before)
    stored = folder / temporary_name(name)
    make_folder(folder)
    with (
        whole_file(stored) as partial,
        tempfile.TemporaryDirectory(dir=partial.parent, prefix=partial.name) as scratch,
    ):
        local, converted = location, Path(scratch) / "converted.las"
        if isinstance(local, Remote):
            with reading(local) as remote, (local := Path(scratch) / "fetched").open("wb") as file:
                shutil.copyfileobj(remote, file)
        notes = foreign.convert(local, converted, str(path), units)
        converted.replace(partial)
    tile = open_tile(path, stored)
    tile.notes += notes
    return Source(tile, name, location, before)


def open_sources(
    units: str | None,
    folder: Location,
    bench: Bench,
    files: Sequence[tuple[Location, Location, str]],
) -> dict[str, Source | str]:
    """By name: the source, or what is wrong with it."""

    def attempt(path: Location, location: Location, name: str) -> Source | str:
        try:
            return open_source(path, location, name, units, folder)
        except InputError as error:
            return str(error)

    return {file[-1]: attempt(*file) for file in files}


def placed(source: Source, units: Units, inherited_units: str | None = None) -> Member:
    if inherited_units:
        note = f"no CRS gives the units, so the other tiles' are assumed: {inherited_units}"
        units = replace(units, notes=(note, *units.notes[1:]))
    return Member(**vars(source), units=units, inherited_units=inherited_units)


def joined(names: Iterable[str | None]) -> str:
    return ", ".join(dict.fromkeys(filter(None, names)))


def crs_names(members: Iterable[Member]) -> str | None:
    return joined(member.units.crs_name for member in members) or None
