"""The constants that were fitted to lidar, by `training/build_road_constants.py`."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files


@dataclass(frozen=True)
class Constants:
    """Errors are of log depth."""

    stretch: float
    """The most that is added to the exponent of depth, to undo a network's squeezing."""
    focal_offset: float
    focal_power: float
    """A network that is blind to the lens is right when scaled by offset × focal ** power."""
    shared: float
    """The true error of a frame's scale, over what its cues predict."""
    own: tuple[float, ...]
    """A pixel's own error for each unit of `intervals.CUES`."""
    below: float
    above: float
    """How many sigma the 90% interval reaches each way."""


@cache
def shipped() -> Constants:
    fields = json.loads((files("terrasigma.road") / "data" / "constants.json").read_bytes())
    return Constants(**fields | {"own": tuple(fields["own"])})
