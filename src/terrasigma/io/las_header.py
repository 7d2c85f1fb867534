"""The bytes around the points of a LAS file: its header and variable-length records.

They are kept as read and patched on writing, so that whatever we do not interpret survives.
"""

import io
import struct
from collections import Counter
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from terrasigma.errors import InputError

# The LAS 1.4 header. Earlier versions stop sooner, and LAS 1.5 goes on.
HEADER = np.dtype(
    [
        ("signature", "S4"),
        ("source_id", "<u2"),
        ("global_encoding", "<u2"),
        ("project_id", "V16"),
        ("version", "u1", 2),
        ("system", "S32"),
        ("software", "S32"),
        ("day_and_year", "<u2", 2),
        ("header_size", "<u2"),
        ("points_start", "<u4"),
        ("vlr_count", "<u4"),
        ("point_format", "u1"),
        ("record_length", "<u2"),
        ("legacy_point_count", "<u4"),
        ("legacy_count_by_return", "<u4", 5),
        ("scales", "<f8", 3),
        ("offsets", "<f8", 3),
        ("max_and_min", "<f8", (3, 2)),
        ("waveform_start", "<u8"),
        ("evlr_start", "<u8"),
        ("evlr_count", "<u4"),
        ("point_count", "<u8"),
        ("count_by_return", "<u8", 15),
    ]
)
STANDARD_LENGTHS = (20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67)
COMPRESSED_BIT = 0x80
WKT_BIT = 0x10
DESCRIPTOR_SIZE = 192

Key = tuple[str, int]
LASZIP: Key = ("laszip encoded", 22204)
EXTRA_BYTES: Key = ("LASF_Spec", 4)
WKT: Key = ("LASF_Projection", 2112)

_VLR = struct.Struct("<H16sHH32s")
EVLR = struct.Struct("<H16sHQ32s")
_WAVEFORM_RECORD_ID = 65535
# Far beyond any real scale and offset, in degrees or in millimetres, and yet safe to compute with.
_FINEST, _COARSEST, _FARTHEST = 1e-20, 1e5, 1e12
_FETCH_AGAIN = "copy or export the file again"


@dataclass(frozen=True)
class Limit:
    most: int
    of_what: str
    remedy: str = "if its header is right, export it with fewer"


MOST_POINTS = Limit(2**32 - 1, "points", "if its header is right, split it into tiles")
MOST_FIELDS = Limit(341, "fields", "export it with fewer")  # What one VLR can describe.
MOST_HEADER_TEXT = Limit(1 << 20, "bytes of header")
_MOST_VLRS = Limit(10_000, "VLRs")
_MOST_EVLRS = Limit(10_000, "EVLRs")
_MOST_BEFORE_POINTS = Limit(64 << 20, "bytes before its points")
_MOST_LOADED = Limit(1 << 20, "bytes in one kind of CRS or LASzip record")


def check_limit(path: object, count: int, limit: Limit) -> None:
    if count > limit.most:
        raise InputError(
            f"{path} has {count:,} {limit.of_what}, over the limit of {limit.most:,}; "
            f"{limit.remedy}"
        )


def damaged(path: object, finding: str) -> InputError:
    return InputError(f"{path} is damaged: {finding}; {_FETCH_AGAIN}")


def text(raw: bytes) -> str:
    """Decode a null-terminated string."""
    return raw.partition(b"\0")[0].decode(errors="replace")


@dataclass(frozen=True)
class Vlr:
    user: bytes
    record_id: int
    data: bytes
    description: bytes = b""
    reserved: int = 0

    @classmethod
    def new(cls, key: Key, data: bytes, description: str) -> Vlr:
        return cls(key[0].encode(), key[1], data, description.encode())

    @property
    def key(self) -> Key:
        return text(self.user), self.record_id

    def __bytes__(self) -> bytes:
        head = _VLR.pack(self.reserved, self.user, self.record_id, len(self.data), self.description)
        return head + self.data


@dataclass(frozen=True)
class Evlr:
    """Where a record lies after the points. Waveforms can run to gigabytes, so none is loaded."""

    key: Key
    start: int
    end: int
    counted: bool = True


@dataclass(frozen=True)
class Header:
    raw: bytes
    vlrs: tuple[Vlr, ...]
    padding: bytes = b""
    evlrs: tuple[Evlr, ...] = ()

    @property
    def fields(self) -> np.void:
        """A copy of the header's values; those that its version lacks are zero."""
        known = self.raw[: _version_size(self.raw[25])]
        return np.frombuffer(bytearray(known.ljust(HEADER.itemsize, b"\0")), HEADER)[0]

    def patched(self, fields: np.void) -> bytes:
        size = _version_size(self.raw[25])
        return fields.tobytes()[:size] + self.raw[size:]

    def payloads(self, file: BinaryIO, key: Key) -> list[bytes]:
        """The data of every VLR and EVLR of one kind."""
        found = [vlr.data for vlr in self.vlrs if vlr.key == key]
        for evlr in self.evlrs:
            if evlr.key == key:
                file.seek(evlr.start + EVLR.size)
                found.append(file.read(min(evlr.end - file.tell(), _MOST_LOADED.most)))
        return found


