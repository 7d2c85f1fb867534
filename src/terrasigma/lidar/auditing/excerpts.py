"""A finding's surroundings, for its cross-section."""

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.clusters import number_rows
from terrasigma.geometry.ticks import TICK
from terrasigma.lidar.auditing.findings import Suspects
from terrasigma.lidar.auditing.labels import NO_CODE
from terrasigma.lidar.auditing.sightings import Sightings
from terrasigma.lidar.blocks import Block
from terrasigma.report.audit_facts import SURROUNDINGS_METRES, Excerpt

_MOST_POINTS = 40_000


def excerpt(sightings: Sightings, own: Suspects) -> Excerpt:
    low = own.xyz[:, :2].min(axis=0) - SURROUNDINGS_METRES
    high = own.xyz[:, :2].max(axis=0) + SURROUNDINGS_METRES
    block = Block(sightings.grid, sightings.grid.cell_at(low), sightings.grid.cell_at(high), 0)
    (left, bottom), (right, top) = (np.stack([low, high]) - block.corner) // TICK
    step, places, codes = 1 + block.count() // (4 * _MOST_POINTS), [], []
    for piece in block.pieces():
        cloud, delivered = piece.cloud[::step], sightings.codes.read(piece.runs)[::step]
        x, y = cloud[:, 0], cloud[:, 1]
        near = (x >= left) & (x <= right) & (y >= bottom) & (y <= top) & (delivered != NO_CODE)
        places.append(block.in_metres(cloud[near]))
        codes.append(delivered[near].astype(np.uint8))
    around, around_codes = _thinned(np.concatenate(places)), _thinned(np.concatenate(codes))
    # The finding's own points are among their surroundings too.
    same = number_rows(*np.rint(np.concatenate([own.xyz, around]) / TICK).T)
    apart = ~np.isin(same[len(own.xyz) :], same[: len(own.xyz)])
    xyz = np.concatenate([_thinned(own.xyz), around[apart]])
    delivered = np.concatenate([_thinned(own.codes), around_codes[apart]])
    return Excerpt(xyz, delivered, np.arange(len(xyz)) < len(xyz) - apart.sum())


def _thinned(values: NDArray) -> NDArray:
    return values[:: 1 + len(values) // _MOST_POINTS]
