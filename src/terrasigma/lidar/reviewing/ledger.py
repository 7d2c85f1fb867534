"""Which findings are judged. Verdicts name points, so they outlast the audit they came from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.auditing.folder import Audit
from terrasigma.lidar.reviewing.verdicts import (
    CONFIRMED,
    DISMISSED,
    UNSURE,
    Verdict,
    add_verdict,
    standing_verdicts,
    undo_verdict,
)
from terrasigma.report.finding import Finding

OPEN = "open"
STATUSES = (OPEN, CONFIRMED, DISMISSED, UNSURE)
SEEN_SHARE = 2 / 3
"""A finding is judged once verdicts have shown this much of it, and one holds on a point of it."""


@dataclass(frozen=True)
class Standing:
    verdict: Verdict
    """The one that holds on most of the finding's points; a confirmation goes before any other."""
    points: int
    """On how many of them it holds."""


class Ledger:
    """Findings are addressed by their places in the sequence given."""

    def __init__(self, audit: Audit, findings: Sequence[Finding]) -> None:
        self._audit, self._findings = audit, findings
        self.statuses = np.zeros(len(findings), np.uint8)
        """For each finding, its place in `STATUSES`."""
        self.standings: dict[int, Standing] = {}
        self._places: dict[str, dict[str, list[int]]] = {t.sha256: {} for t in audit.tiles.values()}
        """By the tile's hash and then its name, since two tiles may be copies of one file."""
        for place, finding in enumerate(findings):
            copies = self._places[audit.tiles[finding.tile].sha256]
            copies.setdefault(finding.tile, []).append(place)

        stored = standing_verdicts(audit.folder)
        self._verdicts = [v for v in stored if v.tile_sha256 in self._places]
        self.n_unused = len(stored) - len(self._verdicts)
        """Verdicts on other tiles, or on other versions of these."""
        self._touched: dict[int, list[int]] = {}
        """For each verdict's id, the findings that hold a point that it showed."""
        self._touching: dict[int, list[Verdict]] = defaultdict(list)
        by_tile = defaultdict(list)
        for verdict in self._verdicts:
            by_tile[verdict.tile_sha256].append(verdict)
        for sha256, verdicts in by_tile.items():
            self._match(verdicts, list(chain(*self._places[sha256].values())))

    def outcomes(self) -> NDArray[np.float64]:
        return np.array([np.nan, 1, 0, np.nan])[self.statuses]

    def latest_by(self, reviewer: str) -> Verdict | None:
        return next((v for v in reversed(self._verdicts) if v.reviewer == reviewer), None)

    def add(self, verdict: Verdict, place: int) -> list[int]:
        """Store a verdict on one finding, and return the findings that it bears on."""
        id = add_verdict(self._audit.folder, verdict)
        self._verdicts.append(replace(verdict, id=id))
        # The findings of one tile share no points.
        candidates = self._places[verdict.tile_sha256] | {self._findings[place].tile: [place]}
        self._match(self._verdicts[-1:], list(chain(*candidates.values())))
        return self._touched[id]

    def undo(self, verdict: Verdict) -> list[int]:
        undo_verdict(self._audit.folder, verdict.id)
        self._verdicts.remove(verdict)
        places = self._touched.pop(verdict.id)
        for place, rows in zip(places, self._rows(places), strict=True):
            self._touching[place].remove(verdict)
            self._settle(place, rows)
        return places

    def _rows(self, places: Sequence[int]) -> list[NDArray[np.int64]]:
        return self._audit.rows(self._findings[place] for place in places)

    def _match(self, verdicts: Sequence[Verdict], places: Sequence[int]) -> None:
        """Link verdicts on one tile to those of its findings that share points with them."""
        rows = self._rows(places)
        points = np.concatenate([np.empty(0, np.int64), *rows])
        order = points.argsort(kind="stable")
        points, owners = points[order], np.repeat(range(len(rows)), list(map(len, rows)))[order]
        changed = set()
        for verdict in verdicts:
            firsts, lasts = (points.searchsorted(verdict.shown, side) for side in ("left", "right"))
            counts = lasts - firsts
            shared = np.repeat(lasts - counts.cumsum(), counts) + np.arange(counts.sum())
            touched = np.unique(owners[shared]).tolist()
            self._touched[verdict.id] = [places[k] for k in touched]
            for k in touched:
                self._touching[places[k]].append(verdict)
            changed.update(touched)
        for k in changed:
            self._settle(places[k], rows[k])

    def _settle(self, place: int, rows: NDArray[np.int64]) -> None:
        verdicts = self._touching[place]
        seen, holder = np.zeros(len(rows), bool), np.full(len(rows), -1)
        for k, verdict in enumerate(verdicts):
            seen |= np.isin(rows, verdict.shown)
            holder[np.isin(rows, verdict.rows)] = k
        self.standings.pop(place, None)
        self.statuses[place] = STATUSES.index(OPEN)
        if seen.mean() >= SEEN_SHARE and holder.max() >= 0:
            counts = np.bincount(holder[holder >= 0])
            weights = [
                (count > 0 and verdict.verdict == CONFIRMED, count)
                for count, verdict in zip(counts, verdicts, strict=False)
            ]
            main = weights.index(max(weights))
            self.standings[place] = Standing(verdicts[main], int(counts[main]))
            self.statuses[place] = STATUSES.index(verdicts[main].verdict)
