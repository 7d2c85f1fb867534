"""Train any PyTorch classifier so that it knows its doubt, and distil that into one pass."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from terrasigma.errors import InputError
from terrasigma.nets.checkpoints import Checkpoint
from terrasigma.nets.devices import mixed_precision, pick_device
from terrasigma.nets.ensembles import BatchEnsemble, MCDropout, Members, Student
from terrasigma.nets.training import Schedule, fit
from terrasigma.progress import Progress, silent
from terrasigma.uncertainty import Calibration, ClassUncertainty, decompose_logits

USUAL_MEMBERS = {
    "plain": 1,
    "deep": 4,
    "k-fold": 4,
    "batch": 4,
    "dropout": 10,
    "spatial-dropout": 10,
}
MOST_MEMBERS = 64
_DROPOUT = 0.15

Make = Callable[[], nn.Module]
Draw = Callable[[np.random.Generator, int | None], tuple[ArrayLike, ArrayLike]]
"""Gives a batch of inputs and their classes, -1 where unknown, leaving out that fold if any."""


@dataclass(frozen=True)
class Method:
    name: str = "deep"
    members: int = 0
    """Or passes. 0 takes the usual number."""

    def __post_init__(self) -> None:
        if self.name not in USUAL_MEMBERS:
            raise InputError(
                f"--method {self.name} is unknown; choose from {', '.join(USUAL_MEMBERS)}"
            )
        object.__setattr__(self, "members", self.members or USUAL_MEMBERS[self.name])
        least, most = (1, 1) if self.name == "plain" else (2, MOST_MEMBERS)
        if not least <= self.members <= most:
            raise InputError(f"--members for {self.name} must be from {least} to {most}")

    def build(self, make: Make) -> nn.Module:
        """Untrained, and ready for a `state_dict`."""
        if self.name == "batch":
            return BatchEnsemble(make(), self.members)
        if self.name.endswith("dropout"):
            return MCDropout(make(), self.members, _DROPOUT, self.name != "dropout")
        return Members(make() for _ in range(self.members))


@dataclass(frozen=True)
class Trainer:
    schedule: Schedule
    device: str | torch.device = "auto"
    checkpoints: str | Path | None = None
    """A folder, from which the same call goes on where it was stopped."""
    progress: Progress = silent

    def ensemble(
        self, make: Make, draw: Draw, method: Method, class_weights: ArrayLike | None = None
    ) -> nn.Module:
        device = pick_device(self.device)
        weights = None if class_weights is None else _tensor(class_weights, device).float()
        with _seeded(self.schedule.seed, device):
            ensemble = method.build(make).to(device)
        parts: list[nn.Module] = [ensemble]
        if isinstance(ensemble, Members):
            parts = [Members([member]) for member in ensemble.members]

        def train(number: int, part: nn.Module) -> None:
            def loss_of(random: np.random.Generator) -> Tensor:
                inputs, labels = draw(random, number if method.name == "k-fold" else None)
                logits = _run(part, inputs, device)
                truth = torch.cat([torch.as_tensor(labels, device=device).long()] * len(logits))
                losses = functional.cross_entropy(
                    logits.flatten(0, 1), truth, weights, ignore_index=-1, reduction="sum"
                )
                return losses / (truth >= 0).sum().clamp(min=1)

            self._fit(part, loss_of, f"member-{number}", number)

        for number, part in enumerate(parts):
            train(number, part)
        return ensemble.eval()

    def student(
        self, teacher: nn.Module, make: Make, draw: Callable[[np.random.Generator], ArrayLike]
    ) -> Student:
        """`make` gives a module with one output more than the teacher's. `draw` needs no labels."""
        device = pick_device(self.device)
        with _seeded(self.schedule.seed + 1, device):
            student = Student(make()).to(device)
        teacher.to(device).eval()

        def loss_of(random: np.random.Generator) -> Tensor:
            inputs = draw(random)
            with torch.no_grad():
                members = _run(teacher, inputs, device).softmax(2)
                mean = members.mean(0)
                entropy = torch.special.entr(mean).sum(1)
                share = 1 - torch.special.entr(members).sum(2).mean(0) / entropy.clamp(min=1e-6)
            [outputs] = _run(student, inputs, device)
            if outputs.shape[1] != mean.shape[1] + 1:
                raise InputError(f"a student needs {mean.shape[1] + 1} outputs")
            # The share matters only where there is entropy to share.
            return functional.cross_entropy(
                outputs[:, :-1], mean
            ) + functional.binary_cross_entropy_with_logits(
                outputs[:, -1], share.clamp(0, 1), entropy
            )

        self._fit(student, loss_of, "student", MOST_MEMBERS)
        return student.eval()

    def _fit(
        self,
        module: nn.Module,
        loss_of: Callable[[np.random.Generator], Tensor],
        name: str,
        number: int,
    ) -> None:
        seed = int(np.random.default_rng([self.schedule.seed, number]).integers(1 << 31))
        # One batch at a time: batch norm and dropout have state that threads would race for.
        schedule = replace(self.schedule, seed=seed, batches_per_step=1)
        parameters = [p for p in module.train().parameters() if p.requires_grad]
        kept = Checkpoint(Path(self.checkpoints, name), module) if self.checkpoints else None
        with _seeded(seed, parameters[0].device):
            fit(parameters, lambda random: random, loss_of, schedule, self.progress, kept)


@torch.inference_mode()
def sample(network: nn.Module, inputs: ArrayLike) -> Tensor:
    """Probabilities, as (members, batch, classes, ...). A student adds its epistemic share."""
    outputs = network.eval()(_tensor(inputs, next(network.parameters()).device)).float()
    if isinstance(network, Student):
        return torch.cat([outputs[:, :, :-1].softmax(2), outputs[:, :, -1:].sigmoid()], 2)
    return outputs.softmax(2)


def logits_of(network: nn.Module, samples: Tensor) -> np.ndarray:
    """What `fit_calibration` takes: (members, batch, ..., classes)."""
    classes = samples[:, :, :-1] if isinstance(network, Student) else samples
    return classes.clamp(min=math.exp(-40)).log().movedim(2, -1).cpu().numpy()


def uncertainty_of(
    network: nn.Module,
    samples: Tensor,
    calibration: Calibration | None = None,
) -> ClassUncertainty:
    found = decompose_logits(logits_of(network, samples), calibration)
    if not isinstance(network, Student):
        return found
    aleatoric = found.aleatoric * (1 - samples[0, :, -1].cpu().numpy()).clip(0, 1)
    return replace(found, aleatoric=aleatoric, epistemic=found.entropy - aleatoric)


def predict(
    network: nn.Module, inputs: ArrayLike, calibration: Calibration | None = None
) -> ClassUncertainty:
    """From an ensemble or a student. Each field is (batch, ...)."""
    return uncertainty_of(network, sample(network, inputs), calibration)


def _tensor(values: ArrayLike, device: torch.device) -> Tensor:
    """As float32, unless they are indices."""
    tensor = torch.as_tensor(values, device=device)
    return tensor if tensor.dtype == torch.int64 else tensor.float()


def _run(module: nn.Module, inputs: ArrayLike, device: torch.device) -> Tensor:
    with mixed_precision(device):
        return module(_tensor(inputs, device)).float()


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """The caller's own random state is left as it was."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield
