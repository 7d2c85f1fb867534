"""The blind sample and its judgements: a file apart, so that no other verdict can enter it.

Rows are only ever added. A set of tiles has one sample, which grows by rounds and never starts
afresh, so no seed can be tried and discarded. Its key is `population_sha256`.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.database import TIME, Format, transaction
from terrasigma.lidar.auditing.folder import Audit

SAMPLE = "sample.sqlite"

_FORMAT = Format(
    "a blind sample",
    int.from_bytes(b"tsSa"),
    1,
    (
        f"""CREATE TABLE rounds (
            id INTEGER PRIMARY KEY, {TIME},
            delivery_sha256 TEXT NOT NULL,
            number INTEGER NOT NULL,
            seed TEXT NOT NULL,
            model_sha256 TEXT NOT NULL,
            UNIQUE (delivery_sha256, number)
        )""",
        """CREATE TABLE strata (
            round INTEGER NOT NULL REFERENCES rounds,
            stratum INTEGER NOT NULL,
            points INTEGER NOT NULL,
            chance REAL NOT NULL,
            PRIMARY KEY (round, stratum)
        )""",
        """CREATE TABLE draws (
            id INTEGER PRIMARY KEY,
            round INTEGER NOT NULL REFERENCES rounds,
            stratum INTEGER NOT NULL,
            tile_sha256 TEXT NOT NULL,
            row INTEGER NOT NULL
        )""",
        f"""CREATE TABLE judgements (
            id INTEGER PRIMARY KEY, {TIME},
            reviewer TEXT NOT NULL,
            tile_sha256 TEXT NOT NULL,
            row INTEGER NOT NULL,
            class TEXT,
            choices TEXT NOT NULL
        )""",
        f"CREATE TABLE undone (judgement INTEGER PRIMARY KEY REFERENCES judgements, {TIME})",
        f"""CREATE TABLE looks (
            id INTEGER PRIMARY KEY, {TIME},
            delivery_sha256 TEXT NOT NULL,
            contract TEXT NOT NULL,
            judged INTEGER NOT NULL,
            decision TEXT NOT NULL
        )""",
        "CREATE TABLE censuses (audited_sha256 TEXT PRIMARY KEY, json TEXT NOT NULL)",
    ),
)
_DRAWS = """SELECT tile_sha256, row FROM draws JOIN rounds ON round = rounds.id
    WHERE delivery_sha256 = ?"""


@dataclass(frozen=True)
class SamplePoint:
    tile_sha256: str
    row: int
    """Its place in the tile, from 0."""


@dataclass(frozen=True)
class Judgement:
    class_name: str | None
    """None if the reviewer could not tell."""
    reviewer: str
    time: str


@dataclass(frozen=True, eq=False)
class Round:
    """Independent draws, with the chances that they were drawn by."""

    seed: int
    model_sha256: str
    strata: NDArray[np.int64]
    """Their keys, rising."""
    sizes: NDArray[np.int64]
    chances: NDArray[np.float64]
    """That a draw falls in each stratum."""
    drawn: NDArray[np.intp]
    """For each draw, its place in `strata`."""
    points: Sequence[SamplePoint]
    time: str = ""


def waiting_points(audit: Audit) -> list[SamplePoint]:
    """Those drawn and not yet judged, in the order of drawing, which is random."""
    with sample_file(audit) as database:
        judged = _standing(database, audit)
        return [point for point in _drawn(database, audit) if point not in judged]


def judged_count(audit: Audit) -> int:
    return len(judgements(audit))


def judgements(audit: Audit) -> dict[SamplePoint, Judgement]:
    """Of the sample's points, oldest first."""
    with sample_file(audit) as database:
        return _standing(database, audit)


def judge(audit: Audit, point: SamplePoint, class_name: str | None, reviewer: str) -> None:
    """It is on disk when this returns. None means that the reviewer cannot tell."""
    names = [point_class.name for point_class in audit.settings.classes]
    if class_name is not None and class_name not in names:
        raise InputError(f"{class_name!r} is not a class; choose one of {', '.join(names)}")
    with sample_file(audit, write=True) as database:
        if point not in _drawn(database, audit):
            raise InputError(f"point {point.row} is not in the sample; `accept` draws the points")
        database.execute(
            "INSERT INTO judgements (reviewer, tile_sha256, row, class, choices) "
            "VALUES (?, ?, ?, ?, ?)",
            [reviewer, point.tile_sha256, int(point.row), class_name, _choices(audit)],
        )


def undo_judgement(audit: Audit) -> SamplePoint | None:
    """Undo the latest, and return its point, which waits again."""
    with sample_file(audit, write=True) as database:
        latest = next(reversed(_standing(database, audit)), None)
        if latest is not None:
            _undo(database, latest)
        return latest


def reopen_unsure(audit: Audit) -> int:
    """Make the points that the reviewer could not tell wait again, and count them."""
    with sample_file(audit, write=True) as database:
        unsure = [p for p, j in _standing(database, audit).items() if j.class_name is None]
        for point in unsure:
            _undo(database, point)
        return len(unsure)


