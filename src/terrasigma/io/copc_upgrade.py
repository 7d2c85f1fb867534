"""A tile as COPC must have it: LAS 1.4, point format 6, 7 or 8, and a CRS in WKT."""

import numpy as np

from terrasigma.errors import OutputError
from terrasigma.io.copc_crs import GEOTIFF, replacement_wkt
from terrasigma.io.las import FLAGS_BYTE, RETURNS_BYTE, Points, Tile
from terrasigma.io.las_header import (
    HEADER,
    LASZIP,
    STANDARD_LENGTHS,
    WKT,
    WKT_BIT,
    Header,
    Key,
)
from terrasigma.io.new_cloud import FORMAT_6, SCAN_ANGLE_STEP, wkt_record

_FORMATS = {0: 6, 1: 6, 2: 7, 3: 7, 6: 6, 7: 7, 8: 8}
# These speak of the old order of the points.
_INDEXES = [LASZIP, ("LAStools", 30)]
_STANDARD_TIME_BIT, _SYNTHETIC_RETURNS_BIT, _TIME_OFFSET_BIT = 0x01, 0x08, 0x40
_OVERLAP_CLASS = 12
_OVERLAP_NOTE = "points of class 12 keep it, and gain the overlap flag of LAS 1.4"


class Upgrade:
    """`notes` grows as records are converted."""

    def __init__(self, tile: Tile, path: object) -> None:
        fields = tile.header.fields
        if tile.point_format not in _FORMATS:
            raise OutputError(
                f"{path} cannot be COPC, which has no place for the waveform fields of {tile.path} "
                f"(point format {tile.point_format}); write plain .laz or .las"
            )
        if tile.version == "1.5" and fields["global_encoding"] & _TIME_OFFSET_BIT:
            raise OutputError(
                f"{path} cannot be COPC, which has no place for the LAS 1.5 time offset of "
                f"{tile.path}; write plain .laz or .las"
            )
        self.point_format = _FORMATS[tile.point_format]
        growth = STANDARD_LENGTHS[self.point_format] - STANDARD_LENGTHS[tile.point_format]
        self.record_length = tile.record_length + growth
        self.notes = []
        if growth:
            self.notes.append(
                f"point format {tile.point_format} becomes {self.point_format} in COPC"
            )

        wkt = replacement_wkt(tile, path)
        dropped = [*_INDEXES, *GEOTIFF, *([WKT] if wkt else [])]

        def is_kept(key: Key) -> bool:
            return key not in dropped and key[0] != "copc"

        vlrs = [wkt_record(wkt)] if wkt else []
        vlrs += [vlr for vlr in tile.header.vlrs if is_kept(vlr.key)]
        evlrs = [evlr for evlr in tile.header.evlrs if evlr.counted and is_kept(evlr.key)]
        fields["version"], fields["header_size"] = (1, 4), HEADER.itemsize
        fields["point_format"], fields["record_length"] = self.point_format, self.record_length
        fields["global_encoding"] &= _STANDARD_TIME_BIT | _SYNTHETIC_RETURNS_BIT
        fields["global_encoding"] |= WKT_BIT
        fields["waveform_start"] = 0
        self.header = Header(fields.tobytes(), tuple(vlrs), evlrs=tuple(evlrs))

    def records(self, points: Points) -> np.ndarray:
        old, tile = points.records, points.tile
        if tile.point_format == self.point_format:
            return old
        standard = np.dtype(FORMAT_6)
        new = np.zeros((len(old), self.record_length), np.uint8)
        fields = new[:, : standard.itemsize].view(standard)[:, 0]
        is_overlap = points.classification == _OVERLAP_CLASS
        if _OVERLAP_NOTE not in self.notes and is_overlap.any():
            self.notes.append(_OVERLAP_NOTE)
        new[:, :RETURNS_BYTE] = old[:, :RETURNS_BYTE]
        fields["returns"] = points.return_number | points.number_of_returns << 4
        fields["flags"] = old[:, FLAGS_BYTE] >> 5 | is_overlap << 3 | old[:, RETURNS_BYTE] & 0xC0
        fields["classification"], fields["user_data"] = points.classification, old[:, 17]
        fields["scan_angle"] = np.rint(old[:, 16].view(np.int8) / SCAN_ANGLE_STEP)
        # The source id, then any time, colour and extra bytes. Formats 0 and 2 have no time.
        new[:, 20:22] = old[:, 18:20]
        new[:, self.record_length - (tile.record_length - 20) :] = old[:, 20:]
        return new
