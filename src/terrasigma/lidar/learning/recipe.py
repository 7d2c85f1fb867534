"""Which learner to fit, from what start and for how long."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from terrasigma.errors import InputError
from terrasigma.extras import require_extra
from terrasigma.lidar.classical import CLASSICAL_KINDS, RUNTIME_MODULES, Classical
from terrasigma.lidar.learner import Learner
from terrasigma.lidar.learning.crops import CropSampler
from terrasigma.lidar.learning.sample import draw_sample
from terrasigma.lidar.learning.surveys import SurveySet
from terrasigma.lidar.model import LEARNER_KINDS, Model, load_model
from terrasigma.lidar.network import Network
from terrasigma.progress import Progress

_STEPS_FROM_SCRATCH, _STEPS_FROM_MODEL, _CLASSICAL_CROPS = 3000, 1000, 1000
_RATE_FROM_SCRATCH, _RATE_FROM_MODEL = 0.004, 0.001
# The user's own sensor is the one that matters, so most crops stay as they were flown.
_VARIETY = 0.4

# Matched against the name's letters alone, in lower case.
_SPELLINGS = {
    "network": "(neural|u)?net(work)?|cnn",
    "ensemble": "(deep)?ensembles?",
    "dropout": "(mc|montecarlo)?dropout",
    "random-forest": "rf|(random)?forests?",
    "decision-tree": "dt|(decision)?trees?",
    "svm": "sv[mc]|supportvectors?(machines?)?",
    "nearest-neighbours": "knn|k?(nearest)?neighbou?rs?",
}


def learner_kind(name: str) -> str:
    letters = re.sub(r"[-_ ]", "", name.lower())
    for kind in LEARNER_KINDS:
        if re.fullmatch(_SPELLINGS[kind], letters):
            return kind
    raise InputError(f"--learner {name!r} is not one of {', '.join(LEARNER_KINDS)}")


@dataclass(frozen=True)
class Fitted:
    learner: Learner
    seconds: float
    notes: list[str]


@dataclass(frozen=True)
class Recipe:
    kind: str
    base: Model | None
    steps: int
    """For each network; for a classical learner, the crops that its sample comes from."""
    seed: int

    @classmethod
    def checked(
        cls, learner: str, start_from: str | Path | None, steps: int | None, seed: int
    ) -> Self:
        kind = learner_kind(learner)
        if seed < 0 or (steps is not None and steps < 1):
            raise InputError("--steps must be at least 1, and --seed at least 0")
        if kind in CLASSICAL_KINDS:
            if start_from is not None:
                raise InputError(f"--learner {kind} cannot start from a model; leave out --from")
            require_extra("classical", RUNTIME_MODULES, f"--learner {kind}")
            return cls(kind, None, steps or _CLASSICAL_CROPS, seed)
        base = None if start_from is None else load_model(start_from)
        if base and not isinstance(base.learner, Network):
            raise InputError(
                f"--from needs a network, but the learner of {start_from} is {base.learner.kind}"
            )
        require_extra("train", ("torch",), f"--learner {kind}")
        return cls(kind, base, steps or (_STEPS_FROM_MODEL if base else _STEPS_FROM_SCRATCH), seed)

    def embedder(self) -> Network:
        """The network whose view of the tiles `--distil` goes by."""
        network = (self.base or load_model()).learner
        assert isinstance(network, Network)
        return network

    def fit(self, names: Sequence[str], data: SurveySet, progress: Progress) -> Fitted:
        fit = self._fit_classical if self.kind in CLASSICAL_KINDS else self._fit_network
        return fit(names, data, progress)

    def _fit_network(self, names: Sequence[str], data: SurveySet, progress: Progress) -> Fitted:
        from terrasigma.lidar.learning.fit import fit_network
        from terrasigma.nets.training import Schedule

        part_of = data.surveys[0].scheme.part_of
        (start, notes), began = self._starting_network(names, part_of), time.perf_counter()
        rate = _RATE_FROM_MODEL if self.base else _RATE_FROM_SCRATCH
        schedule = Schedule(self.steps, rate, seed=self.seed)
        network = fit_network(start, names, data, schedule, _VARIETY, progress)
        return Fitted(network, time.perf_counter() - began, notes)

    def _starting_network(
        self, names: Sequence[str], part_of: Mapping[str, str]
    ) -> tuple[Network, list[str]]:
        """It has whatever the base already knows of these classes."""
        if self.base is None:
            return Network.untrained(self.kind, len(names), self.seed), []
        base, notes = self.base.learner, []
        assert isinstance(base, Network)
        fresh = Network.untrained(self.kind, len(names), self.seed, base.architecture)
        if len(fresh.weights) > len(base.weights):
            notes.append(
                "members that start from one network stay alike, so epistemic uncertainty will be "
                "lower than that of an ensemble trained from scratch"
            )
        known = {name: k for k, name in enumerate(self.base.class_names)}
        known = {part: known[whole] for part, whole in part_of.items() if whole in known} | known
        return fresh.knowing(base, [known.get(name) for name in names]), notes

    def _fit_classical(self, names: Sequence[str], data: SurveySet, progress: Progress) -> Fitted:
        from terrasigma.lidar.learning.estimators import fit_members
        from terrasigma.lidar.learning.onnx_export import to_onnx

        began = time.perf_counter()
        sample = draw_sample(CropSampler(data, names, _VARIETY), self.steps, self.seed, progress)
        missed = np.delete(names, sample.labels)
        if len(names) - len(missed) < 2:
            raise InputError(
                f"--learner {self.kind} found exact labels of fewer than two classes; "
                "label more of the tiles, raise --steps, or train a network"
            )
        graph = to_onnx(fit_members(self.kind, sample, self.seed, progress), sample)
        notes = [f"no exact label of {name} was sampled, so it is not learnt" for name in missed]
        return Fitted(Classical(self.kind, graph), time.perf_counter() - began, notes)
