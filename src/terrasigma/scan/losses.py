"""SG-NN's losses, against a fuller scan that is itself not complete."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

from terrasigma.scan.evidence import Evidence, any_of_eight, by_cell, count_of_eight, is_occupied
from terrasigma.scan.network import DISTANCE, LEVELS, OCCUPANCY, SCALE, Level
from terrasigma.scan.volume import STEP, UNSEEN

_MISSING = 5.0
"""The weight of what the input lacks."""
_NEVER_SEEN = 0.08
"""SG-NN ignores such space. A little weight keeps surfaces out of walls and cupboards."""
_LEAST_ERROR = 0.02


def log_distance(distance: Tensor) -> Tensor:
    return distance.sign() * distance.abs().log1p()


def completion_loss(levels: Iterable[Level], seen: Evidence, fuller: Tensor) -> Tensor:
    """Occupancy and distance at every level, and at the finest how far off the distance is."""
    target, total = by_cell(fuller), torch.zeros((), device=seen.device)
    for depth, level in enumerate(levels):
        ids, [outputs] = level.cells.ids, level.outputs
        codes = target.view(-1, 8, 64 >> 3 * depth)[ids]
        is_known, is_near = codes != UNSEEN, is_occupied(codes)
        if is_last := depth == LEVELS - 1:
            is_given = seen.codes.view(-1, 8)[ids] != UNSEEN
            known, truth, is_near = is_known[..., 0], codes[..., 0] + 0.5, is_near[..., 0]
        else:
            is_given = seen.is_measured[depth].view(-1, 8)[ids]
            count = count_of_eight(is_known).view(len(ids), 8, 8 >> 3 * depth).sum(2)
            truth = ((codes * is_known).sum(2, dtype=torch.int16)) / count.clamp(min=1)
            is_near = any_of_eight(is_near).view(len(ids), 8, 8 >> 3 * depth).any(2)
            known = count / codes.shape[2]
        weight = torch.where(is_given, 1, _MISSING)
        sureness = torch.where(is_near, 1, _NEVER_SEEN + (1 - _NEVER_SEEN) * known)
        losses = sureness * functional.binary_cross_entropy_with_logits(
            outputs[..., OCCUPANCY], is_near.float(), reduction="none"
        )
        distance, truth = outputs[..., DISTANCE], truth * STEP
        misses = (log_distance(distance) - log_distance(truth)).abs()
        if is_last:
            # Laplace's likelihood. It trains only the scale, so hard voxels are not given up.
            error, scale = (distance.detach() - truth).abs() + _LEAST_ERROR, outputs[..., SCALE]
            losses = losses + known * (misses + 0.1 * (scale + error * (-scale).exp()))
        else:
            losses = losses + 0.3 * is_near * misses
        total = total + (1 + is_last) * (weight * losses).sum() / weight.sum().clamp(min=1)
    return total
