"""Where a camera stood and looked, and tables of that for many photos."""

import csv
import io
import math
import re
from _csv import Reader
from dataclasses import dataclass
from pathlib import Path

from terrasigma.errors import InputError
from terrasigma.io.decoding import decode_text

_MOST_BYTES = 64 << 20
_HEADINGS = {
    "image": ("image", "photo", "file", "filename", "name"),
    "x": ("x", "easting", "lon", "longitude"),
    "y": ("y", "northing", "lat", "latitude"),
    "heading": ("heading", "headingdeg", "azimuth", "bearing"),
    "z": ("z", "elevation", "altitude"),
    "sigma_m": ("sigmam",),
    "sigma_deg": ("sigmadeg",),
}
_NEEDED = ("image", "x", "y", "heading")
_OTHER_UNITS = {"heading": r"\(\s*(rad|gon)", "z": r"\(.*(ft|feet|foot)"}


@dataclass(frozen=True)
class Pose:
    x: float
    y: float
    """Easting and northing, or longitude and latitude."""
    heading: float
    """Of the optical axis, in degrees clockwise from true north."""
    z: float | None = None
    """Of the camera, in metres."""
    sigma_m: float | None = None
    sigma_deg: float | None = None
    """The standard errors of the position, each way, and of the heading."""

    def __post_init__(self) -> None:
        sigmas = self.sigma_m or 0, self.sigma_deg or 0
        if not all(map(math.isfinite, (self.x, self.y, self.heading, self.z or 0, *sigmas))):
            raise InputError("a pose needs finite numbers")
        if min(sigmas) < 0 or abs(self.heading) > 360:
            raise InputError("a pose needs a heading within 360°, and errors of 0 or more")


def read_poses(path: Path) -> dict[str, Pose]:
    """By each photo's name, as the table gives it."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is over 64 MB, which is too large for a table of poses")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"poses {path} cannot be read ({error.strerror})") from error
    text = decode_text(data)
    for delimiter in ",;\t|":
        rows = csv.reader(
            io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True
        )
        try:
            for row in rows:
                if columns := _columns(row):
                    return _poses(rows, columns, len(row), delimiter)
        except (csv.Error, ValueError, InputError) as error:
            raise InputError(f"{path}, line {rows.line_num}: {error}") from error
    raise InputError(f"{path} has no header row with the columns {', '.join(_NEEDED)}")


def _columns(row: list[str]) -> dict[str, int]:
    names = [re.sub(r"\(.*\)|[\W_]", "", cell.lower()) for cell in row]
    found = {
        field: k
        for field, known in _HEADINGS.items()
        for k, name in enumerate(names)
        if name in known
    }
    for field, k in found.items():
        if sum(name in _HEADINGS[field] for name in names) > 1:
            raise ValueError(f"more than one column could be {field}, such as {row[k]!r}; keep one")
        if field in _OTHER_UNITS and re.search(_OTHER_UNITS[field], row[k].lower()):
            raise ValueError(f"{row[k]!r} is in another unit; give poses in degrees and metres")
    return found if found.keys() >= set(_NEEDED) else {}


def _poses(rows: Reader, columns: dict[str, int], width: int, delimiter: str) -> dict[str, Pose]:
    poses: dict[str, Pose] = {}
    for row in rows:
        cells = {
            field: row[k].strip() for field, k in columns.items() if k < len(row) and row[k].strip()
        }
        if not cells or row[0].startswith("#"):
            continue
        if "".join(row[width:]).strip():
            raise ValueError("it has more cells than the header; write decimals with a point")
        if missing := [field for field in _NEEDED if field not in cells]:
            raise ValueError(f"{missing[0]} is empty")
        if (name := cells.pop("image")) in poses:
            raise ValueError(f"{name} has a pose already")
        poses[name] = Pose(
            **{field: _number(cell, field, delimiter) for field, cell in cells.items()}
        )
    return poses


def _number(cell: str, field: str, delimiter: str) -> float:
    try:
        return float((cell.replace(",", ".") if delimiter == ";" else cell).replace("−", "-"))
    except ValueError:
        raise ValueError(
            f"{field} is {cell[:40]!r}; write it as a plain number, such as 1234.5"
        ) from None
