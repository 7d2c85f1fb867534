"""Options that several commands share."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from terrasigma.errors import InputError

Number = TypeVar("Number")

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")]
Units = Annotated[
    str | None,
    typer.Option(help="Override the file's units: m, ft, us-ft, deg, or a pair such as m,us-ft."),
]
AuditFolder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder that `audit` wrote.")]
Model = Annotated[str, typer.Option(help="A model from `train`.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Threads to use. Default: every core.")]
SCHEME_HELP = (
    "What the class codes mean: asprs, lidarhd, ahn, swisstopo, dales, ground-only or a TOML file."
)
Scheme = Annotated[str, typer.Option(help=SCHEME_HELP)]


def numbers(option: str, texts: Iterable[str], kind: Callable[[str], Number]) -> list[Number]:
    text = ",".join(texts)
    try:
        return [kind(part) for part in re.findall(r"[^,;\s]+", text)]
    except ValueError as error:
        raise InputError(f"{option} takes numbers separated by commas, not {text!r}") from error
