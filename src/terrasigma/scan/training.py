"""`scan train`: scans in; a calibrated ensemble out."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from terrasigma import __version__
from terrasigma.errors import InputError
from terrasigma.io.depth_frames import DepthFrames
from terrasigma.io.outputs import check_output
from terrasigma.nets.devices import pick_device
from terrasigma.progress import Progress, silent
from terrasigma.scan.calibration import Calibration, Trial, calibrate
from terrasigma.scan.course import HELD_OUT, SHARED, Course, trials
from terrasigma.scan.examples import CHUNK, Examples
from terrasigma.scan.model import MOST_MEMBERS, ScanModel, load_model, model_path
from terrasigma.scan.network import Completer, new_member
from terrasigma.scan.sources import Reading, Source, every_nth, files_of, frames_of, name_of
from terrasigma.scan.teaching import FOLDS, Teacher
from terrasigma.uncertainty.distillation import check_count

USUAL_STEPS, USUAL_SHARED_STEPS, USUAL_SIMULATED = 250, 3000, 100
_BATCHES = {"cpu": 1, "cuda": 16}
_STEPS_A_SHARED_ROOM = 12.5
_THINNINGS, _MOST_SIMULATED_HELD = 3, 6
_FEWEST_JUDGED = 500
_KEPT = "no scan was held out, so sigma keeps the calibration of the model that training began from"
_SIMULATED_ONLY = (
    "no scan was held out, so sigma is calibrated on simulated rooms, and may be too low"
)
_UNCALIBRATED = "too little invented surface could be judged, so sigma is not calibrated anew"


@dataclass(frozen=True)
class ScanTraining:
    model: Path
    scans: dict[str, int]
    """The fold of each: the member that never saw it."""
    held_out: tuple[str, ...]
    """Scans that no member saw, and that calibrate sigma."""
    simulated: int
    chunks: int
    """Those that were trained on, of `all_chunks`."""
    all_chunks: int
    members: int
    max_sigma: float
    device: str
    notes: tuple[str, ...]


def train(
    sources: Source | Sequence[Source],
    output: str | Path,
    *,
    hold_out: Sequence[Source] = (),
    start_from: str | Path | None = None,
    simulated: int = USUAL_SIMULATED,
    members: int | None = None,
    steps: int = USUAL_STEPS,
    shared_steps: int = USUAL_SHARED_STEPS,
    batch: int | None = None,
    distil: int | None = None,
    reading: Reading | None = None,
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> ScanTraining:
    """Learn to put back frames that were removed. Each source is one room.

    Members begin as those of `start_from`; or else as one network that took `shared_steps` on
    other, simulated rooms. Each then takes `steps` on all folds but its own. A run that was stopped
    goes on where it was.
    """
    output, place, reading = Path(output), pick_device(device), reading or Reading()
    sources = [sources] if isinstance(sources, str | Path | DepthFrames) else [*sources]
    start = None if start_from is None else load_model(start_from)
    members = (len(start.members) if start else FOLDS) if members is None else members
    batch = _BATCHES[place.type] if batch is None else batch
    _check(members, steps, batch, distil, seed, min(simulated, shared_steps), [*sources, *hold_out])
    if start:
        reading = replace(reading, voxel=reading.voxel or start.voxel)
    inputs = [file for source in (*sources, *hold_out) for file in files_of(source)]
    inputs += [] if start_from is None else [model_path(start_from)]
    check_output(output, inputs=inputs, overwrite=overwrite)
    scans, held = ([_opened(own, reading) for own in group] for group in (sources, hold_out))
    course = Course(scans, simulated, members, reading, seed, CHUNK)
    if course.n_rooms < 2:
        raise InputError("a split by room needs two rooms or more; add scans, or raise --simulated")

    examples = _gathered(course.room, course.n_rooms, progress)
    teacher, chosen = Teacher(examples, place, batch), np.arange(len(examples))
    if distil:
        chosen = teacher.distilled((start or load_model()).members[0], chosen, distil, seed)
    if len({*course.fold_of(examples.rooms[chosen])}) < 2:
        raise InputError("the chunks come from one fold alone; add rooms, or raise --distil")
    settings = members, steps, shared_steps, batch, distil, seed, place.type, __version__
    kept = output.with_name(f".{output.name}.training")
    run = kept / _fingerprint(examples, start, settings)
    firsts = start.members if start else _firsts(course, teacher, shared_steps, run, progress)
    taught = []
    for k in range(members):
        first, is_new = firsts[k % len(firsts)], not (start or shared_steps)
        advance = partial(_renamed, progress, f"Member {k + 1} of {members}")
        taught.append(
            course.member(k, teacher, chosen, first, steps, is_new, run / str(k), advance)
        )

    names = _names([*sources, *hold_out])
    about = {"version": __version__, "seed": seed, "steps": steps, "simulated": simulated}
    about["scans"] = [*(start.training.get("scans", ()) if start else ()), *names[: len(scans)]]
    calibrators = start.training.get("held_out", ()) if start and not held else names[len(scans) :]
    about["held_out"] = [*calibrators]
    model = ScanModel(taught, course.voxel, start.calibration if start else Calibration(), about)
    model, note = (
        (model, _KEPT) if start and not held else calibrated(model, course, held, progress)
    )
    model.save(output)
    shutil.rmtree(kept, ignore_errors=True)
    notes = [note for frames in (*scans, *held) for note in frames.notes]
    notes += [
        f"a scan named {name} trained the --from model, so sigma calibrated on it may be too low"
        for name in names[len(scans) :]
        if start and name in start.training.get("scans", ())
    ]
    return ScanTraining(
        output,
        dict(zip(names, course.fold_of(np.arange(len(scans))).tolist(), strict=False)),
        tuple(names[len(scans) :]),
        simulated,
        len(chosen),
        len(examples),
        members,
        model.calibration.max_sigma,
        str(place),
        (*notes, *filter(None, [note])),
    )


def calibrated(
    model: ScanModel, course: Course, held: Sequence[DepthFrames], progress: Progress = silent
) -> tuple[ScanModel, str]:
    """On rooms that no member saw: real ones if there are any. With a note, if one is due."""
    count = int(np.clip(course.simulated // 10, 1, _MOST_SIMULATED_HELD))
    rooms = held or [course.simulation(HELD_OUT, k) for k in range(count)]
    reading = replace(course.reading, up=course.reading.up if held else "z")
    random, found = np.random.default_rng(course.seed), list[Trial]()
    for done, frames in enumerate(rooms, 1):
        found += trials(model, frames, reading, random, _THINNINGS if held else 1)
        progress("Calibrating", done, len(rooms))
    if sum(len(trial.errors) for trial in found) < _FEWEST_JUDGED:
        return model, _UNCALIBRATED
    return replace(model, calibration=calibrate(found)), "" if held else _SIMULATED_ONLY


def _check(
    members: int, steps: int, batch: int, distil: int | None, seed: int, least: int, sources: list
) -> None:
    for name, count in (("--steps", steps), ("--batch", batch), ("--distil", distil)):
        check_count(count, name)
    if not (2 <= members <= MOST_MEMBERS and 0 <= seed < 1 << 32 and least >= 0):
        raise InputError(
            f"--members must be 2 to {MOST_MEMBERS}, --seed 0 to {(1 << 32) - 1}, "
            "and --simulated and --shared-steps 0 or more"
        )
    places = [Path(own).resolve() if isinstance(own, str | Path) else id(own) for own in sources]
    if twice := [
        own for own, place in zip(sources, places, strict=True) if places.count(place) > 1
    ]:
        raise InputError(f"{name_of(twice[0])} is given twice, so it would leak between folds")


def _names(sources: Sequence[Source]) -> list[str]:
    """Those that would be alike, and scans in memory, are numbered."""
    names = [name_of(own) if isinstance(own, str | Path) else "" for own in sources]
    return [
        name if name and names.count(name) == 1 else f"{name or 'scan'} {number}"
        for number, name in enumerate(names, 1)
    ]


def _opened(source: Source, reading: Reading) -> DepthFrames:
    if len(frames := every_nth(frames_of(source, reading), reading.every)) < 2:
        raise InputError(f"{name_of(source)} has one frame, so none can be removed to learn from")
    return frames


def _firsts(
    course: Course, teacher: Teacher, steps: int, run: Path, progress: Progress
) -> list[Completer]:
    if not steps:
        return [new_member(100 * course.seed + k) for k in range(course.members)]
    count = int(np.ceil(steps / _STEPS_A_SHARED_ROOM))
    examples = _gathered(partial(course.simulated_room, use=SHARED), count, progress)
    first, rows = new_member(100 * course.seed), np.arange(len(examples))
    advance = partial(_renamed, progress, "Shared start")
    shared = replace(teacher, examples=examples)
    return [shared.teach(first, rows, steps, 100 * course.seed, checkpoints=run, progress=advance)]


def _gathered(room: Callable[[int], Examples], count: int, progress: Progress) -> Examples:
    parts = []
    for number in range(count):
        parts.append(room(number))
        progress("Cutting rooms into chunks", number + 1, count)
    return Examples.joined(parts)


def _renamed(progress: Progress, name: str, _: str, done: int, total: int) -> None:
    progress(name, done, total)


def _fingerprint(examples: Examples, start: ScanModel | None, settings: tuple) -> str:
    digest = hashlib.sha256(repr(settings).encode())
    weights = [
        p.detach().cpu().numpy() for m in (start.members if start else ()) for p in m.parameters()
    ]
    for array in (examples.blocks, examples.chunks, *weights):
        digest.update(np.ascontiguousarray(array))
    return digest.hexdigest()[:16]