def add_round(audit: Audit, number: int, new: Round) -> None:
    with sample_file(audit, write=True) as database:
        [[id]] = database.execute(
            "INSERT INTO rounds (delivery_sha256, number, seed, model_sha256) "
            "VALUES (?, ?, ?, ?) RETURNING id",
            [population_sha256(audit), number, str(new.seed), new.model_sha256],
        )
        strata = zip(new.strata.tolist(), new.sizes.tolist(), new.chances.tolist(), strict=True)
        database.executemany("INSERT INTO strata VALUES (?, ?, ?, ?)", ([id, *s] for s in strata))
        draws = zip(new.strata[new.drawn].tolist(), new.points, strict=True)
        database.executemany(
            "INSERT INTO draws (round, stratum, tile_sha256, row) VALUES (?, ?, ?, ?)",
            ([id, stratum, point.tile_sha256, point.row] for stratum, point in draws),
        )


def read_rounds(audit: Audit) -> list[Round]:
    with sample_file(audit) as database:
        query = "SELECT * FROM rounds WHERE delivery_sha256 = ? ORDER BY number"
        rows = database.execute(query, [population_sha256(audit)]).fetchall()
        return [_read_round(database, row) for row in rows]


def delivery_sha256(audit: Audit) -> str:
    """Of the delivered tiles' hashes, sorted, a line each. Names and models do not enter it."""
    return _lines_sha256(audit.distinct_tiles)


@lru_cache(1)
def population_sha256(audit: Audit) -> str:
    """The same, with the hash of each buffer after its tile's. Draws from a population with other
    buffers had other chances, and some of these points had none, so they cannot be used."""
    return _lines_sha256(
        f"{sha256} {audit.buffers[tile.name].sha256}".rstrip()
        for sha256, tile in audit.distinct_tiles.items()
    )


def _lines_sha256(lines: Iterable[str]) -> str:
    return hashlib.sha256("".join(f"{line}\n" for line in lines).encode()).hexdigest()


def sample_file(audit: Audit, *, write: bool = False) -> AbstractContextManager[sqlite3.Connection]:
    return transaction(audit.folder / SAMPLE, _FORMAT, write=write)


def _read_round(database: sqlite3.Connection, row: sqlite3.Row) -> Round:
    query = "SELECT stratum, points, chance FROM strata WHERE round = ? ORDER BY stratum"
    keys, sizes, chances = map(np.array, zip(*database.execute(query, [row["id"]]), strict=True))
    query = "SELECT stratum, tile_sha256, row FROM draws WHERE round = ? ORDER BY id"
    draws = database.execute(query, [row["id"]]).fetchall()
    drawn = np.searchsorted(keys, [draw[0] for draw in draws])
    is_whole = (chances >= 0).all() and abs(chances.sum() - 1) < 1e-9 and (sizes > 0).all()
    if not is_whole or keys[drawn].tolist() != [draw[0] for draw in draws]:
        raise ValueError(f"the draws of round {row['number']} do not fit its strata")
    points = [SamplePoint(*draw[1:]) for draw in draws]
    seed = int(row["seed"])
    return Round(seed, row["model_sha256"], keys, sizes, chances, drawn, points, row["time"])


def _drawn(database: sqlite3.Connection, audit: Audit) -> dict[SamplePoint, None]:
    """In order, and a point that was drawn twice only once."""
    rows = database.execute(f"{_DRAWS} ORDER BY draws.id", [population_sha256(audit)])
    return dict.fromkeys(SamplePoint(*row) for row in rows)


def _standing(database: sqlite3.Connection, audit: Audit) -> dict[SamplePoint, Judgement]:
    rows = database.execute(
        f"""SELECT tile_sha256, row, class, reviewer, time, max(id) FROM judgements
        WHERE choices = ? AND id NOT IN (SELECT judgement FROM undone)
            AND (tile_sha256, row) IN ({_DRAWS})
        GROUP BY tile_sha256, row ORDER BY max(id)""",
        [_choices(audit), population_sha256(audit)],
    )
    found = {SamplePoint(*row[:2]): Judgement(*row[2:5]) for row in rows}
    names = {None, *(point_class.name for point_class in audit.settings.classes)}
    if unknown := {judgement.class_name for judgement in found.values()} - names:
        raise sqlite3.DataError(f"{unknown.pop()!r} is no class")
    return found


def _undo(database: sqlite3.Connection, point: SamplePoint) -> None:
    database.execute(
        "INSERT OR IGNORE INTO undone (judgement) "
        "SELECT id FROM judgements WHERE tile_sha256 = ? AND row = ?",
        [point.tile_sha256, point.row],
    )


def _choices(audit: Audit) -> str:
    """A judgement holds only among the same choices: without `vegetation`, a tree is `other`."""
    return json.dumps(sorted(point_class.name for point_class in audit.settings.classes))
