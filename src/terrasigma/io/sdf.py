"""SG-NN's `.sdf` files: the voxels near a surface, each with its signed distance."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.las import input_errors
from terrasigma.io.outputs import whole_file

_HEAD = np.dtype([("shape", "<u8", 3), ("voxel", "<f4"), ("to_grid", "<f4", (4, 4)), ("n", "<u8")])


@dataclass(frozen=True, eq=False)
class SparseField:
    voxel: float
    to_grid: NDArray[np.float64]
    """From metres in the world to voxels, whose centres are whole numbers."""
    indices: NDArray[np.integer]
    """x, y and z, as (n, 3)."""
    metres: NDArray[np.float32]


def read_sdf(path: Path) -> SparseField:
    with input_errors(path):
        data = path.read_bytes()
    head = np.frombuffer(data[: _HEAD.itemsize].ljust(_HEAD.itemsize, b"\0"), _HEAD)[0]
    count = int(head["n"])
    if len(data) != _HEAD.itemsize + 16 * count:
        raise InputError(f"{path} is cut off, or is not a sparse .sdf file of SG-NN's")
    indices = np.frombuffer(data, "<u4", 3 * count, _HEAD.itemsize).reshape(-1, 3)
    metres = np.frombuffer(data, "<f4", count, _HEAD.itemsize + 12 * count)
    to_grid = head["to_grid"].astype(np.float64)
    if (indices >= head["shape"]).any() or not (np.isfinite(to_grid).all() and head["voxel"] > 0):
        raise InputError(f"{path} is damaged: its voxels do not fit its header")
    # The shortest decimal, so that 0.02 is 0.02.
    return SparseField(float(str(head["voxel"])), to_grid, indices.astype(np.int64), metres)


def write_sdf(path: Path, field: SparseField) -> None:
    """Indices may be negative: the grid is moved to begin at about the lowest."""
    lowest = field.indices.min(axis=0) if len(field.indices) else np.zeros(3, int)
    corner = np.linalg.solve(field.to_grid, [*lowest, 1])[:3]
    # In map coordinates, float32 would move the scan by decimetres. So the shift is fitted to the
    # rounded turn, and the indices take up the whole voxels by which the shift is rounded.
    to_grid = field.to_grid.astype(np.float32)
    shift = -to_grid[:3, :3] @ corner
    rounded = shift.astype(np.float32)
    to_grid[:3, 3] = np.where(rounded < shift - 0.5, np.nextafter(rounded, np.inf), rounded)
    indices = field.indices - lowest + np.rint(to_grid[:3, 3] - shift).astype(np.int64)
    head = np.array((indices.max(axis=0, initial=0) + 1, field.voxel, to_grid, len(indices)), _HEAD)
    with whole_file(path) as partial, partial.open("wb") as file:
        for part in (head, indices.astype("<u4"), field.metres.astype("<f4")):
            file.write(part.tobytes())
