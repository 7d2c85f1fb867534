"""Average each pixel with its neighbours, but not across edges."""

import torch
from torch import Tensor
from torch.nn.functional import pad

_WALL = 1e9


def contrasts(guide: Tensor) -> list[Tensor]:
    """Between each pixel and the next: down, and then across."""
    return [guide.diff(dim=axis).square().sum(0) for axis in (1, 2)]


class Smoother:
    """A neighbour one or two pixels away weighs less for every contrast on the way to it."""

    def __init__(
        self, contrasts: list[Tensor], is_valid: Tensor, sharpness: float, floor: float = 0
    ):
        self._passes: list[tuple[int, int, int, Tensor, Tensor, Tensor]] = []
        for step in (1, 2):
            for axis, contrast in zip((-2, -1), contrasts, strict=True):
                if (n := is_valid.shape[axis] - step) < 1:
                    continue
                is_open = is_valid.narrow(axis, 0, n + step - 1) & is_valid.narrow(
                    axis, 1, n + step - 1
                )
                costs = torch.where(is_open, sharpness * (contrast - floor).clamp(min=0), _WALL)
                cost = torch.stack([costs.narrow(axis, k, n) for k in range(step)]).sum(0)
                # Far smaller weights would be slow denormal numbers.
                weights = torch.where(cost < 20, torch.exp(-cost.clamp(max=20)), 0)
                margins = [(0, step), (step, 0)]
                ahead, behind = (pad(weights, (0, 0, *m) if axis == -2 else m) for m in margins)
                own = 1 / (1 + ahead + behind)
                ahead, behind = (weights * own.narrow(axis, first, n) for first in (0, step))
                self._passes.append((axis, step, n, own, ahead, behind))

    def __call__(self, values: Tensor, rounds: int = 1) -> Tensor:
        """Rows and columns are the last two axes."""
        for axis, step, n, own, ahead, behind in self._passes * rounds:
            mixed = values * own
            mixed.narrow(axis, 0, n).addcmul_(values.narrow(axis, step, n), ahead)
            mixed.narrow(axis, step, n).addcmul_(values.narrow(axis, 0, n), behind)
            values = mixed
        return values
