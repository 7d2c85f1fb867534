"""Fit what a model says about its own doubt, on roofs that its networks did not learn from."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans

from terrasigma.roofs import damage
from terrasigma.roofs.buildings import Building
from terrasigma.roofs.completion_model import CompletionModel
from terrasigma.roofs.distances import gaps
from terrasigma.roofs.forest import Forest, measures
from terrasigma.roofs.tokens import Tokens
from terrasigma.roofs.type_training import Examples
from terrasigma.roofs.typing_model import Opinions, TypeModel, unit
from terrasigma.uncertainty import CalibrationWarning, fit_calibration
from terrasigma.uncertainty.regression import COVERAGE, HALF_WIDTH

_N_PROTOTYPES, _MOST_REMEMBERED, _LEAST_UNKNOWN = 96, 4000, 20
# Of held-out roofs of a known type, about this share may be called unknown for each of two reasons.
_FALSE_ALARMS = 0.006
_LEAST_NOVELTY = 0.1


def with_memory(model: TypeModel, examples: Examples, seed: int = 0) -> TypeModel:
    """Prototypes of the known types; and a forest, if enough examples are of none."""
    random, labels = np.random.default_rng(seed), examples.labels
    is_known = labels < len(model.types)
    known = [cloud for cloud, own in zip(examples.clouds, is_known, strict=True) if own]
    descriptors = model.consult(Tokens.of(known[:: 1 + len(known) // _MOST_REMEMBERED])).descriptor
    centres = kmeans(descriptors, min(_N_PROTOTYPES, len(descriptors)), iter=1, rng=seed)[0]
    model = replace(model, prototypes=unit(centres))
    if (~is_known).sum() < _LEAST_UNKNOWN:
        return model
    # Each as it is, and some again as a poorer survey would have them.
    again = random.choice(len(labels), len(labels), p=examples.chances)
    sparse = [damage.thinned(examples.clouds[k], 0.12 ** random.random(), random) for k in again]
    sparse[::3] = [damage.overgrown(cloud, random) for cloud in sparse[::3]]
    batches = batched([*examples.clouds, *sparse], 256, strict=False)
    rows = np.vstack([measures(Tokens.of(batch)) for batch in batches])
    return replace(model, forest=Forest.fit(rows, np.r_[labels, labels[again]], seed))


def calibrated(
    model: TypeModel, held_out: Opinions, labels: NDArray[np.int64], places: NDArray
) -> TypeModel:
    """On the roofs of a known type, for how many others a town has is not known."""
    is_known = labels < len(model.types)
    known, usual = held_out[is_known], 1 - _FALSE_ALARMS
    # With few held-out roofs, their largest novelty says little about the next one's.
    limit = (1 + 2 / len(known)) * float(np.quantile(model.novelty(known), usual))
    bias = -float(np.quantile(model.unknown_odds(known).mean(axis=0), usual))
    # A few held-out roofs must not make the model readier to give up.
    model = replace(model, novelty_limit=max(limit, _LEAST_NOVELTY), unknown_bias=min(bias, 0.0))
    with warnings.catch_warnings(action="ignore", category=CalibrationWarning):
        fitted = fit_calibration(model.logits(known), labels[is_known], groups=places[is_known])
    return replace(model, calibration=fitted)


def cut_roofs(clouds: Sequence[NDArray], seed: int = 0) -> Iterator[tuple[NDArray, NDArray]]:
    """What is left and what was removed, when a quarter to a half of each goes."""
    random = np.random.default_rng(seed)
    for cloud in clouds:
        hole = damage.any_hole(cloud, random.uniform(0.25, 0.5), random)
        yield cloud[~hole], cloud[hole]


def widened(model: CompletionModel, held_out: Sequence[NDArray]) -> CompletionModel:
    """So that its intervals hold their level of new points, without an outline and with one."""
    plain, factors = replace(model, widening=(1.0, 1.0)), []
    for has_outline in (False, True):
        ratios = [np.ones(1)]
        for whole, (kept, _) in zip(held_out, cut_roofs(held_out), strict=True):
            outline = Building("", whole).traced() if has_outline else None
            filling = plain.fill(Building("", kept, outline), may_grow=not has_outline)
            ratios.append(gaps(filling.xyz, whole) / (HALF_WIDTH * filling.sigma))
        factors.append(float(np.quantile(np.concatenate(ratios), COVERAGE)))
    return replace(model, widening=(factors[0], factors[1]))
