"""The folder that `audit` writes, and that `review`, `apply`, `accept` and `train` read.

`corridor` writes the same index under a name of its own. It scores only its findings' points, so
nothing that does not know this may take it for an audit.
"""

import hashlib
import json
import os
import sqlite3
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, astuple, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.database import Format, pack_rows, transaction, unpack_rows
from terrasigma.io.las import Tile, file_sha256, open_tile
from terrasigma.io.units import Units, resolve_units
from terrasigma.lidar.auditing.guide import Guide
from terrasigma.lidar.auditing.scores import FIELDS as FIELDS
from terrasigma.lidar.auditing.scores import LABEL_ERROR as LABEL_ERROR
from terrasigma.lidar.auditing.scores import SUGGESTED_CLASS as SUGGESTED_CLASS
from terrasigma.lidar.auditing.scores import ScoredTile, scores_name
from terrasigma.lidar.schemes import PointClass, Scheme, scheme_from_table
from terrasigma.report.delivery_facts import Problem
from terrasigma.report.finding import Finding

INDEX, FINDINGS, REPORT = "audit.sqlite", "findings.gpkg", "report.html"
CORRIDOR_INDEX = "corridor.sqlite"
SUSPECT_FROM = 0.5
"""From this `label_error`, a point has a suggestion and may be in a finding."""

Rows = NDArray[np.int64]
"""Places of points in their file, rising from 0."""

_FORMAT = Format(
    "an audit's index",
    int.from_bytes(b"tsAu"),
    2,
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
        # Format 1 has only the tables above.
        """CREATE TABLE other_rows (
            rank INTEGER NOT NULL REFERENCES findings,
            tile BLOB NOT NULL,
            rows BLOB NOT NULL,
            PRIMARY KEY (rank, tile)
        )""",
        """CREATE TABLE buffers (
            tile BLOB PRIMARY KEY,
            points INTEGER NOT NULL,
            sha256 TEXT NOT NULL,
            bits BLOB NOT NULL
        )""",
        "CREATE TABLE problems (json TEXT NOT NULL)",
    ),
)


@dataclass(frozen=True)
class AuditedTile:
    name: str
    """Of its audited copy, and of the corrected one."""
    source: str
    """Where the delivered file was. It may be a URL, or a file that is not LAS."""
    sha256: str
    """Of the delivered file. Verdicts are keyed to it."""
    audited_sha256: str
    """Of the audited copy, or else of the file of scores."""
    points: int
    bounds: Sequence[float]
    """The lowest x and y, then the highest, in the file's coordinates and without far strays."""
    frame: int = 0
    """Tiles are neighbours only within a frame: one CRS, and one coverage of the ground."""
    units: str | None = None
    """Overrides the audit's: a tile without a CRS inherits its delivery's units."""
    zone: str | None = None
    """The UTM zone, such as "31N", in which a delivery in degrees is measured."""

    def local_las(self) -> Path | None:
        """The delivered file, if it can be opened as it is."""
        is_las = self.source.lower().endswith((".las", ".laz"))
        return Path(self.source) if is_las and Path(self.source).exists() else None


@dataclass(frozen=True)
class Buffer:
    """A tile's copies of points that belong to other tiles."""

    points: int = 0
    sha256: str = ""
    """Of its bits, uncompressed."""


@dataclass(frozen=True, eq=False)
class BufferRows:
    bits: NDArray[np.uint8] | None

    def holds(self, rows: Rows) -> NDArray[np.bool_]:
        if self.bits is None:
            return np.zeros(len(rows), bool)
        return self.bits.take(rows >> 3) << (rows & 7).astype(np.uint8) >= 128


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
    findings_only: bool = False
    """Whether each tile has a file of scores in place of an audited copy."""


