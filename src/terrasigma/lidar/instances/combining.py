"""The parts of an object's uncertainty, each from 0 to 1, and ways to combine them."""

import math
import re
from collections.abc import Mapping

import numpy as np

from terrasigma.errors import InputError
from terrasigma.lidar.instances.found import Floats
from terrasigma.lidar.model import Model

PARTS = ("position", "incompleteness", "boundary", "aleatoric", "epistemic", "class_error")
COMBINATIONS = ("weighted", "paper")
FITTED_WEIGHTS = dict.fromkeys(PARTS, 0.0) | {"class_error": 1.0}
"""No other part adds to it in `benchmarks/objects.py`, which also fits the paper's constant K."""
PAPER_K = 100.0
_AMPLE_POINTS = 1e10
_LEAST_SHORTFALL = 0.05
"""At 0, the product would call every object certain."""


def parse_weights(weights: Mapping[str, float] | str | None) -> dict[str, float]:
    """A part that is not named weighs nothing."""
    if weights is None:
        return dict(FITTED_WEIGHTS)
    if weights == "equal":
        return dict.fromkeys(PARTS, 1 / len(PARTS))
    remedy = f"give 'equal', or pairs such as boundary=1,aleatoric=0.5 from {', '.join(PARTS)}"
    if isinstance(weights, str):
        # A name follows a comma that parts two pairs, so one before a digit is a decimal comma.
        plain = re.sub(r",(?=\d)", ".", weights.lower().replace("class-", "class_").strip(",; "))
        texts = re.split(r"[,;\s]+", re.sub(r"\s*[=:]\s*", "=", plain))
        pairs: list[tuple[str, str | float]] = [text.partition("=")[::2] for text in texts]
    else:
        pairs = [*weights.items()]
    try:
        given = {name: float(value) for name, value in pairs}
    except TypeError, ValueError:
        given = {}
    if len(given) != len(pairs) or not given.keys() <= {*PARTS}:
        raise InputError(f"--weights {weights!r} is not understood; {remedy}")
    if not all(0 <= weight < math.inf for weight in given.values()) or not any(given.values()):
        raise InputError(f"--weights {weights!r} must be 0 or more, and not all 0; {remedy}")
    return dict.fromkeys(PARTS, 0.0) | given


def weighted(parts: Mapping[str, Floats], weights: Mapping[str, float]) -> Floats:
    """The weighted sum, which stops at 1. NaN where a part that counts is not assessed."""
    terms = [weight * parts[name] for name, weight in weights.items() if weight]
    return np.sum(terms, axis=0).clip(max=1)


def training_shortfalls(model: Model) -> tuple[float, float]:
    """The paper's χ and Ω, for the size and the quality of the training data. 0 is the best, and
    1 is the worst, or not recorded.

    Data is good in so far as what was learnt from it needed no tempering on other places."""
    points = max(model.cost.points, 1) if model.cost else 1
    size = 1 - math.log(points) / math.log(_AMPLE_POINTS)
    temperature = model.calibration.temperature
    quality = 1 - min(temperature, 1 / temperature) if model.calibrated_on else 1.0
    return max(size, _LEAST_SHORTFALL), max(quality, _LEAST_SHORTFALL)


def after_the_paper(match: Floats, epistemic: Floats, model: Model, k: float = PAPER_K) -> Floats:
    """Equations 6, 7 and 1, where `match` is the CDM from 0 to 1. The result stops at 1."""
    size, quality = training_shortfalls(model)
    with np.errstate(divide="ignore", invalid="ignore"):
        aleatoric = k * size * quality / match
        return np.where(match == 0, 1.0, (aleatoric * epistemic).clip(max=1))
