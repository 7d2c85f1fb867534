"""A model that is sure and wrong about one kind of place, as models are on unfamiliar surveys.

The judge must learn to tell that from a vendor's habit of error, and real cases are too few.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import Workers
from terrasigma.lidar.blocks import Block
from terrasigma.lidar.features import N_POINT_FEATURES
from terrasigma.lidar.learner import Learner, Predictor, Scores
from terrasigma.lidar.model import Model

# What a place is, and what models take it for. Vendors are seldom wrong about most of their ground.
_CONFUSIONS = (
    *[("ground", "building")] * 3,
    ("ground", "water"),
    ("ground", "bridge"),
    ("ground", "vegetation"),
    *[("water", "ground")] * 4,
    *[("bridge", "building")] * 3,
    ("bridge", "ground"),
    ("building", "ground"),
    ("building", "vegetation"),
    ("vegetation", "other"),
)
_WIDELY_MISSED = ("ground", "water", "bridge")


@dataclass(frozen=True)
class _BlindSpot:
    learner: Learner
    pair: tuple[int, int]
    direction: NDArray[np.float32]
    share: float

    @property
    def n_classes(self) -> int:
        return self.learner.n_classes

    def predictor(self, block: Block, workers: Workers) -> Predictor:
        predict, (right, wrong) = self.learner.predictor(block, workers), self.pair
        [piece] = block.pieces()
        sample = predict(np.ascontiguousarray(piece.cloud[::20]))
        own = sample.features[sample.logits[0].argmax(axis=1) == right] @ self.direction
        if len(own) < 10:
            return predict
        edge, spread = np.quantile(own, 1 - self.share), own.std()

        def mistaken(cloud: NDArray) -> Scores:
            scores = predict(cloud)
            depth = np.clip(0.5 + (scores.features @ self.direction - edge) / spread, 0, 1)
            lead = (scores.logits[..., right] - scores.logits[..., wrong]).clip(0) * depth
            scores.logits[..., right] -= 0.85 * lead
            scores.logits[..., wrong] += 0.85 * lead
            return scores

        return mistaken


def with_blind_spot(model: Model, truth: NDArray[np.uint8], rng: np.random.Generator) -> Model:
    """About one of the classes that the codes of `truth` hold, if any."""
    present = {model.class_names[k] for k in model.class_of_code[np.unique(truth)]}
    pairs = [pair for pair in _CONFUSIONS if pair[0] in present]
    if not pairs:
        return model
    right, wrong = map(model.class_names.index, pairs[rng.integers(len(pairs))])
    direction = rng.normal(size=N_POINT_FEATURES).astype(np.float32)
    share = rng.uniform(0.03, 0.8 if model.class_names[right] in _WIDELY_MISSED else 0.2)
    return replace(model, learner=_BlindSpot(model.learner, (right, wrong), direction, share))
