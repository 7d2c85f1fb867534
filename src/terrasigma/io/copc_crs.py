"""A CRS as the WKT that LAS 1.4 wants, also where a tile gives it as GeoTIFF keys."""

from typing import Any

import pyproj
from pyproj.crs import CompoundCRS
from pyproj.exceptions import CRSError

from terrasigma.errors import OutputError
from terrasigma.io.crs import Unit, declared_crs, geotiff_keys, horizontal_part
from terrasigma.io.geotiff_projection import places_points, spelt_out_crs
from terrasigma.io.las import Tile
from terrasigma.io.las_header import WKT, WKT_BIT, text

GEOTIFF = [(WKT[0], record_id) for record_id in (34735, 34736, 34737)]
_VERTICAL_CRS = 4096
_UNKNOWN_DEGREES = (
    'GEOGCS["unknown",DATUM["unknown",SPHEROID["WGS 84",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433]]'
)


def as_wkt(crs: pyproj.CRS) -> str:
    try:
        return crs.to_wkt("WKT1_GDAL")
    except CRSError:  # LAS 1.4 asks for WKT 1, which lacks a few systems that readers know.
        return crs.to_wkt()


def replacement_wkt(tile: Tile, path: object) -> str:
    """WKT for what the tile declares, or nothing if its own WKT or lack of a CRS can stand."""
    keys = geotiff_keys(*(b"".join(tile.payloads(key)[:1]) for key in GEOTIFF[:2]))
    has_wkt = any(text(data).strip() for data in tile.payloads(WKT))
    if not keys or (has_wkt and tile.header.fields["global_encoding"] & WKT_BIT):
        return ""
    declared = declared_crs(tile)
    unit = declared.horizontal
    if declared.crs:
        crs = declared.crs
    elif has_wkt:
        return ""
    elif places_points(keys):
        spelt = spelt_out_crs(keys, unit.size) if unit and not unit.angular else None
        if spelt is None:
            raise OutputError(
                f"{path} cannot be COPC, which needs WKT, because {tile.path} has an unusual CRS "
                "in GeoTIFF keys, with no EPSG code; assign a code, or write plain .laz"
            )
        crs = spelt
    elif unit and unit.angular:
        crs = pyproj.CRS.from_wkt(_UNKNOWN_DEGREES)
    elif unit or declared.vertical:
        crs = pyproj.CRS.from_wkt('LOCAL_CS["unknown",UNIT["metre",1]]')
    else:
        return ""

    flat = crs.sub_crs_list[0] if crs.is_compound else crs
    if unit and not unit.angular:
        flat = _in_unit(flat, unit)
    heights = crs.sub_crs_list[1] if crs.is_compound else _vertical(keys.get(_VERTICAL_CRS))
    if declared.vertical:
        unknown = 'VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1]]'
        heights = _in_unit(heights or pyproj.CRS.from_wkt(unknown), declared.vertical)
    if not heights or len(horizontal_part(flat).axis_info) == 3:
        return as_wkt(flat)
    return as_wkt(CompoundCRS(f"{flat.name} + {heights.name}", [flat, heights]))


def _vertical(code: float | None) -> pyproj.CRS | None:
    try:
        crs = pyproj.CRS.from_epsg(int(code or 0))
    except CRSError:  # User-defined, or a datum code where a CRS code belongs.
        return None
    return crs if crs.is_vertical else None


def _in_unit(crs: pyproj.CRS, unit: Unit) -> pyproj.CRS:
    """The same system with axes in `unit`: a GeoTIFF unit key overrules its EPSG code."""
    if abs(crs.axis_info[0].unit_conversion_factor / unit.size - 1) < 1e-9:
        return crs
    whole: dict[str, Any] = crs.to_json_dict()
    described = whole.get("source_crs", whole)
    described.pop("id", None)
    for axis in described["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.size}
    return pyproj.CRS.from_json_dict(whole)
