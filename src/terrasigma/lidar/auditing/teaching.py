"""Learn a delivery's conventions from some of its tiles, or recall those that a run stored."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from terrasigma import __version__
from terrasigma.errors import InputError
from terrasigma.lidar.auditing.columns import tables_for
from terrasigma.lidar.auditing.delivery import Delivery, Lesson
from terrasigma.lidar.auditing.inspecting import Inspectors, inspect_all, remember
from terrasigma.lidar.auditing.inspection import Inspection
from terrasigma.lidar.auditing.job import Audited, Job
from terrasigma.lidar.auditing.labels import Labels
from terrasigma.lidar.deliveries import parcels
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.journal import Journal, Receipt, digest
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.orders import Order
from terrasigma.lidar.deliveries.run import Run
from terrasigma.lidar.deliveries.sweeps import Parcels

# The parcels that teach wait in scratch meanwhile, so there are no more than these.
_TEACHING_PARCELS, _TEACHING_POINTS = 16, 40_000_000
# A larger delivery lends some groups of tiles, which are then read twice.
_GROUP_POINTS, _LENT_POINTS = 2_000_000, 16_000_000
_KIND = "lesson"


@dataclass(frozen=True)
class Origin:
    """Where a lesson came from."""

    name: str
    """A hash of all that it depends on."""
    job: str
    tiles: dict[str, int]
    """The points of each file that taught it, by the file's hash."""


@dataclass(frozen=True)
class Taught:
    delivery: Delivery
    origin: Origin
    inspections: dict[str, Inspection]
    is_dated: bool = False
    """Whether a first run on the tiles as they are now would learn from other points."""

    def options(self, job: Job) -> str:
        return _options(job, self.origin)


def teach(
    job: Job,
    run: Run,
    stored: tuple[Origin, Lesson] | None,
    afresh: bool,
    checked: Callable[[dict[str, Inspection]], None],
) -> Taught:
    """A delivery that is small enough to teach whole is inspected and audited on the way. Any
    other is inspected first, and `checked` is called then."""
    inspections, outcome = dict[str, Inspection](), list[Taught]()

    def keep(result: tuple[Taught, dict[str, Receipt]]) -> None:
        outcome.append(result[0])
        inspections.update(result[0].inspections)
        run.record(result[1])

    while not outcome:
        if stored or not _all_teaching(run):
            inspect_all(run, inspections)
            checked({name: inspections[name] for name in run.tiles.members})
        used = _used(job, [inspections[n] for n in run.tiles.members]) if inspections else None
        whole = _all_teaching(run)
        teachers = whole or _some_teaching(job, [*run.tiles.members.values()], inspections)
        members = [member for parcel in teachers for member in parcel]
        codes = [] if whole or used is None else np.flatnonzero(used).tolist()
        origin = Origin(
            digest(__version__, job.key, codes, [[*map(run.mark, parcel)] for parcel in teachers]),
            digest(__version__, job.key),
            {run.folder.source_sha256(member.name): member.n_points for member in members},
        )
        if stored and used is not None:
            is_dated = stored[0].name != origin.name
            if not is_dated or (not afresh and _still_serves(*stored, origin, used, run)):
                return Taught(job.fit(stored[1]), stored[0], inspections, is_dated)
        work = partial(_learn, job, origin, used, bool(whole))
        keys = run.keys(members, _options(job, origin))
        run.sweep([teachers], work, job.measure, keys, keep, with_halos=False)
    return Taught(outcome[0].delivery, origin, inspections)


def _options(job: Job, origin: Origin) -> str:
    return digest(origin.name, job.findings_only)


def _all_teaching(run: Run) -> Parcels:
    frames, members = run.tiles.layout.frames, run.tiles.members.values()
    is_small = len(members) == 1 or sum(member.n_points for member in members) <= _TEACHING_POINTS
    return frames if is_small and len(frames) <= _TEACHING_PARCELS else []


def _used(job: Job, inspections: Sequence[Inspection]) -> NDArray[np.int64]:
    return np.sum([each.code_counts for each in inspections], axis=0) * ~job.measure.is_ignored


def _still_serves(
    stored: Origin, lesson: Lesson, wanted: Origin, used: NDArray[np.int64], run: Run
) -> bool:
    """While most of what taught it is unchanged, one new tile need not make all others stale."""
    present = set(map(run.folder.source_sha256, run.tiles.members))
    unchanged = sum(points for sha256, points in stored.tiles.items() if sha256 in present)
    is_most = 2 * unchanged > max(sum(stored.tiles.values()), sum(wanted.tiles.values()))
    same_codes = np.array_equal(used > 0, lesson.used > 0)
    return stored.job == wanted.job and same_codes and is_most


