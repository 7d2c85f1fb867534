"""Checkpoint files, as surveyors save them."""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from statistics import mode

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.checkpoint_columns import (
    ANY_FOOT,
    Columns,
    cover_answered,
    cover_headed,
    cover_in,
    find_axes,
    named_columns,
    rivals,
    unit_in,
    units_in_titles,
)
from terrasigma.io.crs import US_FOOT, Unit
from terrasigma.io.foreign.names import AXES
from terrasigma.io.foreign.numerals import NUMERAL, Marks, find_marks
from terrasigma.io.foreign.text_layout import (
    NO_VALUE,
    SEPARATORS,
    find_separator,
    header_names,
    is_comment,
    is_numeric,
    n_numerals,
    split,
)
from terrasigma.io.las import input_errors
from terrasigma.io.las_header import Limit, check_limit
from terrasigma.io.locations import Location
from terrasigma.io.text_files import read_text

_LARGEST_FILE = Limit(16_000_000, "bytes", "give a table of checkpoints, not a point cloud")
_LONGEST_LINE = Limit(65_536, "characters in a line", "give text with one checkpoint on each line")
_MOST_TITLE_LINES = 100
_SUMMARY = re.compile(
    r"(grand |sub)?total|summe?|mean|average|avg|median|min(imum)?|max(imum)?|count|rmse?.{0,3}"
    r"|st(d|andard)?.{0,2}dev(iation)?|std|mittel(wert)?|moyenne",
    re.I,
)
_QUOTED_CELL = re.compile(r'(?<![^,;\t\n])"[^"]*"(?![^,;\t\n])')
_TWO_WORDS = re.compile(r"\b(point|pt|ortho\w*) (id|name|no|number|height)\b", re.I)
# Not "#12", which may be a name.
_STRUCK_OUT = re.compile(r"\s*(//|[#%]+\s)")
_NO_DATA = (-999, -9999, -99999, -32768)
_NAME_THEM = "name the columns Easting, Northing and Elevation in a header row"

Rows = dict[int, list[str]]
"""By line number."""


@dataclass(frozen=True, eq=False)
class CheckpointFile:
    """The numbers as they are written."""

    path: Location
    names: list[str]
    xyz: NDArray[np.float64]
    """z is NaN where there is none."""
    measured: NDArray[np.float64]
    """The x and y at which each was found in the cloud, or NaN."""
    covers: list[str | None]
    """NVA, VVA or None."""
    has_header: bool
    units: tuple[Unit | None, Unit | None]
    """Across and up, as far as the header gives them."""
    notes: tuple[str, ...]


def read_checkpoints(path: Location) -> CheckpointFile:
    lines = _lines(path)
    separator = find_separator([line for line in lines if not is_comment(line)])
    start, header = _find_header(lines, separator, path)
    rows = {
        number: cells
        for number, line in enumerate(lines[start:], start + 1)
        if any(cells := split(line, separator)) and not (is_comment(line) and n_numerals(cells) < 3)
    }
    if not any(n_numerals(row) >= 2 for row in rows.values()):
        raise InputError(f"{path} has no checkpoints; give rows of easting, northing and elevation")
    if header:
        columns = named_columns(header)
        if not re.search(r"\d", " ".join(below := rows[min(rows)])) and any(map(unit_in, below)):
            header = [f"{name} ({_cell(below, at)})" for at, name in enumerate(header)]
            del rows[min(rows)]
    else:
        columns, rows = _unnamed_columns(rows, lines, separator, path)
    rows, notes = _checkpoint_rows(rows, lines, columns, len(header) if separator else 0, path)

    places = [*columns.axes, *_measured_places(columns, header, path, notes)]
    cells = [_cell(row, at) for row in rows.values() for at in places]
    marks = find_marks([*filter(NUMERAL.fullmatch, cells)], separator, str(path))
    values = np.full((len(rows), 5), np.nan)
    for own, (number, row) in zip(values, rows.items(), strict=True):
        for k, at in enumerate(places):
            own[k] = _number(_cell(row, at), k, marks, f"line {number:,} of {path}")

    values[:, 2:][np.isin(values[:, 2:], _NO_DATA)] = np.nan
    # A spreadsheet gives 0 for an empty cell. On a local grid it may be a true position.
    values[(values[:, 3:] == 0).all(axis=1) & (np.hypot(*values.T[:2]) > 10), 3:] = np.nan

    names = [_cell(row, columns.name) or f"line {number}" for number, row in rows.items()]
    headed = _headed_covers(lines, rows, separator, columns, path)
    covers = [_cover(row, columns, header) or headed[number] for number, row in rows.items()]
    notes += _repeats(names, values[:, :3])
    across, up = _units([header[at] for at in places], path) if header else (None, None)
    titled = units_in_titles(lines[: min(rows) - 1])
    units = _settled(across, titled[0]), _settled(up, titled[1])
    xyz, measured = values[:, :3], values[:, 3:]
    return CheckpointFile(path, names, xyz, measured, covers, bool(header), units, tuple(notes))


