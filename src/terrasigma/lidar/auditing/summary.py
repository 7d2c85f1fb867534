"""What an audit says of the whole delivery, from what it kept of each tile."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from terrasigma.lidar.auditing.delivery import Delivery
from terrasigma.lidar.auditing.details import Details
from terrasigma.lidar.auditing.findings import Found, Suspects, find, unsettled
from terrasigma.lidar.auditing.folder import AuditedTile
from terrasigma.lidar.auditing.guide import Guide
from terrasigma.lidar.auditing.labels import left_aside
from terrasigma.lidar.deliveries import parcels
from terrasigma.lidar.deliveries.footprints import grown, within
from terrasigma.lidar.deliveries.journal import Receipt
from terrasigma.lidar.deliveries.layout import footprint
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.run import Run
from terrasigma.lidar.schemes import N_CODES
from terrasigma.report.audit_facts import CodeSummary, TileSummary
from terrasigma.report.familiarity import Familiarity
from terrasigma.report.notes import merged_notes

_GROUPED_POINTS = 32_000_000
"""The suspects among so many points are grouped at once."""


class Summary:
    def __init__(self, run: Run, receipts: Mapping[str, Receipt], delivery: Delivery) -> None:
        self._run, self._receipts, self._delivery = run, receipts, delivery
        self._totals = np.zeros((N_CODES, 4))
        """By code: points, those assessed, their expected errors, and those in findings."""
        self.familiarity = Familiarity()
        for receipt in receipts.values():
            self.familiarity += Familiarity(**receipt.facts["familiarity"])
            for code, *sums in receipt.facts["totals"]:
                self._totals[int(code), :3] += sums
        found = [pair for frame in run.tiles.layout.frames for pair in self._find(frame)]
        found.sort(key=lambda pair: (-pair[0].harm, pair[0].tile, pair[1][pair[0].tile][0]))
        self.found = [(replace(f, rank=rank), rows) for rank, (f, rows) in enumerate(found, 1)]

    def audited_tiles(self) -> Iterator[tuple[AuditedTile, Guide, bytes]]:
        for name, m in self._run.tiles.members.items():
            receipt, details = self._receipts[name], Details.load(self._run.folder, name)
            files = name, str(m.location), receipt.source_sha256, receipt.sha256
            place = receipt.facts["bounds"], m.frame, m.inherited_units, m.units.zone
            yield AuditedTile(*files, m.n_points, *place), details.guide, details.buffer

    def tiles(self) -> tuple[TileSummary, ...]:
        counts, summaries = Counter(finding.tile for finding, _ in self.found), []
        for name, member in self._run.tiles.members.items():
            receipt = self._receipts[name]
            _, points, assessed, errors = np.reshape(receipt.facts["totals"], (-1, 4)).sum(axis=0)
            own = name, receipt.source_sha256, int(points), float(errors), counts[name]
            more = int(assessed), member.n_points - int(points), member.frame, member.tile.path.name
            summaries.append(TileSummary(*own, tuple(receipt.facts["bounds"]), *more))
        return tuple(summaries)

    def codes(self) -> tuple[CodeSummary, ...]:
        names = self._names()
        return tuple(
            CodeSummary(
                code, names.get(code, "undefined"), int(n), int(assessed), errors, int(found)
            )
            for code, (n, assessed, errors, found) in enumerate(self._totals.tolist())
            if n
        )

    def undefined_codes(self) -> tuple[int, ...]:
        return tuple(sorted({*np.flatnonzero(self._totals[:, 0]).tolist()} - {*self._names()}))

    def notes(self) -> list[str]:
        return merged_notes({name: r.facts["notes"] for name, r in self._receipts.items()})

    def _find(self, frame: Sequence[Member]) -> Iterator[Found]:
        """A part at a time. Suspects that may join those of a later part wait for it."""
        run, conventions = self._run, self._delivery.conventions
        numbers = {member.name: k for k, member in enumerate(frame)}
        later, waiting = set(numbers), list[Suspects]()
        for part in parcels.split(frame, _GROUPED_POINTS):
            later -= {member.name for member in part}
            for member in part:
                waiting.append(Details.load(run.folder, member.name).suspects)
                waiting[-1] = replace(waiting[-1], tiles=waiting[-1].tiles + numbers[member.name])
            suspects = Suspects.joined(waiting)
            holders = [frame[k] for k in np.unique(suspects.tiles).tolist()] if later else []
            beside = {n.name: n for m in holders for n in run.tiles.layout.neighbours(m, 1)}
            ahead = [grown(footprint(beside[name]), 1) for name in beside.keys() & later]
            at_edge = within(suspects.xyz, np.vstack([np.empty((0, 4), np.int64), *ahead]), 0)
            is_open = unsettled(suspects, at_edge, conventions)
            waiting = [suspects[is_open]]
            found, codes = find(suspects[~is_open], frame, conventions, self._delivery.required)
            self._totals[:, 3] += np.bincount(codes, minlength=N_CODES)
            run.tiles.progress("Grouping findings", len(frame) - len(later), len(frame))
            yield from found

    def _names(self) -> dict[int, str]:
        scheme = self._delivery.labels.scheme
        names = {code: str(label) for code, label in scheme.partial.items()}
        for point_class in scheme.classes:
            names |= point_class.code_names()
        return names | left_aside(scheme)
