"""Write triangle meshes as binary PLY."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.io.outputs import whole_file

_TYPE_NAMES = {"u1": "uchar", "f4": "float", "f8": "double"}
# Beyond this, a float's steps are over a tenth of a millimetre.
_NEAR_ORIGIN = 2048


def write_mesh(path: Path, xyz: NDArray, faces: NDArray, fields: Mapping[str, NDArray]) -> None:
    """`fields` hold a uint8 or a float32 for each vertex."""
    position = "f4" if np.abs(xyz).max(initial=0) < _NEAR_ORIGIN else "f8"
    codes = dict.fromkeys("xyz", position) | {k: v.dtype.str[1:] for k, v in fields.items()}
    vertices = np.empty(len(xyz), [(name, f"<{code}") for name, code in codes.items()])
    for name, values in zip(codes, [*xyz.T, *fields.values()], strict=True):
        vertices[name] = values
    triangles = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    triangles["count"], triangles["corners"] = 3, faces
    header = [
        "ply",
        "format binary_little_endian 1.0",
        f"element vertex {len(xyz)}",
        *(f"property {_TYPE_NAMES[code]} {name}" for name, code in codes.items()),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    with whole_file(path) as partial, partial.open("wb") as file:
        file.writelines(["\n".join(header).encode(), vertices.tobytes(), triangles.tobytes()])
