"""`spectral train`: a cube and some labels in; a calibrated model out."""

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from terrasigma import __version__
from terrasigma.errors import InputError
from terrasigma.io.cube import open_cube
from terrasigma.io.outputs import check_output
from terrasigma.io.pixel_labels import LARGEST_CODE, read_labels
from terrasigma.nets.devices import pick_device
from terrasigma.nets.methods import Method, logits_of
from terrasigma.progress import Progress, silent
from terrasigma.spectral.familiarity import fit_temperature, with_unknown
from terrasigma.spectral.model import Design, SpectralModel
from terrasigma.spectral.scenes import Scene, read_scene
from terrasigma.spectral.teaching import USUAL_STEPS, Outlook, Teacher
from terrasigma.uncertainty import (
    Calibration,
    decompose_logits,
    expected_calibration_error,
)
from terrasigma.uncertainty.distillation import check_classes_fit, check_count
from terrasigma.uncertainty.novelty import USUAL_SHARE

_MOST_HELD = 20_000
_TOO_FEW = (
    "the labels lie in too few places to hold any out, so the model is not calibrated and "
    "may be too sure; label each class in several places"
)


@dataclass(frozen=True)
class HeldOut:
    """Of models that were trained in the same way, on blocks that each had not seen."""

    pixels: int
    accuracy: float
    ece: float
    """After a temperature was fitted to those same pixels."""


@dataclass(frozen=True)
class SpectralTraining:
    model: Path
    classes: dict[int, str]
    pixels: dict[int, int]
    """Labelled, by code."""
    bands: int
    network: str
    method: str
    distilled: bool
    """Whether the ensemble taught one student network."""
    smooth: bool
    """Whether held-out blocks favoured smoothing within fields."""
    temperature: float
    held_out: HeldOut | None
    device: str
    notes: tuple[str, ...]
    kept_pixels: int | None = None
    """With `distil`, the labelled pixels that were trained on."""


def train(
    cube: str | Path,
    labels: str | Path,
    output: str | Path,
    *,
    field: str | None = None,
    names: Mapping[int, str] | None = None,
    network: str = "pixel",
    method: str = "deep",
    members: int | None = None,
    student: bool = True,
    steps: int | None = None,
    distil: int | None = None,
    bad_bands: Sequence[int] = (),
    nodata: float | None = None,
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> SpectralTraining:
    """Train on a GeoTIFF or ENVI cube, with labels as a raster of codes or as shapes.

    With `student`, the ensemble that `method` names teaches one network, which predicts in a single
    pass. With `distil`, only that many labelled pixels are trained on, which span each class's
    variety. A run that was stopped goes on where it was.
    """
    if isinstance(distil, bool | np.bool_):
        raise InputError(f"distil is now a number of pixels to keep; write student={distil}")
    check_count(distil)
    design = Design(network, Method(method, members or 0), student and method != "plain")
    steps, output, place = (
        USUAL_STEPS[network] if steps is None else steps,
        Path(output),
        pick_device(device),
    )
    if steps < 1 or not 0 <= seed < 1 << 32:
        raise InputError(f"--steps must be 1 or more, and --seed from 0 to {(1 << 32) - 1}")
    if not all(0 < code <= LARGEST_CODE for code in names or ()):
        raise InputError(f"--name takes codes from 1 to {LARGEST_CODE:,}")
    with open_cube(cube, nodata) as opened:
        given = read_labels(labels, opened.raster, field, dict(names or {}))
        inputs = [*map(Path, opened.raster.files), *given.files]
        check_output(output, inputs=inputs, overwrite=overwrite)
        scene = read_scene(opened, given, bad_bands)
    counts, notes, n_kept = np.bincount(scene.labels[scene.labels >= 0]).tolist(), scene.notes, None
    if distil:
        check_classes_fit(distil, len(counts))
        n_kept = min(int(distil), sum(counts))
        notes = (*notes, f"--distil keeps {n_kept:,} of {sum(counts):,} labelled pixels")
    kept = output.with_name(f".{output.name}.training")
    run = _fingerprint(scene, design, steps, distil, seed, place.type, __version__)
    teacher = Teacher(scene, steps, seed, place, kept / run, progress, distil)
    model, held_out = teach(teacher, design)
    model.training.update(cube=opened.name, labels=Path(labels).name, seed=seed, steps=steps)
    model.save(output)
    shutil.rmtree(kept, ignore_errors=True)
    return SpectralTraining(
        output,
        scene.names,
        dict(zip(scene.names, counts, strict=True)),
        len(scene.bands.used),
        network,
        method,
        design.is_student,
        model.predictor.view.is_smooth,
        model.calibration.temperature,
        held_out,
        str(place),
        notes if held_out else (*notes, _TOO_FEW),
        n_kept,
    )


def teach(teacher: Teacher, design: Design) -> tuple[SpectralModel, HeldOut | None]:
    scene, outlook = teacher.scene, teacher.outlook()
    # A U-Net is too slow to train for every fold.
    splits = [*islice(teacher.splits(), 1 if design.sees_context else None)]
    rehearsals = []
    for fold, (kept, is_held) in enumerate(splits):
        rehearsals.append(_rehearse(teacher, design, outlook, kept, is_held, f"fold-{fold}"))
        teacher.progress("Training", fold + 1, len(splits) + 1)
    predictor = teacher.predictor(design, outlook, scene.labels, "whole")
    teacher.progress("Training", len(splits) + 1, len(splits) + 1)
    calibration, held_out = Calibration(), None
    if rehearsals:
        logits, distances, truth = (
            np.concatenate(own, -1) for own in zip(*rehearsals, strict=True)
        )
        logits, novelty = logits.swapaxes(1, 2), distances / (usual := _usual(distances))
        calibration = fit_temperature(logits, novelty, truth)
        found = with_unknown(decompose_logits(logits, calibration), novelty)
        is_right = found.label == truth
        ece = expected_calibration_error(found.confidence, is_right)
        held_out = HeldOut(len(truth), float(is_right.mean()), ece)
    else:
        # The prototypes were fitted to these very pixels, so others lie further.
        usual = 2 * _usual(predictor.distances(outlook.sight).cpu().numpy()[scene.labels >= 0])
    about = {"version": __version__}
    return SpectralModel(predictor, scene.bands, scene.names, calibration, usual, about), held_out


def _usual(distances: np.ndarray) -> float:
    return max(float(np.quantile(distances, 1 - USUAL_SHARE)), 1e-3)


def _rehearse(
    teacher: Teacher,
    design: Design,
    outlook: Outlook,
    kept: np.ndarray,
    is_held: np.ndarray,
    name: str,
) -> list[np.ndarray]:
    """The logits, distances and classes of the held pixels."""
    predictor, scene = teacher.predictor(design, outlook, kept, name), teacher.scene
    places = np.flatnonzero(is_held)
    places = places[:: len(places) // _MOST_HELD + 1]
    samples = predictor.samples(outlook.sight).flatten(3)[..., places]
    others = predictor.distances(outlook.sight).cpu().numpy(), scene.labels
    return [
        logits_of(predictor.network, samples)[:, 0].swapaxes(1, 2),
        *(own.take(places) for own in others),
    ]


def _fingerprint(scene: Scene, *settings: object) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    for array in (scene.spectra, scene.is_valid, scene.labels, scene.blocks):
        digest.update(np.ascontiguousarray(array))
    return digest.hexdigest()[:16]
