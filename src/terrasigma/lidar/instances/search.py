"""Find the objects of a delivery, parcel by parcel."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyproj
from numpy.typing import NDArray

from terrasigma.io.crs import declared_crs
from terrasigma.io.las import Points
from terrasigma.io.units import Units
from terrasigma.lidar.blocks import TAG_BITS, BlockGrid, Chunk, runs_of
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.reading import read_tiles
from terrasigma.lidar.deliveries.sweeps import in_parcels, walk
from terrasigma.lidar.deliveries.tile_set import TileSet
from terrasigma.lidar.instances.finder import Finder, Haul, assembled
from terrasigma.lidar.instances.found import Floats, Objects
from terrasigma.lidar.instances.kernels.cells import Numbers
from terrasigma.lidar.instances.kernels.opinions import BUILDING, GROUND, N_KINDS, OURS
from terrasigma.lidar.instances.legend import Legend
from terrasigma.lidar.labelling import FIELDS
from terrasigma.lidar.model import Model
from terrasigma.lidar.schemes import N_CODES, Scheme
from terrasigma.lidar.sources import Measured, from_records
from terrasigma.lidar.staging import Parcel, Staged

_NEVER_CLASSIFIED = 0
_TileFacts = tuple[tuple[float, ...], int]
"""Its bounds, and its points."""


@dataclass(frozen=True)
class Frame:
    """Tiles that are each other's context, and their objects."""

    members: list[Member]
    bounds: Floats
    """Each tile's, in metres and without copies or far strays."""
    points: Numbers
    objects: Objects
    building_points: list[Floats]
    """In parts, and only from a search `for_roofs`."""

    @property
    def units(self) -> Units:
        return self.members[0].units

    @cached_property
    def crs(self) -> pyproj.CRS | None:
        return declared_crs(self.members[0].tile).crs

    def tiles_at(self, xy: Floats, slack: float = 0.0) -> Numbers:
        """For each place, the tile that it lies deepest in; or -1 if none is within `slack`."""
        order = xy[:, 0].argsort()
        tiles, depths, east = np.full(len(xy), -1), np.full(len(xy), -slack), xy[order, 0]
        for k in np.flatnonzero(self.points):
            box = self.bounds[k]
            rows = order[slice(*east.searchsorted([box[0] - slack, box[2] + slack]))]
            depth = np.minimum(xy[rows] - box[:2], box[2:] - xy[rows]).min(axis=1)
            is_deeper = depth > depths[rows]
            tiles[rows[is_deeper]], depths[rows[is_deeper]] = k, depth[is_deeper]
        return tiles


@dataclass(frozen=True)
class _Done:
    tiles: Mapping[str, _TileFacts]
    hauls: list[Haul]


