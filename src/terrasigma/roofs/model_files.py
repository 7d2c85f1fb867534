"""What the two kinds of roof model share: where they are, and how a damaged one is refused."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

from terrasigma.errors import InputError
from terrasigma.io.model_file import BUILTIN, ModelFile, chosen_model, read_model
from terrasigma.roofs.tokens import Tokens

_DAMAGE = ArithmeticError, AttributeError, LookupError, TypeError, ValueError


def model_path(source: str | Path | None, kind: str) -> Path:
    return chosen_model(source, Path(__file__).with_name("data") / f"{kind}.tsm")


@contextmanager
def opened(source: str | Path | None, kind: str) -> Iterator[tuple[str, ModelFile]]:
    """A model's name and file. Whatever goes wrong in reading them on is damage."""
    path = model_path(source, kind)
    file = read_model(path, kind)
    try:
        with np.errstate(all="ignore"):
            yield BUILTIN if path == model_path(None, kind) else path.name, file
    except (InputError, *_DAMAGE) as error:
        raise InputError(f"model {path} is damaged: {error}") from error


@cache
def trial_roof() -> Tokens:
    """Running a network on it shows that every weight is there, and of the right shape."""
    return Tokens.of([np.random.default_rng(0).random((32, 3))])


def model_files(model: object, kind: str) -> list[Path]:
    """What an output must not replace. A model in memory has no file."""
    return [model_path(model, kind)] if isinstance(model, str | Path | None) else []
