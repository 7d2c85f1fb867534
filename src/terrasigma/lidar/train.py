"""`train`: a model from the user's own labelled tiles."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from terrasigma.errors import InputError
from terrasigma.io.folders import Paths
from terrasigma.io.locations import identity, locate, plain
from terrasigma.io.outputs import check_output, make_folder, scratch_beside
from terrasigma.lidar.learning import adaptation
from terrasigma.lidar.learning.held_out import calibrate, held_out_answers
from terrasigma.lidar.learning.inputs import Inputs, open_inputs
from terrasigma.lidar.learning.recipe import Recipe
from terrasigma.lidar.learning.surveys import DOUBTED, HELD_OUT_PERIOD, REVIEWED, SurveySet
from terrasigma.lidar.learning.variety import keep_varied_squares
from terrasigma.lidar.model import Model, TrainingCost, load_model, model_path
from terrasigma.lidar.patches import PATCH_FIELD
from terrasigma.lidar.schemes import N_CODES, PointClass, Scheme, load_scheme
from terrasigma.progress import Notify, Progress, silent, unheard
from terrasigma.report.delivery_facts import Problem
from terrasigma.report.wording import count
from terrasigma.uncertainty import Calibration, expected_calibration_error
from terrasigma.uncertainty.distillation import check_count


@dataclass(frozen=True)
class TrainResult:
    model: Path | str
    learner: str
    classes: tuple[PointClass, ...]
    training_points: int
    reviewed_points: int
    """Of an audit's points, those that a confirmation or a dismissal settles."""
    doubted_points: int
    """Those that the audit doubts and nothing settles. They give context, but no label."""
    training_seconds: float
    held_out_points: int
    steps: int
    temperature: float
    held_out_accuracy: float
    held_out_ece: float
    """On the points that also set the temperature. Both figures are NaN without any."""
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]
    """Tiles that are left out, or kept apart."""
    kept_squares: int | None = None
    """With `distil`, those that crops were cut round."""


def train(
    sources: Paths,
    output: str | Path,
    *,
    learner: str = "network",
    start_from: str | Path | None = None,
    scheme: str | Path | Scheme | None = None,
    calibrate_on: Paths = (),
    calibration_scheme: str | Path | Scheme | None = None,
    steps: int | None = None,
    distil: int | None = None,
    units: str | None = None,
    separate: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = unheard,
) -> TrainResult:
    """Learn the classes of labelled tiles, given as for `classify`, and save a model.

    `learner` is "network", "ensemble", "dropout", "random-forest", "decision-tree", "svm" or
    "nearest-neighbours". The first three can `start_from` "builtin" or a model file. One block in
    seven is held out to calibrate on, unless `calibrate_on` gives other labelled surveys.
    `scheme` is "asprs" by default, and for a patches file the codes of `start_from`.
    With `distil`, crops are cut round only that many squares, which span the tiles' variety.

    A folder that `audit` wrote gives its tiles as its review corrects them, without the labels
    that are still in doubt. Its scheme and units are then the defaults.
    """
    recipe = Recipe.checked(learner, start_from, steps, seed)
    check_count(distil)
    with ExitStack() as stack:
        make_folder(scratch := scratch_beside(target := locate(output)))
        inputs, other_inputs = (
            stack.enter_context(open_inputs(given, units, scratch, separate, notify))
            for given in (sources, calibrate_on)
        )
        data, other_data = (stack.enter_context(SurveySet(scratch)) for _ in range(2))
        paths, others = inputs.paths, other_inputs.paths
        if calibration_scheme is not None and not others:
            raise InputError(
                "--calibration-scheme describes the files of --calibrate-on; give some"
            )
        tiles = [labelled.tile for labelled in inputs.tiles]
        are_patches = all(PATCH_FIELD in tile.field_names for tile in tiles)
        usual = (
            adaptation.scheme_of_patches(recipe.base) if recipe.base and are_patches else "asprs"
        )
        meanings = load_scheme(scheme or inputs.audited_scheme() or usual)
        other_meanings = load_scheme(
            calibration_scheme or other_inputs.audited_scheme() or meanings
        )
        other_meanings = other_meanings.aware_of(meanings)
        trained_on = set(map(identity, paths))
        for other in others:
            if identity(other) in trained_on:
                raise InputError(
                    f"{other} is a training tile too; --calibrate-on needs other surveys"
                )
        schemes = [Path(s) for s in (scheme, calibration_scheme) if isinstance(s, str | Path)]
        kept_safe = [*inputs.files(), *other_inputs.files(), *schemes, model_path(start_from)]
        check_output(target, inputs=kept_safe, overwrite=overwrite)
        inputs.check_unchanged()
        other_inputs.check_unchanged()
        notes = [*inputs.notes, *other_inputs.notes]
        inherited = recipe.base.sources if recipe.base else ()

        _read(data, inputs, meanings, None if others else HELD_OUT_PERIOD, progress)
        _read(other_data, other_inputs, other_meanings, 1, progress)
        # A class that whole tiles lack is not wanted; one that a few patches lack may be.
        adapted = recipe.base if are_patches or data.is_mostly_unlabelled else None
        kept: set[int] = set()
        if adapted:
            is_given = scheme is not None or bool(inputs.audits)
            notes += adaptation.check_codes_agree(adapted, meanings, data, is_given)
            max_code = min((tile.max_class for tile in tiles), default=0)
            kept = adaptation.inherit_classes(adapted, meanings, data, max_code)
        held_out, classes = other_data if others else data, _classes(data.codes | kept, meanings)
        names = [c.name for c in classes]
        n_training = sum(s.n_labelled(names) for s in data.surveys)
        n_held_out = sum(s.n_labelled(names, held_out=True) for s in held_out.surveys)
        if not n_training:
            raise InputError("the labelled area is too small to train on; label more of the tiles")
        if others and not n_held_out:
            raise InputError(
                f"the files of --calibrate-on label none of {', '.join(names)}; "
                "check them, and --calibration-scheme"
            )
        notes += _untaught_classes(data, classes) + _unused_labels(data, meanings, names)
        notes += _unknown_classes(other_data, names)
        n_reviewed, n_doubted = (
            sum(survey.n_marked(mark) for survey in data.surveys) for mark in (REVIEWED, DOUBTED)
        )
        if inputs.audits:
            notes += _limits_of_review(n_reviewed, is_calibrated_on_it=not others and n_doubted > 0)
        if recipe.base:
            notes += adaptation.describe_inheritance(recipe.base, meanings, data, classes)
        n_kept = None
        if distil:
            n_kept, total = keep_varied_squares(
                data, names, recipe.embedder(), distil, seed, progress
            )
            notes.append(
                f"--distil keeps {n_kept:,} of {total:,} squares of {data.square_side:g} m"
            )
        if adapted:
            recipe = replace(recipe, steps=steps or adaptation.PATCH_STEPS)
            adaptation.add_rehearsal(data, names)
        fitted = recipe.fit(names, data, progress)
        model = Model(
            classes,
            fitted.learner,
            # Only surveys of many kinds can show how fast trust should fall with novelty.
            Calibration(widening=load_model().calibration.widening),
            sources=(*inherited, *(path.name for path in inputs.paths)),
            calibration_sources=tuple(path.name for path in others),
            cost=TrainingCost(n_training, fitted.seconds),
            part_of=meanings.part_of,
        )
        answers = held_out_answers(model, held_out, progress)
    where = f"held-out {data.square_side:g} m blocks of its training tiles"
    if others:
        where = f"{count(len(others), 'tile')} that it was not trained on"
    model, reasons = calibrate(model, answers, where)
    model.save(target)

    accuracy = ece = np.nan
    if answers:
        found = answers.under(model)
        right = answers.is_right(found.label)
        accuracy, ece = float(right.mean()), expected_calibration_error(found.confidence, right)
    return TrainResult(
        plain(target),
        recipe.kind,
        model.classes,
        n_training,
        n_reviewed,
        n_doubted,
        fitted.seconds,
        n_held_out,
        recipe.steps,
        model.calibration.temperature,
        accuracy,
        ece,
        tuple(dict.fromkeys([*notes, *fitted.notes, *reasons])),
        (*inputs.problems, *other_inputs.problems),
        n_kept,
    )


