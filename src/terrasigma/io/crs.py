"""What a tile's WKT or GeoTIFF keys declare about its coordinates."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pyproj
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError, ProjError

from terrasigma.errors import InputError
from terrasigma.io.las import Tile
from terrasigma.io.las_header import WKT, WKT_BIT, text


@dataclass(frozen=True)
class Unit:
    """`size` is in metres, or in degrees for an angle."""

    name: str
    size: float
    angular: bool = False


METRE = Unit("metre", 1.0)
DEGREE = Unit("degree", 1.0, angular=True)
FOOT = Unit("foot", 0.3048)
US_FOOT = Unit("US survey foot", 1200 / 3937)
CENTIMETRE = Unit("centimetre", 0.01)
MILLIMETRE = Unit("millimetre", 0.001)

_SPELLINGS = {
    METRE: "m metre metres meter meters",
    CENTIMETRE: "cm centimetre centimetres centimeter centimeters",
    MILLIMETRE: "mm millimetre millimetres millimeter millimeters",
    DEGREE: "deg degree degrees",
    FOOT: "ft foot feet intlft internationalfoot internationalfeet",
    US_FOOT: "usft ftus usfoot usfeet footus sft surveyfoot surveyfeet ussurveyfoot ussurveyfeet",
}

_MODEL_TYPE, _GEOGRAPHIC_CRS, _ANGULAR_UNIT = 1024, 2048, 2054
_PROJECTED_CRS, _LINEAR_UNIT, _LINEAR_UNIT_SIZE = 3072, 3076, 3077
_VERTICAL_CRS, _VERTICAL_UNIT = 4096, 4099
_PROJECTED, _GEOGRAPHIC, _GEOCENTRIC = 1, 2, 3
_KEY_DIRECTORY, _KEY_DOUBLES = 34735, 34736
_MERCATOR_METHODS = ("Mercator", "Popular Visualisation Pseudo Mercator")

Records = tuple[bytes, ...]


@dataclass(frozen=True)
class Declared:
    """None stands for whatever the file leaves unsaid."""

    horizontal: Unit | None = None
    vertical: Unit | None = None
    crs: pyproj.CRS | None = None
    geocentric: bool = False
    notes: tuple[str, ...] = ()

    @cached_property
    def name(self) -> str | None:
        return self.crs.name if self.crs else None

    @cached_property
    def is_mercator(self) -> bool:
        conversion = horizontal_part(self.crs).coordinate_operation if self.crs else None
        is_named = conversion is not None and conversion.method_name.startswith(_MERCATOR_METHODS)
        return bool(is_named and self.crs and is_placed(self.crs))


def unit_named(name: str) -> Unit | None:
    letters = re.sub(r"[\s_.-]", "", name.lower())
    return next((unit for unit, names in _SPELLINGS.items() if letters in names.split()), None)


def parse_units(text: str, option: str) -> tuple[Unit, Unit | None]:
    """Across and up. One linear unit is both, and degrees say nothing of heights."""
    match [unit_named(part) for part in text.split(",")]:
        case [Unit() as across]:
            return across, None if across.angular else across
        case [Unit() as across, Unit(angular=False) as up]:
            return across, up
    raise InputError(
        f"{option} {text!r} is not understood; give m, cm, mm, ft, us-ft or deg, "
        "or horizontal and vertical units such as m,us-ft"
    )


def declared_crs(tile: Tile) -> Declared:
    """Merge the file's statements, trusting first the kind that its header selects."""
    kinds = WKT, ("liblas", WKT[1]), (WKT[0], _KEY_DIRECTORY), (WKT[0], _KEY_DOUBLES)
    prefers_wkt = bool(tile.header.fields["global_encoding"] & WKT_BIT)
    return _merged(prefers_wkt, *(tuple(tile.payloads(kind)) for kind in kinds))


# A delivery has thousands of tiles with the same records, and PROJ takes milliseconds over each.
@lru_cache(64)
def _merged(
    prefers_wkt: bool, texts: Records, liblas: Records, directory: Records, doubles: Records
) -> Declared:
    wkt = [_from_wkt(text(data)) for data in texts]
    keys = [_from_geotiff(geotiff_keys(b"".join(directory[:1]), b"".join(doubles[:1])))]
    sources = wkt + keys if prefers_wkt else keys + wkt
    if not any(source.horizontal for source in sources):
        sources += [_from_wkt(text(data)) for data in liblas]
    usable = [source for source in sources if source.horizontal or source.geocentric]
    # Prefer a projected CRS: writers often add the geographic one that it is based on.
    usable.sort(key=lambda source: bool(source.horizontal and source.horizontal.angular))
    notes = tuple(dict.fromkeys(note for source in sources for note in source.notes))
    best = usable[0] if usable else Declared(notes=notes)
    vertical = next((source.vertical for source in (best, *sources) if source.vertical), None)
    crs = best.crs or next((s.crs for s in usable if s.horizontal == best.horizontal), None)
    return replace(best, vertical=vertical, crs=crs)


def horizontal_part(crs: pyproj.CRS) -> pyproj.CRS:
    while crs.is_bound or crs.is_compound:
        crs = crs.source_crs or crs.sub_crs_list[0]
    return crs


def is_placed(crs: pyproj.CRS) -> bool:
    """Whether it says where on the Earth x and y are. A damaged one may parse, and still not."""
    flat = horizontal_part(crs)
    try:
        return flat.is_geographic or (flat.is_projected and bool(to_degrees(flat)))
    except ProjError:
        return False


@lru_cache(8)
def to_degrees(crs: pyproj.CRS) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)


