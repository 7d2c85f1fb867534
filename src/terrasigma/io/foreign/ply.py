"""The vertices of a PLY file.

NumPy reads them in chunks. Of the PLY libraries, plyfile is GPL, and trimesh and meshio load whole
files and round text declared as `float` to float32, which is half a metre of a UTM northing.
"""

import io
import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from terrasigma.errors import InputError
from terrasigma.io.foreign.body import binary_body, header_lines, text_body
from terrasigma.io.foreign.cloud import Cloud
from terrasigma.io.foreign.names import distinct
from terrasigma.io.las_header import MOST_FIELDS, MOST_POINTS, check_limit, damaged

_BYTE_ORDERS = {"ascii": "|", "binary_little_endian": "<", "binary_big_endian": ">"}
_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
_TYPES |= {np.dtype(code).name: code for code in (*_TYPES.values(), "i8", "u8")}


@dataclass
class _Element:
    name: str
    count: int
    properties: list[tuple[str, str]] = field(default_factory=list)
    has_lists: bool = False

    def dtype(self, order: str) -> np.dtype:
        names = distinct(name for name, _ in self.properties)
        return np.dtype({"names": names, "formats": [order + code for _, code in self.properties]})


@contextmanager
def read(source: Path, name: str) -> Iterator[Cloud]:
    with source.open("rb") as file:
        if b"ply" not in file.readline(8).lower():
            raise InputError(f"{name} is not a PLY file; check its name, or export it again")
        order, elements = _parse_header(header_lines(file, name, "end_header"), name)
        is_text = order == _BYTE_ORDERS["ascii"]
        for element in elements:
            check_limit(name, element.count, MOST_POINTS)
            if element.count and element.has_lists and (element.name == "vertex" or not is_text):
                raise InputError(
                    f"{name} has lists in or before its vertices; export it as a plain point cloud"
                )
            if element.name == "vertex" and element.properties:
                break
            if is_text:
                next(itertools.islice(file, element.count, element.count), None)
            else:
                file.seek(element.count * element.dtype(order).itemsize, io.SEEK_CUR)
        else:
            raise InputError(f"{name} has no vertices; export it with x, y and z")
        body = text_body if is_text else binary_body
        is_last = not any(other.count for other in elements[elements.index(element) + 1 :])
        cloud = body(file, name, element.dtype(order), element.count, is_last)
        if any(other.name == "face" and other.count for other in elements):
            cloud.notes.append("it is a mesh: its vertices are read, and its faces are left out")
        yield cloud


def _parse_header(lines: list[str], name: str) -> tuple[str, list[_Element]]:
    order = ""
    elements: list[_Element] = []
    for line in lines:
        match line.split():
            case ["format", encoding, _] if encoding in _BYTE_ORDERS:
                order = _BYTE_ORDERS[encoding]
            case ["element", element, count] if order and count.isdecimal() and len(count) < 20:
                elements.append(_Element(element, int(count)))
            case ["property", "list", *_] if elements:
                elements[-1].has_lists = True
            case ["property", kind, *words] if elements and words and kind in _TYPES:
                elements[-1].properties.append(("_".join(words), _TYPES[kind]))
                check_limit(name, len(elements[-1].properties), MOST_FIELDS)
            case ["format" | "element" | "property", *_]:
                raise damaged(name, f"its header line {line[:60]!r} is not PLY")
    return order, elements
