"""The ways in which an index's column may name the delivered files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import unquote, urlsplit

_SUFFIX = re.compile(r"(?i)(\.(copc|la[szx]|zlas|e57|ply|pcd|xyz|pts|txt|csv|tiff?|zip|gz))+$")
# A minus is a sign only where it cannot be a hyphen.
_WORD = re.compile(r"(?:(?<![^\W_])-)?\d+|[^\W\d_]+")
_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
_HEADING = re.compile(r"(?i)(?<![a-z])(tile|file|name|id|location|path|url)|(name|id)$")
_TOTAL = re.compile(r"(?i)((grand|sub) ?)?(totals?|sum)\b")
_N_TRIED, _N_TRIMS = 300, 3

Words = tuple[str, ...]
Trim = tuple[int, int]
"""How many words to drop from the start of a name, and from its end."""


def file_name(cell: str) -> str:
    """Without the folders of a path or URL."""
    if "://" in cell:
        cell = unquote(urlsplit(cell.replace("[", "%5B").replace("]", "%5D")).path)
    return re.split(r"[/\\]", cell.strip("'\" ").rstrip("/"))[-1]


class Names:
    def __init__(self, cells: Sequence[str]) -> None:
        self.names = list(map(file_name, cells))
        self.stems = [
            _SUFFIX.sub("", unicodedata.normalize("NFKC", name)).casefold() for name in self.names
        ]

    @cached_property
    def words(self) -> list[Words]:
        """Runs of letters, and numbers without their leading zeros."""
        return [tuple(_WORD.findall(_ZEROS.sub("", stem))) for stem in self.stems]

    def trimmed(self, trim: Trim) -> list[Words]:
        return [words[trim[0] : max(len(words) - trim[1], 0)] for words in self.words]


@dataclass(frozen=True)
class Reading:
    """One way to pair files with rows, each given by its number."""

    pairs: dict[int, int]
    """A row for each file that has one."""
    absent: list[int]
    """The rows that name no file, without repeats."""
    evidence: int
    """The characters that agree, so that whole names outweigh a column that merely counts."""
    is_whole: bool


def readings(files: Names, column: Names) -> Iterator[Reading]:
    """By whole names, and by those left when one side loses a prefix or an ending."""
    if whole := _reading(files.stems, column.stems, is_whole=True):
        yield whole
        if len(whole.pairs) == len(files.stems):
            return
    filled = list(filter(None, column.stems))
    # A project's name is part of every file's, and tells none apart.
    if 2 * len(set(filled)) <= len(filled):
        return
    trims = [(trim, (0, 0)) for trim in _likely_trims(files.words, column.words)]
    trims += [((0, 0), trim) for trim in _likely_trims(column.words, files.words) if any(trim)]
    numbered = 2 * sum(map(_has_digit, filled)) > len(filled)
    for of_files, of_column in trims:
        # A heading such as "tile" may be the files' prefix too.
        keys = [
            k if not numbered or _has_digit("".join(k)) else () for k in files.trimmed(of_files)
        ]
        part = _reading(keys, column.trimmed(of_column), is_whole=False)
        if part and 2 * len(set(part.pairs.values())) > len(part.pairs):
            yield part


def absent_tiles(names: Sequence[str], reading: Reading) -> list[int]:
    """The absent rows of a text column, without its titles, heading and totals."""
    first_match = min(reading.pairs.values())
    body = [name for name in names[first_match:] if name and not _TOTAL.match(name)]
    numbered, suffixed = all(map(_has_digit, body)), all(map(_SUFFIX.search, body))
    spaced = any(" " in name for name in body)

    def is_heading(name: str) -> bool:
        if _SUFFIX.search(name):
            return False
        if suffixed or (" " in name and not spaced):
            return True
        return not _has_digit(name) and (numbered or bool(_HEADING.search(name)))

    last = max((k for k in range(first_match) if names[k] and is_heading(names[k])), default=-1)
    rows = [row for row in reading.absent if row > last]
    return [row for row in rows if _SUFFIX.search(names[row]) or not _TOTAL.match(names[row])]


def _has_digit(name: str) -> bool:
    return any(map(str.isdigit, name))


def _likely_trims(longer: Sequence[Words], shorter: Sequence[Words]) -> list[Trim]:
    known = set(shorter)
    lengths = sorted({len(words) for words in known} - {0})
    votes = Counter(
        (start, len(words) - start - length)
        for words in longer[:: len(longer) // _N_TRIED + 1]
        for length in lengths
        for start in range(len(words) - length + 1)
        if words[start : start + length] in known
    )
    return [trim for trim, _ in votes.most_common(_N_TRIMS)]


def _reading(
    files: Sequence[str] | Sequence[Words], rows: Sequence[str] | Sequence[Words], is_whole: bool
) -> Reading | None:
    row_of: dict[Hashable, int] = {}
    for row, key in enumerate(rows):
        if key:
            row_of.setdefault(key, row)
    pairs = {file: row_of[key] for file, key in enumerate(files) if key in row_of}
    found = set(pairs.values())
    if not found:
        return None
    evidence = sum(len("".join(rows[row])) + is_whole for row in found)
    return Reading(pairs, [row for row in row_of.values() if row not in found], evidence, is_whole)
