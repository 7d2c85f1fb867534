"""A corridor's folder: what may be replaced in it, and how new files take their place."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from terrasigma.errors import OutputError
from terrasigma.io.locations import Location
from terrasigma.io.outputs import (
    check_replaceable,
    is_temporary,
    make_folder,
    remove_leftovers,
    whole_file,
    writing,
)
from terrasigma.lidar.auditing.folder import CORRIDOR_INDEX, INDEX, REPORT
from terrasigma.lidar.auditing.scores import is_scores
from terrasigma.lidar.deliveries.journal import Journal
from terrasigma.report.corridor_summary import PROFILES

GEOPACKAGE = "corridor.gpkg"
TABLES = {n: f"{n}.csv" for n in ("clearances", "conductors", "spans", "towers", "findings")}
OUTPUTS = CORRIDOR_INDEX, REPORT, GEOPACKAGE, *TABLES.values()
# The names that we give in each subfolder.
_OURS = {PROFILES: re.compile(r"span-\d+\.svg"), "scores": re.compile(r"(?s).+\.scores")}


def check_folder(folder: Location, overwrite: bool) -> None:
    """For all but `OUTPUTS`. Creates nothing."""
    with writing(folder):
        if (folder / INDEX).exists() or Journal(folder, "audit").is_begun():
            raise OutputError(f"{folder} holds an audit; choose another folder for the corridor")
        if (folder / CORRIDOR_INDEX).exists():
            check_replaceable(folder / CORRIDOR_INDEX, set(), overwrite)
        for subfolder in (folder / name for name in _OURS):
            if subfolder.is_file():
                raise OutputError(f"{subfolder} is a file; move it away, or choose another folder")
        for path in _named_as_ours(folder):
            check_replaceable(path, set(), overwrite)


@contextmanager
def unmade_on_failure(folder: Location) -> Iterator[None]:
    """Remove the folders that were made meanwhile, and are still empty."""
    paths = [*(folder / name for name in _OURS), folder]
    local = [*paths, *folder.parents] if isinstance(folder, Path) else []
    with writing(folder):
        missing = [path for path in local if isinstance(path, Path) and not path.exists()]
    try:
        yield
    except BaseException:
        for path in missing:
            with suppress(OSError):
                path.rmdir()
        raise


class NewFiles(ExitStack):
    """None takes its name until all are whole, and the first one last. What an earlier run left
    in the subfolders is then removed, unless someone has changed it."""

    def __init__(self, folder: Location) -> None:
        super().__init__()
        self._folder, self._names = folder, set[str]()
        remove_leftovers(folder, OUTPUTS)
        for name in _OURS:
            make_folder(folder / name)
        self.push(self._remove_stale)

    def file(self, name: str) -> Path:
        """Where to write it."""
        self._names.add(name)
        return self.enter_context(whole_file(self._folder / name))

    def _remove_stale(self, error: object, *_: object) -> None:
        if error:
            return
        with writing(self._folder):
            for path in _named_as_ours(self._folder):
                if f"{path.parent.name}/{path.name}" not in self._names:
                    content = path.read_bytes()
                    if is_scores(content) or content == signed(content[: -len(signed(b""))]):
                        path.unlink()
            for name in _OURS:
                for path in filter(is_temporary, _listed(self._folder / name)):
                    path.unlink()


def signed(svg: bytes) -> bytes:
    """With its own hash, by which a later run knows that nobody has worked on it."""
    return svg + f"<!-- sha256 {hashlib.sha256(svg).hexdigest()} -->\n".encode()


def _listed(folder: Location) -> list[Location]:
    return [*folder.iterdir()] if folder.is_dir() else []


def _named_as_ours(folder: Location) -> Iterator[Location]:
    for name, pattern in _OURS.items():
        yield from (path for path in _listed(folder / name) if pattern.fullmatch(path.name))