@dataclass(frozen=True, eq=False)
class Audit:
    folder: Path
    settings: Settings
    tiles: Mapping[str, AuditedTile]
    """By name."""
    buffers: Mapping[str, Buffer]
    """By the name of every tile."""
    format: int
    is_corridor: bool = False

    @property
    def index(self) -> Path:
        return self.folder / (CORRIDOR_INDEX if self.is_corridor else INDEX)

    @property
    def command(self) -> str:
        """The one that wrote it."""
        return _command(self.is_corridor)

    def needs_reflight(self, finding: Finding) -> bool:
        """Its points are rightly labelled, and only flank a stretch of wire with no returns."""
        return self.is_corridor and finding.suggested == finding.delivered

    @cached_property
    def distinct_tiles(self) -> dict[str, AuditedTile]:
        """By rising hash. Of a file delivered under two names, the one that its points are in."""
        tiles = sorted(
            self.tiles.values(),
            key=lambda tile: (tile.frame, self.buffers[tile.name].points, tile.name),
        )
        return dict(sorted({tile.sha256: tile for tile in reversed(tiles)}.items()))

    def findings(self) -> list[Finding]:
        """By rank."""
        with self._index() as database:
            rows = database.execute("SELECT json FROM findings ORDER BY rank")
            return [_finding(json.loads(text)) for (text,) in rows]

    def rows(self, findings: Iterable[Finding]) -> list[Rows]:
        """For each finding, its points in its own `tile`."""
        with self._index() as database:
            return [_own_rows(database, finding) for finding in findings]

    def rows_by_tile(self, findings: Iterable[Finding]) -> list[dict[str, Rows]]:
        """For each finding, its points and their copies in each of its tiles, its own first."""
        query = "SELECT rows FROM other_rows WHERE rank = ? AND tile = ?"
        found = []
        with self._index() as database:
            for finding in findings:
                found.append({finding.tile: _own_rows(database, finding)})
                for name in finding.other_tiles:
                    [[packed]] = database.execute(query, [finding.rank, os.fsencode(name)])
                    found[-1][name] = unpack_rows(packed)
        return found

    def problems(self) -> list[Problem]:
        if self.format < 2:
            return []
        with self._index() as database:
            rows = database.execute("SELECT json FROM problems ORDER BY rowid")
            stored = [json.loads(text) for (text,) in rows]
            return [Problem(**p | {"bounds": p["bounds"] and tuple(p["bounds"])}) for p in stored]

    def guide(self, tile: AuditedTile) -> Guide:
        with self._index() as database:
            stored = database.execute(
                "SELECT * FROM guides WHERE tile = ?", [os.fsencode(tile.name)]
            ).fetchone()
        if not stored:
            raise InputError(
                f"{self.index} has no guide to {tile.name}; run `{self.command} --overwrite` again"
            )
        return Guide(*stored[1:])

    def buffer_rows(self, tile: AuditedTile) -> BufferRows:
        if not self.buffers[tile.name].points:
            return BufferRows(None)
        with self._index() as database:
            query = "SELECT bits FROM buffers WHERE tile = ?"
            [[packed]] = database.execute(query, [os.fsencode(tile.name)])
            return BufferRows(np.frombuffer(zlib.decompress(packed), np.uint8))

    def audited_path(self, tile: AuditedTile) -> Path:
        """The file that holds its `FIELDS`."""
        return self.folder / (scores_name(tile.name) if self.settings.findings_only else tile.name)

    def open(self, tile: AuditedTile, units: str | None = None) -> tuple[Tile, Units]:
        """The delivered points in their order, with `FIELDS` added. See `check_unchanged`."""
        if self.settings.findings_only:
            delivered = open_tile(self._needed_source(tile))
            if delivered.point_count != tile.points:
                raise self._changed(tile.source)
            opened: Tile = ScoredTile(delivered, self.audited_path(tile), self.command)
        else:
            opened = open_tile(self.audited_path(tile))
        return opened, resolve_units(opened, units or tile.units or self.settings.units, tile.zone)

    def check_unchanged(self, tile: AuditedTile) -> None:
        """The delivered file may have been moved away, if an audited copy holds all of it."""
        if self.settings.findings_only:
            self._needed_source(tile)
        if file_sha256(self.audited_path(tile)) != tile.audited_sha256:
            raise self._changed(self.audited_path(tile))
        if Path(tile.source).exists() and file_sha256(Path(tile.source)) != tile.sha256:
            raise self._changed(tile.source)

    def check_can_be_sampled(self) -> None:
        if self.is_corridor:
            raise InputError(
                f"{self.folder} holds a corridor, which scores too few points for a blind sample; "
                "run `audit` on the tiles, and give that folder"
            )

    def check_any_source(self) -> None:
        """Refuse an audit none of whose points can be shown."""
        if self.settings.findings_only and not any(t.local_las() for t in self.tiles.values()):
            for tile in self.tiles.values():
                self._needed_source(tile)

    def _needed_source(self, tile: AuditedTile) -> Path:
        if path := tile.local_las():
            return path
        again = "run `corridor --overwrite` on" if self.is_corridor else "audit"
        finding, remedy = "is no longer there", f"put it back, or {again} it where it is now"
        if "://" in tile.source or Path(tile.source).exists():
            finding = "is remote" if "://" in tile.source else "is not LAS or LAZ"
            remedy = "run `audit --overwrite` without --findings-only"
            if self.is_corridor:
                remedy = f"{again} local LAS or LAZ files"
        raise InputError(
            f"{tile.source} {finding}, and {self.folder} holds no copy of it; {remedy}"
        )

    def _index(self) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.index, _FORMAT)

    def _changed(self, path: str | Path) -> InputError:
        since = "`corridor` was run" if self.is_corridor else "the audit"
        return InputError(
            f"{path} has changed since {since}, so its verdicts may not fit it; "
            f"restore it, or run `{self.command} --overwrite` on the delivery as it is now"
        )


