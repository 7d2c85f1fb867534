"""Verdicts on findings. Rows are only ever added: undoing one is a row too."""

import sqlite3
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.io.database import TIME, Format, pack_rows, transaction, unpack_rows

VERDICTS = "verdicts.sqlite"
CONFIRMED, DISMISSED, UNSURE = "confirmed", "dismissed", "unsure"

_FORMAT = Format(
    "a file of verdicts",
    int.from_bytes(b"tsVe"),
    1,
    (
        f"""CREATE TABLE verdicts (
            id INTEGER PRIMARY KEY,
            {TIME},
            reviewer TEXT NOT NULL,
            tile_sha256 TEXT NOT NULL,
            reason TEXT NOT NULL,
            verdict TEXT NOT NULL CHECK (verdict IN ('confirmed', 'dismissed', 'unsure')),
            shown BLOB NOT NULL,
            rows BLOB NOT NULL,
            codes BLOB NOT NULL
        )""",
        f"""CREATE TABLE undone (
            verdict INTEGER PRIMARY KEY REFERENCES verdicts,
            {TIME}
        )""",
    ),
)
# Made when it is first needed. Without it, the parts are verdicts that correct the same points.
_PARTS = """CREATE TABLE IF NOT EXISTS parts (
    id INTEGER PRIMARY KEY REFERENCES verdicts,
    first INTEGER NOT NULL REFERENCES verdicts
)"""


@dataclass(frozen=True, eq=False)
class Verdict:
    """As far as it concerns one tile. One that crosses seams has such a part for each."""

    tile_sha256: str
    verdict: str
    """`CONFIRMED`: the delivered class is wrong. `DISMISSED`: it is right."""
    shown: NDArray[np.int64]
    """The finding's points, by their places in the tile."""
    rows: NDArray[np.int64]
    """Those that the verdict is about: what was left after trimming."""
    codes: NDArray[np.uint8]
    """The right code for each of `rows`. Unless it is confirmed, the delivered one."""
    reason: str
    reviewer: str
    id: int = 0
    """The same for all its parts."""
    time: str = ""


def add_verdict(folder: Path, *parts: Verdict) -> int:
    """All of it is on disk when this returns its id."""
    with transaction(folder / VERDICTS, _FORMAT, write=True) as database:
        first, *others = (_insert(database, part) for part in parts)
        if others:
            database.execute(_PARTS)
            database.executemany("INSERT INTO parts VALUES (?, ?)", ([id, first] for id in others))
    return first


def undo_verdict(folder: Path, id: int) -> None:
    with transaction(folder / VERDICTS, _FORMAT, write=True) as database:
        others = [other for other, first in _first_parts(database).items() if first == id]
        database.executemany(
            "INSERT OR IGNORE INTO undone (verdict) SELECT id FROM verdicts WHERE id = ?",
            ([part] for part in (id, *others)),
        )


def standing_verdicts(folder: Path) -> list[Verdict]:
    """The parts of those not undone, oldest first. Where two share a point, the later one holds."""
    with transaction(folder / VERDICTS, _FORMAT) as database:
        firsts = _first_parts(database)
        stored = database.execute(
            "SELECT * FROM verdicts WHERE id NOT IN (SELECT verdict FROM undone) ORDER BY id"
        )
        return [_decoded(row, firsts.get(row["id"], row["id"])) for row in stored]


def _decoded(row: sqlite3.Row, id: int) -> Verdict:
    if row["verdict"] not in (CONFIRMED, DISMISSED, UNSURE):
        raise ValueError(f"{row['verdict']!r} is no verdict")
    return Verdict(
        row["tile_sha256"],
        row["verdict"],
        unpack_rows(row["shown"]),
        unpack_rows(row["rows"]),
        np.frombuffer(zlib.decompress(row["codes"]), np.uint8),
        row["reason"],
        row["reviewer"],
        id,
        row["time"],
    )


def _insert(database: sqlite3.Connection, part: Verdict) -> int:
    arrays = pack_rows(part.shown), pack_rows(part.rows), zlib.compress(part.codes.data)
    [[id]] = database.execute(
        "INSERT INTO verdicts (reviewer, tile_sha256, reason, verdict, shown, rows, codes) "
        "VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
        [part.reviewer, part.tile_sha256, part.reason, part.verdict, *arrays],
    )
    return id


def _first_parts(database: sqlite3.Connection) -> dict[int, int]:
    """For each row that continues a verdict, the row that begins it."""
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'parts'").fetchone():
        return {}
    return dict(map(tuple, database.execute("SELECT id, first FROM parts")))
