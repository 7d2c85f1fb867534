"""A corridor's findings as `review`, `apply` and `train` read an audit's."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma import __version__
from terrasigma.io.las import file_sha256
from terrasigma.lidar.auditing.folder import AuditedTile, Rows, Settings, write_index
from terrasigma.lidar.auditing.guide import SPAN_POINTS, Guide
from terrasigma.lidar.auditing.scores import scores_name, write_sparse_scores
from terrasigma.lidar.corridor_files.witness import Seen
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.schemes import Scheme
from terrasigma.report.corridor_facts import REWORK, Fault
from terrasigma.report.delivery_facts import Problem

_NO_ROWS = np.empty(0, np.int64)


class Queue:
    """`rows` are each fault's points and their copies, by tile."""

    def __init__(
        self,
        members: Mapping[str, Member],
        seen: Mapping[str, Seen],
        faults: Sequence[Fault],
        rows: Sequence[Mapping[str, Rows]],
    ) -> None:
        self._members, self._seen = members, seen
        self._found = [(fault.finding, own) for fault, own in zip(faults, rows, strict=True)]
        self._scored: dict[str, list[NDArray]] = defaultdict(lambda: [np.empty((0, 3))])
        self._copies: dict[str, list[Rows]] = defaultdict(list)
        for fault, (finding, own) in zip(faults, self._found, strict=True):
            by_tile = {name: own[name] for name in (finding.tile, *finding.other_tiles)}
            # The points beside a gap are rightly labelled, so `train` must not doubt them.
            if fault.action == REWORK:
                for name, part in by_tile.items():
                    scores = part, finding.probability, finding.suggested
                    self._scored[name].append(np.transpose(np.broadcast_arrays(*scores)))
            if sum(map(len, by_tile.values())) > finding.points:
                for name, copies in _copies(members, by_tile):
                    self._copies[name].append(copies)

    def write(
        self,
        index: Path,
        file: Callable[[str], Path],
        scheme: Scheme,
        units: str | None,
        problems: Sequence[Problem],
    ) -> None:
        """`file` says where to write what has this name in the folder."""
        classes = tuple(sorted(scheme.classes, key=lambda c: min(c.codes)))
        settings = Settings(scheme, classes, units, None, "", "", __version__, findings_only=True)
        tiles = [self._tile(m, file(scores_name(name))) for name, m in self._members.items()]
        write_index(index, settings, tiles, self._found, problems)

    def _tile(self, member: Member, scores: Path) -> tuple[AuditedTile, Guide, bytes]:
        table, seen = np.concatenate(self._scored[member.name]), self._seen[member.name]
        rows, firsts = np.unique(table[:, 0].astype(np.int64), return_index=True)
        write_sparse_scores(scores, member.n_points, rows, table[firsts, 1:].astype(np.float32))
        files = member.name, str(member.location), seen.sha256, file_sha256(scores)
        place = seen.bounds, member.frame, member.inherited_units, member.units.zone
        return AuditedTile(*files, member.n_points, *place), seen.guide, self._buffer(member)

    def _buffer(self, member: Member) -> bytes:
        """Only the findings' copies are known, which is all that verdicts depend on."""
        rows = np.concatenate([_NO_ROWS, *self._copies[member.name]])
        if not len(rows):
            return b""
        bits = np.zeros(-(-member.n_points // 8), np.uint8)
        np.bitwise_or.at(bits, rows >> 3, (128 >> (rows & 7)).astype(np.uint8))
        return zlib.compress(bits.data, 1)


def _copies(members: Mapping[str, Member], rows: Mapping[str, Rows]) -> Iterator[tuple[str, Rows]]:
    """In each tile, those of a finding's rows that repeat a point of an earlier one."""
    from scipy.spatial import KDTree

    (home, *others), step = rows, max(members[name].lattice.step_metres for name in rows)
    originals = _positions(members[home], rows[home])
    for name in others:
        xyz = _positions(members[name], rows[name])
        is_copy = KDTree(originals).query(xyz, p=np.inf)[0] <= 1.01 * step
        originals = np.vstack([originals, xyz[~is_copy]])
        yield name, rows[name][is_copy]


def _positions(member: Member, rows: Rows) -> NDArray[np.float64]:
    tile, parts = member.tile, []
    for first in (np.unique(rows // SPAN_POINTS) * SPAN_POINTS).tolist():
        span = range(first, min(first + SPAN_POINTS, tile.point_count))
        [points] = tile.spans([span], brief=True)
        parts.append(points.records[rows[(rows >= first) & (rows < span.stop)] - first])
    return member.units.to_metres(tile.points(np.concatenate(parts)))