def _learn(
    job: Job,
    origin: Origin,
    used: NDArray[np.int64] | None,
    is_whole: bool,
    orders: Sequence[Order],
    bench: Bench,
) -> tuple[Taught, dict[str, Receipt]]:
    journal, members = orders[0].journal, [m for order in orders for m in order.parcel.members]
    with ExitStack() as scratch:
        waiting = [scratch.enter_context(Audited(job, order, bench)) for order in orders]
        with Inspectors(members if used is None else [], bench) as inspectors:
            for audited in waiting:
                audited.staged.read(job.measure, inspectors.add if used is None else None)
            inspections = inspectors.finish(bench)
        used = _used(job, [*inspections.values()]) if used is None else used
        _check_classified(job, used, members)
        for member in members if inspections else ():
            remember(journal, member, inspections[member.name])
        for audited in waiting:
            audited.sightings.look(bench.workers, bench.progress)
        counts = [a.sightings.count_codes(c) for a in waiting for c in a.staged.chunks.values()]
        seen = [audited.sightings for audited in waiting]
        lesson = Lesson.draw(job.scheme, used, np.sum(counts, axis=0), seen, bench.workers)
        delivery, receipts = job.fit(lesson), dict[str, Receipt]()
        _check_assessable(job, delivery)
        text = np.frombuffer(json.dumps(vars(origin)).encode(), np.uint8)
        journal.save_arrays("", _KIND, lesson.arrays() | {"origin": text})
        for audited in waiting if is_whole else ():
            with audited:
                receipts |= audited.write(delivery)
    return Taught(delivery, origin, inspections), receipts


def recall(journal: Journal) -> tuple[Origin, Lesson] | None:
    if not (arrays := journal.load_arrays("", _KIND)):
        return None
    return Origin(**json.loads(arrays["origin"].tobytes())), Lesson.of_arrays(arrays)


def _check_classified(job: Job, counts: NDArray[np.int64], members: Sequence[Member]) -> None:
    labels = Labels.of(job.scheme, counts)
    # A contract can make an error of every point that is left in the catch-all.
    is_demanded = labels.n_used and job.contract and job.contract.required
    if labels.catch_all[: labels.n_used].all() and not is_demanded:
        what = members[0].tile.path if len(members) == 1 else "the delivery"
        codes = ", ".join(map(str, np.flatnonzero(counts)))
        held = (
            f"only the codes {codes}, which name no class in the scheme"
            if codes
            else "no points that are not withheld"
        )
        raise InputError(
            f"{what} has {held}, so there is nothing to audit; "
            "use `classify` for raw points, or give the right --scheme"
        )


def _check_assessable(job: Job, delivery: Delivery) -> None:
    if not tables_for(delivery).opposes[: delivery.labels.n_used].any():
        raise InputError(
            "no point could be assessed; the scheme needs two or more of the model's classes, "
            f"which are {', '.join(job.model.class_names)}"
        )


def _some_teaching(
    job: Job, members: Sequence[Member], inspections: dict[str, Inspection]
) -> Parcels:
    groups = parcels.split(members, _GROUP_POINTS)
    counts = np.array([_used(job, [inspections[m.name] for m in group]) for group in groups])
    counts *= Labels.of(job.scheme, counts[0]).of_code[:-1] >= 0
    sizes = np.array([sum(member.n_points for member in group) for group in groups])
    return [groups[k] for k in _choose(counts, sizes)]


def _choose(counts: NDArray[np.int64], sizes: NDArray[np.int64]) -> list[int]:
    """Groups spread over the delivery; in turn with them, those richest in a code not yet seen."""
    classified = np.flatnonzero(counts.any(axis=1))
    if not len(classified):
        return [0]
    spread = classified[parcels.spread(len(classified))][::-1].tolist()
    chosen: list[int] = []
    while spread and len(chosen) < _TEACHING_PARCELS:
        unseen = counts.sum(axis=0) * ~counts[chosen].any(axis=0)
        k = (
            int(counts[:, unseen.argmax()].argmax())
            if len(chosen) % 2 and unseen.any()
            else spread[-1]
        )
        spread.remove(k)
        if chosen and sizes[[*chosen, k]].sum() > (
            _LENT_POINTS if chosen[1:] else _TEACHING_POINTS
        ):
            break
        chosen.append(k)
    return chosen
