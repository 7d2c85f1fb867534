"""Tables of points as text: XYZ, PTS, CSV and the like."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np

from terrasigma.errors import InputError
from terrasigma.io.decoding import encoding_of
from terrasigma.io.foreign.cloud import Cloud
from terrasigma.io.foreign.names import AXES, meanings
from terrasigma.io.foreign.text_layout import (
    NO_VALUE,
    TextLayout,
    count_in,
    find_layout,
    is_comment,
    split,
)
from terrasigma.io.las_header import Limit, check_limit, wrong_count

_LONGEST_LINE = Limit(65_536, "characters in a line", "give text with one point on each line")
_SAMPLE_LINES = 500
_CHARACTERS_AT_ONCE = 1 << 20


@contextmanager
def read(source: Path, name: str) -> Iterator[Cloud]:
    with source.open("rb") as raw:
        encoding = encoding_of(raw.read(_CHARACTERS_AT_ONCE), is_whole=False)
    with source.open(encoding=encoding, errors="replace") as file:
        batches = _batches(file, name)
        first = next(batches, [])
        table = _Table(find_layout(first[:_SAMPLE_LINES], name), name)
        batches = itertools.chain([first[table.layout.first_line :]], batches)
        yield Cloud(table.dtype, table.chunks(batches), notes=table.layout.notes)


def _batches(file: TextIO, name: str) -> Iterator[list[str]]:
    while text := file.read(_CHARACTERS_AT_ONCE):
        lines = (text + file.readline(_LONGEST_LINE.most + 1)).removesuffix("\n").split("\n")
        check_limit(name, max(map(len, lines)), _LONGEST_LINE)
        yield lines


class _Table:
    def __init__(self, layout: TextLayout, name: str) -> None:
        self.layout, self._name = layout, name
        self.dtype = np.dtype([(column, "f8") for column in layout.columns.values()])
        self._axes = [meanings(layout.columns.values())[axis] for axis in AXES]
        self._promised: int | None = None

    def chunks(self, batches: Iterator[list[str]]) -> Iterator[np.ndarray]:
        held, number = 0, self.layout.first_line + 1
        for lines in batches:
            try:
                rows = self._at_once(lines)
            except ValueError:
                found = (self._row(line, n) for n, line in enumerate(lines, number))
                rows = np.array([row for row in found if row], self.dtype)
            yield rows
            held, number = held + len(rows), number + len(lines)
        if self._promised not in (None, held):
            raise wrong_count(self._name, self._promised or 0, held, "correct its count line")

    def _at_once(self, lines: list[str]) -> np.ndarray:
        """Read lines that are all plain points, which NumPy does many times as fast."""
        layout = self.layout
        if not any(map(str.strip, lines)):
            return np.empty(0, self.dtype)
        if layout.marks.grouped:
            raise ValueError("NumPy would take a thousands point for a decimal one")
        if layout.marks.decimal == "," and layout.separator != ",":
            lines = [line.replace(",", ".") for line in lines]
        if 0 not in layout.columns and any(map(is_comment, lines)):
            raise ValueError("a comment would pass for the text in the first column")
        cells = [(str(at), "f8" if at in layout.columns else "U1") for at in range(layout.width)]
        table = np.loadtxt(
            lines,
            np.dtype(cells),
            delimiter=layout.separator,
            comments=None,
            quotechar='"',
            ndmin=1,
        )
        return table[list(map(str, layout.columns))].astype(self.dtype)

    def _row(self, line: str, number: int) -> tuple[float, ...] | None:
        layout = self.layout
        cells = split(line.rstrip("\x1a"), layout.separator)
        if not any(cells) or is_comment(line):
            return None
        # A PTS file has one before each scan. Elsewhere, a later one is a row that was cut short.
        count = count_in(cells)
        is_first = number == layout.first_line + 1
        if count is not None and (is_first or self._name.lower().endswith(".pts")):
            self._promised = (self._promised or 0) + count
            return None
        if len(cells) <= max(layout.columns) or any(cells[layout.width :]):
            raise InputError(
                f"{self._name} has {len(cells)} values on line {number:,} ({line[:60]!r}) where "
                f"other lines have {layout.width}; correct or remove the line"
            )
        return tuple(self._value(cells[at], name, number) for at, name in layout.columns.items())

    def _value(self, cell: str, column: str, number: int) -> float:
        if cell.lower() in NO_VALUE and column not in self._axes:
            return np.nan
        try:
            return self.layout.marks.parse(cell)
        except ValueError:
            raise InputError(
                f"{self._name} has {cell[:40]!r} for {column} on line {number:,}; "
                "write a plain number there, or remove the line"
            ) from None
