"""One tile's way through an audit."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import Workers
from terrasigma.io.las import Points, Tile
from terrasigma.io.las_writer import rewrite_tile
from terrasigma.io.units import Units
from terrasigma.lidar.auditing.delivery import Delivery
from terrasigma.lidar.auditing.excerpts import excerpt
from terrasigma.lidar.auditing.findings import Found, Suspects, find
from terrasigma.lidar.auditing.folder import FIELDS
from terrasigma.lidar.auditing.guide import Guide, GuideMaker
from terrasigma.lidar.auditing.judging import Judged, Judgement
from terrasigma.lidar.auditing.labels import NO_CODE, is_catch_all
from terrasigma.lidar.auditing.sightings import Sightings
from terrasigma.lidar.blocks import Chunk
from terrasigma.lidar.model import Model
from terrasigma.lidar.schemes import N_CODES, Scheme
from terrasigma.lidar.sources import Measured
from terrasigma.lidar.staging import StagedTile
from terrasigma.nets.compiled_ops import Perceptron
from terrasigma.progress import Progress
from terrasigma.report.audit_facts import N_SECTIONS, Excerpt
from terrasigma.report.familiarity import Familiarity

POINTS, ASSESSED, EXPECTED_ERRORS, IN_FINDINGS = range(4)


@dataclass(frozen=True)
class TileResult:
    totals: NDArray[np.float64]
    """By code: a row each for `POINTS`, `ASSESSED`, `EXPECTED_ERRORS` and `IN_FINDINGS`."""
    found: list[Found]
    """By falling harm."""
    excerpts: list[Excerpt]
    """Of the first of them."""
    bounds: tuple[float, float, float, float]
    guide: Guide
    familiarity: Familiarity
    notes: tuple[str, ...]


def count_codes(points: Points) -> NDArray[np.int64]:
    """Of the points that were measured and not withheld."""
    return np.bincount(points.classification[~(points.withheld | points.synthetic)], None, N_CODES)


class TileAudit(ExitStack):
    """`read`; then `sightings` must `look` and `measure`; then `write`."""

    def __init__(
        self,
        tile: Tile,
        units: Units,
        scheme: Scheme,
        ignored: Collection[int],
        model: Model,
        scratch: Path,
    ) -> None:
        super().__init__()
        self._tile, self._units = tile, units
        self._staged = self.enter_context(StagedTile(tile, units, scratch))
        self.sightings = self.enter_context(Sightings(model, scratch))
        self._measured = ~np.isin(np.arange(N_CODES), [*scheme.synthetic])
        self._ignored = np.isin(np.arange(N_CODES), [*ignored])
        self._catch_all = np.array([is_catch_all(scheme, code) for code in range(N_CODES)])

    def read(self, workers: Workers, progress: Progress) -> NDArray[np.int64]:
        """Returns how many points have each code."""
        counts = [np.zeros(N_CODES, np.int64)]

        def add(points: Points, measured: Measured) -> Chunk:
            usable, codes = measured.usable & self._measured.take(measured.codes), measured.codes
            chunk = self.sightings.grid.add(measured.xyz, measured.tags, usable)
            # Vendors flag the overlap so that they may leave it unclassified.
            spare = (points.overlap & self._catch_all.take(codes)) | self._ignored.take(codes)
            self.sightings.set_codes(chunk, np.where(spare, np.uint16(NO_CODE), codes))
            counts.append(count_codes(points))
            return chunk

        self._staged.read(add, workers, progress)
        return np.sum(counts, axis=0)

    def write(
        self,
        path: Path,
        delivery: Delivery,
        judge: Perceptron,
        least_drawn: float,
        workers: Workers,
        progress: Progress,
    ) -> TileResult:
        """Findings of less harm than `least_drawn` need no excerpt."""
        tile, judgement = self._tile, Judgement(self.sightings, delivery, judge)
        progress("Weighing labels", 0, 1)
        judgement.run(workers)
        progress("Weighing labels", 1, 1)
        totals, parts, done = np.zeros((4, N_CODES)), [], 0
        corners = self._units.to_file(np.reshape(self.sightings.grid.bulk_bounds(), (2, 2)))
        bounds = tuple(corners.ravel().tolist())
        guiding = GuideMaker(tile, self._units, bounds)
        with rewrite_tile(tile, path, FIELDS) as writer:
            for points, judged in self._staged.results(
                lambda points: Judged.blank(points.classification), judgement.restore, workers
            ):
                writer.write(points, judged.codes, judged.fields)
                guiding.add(points)
                totals[:IN_FINDINGS] += judged.totals()
                parts.append(Suspects.among(points, judged, done, self._units))
                done += len(points)
                progress("Writing", done, tile.point_count)

        found, excerpts = [], []
        if parts:
            suspects = Suspects.joined(parts)
            found = find(suspects, path.name, self._units, delivery.conventions, delivery.required)
            places = [suspects.rows.searchsorted(rows) for _, rows in found]
            in_findings = suspects.codes[np.concatenate([np.empty(0, int), *places])]
            totals[IN_FINDINGS] = np.bincount(in_findings, minlength=N_CODES)
            excerpts = [
                excerpt(self.sightings, suspects[rows])
                for (finding, _), rows in zip(found[:N_SECTIONS], places, strict=False)
                if finding.harm >= least_drawn
            ]
        notes = (*tile.notes, *self._units.notes, *writer.notes)
        familiarity = self.sightings.familiarity
        return TileResult(totals, found, excerpts, bounds, guiding.guide(), familiarity, notes)