def _lines(path: Location) -> list[str]:
    with input_errors(path):
        text = read_text(path, str(path), _LARGEST_FILE)
    # A row stays whole though a cell has line breaks, and later rows keep their line numbers.
    text = _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", "\0"), text)
    rows = ([row.replace("\0", " "), *[""] * row.count("\0")] for row in text.split("\n"))
    lines = [line for row in rows for line in row]
    check_limit(str(path), max(map(len, lines)), _LONGEST_LINE)
    return lines


def _find_header(lines: list[str], separator: str | None, path: Location) -> tuple[int, list[str]]:
    """Its line number and names. Of the lines above the first checkpoint, the last that fits."""
    found: tuple[int, list[str]] = 0, []
    for number, line in enumerate(lines[:_MOST_TITLE_LINES], 1):
        if n_numerals(split(line, separator)) >= 2:
            if found[0]:
                break
            continue
        for candidate in (separator, *SEPARATORS):
            names = header_names(line if candidate else _TWO_WORDS.sub(r"\1_\2", line), candidate)
            if len(find_axes(names)) > max(1, len(find_axes(found[1])) - 1):
                found = number, names
                break
    if lacking := [axis for axis in AXES if found[0] and axis not in find_axes(found[1])]:
        raise InputError(
            f"{path} has no column {lacking[0]} among {', '.join(found[1])[:80]!r}; {_NAME_THEM}"
        )
    if pair := rivals(found[1]):
        raise InputError(
            f"{path} has both {pair[0][:40]!r} and {pair[1][:40]!r}; rename the one that was not "
            "surveyed, as measured_x, measured_y or measured_z if it comes from the lidar"
        )
    return found


def _unnamed_columns(
    rows: Rows, lines: list[str], separator: str | None, path: Location
) -> tuple[Columns, Rows]:
    """Three coordinates, perhaps after a name and before a description, as in PNEZD."""
    full = {number: row for number, row in rows.items() if n_numerals(row) >= 3}
    if not full:
        raise InputError(f"{path} has fewer than three columns of numbers; {_NAME_THEM}")
    width = mode(map(len, full.values()))
    table = [[_cell(row, at) for row in full.values()] for at in range(width)]
    places = [at for at, cells in enumerate(table) if any(cells) and is_numeric(cells)]
    if len(places) > 3 and all(
        cell.isdecimal() or not n_numerals([cell]) for cell in table[places[0]]
    ):
        del places[0]
    above = [line for line in lines[: min(full) - 1] if line.strip()]
    names = header_names(above[-1], separator) if above else []
    if len(places) < 3 or (len(names) == width and all(names[at] for at in places)):
        among = f" among {', '.join(names)[:80]!r}" * bool(names)
        raise InputError(
            f"{path} has no columns that are known for x, y and z{among}; {_NAME_THEM}"
        )
    name = next((at for at in range(places[0]) if any(table[at])), None)
    covers = tuple(at for at in range(width) if at not in (name, *places))
    below = {number: row for number, row in rows.items() if number >= min(full)}
    return Columns(tuple(places[:3]), {}, name, covers), below


