"""What the commands share that measure a delivery and copy none of its tiles."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from terrasigma.io.folders import Paths, tile_paths
from terrasigma.io.locations import Location
from terrasigma.io.outputs import check_output, make_folder, scratch_beside
from terrasigma.lidar.deliveries.crews import hire
from terrasigma.lidar.deliveries.members import output_name
from terrasigma.lidar.deliveries.systems import crs_problems
from terrasigma.lidar.deliveries.tile_set import TileSet, named
from terrasigma.progress import Notify, Progress
from terrasigma.report.delivery_facts import Problem
from terrasigma.report.notes import merged_notes


@dataclass(frozen=True)
class Study:
    """The options that say how tiles are read, as for `classify`."""

    sources: Paths
    units: str | None
    separate: bool
    workers: int | None
    memory: str | int | None
    scheduler: str | None
    progress: Progress
    notify: Notify

    @contextmanager
    def tiles(
        self,
        folder: Location,
        outputs: Sequence[str],
        overwrite: bool,
        other_inputs: Iterable[Location] = (),
    ) -> Iterator[TileSet]:
        """Opened and laid out, once the `outputs` are known to be free. Scratch is in `folder`."""
        paths = named(tile_paths(self.sources, las_first=True, outputs=folder), output_name)
        make_folder(folder)
        inputs = [*paths.values(), *other_inputs]
        for name in outputs:
            check_output(folder / name, inputs=inputs, overwrite=overwrite)
        told, scratch = (self.progress, self.notify), scratch_beside(folder / "scratch")
        with (
            hire(self.scheduler, self.workers, self.memory, scratch, *told) as crew,
            TileSet(paths, folder.absolute(), crew, *told) as tiles,
        ):
            tiles.open(self.units, self.separate)
            tiles.arrange()
            yield tiles


def notes_of(tiles: TileSet) -> list[str]:
    own = {name: [*m.tile.notes, *m.units.notes] for name, m in tiles.members.items()}
    return [*tiles.notes, *merged_notes(own)]


def problems_of(tiles: TileSet) -> tuple[Problem, ...]:
    return (*tiles.problems(), *(crs_problems(tiles.systems) if tiles.systems[1:] else ()))
