"""What `audit` does to a parcel."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from terrasigma.io.las import Points
from terrasigma.io.las_writer import rewrite_tile
from terrasigma.io.laz_writer import Compressor
from terrasigma.io.outputs import whole_file
from terrasigma.io.units import Units
from terrasigma.lidar.acceptance.contract import Contract
from terrasigma.lidar.auditing.delivery import Delivery, Lesson
from terrasigma.lidar.auditing.details import Details
from terrasigma.lidar.auditing.findings import Suspects
from terrasigma.lidar.auditing.folder import FIELDS
from terrasigma.lidar.auditing.guide import GuideMaker
from terrasigma.lidar.auditing.judging import Judged, Judgement, load_judge
from terrasigma.lidar.auditing.labels import NO_CODE, Labels, is_catch_all
from terrasigma.lidar.auditing.scores import write_scores
from terrasigma.lidar.auditing.sightings import Sightings
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.journal import Receipt, digest
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.orders import Order, write_tiles
from terrasigma.lidar.model import Model
from terrasigma.lidar.schemes import N_CODES, Scheme
from terrasigma.lidar.sources import Measured, from_records
from terrasigma.lidar.staging import Results, Staged


@dataclass(frozen=True)
class Measure:
    """How points enter the engine. Each table is by code."""

    is_measured: NDArray[np.bool_]
    is_ignored: NDArray[np.bool_]
    is_catch_all: NDArray[np.bool_]

    def __call__(self, points: Points, units: Units) -> Measured:
        plain = from_records(points, units)
        usable, codes = plain.usable & self.is_measured.take(plain.codes), plain.codes
        # Vendors flag the overlap so that they may leave it unclassified.
        spare = (points.overlap & self.is_catch_all.take(codes)) | self.is_ignored.take(codes)
        return Measured(plain.xyz, plain.tags, usable, np.where(spare, np.uint16(NO_CODE), codes))


@dataclass(frozen=True)
class Job:
    scheme: Scheme
    contract: Contract | None
    model: Model
    units: str | None
    findings_only: bool

    @cached_property
    def key(self) -> str:
        """Of what the fit depends on. A contract's limits have no say in it."""
        own = self.contract
        terms = own and (sorted(own.ignored), sorted(own.required), own.listed is None)
        return digest(self.scheme.to_table(), terms, self.model.fingerprint(), self.units)

    @cached_property
    def measure(self) -> Measure:
        codes, ignored = np.arange(N_CODES), self.contract.ignored if self.contract else ()
        catch_all = np.array([is_catch_all(self.scheme, code) for code in range(N_CODES)])
        return Measure(
            ~np.isin(codes, [*self.scheme.synthetic]), np.isin(codes, [*ignored]), catch_all
        )

    def fit(self, lesson: Lesson) -> Delivery:
        labels = Labels.of(self.scheme, lesson.used)
        required = self.contract.required_of(labels.names[: labels.n_used]) if self.contract else ()
        return Delivery.learn(self.scheme, required, self.model, lesson)

    def run(self, delivery: Delivery, orders: Sequence[Order], bench: Bench) -> dict[str, Receipt]:
        [order] = orders
        with Audited(self, order, bench) as audited:
            audited.staged.read(self.measure)
            audited.sightings.look(bench.workers, bench.progress)
            audited.sightings.measure(delivery.labels, np.empty(0), bench.workers)
            return audited.write(delivery)


class Audited(ExitStack):
    """A parcel in scratch. `staged` must `read`, and `sightings` `look` and `measure`; then
    `write`."""

    def __init__(self, job: Job, order: Order, bench: Bench) -> None:
        super().__init__()
        self._job, self._order, self._bench = job, order, bench
        block_bytes = bench.block_bytes(job.model.n_networks)
        self.sightings = self.enter_context(Sightings(job.model, bench.scratch, block_bytes))
        self.staged = self.enter_context(Staged(order.parcel, self.sightings, bench))

    def write(self, delivery: Delivery) -> dict[str, Receipt]:
        judgement, bench = Judgement(self.sightings, delivery, load_judge()), self._bench
        bench.progress("Weighing labels", 0, 1)
        judgement.run(bench.workers)
        bench.progress("Weighing labels", 1, 1)
        batches = self.staged.results(
            lambda points: Judged.blank(points.classification),
            lambda _, chunk, judged: judgement.restore(chunk, judged),
        )
        write_tiles(batches, self._sink, self._order.parcel.n_points, bench.progress)
        return self._order.signed

    @contextmanager
    def _sink(
        self, member: Member, compressor: Compressor
    ) -> Iterator[Callable[[Results[Judged]], None]]:
        order, tile, output = self._order, member.tile, self._order.outputs[member.name]
        tally = _Tally(member, self.staged.bounds(member))
        familiarity = self.sightings.familiarity(self.staged.chunks[member.name])

        def facts() -> dict[str, Any]:
            tally.details().save(order.journal, output.name)
            notes = [*tile.notes, *member.units.notes, *writer.notes]
            return tally.facts() | {"familiarity": vars(familiarity), "notes": notes}

        def add(results: Results[Judged]) -> None:
            writer.write(results.points, results.rows.codes, results.rows.fields)
            tally.add(results)

        with ExitStack() as stack:
            sign = order.signer(member.name, facts)
            if self._job.findings_only:
                opened: Any = write_scores(tile, stack.enter_context(whole_file(output, sign)))
            else:
                opened = rewrite_tile(
                    tile, output, FIELDS, before_rename=sign, compressor=compressor
                )
            writer = stack.enter_context(opened)
            yield add


class _Tally:
    def __init__(self, member: Member, bounds: tuple[float, ...]) -> None:
        self._bounds, self._totals = bounds, np.zeros((3, N_CODES))
        self._guiding = GuideMaker(member.tile, member.units, bounds)
        self._suspects: list[Suspects] = []
        self._copies = np.zeros(-(-member.n_points // 8), np.uint8)

    def add(self, results: Results[Judged]) -> None:
        if len(results.points):
            self._guiding.add(results.points)
        self._totals += results.originals.totals()
        self._suspects.append(Suspects.among(results))
        if results.is_copy is not None:
            first, lead = divmod(results.first_row, 8)
            bits = np.packbits(np.pad(results.is_copy, (lead, 0)))
            self._copies[first : first + len(bits)] |= bits

    def facts(self) -> dict[str, Any]:
        """`totals` has a row for each code: it, its points, those assessed, and their errors."""
        codes = np.flatnonzero(self._totals[0])
        return {
            "totals": np.vstack([codes, self._totals[:, codes]]).T.tolist(),
            "bounds": self._bounds,
        }

    def details(self) -> Details:
        buffer = zlib.compress(self._copies.data, 1) if self._copies.any() else b""
        return Details(Suspects.joined(self._suspects), self._guiding.guide(), buffer)