def same_across(a: pyproj.CRS, b: pyproj.CRS) -> bool:
    """Whether x and y mean the same in both, however their writers spell that."""
    x, y = horizontal_part(a).to_2d(), horizontal_part(b).to_2d()
    return x.equals(y, ignore_axis_order=True) or (x.to_epsg() or -1) == y.to_epsg()


def group_by_crs[Item](
    items: Iterable[Item], text: Callable[[Item], object], alike: Callable[[Item, Item], bool]
) -> list[list[Item]]:
    """By their `text` first: a delivery has thousands of tiles, and comparing two CRSs is slow."""
    by_text, groups = defaultdict(list), list[list[Item]]()
    for item in items:
        by_text[text(item)].append(item)
    for same in by_text.values():
        if group := next((group for group in groups if alike(group[0], same[0])), None):
            group += same
        else:
            groups.append(same)
    return groups


def _unit(name: str, size: float) -> Unit | None:
    """A linear unit, under its usual name if it has one."""
    named = unit_named(name)
    # Some writers name a foot but leave its size at 1.
    if size == 1 and named and not named.angular:
        return named
    if not 0 < size < math.inf:
        return None
    usual = (unit for unit in (METRE, FOOT, US_FOOT) if math.isclose(unit.size, size, rel_tol=5e-7))
    return next(usual, Unit(name, size))


def _angle(name: str, radians: float) -> Unit:
    degrees = math.degrees(radians)
    return DEGREE if math.isclose(degrees, 1, rel_tol=1e-6) else Unit(name, degrees, angular=True)


def _from_crs(crs: pyproj.CRS) -> Declared:
    horizontal = vertical = None
    flat = horizontal_part(crs)
    for axis in crs.axis_info:
        if axis.direction in ("up", "down"):
            vertical = _unit(axis.unit_name, axis.unit_conversion_factor)
        else:
            make = _angle if flat.is_geographic else _unit
            horizontal = make(axis.unit_name, axis.unit_conversion_factor)
    return Declared(horizontal, vertical, crs if horizontal else None, flat.is_geocentric)


def _from_wkt(wkt: str) -> Declared:
    flat, *heights = re.split(r"VERT_?CS|VERTCRS", wkt, maxsplit=1)
    # PROJ skips a vertical CRS that is nested in the projected one, as some writers do.
    named_vertical = _last_unit("".join(heights))
    try:
        declared = _from_crs(pyproj.CRS.from_user_input(wkt))
    except CRSError:
        unit = _last_unit(flat)
        if unit and unit.angular and "PROJ" in flat:
            unit = None
        outcome = f"the unit it names, {unit.name}, is used" if unit else "it is ignored"
        declared = Declared(unit, notes=(f"the CRS record is empty or unreadable; {outcome}",))
    if named_vertical and not named_vertical.angular and not declared.vertical:
        return replace(declared, vertical=named_vertical)
    return declared


def _last_unit(wkt: str) -> Unit | None:
    names = re.findall(r'UNIT\[\s*"([^"]*)"', wkt)
    if not names:
        return None
    if named := unit_named(names[-1]):
        return named
    known = get_units_map(category="linear").get(names[-1])
    return _unit(known.name, known.conv_factor) if known else None


def _from_geotiff(keys: dict[int, float]) -> Declared:
    model = keys.get(_MODEL_TYPE)
    code = keys.get(_PROJECTED_CRS)
    unit: Unit | None
    if not code and model != _PROJECTED and (model == _GEOGRAPHIC or _GEOGRAPHIC_CRS in keys):
        declared = _from_code(keys.get(_GEOGRAPHIC_CRS))
        unit = declared.horizontal or _coded_unit(keys.get(_ANGULAR_UNIT), "angular") or DEGREE
    else:
        declared = _from_code(code)
        unit = (
            _coded_unit(keys.get(_LINEAR_UNIT), "linear")
            or _unit("user-defined unit", keys.get(_LINEAR_UNIT_SIZE, 0))
            or declared.horizontal
        )
    notes = []
    if unit and declared.horizontal and declared.horizontal != unit:
        if declared.horizontal.angular:
            unit = declared.horizontal
        else:
            notes.append(
                f"the CRS is defined in {declared.horizontal.name}, "
                f"but its unit key says {unit.name}, which is used"
            )
    vertical = (
        _coded_unit(keys.get(_VERTICAL_UNIT), "linear")
        or _from_code(keys.get(_VERTICAL_CRS)).vertical
        or declared.vertical
    )
    geocentric = declared.geocentric or (model == _GEOCENTRIC and not code)
    return Declared(unit, vertical, declared.crs, geocentric, tuple(notes))


def geotiff_keys(directory: bytes, doubles: bytes) -> dict[int, float]:
    """The numeric keys that are set."""
    numbers = np.frombuffer(doubles, "<f8", len(doubles) // 8).tolist()
    entries = np.frombuffer(directory, "<u2", len(directory) // 8 * 4).reshape(-1, 4)[1:]
    keys = {}
    for key, location, _, value in entries.tolist():
        if location == 0 and value:
            keys[key] = value
        elif location == _KEY_DOUBLES and value < len(numbers):
            keys[key] = numbers[value]
    return keys


def _from_code(code: float | None) -> Declared:
    try:
        return _from_crs(pyproj.CRS.from_epsg(int(code))) if code else Declared()
    except CRSError:  # User-defined, or a datum code where a CRS code belongs.
        return Declared()


def _coded_unit(code: float | None, category: str) -> Unit | None:
    if code is None:
        return None
    make = _angle if category == "angular" else _unit
    units = get_units_map("EPSG", category).values()
    return next((make(u.name, u.conv_factor) for u in units if u.code == str(code)), None)
