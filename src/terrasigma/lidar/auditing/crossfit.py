"""A model of the delivery's own labels. No point is scored by a copy that saw its square."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.auditing.labels import Labels
from terrasigma.lidar.auditing.sightings import FULL_SCALE, Sample
from terrasigma.nets.compiled_ops import Floats, Perceptron

N_FOLDS = 2
_SAMPLE_POINTS = 48_000
# Any wider or longer, and it learns the mistakes by heart along with the conventions.
_HIDDEN, _STEPS, _BATCH = 16, 300, 400
_INPUT_GAIN = np.float32(2 / FULL_SCALE)


def sampling_rates(points: NDArray[np.int64]) -> NDArray[np.float64]:
    """For each label. Rare ones are drawn more often, which the fit then undoes."""
    quotas = _SAMPLE_POINTS * np.sqrt(points) / max(np.sqrt(points).sum(), 1)
    return np.minimum(quotas / np.maximum(points, 1), 1)


@dataclass(frozen=True)
class CrossFit:
    perceptrons: tuple[Perceptron, ...]
    """For each fold, one fitted on the other."""
    examples: NDArray[np.int64]
    """How many of each label each was fitted on."""

    @classmethod
    def fit(cls, sample: Sample, labels: Labels, rates: NDArray[np.float64]) -> Self:
        targets, inputs = labels.of_code[sample.codes], sample.descriptions * _INPUT_GAIN
        others = [sample.folds != fold for fold in range(N_FOLDS)]
        examples = [np.bincount(targets[rows], minlength=labels.n_used) for rows in others]
        fitted = (_fit(inputs[rows], targets[rows], rates) for rows in others)
        return cls(tuple(fitted), np.array(examples))

    def logits(self, descriptions: NDArray[np.int8], folds: NDArray[np.uint8]) -> Floats:
        """A column for each label that the delivery uses."""
        logits = np.empty((len(folds), self.examples.shape[1]), np.float32)
        for fold, perceptron in enumerate(self.perceptrons):
            rows = np.flatnonzero(folds == fold)
            logits[rows] = perceptron(descriptions.take(rows, axis=0) * _INPUT_GAIN)
        return logits


def _fit(inputs: Floats, targets: NDArray[np.int16], rates: NDArray[np.float64]) -> Perceptron:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier

    weights = [np.zeros((inputs.shape[1], _HIDDEN)), np.zeros((_HIDDEN, len(rates)))]
    seen, biases = np.unique(targets), [np.zeros(_HIDDEN), np.full(len(rates), -30.0)]
    biases[1][seen] = -np.log(rates[seen])
    if len(seen) > 1:
        batch = min(_BATCH, len(inputs))
        epochs = max(_STEPS * batch // len(inputs), 1)
        estimator = MLPClassifier(
            hidden_layer_sizes=(_HIDDEN,),
            alpha=1e-3,
            batch_size=batch,
            learning_rate_init=0.01,
            max_iter=epochs,
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            estimator.fit(inputs, targets)
        # Between two labels it has one output, the odds of the second.
        scored = seen[1:] if len(seen) == 2 else seen
        weights[0], weights[1][:, scored] = estimator.coefs_
        biases[0] = estimator.intercepts_[0]
        biases[1][scored] += estimator.intercepts_[1]
    return Perceptron.of(weights, biases)