def _finding(stored: dict) -> Finding:
    stored["outline"] = tuple(map(tuple, stored["outline"]))
    stored["other_tiles"] = tuple(stored.get("other_tiles", ()))
    return Finding(**stored)


def _own_rows(database: sqlite3.Connection, finding: Finding) -> Rows:
    [[packed]] = database.execute("SELECT rows FROM findings WHERE rank = ?", [finding.rank])
    return unpack_rows(packed)


def _command(is_corridor: bool) -> str:
    return "corridor" if is_corridor else "audit"


def is_audit(folder: str | Path) -> bool:
    """Or a corridor's folder, which opens as one."""
    return any((Path(folder) / name).is_file() for name in (INDEX, CORRIDOR_INDEX))


def open_audit(folder: str | Path) -> Audit:
    if not is_audit(folder):
        raise InputError(
            f"{folder} holds no audit; give the folder that `audit -o` or `corridor -o` wrote"
        )
    is_corridor = not (Path(folder) / INDEX).is_file()
    path = Path(folder) / (CORRIDOR_INDEX if is_corridor else INDEX)
    try:
        with transaction(path, _FORMAT) as database:
            [[text]] = database.execute("SELECT json FROM settings")
            tiles = [
                AuditedTile(**json.loads(tile))
                for (tile,) in database.execute("SELECT json FROM tiles ORDER BY rowid")
            ]
            buffers = dict.fromkeys((tile.name for tile in tiles), Buffer())
            [[format]] = database.execute("PRAGMA user_version")
            if format < 2:
                # Each tile was audited alone, and nothing says that they fit together.
                tiles = [replace(tile, frame=frame) for frame, tile in enumerate(tiles)]
            else:
                rows = database.execute("SELECT tile, points, sha256 FROM buffers")
                buffers |= {os.fsdecode(name): Buffer(*facts) for name, *facts in rows}
        stored = json.loads(text)
        stored["scheme"] = scheme_from_table(stored["scheme"])
        stored["classes"] = tuple(map(PointClass.from_dict, stored["classes"]))
        # Names become paths, here and in the folder of corrected copies.
        if any(Path(tile.name).name != tile.name for tile in tiles):
            raise ValueError("a tile's name is a path")
        by_name = {tile.name: tile for tile in tiles}
        return Audit(Path(folder), Settings(**stored), by_name, buffers, format, is_corridor)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is damaged ({error}); run `{_command(is_corridor)} --overwrite` again"
        ) from error


def write_index(
    path: Path,
    settings: Settings,
    tiles: Iterable[tuple[AuditedTile, Guide, bytes]],
    findings: Iterable[tuple[Finding, Mapping[str, Rows]]],
    problems: Iterable[Problem],
) -> None:
    """Each is consumed lazily, in this order.

    A tile's bytes are the zlib of `np.packbits` of which rows are its buffer, or else empty.
    A finding has rows for its `tile` and for each of its `other_tiles`, copies included.
    """
    stored = vars(settings) | {
        "scheme": settings.scheme.to_table(),
        "classes": [asdict(point_class) for point_class in settings.classes],
    }
    with transaction(path, _FORMAT, write=True) as database:

        def add(table: str, *values: object) -> None:
            database.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(values))})", values)

        add("settings", json.dumps(stored))
        for tile, guide, buffer in tiles:
            add("tiles", json.dumps(vars(tile)))
            add("guides", os.fsencode(tile.name), *astuple(guide))
            bits = zlib.decompress(buffer) if buffer else b""
            if points := int.from_bytes(bits).bit_count():
                sha256 = hashlib.sha256(bits).hexdigest()
                add("buffers", os.fsencode(tile.name), points, sha256, buffer)
        for finding, rows in findings:
            add("findings", finding.rank, json.dumps(vars(finding)), pack_rows(rows[finding.tile]))
            for name in finding.other_tiles:
                add("other_rows", finding.rank, os.fsencode(name), pack_rows(rows[name]))
        for problem in problems:
            add("problems", json.dumps(vars(problem)))
