"""Options that several commands share."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated

import typer

from terrasigma.errors import InputError

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")]
Units = Annotated[
    str | None,
    typer.Option(help="The file's units: m, cm, mm, ft, us-ft, deg, or a pair such as m,us-ft."),
]
AuditFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder that `audit` wrote.")]
Model = Annotated[str, typer.Option(help="A model from `train`.")]
Workers = Annotated[
    int | None,
    typer.Option(min=1, help="Threads to use. Default: every core; on a cluster, one a task."),
]
Memory = Annotated[
    str | None,
    typer.Option(metavar="SIZE", help="The most to use, such as 1GB. Default: from the machine."),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler. Needs the `cluster` extra."),
]
Device = Annotated[
    str, typer.Option(help="auto, cpu, cuda or cuda:N. auto takes a GPU if there is one.")
]
Distil = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="Train on only N examples, chosen to span the data's variety."
    ),
]
Separate = Annotated[
    bool, typer.Option("--separate", help="Give no tile another's points as its context.")
]
SOURCES_HELP = "files, folders, quoted patterns, text files that list them, or URLs"
SCHEME_HELP = (
    "What the class codes mean: asprs, lidarhd, ahn, swisstopo, dales, ground-only or a TOML file."
)
Scheme = Annotated[str, typer.Option(help=SCHEME_HELP)]


def numbers[Number](
    option: str, texts: Iterable[str], kind: Callable[[str], Number]
) -> list[Number]:
    text = ",".join(texts)
    try:
        return [kind(part) for part in re.findall(r"[^,;\s]+", text)]
    except ValueError as error:
        raise InputError(f"{option} takes numbers separated by commas, not {text!r}") from error
