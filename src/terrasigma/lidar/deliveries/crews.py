"""Where tasks run: here, on threads, or on a Dask cluster. A task is `task(bench, *inputs)`."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from terrasigma.compiled.workers import Workers
from terrasigma.errors import InputError
from terrasigma.extras import require_extra
from terrasigma.io.locations import Location
from terrasigma.lidar.deliveries.bench import Bench, machine_memory, parse_memory
from terrasigma.lidar.deliveries.members import SetbackError
from terrasigma.progress import Notify, Progress

Task = Callable[..., Any]
Ticket = Any
"""Stands for a task's result, and may be given to a later task in its place."""


class Crew(Protocol):
    @property
    def slots(self) -> int:
        """How many tasks run at once."""

    @property
    def scratch_bytes(self) -> int | None:
        """The free scratch space, if that is known."""

    def submit(self, task: Task, *inputs: Ticket) -> Ticket: ...

    def results(self, tickets: Iterable[Ticket]) -> Iterator[tuple[int, Any]]:
        """Each ticket's place and result, as they come. Few are drawn ahead of those finished.

        A result may be a `SetbackError`, or a `CrashedError`.
        """


class CrashedError(Exception):
    """Every worker that tried a task died."""


def attempt(task: Task, bench: Bench, *inputs: object) -> object:
    try:
        return task(bench, *inputs)
    except SetbackError as setback:
        return setback.with_traceback(None)


def crash_message(path: Location) -> str:
    return f"{path} was being read by workers that died; give them more memory, and see their logs"


def do_one[Result](crew: Crew, task: Callable[[Bench], Result], path: Location) -> Result:
    """A task on the file at `path`."""
    [(_, result)] = crew.results([crew.submit(task)])
    if isinstance(result, CrashedError | SetbackError):
        raise InputError(str(result) or crash_message(path))
    return result


class Alone:
    slots = 1

    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    @property
    def scratch_bytes(self) -> int:
        return shutil.disk_usage(self._bench.scratch).free

    def submit(self, task: Task, *inputs: Ticket) -> Ticket:
        return attempt(task, self._bench, *inputs)

    def results(self, tickets: Iterable[Ticket]) -> Iterator[tuple[int, Any]]:
        return enumerate(tickets)


@contextmanager
def hire(
    scheduler: str | None,
    workers: int | None,
    memory: str | int | None,
    scratch: Path,
    progress: Progress,
    notify: Notify,
) -> Iterator[Crew]:
    budget = None if memory is None else parse_memory(memory)
    if scheduler is None:
        with Workers(workers) as pool:
            yield Alone(Bench(pool, scratch, budget or machine_memory(), progress))
        return
    require_extra("cluster", ("distributed",), "--scheduler")
    from terrasigma.lidar.deliveries.cluster import connect

    with connect(scheduler, workers or 1, budget, notify) as cluster:
        yield cluster
