"""Findings' surroundings, for their cross-sections."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from terrasigma.io.las import Points
from terrasigma.lidar.auditing.details import Details
from terrasigma.lidar.auditing.findings import Found
from terrasigma.lidar.auditing.guide import CELL_METRES, Guide
from terrasigma.lidar.auditing.labels import NO_CODE
from terrasigma.lidar.deliveries.footprints import grown, hull
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.reading import Measure
from terrasigma.lidar.deliveries.run import Run
from terrasigma.report.audit_facts import SURROUNDINGS_METRES, Excerpt

_MOST_POINTS = 40_000
_SPANS_AT_ONCE = 20


def excerpts(found: Sequence[Found], run: Run, measure: Measure) -> list[Excerpt]:
    """Each tile is read once, and only where its guide shows one of them to lie."""
    members, windows = run.tiles.members, defaultdict(list)
    cuts = [_Cut(pair, members[pair[0].tile]) for pair in found]
    for cut in cuts:
        for member in run.tiles.layout.around(cut.home.frame, cut.box) or [cut.home]:
            windows[member.name].append(cut)
    for name, own in sorted(windows.items()):
        member, guide = members[name], Details.load(run.folder, name).guide
        spans = {cut: guide.spans_at(member.units.to_file(cut.lattice())) for cut in own}
        for span, points in _decoded(member, guide, np.unique(np.hstack([*spans.values()]))):
            measured = measure(points, member.units)
            shown = measured.usable & (measured.codes != NO_CODE)
            for cut in (cut for cut in own if span.start // guide.span_points in spans[cut]):
                cut.add(name, span, measured.xyz, measured.codes, shown)
    return [cut.excerpt() for cut in cuts]


def _decoded(member: Member, guide: Guide, numbers: NDArray) -> Iterator[tuple[range, Points]]:
    size, rows = guide.span_points, range(member.n_points)
    for first in range(0, len(numbers), _SPANS_AT_ONCE):
        spans = [rows[k * size : (k + 1) * size] for k in numbers[first : first + _SPANS_AT_ONCE]]
        yield from zip(spans, member.tile.spans(spans, brief=True), strict=True)


class _Cut:
    def __init__(self, found: Found, home: Member) -> None:
        self._rows, self.home = found[1], home
        outline = hull(np.tile(home.units.from_file(found[0].outline), 2))
        self.box = grown(outline, SURROUNDINGS_METRES)
        self._kept = {True: _Thinned(), False: _Thinned()}

    def lattice(self) -> NDArray[np.float64]:
        step = CELL_METRES / 2
        x, y = (np.arange(low, high + step, step) for low, high in self.box.reshape(2, 2).T)
        return np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)

    def add(self, name: str, span: range, xyz: NDArray, codes: NDArray, shown: NDArray) -> None:
        (west, south, east, north), (x, y, _) = self.box, xyz.T
        near = np.flatnonzero(shown & (x >= west) & (x <= east) & (y >= south) & (y <= north))
        rows = self._rows.get(name, np.empty(0, np.int64))
        is_own = np.zeros(len(span), bool)
        is_own[rows[slice(*rows.searchsorted([span.start, span.stop]))] - span.start] = True
        for own, kept in self._kept.items():
            chosen = near[is_own[near] == own]
            kept.add(np.column_stack([xyz[chosen], codes[chosen]]))

    def excerpt(self) -> Excerpt:
        own, around = (kept.rows for kept in self._kept.values())
        rows = np.concatenate([own, around])
        return Excerpt(rows[:, :3], rows[:, 3].astype(np.uint8), np.arange(len(rows)) < len(own))


class _Thinned:
    """Every row, or every second, fourth and so on, so that there are never too many."""

    def __init__(self) -> None:
        self.rows, self._step, self._n_seen = np.empty((0, 4)), 1, 0

    def add(self, rows: NDArray[np.float64]) -> None:
        self.rows = np.concatenate([self.rows, rows[-self._n_seen % self._step :: self._step]])
        self._n_seen += len(rows)
        while len(self.rows) > _MOST_POINTS:
            self.rows, self._step = self.rows[::2], 2 * self._step
