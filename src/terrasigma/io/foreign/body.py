"""The rows that follow the header of a PLY or PCD file, in binary or as text."""

import io
import itertools
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from terrasigma.errors import InputError
from terrasigma.io.foreign.cloud import CHUNK_BYTES, Cloud, rows_per_chunk
from terrasigma.io.foreign.names import AXES, meanings
from terrasigma.io.las_header import (
    MOST_HEADER_TEXT,
    MOST_POINTS,
    check_limit,
    damaged,
    wrong_count,
)

_LINES_AT_ONCE = 100_000
_REPAIR = "correct the count in its header"


def header_lines(file: BinaryIO, name: str, last: str) -> list[str]:
    """Read up to and including the line that starts with `last`."""
    lines: list[str] = []
    while not (lines and lines[-1].startswith(last)):
        if not (line := file.readline(MOST_HEADER_TEXT.most + 1)):
            raise damaged(name, f"its header has no line {last!r}")
        check_limit(name, file.tell(), MOST_HEADER_TEXT)
        lines.append(line.decode("utf-8-sig", "replace").strip())
    return lines


def binary_body(file: BinaryIO, name: str, dtype: np.dtype, count: int, is_last: bool) -> Cloud:
    """`is_last` says that nothing but padding may follow the rows."""
    check_limit(name, count, MOST_POINTS)
    start = file.tell()
    if (held := max(file.seek(0, io.SEEK_END) - start, 0) // dtype.itemsize) < count:
        raise wrong_count(name, count, held)
    file.seek(start + count * dtype.itemsize)
    # PCL fills its last page with zeros.
    if is_last and held > count and file.read(CHUNK_BYTES).strip(b"\0\r\n"):
        raise wrong_count(name, count, held, _REPAIR)
    file.seek(start)
    size = rows_per_chunk(dtype)
    sizes = (min(size, count - done) for done in range(0, count, size))
    return Cloud(dtype, (np.frombuffer(file.read(n * dtype.itemsize), dtype) for n in sizes))


def text_body(file: BinaryIO, name: str, declared: np.dtype, count: int, is_last: bool) -> Cloud:
    check_limit(name, count, MOST_POINTS)
    columns = declared.names or ()
    # Writers declare `float` and then print all the digits of a northing.
    wide = {column for field, column in meanings(columns).items() if field in (*AXES, "gps_time")}
    dtype = np.dtype([(column, "f8" if column in wide else declared[column]) for column in columns])

    def chunks() -> Iterator[np.ndarray]:
        lines, held = itertools.islice(filter(bytes.strip, file), count), 0
        while batch := list(itertools.islice(lines, _LINES_AT_ONCE)):
            try:
                yield np.loadtxt(batch, dtype, comments=None, ndmin=1)
            except ValueError:
                raise _first_bad_row(name, batch, dtype, held) from None
            held += len(batch)
        held += sum(1 for line in file if line.strip()) if is_last else 0
        if held != count:
            raise wrong_count(name, count, held, _REPAIR)

    return Cloud(dtype, chunks())


def _first_bad_row(name: str, lines: list[bytes], dtype: np.dtype, before: int) -> InputError:
    for number, line in enumerate(lines, before + 1):  # noqa: B007
        try:
            np.loadtxt([line], dtype, comments=None)
        except ValueError:
            break
    shown = line.decode(errors="replace").strip()[:60]
    return damaged(name, f"point {number:,} ({shown!r}) does not match its header's fields")
