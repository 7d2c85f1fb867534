"""How a table of points is laid out, judged from its first lines."""

import csv
import re
from dataclasses import dataclass
from statistics import median_high, mode

from terrasigma.errors import InputError
from terrasigma.io.foreign.names import AXES, distinct, meanings
from terrasigma.io.foreign.numerals import NUMERAL, Marks, find_marks
from terrasigma.io.las_header import MOST_FIELDS, check_limit
from terrasigma.io.new_cloud import COLOURS

# A spreadsheet's errors, such as #N/A, start a row and not a comment.
_COMMENT = re.compile(r"\s*(//|%|#(?!N/A|[A-Z/0]+[!?]|##+[,;\t]))")
NO_VALUE = ("", "na", "n/a", "#n/a", "null", "none", "-")
SEPARATORS = (";", "\t", ",", "|", None)
_PTS_COLUMNS = {4: ("intensity",), 6: COLOURS, 7: ("intensity", *COLOURS)}
_NAME_THEM = "name the columns x, y and z in a header row"


@dataclass(frozen=True)
class TextLayout:
    separator: str | None
    """None stands for any run of white space."""
    marks: Marks
    first_line: int
    width: int
    columns: dict[int, str]
    """The name of each numeric column, by its place."""
    notes: list[str]


def split(line: str, separator: str | None) -> list[str]:
    if '"' in line:
        cells = next(
            csv.reader([line.strip(" \n")], delimiter=separator or " ", skipinitialspace=True)
        )
    else:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def count_in(cells: list[str]) -> int | None:
    """The number on a line that only says how many points follow."""
    is_count = cells and cells[0].isdecimal() and len(cells[0]) < 20 and not any(cells[1:])
    return int(cells[0]) if is_count else None


def find_separator(lines: list[str]) -> str | None:
    return max(SEPARATORS, key=lambda separator: _merit(lines, separator))


def find_layout(lines: list[str], name: str) -> TextLayout:
    lines = ["" if "\0" in line else line for line in lines]
    if lines and lines[0].lower().split()[:1] == ["ncols"]:
        raise InputError(f"{name} is a raster; convert it to points, with gdal_translate -of XYZ")
    separator = find_separator(lines)
    rows = _rows(lines, separator)
    header_at, header = _find_header(lines, separator, rows)
    rows = {at: row for at, row in rows.items() if at > header_at}
    if not rows and not header:
        raise InputError(f"{name} has no rows of x, y and z; give text with one point on each line")
    width = mode(map(len, rows.values())) if rows else len(header)
    check_limit(name, width, MOST_FIELDS)
    while rows and _is_title(rows[min(rows)], width, rows[max(rows)]):
        del rows[min(rows)]
    sample = [row for row in rows.values() if len(row) == width]
    table = [[row[at] for row in sample] for at in range(width)]
    notes: list[str] = []
    if header:
        columns = _named_columns(header, table, name, notes)
    else:
        above = [line for line in lines[: min(rows)] if line.strip()]
        columns = _unnamed_columns(
            table, header_names(above[-1], separator) if above else [], name, notes
        )
    numerals = [cell for at in columns for cell in table[at] if NUMERAL.fullmatch(cell)]
    marks = find_marks(numerals, separator, name)
    first_line = header_at + 1 if header else min(rows)
    if header and first_line + 1 in rows and not re.search(r"\d", lines[first_line]):
        first_line += 1  # A row of units.
    while first_line and count_in(split(lines[first_line - 1], separator)) is not None:
        first_line -= 1
    return TextLayout(separator, marks, first_line, width, columns, notes)


def n_numerals(cells: list[str]) -> int:
    return sum(1 for cell in cells if NUMERAL.fullmatch(cell))


def _rows(lines: list[str], separator: str | None) -> dict[int, list[str]]:
    """The lines that look like points, by their place."""
    cells = {at: split(line, separator) for at, line in enumerate(lines) if not is_comment(line)}
    return {at: row for at, row in cells.items() if n_numerals(row) >= 2}


def _is_title(row: list[str], width: int, point: list[str]) -> bool:
    """Whether a line has the wrong length, and starts with a word where points have a number."""
    return len(row) != width and row[0][:1].isalpha() and bool(n_numerals(point[:1]))


