"""Verdicts on findings. Rows are only ever added: undoing one is a row too."""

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


@dataclass(frozen=True, eq=False)
class Verdict:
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
    time: str = ""


def add_verdict(folder: Path, verdict: Verdict) -> int:
    """It is on disk when this returns its id."""
    arrays = pack_rows(verdict.shown), pack_rows(verdict.rows), zlib.compress(verdict.codes.data)
    with transaction(folder / VERDICTS, _FORMAT, write=True) as database:
        return database.execute(
            "INSERT INTO verdicts (reviewer, tile_sha256, reason, verdict, shown, rows, codes) "
            "VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
            [verdict.reviewer, verdict.tile_sha256, verdict.reason, verdict.verdict, *arrays],
        ).fetchone()[0]


def undo_verdict(folder: Path, id: int) -> None:
    with transaction(folder / VERDICTS, _FORMAT, write=True) as database:
        database.execute(
            "INSERT OR IGNORE INTO undone (verdict) SELECT id FROM verdicts WHERE id = ?", [id]
        )


def standing_verdicts(folder: Path) -> list[Verdict]:
    """Those not undone, oldest first. Where two share a point, the later one holds."""
    with transaction(folder / VERDICTS, _FORMAT) as database:
        stored = database.execute(
            "SELECT * FROM verdicts WHERE id NOT IN (SELECT verdict FROM undone) ORDER BY id"
        ).fetchall()
    return [
        Verdict(
            row["tile_sha256"],
            row["verdict"],
            unpack_rows(row["shown"]),
            unpack_rows(row["rows"]),
            np.frombuffer(zlib.decompress(row["codes"]), np.uint8),
            *(row[name] for name in ("reason", "reviewer", "id", "time")),
        )
        for row in stored
    ]
