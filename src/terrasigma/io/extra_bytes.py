"""Descriptors of the extra bytes that follow the standard fields of each point."""

import itertools
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from terrasigma.io.las_header import DESCRIPTOR_SIZE, text

_TYPES = ("u1", "i1", "<u2", "<i2", "<u4", "<i4", "<u8", "<i8", "<f4", "<f8")
_UNTYPED, _FLOAT32 = 0, 9
_SCALE_BIT, _OFFSET_BIT = 0x08, 0x10
# An untyped descriptor keeps its length in the option bits, where readers take 8 for "scaled".
_LONGEST_UNTYPED = 7


@dataclass(frozen=True)
class ExtraField:
    """A descriptor as stored, and where its bytes start in a point record."""

    descriptor: bytes
    start: int

    @property
    def name(self) -> str:
        return text(self.descriptor[4:36])

    @property
    def description(self) -> str:
        return text(self.descriptor[160:])

    @property
    def element(self) -> tuple[np.dtype, int]:
        """The type and number of its values."""
        data_type, options = self.descriptor[2:4]
        if data_type == _UNTYPED:
            return np.dtype("u1"), options
        more, index = divmod(data_type - 1, len(_TYPES))
        return np.dtype(_TYPES[index]), more + 1

    @property
    def end(self) -> int:
        dtype, count = self.element
        return self.start + dtype.itemsize * count

    def values(self, records: np.ndarray) -> np.ndarray:
        dtype, count = self.element
        values = records[:, self.start : self.end].view(dtype)
        data_type, options = self.descriptor[2:4]
        if data_type != _UNTYPED and options & _SCALE_BIT:
            values = values * np.frombuffer(self.descriptor, "<f8", count, offset=112)
        if data_type != _UNTYPED and options & _OFFSET_BIT:
            values = values + np.frombuffer(self.descriptor, "<f8", count, offset=136)
        return values[:, 0] if count == 1 else values


def parse_fields(
    payloads: Sequence[bytes], start: int, record_length: int
) -> tuple[tuple[ExtraField, ...], list[str]]:
    """Lay the descriptors out from byte `start`; return those that fit, and notes on defects."""
    fields: list[ExtraField] = []
    notes = []
    if len(payloads) > 1:
        notes.append(f"{len(payloads)} extra-bytes records, where LAS allows one, are read as one")
    descriptors = b"".join(payloads)
    for at in range(0, len(descriptors), DESCRIPTOR_SIZE):
        field = ExtraField(
            descriptors[at : at + DESCRIPTOR_SIZE], fields[-1].end if fields else start
        )
        if len(field.descriptor) < DESCRIPTOR_SIZE or field.descriptor[2] > 3 * len(_TYPES):
            defect = "is malformed"
        elif field.end > record_length:
            defect = "is longer than the point record"
        else:
            fields.append(field)
            continue
        notes.append(f"the extra-bytes description {defect}; it is ignored from {field.name!r} on")
        break
    return tuple(fields), notes


def describe_gap(start: int, end: int, taken: Iterable[str]) -> list[ExtraField]:
    """Descriptors for undocumented bytes, without which readers would misplace later fields."""
    taken = set(taken)
    names = (name for n in itertools.count(1) if (name := f"undocumented_{n}") not in taken)
    return [
        ExtraField(_descriptor(_UNTYPED, min(_LONGEST_UNTYPED, end - at), next(names), ""), at)
        for at in range(start, end, _LONGEST_UNTYPED)
    ]


def describe_floats(fields: Mapping[str, str]) -> bytes:
    """Descriptors of unscaled float32 fields, from their names and descriptions."""
    return b"".join(_descriptor(_FLOAT32, 0, *field) for field in fields.items())


def describe(name: str, dtype: np.dtype) -> bytes:
    """The descriptor of an unscaled field of any integer or floating type that LAS has."""
    return _descriptor(list(map(np.dtype, _TYPES)).index(dtype.newbyteorder("<")) + 1, 0, name, "")


def _descriptor(data_type: int, options: int, name: str, description: str) -> bytes:
    if not 0 < len(name.encode()) <= 32:
        raise ValueError(f"a LAS field name takes 1 to 32 bytes: {name!r}")
    # Cutting inside a character would leave text that laspy cannot decode.
    short = description.encode()[:32].decode(errors="ignore")
    return struct.pack("<2xBB32s124x32s", data_type, options, name.encode(), short.encode())
