"""Density and the differences between strips, on squares for maps."""

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.blocks import CELL_METRES
from terrasigma.lidar.positions.coverage import Cover
from terrasigma.lidar.positions.links import squares_of
from terrasigma.lidar.positions.survey import Frame
from terrasigma.report.accuracy_maps import Squares

_MOST_SQUARES, _CELLS_AT_ONCE = 5000, 10_000
_LEAST_PATCHES, _USUAL_PATCHES, _FINEST_METRES = 3, 6, 8


def density_squares(frame: Frame, cover: Cover) -> Squares:
    cells = frame.cells
    batches = np.split(cells["place"], range(_CELLS_AT_ONCE, len(cells), _CELLS_AT_ONCE))
    areas, xy = np.concatenate([*map(cover.land_in, batches)]), cells["place"] * float(CELL_METRES)
    side = CELL_METRES
    while len((found := squares_of(xy, side))[0]) > _MOST_SQUARES:
        side *= 2
    corners, square = found
    areas = np.bincount(square, areas)
    # In a sliver along the outline, the area is too rough to divide by.
    is_kept = areas >= min(20 * cover.gauge.metres**2, areas.max() / 4) + 1e-9
    density = np.bincount(square, cells["first_returns"])[is_kept] / areas[is_kept]
    return Squares(side, corners[is_kept], density)


def overlap_squares(patches: NDArray) -> Squares:
    """As small as leaves most of them a few patches."""
    xy, side = np.column_stack([patches["x"], patches["y"]]), _FINEST_METRES
    if not len(xy):
        return Squares(side, xy, np.empty(0))
    while True:
        corners, square = squares_of(xy, side)
        counts = np.bincount(square)
        if len(counts) <= _MOST_SQUARES and np.median(counts[square]) >= _USUAL_PATCHES:
            break
        if side > np.ptp(xy, axis=0).max():
            break
        side *= 2
    weights, is_kept = patches["area"].astype(float), counts >= _LEAST_PATCHES
    rmsdz = np.sqrt(
        np.bincount(square, weights * patches["dz"] ** 2) / np.bincount(square, weights)
    )
    return Squares(side, corners[is_kept], rmsdz[is_kept])
