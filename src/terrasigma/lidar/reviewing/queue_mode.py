"""The page's first mode: the ranked findings, and verdicts on them."""

import base64
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.lidar.auditing.folder import Audit
from terrasigma.lidar.heights import GROUND_CLASSES
from terrasigma.lidar.reviewing.codes import Subject
from terrasigma.lidar.reviewing.cutter import FORESIGHT, Cutter, Job
from terrasigma.lidar.reviewing.freshness import Freshness
from terrasigma.lidar.reviewing.ledger import OPEN, STATUSES, Ledger
from terrasigma.lidar.reviewing.open_tiles import OpenTiles
from terrasigma.lidar.reviewing.ranking import Ranking
from terrasigma.lidar.reviewing.server import Message, RequestError, value
from terrasigma.lidar.reviewing.verdicts import CONFIRMED, Verdict
from terrasigma.lidar.reviewing.views import View, finding_view
from terrasigma.lidar.schemes import N_CODES, PointClass
from terrasigma.report.finding import Finding
from terrasigma.report.review_page import pack

LONGEST_LIST = 5_000
_SHOWN = (
    *("rank", "tile", "reason", "delivered", "delivered_name", "suggested", "suggested_name"),
    *("points", "x", "y", "z", "length", "width", "height", "other_tiles"),
)


@dataclass(frozen=True)
class _Listing:
    """What the page wants listed: `pinned` as they are, then the best that pass its filters."""

    status: int
    kind: int | None
    pinned: list[int]
    at: int
    """Where in the list the reviewer is."""
    more: int


