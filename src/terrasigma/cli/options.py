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
_MACHINE = "Speed and memory"
Workers = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="Threads to use. Default: every core; on a cluster, one a task.",
        rich_help_panel=_MACHINE,
    ),
]
Memory = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE",
        help="The most to use, such as 1GB. Default: from the machine.",
        rich_help_panel=_MACHINE,
    ),
]
Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Run on this Dask scheduler. Needs the `cluster` extra.",
        rich_help_panel=_MACHINE,
    ),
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
    bool, typer.Option("--separate", help="Take each tile alone, without its neighbours.")
]
SOURCES_HELP = "files, folders, quoted patterns, text files that list them, or URLs"
SCHEME_HELP = (
    "What the class codes mean: asprs, lidarhd, ahn, swisstopo, dales, ground-only or a TOML file."
)
Scheme = Annotated[str, typer.Option(help=SCHEME_HELP)]
ReferenceScheme = Annotated[
    str | None, typer.Option(help="The reference's scheme, if it is not --scheme.")
]
Contract = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="In TOML: the limits on errors, and the classes that are required. "
        "Default: the one that the audit was given, or else 2% of points wrong.",
    ),
]
ClassifiedTiles = Annotated[
    list[str], typer.Argument(metavar="IN...", help=f"Classified tiles: {SOURCES_HELP}.")
]
OutputFolder = Annotated[
    str, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")
]


def numbers[Number](
    option: str, texts: Iterable[str], kind: Callable[[str], Number]
) -> list[Number]:
    text = ",".join(texts)
    try:
        return [kind(part) for part in re.findall(r"[^,;\s]+", text)]
    except ValueError as error:
        raise InputError(f"{option} takes numbers separated by commas, not {text!r}") from error
