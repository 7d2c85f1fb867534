"""Point clouds in other formats, converted to LAS so that the rest of the package knows one."""

from importlib import import_module
from pathlib import Path

from terrasigma.extras import require_extra
from terrasigma.io.las import input_errors

SUFFIXES = (".e57", ".ply", ".pcd", ".xyz", ".pts")
"""Those that the listing of a folder picks up."""
TEXT_SUFFIXES = (".txt", ".csv", ".tsv", ".asc", ".dat")
"""Read only when named: in a folder they are more often notes, indexes or grids."""

_READERS = {".e57": "e57", ".ply": "ply", ".pcd": "pcd"}
_LIBRARIES = {"e57": ("pye57",), "pcd": ("pypcd4",)}


def is_foreign(name: str) -> bool:
    return Path(name).suffix.lower() in (*SUFFIXES, *TEXT_SUFFIXES)


def convert(source: Path, target: Path, name: str, units: str | None = None) -> tuple[str, ...]:
    """Write the points of `source` to `target` (.las or .laz) in order, and return notes.

    `name` is what messages call the source, and its suffix picks the reader.
    """
    from terrasigma.io.foreign.conversion import write_las

    reader = _READERS.get(Path(name).suffix.lower(), "text")
    require_extra(reader, _LIBRARIES.get(reader, ()), name)
    with input_errors(name), import_module(f"{__name__}.{reader}").read(source, name) as cloud:
        return write_las(cloud, target, name, units)
