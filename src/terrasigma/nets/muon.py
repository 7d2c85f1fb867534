"""The Muon optimiser (Jordan and others, 2024), in single precision.

PyTorch's own works in bfloat16, which a CPU without instructions for that emulates so slowly that
the optimiser takes a third of a small network's training.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

_MOMENTUM = 0.95
# Five turns of this odd polynomial take every singular value to about 1.
_LINEAR, _CUBIC, _QUINTIC, _TURNS = 3.4445, -4.7750, 2.0315, 5
_ADAMW_RMS = 0.2


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, made orthogonal and scaled to take AdamW's learning rates."""

    def __init__(self, matrices: Sequence[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        [group], by_shape = self.param_groups, defaultdict(list)
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum_buffer", torch.zeros_like(matrix))
            update = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)
            wide = (matrix.T, update.T) if len(matrix) > matrix.shape[1] else (matrix, update)
            by_shape[wide[0].shape].append(wide)
        for (_, longer), pairs in by_shape.items():
            updates = _orthogonal(torch.stack([update for _, update in pairs]))
            for (matrix, _), update in zip(pairs, updates, strict=True):
                matrix.mul_(1 - group["lr"] * group["weight_decay"])
                matrix.add_(update, alpha=-group["lr"] * _ADAMW_RMS * longer**0.5)


def _orthogonal(wide: Tensor) -> Tensor:
    wide = wide / torch.linalg.matrix_norm(wide, keepdim=True).clamp(min=1e-7)
    for _ in range(_TURNS):
        gram = wide @ wide.mT
        higher = gram.baddbmm(gram, gram, beta=_CUBIC, alpha=_QUINTIC)
        wide = wide.baddbmm(higher, wide, beta=_LINEAR)
    return wide
