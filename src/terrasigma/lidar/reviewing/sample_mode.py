"""The page's second mode: the blind sample that `accept` draws. It knows nothing of findings."""

import threading
from functools import partial

from terrasigma.errors import InputError
from terrasigma.lidar.acceptance import sample_file
from terrasigma.lidar.acceptance.sample_file import SamplePoint
from terrasigma.lidar.auditing.folder import Audit
from terrasigma.lidar.reviewing.cutter import FORESIGHT, Cutter, Job
from terrasigma.lidar.reviewing.freshness import Freshness
from terrasigma.lidar.reviewing.server import Message, RequestError, value
from terrasigma.lidar.reviewing.views import blind_view

_LISTED = 4


class SampleMode:
    """Each public method that takes a message answers one of the page's calls."""

    def __init__(self, audit: Audit, cutter: Cutter, freshness: Freshness, reviewer: str) -> None:
        self._audit, self._cutter, self._freshness = audit, cutter, freshness
        self._reviewer, self._lock = reviewer, threading.Lock()
        self._names = {sha256: tile.name for sha256, tile in audit.distinct_tiles.items()}
        # The page knows a point by a serial number: in a file sorted by class, its row would tell.
        self._numbers: dict[SamplePoint, int] = {}
        self._points: dict[int, SamplePoint] = {}

    def listing(self, _: Message) -> Message:
        with self._lock:
            return self._list()

    def view(self, message: Message) -> bytes:
        return self._cutter.view(self._job(self._point(message))).payload

    def judge(self, message: Message) -> Message:
        point, name = self._point(message), value(message, "class", str, optional=True)
        names = [point_class.name for point_class in self._audit.settings.classes]
        if "class" not in message or name not in (None, *names):
            raise RequestError("'class' must be the name of a class, or null if one cannot tell")
        self._freshness.check(self._names[point.tile_sha256])
        with self._lock:
            if point not in sample_file.waiting_points(self._audit):
                raise InputError("this point has been judged in another window; reload the page")
            sample_file.judge(self._audit, point, name, self._reviewer)
            return self._list()

    def undo(self, _: Message) -> Message:
        with self._lock:
            undone = sample_file.undo_judgement(self._audit)
            return {**self._list(undone), "undone": undone is not None}

    def _list(self, first: SamplePoint | None = None) -> Message:
        waiting = sample_file.waiting_points(self._audit)
        waiting.sort(key=lambda point: point != first)
        self._cutter.expect([self._job(point) for point in waiting[:FORESIGHT]])
        listed = []
        for point in waiting[:_LISTED]:
            number = self._numbers.setdefault(point, len(self._numbers))
            self._points[number] = point
            listed.append({"number": number, "tile": self._names[point.tile_sha256]})
        judged = sample_file.judged_count(self._audit)
        return {"points": listed, "waiting": len(waiting), "judged": judged}

    def _point(self, message: Message) -> SamplePoint:
        if point := self._points.get(value(message, "number", int)):
            return point
        raise RequestError("there is no point of that number")

    def _job(self, point: SamplePoint) -> Job:
        name = self._names[point.tile_sha256]
        return Job(point, (name,), partial(blind_view, name=name, row=point.row))
