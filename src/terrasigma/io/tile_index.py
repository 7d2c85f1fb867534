"""Read a delivery's index of tiles: a map layer, or a list of names."""

import csv
import io
import math
import re
import shutil
import struct
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np
import pyproj

from terrasigma.errors import InputError
from terrasigma.io.las_header import Limit, check_limit
from terrasigma.io.shapefiles import LAYER_SUFFIXES, SHAPEFILE_PARTS, layer_files
from terrasigma.io.text_files import read_text

_KINDS = "give a GeoPackage, Shapefile or GeoJSON, a zip of one, or a CSV or text list"
_LARGEST_LIST = Limit(64 << 20, "bytes", _KINDS)
_LARGEST_UNZIPPED = Limit(1 << 30, "bytes when unzipped", "unzip it, and give the layer itself")
_CHECKSUM = re.compile(r"(?m)^[0-9a-fA-F]{32,128} [ *]")
_POINT, _LINE, _POLYGON = 1, 2, 3


@dataclass(frozen=True, eq=False)
class Table:
    columns: dict[str, list[str]]
    """A cell for each row, by a name for messages."""
    outlines: list[np.ndarray] | None = None
    """For each row, the x and y of its vertices, which may be none."""
    crs: pyproj.CRS | None = None
    is_text: bool = False
    """Whether headings, if there are any, are still among its rows."""

    @property
    def fields(self) -> dict[str, list[str]]:
        """A layer's columns by their own names, in lower case; a text's by their numbers."""
        return {k.lower().removeprefix("column ").strip("'\""): v for k, v in self.columns.items()}


@dataclass(frozen=True, eq=False)
class TileIndex:
    """Which table and column name the tiles is not known until they are compared."""

    path: Path
    tables: tuple[Table, ...]

    @property
    def name(self) -> str:
        return self.path.name


def read_index(path: Path) -> TileIndex:
    try:
        is_map = path.suffix.lower() in (*LAYER_SUFFIXES, ".zip")
        tables = list(_layers(path)) if is_map else [_text_table(path)]
    except OSError as error:
        raise InputError(f"index {path} cannot be read ({error.strerror}); {_KINDS}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, csv.Error, RuntimeError, ValueError) as error:
        # GDAL's errors are RuntimeErrors, and name our copy of the file.
        cause = re.sub(r"'?\S*terrasigma-index-\w+.", "", str(error)).split(";")[0].strip(". ")
        raise InputError(f"index {path} cannot be read ({cause}); {_KINDS}") from error
    tables = [t for t in tables if t.outlines or any(map(any, t.columns.values()))]
    if not tables:
        raise InputError(f"index {path} lists no tiles; {_KINDS}")
    return TileIndex(path, tuple(tables))


def read_tables(path: Path, role: str, contents: str, remedy: str) -> tuple[Table, ...]:
    """As `read_index`, for a file that has another `role`, and should hold other `contents`."""
    try:
        return read_index(path).tables
    except InputError as error:
        finding = str(error).removeprefix(f"index {path}").split(";")[0]
        finding = finding.replace("lists no tiles", f"has no {contents}")
        raise InputError(f"{role} {path}{finding}; {remedy}") from error


def _text_table(path: Path) -> Table:
    text = _CHECKSUM.sub("", read_text(path, f"index {path}", _LARGEST_LIST))
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    # `csv.Sniffer` splits a list of names at a letter that they share.
    delimiter = max("\t;|,", key=lambda mark: sum(mark in line for line in lines))
    if 2 * sum(delimiter in line for line in lines) < len(lines):
        delimiter = "\t"
    rows = csv.reader(io.StringIO("\n".join(lines)), delimiter=delimiter, skipinitialspace=True)
    columns = [[cell.strip() for cell in cells] for cells in zip_longest(*rows, fillvalue="")]
    if len(lines) == 1:
        columns = [[cells[0] for cells in columns]]
    return Table({f"column {k}": cells for k, cells in enumerate(columns, 1)}, is_text=True)


def _layers(path: Path) -> Iterator[Table]:
    import pyogrio

    # pyogrio reads a path as a URI, which a user's may not survive, so it is given copies.
    with tempfile.TemporaryDirectory(prefix="terrasigma-index-") as folder:
        for copy in _copies(path, Path(folder)):
            for layer, _ in pyogrio.list_layers(copy):
                with warnings.catch_warnings(action="ignore"):
                    meta, keys, shapes, fields = pyogrio.raw.read(
                        copy, layer=layer, force_2d=True, return_fids=True
                    )
                    key = pyogrio.read_info(copy, layer)["fid_column"]
                named = dict(zip(meta["fields"], fields, strict=True))
                # A GeoPackage's key is no field, though its maker may have named it as the id.
                named |= {key: keys} if key not in ("", "fid", *named) else {}
                columns = {
                    f"column {name!r}": list(map(_cell, values.tolist()))
                    for name, values in named.items()
                }
                outlines = None if shapes is None else list(map(_vertices, shapes))
                yield Table(columns, outlines, meta["crs"] and pyproj.CRS(meta["crs"]))


def _copies(path: Path, folder: Path) -> list[Path]:
    """Copy the files that hold its layers, and return those to open."""
    numbers: dict[str, int] = {}

    def copy(name: str, source: IO[bytes]) -> None:
        own = PurePosixPath(name.lower())
        number = numbers.setdefault(str(own.with_suffix("")), len(numbers))
        with source, (folder / f"{number}{own.suffix}").open("wb") as target:
            shutil.copyfileobj(source, target)

    with path.open("rb") as file:
        if path.suffix.lower() == ".zip":
            archive = zipfile.ZipFile(file)
            members = [
                member
                for member in archive.infolist()
                if member.filename.lower().endswith(LAYER_SUFFIXES + SHAPEFILE_PARTS)
                and not PurePosixPath(member.filename).name.startswith(".")
            ]
            check_limit(f"index {path}", sum(m.file_size for m in members), _LARGEST_UNZIPPED)
            for member in members:
                copy(member.filename, archive.open(member))
        else:
            for part in layer_files(path):
                copy(part.name, part.open("rb"))
    for shapes in folder.glob("*.shp"):
        if not shapes.with_suffix(".shx").exists():
            raise InputError(f"index {path} lacks its .shx file; keep a Shapefile's parts together")
        # GDAL gives the rows past the end no shape, and goes on.
        with shapes.open("rb") as file:
            if 2 * int.from_bytes(file.read(28)[24:]) > shapes.stat().st_size:
                raise InputError(f"index {path} is cut short; copy it again")
    found = [copy for copy in sorted(folder.iterdir()) if copy.suffix in LAYER_SUFFIXES]
    # Beside another layer, a .json is its metadata.
    return [copy for copy in found if copy.suffix != ".json"] or found


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.15g}"
    return "" if value is None else str(value).strip()


def _vertices(wkb: bytes | None) -> np.ndarray:
    """Of any two-dimensional geometry, in the little-endian form that pyogrio gives."""
    stream, parts = io.BytesIO(wkb or b""), []

    def count() -> int:
        return struct.unpack("<I", stream.read(4))[0]

    # A collection's members follow its count, each with a head of its own.
    while stream.read(1):
        kind = count()
        n_items = 1 if kind == _POINT else count()
        if kind in (_POINT, _LINE):
            parts.append(stream.read(16 * n_items))
        elif kind == _POLYGON:
            parts += [stream.read(16 * count()) for _ in range(n_items)]
    return np.frombuffer(b"".join(parts), "<f8").reshape(-1, 2)
