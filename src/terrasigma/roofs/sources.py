"""Where the roofs commands get their buildings: tiles, single files or arrays."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from terrasigma.errors import InputError
from terrasigma.io.folders import Paths, listed, tile_paths
from terrasigma.io.locations import Location, locate
from terrasigma.io.outputs import check_output, scratch_beside
from terrasigma.io.shapefiles import layer_files
from terrasigma.io.units import resolve_units
from terrasigma.lidar.deliveries.members import open_source, output_name, placed
from terrasigma.lidar.deliveries.studies import Study, notes_of, problems_of
from terrasigma.lidar.instances.kernels.opinions import BUILDING, GROUND, NOISE, TREE
from terrasigma.lidar.instances.legend import CLASSES, Legend
from terrasigma.lidar.instances.references import Polygons
from terrasigma.lidar.instances.search import Search
from terrasigma.lidar.model import load_model
from terrasigma.lidar.schemes import N_CODES, Scheme, load_scheme
from terrasigma.lidar.sources import from_tile
from terrasigma.progress import Progress, silent, unheard
from terrasigma.report.notes import merged_notes
from terrasigma.roofs import cutting
from terrasigma.roofs.buildings import SHAPELESS, Building, Town, checked

Roofs = Paths | np.ndarray | Sequence[np.ndarray] | Mapping[str, ArrayLike]
"""Files; or arrays (n, 3) in metres, one for each building."""

MOST_POINTS, MOST_IN_BUILDING = 300_000_000, 5_000_000
_LAYER_REMEDY = "give polygons in a GeoPackage, Shapefile or GeoJSON"


@dataclass(frozen=True)
class Reader:
    """The options that say how files become buildings."""

    one_per_file: bool = False
    footprints: str | Path | None = None
    id_field: str | None = None
    scheme: str | Path | Scheme = "asprs"
    classes: str = "auto"
    units: str | None = None
    workers: int | None = None
    progress: Progress = silent

    def __post_init__(self) -> None:
        if self.classes not in CLASSES:
            raise InputError(f"--classes cannot be {self.classes!r}; choose {', '.join(CLASSES)}")
        if self.one_per_file and self.footprints:
            raise InputError("--footprints cuts up tiles, and --one-per-file has none; give one")
        if self.one_per_file and self.classes == "model":
            raise InputError("--classes model needs tiles; leave it or --one-per-file out")
        if self.id_field and not self.footprints:
            raise InputError("--id-field needs --footprints; give the layer that has the field")

    @cached_property
    def kinds(self) -> np.ndarray:
        """Of object, for each class code."""
        return Legend.of(load_scheme(self.scheme), "delivered", np.zeros(N_CODES, int)).chosen[:, 0]

    def paths(self, source: Roofs) -> list[Location]:
        return [] if _arrays(source) is not None else tile_paths(source, las_first=True)  # type: ignore[arg-type]

    @contextmanager
    def town(
        self,
        source: Roofs,
        outputs: Sequence[Location] = (),
        overwrite: bool = False,
        other_inputs: Iterable[Location] = (),
        *,
        stems_may_repeat: bool = False,
    ) -> Iterator[Town]:
        """Once the `outputs` are known to be free. Its tiles can be read again until the end."""
        paths = self.paths(source)
        layer = Path(self.footprints) if self.footprints else None
        polygons = layer and Polygons.read(layer, BUILDING, "footprints", _LAYER_REMEDY)
        inputs = [*paths, *other_inputs, *(layer_files(layer) if layer else ())]
        for output in outputs:
            check_output(output, inputs=inputs, overwrite=overwrite)
        beside = scratch_beside(outputs[0]) if outputs else None
        with tempfile.TemporaryDirectory(".partial", ".terrasigma-", beside) as scratch:
            if (arrays := _arrays(source)) is not None:
                yield _noted(Town([Building(k, checked(k, own)) for k, own in arrays.items()]))
            elif self.one_per_file:
                if not stems_may_repeat:
                    _check_stems(paths)
                yield _noted(self._from_files(paths, Path(scratch)))
            else:
                with self._from_tiles(paths, polygons or None, Path(scratch)) as town:
                    yield _noted(town)

    @contextmanager
    def _from_tiles(
        self, paths: list[Location], polygons: Polygons | None, scratch: Path
    ) -> Iterator[Town]:
        ids = cutting.footprint_ids(polygons, self.id_field) if polygons else []
        search = Search(
            load_scheme(self.scheme), self.classes, "hybrid", load_model(None), for_roofs=True
        )
        study = Study(paths, self.units, False, self.workers, None, None, self.progress, unheard)
        with study.tiles(scratch, (), False) as tiles:
            if (total := sum(member.n_points for member in tiles.members.values())) > MOST_POINTS:
                raise InputError(
                    f"the tiles hold {total:,} points, and the limit for one run of roofs is "
                    f"{MOST_POINTS:,}; give a district at a time"
                )
            frames, notes = search.frames(tiles), notes_of(tiles)
            if polygons:
                buildings, notes = (
                    cutting.by_footprints(frames, polygons, ids),
                    notes + polygons.notes,
                )
                if not buildings:
                    raise InputError(
                        f"no footprint of {self.footprints} lies on a tile; check its CRS"
                    )
            else:
                buildings = cutting.by_outlines(frames)
            del frames
            yield Town(buildings, [*tiles.members.values()], notes, problems_of(tiles))

    def _from_files(self, paths: list[Location], scratch: Path) -> Town:
        """A file's building class; or else what is not ground or plants; or else all but noise."""
        buildings, notes, kinds = list[Building](), {}, self.kinds
        for path in paths:
            source = open_source(path, path.absolute(), output_name(path), self.units, scratch)
            if source.tile.point_count > MOST_IN_BUILDING:
                raise InputError(
                    f"{path} has over {MOST_IN_BUILDING:,} points, the limit for one building; "
                    "leave out --one-per-file to cut up a tile"
                )
            member = placed(source, resolve_units(source.tile, self.units))
            chunks = [*from_tile(member.tile, member.units)]
            xyz = np.vstack([np.empty((0, 3)), *(own.xyz[own.usable] for own in chunks)])
            kind = np.hstack([[], *(kinds[own.codes[own.usable]] for own in chunks)])
            choices = kind == BUILDING, ~np.isin(kind, [GROUND, TREE, NOISE]), kind != NOISE
            xyz = xyz[next((own for own in choices if own.any()), choices[-1])]
            buildings.append(Building(_stem(path), checked(str(path), xyz), member=member))
            notes[str(path)] = [*member.tile.notes, *member.units.notes]
            self.progress("Reading", len(buildings), len(paths))
        members = [building.member for building in buildings if building.member]
        return Town(buildings, members, merged_notes(notes))


def _arrays(source: Roofs) -> dict[str, ArrayLike] | None:
    if isinstance(source, Mapping):
        return {str(name): xyz for name, xyz in source.items()}
    if isinstance(source, np.ndarray) and source.ndim < 3:
        return {"1": source}
    items = listed(source)  # type: ignore[arg-type]
    if items and isinstance(items[0], str | Location):
        return None
    return {str(k): xyz for k, xyz in enumerate(items, 1)}  # type: ignore[misc]


def _stem(path: Location) -> str:
    return Path(output_name(locate(path))).stem


def _check_stems(paths: Sequence[Location]) -> None:
    [(stem, count)] = Counter(_stem(path).casefold() for path in paths).most_common(1)
    if count > 1:
        raise InputError(f"{count} files would give a roof the id {stem!r}; rename all but one")


def _noted(town: Town) -> Town:
    if small := [building.id for building in town.buildings if not building.has_shape]:
        more = f" and {len(small) - 1:,} more" * (len(small) > 1)
        town.notes.append(f"not assessed, with {SHAPELESS}: {small[0]}{more}")
    return town
