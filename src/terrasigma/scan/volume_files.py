"""Volumes to and from `.tsdf` files, which keep all of one, and SG-NN's `.sdf`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.sdf import SparseField, read_sdf, write_sdf
from terrasigma.io.volume_file import read_volume, write_volume
from terrasigma.scan.blocks import FARTHEST_BLOCK, SIDE, Blocks, Grid, distinct
from terrasigma.scan.volume import (
    FREE,
    MOST_BLOCKS,
    UNSEEN,
    WITHOUT_FRAMES,
    Reference,
    Volume,
    check_voxel,
    distances,
    encoded,
    in_steps,
)

MEAN_FILE, STD_FILE = "mean.sdf", "std.sdf"
"""As `complete` names them."""
_UNKNOWN_NOISE = 0.25
"""In voxels: an `.sdf` file does not say how well its frames agreed."""
_FAR_FROM_ORIGIN = 16_000
"""In metres: beyond this, a float32 rounds by a millimetre."""


def lost_in_sdf(volume: Volume) -> tuple[str, ...]:
    """Notes on what of the scan's own frame an `.sdf` file cannot hold."""
    grid, reference = volume.grid, volume.reference
    losses = {
        "an .sdf file is in metres and has no CRS; a .tsdf keeps the scan's own": (
            reference != Reference()
        ),
        "this far from the origin, an .sdf file may lie half a voxel off along each axis": (
            np.linalg.norm(grid.origin) > _FAR_FROM_ORIGIN
        ),
    }
    return tuple(filter(losses.__getitem__, losses))


def save_volume(path: Path, volume: Volume, room_axes: NDArray) -> None:
    grid, codes = volume.grid, volume.codes
    if path.suffix.lower() == ".sdf":
        row, *within = np.nonzero((codes.values != UNSEEN) & (codes.values != FREE))
        voxels = SIDE * codes.places[row] + np.transpose(within)
        return save_sdf(path, grid, voxels, distances(codes.values[row, *within]))
    blocks = {"places": codes.places, "codes": codes.values, "noise": volume.noise.values}
    told = vars(grid) | vars(volume.reference) | {"widening": volume.widening}
    return write_volume(path, told | blocks | {"room_axes": room_axes})


def save_sdf(path: Path, grid: Grid, voxels: NDArray, values: NDArray) -> None:
    """`values` are in voxels."""
    write_sdf(path, SparseField(grid.voxel, grid.from_world, voxels, values * grid.voxel))


def load_tsdf(path: Path) -> tuple[Volume, NDArray[np.float64]]:
    """With the room's axes, which need not be the grid's."""
    told = read_volume(path)
    try:
        grid = Grid(told["axes"].reshape(3, 3), told["origin"].reshape(3), float(told["voxel"]))
        places, shape = told["places"].astype(np.int64).reshape(-1, 3), (-1, SIDE, SIDE, SIDE)
        codes = told["codes"].astype(np.int8, casting="no").reshape(shape)
        noise = told["noise"].astype(np.uint8, casting="no").reshape(codes.shape)
        reference = Reference(tuple(map(float, told["metres"].reshape(3))), str(told["wkt"]))
        room_axes = told.get("room_axes", grid.axes).reshape(3, 3)
        _check(grid, places)
        _check(replace(grid, axes=room_axes), places)
        widening = float(told["widening"])
        if len(distinct(places)) != len(places) or not min(widening, *reference.metres) > 0:
            raise ValueError(path)
        volume = Volume.of(grid, places, codes, noise)
        return replace(volume, reference=reference, widening=widening), room_axes
    except (InputError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its parts do not fit together") from error


def load_sdf(path: Path) -> tuple[Volume, bool]:
    """And whether `complete` wrote it. Then only the voxels beside measured surface are kept."""
    field, spreads = read_sdf(path), path.with_name(STD_FILE)
    is_known = ~np.isnan(field.metres)
    if is_completed := path.name == MEAN_FILE and spreads.is_file():
        if not np.array_equal((spread := read_sdf(spreads)).indices, field.indices):
            raise InputError(f"{spreads} is not of the same run as {MEAN_FILE}; move it away")
        is_known &= spread.metres == 0
    try:
        axes, origin = field.to_grid[:3, :3] * field.voxel, np.linalg.inv(field.to_grid)[:3, 3]
        _check(grid := Grid(axes, origin, field.voxel), distinct(field.indices // SIDE))
    except (InputError, ValueError) as error:
        raise InputError(
            f"{path} is too large, or its matrix does not suit voxels of {field.voxel:g} m"
        ) from error
    found = encoded(field.metres[is_known].astype(np.float64) / field.voxel)
    codes = Blocks.of_voxels(field.indices[is_known], found, UNSEEN)
    noise = np.full(codes.values.shape, in_steps(np.array(_UNKNOWN_NOISE)))
    volume = Volume.of(grid, codes.places, codes.values, noise)
    return replace(volume, widening=WITHOUT_FRAMES), is_completed


def _check(grid: Grid, places: NDArray) -> None:
    check_voxel(grid.voxel)
    is_square = np.allclose(grid.axes @ grid.axes.T, np.eye(3), atol=1e-3)
    is_near = len(places) <= MOST_BLOCKS and np.abs(places).max(initial=0) < FARTHEST_BLOCK
    if not (is_square and is_near and np.isfinite(grid.origin).all()):
        raise ValueError(grid)
