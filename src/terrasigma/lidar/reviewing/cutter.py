"""Hashes tiles and cuts views on a thread each, ahead of the reviewer, in bounded memory."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from terrasigma.errors import InputError, TerrasigmaError
from terrasigma.lidar.auditing.folder import Audit
from terrasigma.lidar.reviewing.freshness import Freshness
from terrasigma.lidar.reviewing.open_tiles import OpenTiles
from terrasigma.lidar.reviewing.views import View

AHEAD = 16
"""How many of the next views are kept ready, and how many of the last."""
FORESIGHT = 64
"""How many of the next views have their tiles hashed."""


@dataclass(frozen=True)
class Job:
    key: Hashable
    tiles: tuple[str, ...]
    """Those that hold its subject."""
    cut: Callable[[OpenTiles], View] = field(compare=False)


class _OvertakenError(Exception):
    """Another view is now more urgent."""


class Cutter:
    """It decodes in short steps, so it can turn at once to a view that someone waits for."""

    def __init__(self, audit: Audit, freshness: Freshness) -> None:
        self._freshness, self._tiles = freshness, OpenTiles(audit, freshness, self._give_way)
        self._change = threading.Condition()
        self._views: OrderedDict[Job, View] = OrderedDict()
        self._awaited: dict[Job, Future[View]] = {}
        self._expected: list[Job] = []
        self._in_hand: Job | None = None
        self._hashed: set[str] = set()
        self._pausers: set[int] = set()
        self._is_closed = False
        self._threads = [
            threading.Thread(target=work, daemon=True) for work in (self._hash, self._cut)
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        with self._changing():
            self._is_closed = True
        for thread in self._threads:
            thread.join()
        for future in self._awaited.values():
            future.set_exception(_ended())
        self._tiles.close()

    def expect(self, jobs: Sequence[Job]) -> None:
        """The views that will be asked for, the soonest first."""
        with self._changing():
            self._expected = list(jobs)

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
        for name in job.tiles:
            self._freshness.check(name)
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
        with self._changing():
            self._pausers.discard(threading.get_ident())

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._change:
            yield
            self._change.notify_all()

    def _wait_for[Work](self, choose: Callable[[], Work | None]) -> Work | None:
        """None once it is closed."""
        with self._change:
            while not self._is_closed:
                if not self._pausers and (work := choose()):
                    return work
                self._change.wait()
        return None

    def _hash(self) -> None:
        def unhashed() -> str | None:
            names = (name for job in self._expected for name in job.tiles)
            return next((name for name in names if name not in self._hashed), None)

        while name := self._wait_for(unhashed):
            # Whoever asks for one of its views will meet the error.
            with suppress(TerrasigmaError):
                self._freshness.check(name)
            with self._changing():
                self._hashed.add(name)

    def _cut(self) -> None:
        while job := self._wait_for(self._next_job):
            self._in_hand = job
            self._tiles.begin_view()
            try:
                with suppress(_OvertakenError):
                    self._keep(job, job.cut(self._tiles))
            except Exception as error:
                self._fail(job, error)

    def _next_job(self) -> Job | None:
        soon = [job for job in self._expected[:AHEAD] if job not in self._views]
        if self._awaited:
            # The page also asks for views ahead of time, so the soonest of those goes first.
            return min(self._awaited, key=lambda job: soon.index(job) if job in soon else AHEAD)
        return soon[0] if soon and self._hashed.issuperset(soon[0].tiles) else None

    def _give_way(self) -> None:
        if self._wait_for(self._next_job) != self._in_hand:
            raise _OvertakenError

    def _keep(self, job: Job, view: View) -> None:
        # What was decoded from a file that changed meanwhile must not be kept.
        self._tiles.check_in_hand()
        with self._change:
            self._views[job] = view
            if future := self._awaited.pop(job, None):
                future.set_result(view)
            expected = set(self._expected)
            for stale in [other for other in self._views if other not in expected][:-AHEAD]:
                del self._views[stale]

    def _fail(self, job: Job, error: Exception) -> None:
        """Whoever asks for one of these tiles' views will meet the error, and show it."""
        self._tiles.discard_in_hand()
        with self._change:
            self._expected = [other for other in self._expected if other.tiles != job.tiles]
            if future := self._awaited.pop(job, None):
                future.set_exception(error)


def _ended() -> InputError:
    return InputError("the review has ended; run `terrasigma review` again")
