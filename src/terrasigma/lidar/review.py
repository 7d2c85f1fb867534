"""Serve an audit to a reviewer's browser."""

import getpass
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from terrasigma.errors import InputError
from terrasigma.io.outputs import check_output
from terrasigma.lidar.acceptance.sample_file import judged_count, waiting_points
from terrasigma.lidar.auditing.folder import Audit, open_audit
from terrasigma.lidar.reviewing.cutter import Cutter
from terrasigma.lidar.reviewing.freshness import Freshness
from terrasigma.lidar.reviewing.ledger import OPEN
from terrasigma.lidar.reviewing.queue_mode import QueueMode
from terrasigma.lidar.reviewing.sample_mode import SampleMode
from terrasigma.lidar.reviewing.server import Call, LocalServer
from terrasigma.lidar.reviewing.verdicts import VERDICTS
from terrasigma.report.review_page import ReviewFacts, review_pages
from terrasigma.report.wording import count


@dataclass(frozen=True)
class ReviewResult:
    """Where the review stands. The counts include earlier sittings and other reviewers."""

    folder: Path
    url: str
    reviewer: str
    open: int
    """Findings, as are the next three."""
    confirmed: int
    dismissed: int
    unsure: int
    sample_judged: int
    sample_waiting: int
    notes: tuple[str, ...]
    reflights: int = 0
    """Those of `confirmed` that are stretches of wire with no returns, and so change no point."""


class ReviewServer:
    """Serves on threads of its own from the moment that it is made, until it is closed."""

    def __init__(
        self,
        folder: str | Path,
        *,
        port: int = 0,
        reviewer: str | None = None,
        sample: bool = False,
    ) -> None:
        self._audit = audit = open_audit(folder)
        audit.check_any_source()
        if sample:
            audit.check_can_be_sampled()
        self._reviewer = _name(reviewer)
        check_output(audit.folder / VERDICTS, overwrite=True)
        with ExitStack() as started:
            freshness = Freshness(audit)
            cutter = Cutter(audit, freshness)
            started.callback(cutter.close)
            self._queue = QueueMode(audit, cutter, freshness, self._reviewer)
            blind = SampleMode(audit, cutter, freshness, self._reviewer)
            calls: dict[str, Call] = {
                f"{name}/{call.__name__}": call
                for name, mode in (("findings", self._queue), ("sample", blind))
                for call in (mode.listing, mode.view, mode.judge, mode.undo)
            }
            calls["findings/overview"] = self._queue.overview
            in_sample = sample or (waiting_points(audit) and not self._queue.counts()[OPEN])
            # Decoding the first tile need not wait for the browser.
            (blind if in_sample else self._queue).listing({})
            pages = review_pages(_facts(audit, self._reviewer))
            server = LocalServer(port, pages, calls, cutter.paused)
            started.callback(server.close)
            self._started = started.pop_all()
        self.url = server.url + ("sample" if in_sample else "")
        """It holds the secret that lets a browser in."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._started.close()

    def result(self) -> ReviewResult:
        notes = []
        if unused := self._queue.ledger.n_unused:
            notes.append(
                f"{count(unused, 'verdict')} on other tiles, or on other versions of "
                f"these, {'is' if unused == 1 else 'are'} kept but not used"
            )
        return ReviewResult(
            self._audit.folder,
            self.url,
            self._reviewer,
            **self._queue.counts(),
            sample_judged=judged_count(self._audit),
            sample_waiting=len(waiting_points(self._audit)),
            notes=tuple(notes),
            reflights=len(self._queue.ledger.reflights()),
        )


def review(
    folder: str | Path,
    *,
    port: int = 0,
    reviewer: str | None = None,
    sample: bool = False,
    browser: bool = True,
    on_ready: Callable[[str], object] | None = None,
    stop: threading.Event | None = None,
) -> ReviewResult:
    """Serve the page for the folder of `audit` or `corridor`, until Ctrl-C or `stop` is set.

    `port` 0 takes a free one. `reviewer`, by default the login name, is stored with each verdict.
    `sample` opens the blind sample. `on_ready` is given the page's address.
    """
    server = ReviewServer(folder, port=port, reviewer=reviewer, sample=sample)
    with server, suppress(KeyboardInterrupt):
        if on_ready:
            on_ready(server.url)
        if browser:
            # Some browsers keep their caller waiting until they are closed.
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        # Waiting on a lock cannot be interrupted on Windows.
        while not (stop and stop.is_set()):
            time.sleep(0.05)
    return server.result()


def _name(reviewer: str | None) -> str:
    try:
        name = getpass.getuser() if reviewer is None else reviewer.strip()
    except KeyError, OSError:
        name = ""
    if not name or not name.isprintable():
        raise InputError("verdicts are stored with a name; give one with --reviewer")
    return name


def _facts(audit: Audit, reviewer: str) -> ReviewFacts:
    classes = audit.settings.classes
    return ReviewFacts(
        folder=str(audit.folder),
        reviewer=reviewer,
        classes={c.name: c.codes for c in classes},
        code_names={
            code: name
            for point_class in (*audit.settings.scheme.classes, *classes)
            for code, name in point_class.code_names().items()
        },
        tiles={tile.name: tile.bounds for tile in audit.tiles.values()},
        can_be_sampled=not audit.is_corridor,
    )
