"""SQLite files that say what they are, and in which version of their format."""

import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from terrasigma.errors import InputError, OutputError

TIME = "time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%SZ'))"
"""The column for when a row was added, in UTC."""
_WAIT_SECONDS = 30


@dataclass(frozen=True)
class Format:
    what: str
    """For messages, such as "an audit's index"."""
    application_id: int
    version: int
    tables: tuple[str, ...]


@contextmanager
def transaction(path: Path, format: Format, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """All of it is on disk when it ends, or none. A file that does not exist reads as empty.

    Decode what is read inside it, so that a value that is damaged is reported as such.
    """
    try:
        target = path if write or path.exists() else ":memory:"
        with closing(
            sqlite3.connect(target, timeout=_WAIT_SECONDS, isolation_level=None)
        ) as database:
            database.row_factory = sqlite3.Row
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            _prepare(database, path, format)
            yield database
            database.execute("COMMIT" if write else "ROLLBACK")
    except sqlite3.Error as error:
        if write:
            raise OutputError(
                f"{path} cannot be written ({error}); check the file, its folder and the free space"
            ) from error
        raise _unreadable(path, format, error) from error
    except (LookupError, TypeError, ValueError, zlib.error) as error:
        # SQLite keeps no checksums, so damage may show only when a value is decoded.
        if write:
            raise
        raise _unreadable(path, format, error) from error


def _unreadable(path: Path, format: Format, error: Exception) -> InputError:
    remedy = "try again" if "is locked" in str(error) else "restore it from a backup"
    return InputError(f"{path} cannot be read as {format.what} ({error}); {remedy}")


def _prepare(database: sqlite3.Connection, path: Path, format: Format) -> None:
    application, version, n_changes = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version", "schema_version")
    )
    if not n_changes:
        for table in format.tables:
            database.execute(table)
        database.execute(f"PRAGMA application_id = {format.application_id}")
        database.execute(f"PRAGMA user_version = {format.version}")
    elif application != format.application_id:
        raise InputError(f"{path} is not {format.what}; move it out of the way")
    elif version > format.version:
        raise InputError(f"{path} has format {version}, from a later release; upgrade terrasigma")


def pack_rows(rows: ArrayLike) -> bytes:
    """Places of points in a file, as the zlib of their differences in little-endian int64."""
    return zlib.compress(np.diff(rows, prepend=0).astype("<i8").tobytes(), 1)


def unpack_rows(packed: bytes) -> NDArray[np.int64]:
    return np.frombuffer(zlib.decompress(packed), "<i8").cumsum()
