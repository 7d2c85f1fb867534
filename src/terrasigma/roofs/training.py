"""`roofs train`: a model of the user's own types, or of their roofs' missing parts."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from terrasigma.compiled.workers import Workers
from terrasigma.errors import InputError
from terrasigma.io.model_file import BUILTIN
from terrasigma.lidar.schemes import Scheme
from terrasigma.nets.devices import pick_device
from terrasigma.progress import Progress, silent
from terrasigma.report.delivery_facts import Problem
from terrasigma.roofs import calibrating, completion_model, typing_model
from terrasigma.roofs.buildings import Building, tokens_of
from terrasigma.roofs.completion_model import CompletionModel
from terrasigma.roofs.completion_training import train_completion
from terrasigma.roofs.labels import Labels, numbered, type_names, with_subfolders
from terrasigma.roofs.model_files import model_files
from terrasigma.roofs.networks import MIXINGS, Network
from terrasigma.roofs.sources import Reader, Roofs
from terrasigma.roofs.type_training import Examples, train_network
from terrasigma.roofs.typing_model import Member, TypeModel, check_types
from terrasigma.uncertainty import expected_calibration_error
from terrasigma.uncertainty.distillation import check_count, distil_by_class

JOBS = {"types": typing_model.KIND, "completion": completion_model.KIND}
SCRATCH = "scratch"
_STEPS_FROM_MODEL, _STEPS_FROM_SCRATCH = 150, 1000
_FOLDS, _PLACE_METRES = 4, 100
_LEAST_OF_TYPE, _ENOUGH_HELD_OUT, _MOST_HELD_OUT_TO_CUT = 4, 30, 300


@dataclass(frozen=True)
class HeldOut:
    roofs: int
    accuracy: float
    ece: float
    """Of the roofs that calibrated the model, so a little flattering."""


@dataclass(frozen=True)
class RoofTraining:
    model: Path
    job: str
    trained_on: int
    counts: dict[str, int]
    """Labelled roofs of each type, held-out ones included."""
    held_out: HeldOut | None
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class _Lesson:
    buildings: Sequence[Building]
    labels: NDArray[np.int64]
    places: NDArray[np.int64]
    learnt: NDArray[np.intp]
    held_out: NDArray[np.intp]
    start: str | Path
    steps: int
    device: torch.device
    seed: int
    progress: Progress

    def clouds(self, rows: NDArray[np.intp]) -> list[NDArray[np.float32]]:
        return [centred(self.buildings[row].xyz) for row in rows]

    @property
    def record(self) -> dict[str, object]:
        counts = {"roofs": len(self.learnt), "held_out": len(self.held_out), "steps": self.steps}
        return {"from": Path(self.start).name, **counts, "seed": self.seed}


def train(
    source: Roofs,
    output: str | Path,
    *,
    labels: Labels | None = None,
    field: str | None = None,
    job: str = "types",
    start: str | Path = BUILTIN,
    network: str = "both",
    steps: int | None = None,
    distil: int | None = None,
    seed: int = 0,
    device: str = "auto",
    one_per_file: bool = False,
    footprints: str | Path | None = None,
    id_field: str | None = None,
    scheme: str | Path | Scheme = "asprs",
    classes: str = "auto",
    units: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> RoofTraining:
    """Types come from `labels`, by id or in order; the footprints' `field`; or files' folders.

    `start` is a model to go on from, or "scratch". A quarter of the places calibrate the result.
    """
    for option, value, choices in (("job", job, JOBS), ("network", network, (*MIXINGS, "both"))):
        if value not in choices:
            raise InputError(f"--{option} cannot be {value!r}; choose from {', '.join(choices)}")
    check_count(distil)
    check_count(steps, "--steps")
    reader = Reader(one_per_file, footprints, id_field, scheme, classes, units, workers, progress)
    where, path = pick_device(device), Path(output)
    inputs = [*model_files(start, JOBS[job]), *[Path(str(labels))] * isinstance(labels, str | Path)]
    if one_per_file:
        source = with_subfolders(source)  # type: ignore[arg-type]
    with reader.town(source, [path], overwrite, inputs, stems_may_repeat=labels is None) as town:
        notes, buildings = town.notes, town.buildings
    names = type_names(buildings, labels, field) if job == "types" else ["roof"] * len(buildings)
    names = [name if own.has_shape else "" for name, own in zip(names, buildings, strict=True)]
    types, numbers = numbered(names)
    if n_unlabelled := int((numbers < 0).sum()):
        notes.append(
            f"{n_unlabelled:,} of the roofs have no type or too few points, and are left out"
        )
    buildings, numbers = (
        [buildings[row] for row in np.flatnonzero(numbers >= 0)],
        numbers[numbers >= 0],
    )
    counts = Counter((*types, typing_model.UNKNOWN)[number] for number in numbers)
    _check_counts(types, counts, job)

    places, learnt, held_out = _split(buildings, numbers, seed)
    if len(held_out) < _ENOUGH_HELD_OUT:
        notes.append(f"only {len(held_out)} held-out roofs calibrate it; label more to trust it")
    with Workers(workers) as threads:
        if distil is not None:
            tokens = tokens_of([buildings[row] for row in learnt], threads)
            embeddings = TypeModel.load().consult(tokens, workers=threads).descriptor
            learnt = learnt[distil_by_class(embeddings, numbers[learnt], distil, seed=seed)]
        steps = steps or (_STEPS_FROM_SCRATCH if start == SCRATCH else _STEPS_FROM_MODEL)
        lesson = _Lesson(
            buildings, numbers, places, learnt, held_out, start, steps, where, seed, progress
        )
        if job == "completion":
            _completion(lesson).save(path)
            return RoofTraining(path, job, len(learnt), {}, None, tuple(notes), town.problems)
        model, scores = _types(lesson, types, network, threads)
    model.save(path)
    return RoofTraining(path, job, len(learnt), dict(counts), scores, tuple(notes), town.problems)


def centred(xyz: NDArray) -> NDArray[np.float32]:
    """And thinned to more than a network looks at."""
    return (xyz - xyz.mean(axis=0))[:: 1 + len(xyz) // 8000].astype(np.float32)


def _check_counts(types: Sequence[str], counts: Counter[str], job: str) -> None:
    if job == "types":
        check_types(types)
    for name in types or ["roof"]:
        if counts[name] < _LEAST_OF_TYPE:
            raise InputError(
                f"there are {counts[name]} examples of {name!r}; give at least {_LEAST_OF_TYPE}"
            )


def _split(
    buildings: Sequence[Building], labels: NDArray[np.int64], seed: int
) -> tuple[NDArray[np.int64], NDArray[np.intp], NDArray[np.intp]]:
    """Neighbours are alike, so whole places are held out: smaller ones until every type is in both.

    Roofs with no place of their own, such as centred ones, end as one place each."""
    middles = np.array([own.xyz[:, :2].mean(axis=0) for own in buildings])
    tried = [
        np.unique(middles // (_PLACE_METRES / k) @ [1, 1j], return_inverse=True)[1] for k in (1, 4)
    ]
    for places in [*(own for own in tried if own.max() >= 2 * _FOLDS), np.arange(len(labels))]:
        folds = StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=seed)
        with warnings.catch_warnings(action="ignore"):
            learnt, held_out = next(folds.split(labels, labels, places))
        if len(learnt) > len(held_out) and {*labels[learnt]} == {*labels} == {*labels[held_out]}:
            break
    return places, learnt, held_out


def _types(
    lesson: _Lesson, types: tuple[str, ...], kind: str, workers: Workers
) -> tuple[TypeModel, HeldOut]:
    members = [Member(Network(name, mixings[0]), {}) for name, mixings in MIXINGS.items()]
    if lesson.start != SCRATCH:
        members = list(TypeModel.load(lesson.start).members)
    if not (members := [own for own in members if kind in ("both", own.network.kind)]):
        raise InputError(f"{lesson.start} has no {kind} network; choose another --network")
    labels = lesson.labels[lesson.learnt]
    # Rare types are drawn more often, though not so much as to pass for common.
    weights = np.bincount(labels)[labels] ** -0.5
    examples = Examples(lesson.clouds(lesson.learnt), labels, len(types), weights)

    def trained(k: int, member: Member) -> Member:
        def tell(stage: str, done: int, total: int) -> None:
            lesson.progress(stage, k * total + done, len(members) * total)

        start = {name: own for name, own in member.weights.items() if not name.startswith("types.")}
        job = member.network, examples, lesson.steps, lesson.device
        seed = lesson.seed * len(members) + k
        return Member(member.network, train_network(*job, seed=seed, start=start, progress=tell))

    model = TypeModel(types, tuple(map(trained, range(len(members)), members, strict=True)))
    model = calibrating.with_memory(model, examples, lesson.seed)
    tokens = tokens_of([lesson.buildings[row] for row in lesson.held_out], workers)
    opinions, truth = model.consult(tokens, workers=workers), lesson.labels[lesson.held_out]
    model = calibrating.calibrated(model, opinions, truth, lesson.places[lesson.held_out])
    found = model.judge(opinions)
    is_right = found.label == truth
    ece = expected_calibration_error(found.confidence, is_right)
    return replace(model, training=lesson.record), HeldOut(len(truth), float(is_right.mean()), ece)


def _completion(lesson: _Lesson) -> CompletionModel:
    before = CompletionModel({}) if lesson.start == SCRATCH else CompletionModel.load(lesson.start)
    job = lesson.clouds(lesson.learnt), np.ones(len(lesson.learnt)), lesson.steps, lesson.device
    weights = train_completion(
        *job, seed=lesson.seed, start=before.weights, progress=lesson.progress
    )
    model = CompletionModel(weights, before.least_odds, training=lesson.record)
    return calibrating.widened(model, lesson.clouds(lesson.held_out[:_MOST_HELD_OUT_TO_CUT]))
