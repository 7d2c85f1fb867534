"""What one block holds of buildings and trees, and how those fragments join."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.ranges import ranges
from terrasigma.geometry.ticks import TICK, Cloud
from terrasigma.lidar.instances import runs as cell_sets
from terrasigma.lidar.instances.found import Found, Objects
from terrasigma.lidar.instances.kernels import cells, tallies
from terrasigma.lidar.instances.kernels.cells import SQUARE_BITS, Numbers, Rows
from terrasigma.lidar.instances.kernels.opinions import BUILDING, TREE
from terrasigma.lidar.instances.links import Links
from terrasigma.lidar.instances.outlines import Outlines
from terrasigma.lidar.instances.plans import SIDE, Plan, Sheet
from terrasigma.lidar.instances.runs import Runs

LEAST = {BUILDING: (5, 4.0, 1.5), TREE: (5, 2.0, 3.0)}
"""The points, square metres and metres of height below which it is a speck."""
FRINGE_METRES = 1.0
"""A point belongs, or in some samples may belong, to an object this near."""


@dataclass(frozen=True)
class Fragments:
    """Of one kind. Their size follows the objects' outlines, and not their points."""

    runs: Runs
    ports: Runs
    """Other blocks' cells, to which a fragment is linked."""
    sums: Numbers
    shared: Rows
    cell_sums: Numbers
    """Blind edges; then in ticks the spacing, and the scatter and the ground with their counts."""
    tops: Numbers


class Cutter:
    """Cuts a plan along its links; `add` then counts points into the fragments."""

    def __init__(self, sheet: Sheet, plan: Plan, kind: int, links: Links) -> None:
        self._plan, self._kind, self._fringe = plan, kind, plan.offsets(FRINGE_METRES)
        x, y = plan.xy
        is_own = sheet.is_own(x, y)
        own, kept = np.flatnonzero(is_own), is_own.take(links[0])
        starts, ends = links[0][kept], links[1][kept]
        roots, is_root = cells.components(len(plan), starts, ends), np.zeros(len(plan), bool)
        is_root[roots.take(own)] = True
        numbers, n = (is_root.cumsum() - 1).take(roots), int(is_root.sum())
        self._tally = tallies.Tally(np.where(is_own, numbers, -1), n)

        def runs_from(rows: Numbers, lengths: Numbers | int) -> Runs:
            east, north = x[rows] + sheet.corner[0], y[rows] + sheet.corner[1]
            return np.column_stack([numbers[rows], east, north, north + lengths])

        is_first = np.diff(plan.places.take(own), prepend=-2) > 1
        firsts = np.flatnonzero(is_first | (np.diff(numbers.take(own), prepend=-1) != 0))
        self._runs = runs_from(own[firsts], np.diff(firsts, append=len(own)))
        self._ports = runs_from(np.unique(ends[~is_own.take(ends)]), 1)

        quality = sheet.quality()
        squares = ((x >> SQUARE_BITS) * quality.shape[2] + (y >> SQUARE_BITS)).take(own)
        spacing, scatter = quality[0].take(squares), quality[1].take(squares)
        tops, heights = plan.tops.take(own), plan.heights.take(own)
        has_ground = ~np.isnan(heights)
        ground = np.where(has_ground, tops - np.rint(heights / TICK), 0)
        each = (
            plan.blind_edges.take(own),
            spacing,
            scatter.clip(0),
            scatter >= 0,
            ground,
            has_ground,
        )
        by_run = np.column_stack([np.add.reduceat(v, firsts, dtype=np.int64) for v in each])
        self._cell_sums = _grouped(np.add, by_run, self._runs[:, 0])
        self._tops = _grouped(np.maximum, np.maximum.reduceat(tops, firsts), self._runs[:, 0])

    def add(self, cloud: Cloud, kinds: NDArray[np.uint8], opinions: NDArray[np.uint16]) -> None:
        plan = self._plan
        found = cells.locate(cloud, kinds, self._kind, plan.depth, plan.index, self._fringe)
        self._tally.add(cloud, kinds, opinions, self._kind, *found)

    def finish(self) -> Fragments:
        return Fragments(
            self._runs, self._ports, *self._tally.finish(), self._cell_sums, self._tops
        )


def joined(kind: int, parts: Sequence[Fragments]) -> Objects:
    """One frame's objects of a kind, from west to east, without specks."""
    sizes = [len(part.sums) for part in parts]
    runs = cell_sets.joined([part.runs for part in parts], sizes)
    ports = cell_sets.joined([part.ports for part in parts], sizes)
    runs = runs[np.lexsort((runs[:, 2], runs[:, 1]))]
    # Numbered by their first cells, which do not depend on the blocks.
    ranks = np.unique(runs[:, 0], return_index=True)[1].argsort().argsort()
    starts, ends, _ = cell_sets.overlaps(ports, runs).T
    roots = cells.components(len(ranks), ranks[starts], ranks[ends])[ranks]
    numbers = np.unique(roots, return_inverse=True)[1]
    sums, shared, cell_sums, tops = (
        _grouped(how, np.concatenate([getattr(part, name) for part in parts]), numbers)
        for name, how in _JOINS.items()
    )
    runs[:, 0] = numbers[runs[:, 0]]
    counts = cell_sets.areas(runs, len(sums))
    with np.errstate(invalid="ignore"):
        heights = (tops - cell_sums[:, 4] / cell_sums[:, 5]) * TICK
        scatter = cell_sums[:, 2] / cell_sums[:, 3] * TICK
    points, area, height = LEAST[kind]
    kept = (sums[:, tallies.POINTS] >= points) & (counts * SIDE**2 >= area) & ~(heights < height)
    runs = cell_sets.renumbered(runs, np.where(kept, kept.cumsum() - 1, -1))
    runs, counts = runs[runs[:, 0].argsort(kind="stable")], counts[kept]
    outlines, edges = Outlines.around(runs, len(counts))
    lengths = runs[:, 3] - runs[:, 2]
    twice = 2 * runs[:, 1] + 1, runs[:, 2] + runs[:, 3]
    centres = [np.bincount(runs[:, 0], lengths * own) / counts * SIDE / 2 for own in twice]
    found = Found(
        kind=np.full(len(counts), kind),
        sums=sums[kept],
        shared=shared[kept],
        xyz=np.column_stack([*centres, tops[kept] * TICK]),
        height=heights[kept],
        area=counts * SIDE**2,
        # Steps along the axes are 4/π as long as the line that they follow, on average.
        perimeter=edges * SIDE * np.pi / 4,
        length=np.full(len(counts), np.nan),
        incompleteness=cell_sums[kept, 0] / edges,
        spacing=cell_sums[kept, 1] / counts * TICK,
        scatter=scatter[kept],
    )
    return Objects(found, outlines, runs)


_JOINS = {"sums": np.add, "shared": np.add, "cell_sums": np.add, "tops": np.maximum}


def _grouped(how: np.ufunc, values: NDArray, groups: Numbers) -> NDArray:
    """A row for each group. They are numbered from 0, and none is empty."""
    order = groups.argsort(kind="stable")
    firsts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    reduced = values[order[firsts]]
    # Most groups have one row, and `reduceat` is slow on those.
    counts = np.diff(firsts, append=len(order))
    if len(several := np.flatnonzero(counts > 1)):
        rows, counts = order[ranges(firsts[several], counts[several])], counts[several]
        reduced[several] = how.reduceat(values[rows], counts.cumsum() - counts)
    return reduced
