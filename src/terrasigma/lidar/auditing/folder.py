"""The folder that `audit` writes, and that `review`, `apply`, `accept` and `train` read."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.database import Format, pack_rows, transaction, unpack_rows
from terrasigma.io.las import Tile, open_tile, reading
from terrasigma.io.units import Units, resolve_units
from terrasigma.lidar.auditing.guide import Guide
from terrasigma.lidar.schemes import PointClass, Scheme, scheme_from_table
from terrasigma.report.finding import Finding

INDEX, FINDINGS, REPORT = "audit.sqlite", "findings.gpkg", "report.html"
LABEL_ERROR, SUGGESTED_CLASS = "label_error", "suggested_class"
SUSPECT_FROM = 0.5
"""From this `label_error`, a point has a suggestion and may be in a finding."""
FIELDS = {
    LABEL_ERROR: "Probability the class is wrong",
    SUGGESTED_CLASS: "The likeliest class",
}

_FORMAT = Format(
    "an audit's index",
    int.from_bytes(b"tsAu"),
    1,
    (
        "CREATE TABLE settings (json TEXT NOT NULL)",
        "CREATE TABLE tiles (json TEXT NOT NULL)",
        "CREATE TABLE findings (rank INTEGER PRIMARY KEY, json TEXT NOT NULL, rows BLOB NOT NULL)",
        """CREATE TABLE guides (
            tile BLOB PRIMARY KEY,
            span_points INTEGER NOT NULL,
            cell_x REAL NOT NULL,
            cell_y REAL NOT NULL,
            cells BLOB NOT NULL,
            png BLOB NOT NULL
        )""",
    ),
)


@dataclass(frozen=True)
class AuditedTile:
    name: str
    """Of the delivered file, and of its audited copy in the folder."""
    source: str
    """Where the delivered file was."""
    sha256: str
    """Of the delivered file. Verdicts are keyed to it."""
    audited_sha256: str
    points: int
    bounds: Sequence[float]
    """The lowest x and y, then the highest, in the file's coordinates and without far strays."""


@dataclass(frozen=True)
class Settings:
    scheme: Scheme
    classes: tuple[PointClass, ...]
    """What a point may be called: the scheme's classes, with the delivery's own height bands."""
    units: str | None
    """As given by `--units`."""
    contract: str | None
    """The text of the contract that the audit was given."""
    model: str
    model_sha256: str
    version: str


@dataclass(frozen=True)
class Audit:
    folder: Path
    settings: Settings
    tiles: Mapping[str, AuditedTile]
    """By name."""

    def findings(self) -> list[Finding]:
        """By rank."""
        with transaction(self.folder / INDEX, _FORMAT) as database:
            rows = database.execute("SELECT json FROM findings ORDER BY rank")
            stored = [json.loads(text) for (text,) in rows]
        return [Finding(**f | {"outline": tuple(map(tuple, f["outline"]))}) for f in stored]

    def rows(self, findings: Iterable[Finding]) -> list[NDArray[np.int64]]:
        """For each finding, the places of its points in its tile, rising from 0."""
        with transaction(self.folder / INDEX, _FORMAT) as database:
            query = "SELECT rows FROM findings WHERE rank = ?"
            return [unpack_rows(database.execute(query, [f.rank]).fetchone()[0]) for f in findings]

    def guide(self, tile: AuditedTile) -> Guide:
        with transaction(path := self.folder / INDEX, _FORMAT) as database:
            stored = database.execute(
                "SELECT * FROM guides WHERE tile = ?", [os.fsencode(tile.name)]
            ).fetchone()
        if not stored:
            raise InputError(f"{path} has no guide to {tile.name}; run `audit --overwrite` again")
        return Guide(*stored[1:])

    def open(self, tile: AuditedTile) -> tuple[Tile, Units]:
        """The audited copy: the delivered points in their order, with `FIELDS` added."""
        opened = open_tile(self.folder / tile.name)
        return opened, resolve_units(opened, self.settings.units)

    def check_unchanged(self, tile: AuditedTile) -> None:
        """The delivered file may have been moved away: its audited copy holds all of it."""
        copy, source = self.folder / tile.name, Path(tile.source)
        for path, expected in ((copy, tile.audited_sha256), (source, tile.sha256)):
            if (path is copy or path.exists()) and file_sha256(path) != expected:
                raise InputError(
                    f"{path} has changed since the audit, so its verdicts may not fit it; "
                    "restore it, or run `audit --overwrite` on the delivery as it is now"
                )


def file_sha256(path: Path) -> str:
    with reading(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def copy_name(source: Path) -> str:
    """A copy is never COPC, so its name must not say so."""
    return re.sub(r"(?i)\.copc(?=\.laz$)", "", source.name)


def is_audit(folder: str | Path) -> bool:
    return (Path(folder) / INDEX).is_file()


def open_audit(folder: str | Path) -> Audit:
    if not is_audit(folder):
        raise InputError(f"{folder} holds no audit; give the folder that `audit -o` wrote")
    path = Path(folder) / INDEX
    try:
        with transaction(path, _FORMAT) as database:
            [[text]] = database.execute("SELECT json FROM settings")
            tiles = [
                AuditedTile(**json.loads(tile))
                for (tile,) in database.execute("SELECT json FROM tiles ORDER BY rowid")
            ]
        stored = json.loads(text)
        stored["scheme"] = scheme_from_table(stored["scheme"])
        stored["classes"] = tuple(map(PointClass.from_dict, stored["classes"]))
        # Names become paths, here and in the folder of corrected copies.
        if any(Path(tile.name).name != tile.name for tile in tiles):
            raise ValueError("a tile's name is a path")
        return Audit(Path(folder), Settings(**stored), {tile.name: tile for tile in tiles})
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}); run `audit --overwrite` again") from error


def add_guide(path: Path, name: str, guide: Guide) -> None:
    """To an index in the making, so that the guides to a delivery need not wait in memory."""
    with transaction(path, _FORMAT, write=True) as database:
        database.execute(
            "INSERT INTO guides VALUES (?, ?, ?, ?, ?, ?)", [os.fsencode(name), *astuple(guide)]
        )


def write_index(
    path: Path,
    settings: Settings,
    tiles: Iterable[AuditedTile],
    findings: Iterable[tuple[Finding, NDArray[np.int64]]],
) -> None:
    stored = vars(settings) | {
        "scheme": settings.scheme.to_table(),
        "classes": [asdict(point_class) for point_class in settings.classes],
    }
    with transaction(path, _FORMAT, write=True) as database:
        database.execute("INSERT INTO settings VALUES (?)", [json.dumps(stored)])
        database.executemany("INSERT INTO tiles VALUES (?)", ([json.dumps(vars(t))] for t in tiles))
        database.executemany(
            "INSERT INTO findings VALUES (?, ?, ?)",
            ((f.rank, json.dumps(vars(f)), pack_rows(rows)) for f, rows in findings),
        )
