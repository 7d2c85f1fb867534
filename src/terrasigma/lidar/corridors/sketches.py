"""The few points that a span's profile shows."""

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.corridors.legend import GROUND, NOISE, TOWER, WIRE
from terrasigma.lidar.corridors.surroundings import Surroundings

Rows32 = NDArray[np.float32]

_N_COLUMNS, _LEAST_STEP_METRES = 500, 0.25
_UNDER_METRES, _BESIDE_METRES = 2.0, 8.0


def sketch(around: Surroundings, half_width: float) -> tuple[Rows32, Rows32, NDArray[np.uint8]]:
    """The ground, points and kinds of a `Profile`."""
    step, (along, aside, z) = max(around.axis.length / _N_COLUMNS, _LEAST_STEP_METRES), around.local
    aside, first = np.abs(aside), np.floor(along.min(initial=0) / step)

    rows = np.flatnonzero((around.kinds == GROUND) & (aside < half_width + _UNDER_METRES))
    columns = ((along[rows] / step - first) / 4).astype(np.intp)
    counts = np.bincount(columns)
    with np.errstate(invalid="ignore"):
        levels = np.bincount(columns, z[rows]) / counts
    ground = np.column_stack([(4 * (np.arange(len(counts)) + 0.5) + first) * step, levels])

    is_shown = (around.kinds != GROUND) & (around.kinds < NOISE)
    rows = np.flatnonzero(is_shown & (aside < half_width + _BESIDE_METRES))
    kinds, columns = around.kinds[rows], (along[rows] / step - first).astype(np.intp)
    # Of anything else only the tops matter; wires need few dots beneath their curves.
    is_line = (kinds == WIRE) | (kinds == TOWER)
    columns = np.where(kinds == WIRE, columns // 3, columns)
    layers = (z[rows] // np.where(is_line, 0.6, 8)).astype(np.int64)
    cells = (layers * 8 + kinds) << 24 | columns
    used, places = np.unique(cells, return_inverse=True)
    tops = np.full(len(used), -np.inf, np.float32)
    np.maximum.at(tops, places, z[rows])
    shown = np.flatnonzero(z[rows] == tops[places])
    shown = shown[np.unique(places[shown], return_index=True)[1]]
    points = np.column_stack([along[rows[shown]], z[rows[shown]]])
    return ground.astype(np.float32), points, kinds[shown]
