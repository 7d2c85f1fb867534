"""Decide what a tile's coordinates mean, and convert them to metres."""

from contextlib import closing
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
import pyproj
from numpy.typing import ArrayLike
from pyproj.enums import TransformDirection

from terrasigma.compiled import kernel
from terrasigma.errors import InputError
from terrasigma.io.crs import (
    METRE,
    Declared,
    Unit,
    declared_crs,
    horizontal_part,
    parse_units,
    to_degrees,
)
from terrasigma.io.las import Points, Tile

_SAMPLE_SIZE = 10_000
_EARTH_CIRCUMFERENCE = 4.0e7
_SURFACE_RADII = (6.35e6, 6.39e6)
# A step of 0.0001 degrees is 11 m, so a coarser scale cannot be lidar in degrees.
_COARSEST_DEGREE_SCALE = 1e-4
# With finer steps, 32 bits can hardly span the Earth.
_USUAL_SCALE = 0.011


@dataclass(frozen=True)
class Lattice:
    """The positions that a file can hold. Files with equal lattices round a point alike."""

    step_metres: float = 0
    """The longest of the three."""
    scales_and_phases: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Units:
    """How one tile's coordinates become metres. `assumed` means that nothing declared them."""

    horizontal: str
    vertical: str
    crs_name: str | None
    assumed: bool
    notes: tuple[str, ...]
    _factors: np.ndarray
    _projections: tuple[pyproj.Transformer, ...] = ()
    zone: str | None = None
    """The UTM zone, such as "31N", if the coordinates are projected for measuring."""

    def to_metres(self, points: Points) -> np.ndarray:
        """Coordinates in metres: float64, shape (n, 3)."""
        tile = points.tile
        xyz = _coordinates(points, self._factors)
        if self._projections:
            x, y = _projected(xyz[:, 0], xyz[:, 1], self._projections)
            lost = ~(np.isfinite(x) & np.isfinite(y))
            if (lost & ~points.withheld).any():
                raise InputError(
                    f"{tile.path} has points too far from the rest to project to one UTM zone; "
                    "remove them, or state the real units with --units"
                )
            xyz[:, 0], xyz[:, 1] = np.where(lost, 0, x), np.where(lost, 0, y)
        return xyz

    def from_file(self, xy: ArrayLike) -> np.ndarray:
        """Metres for the file's own x and y, of shape (..., 2)."""
        xy = np.asarray(xy, np.float64) * self._factors[:2]
        return np.stack(_projected(xy[..., 0], xy[..., 1], self._projections), axis=-1)

    def to_file(self, xy_metres: ArrayLike) -> np.ndarray:
        """The file's own x and y for positions of shape (..., 2) from `to_metres`."""
        xy = np.asarray(xy_metres, np.float64)
        x, y = xy[..., 0], xy[..., 1]
        for projection in reversed(self._projections):
            x, y = projection.transform(x, y, direction=TransformDirection.INVERSE)
        return np.stack([x, y], axis=-1) / self._factors[:2]

    def lattice(self, tile: Tile) -> Lattice:
        steps = np.abs(tile.scales) * self._factors
        if self.zone and not self._projections[1:]:
            steps[:2] *= _EARTH_CIRCUMFERENCE / 360
        phases = (tile.offsets / tile.scales).round(3) % 1
        return Lattice(float(steps.max()), (*steps.tolist(), *phases.round(3).tolist()))

    def heights_to_file(self, z_metres: np.ndarray) -> np.ndarray:
        return z_metres / self._factors[2]


def resolve_units(tile: Tile, units: str | None = None, zone: str | None = None) -> Units:
    """Take units from the `--units` option, else from the CRS, else assume metres.

    If the coordinates must be projected, that is to `zone`, or else to the tile's own.
    """
    declared = declared_crs(tile)
    if declared.geocentric:
        declared = _dismiss_geocentric(tile)
    if units is None:
        horizontal, vertical, notes = _declared_units(tile, declared)
    else:
        horizontal, stated = parse_units(units, "--units")
        vertical = stated or METRE
        notes = [f"--units sets {horizontal.name} across and {vertical.name} up"]
        if declared.horizontal:
            up = f" across and {declared.vertical.name} up" if declared.vertical else ""
            notes[0] += f"; the file declares {declared.horizontal.name}{up}"

    factors = np.array([horizontal.size, horizontal.size, vertical.size])
    projections: tuple[pyproj.Transformer, ...] = ()
    if declared.crs and horizontal == declared.horizontal and declared.is_mercator:
        flat = horizontal_part(declared.crs)
        factors[:2] /= flat.axis_info[0].unit_conversion_factor
        projections = (to_degrees(flat),)
    if (horizontal.angular or projections) and tile.point_count:
        zone = zone or _utm_zone(tile, factors, projections)
        projections += (_to_utm(zone),)
        source = "degrees" if horizontal.angular else "Mercator coordinates"
        notes.append(f"{source} are projected to UTM zone {zone} for measuring")
    else:
        zone = None
    return Units(
        horizontal.name,
        vertical.name,
        declared.name,
        units is None and declared.horizontal is None,
        tuple(notes),
        factors,
        projections,
        zone,
    )


