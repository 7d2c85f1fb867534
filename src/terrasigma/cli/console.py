"""What commands share: results on stdout; progress, notes and failures on stderr."""

import dataclasses
import json
import math
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from terrasigma.progress import Progress, silent
from terrasigma.report.delivery_facts import UNREADABLE, Problem
from terrasigma.report.wording import count
from terrasigma.shell import command_line

# Not 1, which is what Python gives a crash.
COULD_NOT_RUN, REJECTED, INCONCLUSIVE = 2, 3, 4


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Bars that disappear when done. Logs and pipes get none."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress as rich
    from rich.console import Console
    from rich.markup import escape

    from terrasigma.cli.compiling import telling_of_compilation

    tasks: dict[str, rich.TaskID] = {}
    with (
        rich.Progress(console=Console(stderr=True), transient=True) as bars,
        telling_of_compilation(notify),
    ):

        def advance(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(escape(one_line(stage)))
            bars.update(tasks[stage], completed=done, total=total)

        yield advance


def one_line(text: str) -> str:
    """Names from users' files must not break the line or drive the terminal."""
    return "".join(c if c.isprintable() else " " for c in text)


def fail(message: str) -> NoReturn:
    print(f"Error: {one_line(message)}", file=sys.stderr)
    sys.exit(COULD_NOT_RUN)


@cache
def notify(note: str) -> None:
    """Each note is printed once, be that early or with the result."""
    print(f"Note: {one_line(note)}", file=sys.stderr)


def limit_codec(workers: int | None) -> None:
    """The LAZ codec has threads of its own, which it starts when first used."""
    if workers:
        os.environ.setdefault("RAYON_NUM_THREADS", str(workers))


def fail_if_incomplete(problems: Iterable[Problem]) -> None:
    if failed := [problem for problem in problems if problem.kind == UNREADABLE]:
        more = f" (and {len(failed) - 1:,} more)" * (len(failed) > 1)
        fail(f"the other tiles are done, but {failed[0].message}{more}")


def show(result: Any, lines: Iterable[str], as_json: bool) -> None:
    for note in result.notes:
        notify(note)
    if as_json:
        print(json.dumps(_plain(dataclasses.asdict(result)), indent=2))
    else:
        print(*map(one_line, lines), sep="\n")


def next_step(purpose: str, *words: object) -> str:
    return f"Next, {purpose}: {command_line('terrasigma', *words)}"


def written(*paths: object, report: object = None) -> Iterator[str]:
    yield from (f"Wrote {path}" for path in paths if path)
    if report:
        yield f"Report: {report}"


def tiles_written(result: Any, folder: object) -> str:
    n_written, buffered = len(result.tiles) - result.skipped, sum(t.buffered for t in result.tiles)
    return (
        f"Wrote {count(n_written, 'tile')} to {folder}"
        + f"; skipped {result.skipped:,} that an earlier run finished" * bool(result.skipped)
        + f"; {buffered:,} points that two tiles hold are counted once" * bool(buffered)
    )


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *others in rows:
        cells = (cell.rjust(width) for cell, width in zip(others, widths[1:], strict=True))
        yield "  ".join([first.ljust(widths[0]), *cells])


def figure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3f}"


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
