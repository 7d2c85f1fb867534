"""Cuts views on a thread of its own, ahead of the reviewer, in bounded memory and scratch."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain

from terrasigma.errors import InputError
from terrasigma.lidar.auditing.folder import Audit
from terrasigma.lidar.reviewing.freshness import Freshness
from terrasigma.lidar.reviewing.tile_store import TileStore
from terrasigma.lidar.reviewing.views import View

AHEAD = 16
"""How many of the next views are kept ready, and how many of the last."""
FORESIGHT = 1_000
"""How many coming views are worth telling it of."""
OPEN_TILES, OPEN_POINTS = 8, 100_000_000
SPARE_BYTES = 256 << 20
"""For views further ahead, cut from a tile that must make room, to save decoding it again."""


@dataclass(frozen=True)
class Job:
    key: Hashable
    tile: str
    cut: Callable[[TileStore], View] = field(compare=False)


class Cutter:
    """Its thread works in short steps, so it can turn at once to a view that someone waits for."""

    def __init__(self, audit: Audit, freshness: Freshness) -> None:
        self._audit, self._freshness = audit, freshness
        self._stores: OrderedDict[str, TileStore] = OrderedDict()
        self._change = threading.Condition()
        self._views: OrderedDict[Job, View] = OrderedDict()
        self._awaited: dict[Job, Future[View]] = {}
        self._expected: list[Job] = []
        self._pausers: set[int] = set()
        self._is_closed = False
        self._thread = threading.Thread(target=self._work, name="cutter", daemon=True)
        self._thread.start()

    def close(self) -> None:
        with self._change:
            self._is_closed = True
            self._change.notify()
        self._thread.join()
        for future in self._awaited.values():
            future.set_exception(_ended())
        for store in self._stores.values():
            store.close()

    def expect(self, jobs: Sequence[Job]) -> None:
        """The views that will be asked for, the soonest first."""
        with self._change:
            self._expected = list(jobs)
            self._change.notify()

    def view(self, job: Job) -> View:
        with self._change:
            if self._is_closed:
                raise _ended()
            if view := self._views.get(job):
                self._views.move_to_end(job)
            else:
                future = self._awaited.setdefault(job, Future())
                self._resume()
        view = view or future.result()
        self._freshness.check(job.tile)
        return view

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave Python's lock to the calling thread, unless it has to wait for a view."""
        with self._change:
            self._pausers.add(threading.get_ident())
        try:
            yield
        finally:
            self._resume()

    def _resume(self) -> None:
        with self._change:
            self._pausers.discard(threading.get_ident())
            self._change.notify()

    def _work(self) -> None:
        while True:
            with self._change:
                while not self._is_closed and (self._pausers or not (job := self._next_job())):
                    self._change.wait()
                if self._is_closed:
                    return
            assert job
            try:
                if view := self._step(job):
                    self._keep(job, view)
            except Exception as error:
                self._fail(job, error)

    def _next_job(self) -> Job | None:
        soon = [job for job in self._expected[:AHEAD] if job not in self._views]
        # The page also asks for views ahead of time, so the soonest of those goes first.
        awaited = sorted(self._awaited, key=lambda job: soon.index(job) if job in soon else AHEAD)
        job = next(chain(awaited, (job for job in soon if self._is_ready(job.tile)), soon), None)
        if job and self._needs_room(job.tile) and self._n_bytes() < SPARE_BYTES:
            leaving, is_urgent = next(iter(self._stores)), job not in self._expected[1:AHEAD]
            later = self._expected[: 4 * AHEAD if is_urgent else None]
            if self._is_ready(leaving):
                return next((j for j in later if j.tile == leaving and j not in self._views), job)
        return job

    def _step(self, job: Job) -> View | None:
        self._freshness.check(job.tile)
        while self._needs_room(job.tile):
            self._stores.popitem(last=False)[1].close()
        if job.tile not in self._stores:
            self._stores[job.tile] = TileStore(self._audit, self._audit.tiles[job.tile])
        store = self._stores[job.tile]
        if job in self._awaited or job in self._expected[:AHEAD]:
            self._stores.move_to_end(job.tile)
        if store.is_loaded:
            return job.cut(store)
        store.load_batch()
        return None

    def _keep(self, job: Job, view: View) -> None:
        with self._change:
            self._views[job] = view
            if future := self._awaited.pop(job, None):
                future.set_result(view)
            soon, expected = set(self._expected[:AHEAD]), set(self._expected)
            kept = expected if self._n_bytes() < 2 * SPARE_BYTES else soon
            for stale in [other for other in self._views if other not in kept][:-AHEAD]:
                del self._views[stale]

    def _fail(self, job: Job, error: Exception) -> None:
        """Whoever asks for one of this tile's views will meet the error, and show it."""
        if store := self._stores.pop(job.tile, None):
            store.close()
        with self._change:
            self._expected = [other for other in self._expected if other.tile != job.tile]
            if future := self._awaited.pop(job, None):
                future.set_exception(error)

    def _is_ready(self, name: str) -> bool:
        return name in self._stores and self._stores[name].is_loaded

    def _needs_room(self, name: str) -> bool:
        if name in self._stores or not self._stores:
            return False
        n_points = sum(self._audit.tiles[other].points for other in (name, *self._stores))
        return len(self._stores) >= OPEN_TILES or n_points > OPEN_POINTS

    def _n_bytes(self) -> int:
        return sum(len(view.payload) for view in self._views.values())


def _ended() -> InputError:
    return InputError("the review has ended; run `terrasigma review` again")
