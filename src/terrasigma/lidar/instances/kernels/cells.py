"""Half-metre cells seen from above: which are a roof or a crown, and what lies around each.

A raster is flat, with y running fastest, and has a margin as wide as any offset. An `index` holds
one more than the number of each cell of a kind, and otherwise 0.
"""

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled import inline, kernel
from terrasigma.geometry.ticks import METRE_BITS, MULTIPLE_RETURNS, Cloud
from terrasigma.lidar.instances.kernels.opinions import BUILDING, GROUND, NONE, TREE

BITS = METRE_BITS - 1
MARGIN = 64
SQUARE_BITS = 3
"""A square is eight cells wide."""

# A cell's marks. Those for trees are the two bits after those for buildings.
_FOR, _AGAINST, _SEEN, _BLIND = 1, 2, 16, 32
_ALL_SIDES = 15

Rows = NDArray[np.int32]
Numbers = NDArray[np.int64]


@inline
def place_of(cloud: Cloud, i: int, depth: int) -> int:
    return ((cloud[i, 0] >> BITS) + MARGIN) * depth + (cloud[i, 1] >> BITS) + MARGIN


@kernel
def mark(
    cloud: Cloud,
    kinds: NDArray[np.uint8],
    depth: int,
    marks: NDArray[np.uint8],
    lead: Rows,
    tops: Rows,
    squares: Rows,
) -> None:
    """`lead` counts a cell's building points less its low ones. `tops` has rows for buildings and
    trees. `squares` counts the cells with any point, with a building and with a tree."""
    for i in range(len(cloud)):
        at, kind = place_of(cloud, i, depth), kinds[i, 0]
        x = (cloud[i, 0] >> BITS) + MARGIN >> SQUARE_BITS
        y = (cloud[i, 1] >> BITS) + MARGIN >> SQUARE_BITS
        old = marks[at]
        new = old | _SEEN
        squares[0, x, y] += not old
        if kind in (BUILDING, TREE):
            own = _FOR << 2 * (kind - BUILDING)
            if not old & own or cloud[i, 2] > tops[kind - BUILDING, at]:
                tops[kind - BUILDING, at] = cloud[i, 2]
            squares[kind, x, y] += not old & own
            new |= own
        is_low = kind in (GROUND, NONE)
        if is_low or kind == BUILDING:
            lead[at] += 1 - 2 * is_low
            # One of several returns may have come through a crown.
            new |= _AGAINST * is_low | (_AGAINST << 2) * (not cloud[i, 3] & MULTIPLE_RETURNS)
        marks[at] = new


@inline
def _verdict(marks: NDArray[np.uint8], lead: Rows, at: int, kind: int) -> int:
    own = marks[at] >> 2 * (kind - BUILDING) & (_FOR | _AGAINST)
    if own == _FOR | _AGAINST:
        own = _AGAINST if kind == BUILDING and lead[at] < 0 else _FOR
    return own


@kernel
def fill(
    kind: int,
    marks: NDArray[np.uint8],
    lead: Rows,
    counts: Rows,
    offsets: Numbers,
    sides: Numbers,
    index: Rows,
) -> tuple[Numbers, Numbers, Numbers]:
    """Number a kind's cells. One that says nothing follows the nearest that does, if such cells
    lie on all four `sides` of it among the first of `offsets`; `counts` says how many, by square.

    Returns each cell's place, the place that it follows, and its edges with the unseen.
    """
    depth, blind = counts.shape[1] << SQUARE_BITS, _BLIND << kind - BUILDING
    room = np.count_nonzero(counts) << 2 * SQUARE_BITS
    places, sources, n = np.empty(room, np.int64), np.empty(room, np.int64), 0
    for x in range(len(counts) << SQUARE_BITS):
        for square in range(counts.shape[1]):
            count, first = counts[x >> SQUARE_BITS, square], x * depth + (square << SQUARE_BITS)
            for at in range(first, first + (count > 0) * (1 << SQUARE_BITS)):
                found = _verdict(marks, lead, at, kind)
                source, around = at, 0
                if not found:
                    for k in range(1, count):
                        verdict = _verdict(marks, lead, at + offsets[k], kind)
                        if verdict:
                            if not found:
                                source, found = at + offsets[k], verdict
                            around |= sides[k]
                            if found == _AGAINST or around == _ALL_SIDES:
                                break
                    if found != _AGAINST and around != _ALL_SIDES:
                        marks[at] |= blind
                        continue
                if found == _FOR:
                    places[n], sources[n], index[at] = at, source, n + 1
                    n += 1
    edges = np.zeros(n, np.int64)
    for i in range(n):
        for step in (1, -1, depth, -depth):
            edges[i] += marks[places[i] + step] & blind > 0
    return places[:n], sources[:n], edges


def unseen(marks: NDArray[np.uint8], kind: int) -> NDArray[np.bool_]:
    """The cells that `fill` could say nothing of."""
    return marks & _BLIND << kind - BUILDING > 0


@kernel
def weighted_mean(
    index: Rows, places: Numbers, offsets: Numbers, weights: Numbers, values: Numbers
) -> Numbers:
    """Over the kind's own cells. It is rounded, and so the same wherever its block begins."""
    means = np.empty(len(places), np.int64)
    for i in range(len(places)):
        total = weight = 0
        for k in range(len(offsets)):
            other = index[np.uint64(places[i] + offsets[k])]
            if other:
                total += weights[k] * (values[np.uint32(other - 1)] - values[i])
                weight += weights[k]
        means[i] = values[i] + np.int64(np.float32(total) / np.float32(weight))
    return means


@kernel
def higher(
    index: Rows,
    places: Numbers,
    rows: Numbers,
    offsets: Numbers,
    counts: Numbers,
    values: Numbers,
    ties: int,
    is_greedy: bool,
) -> Numbers:
    """For each of `rows`, the first cell with a higher value among the first `counts` offsets, or
    if greedy the highest; else itself. If `ties` is 1, the later of two equal cells is higher."""
    found = rows.copy()
    for n in range(len(rows)):
        at = places[rows[n]]
        best = 2 * values[rows[n]]
        for k in range(1, counts[n]):
            other = index[np.uint64(at + offsets[k])] - 1
            value = 2 * values[other] + ties * (offsets[k] > 0)
            if other >= 0 and value > best:
                found[n], best = other, value
                if not is_greedy:
                    break
    return found


@kernel
def locate(
    cloud: Cloud, kinds: NDArray[np.uint8], kind: int, depth: int, index: Rows, offsets: Numbers
) -> tuple[Numbers, Numbers]:
    """The points that are of a kind, or may be; and the nearest of its cells to each."""
    rows, cells, n = np.empty(len(cloud), np.int64), np.empty(len(cloud), np.int64), 0
    for i in range(len(cloud)):
        if kinds[i, 0] == kind or kinds[i, 1] == kind:
            at = place_of(cloud, i, depth)
            for offset in offsets:
                if index[at + offset]:
                    rows[n], cells[n] = i, index[at + offset] - 1
                    n += 1
                    break
    return rows[:n], cells[:n]


@inline
def _root(parents: Numbers, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@kernel
def components(n_nodes: int, starts: Numbers, ends: Numbers) -> Numbers:
    """Each node's lowest-numbered relative. SciPy's takes longer to import than this to run."""
    parents = np.arange(n_nodes)
    for k in range(len(starts)):
        a, b = _root(parents, starts[k]), _root(parents, ends[k])
        parents[max(a, b)] = min(a, b)
    for node in range(n_nodes):
        parents[node] = parents[parents[node]]
    return parents
