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
WRONG_ABOVE = 0.2
"""An object is wrong if more than this share of its points are."""
FITTED_WEIGHTS = dict(zip(PARTS, (0.0, 0.0, 0.03, 0.0, 0.0, 0.4), strict=True))
"""From `benchmarks/objects.py`, as is the paper's constant K."""
PAPER_K = 100.0
_AMPLE_POINTS, _BEST_QUALITY = 1e10, 0.05


def parse_weights(weights: Mapping[str, float] | str | None) -> dict[str, float]:
    """A part that is not named weighs nothing."""
    if weights is None:
        return dict(FITTED_WEIGHTS)
    if weights == "equal":
        return dict.fromkeys(PARTS, 1 / len(PARTS))
    remedy = f"give 'equal', or pairs such as boundary=1,aleatoric=0.5 from {', '.join(PARTS)}"
    if isinstance(weights, str):
        texts = re.split(r"[,;\s]+", re.sub(r"\s*[=:]\s*", "=", weights.lower().strip(",; ")))
        pairs: list[tuple[str, str | float]] = [text.partition("=")[::2] for text in texts]
    else:
        pairs = [*weights.items()]
    try:
        given = {name: float(value) for name, value in pairs}
    except (TypeError, ValueError):
        given = {}
    if len(given) != len(pairs) or not given.keys() <= {*PARTS}:
        raise InputError(f"--weights {weights!r} is not understood; {remedy}")
    if not all(0 <= weight < math.inf for weight in given.values()) or not any(given.values()):
        raise InputError(f"--weights {weights!r} must be 0 or more, and not all 0; {remedy}")
    return dict.fromkeys(PARTS, 0.0) | given


def weighted(parts: Mapping[str, Floats], weights: Mapping[str, float]) -> Floats:
    """1 - Π(1 - part)^weight: the weighted sum while that is small, and never above 1."""
    return 1 - np.prod([(1 - parts[name]) ** weight for name, weight in weights.items()], axis=0)


def training_shortfalls(model: Model) -> tuple[float, float]:
    """The paper's χ and Ω, for the size and the quality of the training data. 0 is the best, and
    1 is the worst, or not recorded."""
    points = max(model.cost.points, 1) if model.cost else 1
    size = 1 - math.log(points) / math.log(_AMPLE_POINTS)
    temperature = model.calibration.temperature
    quality = 1 - min(temperature, 1 / temperature) if model.calibrated_on else 1.0
    return max(size, _BEST_QUALITY), max(quality, _BEST_QUALITY)


def after_the_paper(match: Floats, epistemic: Floats, model: Model, k: float = PAPER_K) -> Floats:
    """Equations 6, 7 and 1, where `match` is the CDM from 0 to 1. The result stops at 1."""
    size, quality = training_shortfalls(model)
    with np.errstate(divide="ignore", invalid="ignore"):
        aleatoric = k * size * quality / match
        return np.where(match == 0, 1.0, (aleatoric * epistemic).clip(max=1))
