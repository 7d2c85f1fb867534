"""What `classify` does to a parcel, be that one file or part of a delivery."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import OutputError
from terrasigma.io.las import Tile
from terrasigma.io.las_writer import TileWriter, check_tile_output, rewrite_tile
from terrasigma.io.laz_writer import Compressor
from terrasigma.io.locations import Location
from terrasigma.lidar.class_sets import SET_FIELDS, SetEncoder
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.journal import Receipt, digest
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.orders import Order, write_tiles
from terrasigma.lidar.labelling import Labelling, Labels
from terrasigma.lidar.model import Model
from terrasigma.lidar.schemes import N_CODES, OVERLAP
from terrasigma.lidar.sources import from_records
from terrasigma.lidar.staging import Parcel, Results, Staged
from terrasigma.report.familiarity import Familiarity
from terrasigma.report.totals import ClassTotals


@dataclass(frozen=True)
class Job:
    model: Model
    sets: float | None
    keep_classes: tuple[int, ...]
    units: str | None

    @property
    def key(self) -> str:
        return digest(self.model.fingerprint(), self.sets, self.keep_classes, self.units)

    def encoder(self) -> SetEncoder | None:
        return None if self.sets is None else SetEncoder.of(self.model, self.sets)

    def check_output(self, tile: Tile, path: Location) -> None:
        if (highest := max(self.model.code_names)) > tile.max_class:
            raise OutputError(
                f"{tile.path} has point format {tile.point_format}, which cannot hold class "
                f"{highest} of model {self.model.name}; convert it to point format 6 or later"
            )
        check_tile_output(tile, path)

    def kept(self, tile: Tile) -> NDArray[np.bool_]:
        kept = np.zeros(N_CODES, bool)
        kept[[*self.keep_classes]] = True
        # These formats have no overlap flag, so the class is the only record of it.
        kept[OVERLAP] |= tile.point_format < 6
        return kept

    def class_names(self, tiles: Iterable[Tile]) -> dict[int, str]:
        has_overlap = any(tile.point_format < 6 for tile in tiles)
        return ({OVERLAP: "overlap"} if has_overlap else {}) | self.model.code_names

    def run(self, orders: Sequence[Order], bench: Bench) -> dict[str, Receipt]:
        [order] = orders
        with Classified(self, order.parcel, bench) as classified:
            sink, n_points = partial(_sink, classified, order), order.parcel.n_points
            write_tiles(classified.results(), sink, n_points, bench.progress)
        return order.signed


class Classified(ExitStack):
    """A parcel in scratch, with its classes."""

    def __init__(self, job: Job, parcel: Parcel, bench: Bench, with_rivals: bool = False) -> None:
        super().__init__()
        self._job = job
        with ExitStack() as scratch:
            self.labelling = Labelling(job.model, bench.scratch, job.encoder(), with_rivals)
            self.staged = Staged(parcel, scratch.enter_context(self.labelling), bench)
            scratch.enter_context(self.staged).read(from_records)
            block_bytes = bench.block_bytes(job.model.n_networks)
            self.labelling.run(bench.workers, bench.progress, block_bytes)
            self.push(scratch.pop_all())

    def results(self) -> Iterator[list[Results[Labels]]]:
        labelling, kept = self.labelling, self._job.kept
        return self.staged.results(
            lambda points: labelling.blank_labels(points.classification),
            lambda member, chunk, labels: labelling.restore(chunk, kept(member.tile), labels),
        )


class Tally:
    """Writes one tile's results, and sums those that are not copies."""

    def __init__(self, classified: Classified, member: Member, writer: TileWriter) -> None:
        self._classified, self._member, self._writer = classified, member, writer
        self._totals, self._familiarity = ClassTotals(), Familiarity()

    def add(self, results: Results[Labels]) -> None:
        self._writer.write(results.points, results.rows.codes, results.rows.fields)
        own = results.originals
        self._totals.add(own.codes, own.fields[:, 0])
        self._familiarity.add(own.novelty)

    def facts(self) -> dict[str, Any]:
        member, staged = self._member, self._classified.staged
        unknown = map(self._classified.labelling.n_without_ground, staged.chunks[member.name])
        return {
            "totals": self._totals.rows(),
            "familiarity": vars(self._familiarity),
            "without_ground": sum(unknown),
            "bounds": staged.bounds(member),
            "notes": [*member.tile.notes, *member.units.notes, *self._writer.notes],
        }


@contextmanager
def _sink(
    classified: Classified, order: Order, member: Member, compressor: Compressor
) -> Iterator[Callable[[Results[Labels]], None]]:
    what = member.tile, order.outputs[member.name], classified.labelling.fields, SET_FIELDS
    sign = order.signer(member.name, lambda: tally.facts())
    with rewrite_tile(*what, before_rename=sign, compressor=compressor) as writer:
        tally = Tally(classified, member, writer)
        yield tally.add
