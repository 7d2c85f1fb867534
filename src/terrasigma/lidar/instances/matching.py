"""Objects beside a reference's: the measures of `uncertainty.segments`, for those that overlap."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.instances import runs as cell_sets
from terrasigma.lidar.instances.found import Floats, Objects
from terrasigma.lidar.instances.kernels.cells import Numbers
from terrasigma.lidar.instances.kernels.opinions import BUILDING, TREE
from terrasigma.lidar.instances.measures import Columns
from terrasigma.lidar.instances.outlines import Outlines
from terrasigma.lidar.instances.plans import SIDE
from terrasigma.lidar.instances.runs import Runs
from terrasigma.uncertainty import segments

METRICS = ("afi", "boundary_distance_m", "cdm", "area_lost", "area_gained")
_BATCH_CELLS = 1_000_000


@dataclass(frozen=True)
class Reference:
    """In a frame's metres."""

    kind: Numbers
    features: Numbers
    """Each one's place in its source, from 1."""
    outlines: Outlines
    runs: Runs
    is_covered: NDArray[np.bool_] | bool = True
    """For each of the frame's objects, whether the reference says anything of its place."""


@dataclass(frozen=True)
class Matches:
    """For each object, or each reference: the other that it overlaps most, or -1; and `METRICS`."""

    partners: Numbers
    metrics: Columns


def matched(objects: Objects, reference: Reference) -> tuple[Matches, Matches]:
    """For the objects, and for the references. One that no object overlaps is all lost."""
    theirs = cell_sets.areas(reference.runs, len(reference.kind))
    ours = cell_sets.areas(objects.runs, len(objects))
    pairs = _overlaps(objects, reference)
    first, second = pairs[:, 0], pairs[:, 1]
    best = _largest(pairs, 1, len(ours)), _largest(pairs, 0, len(theirs))
    used = np.setdiff1d(np.concatenate(best), -1)
    distance, cdm = np.full((2, len(pairs)), np.nan)
    sizes = (theirs[first[used]] + ours[second[used]]).cumsum() // _BATCH_CELLS
    for rows in filter(len, np.split(used, np.flatnonzero(np.diff(sizes)) + 1)):
        sides = (reference.runs, first[rows]), (objects.runs, second[rows])
        borders = [segments.boundary(cell_sets.cells_of(*side)) for side in sides]
        distance[rows] = segments.boundary_distance(borders[0], borders[1], len(rows)) * SIDE
        cdm[rows] = segments.closest_distance_metric(borders[0], borders[1], len(rows))
    lost, gained = segments.lost_and_gained(theirs, ours, pairs)
    fit = segments.area_fit_index(theirs[first], ours[second])
    values: list[Floats] = [fit, distance, cdm, lost[first], gained[first]]

    def matches(rows: Numbers, partners: Numbers, unmatched: list[float]) -> Matches:
        each = zip(METRICS, values, unmatched, strict=True)
        metrics = {name: np.append(own, otherwise)[rows] for name, own, otherwise in each}
        return Matches(np.append(partners, -1)[rows], metrics)

    missed = [1, np.nan, 0, 1, 0]
    return matches(best[0], first, [np.nan] * len(METRICS)), matches(best[1], second, missed)


def _overlaps(objects: Objects, reference: Reference) -> Numbers:
    """Rows of a reference, an object of its kind, and the cells that both hold."""
    found = [np.empty((0, 3), np.int64)]
    for kind in np.unique(reference.kind):
        theirs = reference.runs[reference.kind[reference.runs[:, 0]] == kind]
        ours = objects.runs[objects.found.kind[objects.runs[:, 0]] == kind]
        # Wires hang over each other, so their runs may overlap.
        layers = [ours] if kind in (BUILDING, TREE) else cell_sets.in_layers(ours)
        found += [cell_sets.overlaps(theirs, layer) for layer in layers]
    rows = np.concatenate(found)
    keys, pair = np.unique(rows[:, 0] * len(objects) + rows[:, 1], return_inverse=True)
    shared = np.bincount(pair, rows[:, 2], len(keys)).astype(np.int64)
    return np.column_stack([*np.divmod(keys, max(len(objects), 1)), shared])


def _largest(pairs: Numbers, column: int, count: int) -> Numbers:
    """For each number in a column, its row that shares the most; or -1."""
    order, rows = np.argsort(-pairs[:, 2], kind="stable"), np.full(count, -1)
    numbers, firsts = np.unique(pairs[order, column], return_index=True)
    rows[numbers] = order[firsts]
    return rows
