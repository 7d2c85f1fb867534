"""What is said of a delivery as a whole, by `classify` and by `audit`."""

from dataclasses import dataclass

Bounds = tuple[float, float, float, float]
"""The lowest x and y, then the highest, in the files' coordinates."""

UNREADABLE, MISSING, UNLISTED = "unreadable", "missing", "unlisted"
HEADER, DUPLICATES, CLASSES, CRS, OVERLAP = "header", "duplicates", "classes", "crs", "overlap"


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
