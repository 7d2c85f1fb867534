"""Colours for classes and for amounts of doubt."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from PIL import ImageColor

from terrasigma.report.axes import Tick

NOT_ASSESSED = "#62b3c6"

# Matched on names, in this order: in a user's own scheme a code may mean anything.
CONVENTIONAL = {
    "noise": "#e23fa9",
    r"\bother|unclassified|unassigned|never classified": "#a3a7ad",
    "^(ground|terrain)": "#d9c7a0",
    "low veg": "#bcd68a",
    "medium veg": "#7fb765",
    r"veg|\btree": "#3c8552",
    "building|roof": "#d2604a",
    "water": "#5ba3d9",
    "bridge": "#7d6bb3",
    r"\bwire|conductor": "#f2a900",
    r"tower|\bpole|pylon": "#2b3a67",
}
SPARE = (
    *("#1f9e9e", "#e58a3c", "#4c6fd1", "#b8b531", "#a8558f", "#8a5a3c"),
    *("#8fd3c7", "#f0a3b5", "#55626e", "#b9a6e8", "#8f1f35", "#5f7320"),
)


def class_colours(names: Mapping[int, str]) -> dict[int, str]:
    """A colour for each code. Colours repeat only once the spare ones run out."""
    spare = cycle(SPARE)
    colours: dict[int, str] = {}
    for code, name in names.items():
        usual = next((c for words, c in CONVENTIONAL.items() if re.search(words, name, re.I)), None)
        colours[code] = usual if usual and usual not in colours.values() else next(spare)
    return colours


def faded(colour: str) -> str:
    """Nearer to white, for what is only context."""
    return "#" + bytes(round(0.62 * c + 0.38 * 255) for c in ImageColor.getrgb(colour)).hex()


@dataclass(frozen=True)
class Ramp:
    """Colours for values from 0 to `top`, on a square-root scale, since most doubt is slight.

    The scale is fixed so that two reports can be compared by eye.
    """

    stops: tuple[str, ...]
    top: float
    labels: Mapping[float, str]
    steps: int = 20

    @property
    def colours(self) -> list[str]:
        """One for each step, and then the one for NaN."""
        stops = np.array([ImageColor.getrgb(stop) for stop in self.stops])
        along = np.linspace(0, len(stops) - 1, self.steps)
        channels = [np.interp(along, range(len(stops)), channel) for channel in stops.T]
        steps = ["#" + bytes(rgb).hex() for rgb in np.transpose(channels).astype(np.uint8).tolist()]
        return [*steps, NOT_ASSESSED]

    @property
    def ticks(self) -> list[Tick]:
        return [Tick((value / self.top) ** 0.5, label) for value, label in self.labels.items()]

    def index(self, values: np.ndarray) -> np.ndarray:
        """Each value's place in `colours`."""
        step = np.minimum(np.sqrt(np.maximum(values / self.top, 0)) * self.steps, self.steps - 1)
        return np.where(np.isnan(step), self.steps, step).astype(np.uint8)


_WARM = ("#f3e3bd", "#f8b95e", "#ea6a3a", "#b3204f", "#4a0c4e")
EXPECTED_ERROR = Ramp(
    ("#f1f0ec", *_WARM), 0.5, {0: "0", 0.02: "2%", 0.1: "10%", 0.25: "25%", 0.5: "50%+"}
)
# A point has no hill shade to set it off from the page, so sure ones need a darker grey.
CONFIDENCE = Ramp(
    ("#c4c7c9", "#dccfae", *_WARM[1:]),
    0.5,
    {0: "100%", 0.02: "98%", 0.1: "90%", 0.25: "75%", 0.5: "≤50%"},
)
ALEATORIC = Ramp(
    ("#f1f0ec", "#efe8d8", "#f3cf8c", "#e08a26", "#a34a08", "#572404"),
    0.6,
    {0: "0", 0.05: "0.05", 0.2: "0.2", 0.6: "0.6+"},
)
_COOL = ("#f1f0ec", "#e2e1ee", "#b7b3e6", "#8073d1", "#5238a8", "#26125e")
EPISTEMIC = Ramp(_COOL, 0.1, {0: "0", 0.01: "0.01", 0.04: "0.04", 0.1: "0.1+"})
UNFAMILIAR = Ramp(_COOL, 1, {0: "0", 0.05: "5%", 0.25: "25%", 0.5: "50%", 1: "all"})


@dataclass(frozen=True)
class RankBand:
    """How findings from rank `first` to `last` are drawn on a map."""

    label: str
    first: int
    last: int
    colour: str
    millimetres: float
    """The width of a dot."""


RANK_BANDS = (
    RankBand("Worst 10", 1, 10, _WARM[3], 3.6),
    RankBand("11 to 100", 11, 100, _WARM[2], 2.6),
    RankBand("101 to 1,000", 101, 1000, _WARM[1], 1.8),
    RankBand("The rest", 1001, 2**31 - 1, "#8d99a4", 1.2),
)
