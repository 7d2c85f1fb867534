"""Which of the model's classes each label may hold without being wrong, in this delivery."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.auditing.labels import Labels
from terrasigma.lidar.model import Model

# A delivery that never uses the first class is not wrong to put its points in the second.
_STAND_INS = (("water", "ground"), ("bridge", "ground"), ("other", "vegetation"))
# Vendors mark outliers, spare returns and whole bad pulses as noise, whatever they look like.
_NOISE = "noise"
# A catch-all that holds this share of a class holds it on purpose. Ground is thinned, and low
# plants are left out, by degrees.
_HABIT, _BY_DEGREES = 0.25, 0.05
# A label that the model does not know means whatever makes up this share of it, or the reverse.
_MEANT = 0.03
_WORTH_SAYING = 100


@dataclass(frozen=True)
class Conventions:
    """Tables have a row for each label and a column for each of the model's classes."""

    labels: Labels
    model: Model
    means: NDArray[np.bool_]
    """The classes that a label stands for."""
    allows: NDArray[np.bool_]
    """Those, and the ones that the delivery leaves in it by convention."""
    insists: NDArray[np.bool_]
    """Where the contract requires the class, so that no habit of the delivery is an excuse."""
    counts: NDArray[np.int64]
    """Points that the model is sure of."""
    right_labels: NDArray[np.int64]
    """For each class, the label that it should have; -1 if the scheme has none."""

    @classmethod
    def learn(
        cls, labels: Labels, model: Model, code_counts: NDArray[np.int64], required: Collection[str]
    ) -> Self:
        """`code_counts` holds the points that the model is sure of, by code and class."""
        scheme = replace(labels.scheme, part_of={**model.part_of, **labels.scheme.part_of})
        names, codes = model.class_names, [c.codes[0] for c in labels.classes]
        named = replace(scheme, partial={}).allowed(names)[codes]
        stated = scheme.allowed(names)[codes]
        counts = np.array([code_counts[[*c.codes]].sum(axis=0) for c in labels.classes])
        shares, used = _shares(counts), np.arange(len(codes)) < labels.n_used
        catch_all = labels.catch_all[:, None]
        absent = ~named[used].any(axis=0)
        needed = np.isin(names, [*required]) | named[np.isin(labels.names, [*required])].any(axis=0)

        learnt = ~catch_all & (~named.any(axis=1) | np.equal(labels.names, _NOISE))[:, None]
        meant = (shares >= _MEANT) | (_shares(counts.T).T >= _MEANT)
        means = named | (stated & ~catch_all) | (learnt & meant)
        habits = shares >= np.where(np.isin(names, ["ground", "vegetation"]), _BY_DEGREES, _HABIT)
        excuses = catch_all & (stated | absent | habits)
        for rare, usual in _STAND_INS:
            excuses |= np.outer(np.equal(labels.names, usual), np.equal(names, rare) & absent)
        insists = needed & ~means & (catch_all | absent)
        excuses &= ~insists

        # In rising order of claim: a catch-all, a partial label, the class's own label, and a
        # catch-all that has most of a class which the delivery never labels.
        claims = np.select(
            [excuses & catch_all & absent & (shares > 0.5), named, stated & ~catch_all, catch_all],
            [4, 3, 2, 1],
        )
        right = np.where(claims.any(axis=0), (claims + shares / 2).argmax(axis=0), -1)
        means |= np.equal.outer(np.arange(len(codes)), right)
        return cls(labels, model, means, means | excuses, insists & ~means, counts, right)

    @property
    def shares(self) -> NDArray[np.float64]:
        """Of each class's points, those that have each label."""
        return _shares(self.counts)

    @property
    def disagreement(self) -> float:
        """Of the points that the model is sure of, those whose label does not allow its class."""
        return float(self.counts[~self.allows].sum() / max(self.counts.sum(), 1))

    def sentences(self) -> Iterator[str]:
        shares = self.shares
        for label, k in np.argwhere(self.allows & (self.counts >= _WORTH_SAYING)):
            own, looks = self.labels.classes[label], self.model.class_names[k]
            if own.name != looks and shares[label, k] >= _MEANT:
                yield (
                    f"{shares[label, k]:.0%} of what looks like {looks} is labelled "
                    f"{'/'.join(map(str, own.codes))} ({own.name})"
                )


def _shares(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    return counts / np.maximum(counts.sum(axis=0), 1)
