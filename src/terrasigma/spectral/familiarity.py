"""How unlike the labelled pixels a pixel is, and what that takes from its confidence."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans, vq
from torch import Tensor

from terrasigma.spectral.scenes import Labels
from terrasigma.spectral.views import Floats
from terrasigma.uncertainty import Calibration, ClassUncertainty, decompose_logits

_PER_CLASS, _PIXELS_EACH, _MOST_PIXELS, _CACHED_PIXELS = 8, 5, 2000, 4096
# A tight class, such as water, notices smaller changes; but a radius is only an estimate.
_RADIUS_POWER = 0.4
# At this novelty a pixel is as likely as not to be of no known kind.
_EVEN_NOVELTY = 1.5
STEEPNESS = 10
"""How sharply that changes. A gentler curve leaves familiar pixels too unsure."""
_TEMPERATURES = np.geomspace(0.25, 8, 31)


@dataclass(frozen=True, eq=False)
class Prototypes:
    centres: Floats
    radii: Floats

    @classmethod
    def fit(cls, pixels: Floats, labels: Labels) -> Self:
        """Some for each class, so that a rare one is as familiar as any."""
        classes = [pixels[:, labels == label].T for label in np.unique(labels[labels >= 0])]
        classes = [own[:: len(own) // _MOST_PIXELS + 1] for own in classes]
        counts = [min(_PER_CLASS, max(len(own) // _PIXELS_EACH, 1)) for own in classes]
        centres = np.vstack(
            [kmeans(own, n, iter=1, rng=0)[0] for own, n in zip(classes, counts, strict=True)]
        )
        nearest, distances = vq(np.vstack(classes), centres)
        sums, sizes = (np.bincount(nearest, own, len(centres)) for own in (distances, None))
        radii = (sums + 2 * max(np.median(distances), 1e-3)) / (sizes + 2)
        return cls(centres, (radii**_RADIUS_POWER).astype(np.float32))

    def distances(self, pixels: Tensor) -> Tensor:
        """From (components, rows, columns) to the nearest centre, in its radii."""
        centres, radii = (torch.from_numpy(own).to(pixels) for own in (self.centres, self.radii))
        lengths, scales = centres.square().sum(1, True), radii[:, None] ** -2
        parts = [
            torch.addmm(lengths + part.square().sum(0), centres, part, alpha=-2)
            .mul_(scales)
            .amin(0)
            for part in pixels.flatten(1).split(
                pixels.numel() if pixels.is_cuda else _CACHED_PIXELS, 1
            )
        ]
        return torch.cat(parts).clamp(min=0).sqrt().view(pixels.shape[1:])


def with_unknown(
    found: ClassUncertainty, novelty: NDArray, steepness: float = STEEPNESS
) -> ClassUncertainty:
    """A pixel of no known kind may be of any class. The entropy that this adds is epistemic."""
    known = 1 / (1 + (novelty.clip(max=1e3) / _EVEN_NOVELTY) ** steepness)
    n_classes = found.probabilities.shape[-1]
    anything = (1 - known) / n_classes
    mixed = found.probabilities * known[..., None] + anything[..., None]
    nats = -(mixed * np.log(mixed + 1e-30)).sum(axis=-1)
    entropy = (nats / np.float32(np.log(n_classes))).clip(0, 1)
    aleatoric, confidence = found.aleatoric * known, found.confidence * known + anything
    epistemic = (entropy - aleatoric).clip(0)
    return ClassUncertainty(mixed, found.label, confidence, entropy, aleatoric, epistemic)


def fit_temperature(logits: NDArray, novelty: NDArray, truth: NDArray) -> Calibration:
    """By the Brier score: a field that is wrong as a whole would rule the log loss."""

    def score(calibration: Calibration) -> float:
        found = with_unknown(decompose_logits(logits, calibration), novelty)
        squares = np.square(found.confidence - (found.label == truth)).sum()
        # Worth one error, so that a few pixels that are all right cannot make it certain.
        return float(squares + np.log(calibration.temperature) ** 2)

    return min(map(Calibration, _TEMPERATURES), key=score)
