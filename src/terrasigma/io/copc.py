"""Write a tile as COPC 1.0: LAZ whose chunks are the nodes of an octree."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import lazrs
import numpy as np

from terrasigma.io import laz
from terrasigma.io.census import Census
from terrasigma.io.copc_octree import ROOT, Node, Octree
from terrasigma.io.copc_upgrade import Upgrade
from terrasigma.io.las import Tile
from terrasigma.io.las_header import COMPRESSED_BIT, EVLR, LASZIP, Header, Key, Vlr
from terrasigma.io.las_writer import append_evlrs, read_back
from terrasigma.io.new_cloud import FORMAT_6
from terrasigma.io.outputs import whole_file
from terrasigma.io.scratch import Column

_INFO: Key = ("copc", 1)
_HIERARCHY: Key = ("copc", 1000)
_INFO_FIELDS = struct.Struct("<5d2Q2d88x")
_ENTRY = struct.Struct("<4iQ2i")
_CHUNK_SIZE, _VARIABLE = slice(12, 16), b"\xff" * 4
_TIME = np.dtype(FORMAT_6).itemsize - 8


def check_copc(tile: Tile, path: object) -> None:
    """Refuse a tile that COPC cannot hold without loss."""
    Upgrade(tile, path)


def write_copc(tile: Tile, path: Path) -> tuple[str, ...]:
    """Write every point and field of `tile`, in the octree's order, and return notes."""
    upgrade = Upgrade(tile, path)
    fields = upgrade.header.fields
    record = bytearray(laz.compression_record(upgrade.point_format, upgrade.record_length))
    record[_CHUNK_SIZE] = _VARIABLE
    others = (Vlr.new(LASZIP, bytes(record), "lazrs"), *upgrade.header.vlrs)

    def head(info: bytes) -> bytes:
        vlrs = b"".join(map(bytes, (Vlr.new(_INFO, info, "COPC info"), *others)))
        fields["vlr_count"] = 1 + len(others)
        fields["points_start"] = len(upgrade.header.raw) + len(vlrs)
        return upgrade.header.patched(fields) + vlrs

    with (
        whole_file(path) as partial,
        Column(f"V{upgrade.record_length}", path.parent) as scratch,
        laz.codec_errors(),
    ):
        octree = Octree(scratch, tile.point_count, tile.scales, tile.offsets)
        census, times = Census(upgrade.point_format), []
        for points in tile.chunks(octree.points_at_once):
            records = upgrade.records(points)
            census.add(records)
            octree.add(records)
            seconds = records[:, _TIME : _TIME + 8].view("<f8")
            if (seconds := seconds[np.isfinite(seconds)]).size:
                times += [seconds.min(), seconds.max()]
        census.describe(fields)
        fields["point_format"] |= COMPRESSED_BIT
        cube = octree.cube(fields["max_and_min"])

        with partial.open("wb") as file:
            file.write(head(bytes(_INFO_FIELDS.size)))
            page = _write_nodes(file, bytes(record), octree.nodes(cube))
            page_start = _write_evlrs(file, upgrade.header, tile, fields, page)
            span = min(times, default=0), max(times, default=0)
            shape = *(cube.corner + cube.side / 2), cube.side / 2, cube.spacing
            file.seek(0)
            file.write(head(_INFO_FIELDS.pack(*shape, page_start, len(page), *span)))
        read_back(partial)
    return tuple(upgrade.notes)


def _write_nodes(file: BinaryIO, record: bytes, batches: Iterable[list[Node]]) -> bytes:
    """Compress each node as one chunk, and return the hierarchy page that says where they lie."""
    start, vlr = file.tell(), lazrs.LazVlr(record)
    file.flush()
    # Buffered writes check for Ctrl-C, which lazrs would report as a failed write.
    compressor = lazrs.ParLasZipCompressor(file.raw, vlr)  # type: ignore[attr-defined]
    compressor.reserve_offset_to_chunk_table()
    keys = []
    for nodes in batches:
        keys += [key for key, _ in nodes]
        compressor.compress_chunks([records.reshape(-1).data for _, records in nodes])
    compressor.done()
    if not keys:
        return _ENTRY.pack(*ROOT, 0, 0, 0)
    with Path(file.name).open("rb") as written:
        written.seek(start)
        counts, sizes = np.transpose(lazrs.read_chunk_table(written, vlr))
    starts = start + 8 + sizes.cumsum() - sizes
    entries = sorted(zip(keys, starts.tolist(), sizes.tolist(), counts.tolist(), strict=True))
    return b"".join(_ENTRY.pack(*key, *place) for key, *place in entries)


def _write_evlrs(file: BinaryIO, header: Header, tile: Tile, fields: np.void, page: bytes) -> int:
    """Write the hierarchy and then the tile's own records. Return where the page starts."""
    start = file.seek(0, 2)
    file.write(EVLR.pack(0, _HIERARCHY[0].encode(), _HIERARCHY[1], len(page), b"COPC hierarchy"))
    file.write(page)
    append_evlrs(file, header.evlrs, tile.stored, fields)
    fields["evlr_start"] = start
    fields["evlr_count"] += 1
    return start + EVLR.size
