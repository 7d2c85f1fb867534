"""CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

Row = Sequence[str | int | float]
WriteRows = Callable[[Iterable[Row]], None]

_FORMULA_STARTS = ("=", "+", "-", "@")


@contextmanager
def csv_table(path: Path, columns: Sequence[str]) -> Iterator[WriteRows]:
    """Yield a function that appends rows. Text that might be run as a formula gains a quote."""
    # Without the byte-order mark, Excel does not read UTF-8.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_inert(columns))
        yield lambda rows: writer.writerows(map(_inert, rows))


def _inert(row: Row) -> Row:
    return [
        f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell
        for cell in row
    ]