def _read(
    data: SurveySet, inputs: Inputs, scheme: Scheme, period: int | None, progress: Progress
) -> None:
    """Fill `data`, holding out one square in `period`."""
    done, total = 0, len(inputs.tiles)
    for tiles in inputs.surveys:
        with data.adding(scheme) as add_tile:
            for labelled in tiles:
                try:
                    add_tile(labelled.chunks(), labelled.units.lattice(labelled.tile))
                except InputError as error:
                    inputs.leave_out(labelled, error)
                progress("Reading", done := done + 1, total)
    data.split(period)
    for survey in data.surveys:
        survey.scheme = scheme.narrowed_by(survey.codes)


def _classes(codes: set[int], scheme: Scheme) -> tuple[PointClass, ...]:
    classes = scheme.classes_for(codes)
    if len(classes) < 2:
        held = f"only {classes[0].name}" if classes else "no labelled points"
        raise InputError(
            f"the tiles hold {held}; training needs two classes or more (see --scheme)"
        )
    return classes


def _untaught_classes(data: SurveySet, classes: Sequence[PointClass]) -> list[str]:
    counts = sum(survey.counts[:DOUBTED].reshape(-1, N_CODES) for survey in data.surveys)
    taught = np.sum(counts, axis=0)
    return [
        f"every point of {c.name} lies in a held-out block, so it is not learnt; label more of it"
        for c in classes
        if not taught[list(c.codes)].any() and data.codes.intersection(c.codes)
    ]


def _limits_of_review(n_reviewed: int, is_calibrated_on_it: bool) -> Iterator[str]:
    if not n_reviewed:
        yield "no finding is confirmed or dismissed yet, so nothing is corrected; run `review`"
    if is_calibrated_on_it:
        yield (
            "the held-out points leave out what the audit doubts, so their accuracy is flattering "
            "and the model may be too sure; --calibrate-on checked tiles avoids that"
        )


def _unused_labels(data: SurveySet, scheme: Scheme, names: Sequence[str]) -> list[str]:
    return [
        f"code {code} ({label}) allows no class that the tiles label exactly, so it is not used"
        for code, label in scheme.partial.items()
        if code in data.codes and not any(map(label.allows, names))
    ]


def _unknown_classes(data: SurveySet, names: Sequence[str]) -> list[str]:
    return [
        f"the training tiles have no {c.name}, so those points of --calibrate-on are not used"
        for survey in data.surveys
        for c in survey.scheme.classes_for(survey.codes)
        if not survey.scheme.allowed(names)[list(c.codes)].any()
    ]
