"""Cut buildings out of tiles, by their own outlines or by footprints."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import groupby

import numpy as np
import shapely
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.geometry.ranges import ranges
from terrasigma.lidar.instances import runs as cell_sets
from terrasigma.lidar.instances.outlines import Outlines
from terrasigma.lidar.instances.plans import SIDE
from terrasigma.lidar.instances.references import Polygons
from terrasigma.lidar.instances.search import Frame
from terrasigma.roofs.buildings import WIDEST_METRES, Building

_ID_FIELDS = "id", "identificatie", "gml_id", "building_id", "osm_id", "name"
_STRIP_METRES, _SEAM_METRES = 16, 2.0


def by_outlines(frames: Sequence[Frame]) -> list[Building]:
    """As `objects` parts and numbers them."""
    buildings = list[Building]()
    for frame in (frame for frame in frames if len(frame.objects)):
        xyz, objects = np.vstack(frame.building_points), frame.objects
        cells = np.floor(xyz[:, :2] / SIDE).astype(np.int64)
        each = np.column_stack([np.arange(len(xyz)), cells, cells[:, 1] + 1])
        rows, owners, _ = cell_sets.overlaps(each, objects.runs).T
        order = owners.argsort(kind="stable")
        starts = owners[order].searchsorted(np.arange(1, len(objects)))
        outlines = shapely.from_wkb(objects.outlines.well_known_binary())
        tiles = frame.tiles_at(objects.found.xyz[:, :2], slack=WIDEST_METRES)
        parts = np.split(rows[order], starts), outlines, tiles, _are_cut_off(frame, outlines)
        for own, outline, tile, is_cut_off in zip(*parts, strict=True):
            name = str(len(buildings) + 1)
            buildings.append(Building(name, xyz[own], outline, frame.members[tile], {}, is_cut_off))
    return buildings


def by_footprints(frames: Sequence[Frame], polygons: Polygons, ids: list[str]) -> list[Building]:
    """Those that lie on a tile, in the layer's order."""
    found: dict[int, Building] = {}
    for frame in frames:
        index = _Strips(np.vstack([np.empty((0, 3)), *frame.building_points]))
        near = dict(_on_tiles(frame, polygons.in_metres(frame)))
        outlines = np.array([*near.values()], object)
        middles = shapely.get_coordinates(shapely.centroid(outlines))
        tiles, is_on_tile = frame.tiles_at(middles, WIDEST_METRES), frame.tiles_at(middles) >= 0
        are_cut_off = _are_cut_off(frame, outlines)
        for k, (row, outline) in enumerate(near.items()):
            if max(np.ptp(np.reshape(outline.bounds, (2, 2)), axis=0)) > WIDEST_METRES:
                raise InputError(
                    f"footprint {ids[row]} is over {WIDEST_METRES:,} m across; "
                    "give a layer that outlines single buildings"
                )
            if len(xyz := index.within(outline)) or is_on_tile[k]:
                member = frame.members[tiles[k]]
                fields = {name: cells[row] for name, cells in polygons.columns.items()}
                building = Building(ids[row], xyz, outline, member, fields, are_cut_off[k])
                found[row] = max(found.get(row, building), building, key=lambda b: len(b.xyz))
    return [found[row] for row in sorted(found)]


def footprint_ids(polygons: Polygons, field: str | None) -> list[str]:
    """The field's values; by default a usual field's if they are distinct, or else numbers."""
    columns, count = polygons.columns, len(polygons.kind)
    if field is not None and field.lower() not in columns:
        raise InputError(f"the footprints have no field {field!r}, only: {', '.join(columns)}")
    for name in [field.lower()] if field else _ID_FIELDS:
        if len(set(columns.get(name, ())) - {""}) == count:
            return columns[name]
    if field:
        raise InputError(f"the footprints' field {field!r} has empty or repeated values")
    return [str(row + 1) for row in range(count)]


def _are_cut_off(frame: Frame, outlines: NDArray) -> list[bool]:
    """Tiles are grown until they meet, and what they then cover is shrunk by a little more."""
    grown = frame.bounds[frame.points > 0] + _SEAM_METRES * np.array([-1, -1, 1, 1])
    inland = shapely.union_all(shapely.box(*grown.T)).buffer(
        -_SEAM_METRES - SIDE / 2, join_style="mitre"
    )
    shapely.prepare(inland)
    return (~shapely.covers(inland, outlines)).tolist()


def _on_tiles(frame: Frame, rings: Outlines) -> Iterator[tuple[int, shapely.Geometry]]:
    """A national layer may hold millions, so shapes are made only near the tiles."""
    is_near = frame.tiles_at(np.nan_to_num(rings.corners), slack=_STRIP_METRES) >= 0
    near = np.unique(rings.owners.repeat(rings.counts)[is_near])
    rings = rings.only(np.isin(rings.owners, near))
    for owner, own in groupby(rings.rings(), lambda ring: ring[0]):
        parts = [shapely.Polygon(rings.corners[first:last]) for _, _, first, last in own]
        valid = shapely.make_valid(parts, method="structure", keep_collapsed=False)
        if (outline := reduce(shapely.symmetric_difference, valid)).area:
            yield owner, outline


class _Strips:
    """Points sorted into strips from west to east, and from south to north within each."""

    def __init__(self, xyz: NDArray[np.float64]) -> None:
        keys = xyz[:, 0] // _STRIP_METRES + 1j * xyz[:, 1]
        order = np.lexsort((keys.imag, keys.real))
        self._keys, self._xyz = keys[order], xyz[order]

    def within(self, outline: shapely.Geometry) -> NDArray[np.float64]:
        west, south, east, north = outline.bounds
        strips = np.arange(west // _STRIP_METRES, east // _STRIP_METRES + 1)
        firsts, lasts = (self._keys.searchsorted(strips + 1j * y) for y in (south, north))
        near = self._xyz[ranges(firsts, lasts - firsts)]
        return near[shapely.contains_xy(outline, near[:, 0], near[:, 1])]
