"""What the columns of other formats are called, and what that means in LAS."""

import re
from collections.abc import Iterable

AXES = ("x", "y", "z")
# Where a file has two spellings of one field, the earlier here is taken.
_SPELLINGS = {
    "x": "x easting east e longitude lon long lng xcoord xcoordinate coordx pointx posx rechtswert",
    "y": "y northing north n latitude lat ycoord ycoordinate coordy pointy posy hochwert",
    "z": "z elevation elev height altitude alt h zcoord zcoordinate coordz pointz posz höhe hoehe",
    "intensity": "intensity i",
    "classification": "classification class label",
    "return_number": "returnnumber returnnum",
    "number_of_returns": "numberofreturns numreturns returncount",
    "gps_time": "gpstime time timestamp",
    "red": "red r diffusered colorred",
    "green": "green g diffusegreen colorgreen",
    "blue": "blue b diffuseblue colorblue",
    "scan_angle": "scanangle scananglerank",
    "user_data": "userdata",
    "point_source_id": "pointsourceid",
    "synthetic": "synthetic syntheticflag",
    "key_point": "keypoint keypointflag",
    "withheld": "withheld withheldflag",
    "overlap": "overlap overlapflag",
    "scanner_channel": "scannerchannel scanchannel",
    "scan_direction_flag": "scandirectionflag",
    "edge_of_flight_line": "edgeofflightline",
}
# An extra field called one of these would clash with a standard one, here or in laspy or PDAL.
_RESERVED = {
    *(field.replace("_", "") for field in _SPELLINGS),
    *("xyz", "returns", "flags", "bitfields", "classificationflags", "scananglerank"),
    "scanchannel",
}
_OTHER_UNITS = {
    "us-ft": r"(?i)(?<![a-z])(u?s|i)?(ft|feet|foot)(us)?(?![a-z])",
    "cm": r"(?i)(?<![a-z])(cm|centimet(er|re)s?)(?![a-z])",
    "mm": r"(?i)(?<![a-z])(mm|millimet(er|re)s?)(?![a-z])",
}
_LONGEST_NAME = 32


def meanings(columns: Iterable[str]) -> dict[str, str]:
    """The column that holds each standard field, for those that are there."""
    spelt = {_letters(column): column for column in reversed(list(columns))}
    return {
        field: found[0]
        for field, spellings in _SPELLINGS.items()
        if (found := [spelt[word] for word in spellings.split() if word in spelt])
    }


def other_unit(column: str) -> str | None:
    """The unit in its heading, as `--units` takes it, unless that is metres or degrees."""
    units = (unit for unit, pattern in _OTHER_UNITS.items() if re.search(pattern, column))
    return next(units, None)


def extra_names(columns: Iterable[str]) -> dict[str, str]:
    """A name for each column that LAS can store and that other readers take for no other."""
    columns = list(columns)
    names = []
    for column in columns:
        name = re.sub(r"\W+", "_", re.sub(r"(?i)^scalar_", "", column)).strip("_")
        if name.replace("_", "").casefold() in _RESERVED or not name[:1].isalpha():
            name = f"original_{name}"
        names.append(name)
    return dict(zip(columns, distinct(names, _LONGEST_NAME), strict=True))


def distinct(names: Iterable[str], longest: int | None = None) -> list[str]:
    """Cut names to `longest` bytes, and number those that repeat in any letter case."""
    taken: dict[str, str] = {}
    for name in names:
        ending, number = "", 1
        while True:
            cut = name.encode()[: longest and longest - len(ending)].decode(errors="ignore")
            if (cut + ending).casefold() not in taken:
                break
            number += 1
            ending = f"_{number}"
        taken[(cut + ending).casefold()] = cut + ending
    return list(taken.values())


def _letters(column: str) -> str:
    """Without CloudCompare's prefix, a unit, punctuation or capitals."""
    return re.sub(r"^scalar_|[(\[].*|[ _]([cm]?m|ft|deg)$|[\W_]", "", column.strip().lower())
