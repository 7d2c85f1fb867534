"""Sets of half-metre cells, as rows of an owner, an x, a first y and the y after the last."""

import numpy as np

from terrasigma.geometry.ranges import ranges
from terrasigma.lidar.instances.kernels.cells import Numbers

Runs = Numbers
NO_RUNS = np.empty((0, 4), np.int64)


def joined(parts: list[Runs], n_owners: list[int]) -> Runs:
    """Each part's owners are numbered after those before it."""
    runs = np.concatenate([NO_RUNS, *parts])
    runs[:, 0] += np.cumsum([0, *n_owners])[:-1].repeat([*map(len, parts)])
    return runs


def areas(runs: Runs, n_owners: int) -> Numbers:
    return np.bincount(runs[:, 0], runs[:, 3] - runs[:, 2], n_owners).astype(np.int64)


def in_order(runs: Runs) -> Runs:
    """By owner, then x, then y."""
    return runs[np.lexsort(runs.T[2::-1])]


def renumbered(runs: Runs, numbers: Numbers) -> Runs:
    """Without the owners whose new number is -1."""
    kept = runs[numbers[runs[:, 0]] >= 0]
    kept[:, 0] = numbers[kept[:, 0]]
    return kept


def cells_of(runs: Runs, owners: Numbers) -> Numbers:
    """Rows of a place in `owners`, x and y. The runs are `in_order`."""
    firsts, lasts = (runs[:, 0].searchsorted(owners, side) for side in ("left", "right"))
    own, places = runs[ranges(firsts, lasts - firsts)], np.arange(len(owners))
    own[:, 0], counts = places.repeat(lasts - firsts), own[:, 3] - own[:, 2]
    return np.column_stack([own[:, :2].repeat(counts, axis=0), ranges(own[:, 2], counts)])


def overlaps(runs: Runs, apart: Runs) -> Numbers:
    """Rows of an owner in `runs`, one in `apart`, and a number of cells that both hold. A pair may
    have several rows. No two runs of `apart` overlap."""
    if not len(runs) or not len(apart):
        return np.empty((0, 3), np.int64)
    spans, others = np.split(_spans(np.concatenate([runs, apart])), [len(runs)])
    others = others[order := others[:, 0].argsort()]
    firsts = others[:, 1].searchsorted(spans[:, 0], "right")
    counts = others[:, 0].searchsorted(spans[:, 1]) - firsts
    own, met = np.arange(len(runs)).repeat(counts), ranges(firsts, counts)
    shared = np.minimum(spans[own, 1], others[met, 1]) - np.maximum(spans[own, 0], others[met, 0])
    return np.column_stack([runs[own, 0], apart[order[met], 0], shared])


def in_layers(runs: Runs) -> list[Runs]:
    """Sets within which no two runs overlap."""
    runs, layers = runs[np.lexsort((runs[:, 2], runs[:, 1]))], []
    while len(runs):
        spans = _spans(runs)
        is_free = np.r_[True, spans[1:, 0] >= np.maximum.accumulate(spans[:-1, 1])]
        layers.append(runs[is_free])
        runs = runs[~is_free]
    return layers


def _spans(runs: Runs) -> Numbers:
    """Where each starts and stops, if all lines of cells are laid end to end."""
    lines = (runs[:, 1] - runs[:, 1].min()) * (np.ptp(runs[:, 2:]) + 1) - runs[:, 2].min()
    return runs[:, 2:] + lines[:, None]
