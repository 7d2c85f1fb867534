"""Fit scikit-learn's classifiers to a sample, several of each so that they can disagree."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from terrasigma.compiled.workers import ahead, available_cores
from terrasigma.lidar.learning.sample import Sample
from terrasigma.progress import Progress, silent

N_MEMBERS = 4
_TREES_PER_MEMBER = 16
# These bound the file's size, and the time that each point takes to classify.
_MAX_LEAVES = 2048
_SVM_POINTS = 4000
_NEIGHBOUR_POINTS = 2500
_N_NEIGHBOURS = 10
_LINK_POINTS = 10_000
_LEAST_SPREAD = 0.01


@dataclass(frozen=True)
class Svm:
    machine: SVC
    link: LogisticRegression
    """From the margins between each pair of classes to probabilities."""


@dataclass(frozen=True)
class Neighbours:
    """scikit-learn's classifier, and the points that it keeps to itself."""

    voter: KNeighborsClassifier
    rows: NDArray[np.float32]
    labels: NDArray[np.intp]
    gains: NDArray[np.float32]
    """A factor on each feature, which `rows` already have."""


type Member = RandomForestClassifier | DecisionTreeClassifier | Svm | Neighbours


def fit_members(kind: str, sample: Sample, seed: int, progress: Progress = silent) -> list[Member]:
    """The sample must hold two classes or more."""
    members: list[Member] = []
    randoms = np.random.default_rng(seed).spawn(N_MEMBERS)
    progress("Training", 0, N_MEMBERS)
    for member in ahead(lambda random: _FITS[kind](sample, random), randoms, available_cores()):
        members.append(member)
        progress("Training", len(members), N_MEMBERS)
    return members


def _forest(sample: Sample, random: Generator) -> Member:
    forest = RandomForestClassifier(
        _TREES_PER_MEMBER,
        min_samples_leaf=2,
        max_leaf_nodes=_MAX_LEAVES,
        random_state=random.integers(2**32),
    )
    return forest.fit(sample.rows, sample.labels)


def _tree(sample: Sample, random: Generator) -> Member:
    # A lone tree has only its leaves' shares to be unsure with, so they must not be tiny.
    tree = DecisionTreeClassifier(
        min_samples_leaf=10, max_leaf_nodes=_MAX_LEAVES, random_state=random.integers(2**32)
    )
    bag = _half(sample, random)
    return tree.fit(sample.rows[bag], sample.labels[bag])


def _svm(sample: Sample, random: Generator) -> Member:
    order = random.permutation(len(sample.labels))
    size = min(_SVM_POINTS, len(order) // 2)
    # Margins look too sure on the points that set them, so the link is fitted to others.
    bag, others = (
        _with_every_class(sample, part) for part in (order[:size], order[size:][:_LINK_POINTS])
    )
    gamma = 1 / max(float(sample.rows.var(axis=0).sum()), 1e-6)
    machine = SVC(C=10, gamma=gamma, decision_function_shape="ovo")
    machine.fit(sample.rows[bag], sample.labels[bag])
    margins = machine.decision_function(sample.rows[others]).reshape(len(others), -1)
    return Svm(machine, LogisticRegression(max_iter=2000).fit(margins, sample.labels[others]))


def _neighbours(sample: Sample, random: Generator) -> Member:
    bag = _half(sample, random, _NEIGHBOUR_POINTS)
    # Without this, the few features that vary most choose the neighbours.
    gains = 1 / (sample.rows.std(axis=0) + np.float32(_LEAST_SPREAD))
    rows, labels = sample.rows[bag] * gains, sample.labels[bag]
    voter = KNeighborsClassifier(min(_N_NEIGHBOURS, len(bag)), algorithm="brute")
    return Neighbours(voter.fit(rows, labels), rows, labels, gains)


def _half(sample: Sample, random: Generator, most: int | None = None) -> NDArray[np.intp]:
    """Members vary as much as with a bootstrap, and are quicker to fit."""
    order = random.permutation(len(sample.labels))
    return _with_every_class(sample, order[: len(order) // 2][:most])


def _with_every_class(sample: Sample, chosen: NDArray[np.intp]) -> NDArray[np.intp]:
    classes, firsts = np.unique(sample.labels, return_index=True)
    return np.append(chosen, firsts[~np.isin(classes, sample.labels[chosen])])


_FITS: dict[str, Callable[[Sample, Generator], Member]] = {
    "random-forest": _forest,
    "decision-tree": _tree,
    "svm": _svm,
    "nearest-neighbours": _neighbours,
}
