"""The Point Cloud Library's files, through pypcd4."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from pypcd4 import Encoding, MetaData, PointCloud

from terrasigma.errors import InputError
from terrasigma.io.foreign.body import binary_body, header_lines, text_body
from terrasigma.io.foreign.cloud import Cloud, rows_per_chunk
from terrasigma.io.las_header import MOST_FIELDS, Limit, check_limit, damaged, wrong_count
from terrasigma.io.new_cloud import COLOURS

# They are one LZF block, which is held twice while it is unpacked.
_MOST_COMPRESSED = Limit(2 << 30, "bytes of points in one compressed block", "save it as binary")
_PADDING = "#$%&~~"  # How pypcd4 starts the random names that it gives to fields called "_".
_SIZES = struct.Struct("<II")


@contextmanager
def read(source: Path, name: str) -> Iterator[Cloud]:
    with source.open("rb") as file:
        lines = header_lines(file, name, "DATA")
        # COUNT is optional, and a later line overrules this one.
        ones = ["COUNT" + " 1" * len(line.split()[1:]) for line in lines if line.startswith("SIZE")]
        try:
            header = MetaData.parse_header(ones + lines)
            check_limit(name, sum(header.count), MOST_FIELDS)
            dtype = header.build_dtype()
        except (ValueError, LookupError) as error:
            raise InputError(f"{name} has no valid PCD 0.7 header; export it again") from error
        if header.data == Encoding.ASCII:
            cloud = text_body(file, name, dtype, header.points, is_last=True)
        elif header.data == Encoding.BINARY or not header.points:
            cloud = binary_body(file, name, dtype, header.points, is_last=True)
        else:
            cloud = _compressed_body(file, name, dtype, header.points)
        yield _unpacked(cloud)


def _compressed_body(file: BinaryIO, name: str, dtype: np.dtype, count: int) -> Cloud:
    check_limit(name, count * dtype.itemsize, _MOST_COMPRESSED)
    try:
        _, size = _SIZES.unpack(file.read(_SIZES.size))
        if size != count * dtype.itemsize:
            raise wrong_count(name, count, size // dtype.itemsize, "correct its header")
        file.seek(0)
        rows = PointCloud.from_fileobj(file).pc_data
    except (struct.error, ValueError, TypeError, RuntimeError) as error:
        raise damaged(name, "its points cannot be decompressed") from error
    step = rows_per_chunk(dtype)
    return Cloud(rows.dtype, (rows[start : start + step] for start in range(0, count, step)))


def _unpacked(cloud: Cloud) -> Cloud:
    """Without padding, and with the colour that PCL packs into four bytes as three fields."""
    types = {column: cloud.dtype[column] for column in cloud.dtype.names or ()}
    packed = next((c for c in ("rgb", "rgba") if c in types and types[c].itemsize == 4), None)
    kept = [column for column in types if column != packed and not column.startswith(_PADDING)]
    colours = [colour for colour in COLOURS if packed and colour not in types]
    dtype = np.dtype([(column, types[column]) for column in kept] + [(c, "u1") for c in colours])

    def unpack(rows: np.ndarray) -> np.ndarray:
        result = np.empty(len(rows), dtype)
        result[kept] = rows[kept]
        for colour in colours:
            result[colour] = rows[packed].view("<u4") >> (16 - 8 * COLOURS.index(colour)) & 255
        return result

    return Cloud(dtype, map(unpack, cloud.chunks))
