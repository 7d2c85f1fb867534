"""The one survey-wide fit of an audit: what a delivery's labels mean, and how it uses them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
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
class Lesson:
    """All that the fit is made from. It is plain arrays, so that a run can store it."""

    used: NDArray[np.int64]
    """By code: above 0 if the delivery has it anywhere."""
    rates: NDArray[np.float64]
    counts: NDArray[np.int64]
    sample: Sample

    @classmethod
    def draw(
        cls,
        scheme: Scheme,
        used: NDArray[np.int64],
        code_counts: NDArray[np.int64],
        seen: Sequence[Sightings],
        workers: Workers,
    ) -> Self:
        """From points with these `code_counts` that the model has looked at. It measures them."""
        labels = Labels.of(scheme, used)
        in_use = labels.classes[: labels.n_used]
        rates = sampling_rates(np.array([code_counts[[*c.codes]].sum() for c in in_use]))
        counts, samples = zip(*(s.measure(labels, rates, workers) for s in seen), strict=True)
        sample = Sample.joined([part for parts in samples for part in parts])
        sample = sample[np.lexsort((sample.codes, sample.lots))]
        return cls(used, rates, np.sum(counts, axis=0), sample)

    def arrays(self) -> dict[str, NDArray]:
        return {"used": self.used, "rates": self.rates, "tallies": self.counts} | vars(self.sample)

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, NDArray]) -> Self:
        sample = Sample(*(arrays[field.name] for field in fields(Sample)))
        return cls(arrays["used"], arrays["rates"], arrays["tallies"], sample)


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
    def learn(cls, scheme: Scheme, required: Collection[str], model: Model, lesson: Lesson) -> Self:
        labels, sample = Labels.of(scheme, lesson.used), lesson.sample
        classes = tuple(
            delivered_bands(stated, lesson.used > 0, sample.codes, sample.heights)
            for stated in labels.classes
        )
        return cls(
            Conventions.learn(labels, model, lesson.counts, required),
            CrossFit.fit(sample, labels, lesson.rates),
            tuple(sorted(required)),
            classes,
            tuple(_as_suggested(c, labels, model, sample, required) for c in classes),
        )

    @property
    def labels(self) -> Labels:
        return self.conventions.labels

    def sentences(self) -> tuple[str, ...]:
        bands = map(bands_sentence, self.labels.classes, self.suggested, strict=True)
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
