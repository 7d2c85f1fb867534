"""Outputs appear whole or not at all, and replace nothing by accident."""

import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from terrasigma.errors import OutputError
from terrasigma.io.locations import Location, Remote, identity, locate

_TEMPORARY = re.compile(r"\.terrasigma-([0-9a-f]{12})-[0-9a-f]{12}\.partial")

BeforeRename = Callable[[Path], object]
"""Is shown a finished file, before that takes its name."""


def check_output(path: str | Location, *, inputs: Iterable[Location] = (), overwrite: bool) -> None:
    """Refuse an unusable output before any work is done. Creates missing parent folders."""
    path = locate(path)
    with writing(path):
        # First, because "new/../input.las" resolves only once "new" exists.
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            check_replaceable(path, set(map(identity, inputs)), overwrite)
        tempfile.TemporaryFile(dir=scratch_beside(path)).close()


def check_replaceable(path: Location, input_identities: set[object], overwrite: bool) -> None:
    if path.is_dir():
        raise OutputError(f"{path} is a folder; give a file name for the output")
    if identity(path) in input_identities:
        raise OutputError(f"{path} is also an input; choose another name for the output")
    if not path.is_file():
        raise OutputError(f"{path} is not a regular file; choose another output")
    if not overwrite:
        raise OutputError(f"{path} already exists; pass --overwrite to replace it")


def make_folder(folder: Location) -> None:
    with writing(folder):
        if folder.is_file():
            raise OutputError(f"{folder} is a file; give a folder for the outputs")
        folder.mkdir(parents=True, exist_ok=True)


def scratch_beside(path: Location) -> Path:
    """The system's temporary folder may be small, or be memory; an output's must have room."""
    return path.parent if isinstance(path, Path) else Path(tempfile.gettempdir())


def temporary_name(name: str) -> str:
    """For a file that serves the making of `name`. `remove_leftovers` knows it again."""
    return f".terrasigma-{_mark(name)}-{os.urandom(6).hex()}.partial"


def is_temporary(path: Location) -> bool:
    return bool(_TEMPORARY.fullmatch(path.name))


def remove_leftovers(folder: Location, names: Iterable[str]) -> None:
    """What a killed run left of these files. Another run may be making others there."""
    marks = set(map(_mark, names))
    with suppress(OSError):
        for path in folder.iterdir():
            # SQLite's journal and a conversion's folder begin with such a name.
            if (found := _TEMPORARY.match(path.name)) and found[1] in marks:
                if isinstance(path, Path) and path.is_dir():
                    shutil.rmtree(path, ignore_errors=True)
                else:
                    path.unlink(missing_ok=True)


def _mark(name: str) -> str:
    found = _TEMPORARY.fullmatch(name)
    return found[1] if found else hashlib.sha256(os.fsencode(name)).hexdigest()[:12]


@contextmanager
def temporary_file(path: Location) -> Iterator[Path]:
    """A local name for a file that serves the making of `path`, and that messages call `path`."""
    temporary = scratch_beside(path) / temporary_name(path.name)
    try:
        with writing(path):
            yield temporary
    except OutputError as error:
        raise OutputError(str(error).replace(str(temporary), str(path))) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def whole_file(path: str | Location, before_rename: BeforeRename | None = None) -> Iterator[Path]:
    """Yield a temporary file, which becomes `path` on success and is removed on any failure."""
    path = locate(path)
    with temporary_file(path) as partial:
        yield partial
        if before_rename:
            before_rename(partial)
        if isinstance(path, Remote):
            # Not every store hides an upload until it is complete.
            (uploaded := path.parent / partial.name).upload(partial)
            uploaded.replace(path)
        else:
            partial.replace(path)


@contextmanager
def whole_folder(folder: Path, last: str) -> Iterator[Path]:
    """Yield a temporary folder, whose files move into `folder` once all are written.

    The file called `last` vouches for the others, so it moves after them.
    """
    # On Windows, files from one of `tempfile`'s folders would stay closed to other users.
    draft = folder / temporary_name("")
    with writing(folder), ExitStack() as cleanup:
        draft.mkdir()
        cleanup.callback(shutil.rmtree, draft, ignore_errors=True)
        try:
            yield draft
        except OutputError as error:
            raise OutputError(str(error).replace(str(draft), str(folder))) from error
        for path in sorted(draft.iterdir(), key=lambda path: path.name == last):
            path.replace(folder / path.name)


@contextmanager
def writing(path: Location) -> Iterator[None]:
    """Report a failure of the system as one to write `path`."""
    try:
        yield
    except OSError as error:
        remedy = "check the folder, its permissions and its free space"
        if isinstance(error, PermissionError):
            # Windows gives the same error for a file that QGIS or Excel is showing.
            remedy = f"close any program that has it open, or {remedy}"
        raise OutputError(
            f"{path} cannot be written ({error.strerror or error}); {remedy}"
        ) from error
