"""What is said of a delivery as a whole, by `classify` and by `audit`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

Bounds = tuple[float, float, float, float]
"""The lowest x and y, then the highest, in the files' coordinates."""

UNREADABLE, MISSING, UNLISTED = "unreadable", "missing", "unlisted"
HEADER, DUPLICATES, CLASSES, CRS, OVERLAP = "header", "duplicates", "classes", "crs", "overlap"
TITLES = {
    UNREADABLE: "Unreadable",
    MISSING: "Missing",
    UNLISTED: "Not in the index",
    CRS: "Coordinate system",
    OVERLAP: "Overlapping tiles",
    HEADER: "Headers",
    DUPLICATES: "Duplicate points",
    CLASSES: "Forbidden classes",
}
"""The gravest kind first."""


@dataclass(frozen=True)
class Problem:
    """A defect of the files, as against a doubt about their labels."""

    kind: str
    """`UNREADABLE`: the tile was left out. `MISSING`: the index lists it, and it was not delivered.
    `UNLISTED`: the reverse. `OVERLAP`: it covers the same ground as another."""
    tile: str
    """The file's name."""
    message: str
    """One line that stands alone, so it names the tile."""
    bounds: Bounds | None = None
    """Of a tile that has no other place on the map, if they are known."""
    defect: str = ""
    """A few words, the same for every tile that has it, where a kind has several defects."""
    points: int = 0
    """How many points have it, if they can be counted."""


def by_kind(problems: Iterable[Problem]) -> dict[str, list[Problem]]:
    """The gravest kind first, and in each the problem with the most points."""
    groups: dict[str, list[Problem]] = {kind: [] for kind in TITLES}
    for problem in sorted(problems, key=lambda problem: (-problem.points, problem.tile)):
        groups[problem.kind].append(problem)
    return {kind: group for kind, group in groups.items() if group}


def by_defect(problems: Iterable[Problem]) -> dict[str, list[Problem]]:
    """The commonest defect first."""
    groups = defaultdict(list)
    for problem in problems:
        groups[problem.defect].append(problem)
    return dict(sorted(groups.items(), key=lambda item: (-len(item[1]), item[0])))


def n_tiles(problems: Iterable[Problem]) -> int:
    return len({problem.tile for problem in problems})


def problem_lines(problems: Iterable[Problem]) -> list[str]:
    """For the terminal: each kind's worst case, and then a line that counts the rest."""
    lines = []
    for kind, group in by_kind(problems).items():
        worst, *rest = group
        lines.append(f"{TITLES[kind]}: {worst.message}")
        if len(rest) == 1:
            lines.append(f"  {rest[0].message}")
        elif rest:
            counts = [f"{len(own):,} with {name}" for name, own in by_defect(rest).items() if name]
            detail = ": " + ", ".join(counts[:3] + ["..."] * (len(counts) > 3)) if counts else ""
            lines.append(f"  and {len(rest):,} more{detail}")
    return lines