def _checkpoint_rows(
    rows: Rows, lines: list[str], columns: Columns, width: int, path: Location
) -> tuple[Rows, list[str]]:
    """Without comments, summaries, and subheadings, which have no number for either x or y."""
    kept = {
        number: row
        for number, row in rows.items()
        if (n_numerals([_cell(row, at) for at in columns.axes[:2]]) or n_numerals(row) >= 3)
        and not _SUMMARY.fullmatch(_cell(row, columns.name).rstrip(":."))
    }
    kept = {n: row for n, row in kept.items() if not _STRUCK_OUT.match(lines[n - 1])} or kept
    for number, row in kept.items():
        # Further text is a description with separators in it. Further numbers shift the columns.
        if width and n_numerals(row[width:]):
            raise InputError(
                f"{path} has {len(row)} values on line {number:,} but names {width} columns; give "
                "each column a name, and use no separator inside numbers"
            )
    if not kept:
        raise InputError(f"{path} has no numbers under its x and y; check its header row")
    passed = ", ".join(f"{number:,}" for number in sorted(rows.keys() - kept.keys())[:10])
    note = f"lines of {path.name} that are no checkpoints are passed over: {passed}"
    notes = [note] * bool(passed)
    if 0 < len(marked := [number for number in kept if is_comment(lines[number - 1])]) < len(kept):
        notes.append(
            f"line {marked[0]:,} of {path.name} starts like a comment, but counts as a checkpoint; "
            "to leave such a line out, put a space after its mark"
        )
    return kept, notes


def _headed_covers(
    lines: list[str], rows: Rows, separator: str | None, columns: Columns, path: Location
) -> dict[int, str | None]:
    """What the headings above each row say of its cover. A repeated header must be the same."""
    covers, cover, is_new = dict[int, str | None](), None, True
    for number, line in enumerate(lines[: max(rows)], 1):
        if number in rows:
            covers[number], is_new = cover, True
        elif not any(cells := split(line, separator)):
            continue
        elif len(axes := find_axes(header_names(line, separator))) == len(AXES):
            if covers and tuple(axes[axis] for axis in AXES) != columns.axes:
                raise InputError(
                    f"line {number:,} of {path} starts a table with its columns in another order; "
                    "give all the checkpoints under one header"
                )
        elif not n_numerals(cells[1:]):
            cover, is_new = cover_headed(line) or (None if is_new else cover), False
    return covers


def _measured_places(
    columns: Columns, header: list[str], path: Location, notes: list[str]
) -> list[int]:
    places = [columns.measured[axis] for axis in AXES[:2] if axis in columns.measured]
    if len(places) == 1:
        raise InputError(
            f"{path} has {header[places[0]]!r} but not the other axis; name the two columns "
            "measured_x and measured_y"
        )
    if "z" in columns.measured:
        notes.append(f"{header[columns.measured['z']]!r} is not used: heights come from the ground")
    return places


def _cell(row: list[str], at: int | None) -> str:
    return unicodedata.normalize("NFKC", row[at]) if at is not None and at < len(row) else ""


def _number(cell: str, column: int, marks: Marks, where: str) -> float:
    if column >= 2 and cell.lower() in (*NO_VALUE, "nan"):
        return math.nan
    try:
        value = marks.parse(cell)
    except ValueError:
        value = math.nan
    if not abs(value) < 1e12:
        name = (*AXES, "measured x", "measured y")[column]
        raise InputError(
            f"{where} has {cell[:40]!r} for {name}; write a plain number there, or remove the line"
        )
    return value


def _cover(row: list[str], columns: Columns, header: list[str]) -> str | None:
    """NVA or VVA in so many words, anywhere, outweighs a description."""
    plain = [cover_in(_cell(row, at), is_name=True) for at in (*columns.covers, columns.name)]
    answered = (cover_answered(_cell(header, at), _cell(row, at)) for at in columns.covers)
    described = (cover_in(_cell(row, at)) for at in columns.covers)
    return next(filter(None, [*plain, *answered, *described]), None)


def _units(headings: list[str], path: Location) -> tuple[Unit | None, Unit | None]:
    across = {unit for heading in headings[:2] + headings[3:] if (unit := unit_in(heading))}
    if len(across) > 1:
        raise InputError(
            f"{path} mixes {' and '.join(sorted(unit.name for unit in across))} in its x and y; "
            "give them one unit"
        )
    return next(iter(across), None), unit_in(headings[2])


def _settled(heading: Unit | None, title: Unit | None) -> Unit | None:
    """A title says what a heading does not, and which foot."""
    return title if not heading or (heading == ANY_FOOT and title == US_FOOT) else heading


def _repeats(names: list[str], xyz: NDArray[np.float64]) -> list[str]:
    [(name, count)] = Counter(names).most_common(1)
    notes = [f"{count} checkpoints are called {name[:40]!r}"] * (count > 1)
    if n_repeats := len(xyz) - len(np.unique(xyz, axis=0)):
        notes.append(f"{n_repeats:,} of the checkpoints repeat another exactly, and count again")
    return notes
