"""Write points that come from no LAS file, as LAS 1.4 in point format 6 or 7."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from terrasigma.errors import OutputError
from terrasigma.io.extra_bytes import describe
from terrasigma.io.las_header import EXTRA_BYTES, HEADER, WKT, WKT_BIT, Header, Vlr
from terrasigma.io.las_writer import las_file

FORMAT_6 = [
    ("xyz", "<i4", 3),
    ("intensity", "<u2"),
    ("returns", "u1"),
    ("flags", "u1"),
    ("classification", "u1"),
    ("user_data", "u1"),
    ("scan_angle", "<i2"),
    ("point_source_id", "<u2"),
    ("gps_time", "<f8"),
]
COLOURS = ("red", "green", "blue")
SCAN_ANGLE_STEP = 0.006
# The byte that holds each, its first bit, and its number of bits.
_PACKED = {
    "return_number": ("returns", 0, 4),
    "number_of_returns": ("returns", 4, 4),
    "synthetic": ("flags", 0, 1),
    "key_point": ("flags", 1, 1),
    "withheld": ("flags", 2, 1),
    "overlap": ("flags", 3, 1),
    "scanner_channel": ("flags", 4, 2),
    "scan_direction_flag": ("flags", 6, 1),
    "edge_of_flight_line": ("flags", 7, 1),
}
LARGEST = {
    **{name: 2**bits - 1 for name, (_, _, bits) in _PACKED.items()},
    **dict.fromkeys(("classification", "user_data"), 255),
    **dict.fromkeys(("intensity", "point_source_id", *COLOURS), 65_535),
}
"""The standard fields that count from 0, and the most that each can hold."""
_MILLIMETRE = 0.001

Chunk = tuple[np.ndarray, Mapping[str, np.ndarray]]
"""Coordinates of shape (n, 3), and standard or extra fields by name."""


@dataclass(frozen=True)
class CloudFormat:
    scales: np.ndarray
    offsets: np.ndarray
    wkt: str = ""
    has_colour: bool = False
    extras: Mapping[str, np.dtype] = field(default_factory=dict)
    created: date | None = None


def write_chunks(path: Path, form: CloudFormat, chunks: Iterable[Chunk]) -> None:
    """Write points whose values are known to fit `form`. Fields that are not given are zero."""
    colours = [(name, "<u2") for name in COLOURS if form.has_colour]
    extras = [(name, dtype.newbyteorder("<")) for name, dtype in form.extras.items()]
    record = np.dtype([*FORMAT_6, *colours, *extras])
    with las_file(path, _header(form), record.itemsize, None, path) as append:
        for xyz, fields in chunks:
            rows = np.zeros(len(xyz), record)
            rows["xyz"] = np.rint((xyz - form.offsets) / form.scales)
            for name, values in fields.items():
                if name in _PACKED:
                    byte, shift, _ = _PACKED[name]
                    rows[byte] |= values.astype(np.uint8) << shift
                else:
                    rows[name] = values
            append(rows.view(np.uint8))


def write_cloud(
    path: str | Path,
    xyz: ArrayLike,
    *,
    classification: ArrayLike,
    return_number: ArrayLike,
    number_of_returns: ArrayLike,
    crs: object = None,
) -> None:
    """Write a new cloud in format 6, in millimetres. `crs` is anything pyproj reads."""
    path, xyz = Path(path), np.asarray(xyz, np.float64)
    if xyz.ndim != 2 or xyz.shape[1] != 3 or not np.isfinite(xyz).all():
        raise OutputError(f"{path} needs finite coordinates of shape (n, 3); check the input")
    fields = {}
    for name, what, given in (
        ("classification", "class", classification),
        ("return_number", "return number", return_number),
        ("number_of_returns", "number of returns", number_of_returns),
    ):
        fields[name] = values = np.broadcast_to(given, len(xyz))
        if (wrong := values[(values < 0) | (values > LARGEST[name])]).size:
            raise OutputError(
                f"{path} cannot hold {what} {wrong[0]}; use codes from 0 to {LARGEST[name]}"
            )
    bounds = np.array([xyz.min(axis=0), xyz.max(axis=0)]) if len(xyz) else np.zeros((2, 3))
    offsets, reach = centre_and_reach(bounds)
    if not fits(reach, _MILLIMETRE).all():
        raise OutputError(
            f"{path} cannot hold an extent of {np.ptp(bounds, axis=0).max():,.0f} in millimetres; "
            "split the cloud or remove stray points"
        )
    wkt = "" if crs is None else _projected_wkt(path, crs)
    form = CloudFormat(np.full(3, _MILLIMETRE), offsets, wkt, created=date.today())
    write_chunks(path, form, [(xyz, fields)])


def centre_and_reach(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole offsets for rows of minima and maxima, and how far the points lie from them."""
    offsets = (bounds / 2).sum(axis=0).round()
    return offsets, np.abs(bounds - offsets).max(axis=0)


def fits(reach: np.ndarray, scales: ArrayLike) -> np.ndarray:
    return reach <= np.multiply(scales, np.iinfo(np.int32).max)


def wkt_record(wkt: str) -> Vlr:
    return Vlr.new(WKT, wkt.encode() + b"\0", "OGC WKT")


def _header(form: CloudFormat) -> Header:
    head = np.zeros(1, HEADER)[0]
    head["signature"], head["version"], head["header_size"] = b"LASF", (1, 4), HEADER.itemsize
    head["system"], head["software"] = b"OTHER", b"terrasigma"
    if form.created:
        head["day_and_year"] = form.created.timetuple().tm_yday, form.created.year
    head["global_encoding"], head["point_format"] = WKT_BIT, 6 + form.has_colour
    head["scales"], head["offsets"] = form.scales, form.offsets
    vlrs = [wkt_record(form.wkt)] if form.wkt else []
    if form.extras:
        descriptors = b"".join(describe(name, dtype) for name, dtype in form.extras.items())
        vlrs.append(Vlr.new(EXTRA_BYTES, descriptors, "Extra bytes"))
    return Header(head.tobytes(), tuple(vlrs))


def _projected_wkt(path: Path, crs: object) -> str:
    import pyproj  # A cloud without a CRS never needs it.

    try:
        parsed = pyproj.CRS.from_user_input(crs)
        wkt = parsed.to_wkt("WKT1_GDAL")
    except pyproj.exceptions.CRSError as error:
        raise OutputError(f"{path} cannot carry the CRS {crs!r}; give an EPSG code") from error
    if parsed.is_geographic:
        raise OutputError(f"{path} would round degrees to 100 m; project the points first")
    return wkt