@dataclass(frozen=True)
class Search:
    scheme: Scheme
    classes: str
    method: str
    model: Model | None = None
    code_counts: Numbers | None = None
    """Of the whole delivery. A parcel that is all of it counts them as it reads."""
    for_roofs: bool = False
    """Find only buildings, keep their points, and ask the model only of tiles that have none."""

    def frames(self, tiles: TileSet) -> list[Frame]:
        search = self
        needs_counts = self.classes == "auto" and not self.for_roofs
        if needs_counts and len(in_parcels(tiles, [*tiles.members.values()])) > 1:
            tiles.gather(self._count, counts := dict[str, Numbers](), "Counting classes")
            search = replace(self, code_counts=np.sum([counts[n] for n in tiles.members], axis=0))
        facts, hauls = dict[str, _TileFacts](), defaultdict[int, list[Haul]](list)
        for done in walk(tiles, search._parcel, self._measure, "Finding objects"):
            facts |= done.tiles
            hauls[tiles.members[min(done.tiles)].frame] += done.hauls
        frames = []
        for k, members in enumerate(tiles.layout.frames):
            bounds, points = zip(*(facts[member.name] for member in members), strict=True)
            found = assembled(hauls[k]), [part for own in hauls[k] for part in own.building_points]
            frames.append(Frame(members, np.array(bounds), np.array(points), *found))
        return frames

    def _measure(self, points: Points, units: Units) -> Measured:
        plain = from_records(points, units)
        usable, codes = plain.usable, plain.codes.astype(np.uint16)
        if self.scheme.synthetic:
            usable = usable & ~np.isin(codes, [*self.scheme.synthetic])
        if any(field.description == FIELDS["confidence"] for field in points.tile.extra_fields):
            codes |= OURS
        return replace(plain, usable=usable, codes=codes)

    def _count(self, bench: Bench, members: Sequence[Member]) -> dict[str, Numbers]:
        def count(member: Member, first_row: int, points: Points, own: Measured) -> Numbers:
            return _counted(own.codes[own.usable])

        parts = read_tiles(members, self._measure, count, bench).by_tile()
        return {name: sum(own, np.zeros(N_CODES, np.int64)) for name, own in parts.items()}

    def _parcel(self, parcel: Parcel, bench: Bench) -> _Done:
        block_bytes = bench.block_bytes(self.model.n_networks if self.model else 1)
        with Finder(bench.scratch, block_bytes) as finder, Staged(parcel, finder, bench) as staged:
            staged.read(self._measure, keep=False, brief=True)
            grid, own = finder.grid, [c for chunks in staged.chunks.values() for c in chunks]
            counts = self.code_counts
            if counts is None:
                each = (_counted(finder.codes.read(chunk.runs)) for chunk in own)
                counts = sum(each, np.zeros(N_CODES, np.int64))
            tiles = {
                name: (grid.bulk_bounds(chunks), int(runs_of(chunks)[2].sum()))
                for name, chunks in staged.chunks.items()
            }
            if not any(n_points for _, n_points in tiles.values()):
                return _Done(tiles, [])
            if parcel.rims:
                cells = _owned_cells(grid, own)
                grid.focus_on([Chunk([[0, 0]], cells, np.zeros_like(cells))])
            legend, model = Legend.of(self.scheme, self.classes, counts), self.model
            if self.for_roofs and self.classes != "model":
                legend = Legend.of(self.scheme, "delivered", counts)
                if self.classes == "auto" and _unlabel_raw_tiles(finder, staged, legend):
                    legend.chosen[_NEVER_CLASSIFIED] = np.arange(N_KINDS)
                else:
                    model = None
            finder.look(model, legend, bench.workers, bench.progress)
            return _Done(tiles, finder.cut(self.method, bench.workers, self.for_roofs))


def _unlabel_raw_tiles(finder: Finder, staged: Staged, legend: Legend) -> bool:
    """In each tile with no building class, all but the ground is left to the model. True if any."""
    kinds, is_any_raw = legend.chosen[:, 0], False
    for chunks in staged.chunks.values():
        if not any(_counted(finder.codes.read(c.runs))[kinds == BUILDING].any() for c in chunks):
            for chunk in chunks:
                codes = finder.codes.read(chunk.runs)
                codes[kinds[codes.astype(np.uint8)] != GROUND] = _NEVER_CLASSIFIED
                finder.codes.write(chunk.runs, codes)
                is_any_raw = True
    return is_any_raw


def _counted(codes: NDArray[np.uint16]) -> Numbers:
    return np.bincount(codes.astype(np.uint8), minlength=N_CODES)


def _owned_cells(grid: BlockGrid, chunks: Sequence[Chunk]) -> NDArray[np.int64]:
    """A cell that two parcels share goes to the one that has its first point, by position."""
    own, others = runs_of(chunks), runs_of(set(grid.chunks) - set(chunks))

    def first(runs: Numbers, cell: int) -> list[int]:
        cloud = grid.points.read(runs[1:, runs[0] == cell].T.tolist())
        cloud = cloud[cloud[:, 0] == cloud[:, 0].min()]
        cloud[:, 3] &= (1 << TAG_BITS) - 1
        return min(cloud.tolist())

    lost = [k for k in np.intersect1d(own[0], others[0]) if first(others, k) < first(own, k)]
    return np.setdiff1d(own[0], np.array(lost, np.int64))
