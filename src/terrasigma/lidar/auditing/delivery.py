"""The one survey-wide fit of an audit: what a delivery's labels mean, and how it uses them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.compiled.workers import Workers
from terrasigma.lidar.auditing.bands import bands_sentence, delivered_bands, with_floor
from terrasigma.lidar.auditing.conventions import Conventions
from terrasigma.lidar.auditing.crossfit import CrossFit, sampling_rates
from terrasigma.lidar.auditing.labels import Labels
from terrasigma.lidar.auditing.sightings import FIRST_CLASS, Sample, Sightings
from terrasigma.lidar.model import Model
from terrasigma.lidar.schemes import PointClass, Scheme


@dataclass(frozen=True)
class Delivery:
    conventions: Conventions
    cross_fit: CrossFit
    required: tuple[str, ...]
    classes: tuple[PointClass, ...]
    """One for each label, with the delivery's own height bands."""
    suggested: tuple[PointClass, ...]
    """The same, but low plants take the catch-all's code if the delivery leaves them there."""

    @classmethod
    def learn(
        cls,
        scheme: Scheme,
        required: Collection[str],
        code_counts: NDArray[np.int64],
        tiles: Sequence[Sightings],
        workers: Workers,
    ) -> Self:
        """From some tiles that the model has looked at, which this measures.

        `code_counts` has a row for each tile of the delivery, beginning with those.
        """
        in_all = code_counts.sum(axis=0)
        labels, in_these = Labels.of(scheme, in_all), code_counts[: len(tiles)].sum(axis=0)
        used = labels.classes[: labels.n_used]
        rates = sampling_rates(np.array([in_these[[*c.codes]].sum() for c in used]))
        counts, samples = zip(*(t.measure(labels, rates, workers) for t in tiles), strict=True)
        sample = Sample.joined([part for parts in samples for part in parts])
        sample, model = sample[np.lexsort((sample.codes, sample.lots))], tiles[0].model
        classes = tuple(
            delivered_bands(stated, in_all > 0, sample.codes, sample.heights)
            for stated in labels.classes
        )
        return cls(
            Conventions.learn(labels, model, np.sum(counts, axis=0), required),
            CrossFit.fit(sample, labels, rates),
            tuple(sorted(required)),
            classes,
            tuple(_as_suggested(c, labels, model, sample, required) for c in classes),
        )

    @property
    def labels(self) -> Labels:
        return self.conventions.labels

    def sentences(self) -> tuple[str, ...]:
        bands = map(bands_sentence, self.labels.classes, self.suggested)
        return (*self.conventions.sentences(), *filter(None, bands))


def _as_suggested(
    bands: PointClass, labels: Labels, model: Model, sample: Sample, required: Collection[str]
) -> PointClass:
    if bands.name == "vegetation" and bands.name in {*model.class_names} - {*required}:
        seen = sample.descriptions[:, FIRST_CLASS:][:, : len(model.classes)].argmax(axis=1)
        alike = seen == model.class_names.index(bands.name)
        if catch_alls := np.flatnonzero(labels.catch_all[: labels.n_used]).tolist():
            code = labels.classes[catch_alls[0]].codes[0]
            return with_floor(bands, code, sample.codes[alike], sample.heights[alike])
    return bands
