"""Run an ensemble over a volume of any size, chunk by chunk."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from terrasigma.progress import Progress, silent
from terrasigma.scan import network
from terrasigma.scan.blocks import (
    SIDE,
    WITHIN,
    Blocks,
    Grid,
    Places,
    box,
    chunks_of,
    grown,
    keys_of,
)
from terrasigma.scan.evidence import Evidence, octree_order
from terrasigma.scan.network import DECODER_HALO, HALO, Completer, generate
from terrasigma.scan.volume import CHANCE, MEAN, SCALE, SPREAD, Volume
from terrasigma.uncertainty.regression import decompose_regression

REACH = 4
"""In blocks: nothing is invented further from a measured surface."""
CHUNK_SIDE = 32
_MOST_WINDOW = 100_000
"""Blocks in a chunk and its halo, where that can be had."""


def predict(
    members: Sequence[Completer],
    volume: Volume,
    side: int = CHUNK_SIDE,
    progress: Progress = silent,
) -> Blocks:
    """`MEAN`, `SPREAD`, `CHANCE` and `SCALE` of the voxels near a likely surface; NaN elsewhere.

    A chunk's halo holds all that its results depend on, so they are the same for any `side`.
    """
    active = grown(volume.surface_blocks, REACH)
    places, values = [active[:0]], [np.empty((0, SIDE, SIDE, SIDE, 4), np.float16)]
    if len(active):
        lowest, highest = active.min(axis=0), active.max(axis=0) + 1
        while side > 8 and np.minimum(highest - lowest, side + 2 * HALO).prod() > _MOST_WINDOW:
            side -= 4
        chunks, keys = chunks_of(active, side), keys_of(active)
        for done, (first, shape) in enumerate(chunks, 1):
            # The network halves the grid, so windows begin and end at even blocks.
            low = np.maximum(first - HALO, lowest) // 2 * 2
            high = -(-np.minimum(first + shape + HALO, highest) // 2) * 2
            window = box(low, high - low)
            outside = np.maximum(first - window, window - (first + shape - 1)).max(axis=-1)
            is_wanted = np.isin(keys_of(window), keys) & (outside <= DECODER_HALO)
            own, fields = _predict_window(members, volume.codes, window, is_wanted)
            is_core = outside.ravel()[own] <= 0
            places.append(window.reshape(-1, 3)[own[is_core]])
            values.append(fields[is_core])
            progress("Completing", done, len(chunks))
    return Blocks.sorted(np.concatenate(places), np.concatenate(values), np.nan)


@torch.inference_mode()
def _predict_window(
    members: Sequence[Completer], codes: Blocks, window: Places, is_wanted: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], NDArray[np.float16]]:
    device = next(members[0].parameters()).device
    seen = Evidence(torch.from_numpy(codes.on(window))[None].to(device))
    *_, finest = generate(members, seen, torch.from_numpy(is_wanted).to(device))
    outputs, ids = finest.outputs.cpu(), finest.cells.ids.cpu().numpy()
    distance = decompose_regression(outputs[..., network.DISTANCE].numpy())
    own, row = np.unique(ids >> 6, return_inverse=True)
    fields = np.full((len(own), 64, 8, 4), np.nan, np.float16)
    for channel, values in (
        (MEAN, distance.mean),
        (SPREAD, np.sqrt(distance.epistemic)),
        (CHANCE, outputs[..., network.OCCUPANCY].sigmoid().mean(0).numpy()),
        (SCALE, outputs[..., network.SCALE].clamp(max=3).exp().mean(0).numpy()),
    ):
        fields[row, ids & 63, :, channel] = values
    in_rows = octree_order(torch.device("cpu")).argsort().numpy()
    return own, fields.reshape(-1, SIDE**3, 4)[:, in_rows].reshape(-1, SIDE, SIDE, SIDE, 4)


def resampled(fields: Blocks, source: Grid, target: Grid) -> Blocks:
    """A prediction on another grid, and in its voxels."""
    places = source.blocks_on(target, fields.places)
    matrix = source.from_world @ np.linalg.inv(target.from_world)
    found = Blocks(places, np.empty((len(places), SIDE, SIDE, SIDE, 4), np.float16), np.nan)
    factors = np.where(np.arange(4) == CHANCE, 1, source.voxel / target.voxel)
    side = int(np.clip(8 * source.voxel / target.voxel, 1, 8))
    for first, shape in chunks_of(places, side):
        corners = (SIDE * (first + shape * box(0, (2, 2, 2)))) @ matrix[:3, :3].T + matrix[:3, 3]
        low = np.floor(corners.min(axis=(0, 1, 2))).astype(np.int64) - 1
        window = fields.window(low, np.ceil(corners.max(axis=(0, 1, 2))).astype(np.int64) - low + 2)
        rows = found.rows(own := box(first, shape))
        voxels = (SIDE * own[rows >= 0, None] + WITHIN) @ matrix[:3, :3].T + matrix[:3, 3] - low
        for channel, factor in enumerate(factors):
            dense = window[..., channel].astype(np.float32)
            values = ndimage.map_coordinates(dense, voxels.reshape(-1, 3).T, order=1)
            found.values[rows[rows >= 0], ..., channel] = factor * values.reshape(-1, *[SIDE] * 3)
    return found