def _merit(lines: list[str], separator: str | None) -> tuple[int, ...]:
    """The numbers that a separator finds in a typical line, then fewest broken, then even rows."""
    last = [line for line in lines if re.search(r"\d", line)][-25:]
    if not last:
        return (max((len(meanings(split(line, separator))) for line in lines), default=0),)
    rows = [[cell for cell in split(line, separator) if re.search(r"\d", cell)] for line in last]
    # Cut at its commas, "1,5 200,5" would seem to hold 5 200.
    whole = [
        n_numerals([cell for cell in row if separator != "," or " " not in cell]) for row in rows
    ]
    broken = [len(row) - count for row, count in zip(rows, whole, strict=True)]
    widths = {len(split(line, separator)) for line in last[-5:]}
    return median_high(whole), -median_high(broken), len(widths) == 1


def header_names(line: str, separator: str | None) -> list[str]:
    line = line.strip(" \n").lstrip("#/%")
    # Between spaces, a unit belongs to the name before it.
    return split(line if separator else re.sub(r"\s+(?=[(\[])", "", line), separator)


def _find_header(
    lines: list[str], separator: str | None, rows: dict[int, list[str]]
) -> tuple[int, list[str]]:
    """The last line that names the axes. Titles above it may hold numbers too."""
    for at in reversed(range(len(lines))):
        if at not in rows and sum(row < at for row in rows) <= min(len(rows) // 2, 10):
            for candidate in (separator, *SEPARATORS):
                if set(AXES) <= set(meanings(names := header_names(lines[at], candidate))):
                    return at, names
    return -1, []


def is_numeric(cells: list[str]) -> bool:
    return 2 * n_numerals(cells) >= sum(cell.lower() not in NO_VALUE for cell in cells)


def _named_columns(
    header: list[str], table: list[list[str]], name: str, notes: list[str]
) -> dict[int, str]:
    if any(header[len(table) :]) or any(map(any, table[len(header) :])):
        raise InputError(
            f"{name} names {len(header)} columns but its rows have {len(table)}; give each column "
            "one name, and use no separator inside names or numbers"
        )
    names = distinct(word or f"column_{at + 1}" for at, word in enumerate(header[: len(table)]))
    axes = [meanings(names)[axis] for axis in AXES]
    used = {at: word for at, word in enumerate(names) if header[at] or any(table[at])}
    columns = {at: word for at, word in used.items() if word in axes or is_numeric(table[at])}
    _note_text([word for at, word in used.items() if at not in columns], notes)
    return columns


def _unnamed_columns(
    table: list[list[str]], above: list[str], name: str, notes: list[str]
) -> dict[int, str]:
    used = [at for at, cells in enumerate(table) if any(cells)]
    places = [at for at in used if is_numeric(table[at])]
    if len(places) < len(AXES):
        raise InputError(f"{name} has only {len(places)} columns of numbers; give x, y and z")
    if len(above) == len(table) and all(above[at] for at in used) and not n_numerals(above):
        known = meanings(above)
        if len(places) > len(AXES) or (known and set(known) - {"z"}):
            lacking = next(axis for axis in AXES if axis not in known)
            raise InputError(
                f"{name} has no column {lacking} among {', '.join(above)[:80]!r}; {_NAME_THEM}"
            )
        notes.append(f"the columns under {' '.join(above)[:60]!r} are taken as x, y and z")
    if len(places) > len(AXES) and _counts_rows(table[places[0]], table[places[1]]):
        raise InputError(f"{name} seems to start each row with a point number; {_NAME_THEM}")
    _note_text([f"column_{at + 1}" for at in used if at not in places], notes)
    others = _PTS_COLUMNS.get(len(places), ()) if name.lower().endswith(".pts") else ()
    if not others and (others := tuple(f"column_{at + 1}" for at in places[len(AXES) :])):
        notes.append(
            f"with no header row, the numbers after x, y and z are kept as {', '.join(others)}"
        )
    return dict(zip(places, (*AXES, *others), strict=True))


def _counts_rows(first: list[str], second: list[str]) -> bool:
    """Whether `first` goes up by one throughout. A grid's x does too, but then y stays."""
    if len(first) < 3 or second[0] == second[1] or count_in(first[:1]) is None:
        return False
    return first == [str(int(first[0]) + n) for n in range(len(first))]


def _note_text(columns: list[str], notes: list[str]) -> None:
    if columns:
        notes.append(f"columns of text are left out: {', '.join(map(repr, columns))}")
