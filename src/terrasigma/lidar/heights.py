"""Heights above the ground, for the points of one block."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from terrasigma.geometry.ground import REACH, GroundSurface
from terrasigma.io.scratch import Column
from terrasigma.lidar.blocks import Block, Piece

HALO_METRES = REACH
GROUND_CLASSES = ("ground", "water")


def block_heights(
    block: Block, labels: Column, is_ground: NDArray[np.bool_], wanted: NDArray[np.bool_]
) -> Iterator[tuple[Piece, NDArray, NDArray[np.float32]]]:
    """Each of the block's own pieces, with its labels and heights in metres.

    `is_ground` and `wanted` are looked up by label. A height is NaN where it is not wanted, or
    where no ground is within reach.
    """
    surface = GroundSurface(block.extent)
    for piece in block.pieces(HALO_METRES):
        surface.add(piece.cloud, is_ground.take(labels.read(piece.runs)))
    for piece in block.pieces():
        own = labels.read(piece.runs)
        yield piece, own, surface.heights(piece.cloud, wanted.take(own))
