"""What objects are compared with: a layer of polygons, or the objects of other tiles."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pyproj

from terrasigma.errors import InputError
from terrasigma.io.crs import horizontal_part, is_placed, same_across
from terrasigma.io.folders import Paths, listed
from terrasigma.io.locations import Location
from terrasigma.io.tile_index import read_tables
from terrasigma.lidar.deliveries.studies import Study
from terrasigma.lidar.instances import runs as cell_sets
from terrasigma.lidar.instances.found import Floats, Objects
from terrasigma.lidar.instances.kernels.cells import Numbers
from terrasigma.lidar.instances.legend import KIND_NAMES, kind_named
from terrasigma.lidar.instances.matching import Reference
from terrasigma.lidar.instances.outlines import Outlines
from terrasigma.lidar.instances.search import Frame, Search

_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".zip")
_WIDEST_METRES = 3000
_REMEDY = "give polygons in a GeoPackage, Shapefile or GeoJSON, or classified tiles"


@dataclass(frozen=True)
class Polygons:
    """In their own coordinates. Rings are as in `Outlines`, and any of them may be a hole."""

    kind: Numbers
    rings: Outlines
    crs: pyproj.CRS | None
    notes: list[str]
    columns: dict[str, list[str]]
    """By name, in lower case."""

    @classmethod
    def read(
        cls, path: Path, usual_kind: int, role: str = "reference", remedy: str = _REMEDY
    ) -> Self:
        """The first layer that has any. A column called `kind` may name each one's kind."""
        tables = read_tables(path, role, "polygons", remedy)
        layers = [(table, [*map(_rings, table.outlines or ())]) for table in tables]
        if not (layers := [(table, rings) for table, rings in layers if any(rings)]):
            raise InputError(f"{role} {path} has no polygons; {remedy}")
        table, rings = layers[0]
        named = table.fields
        kinds = np.array([*map(kind_named, named.get("kind", [""] * len(rings)))])
        kinds[~np.isin(kinds, [*KIND_NAMES])] = usual_kind
        owners = np.arange(len(rings)).repeat([*map(len, rings)])
        every = [ring for own in rings for ring in own]
        is_later = np.diff(owners, prepend=-1) == 0
        shapes = Outlines(np.vstack(every), np.array([*map(len, every)]), owners, is_later)
        crs, notes = table.crs, []
        if layers[1:]:
            notes.append(f"{path.name} has {len(layers)} layers of polygons; the first is used")
        if n_others := sum(not own for own in rings):
            notes.append(f"{n_others:,} of the features in {path.name} are not closed polygons")
        # GeoJSON that names no CRS is read as degrees, whatever it holds.
        if crs and crs.is_geographic and np.abs(shapes.corners).max() > 360:
            crs = None
        if not crs:
            notes.append(f"{path.name} gives no CRS, so it is taken to have the tiles'")
        return cls(kinds, shapes, crs, notes, named)

    def within(self, frame: Frame) -> Reference:
        return _covered(frame, self.kind, self.in_metres(frame))

    def in_metres(self, frame: Frame) -> Outlines:
        corners = self.rings.corners
        ours, theirs = (crs and horizontal_part(crs).to_2d() for crs in (frame.crs, self.crs))
        if ours and theirs and is_placed(ours) and is_placed(theirs):
            move = pyproj.Transformer.from_crs(theirs, ours, always_xy=True)
            corners = np.column_stack(move.transform(*corners.T))
        with np.errstate(all="ignore"):
            metres = frame.units.from_file(corners)
        return replace(self.rings, corners=metres)


class ReferenceSource:
    """Polygons are read at once, so that a bad file is refused before any work."""

    def __init__(self, source: Paths, usual_kind: int) -> None:
        self._sources = listed(source)
        layers = [p for p in map(Path, map(str, self._sources)) if p.suffix.lower() in _SUFFIXES]
        if layers and self._sources[1:]:
            raise InputError(f"reference {layers[0]} is one of several; give one layer, or tiles")
        self._polygons = Polygons.read(layers[0], usual_kind) if layers else None
        self.files: Sequence[Location] = layers
        self.notes = self._polygons.notes if self._polygons else []

    def opened(
        self, study: Study, folder: Location, search: Search
    ) -> Callable[[Frame], Reference]:
        if self._polygons:
            return self._polygons.within
        try:
            with replace(study, sources=self._sources).tiles(folder, (), False) as tiles:
                frames = search.frames(tiles)
                for message in tiles.failures.values():
                    raise InputError(message)
        except InputError as error:
            raise InputError(f"reference {error}") from error
        return partial(_from_tiles, frames)


def _from_tiles(frames: Sequence[Frame], frame: Frame) -> Reference:
    """Nothing is reprojected, so only tiles that are measured alike count."""

    def is_alike(other: Frame) -> bool:
        ours, theirs = frame.crs, other.crs
        is_same = not (ours and theirs) or same_across(ours, theirs)
        return is_same and frame.units.zone == other.units.zone

    frames, xy = [*filter(is_alike, frames)], frame.objects.found.xyz[:, :2]
    objects = Objects.joined([other.objects for other in frames])
    found = _covered(frame, objects.found.kind, objects.outlines, objects.runs)
    return replace(found, is_covered=np.any([other.tiles_at(xy) >= 0 for other in frames], axis=0))


def _covered(
    frame: Frame, kinds: Numbers, rings: Outlines, runs: Numbers | None = None
) -> Reference:
    """Those whose middle lies on a tile, and that hold a cell."""
    owners = rings.owners.repeat(rings.counts)
    with np.errstate(invalid="ignore"):
        sums = [np.bincount(owners, axis, len(kinds)) for axis in rings.corners.T]
        middles = np.column_stack(sums) / np.bincount(owners, minlength=len(kinds))[:, None]
    kept = frame.tiles_at(middles) >= 0
    if runs is None:
        rings = rings.only(kept[rings.owners])
        _check_sizes(rings, len(kinds))
        runs = rings.cells()
    kept &= cell_sets.areas(runs, len(kinds)) > 0
    runs = cell_sets.renumbered(runs, np.where(kept, kept.cumsum() - 1, -1))
    outlines, _ = Outlines.around(runs, int(kept.sum()))
    return Reference(kinds[kept], np.flatnonzero(kept) + 1, outlines, runs)


def _check_sizes(rings: Outlines, count: int) -> None:
    """Memory follows the area of each one's box."""
    owners, reaches = rings.owners.repeat(rings.counts), np.full((count, 4), -np.inf)
    np.maximum.at(reaches, owners, np.hstack([rings.corners, -rings.corners]))
    if len(wide := np.flatnonzero((reaches[:, :2] + reaches[:, 2:] > _WIDEST_METRES).any(axis=1))):
        raise InputError(
            f"reference feature {wide[0] + 1} is over {_WIDEST_METRES:,} m across; "
            "give a layer that outlines single objects"
        )


def _rings(corners: Floats) -> list[Floats]:
    """A shape's rings follow each other, and each ends where it began. Lines have none."""
    rings = []
    while len(closed := np.flatnonzero((corners[3:] == corners[:1]).all(axis=1))):
        # Corners may be repeated.
        end = closed[np.diff(closed, append=-1) != 1][0] + 4
        rings.append(corners[:end])
        corners = corners[end:]
    return rings
