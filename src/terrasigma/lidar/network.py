"""The voxel network as a learner: alone, as a deep ensemble, or sampled by dropout."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import SERIAL, Workers
from terrasigma.geometry.ticks import Cloud
from terrasigma.lidar import features
from terrasigma.lidar.blocks import Block
from terrasigma.lidar.learner import Predictor, Scores
from terrasigma.nets import prototypes
from terrasigma.nets.compiled_ops import CompiledOps, Floats
from terrasigma.nets.voxel_unet import (
    Architecture,
    Weights,
    dropout_masks,
    initial_weights,
    trunk,
    weight_shapes,
)

NETWORK_KINDS = ("network", "ensemble", "dropout")
DROPOUT_RATE = 0.1
_N_DROPOUT_SAMPLES = 8
_N_ENSEMBLE_NETWORKS = 4


@dataclass(frozen=True)
class Network:
    kind: str
    architecture: Architecture
    weights: tuple[Weights, ...] = field(repr=False)
    """One set for each network that was trained."""
    familiar: Weights = field(repr=False, default_factory=dict)
    """Prototypes of the first member's contexts. Empty if there are none."""

    def __post_init__(self) -> None:
        # The kernels do not check their bounds, so this check is what makes loading safe.
        expected = layer_shapes(self.architecture, self.n_classes)
        known = prototypes.prototype_shapes(self.architecture.channels[0])
        fits = all(_shapes(weights) == expected for weights in self.weights)
        if not fits or _shapes(self.familiar) not in ({}, known):
            raise ValueError("its weights do not fit its architecture")
        if self.familiar and not 0 < self.familiar["prototypes.scale"][0] < 1e6:
            raise ValueError("its scale of novelty is out of range")

    @classmethod
    def untrained(
        cls, kind: str, n_classes: int, seed: int, architecture: Architecture | None = None
    ) -> Self:
        architecture = architecture or Architecture()
        shapes = layer_shapes(architecture, n_classes)
        count = _N_ENSEMBLE_NETWORKS if kind == "ensemble" else 1
        weights = tuple(initial_weights(shapes, count * seed + k) for k in range(count))
        return cls(kind, architecture, weights)

    @property
    def n_classes(self) -> int:
        return self.weights[0]["output.bias"].shape[-1]

    def members(self) -> Sequence[Weights]:
        """The weights of each pass. Dropout's masks are fixed, so that results repeat."""
        if self.kind != "dropout":
            return self.weights
        [weights], random = self.weights, np.random.default_rng(0)
        masks = (dropout_masks(weights, DROPOUT_RATE, random) for _ in range(_N_DROPOUT_SAMPLES))
        return [{name: w * mask[name] for name, w in weights.items()} for mask in masks]

    def predictor(self, block: Block, workers: Workers = SERIAL) -> Predictor:
        patch = features.Patch.around(block, workers)
        graph, passes = patch.take_graph(), [CompiledOps(w, workers) for w in self.members()]
        contexts = [
            trunk(ops, self.architecture, graph if ops is passes[-1] else graph.spare())
            for ops in passes
        ]
        novelty = self._novelty(contexts[0], workers)

        def predict(cloud: Cloud) -> Scores:
            point_features, voxel = patch.point_features(cloud)
            logits = [
                ops.heads(point_features, context, voxel)
                for ops, context in zip(passes, contexts, strict=True)
            ]
            joined = np.concatenate(logits) if len(logits) > 1 else logits[0]
            own_novelty = None if novelty is None else novelty.take(voxel)
            return Scores(joined, own_novelty, patch.two_metre_voxels(voxel), point_features)

        return predict

    def _novelty(self, context: Floats, workers: Workers) -> Floats | None:
        if not self.familiar:
            return None
        centres, scale = self.familiar["prototypes.centres"], self.familiar["prototypes.scale"]
        return prototypes.novelty(context, centres, scale, workers)

    def knowing(self, base: Self, classes: Sequence[int | None]) -> Self:
        """With `base`'s weights, but for new classes. `classes` are indices into its own."""
        started = []
        for k, fresh in enumerate(self.weights):
            weights = dict(base.weights[k % len(base.weights)])
            for layer in ("output.weight", "output.bias"):
                known, weights[layer] = weights[layer], fresh[layer] * np.float32(0.1)
                for ours, theirs in enumerate(classes):
                    if theirs is not None:
                        weights[layer][..., ours] = known[..., theirs]
            started.append(weights)
        return replace(self, weights=tuple(started))

    def stored(self) -> tuple[dict[str, Any], Mapping[str, NDArray]]:
        arrays = {f"{k}/{name}": w for k, one in enumerate(self.weights) for name, w in one.items()}
        return {"architecture": asdict(self.architecture)}, {**arrays, **self.familiar}

    @classmethod
    def from_stored(
        cls, kind: str, settings: Mapping[str, Any], arrays: Mapping[str, NDArray]
    ) -> Self:
        sets: dict[str, dict[str, NDArray]] = {}
        for key, array in sorted(arrays.items()):
            number, _, name = key.rpartition("/")
            sets.setdefault(number, {})[name] = array
        familiar, sizes = sets.pop("", {}), settings["architecture"]
        if not sets or (kind != "ensemble" and len(sets) > 1):
            raise ValueError(f"it holds {len(sets)} networks")
        if any(array.dtype != np.float32 for array in arrays.values()):
            raise ValueError("its weights are not all float32")
        architecture = Architecture(**{**sizes, "channels": tuple(sizes["channels"])})
        return cls(kind, architecture, tuple(sets.values()), familiar)


def layer_shapes(architecture: Architecture, n_classes: int) -> dict[str, tuple[int, ...]]:
    return weight_shapes(
        architecture, features.N_VOXEL_FEATURES, features.N_POINT_FEATURES, n_classes
    )


def _shapes(weights: Weights) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in weights.items()}
