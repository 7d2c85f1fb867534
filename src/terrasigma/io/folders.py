"""The tiles that files, folders, patterns and lists stand for."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from terrasigma.errors import InputError
from terrasigma.io import foreign
from terrasigma.io.decoding import decode_text
from terrasigma.io.las import reading
from terrasigma.io.locations import Location, Remote, identity, locate

Paths = str | Location | Iterable[str | Location]

LAS_SUFFIXES = (".las", ".laz")
MAX_TILES = 200_000
_SUFFIXES = (*LAS_SUFFIXES, *foreign.SUFFIXES)
_LIST_SUFFIXES = (".txt", ".lst", ".list")
_LIST_HEAD, _LONGEST_LIST = 1 << 12, 1024 * MAX_TILES
_LISTED_TILE = re.compile(rf"(?im)({'|'.join(map(re.escape, _SUFFIXES))})([?]\S*)?[\"\s]*$")


def listed(paths: Paths) -> list[str | Location]:
    return [paths] if isinstance(paths, str | Location) else list(paths)


def single_file(sources: Paths) -> Location | None:
    """The one file that is named, if that is all: no folder, pattern or list."""
    match [*map(locate, listed(sources))]:
        case [only] if not (only.is_dir() or _is_pattern(only) or _is_list(only)):
            return only
    return None


def tile_paths(
    sources: Paths, *, las_first: bool = False, outputs: Location | None = None
) -> list[Location]:
    """Each file once, however often it is named. With `las_first`, a folder that has LAS or LAZ
    files gives only those: beside a classified delivery, the others are its by-products. A pattern
    that descends passes over the folder of `outputs`."""
    found: dict[object, Location] = {}
    for source in map(locate, listed(sources)):
        paths = [source]
        if source.is_dir():
            paths = _clouds(source.iterdir(), las_first)
        elif _is_pattern(source):
            ours = outputs.resolve() if outputs and "**" in str(source) else None
            matches = (path for path in _matches(source) if path.parent.resolve() != ours)
            paths = _clouds(matches, las_first, foreign.TEXT_SUFFIXES)
        elif _is_list(source):
            paths = _read_list(source)
        if not paths:
            verb = "holds" if source.is_dir() else "matches"
            raise InputError(f"{source} {verb} no .las or .laz file, nor another point cloud")
        for path in paths:
            found.setdefault(identity(path), path)
        if len(found) > MAX_TILES:
            raise InputError(
                f"{source} brings the tiles to over {MAX_TILES:,}, the limit for one run; "
                "give the delivery in parts"
            )
    return list(found.values())


def _clouds(
    paths: Iterable[Location], las_first: bool, last_resort: Iterable[str] = ()
) -> list[Location]:
    shown = sorted((path for path in paths if not path.name.startswith(".")), key=str)
    for suffixes in (LAS_SUFFIXES * las_first, _SUFFIXES, last_resort):
        if chosen := [p for p in shown if p.suffix.lower() in suffixes and not _is_folder(p)]:
            return chosen
    return []


def _is_folder(path: Location) -> bool:
    return isinstance(path, Path) and path.is_dir()


def _is_pattern(source: Location) -> bool:
    return bool(re.search(r"[*?[]", str(source))) and not source.exists()


def _matches(pattern: Location) -> Iterable[Location]:
    """The suffix may be in any letter case, and in a local pattern so may the rest."""
    if isinstance(pattern, Remote):
        return pattern.with_suffix(_any_case(pattern.suffix)).matches()
    # Folders that exist are taken as they are, even with brackets in their names.
    # On Windows even the drive may be missing.
    root = next((parent for parent in pattern.parents if parent.is_dir()), Path(pattern.anchor))
    rest = _any_case(str(pattern.relative_to(root)))
    return (root / name for name in glob.iglob(rest, root_dir=root, recursive=True))  # noqa: PTH207


def _any_case(pattern: str) -> str:
    def both(found: re.Match[str]) -> str:
        return found[0] if found[0][0] == "[" else f"[{found[0].lower()}{found[0].upper()}]"

    return re.sub(r"\[.+?\]|[a-zA-Z]", both, pattern)


def _is_list(source: Location) -> bool:
    """A text file that names point clouds, as against one that holds points."""
    if source.suffix.lower() not in _LIST_SUFFIXES:
        return False
    return bool(_LISTED_TILE.search(_text(source, _LIST_HEAD)))


def _read_list(source: Location) -> list[Location]:
    """A relative name counts from the list's folder or, if only that finds it, the current one."""
    paths = []
    for line in _text(source, _LONGEST_LIST).splitlines():
        name = line.strip().strip('"')
        if not name.startswith("#") and _LISTED_TILE.search(name):
            path = locate(name)
            if isinstance(path, Path) and not path.is_absolute():
                beside = source.parent / name.replace("\\", "/")
                path = path if path.exists() and not beside.exists() else beside
            paths.append(path)
    return paths


def _text(source: Location, most_bytes: int) -> str:
    with reading(source) as file:
        data = file.read(most_bytes)
    return decode_text(data, is_whole=len(data) < most_bytes)


def tile_stem(path: Location) -> str:
    """What is left of a tile's name whether it is LAS, LAZ or COPC."""
    return re.sub(r"(?i)\.copc$", "", path.name.removesuffix(path.suffix))
