"""The Point Cloud Library's files."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from terrasigma.errors import InputError
from terrasigma.io.foreign import lzf
from terrasigma.io.foreign.body import binary_body, header_lines, text_body
from terrasigma.io.foreign.cloud import Cloud, rows_per_chunk
from terrasigma.io.las_header import MOST_FIELDS, Limit, check_limit, damaged, wrong_count
from terrasigma.io.new_cloud import COLOURS

# They are one LZF block, which is unpacked whole.
_MOST_COMPRESSED = Limit(2 << 30, "bytes of points in one compressed block", "save it as binary")
_PADDING = " "  # No field's own name can start so.
_SIZES = struct.Struct("<II")
_TYPES = {
    (kind, size): f"<{kind.lower()}{size}"
    for kind, sizes in (("F", "48"), ("I", "1248"), ("U", "1248"))
    for size in sizes
}
# The last is a misspelling that some writers have.
_ENCODINGS = ("ascii", "binary", "binary_compressed", "binaryscompressed")


@contextmanager
def read(source: Path, name: str) -> Iterator[Cloud]:
    with source.open("rb") as file:
        lines = filter(None, map(str.split, header_lines(file, name, "DATA")))
        header = {key.upper(): words for key, *words in lines}
        try:
            fields = _fields(header, name)
            dtype = np.dtype([column for field in fields for column in field.descr])
            count, encoding = int(header["POINTS"][0]), header["DATA"][0]
            if count < 0 or encoding not in _ENCODINGS or not dtype.itemsize:
                raise ValueError
        except (ValueError, LookupError) as error:
            raise InputError(f"{name} has no valid PCD 0.7 header; export it again") from error
        if encoding == "ascii":
            cloud = text_body(file, name, dtype, count, is_last=True)
        elif encoding == "binary" or not count:
            cloud = binary_body(file, name, dtype, count, is_last=True)
        else:
            cloud = _compressed_body(file, name, dtype, fields, count)
        yield _unpacked(cloud)


def _fields(header: dict[str, list[str]], name: str) -> list[np.dtype]:
    """The columns of each field, which has several if its COUNT says so."""
    widths = [*map(int, header.get("COUNT", ["1"] * len(header["FIELDS"])))]
    if min(widths) < 1:
        raise ValueError
    check_limit(name, sum(widths), MOST_FIELDS)
    fields: list[np.dtype] = []
    for own, kind, size, width in zip(
        header["FIELDS"], header["TYPE"], header["SIZE"], widths, strict=True
    ):
        stem = f"{_PADDING}{len(fields)}" if own == "_" else own
        columns = [stem] if width == 1 else [f"{stem}__{k:04}" for k in range(width)]
        fields.append(np.dtype([(column, _TYPES[kind, size]) for column in columns]))
    return fields


def _compressed_body(
    file: BinaryIO, name: str, dtype: np.dtype, fields: list[np.dtype], count: int
) -> Cloud:
    """The block holds the first field of every point, then the second, and so on."""
    check_limit(name, count * dtype.itemsize, _MOST_COMPRESSED)
    broken = damaged(name, "its points cannot be decompressed")
    if len(sizes := file.read(_SIZES.size)) < _SIZES.size:
        raise broken
    (packed_size, size), start = _SIZES.unpack(sizes), file.tell()
    if size != count * dtype.itemsize:
        raise wrong_count(name, count, size // dtype.itemsize, "correct its header")
    if not size / lzf.MOST_GROWTH <= packed_size <= file.seek(0, io.SEEK_END) - start:
        raise broken
    file.seek(start)
    if not lzf.unpack(np.fromfile(file, np.uint8, packed_size), plain := np.empty(size, np.uint8)):
        raise broken
    parts = np.split(plain, np.cumsum([count * field.itemsize for field in fields[:-1]], dtype=int))
    step = rows_per_chunk(dtype)

    def rows(first: int) -> np.ndarray:
        columns = [part.reshape(count, -1)[first : first + step] for part in parts]
        return np.hstack(columns).view(dtype).reshape(-1)

    return Cloud(dtype, map(rows, range(0, count, step)))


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
