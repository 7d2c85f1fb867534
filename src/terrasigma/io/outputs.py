"""Outputs appear whole or not at all, and replace nothing by accident."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from terrasigma.errors import OutputError


def check_output(path: str | Path, *, inputs: Iterable[Path] = (), overwrite: bool) -> None:
    """Refuse an unusable output before any work is done. Creates missing parent folders."""
    path = Path(path)
    with writing(path):
        # First, because "new/../input.las" resolves only once "new" exists.
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            raise OutputError(f"{path} is a folder; give a file name for the output")
        if path.exists():
            if any(Path(source).exists() and path.samefile(source) for source in inputs):
                raise OutputError(f"{path} is also an input; choose another name for the output")
            if not path.is_file():
                raise OutputError(f"{path} is not a regular file; choose another output")
            if not overwrite:
                raise OutputError(f"{path} already exists; pass --overwrite to replace it")
        tempfile.TemporaryFile(dir=path.parent).close()


@contextmanager
def whole_file(path: str | Path) -> Iterator[Path]:
    """Yield a temporary sibling of `path`, renamed on success and removed on any failure."""
    path = Path(path)
    partial = path.with_name(f".terrasigma-{os.urandom(6).hex()}.partial")
    try:
        with writing(path):
            yield partial
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def whole_folder(folder: Path, last: str) -> Iterator[Path]:
    """Yield a temporary folder, whose files move into `folder` once all are written.

    The file called `last` vouches for the others, so it moves after them.
    """
    with writing(folder), tempfile.TemporaryDirectory(".partial", ".terrasigma-", folder) as name:
        try:
            yield Path(name)
        except OutputError as error:
            raise OutputError(str(error).replace(name, str(folder))) from error
        for path in sorted(Path(name).iterdir(), key=lambda path: path.name == last):
            path.replace(folder / path.name)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Report a failure of the system as one to write `path`."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"{path} cannot be written ({error.strerror or error}); "
            "check the folder, its permissions and its free space"
        ) from error
