"""Round numbers for scale bars and axes."""

import math
from typing import NamedTuple


class Tick(NamedTuple):
    position: float
    """From 0 at the low end of the axis to 1 at the high end."""
    label: str


def round_up(value: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that is at least `value`."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(m * power for m in (1, 2, 5, 10) if m * power >= value * (1 - 1e-9))


def ticks(low: float, high: float, at_most: int) -> list[Tick]:
    step = round_up((high - low) / at_most)
    values = (i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1))
    return [Tick((v - low) / (high - low), f"{v:,.10g}".replace("-", "−")) for v in values]
