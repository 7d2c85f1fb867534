"""Which findings are judged. Verdicts name points, so they outlast the audit they came from."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.auditing.folder import Audit, Rows
from terrasigma.lidar.reviewing.judged import AuditVerdicts
from terrasigma.lidar.reviewing.verdicts import (
    CONFIRMED,
    DISMISSED,
    UNSURE,
    Verdict,
    add_verdict,
    undo_verdict,
)
from terrasigma.report.finding import Finding

OPEN = "open"
STATUSES = (OPEN, CONFIRMED, DISMISSED, UNSURE)
SEEN_SHARE = 2 / 3
"""A finding is judged once verdicts have shown this much of it, some in each of its tiles, and
one holds on a point of it."""


@dataclass(frozen=True)
class Standing:
    verdict: Verdict
    """Of the one that holds on most of the finding's points; confirmations go before any other."""
    points: int
    """On how many of them it holds, without their copies."""


class Ledger:
    """Findings are addressed by their places in the sequence given."""

    def __init__(self, audit: Audit, findings: Sequence[Finding]) -> None:
        self._audit, self._findings = audit, findings
        self.statuses = np.zeros(len(findings), np.uint8)
        """For each finding, its place in `STATUSES`."""
        self.standings: dict[int, Standing] = {}
        self._places: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        """By the tile's hash and then its name, since two tiles may be copies of one file."""
        for place, finding in enumerate(findings):
            for name in finding.tile, *finding.other_tiles:
                self._places[audit.tiles[name].sha256][name].append(place)

        stored = AuditVerdicts(audit)
        self._verdicts, self.n_unused = stored.by_id, stored.n_unused
        self._touched: dict[int, dict[int, None]] = defaultdict(dict)
        """For each verdict's id, the findings that hold a point that it showed."""
        self._touching: dict[int, list[Verdict]] = defaultdict(list)
        for sha256, parts in stored.by_tile.items():
            for name, places in self._places[sha256].items():
                self._link(parts, name, places)
        self._settle(list(self._touching))

    def outcomes(self) -> NDArray[np.float64]:
        return np.array([np.nan, 1, 0, np.nan])[self.statuses]

    def reflights(self) -> list[Finding]:
        """The confirmed findings that no class can mend, by rank."""
        confirmed = np.flatnonzero(self.statuses == STATUSES.index(CONFIRMED))
        findings = (self._findings[place] for place in confirmed.tolist())
        return [finding for finding in findings if self._audit.needs_reflight(finding)]

    def latest_by(self, reviewer: str) -> Verdict | None:
        return next((v for v in reversed(self._verdicts.values()) if v.reviewer == reviewer), None)

    def add(self, parts: Sequence[Verdict], place: int) -> list[int]:
        """Store a verdict on one finding, and return the findings that it bears on."""
        id, finding = add_verdict(self._audit.folder, *parts), self._findings[place]
        for part in parts:
            self._verdicts[id] = part = replace(part, id=id)
            for name, places in self._places[part.tile_sha256].items():
                # The findings of one tile share no points.
                is_own = name == finding.tile or name in finding.other_tiles
                self._link([part], name, [place] if is_own else places)
        return self._settle(list(self._touched[id]))

    def undo(self, verdict: Verdict) -> list[int]:
        undo_verdict(self._audit.folder, verdict.id)
        del self._verdicts[verdict.id]
        places = list(self._touched.pop(verdict.id, ()))
        for place in places:
            self._touching[place] = [v for v in self._touching[place] if v.id != verdict.id]
        return self._settle(places)

    def _rows(self, places: Iterable[int]) -> list[dict[str, Rows]]:
        return self._audit.rows_by_tile(self._findings[place] for place in places)

    def _link(self, parts: Sequence[Verdict], name: str, places: Sequence[int]) -> None:
        """Link verdicts on one tile to those of its findings that share points with them."""
        rows = [by_tile[name] for by_tile in self._rows(places)]
        points = np.concatenate([np.empty(0, np.int64), *rows])
        order = points.argsort(kind="stable")
        points, owners = points[order], np.repeat(places, list(map(len, rows)))[order]
        for part in parts:
            firsts, lasts = (points.searchsorted(part.shown, side) for side in ("left", "right"))
            counts = lasts - firsts
            shared = np.repeat(lasts - counts.cumsum(), counts) + np.arange(counts.sum())
            for place in np.unique(owners[shared]).tolist():
                self._touched[part.id][place] = None
                self._touching[place].append(part)

    def _settle(self, places: list[int]) -> list[int]:
        for place, rows in zip(places, self._rows(places), strict=True):
            self.standings.pop(place, None)
            self.statuses[place] = STATUSES.index(OPEN)
            if standing := self._standing(place, rows):
                self.standings[place] = standing
                self.statuses[place] = STATUSES.index(standing.verdict.verdict)
        return places

    def _standing(self, place: int, rows: Mapping[str, Rows]) -> Standing | None:
        parts, tiles = sorted(self._touching[place], key=lambda v: v.id), self._audit.tiles
        if self._audit.needs_reflight(finding := self._findings[place]):
            # One point may flank several gaps, and a verdict on one says nothing of the others.
            parts = [part for part in parts if _is_about(part, finding, rows.values())]
        seen, holders = [], []
        for name, own in rows.items():
            seen.append(np.zeros(len(own), bool))
            holders.append(np.zeros(len(own), np.int64))
            for part in parts:
                if part.tile_sha256 == tiles[name].sha256:
                    seen[-1] |= np.isin(own, part.shown)
                    holders[-1][np.isin(own, part.rows)] = part.id
        if not all(some.any() for some in seen):
            return None
        is_seen, holder = np.concatenate(seen), np.concatenate(holders)
        # Only if the points differ need their copies be told from them, which takes longer.
        if is_divided := np.ptp(holder) > 0:
            copies = [self._audit.buffer_rows(tiles[name]).holds(own) for name, own in rows.items()]
            is_seen, holder = (column[~np.concatenate(copies)] for column in (is_seen, holder))
        if is_seen.mean() < SEEN_SHARE or not holder.any():
            return None
        counts = dict(zip(*np.unique(holder[holder > 0], return_counts=True), strict=True))
        main = max(
            (part for part in parts if part.id in counts and len(part.rows)),
            key=lambda part: (part.verdict == CONFIRMED, counts[part.id]),
        )
        return Standing(main, int(counts[main.id]) if is_divided else finding.points)


def _is_about(part: Verdict, finding: Finding, rows: Iterable[Rows]) -> bool:
    return part.reason == finding.reason and any(np.array_equal(part.shown, own) for own in rows)
