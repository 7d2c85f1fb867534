"""Fit what a model says about its own doubt, on roofs that its networks did not learn from."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans

from terrasigma.roofs import damage
from terrasigma.roofs.buildings import Building
from terrasigma.roofs.completion_model import SIGMAS_IN_BOUND, CompletionModel
from terrasigma.roofs.completion_network import LEVEL
from terrasigma.roofs.distances import gaps
from terrasigma.roofs.typing_model import Opinions, TypeModel, unit
from terrasigma.uncertainty import CalibrationWarning, fit_calibration

_N_PROTOTYPES = 96
# Of held-out roofs of a known type, about this share may be called unknown for each of two reasons.
_FALSE_ALARMS = 0.004
# With few held-out roofs, their largest novelty says little about the next one's.
_NOVELTY_ROOM = 1.3


def with_prototypes(model: TypeModel, known: Opinions, seed: int = 0) -> TypeModel:
    count = min(_N_PROTOTYPES, len(known))
    return replace(model, prototypes=unit(kmeans(known.descriptor, count, iter=1, rng=seed)[0]))


def calibrated(
    model: TypeModel, held_out: Opinions, labels: NDArray[np.int64], places: NDArray
) -> TypeModel:
    is_known = labels < len(model.types)
    known = held_out[is_known]
    limit = _NOVELTY_ROOM * np.quantile(model.novelty(known), 1 - _FALSE_ALARMS)
    logits = known.logits.mean(axis=1)
    leads = logits[:, -1] - logits[:, :-1].max(axis=1)
    bias = min(-float(np.quantile(leads, 1 - _FALSE_ALARMS)), 0.0)
    model = replace(model, novelty_limit=max(float(limit), 1e-3), unknown_bias=bias)
    with warnings.catch_warnings(action="ignore", category=CalibrationWarning):
        calibration = fit_calibration(model.logits(held_out), labels, groups=places)
    return replace(model, calibration=calibration)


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
            ratios.append(gaps(filling.xyz, whole) / (SIGMAS_IN_BOUND * filling.sigma))
        factors.append(float(np.quantile(np.concatenate(ratios), LEVEL)))
    return replace(model, widening=(factors[0], factors[1]))
