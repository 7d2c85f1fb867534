"""What a model needs from whatever was fitted: a network, an ensemble or a classical learner."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import Workers
from terrasigma.geometry.ticks import Cloud
from terrasigma.lidar.blocks import Block


@dataclass(frozen=True)
class Scores:
    logits: NDArray[np.float32]
    """(members, points, classes), before calibration."""
    novelty: NDArray[np.float32] | None
    """How unlike the training data each point's surroundings are; one training point in twenty
    is above 1. None if the learner cannot tell."""
    voxels: NDArray[np.int32]
    """A number, within the block, for the two-metre voxel of each point."""
    features: NDArray[np.float32]
    """What it saw of each point itself: `features.N_POINT_FEATURES` columns from -1 to 1."""


Predictor = Callable[[Cloud], Scores]


class Learner(Protocol):
    @property
    def kind(self) -> str:
        """Its name for `train --learner`."""

    @property
    def n_classes(self) -> int: ...

    def predictor(self, block: Block, workers: Workers) -> Predictor:
        """A function of some of the block's own points, which any thread may call."""

    def stored(self) -> tuple[dict[str, Any], Mapping[str, NDArray]]:
        """Its settings, as JSON values, and its arrays."""
