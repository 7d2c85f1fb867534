"""The options that the commands on a delivery share, and how those commands run and end."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypedDict

from terrasigma.cli import console, options
from terrasigma.progress import Notify, Progress
from terrasigma.report.delivery_facts import problem_lines


class _Arguments(TypedDict):
    units: str | None
    separate: bool
    overwrite: bool
    workers: int | None
    memory: str | None
    scheduler: str | None
    progress: Progress
    notify: Notify


@dataclass(frozen=True)
class Engine:
    units: options.Units = None
    separate: options.Separate = False
    overwrite: options.Overwrite = False
    as_json: options.Json = False
    workers: options.Workers = None
    memory: options.Memory = None
    scheduler: options.Scheduler = None

    @contextmanager
    def running(self) -> Iterator[_Arguments]:
        """Yield the arguments that every function on a delivery takes."""
        console.limit_codec(self.workers)
        with console.progress_bars() as progress:
            yield _Arguments(
                units=self.units,
                separate=self.separate,
                overwrite=self.overwrite,
                workers=self.workers,
                memory=self.memory,
                scheduler=self.scheduler,
                progress=progress,
                notify=console.notify,
            )

    def finish(self, result: Any, lines: Iterable[str]) -> None:
        console.show(result, chain(problem_lines(result.problems), lines), self.as_json)
        console.fail_if_incomplete(result.problems)


def with_engine(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `Engine` in place of the command's `engine` parameter."""
    own, shared = (dict(inspect.signature(each).parameters) for each in (command, Engine))
    del own["engine"]

    def run(**given: Any) -> None:
        engine = Engine(**{name: given.pop(name) for name in shared})
        command(**given, engine=engine)

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__signature__ = inspect.Signature([*own.values(), *shared.values()])  # type: ignore[attr-defined]
    return run
