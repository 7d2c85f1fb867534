"""How unlike its training data a model finds a survey, and the patches most worth labelling."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from terrasigma.uncertainty.novelty import UNFAMILIAR_ABOVE, USUAL_SHARE

HIGH_SHARE = 3 * USUAL_SHARE


@dataclass
class Familiarity:
    known: int = 0
    """Points that have a novelty."""
    unfamiliar: int = 0

    def add(self, novelty: np.ndarray) -> None:
        self.known += len(novelty) - int(np.count_nonzero(np.isnan(novelty)))
        self.unfamiliar += int(np.count_nonzero(novelty > UNFAMILIAR_ABOVE))

    def __add__(self, other: Familiarity) -> Familiarity:
        return Familiarity(self.known + other.known, self.unfamiliar + other.unfamiliar)

    @property
    def unfamiliar_share(self) -> float:
        return self.unfamiliar / self.known if self.known else math.nan

    @property
    def is_low(self) -> bool:
        return self.unfamiliar_share >= HIGH_SHARE


@dataclass(frozen=True)
class SuggestedPatch:
    """A square whose labels would teach the model much."""

    bounds: tuple[float, float, float, float]
    """xmin, ymin, xmax and ymax."""
    side_metres: float
    points: int
    expected_errors: float
    unfamiliar_share: float
    classes: tuple[str, str]
    """The doubt that it would most help to settle: the class written, and its rival."""

    @property
    def x(self) -> float:
        return (self.bounds[0] + self.bounds[2]) / 2

    @property
    def y(self) -> float:
        return (self.bounds[1] + self.bounds[3]) / 2

    def moved(self, transform: Callable[[np.ndarray], np.ndarray]) -> Self:
        """With the bounds of its corners in other coordinates."""
        x, y = transform(np.array([*product(self.bounds[::2], self.bounds[1::2])])).T.tolist()
        return replace(self, bounds=(min(x), min(y), max(x), max(y)))
