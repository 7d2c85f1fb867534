"""From a scene's labels to a predictor: choose a view, spread the labels, and train."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from terrasigma.nets.methods import Method, Trainer
from terrasigma.nets.training import Schedule
from terrasigma.progress import Progress
from terrasigma.spectral.batches import Batches
from terrasigma.spectral.familiarity import Prototypes
from terrasigma.spectral.model import Design, Predictor
from terrasigma.spectral.scenes import Labels, Scene, folds_of
from terrasigma.spectral.smoothing import Smoother
from terrasigma.spectral.views import Sight, View
from terrasigma.uncertainty.distillation import distil_by_class

USUAL_STEPS = {"pixel": 1000, "unet-m": 300}
N_FOLDS = 4
_RATES = {"pixel": 0.01, "unet-m": 0.003}
_SCOUT, _SCOUT_STEPS, _DECAY = Design("pixel", Method("plain"), False), 300, 0.05
# Shrinkage, whether it is smooth, and the noise that training adds.
_CANDIDATES = [(100, False, 0.0), (0, False, 0.5), (1, True, 1.0), (0, True, 1.0)]
_SPREAD_ROUNDS, _SPREAD_PULL, _SPREAD_SURE = 30, 0.02, 0.6


@dataclass(frozen=True, eq=False)
class Outlook:
    view: View
    sight: Sight
    noise: float
    scouts: dict[bytes, nn.Module] = field(default_factory=dict)
    """The quick networks trained in this view so far, by their labels."""


@dataclass(frozen=True, eq=False)
class Teacher:
    scene: Scene
    steps: int
    seed: int
    device: torch.device
    checkpoints: Path | None
    progress: Progress
    distil: int | None = None
    """The most labelled pixels that a predictor learns from."""

    def splits(self) -> Iterator[tuple[Labels, NDArray[np.bool_]]]:
        """For each fold, the labels outside it, and its pixels whose classes those have."""
        labels = self.scene.labels
        folds = folds_of(labels, self.scene.blocks, N_FOLDS, self.seed)
        for fold in range(N_FOLDS):
            kept = np.where(folds == fold, np.int16(-1), labels)
            known = np.unique(kept[kept >= 0])
            if len(known) > 1 and (is_held := (folds == fold) & np.isin(labels, known)).any():
                yield kept, is_held

    def outlook(self) -> Outlook:
        """The view in which a quick network does best on held-out blocks."""
        scene, scored, splits = self.scene, [], [*self.splits()]
        fitted = cache(lambda shrinkage: View.fit(scene.spectra, scene.is_valid, shrinkage))
        is_valid = torch.from_numpy(scene.is_valid).to(self.device)
        for number, (shrinkage, is_smooth, noise) in enumerate(_CANDIDATES):
            view = replace(fitted(shrinkage), is_smooth=is_smooth)
            components = view.components(scene.spectra, scene.is_valid).to(self.device)
            outlook, squares = Outlook(view, view.see(components, is_valid), noise), 0.0
            for fold, (kept, is_held) in enumerate(splits):
                found = self._scouted(outlook, kept, f"view-{number}-{fold}").cpu().numpy()
                truth = scene.labels[is_held] == np.arange(len(found))[:, None]
                squares += np.square(found[:, is_held] - truth).sum()
            scored.append((squares, outlook))
            self.progress("Choosing a view", number + 1, len(_CANDIDATES))
        return min(scored, key=lambda pair: pair[0])[1]

    def predictor(self, design: Design, outlook: Outlook, labels: Labels, name: str) -> Predictor:
        if self.distil and self.distil < (labels >= 0).sum():
            labels = self._distilled(outlook, labels, self.distil, f"{name}-distil")
        sight, taught = outlook.sight, labels
        if outlook.view.is_smooth:
            taught = _spread(self._scouted(outlook, labels, f"{name}-scout"), labels, sight)
        network = self._network(design, outlook, taught, self.steps, name)
        pixels = sight.signatures.cpu().numpy()
        return Predictor(design, outlook.view, network, Prototypes.fit(pixels, labels))

    def _distilled(self, outlook: Outlook, labels: Labels, keep: int, name: str) -> Labels:
        """`keep` of the labels, by the last hidden layer of a scout that has seen no others."""
        [scout] = self._scout(outlook, labels, name).get_submodule("members").children()
        hidden, places = nn.Sequential(*[*scout.children()][:-1]), np.flatnonzero(labels >= 0)
        with torch.inference_mode():
            pixels = outlook.sight.inputs.flatten(1)[:, torch.from_numpy(places), None]
            embeddings = hidden(pixels)[..., 0].T.cpu().numpy()
        chosen = places[distil_by_class(embeddings, labels.take(places), keep, seed=self.seed)]
        kept = np.full_like(labels, -1)
        kept.put(chosen, labels.take(chosen))
        return kept

    def _scouted(self, outlook: Outlook, labels: Labels, name: str) -> Tensor:
        return _SCOUT.samples(self._scout(outlook, labels, name), outlook.sight)[0, 0]

    def _scout(self, outlook: Outlook, labels: Labels, name: str) -> nn.Module:
        if (key := labels.tobytes()) not in outlook.scouts:
            steps = min(self.steps, _SCOUT_STEPS)
            outlook.scouts[key] = self._network(_SCOUT, outlook, labels, steps, name)
        return outlook.scouts[key]

    def _network(
        self, design: Design, outlook: Outlook, labels: Labels, steps: int, name: str
    ) -> nn.Module:
        n_inputs, n_classes = len(outlook.sight.inputs), len(self.scene.names)
        folds = np.full(labels.shape, -1)
        if design.method.name == "k-fold":
            folds = folds_of(labels, self.scene.blocks, design.method.members, self.seed)
        batches = Batches(outlook.sight, labels, folds, outlook.noise, design.sees_context)
        schedule = Schedule(steps, _RATES[design.network], _DECAY, seed=self.seed)
        trainer = Trainer(schedule, self.device, self.checkpoints and self.checkpoints / name)
        weights = None
        if design.sees_context:
            counts = np.bincount(labels[labels >= 0], minlength=n_classes).clip(1)
            weights = np.median(counts) / counts
        ensemble = trainer.ensemble(
            lambda: design.make(n_inputs, n_classes), batches.labelled, design.method, weights
        )
        if not design.is_student:
            return ensemble
        trainer = replace(trainer, schedule=replace(schedule, steps=3 * steps // 2))
        return trainer.student(ensemble, lambda: design.make(n_inputs, n_classes + 1), batches.any)


def _spread(probabilities: Tensor, labels: Labels, sight: Sight) -> Labels:
    """Let labels flow through their fields as far as the edges, and keep what is then sure."""
    given = torch.from_numpy(labels).to(probabilities.device)
    certain = given == torch.arange(len(probabilities)).to(given)[:, None, None]
    smoother, flowing = Smoother(sight.contrasts, sight.is_valid, 1, floor=1), probabilities
    for _ in range(_SPREAD_ROUNDS):
        flowing = smoother(torch.where(given >= 0, certain, flowing)).lerp(
            probabilities, _SPREAD_PULL
        )
    chance, best = flowing.max(0)
    found = torch.where((chance > _SPREAD_SURE) & sight.is_valid, best, -1).cpu().numpy()
    return np.where(labels >= 0, labels, found).astype(np.int16)
