"""Which of the model's classes each label may hold without being wrong, in this delivery."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from terrasigma.lidar.auditing.labels import Labels
from terrasigma.lidar.model import Model
from terrasigma.lidar.schemes import USUAL_WHOLES

Table = NDArray[np.bool_]

# A delivery that never uses the first class is not wrong to put its points in the second.
_STAND_INS = (("water", "ground"), ("bridge", "ground"), ("other", "vegetation"))
_WHOLES = USUAL_WHOLES | {"connector": "tower"}
# Vendors put outliers and spare returns under these, whatever they look like.
_SPARE = ("noise", "road", "rail")
# Noise filters eat these, and no outlier looks like them.
_SLENDER = ("wire", "tower")
# A catch-all that holds this share of a class holds it on purpose. Ground is thinned, and low
# plants are left out, by degrees.
_HABIT, _BY_DEGREES = 0.25, 0.05
# Other labels hold on purpose whatever makes up this share of them, or the reverse.
_SOME = 0.03
# A habit mixes two labels. A stretch with only one breaks it, at odds of this many nats.
_SURPRISE, _SHORTEST_STRETCH, _NEARLY_ALL = 20, 10, 0.9
# The model is wrong about whole stretches of its other classes.
_WELL_SEEN = ("ground", "vegetation", "building", *_SLENDER)
_WORTH_SAYING = 100


@dataclass(frozen=True)
class Conventions:
    """Tables have a row for each label and a column for each of the model's classes."""

    labels: Labels
    model: Model
    kinds: tuple[str, ...]
    """For each label, the class of the model that it is or is part of; empty if there is none."""
    guessed: tuple[int, ...]
    """The labels whose kind comes from their points, since their names told nothing."""
    means: Table
    """The classes that a label stands for."""
    allows: Table
    """Those, and the ones that the delivery leaves in it by convention."""
    patience: NDArray[np.float64]
    """After how many of the class's points in a voxel, all with this label, no habit of the
    delivery is an excuse. It is 0 where the contract requires the class."""
    counts: NDArray[np.int64]
    """Points that the model is sure of."""
    right_labels: NDArray[np.int64]
    """For each class, the label that it should have; -1 if the scheme has none."""

    @classmethod
    def learn(
        cls, labels: Labels, model: Model, code_counts: NDArray[np.int64], required: Collection[str]
    ) -> Self:
        """`code_counts` holds the points that the model is sure of, by code and class."""
        names, codes = model.class_names, [c.codes[0] for c in labels.classes]
        counts = np.array([code_counts[[*c.codes]].sum(axis=0) for c in labels.classes])
        kinds, guessed = _kinds(labels, model, counts)
        scheme = replace(labels.scheme, part_of={**model.part_of, **labels.scheme.part_of})
        is_kind = np.equal.outer(kinds, names)
        is_usual_part = _rows(labels.names, _WHOLES)
        named = replace(scheme, partial={}).allowed(names)[codes] | (is_kind & ~is_usual_part)
        stated, catch_all = scheme.allowed(names)[codes], labels.catch_all[:, None]
        means = named | is_kind | (stated & ~catch_all)
        absent, shares = ~named[: labels.n_used].any(axis=0), _shares(counts)

        some = (shares >= _SOME) | (_shares(counts.T).T >= _SOME)
        habits = shares >= np.where(np.isin(names, ["ground", "vegetation"]), _BY_DEGREES, _HABIT)
        spare, noise = _rows(labels.names, _SPARE), _rows(kinds, ["noise"])
        slender = np.isin(names, _SLENDER) & (spare | is_usual_part)
        excuses = catch_all & (stated | absent | habits)
        excuses |= spare & some
        # A class of the user's own may well span several of the model's, if no other claims them.
        excuses |= _rows(range(len(codes)), guessed) & some & ~named.any(axis=0)
        for rare, usual in _STAND_INS:
            excuses |= _rows(kinds, [usual]) & np.equal(names, rare) & absent
        needed = np.isin(names, [*required]) | (named & _rows(labels.names, required)).any(axis=0)
        insists = needed & ~means & (catch_all | spare | is_usual_part | absent)
        insists |= slender & ~means & (noise | absent | (shares >= _NEARLY_ALL))
        excuses &= ~insists

        # In rising order of claim: a catch-all, a partial label, the class's own label, and a
        # catch-all that has most of a class which the delivery never labels.
        claims = np.select(
            [excuses & catch_all & absent & (shares > 0.5), named, stated & ~catch_all, catch_all],
            [4, 3, 2, 1],
        )
        right = np.where(claims.any(axis=0), (claims + shares / 2).argmax(axis=0), -1)
        means |= np.equal.outer(np.arange(len(codes)), right)

        is_mixed = (catch_all | noise | slender) & ~absent
        is_mixed &= np.isin(names, _WELL_SEEN)
        is_mixed &= (shares >= _BY_DEGREES) & (shares < _NEARLY_ALL)
        stretch = np.maximum(
            _SURPRISE / -np.log(shares.clip(_BY_DEGREES, _NEARLY_ALL)), _SHORTEST_STRETCH
        )
        patience = np.select([means, insists, is_mixed], [np.inf, 0, stretch], np.inf)
        return cls(labels, model, kinds, guessed, means, means | excuses, patience, counts, right)

    @property
    def shares(self) -> NDArray[np.float64]:
        """Of each class's points, those that have each label."""
        return _shares(self.counts)

    @property
    def breaches(self) -> NDArray[np.float64]:
        """The shares where they are a habit, and one that nothing excuses; else 0."""
        return self.shares * (self.patience == 0) * (self.shares >= _BY_DEGREES)

    @property
    def disagreement(self) -> float:
        """Of the points that the model is sure of, those whose label does not allow its class."""
        return float(self.counts[~self.allows].sum() / max(int(self.counts.sum()), 1))

    def sentences(self) -> Iterator[str]:
        shares = self.shares
        for label, k in np.argwhere(self.allows & (self.counts >= _WORTH_SAYING)):
            own, looks = self.labels.classes[label], self.model.class_names[k]
            if self.kinds[label] != looks and shares[label, k] >= _SOME:
                yield (
                    f"{shares[label, k]:.0%} of what looks like {looks} is labelled "
                    f"{'/'.join(map(str, own.codes))} ({own.name})"
                )

    def notes(self) -> Iterator[str]:
        for label in self.guessed:
            yield (
                f"the model has no class {self.labels.names[label]!r}, so by its points it is "
                f"taken to be {self.kinds[label]}; the scheme's [part_of] can say which it is of "
                f"{', '.join(self.model.class_names)}"
            )


def _kinds(
    labels: Labels, model: Model, counts: NDArray[np.int64]
) -> tuple[tuple[str, ...], tuple[int, ...]]:
    names, wholes = model.class_names, _WHOLES | dict(labels.scheme.part_of)
    kinds, guessed = [], []
    for label, (own, catch_all) in enumerate(zip(labels.classes, labels.catch_all, strict=True)):
        # As in "high vegetation" and "buildings".
        noun = own.name.replace("_", " ").rpartition(" ")[2].removesuffix("s")
        spellings = "other" if catch_all else own.name, wholes.get(own.name), noun
        kind = next((name for name in spellings if name in names), "")
        is_stated = catch_all or own.codes[0] in labels.scheme.partial or own.name in _SPARE
        is_whole = own.name in model.part_of.values()
        if not (kind or is_stated or is_whole) and counts[label].any():
            kind = names[counts[label].argmax()]
            guessed.append(label)
        kinds.append(kind)
    return tuple(kinds), tuple(guessed)


def _rows(values: Collection, among: Collection) -> Table:
    return np.array([[value in among] for value in values])


def _shares(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    return counts / np.maximum(counts.sum(axis=0), 1)