class QueueMode:
    """Each public method that takes a message answers one of the page's calls."""

    def __init__(self, audit: Audit, cutter: Cutter, freshness: Freshness, reviewer: str) -> None:
        self._audit, self._cutter, self._freshness = audit, cutter, freshness
        self._reviewer, self._lock = reviewer, threading.Lock()
        self.findings = audit.findings()
        self._place = {finding.rank: place for place, finding in enumerate(self.findings)}
        self.ledger, self._ranking = Ledger(audit, self.findings), Ranking(self.findings)
        self._ranking.learn(self.ledger.outcomes(), list(self.ledger.standings))
        names = map(audit.settings.scheme.class_name, range(N_CODES))
        self._is_ground = np.isin(list(names), GROUND_CLASSES)

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.ledger.statuses, minlength=len(STATUSES))
        return dict(zip(STATUSES, counts.tolist(), strict=True))

    def overview(self, _: Message) -> bytes:
        """Every finding's place and status for the map, and the kinds to filter by."""
        xy = np.array([(f.x, f.y) for f in self.findings], np.float64).reshape(-1, 2)
        ranks = np.array(list(self._place), np.uint32)
        kinds = Counter(
            (f.delivered_name, "reflight" if self._audit.needs_reflight(f) else f.suggested_name)
            for f in self.findings
        )
        arrays: dict[str, NDArray] = {"xy": xy, "rank": ranks, "status": self.ledger.statuses}
        return pack({"kinds": [[*kind, count] for kind, count in kinds.items()]}, arrays)

    def listing(self, message: Message) -> Message:
        with self._alone():
            return self._list(self._listing(message))

    def view(self, message: Message) -> bytes:
        return self._view(self._place_of(message.get("rank"))).payload

    def judge(self, message: Message) -> Message:
        place, listing = self._place_of(message.get("rank")), self._listing(message)
        parts = self._verdict(place, message)
        with self._alone():
            return self._list(listing, self.ledger.add(parts, place))

    def undo(self, message: Message) -> Message:
        """Undo this reviewer's latest verdict, and go back to its finding."""
        listing = self._listing(message)
        with self._alone():
            if not (verdict := self.ledger.latest_by(self._reviewer)):
                return self._list(listing)
            changed = self.ledger.undo(verdict)
            before, after = (
                [place for place in part if place not in changed]
                for part in (listing.pinned[: listing.at], listing.pinned[listing.at :])
            )
            listing = replace(listing, pinned=before + changed + after, at=len(before))
            return {**self._list(listing, changed), "undone": [verdict.verdict, verdict.reason]}

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with self._lock:
            self._freshness.check_index()
            yield

    def _verdict(self, place: int, message: Message) -> list[Verdict]:
        finding, verdict = self.findings[place], message.get("verdict")
        if verdict == OPEN or verdict not in STATUSES:
            raise RequestError(f"'verdict' must be one of {', '.join(STATUSES[1:])}")
        subject = self._view(place).subject
        assert subject
        kept, codes = _kept(message, len(subject.delivered)), subject.delivered
        name = value(message, "class", str, optional=True)
        if verdict == CONFIRMED and self._audit.needs_reflight(finding):
            if name is not None:
                raise InputError("this finding is of missing returns, so it takes no class")
        elif verdict == CONFIRMED:
            codes = self._corrected(finding, subject, name)
            if (codes == subject.delivered)[kept].all():
                raise InputError("these points already have that class; choose another, or dismiss")
        parts = []
        for part in subject.parts:
            own = kept[part.places]
            points = part.rows, part.rows[own], codes[part.places[own]]
            parts.append(
                Verdict(part.tile_sha256, verdict, *points, finding.reason, self._reviewer)
            )
        return parts

    def _corrected(self, finding: Finding, subject: Subject, name: str | None) -> NDArray[np.uint8]:
        classes = self._audit.settings.classes
        if name is None:
            unlisted = PointClass(finding.suggested_name, (finding.suggested,))
            suggested = (c for c in classes if finding.suggested in c.codes)
            return subject.suggested_codes(next(suggested, unlisted))
        if chosen := next((c for c in classes if c.name == name), None):
            return subject.codes_by_height(chosen)
        raise RequestError(f"there is no class {name!r}")

    def _view(self, place: int) -> View:
        return self._cutter.view(self._job(place))

    def _job(self, place: int) -> Job:
        finding = self.findings[place]

        def cut(tiles: OpenTiles) -> View:
            [rows] = self._audit.rows_by_tile([finding])
            return finding_view(tiles, rows, finding.bearing, self._is_ground)

        return Job(finding.rank, (finding.tile, *finding.other_tiles), cut)

    def _place_of(self, rank: object) -> int:
        if type(rank) is not int or rank not in self._place:
            raise RequestError("there is no finding of that rank")
        return self._place[rank]

    def _listing(self, message: Message) -> _Listing:
        status, pinned = message.get("status", OPEN), value(message, "pinned", list, optional=True)
        at, more = (value(message, name, int, optional=True) or 0 for name in ("at", "more"))
        sizes = at, more, len(pinned or ())
        if status not in STATUSES or min(sizes) < 0 or max(sizes) > LONGEST_LIST:
            raise RequestError(f"a list has a status, and at most {LONGEST_LIST:,} findings")
        places = list(dict.fromkeys(map(self._place_of, pinned or ())))
        kind = value(message, "kind", int, optional=True)
        return _Listing(STATUSES.index(status), kind, places, at, more)

    def _list(self, listing: _Listing, changed: Sequence[int] = ()) -> Message:
        self._ranking.learn(self.ledger.outcomes(), changed)
        passes = self.ledger.statuses == listing.status
        if listing.kind is not None:
            passes &= self._ranking.kinds == listing.kind
        passes[listing.pinned] = False
        others = np.flatnonzero(passes)
        places = listing.pinned + self._ranking.best(others, listing.more + FORESIGHT).tolist()
        self._cutter.expect([self._job(place) for place in places[listing.at :][:FORESIGHT]])
        return {
            "findings": [self._entry(p) for p in places[: len(listing.pinned) + listing.more]],
            "at": listing.at,
            "unlisted": max(len(others) - listing.more, 0),
            "counts": self.counts(),
            "changed": [[place, int(self.ledger.statuses[place])] for place in changed],
        }

    def _entry(self, place: int) -> Message:
        finding = self.findings[place]
        entry = {name: getattr(finding, name) for name in _SHOWN} | {
            "probability": self._ranking.probability(place),
            "audited_probability": finding.probability,
            "status": STATUSES[self.ledger.statuses[place]],
            "reflight": self._audit.needs_reflight(finding),
        }
        if standing := self.ledger.standings.get(place):
            code, reviewer = int(standing.verdict.codes[0]), standing.verdict.reviewer
            name = self._audit.settings.scheme.class_name(code)
            entry["standing"] = {"reviewer": reviewer, "points": standing.points, "class": name}
        return entry


def _kept(message: Message, n_points: int) -> NDArray[np.bool_]:
    """The points left after trimming: a bit each, lowest first, in base 64. By default, all."""
    if (text := value(message, "kept", str, optional=True)) is None:
        return np.ones(n_points, bool)
    try:
        bits = np.frombuffer(base64.b64decode(text, validate=True), np.uint8)
    except ValueError as error:
        raise RequestError("'kept' is not base 64") from error
    kept = np.unpackbits(bits, count=n_points, bitorder="little").view(bool)
    if len(bits) != -(-n_points // 8) or not kept.any():
        raise RequestError(f"'kept' needs a bit for each of {n_points:,} points, and one set")
    return kept
