"""A corridor's colours, the same in its profiles, its plan and QGIS."""

from dataclasses import dataclass

from terrasigma.report.corridor_facts import REFLIGHT, REWORK

LIKELY, POSSIBLE = 0.5, 0.05
"""Probabilities of being inside the limit."""

COLOURS = {
    "vegetation": "#3c8552",
    "building": "#d2604a",
    "ground": "#d9c7a0",
    "other": "#a3a7ad",
    "wire": "#f2a900",
    "tower": "#2b3a67",
    "conductor": "#1b2530",
    REWORK: "#7b4fd0",
    REFLIGHT: "#0b87c9",
}


@dataclass(frozen=True)
class Chance:
    label: str
    lowest: float
    highest: float
    colour: str
    millimetres: float
    """The width of a dot."""


CHANCES = (
    Chance("Likely inside the limit", LIKELY, 1, "#b3204f", 3.2),
    Chance("Possibly inside the limit", POSSIBLE, LIKELY, "#d96a12", 2.4),
    Chance("Clear", 0, POSSIBLE, "#66737f", 1.0),
)


def chance_of(probability: float) -> Chance:
    return next((chance for chance in CHANCES if probability >= chance.lowest), CHANCES[-1])