def read_header(file: BinaryIO, path: object) -> Header:
    """Read and check everything but the points. EVLRs may prove to be cut off."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    start = file.read(HEADER.itemsize)
    if start[:4] != b"LASF":
        raise InputError(
            f"{path} is not a LAS or LAZ file; convert it first, for example with pdal translate"
        )
    if len(start) < _version_size(0) or len(start) < _version_size(start[25]):
        raise damaged(path, "it ends inside its header")
    fields = Header(start, ()).fields
    _check_fields(fields, path)
    header_size, points_start = int(fields["header_size"]), int(fields["points_start"])
    if points_start > size:
        promised = promised_points(fields)
        if not promised:
            raise damaged(path, "it ends inside its header records")
        raise wrong_count(path, promised, 0)
    check_limit(path, promised_points(fields), MOST_POINTS)
    check_limit(path, points_start, _MOST_BEFORE_POINTS)
    check_limit(path, int(fields["vlr_count"]), _MOST_VLRS)
    check_limit(path, int(fields["evlr_count"]), _MOST_EVLRS)

    file.seek(0)
    raw = file.read(header_size)
    vlrs: list[Vlr] = []
    for _ in range(fields["vlr_count"]):
        reserved, user, record_id, length, description = _VLR.unpack(
            file.read(_VLR.size).ljust(_VLR.size, b"\xff")
        )
        if file.tell() + length > points_start:
            raise damaged(
                path,
                f"its header lists {fields['vlr_count']:,} VLRs "
                f"but only {len(vlrs):,} fit before the points",
            )
        vlrs.append(Vlr(user, record_id, file.read(length), description, reserved))
    padding = file.read(points_start - file.tell())
    header = Header(raw, tuple(vlrs), padding, _locate_evlrs(file, fields, size))
    _check_loaded_records(header, path, size)
    return header


def promised_points(fields: np.void) -> int:
    # Some LAS 1.4 writers fill in only the legacy count.
    return int(fields["point_count"] or fields["legacy_point_count"])


def wrong_count(
    path: object,
    promised: int,
    held: int,
    repair: str = "repair the header (lasinfo -repair_counters)",
) -> InputError:
    counts = f"its header promises {promised:,} points but it holds {held:,}"
    if held > promised:
        return InputError(f"{path} would lose points: {counts}; {repair} or export the file again")
    return InputError(f"{path} is truncated: {counts}; {_FETCH_AGAIN}")


def _version_size(minor: int) -> int:
    return 227 if minor < 3 else 235 if minor == 3 else HEADER.itemsize


def _check_fields(fields: np.void, path: object) -> None:
    major, minor = fields["version"]
    point_format = fields["point_format"] & 0x3F
    if major != 1 or minor > 5 or point_format >= len(STANDARD_LENGTHS):
        raise InputError(
            f"{path} is LAS {major}.{minor} with point format {point_format}, which is not "
            "supported; export it as LAS 1.0 to 1.5 with a format from 0 to 10"
        )
    if not _version_size(minor) <= fields["header_size"] <= fields["points_start"]:
        raise damaged(
            path,
            f"a LAS 1.{minor} header cannot take {fields['header_size']} bytes "
            f"with points from byte {fields['points_start']}",
        )
    if fields["record_length"] < STANDARD_LENGTHS[point_format]:
        raise damaged(
            path,
            f"records of {fields['record_length']} bytes are too short for format {point_format}",
        )
    scales, offsets = fields["scales"], fields["offsets"]
    steps = np.abs(scales)
    if not ((steps > _FINEST) & (steps < _COARSEST) & (np.abs(offsets) < _FARTHEST)).all():
        raise damaged(
            path, f"scales {scales.tolist()} and offsets {offsets.tolist()} give no coordinates"
        )


def _check_loaded_records(header: Header, path: object, size: int) -> None:
    """Other records are only ever copied, and may be of any size."""
    lengths: Counter[Key] = Counter()
    for vlr in header.vlrs:
        lengths[vlr.key] += len(vlr.data)
    for evlr in header.evlrs:
        lengths[evlr.key] += min(evlr.end, size) - evlr.start - EVLR.size
    check_limit(path, lengths[EXTRA_BYTES] // DESCRIPTOR_SIZE, MOST_FIELDS)
    for key, length in lengths.items():
        if key == LASZIP or key[0] in (WKT[0], "liblas"):
            check_limit(path, length, _MOST_LOADED)


def _locate_evlrs(file: BinaryIO, fields: np.void, size: int) -> tuple[Evlr, ...]:
    def locate(start: int, counted: bool) -> Evlr | None:
        if not int(fields["points_start"]) <= start <= size - EVLR.size:
            return None
        file.seek(start)
        _, user, record_id, length, _ = EVLR.unpack(file.read(EVLR.size))
        return Evlr((text(user), record_id), start, file.tell() + length, counted)

    evlrs: list[Evlr] = []
    start = int(fields["evlr_start"])
    while len(evlrs) < fields["evlr_count"] and (evlr := locate(start, counted=True)):
        evlrs.append(evlr)
        start = evlr.end
    # LAS 1.3 has no list of EVLRs: only this pointer leads to its waveforms.
    waveforms = locate(int(fields["waveform_start"]), counted=False)
    listed = {evlr.start for evlr in evlrs}
    if waveforms and waveforms.key[1] == _WAVEFORM_RECORD_ID and waveforms.start not in listed:
        evlrs.append(waveforms)
    return tuple(evlrs)
