"""The CRS of GeoTIFF keys that spell a projection out, as older State Plane files do."""

from collections.abc import Mapping

import pyproj
from pyproj.crs import CoordinateOperation, Datum, Ellipsoid, GeographicCRS, ProjectedCRS
from pyproj.crs import coordinate_operation as methods
from pyproj.crs.datum import CustomDatum
from pyproj.exceptions import CRSError

_GEOGRAPHIC_CRS, _DATUM, _ELLIPSOID = 2048, 2050, 2056
_PROJECTED_CRS, _PROJECTION, _METHOD = 3072, 3074, 3075
_USER_DEFINED = 32_767
# Prime meridian, angular unit, the meridian's longitude and a datum shift: only these are known.
_USUAL = {2051: (8901,), 2054: (9102, 9122), 2061: (0,), 2062: (0,)}
# Writers put each parameter under the natural origin's key, the false origin's or the centre's.
_LONGITUDE, _LATITUDE = (3080, 3084, 3088), (3081, 3085, 3089)
_EASTING, _NORTHING = (3082, 3086, 3090), (3083, 3087, 3091)
_SCALE, _FIRST_PARALLEL, _SECOND_PARALLEL = (3092, 3093), (3078,), (3079,)
_WITH_SCALE = {
    1: methods.TransverseMercatorConversion,
    9: methods.LambertConformalConic1SPConversion,
}
_WITH_PARALLELS = {
    8: methods.LambertConformalConic2SPConversion,
    11: methods.AlbersEqualAreaConversion,
}

Keys = Mapping[int, float]


def places_points(keys: Keys) -> bool:
    """Whether the keys say more than their units."""
    kinds = _GEOGRAPHIC_CRS, _DATUM, _PROJECTED_CRS, _PROJECTION, _METHOD
    return any(_code(keys, kind) for kind in kinds)


def spelt_out_crs(keys: Keys, metres_per_unit: float) -> pyproj.CRS | None:
    """With axes in metres; None if the keys say anything that is not understood."""
    if any(key in keys and keys[key] not in usual for key, usual in _USUAL.items()):
        return None
    try:
        conversion = _conversion(keys, metres_per_unit)
        if conversion is None:
            return None
        return pyproj.CRS(ProjectedCRS(conversion, "unknown", geodetic_crs=_geographic(keys)))
    except CRSError:
        return None


def _code(keys: Keys, key: int) -> int:
    return 0 if keys.get(key) == _USER_DEFINED else int(keys.get(key, 0))


def _geographic(keys: Keys) -> pyproj.CRS:
    if code := _code(keys, _GEOGRAPHIC_CRS):
        return pyproj.CRS.from_epsg(code)
    if code := _code(keys, _DATUM):
        return GeographicCRS("unknown", Datum.from_epsg(code))
    ellipsoid = Ellipsoid.from_epsg(_code(keys, _ELLIPSOID))
    return GeographicCRS("unknown", CustomDatum("unknown", ellipsoid))


def _conversion(keys: Keys, metres_per_unit: float) -> CoordinateOperation | None:
    def value(places: tuple[int, ...], default: float = 0) -> float:
        return next((keys[key] for key in places if key in keys), default)

    if code := _code(keys, _PROJECTION):
        return CoordinateOperation.from_epsg(code)
    method = _code(keys, _METHOD)
    origin = (
        value(_LATITUDE),
        value(_LONGITUDE),
        value(_EASTING) * metres_per_unit,
        value(_NORTHING) * metres_per_unit,
    )
    if method in _WITH_SCALE:
        return _WITH_SCALE[method](*origin, value(_SCALE, 1))
    if method in _WITH_PARALLELS:
        return _WITH_PARALLELS[method](value(_FIRST_PARALLEL), value(_SECOND_PARALLEL), *origin)
    return None
