"""Options that every `train` command shares."""

from typing import Annotated

import typer

Distil = Annotated[
    int | None,
    typer.Option(
        min=1, metavar="N", help="Train on only N examples, chosen to span the data's variety."
    ),
]