def _dismiss_geocentric(tile: Tile) -> Declared:
    """Refuse geocentric points. Real files also carry that label over projected coordinates."""
    if tile.point_count:
        radius = np.linalg.norm(np.median(_sample(tile), axis=0))
        if _SURFACE_RADII[0] < radius < _SURFACE_RADII[1]:
            raise InputError(
                f"{tile.path} is geocentric, so z is not height; reproject it, for example to UTM"
            )
    note = "the CRS is geocentric, but that puts the points far from the ground; it is ignored"
    return Declared(notes=(note,))


def _following(horizontal: Unit) -> Unit:
    return METRE if horizontal.angular else horizontal


def _declared_units(tile: Tile, declared: Declared) -> tuple[Unit, Unit, list[str]]:
    horizontal = declared.horizontal or METRE
    vertical = declared.vertical or _following(horizontal)
    notes = list(declared.notes)
    if not declared.horizontal:
        notes.append("no CRS gives the units, so metres are assumed; --units overrides that")
    elif not declared.vertical and horizontal != METRE:
        notes.append(f"vertical units are not declared, so {vertical.name} is assumed")
    if tile.point_count and not horizontal.angular:
        claim = f"declares {horizontal.name}" if declared.horizontal else "has no usable CRS"
        if _looks_like_degrees(tile):
            raise InputError(
                f"{tile.path} {claim}, and its coordinates look like degrees; "
                "pass --units deg, or --units m if they are metres"
            )
        may_be_vast = not declared.horizontal and np.abs(tile.scales).max() > _USUAL_SCALE
        if may_be_vast and (span := _spans(_sample(tile)).max()) > _EARTH_CIRCUMFERENCE:
            raise InputError(
                f"{tile.path} {claim}, and in metres it would span {span / 1000:,.0f} km, more "
                "than the Earth; check its scales, or state the units with --units"
            )
    return horizontal, vertical, notes


@lru_cache(1)
def _sample(tile: Tile) -> np.ndarray:
    """The first points, in file units: header bounds can be zero or stale."""
    with closing(tile.chunks(_SAMPLE_SIZE, brief=True)) as chunks:
        return _coordinates(next(chunks), np.ones(3))


def _spans(xyz: np.ndarray) -> np.ndarray:
    """The extent along each axis, without stray points."""
    ordered = np.sort(xyz, axis=0)
    strays = len(xyz) // 20
    return ordered[-1 - strays] - ordered[strays]


def _is_lonlat(x: float, y: float) -> bool:
    return -180 <= x <= 360 and -90 <= y <= 90


def _looks_like_degrees(tile: Tile) -> bool:
    """Small numbers alone also fit a local scan; degrees are out of proportion with heights."""
    step = np.abs(tile.scales[:2]).max()
    # No stored integer could then bring the coordinates near enough to zero.
    if step > _COARSEST_DEGREE_SCALE or np.abs(tile.offsets[:2]).max() > 360 + step * 2**31:
        return False
    sample = _sample(tile)
    *across, up = _spans(sample)
    if not _is_lonlat(*np.median(sample[:, :2], axis=0)) or not 0 < max(across) < 2:
        return False
    return bool(up > 100 * max(across) or abs(tile.scales[2]) > 500 * step)


def _projected(
    x: np.ndarray, y: np.ndarray, projections: tuple[pyproj.Transformer, ...]
) -> tuple[np.ndarray, np.ndarray]:
    for projection in projections:
        x, y = projection.transform(x, y)
    return x, y


def _utm_zone(tile: Tile, factors: np.ndarray, unproject: tuple[pyproj.Transformer, ...]) -> str:
    centres = np.array([np.median(_sample(tile), axis=0), (tile.mins + tile.maxs) / 2]) * factors
    x, y = _projected(centres[:, 0], centres[:, 1], unproject)
    if not _is_lonlat(x[0], y[0]):
        raise InputError(
            f"{tile.path} should be in degrees, but has coordinates such as "
            f"({x[0]:.1f}, {y[0]:.1f}); state the real units with --units"
        )
    # The header's centre does not depend on point order, so it wins if the points agree.
    trusted = int(np.hypot(x[1] - x[0], y[1] - y[0]) < 1)
    return f"{int((x[trusted] + 180) % 360 // 6) + 1}{'S' if y[trusted] < 0 else 'N'}"


@cache
def _to_utm(zone: str) -> pyproj.Transformer:
    # Only distances matter, so the datum need not match the file's.
    return pyproj.Transformer.from_pipeline(
        "+proj=pipeline +step +proj=unitconvert +xy_in=deg +xy_out=rad "
        f"+step +proj=utm +ellps=WGS84 +zone={int(zone[:-1])}" + " +south" * (zone[-1] == "S")
    )


def _coordinates(points: Points, factors: np.ndarray) -> np.ndarray:
    xyz = np.empty((len(points), 3))
    _scale(points.records, points.tile.scales * factors, points.tile.offsets * factors, xyz)
    return xyz


@kernel
def _scale(records: np.ndarray, scales: np.ndarray, offsets: np.ndarray, xyz: np.ndarray) -> None:
    for i in range(len(records)):
        for axis in range(3):
            bits = np.int64(0)
            for byte in range(4):  # Records are not aligned.
                bits |= np.int64(records[i, 4 * axis + byte]) << (8 * byte)
            xyz[i, axis] = np.int32(bits) * scales[axis] + offsets[axis]
