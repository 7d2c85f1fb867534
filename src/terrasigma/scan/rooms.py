"""A finished surface in metres, and its files."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.io.meshes import write_mesh
from terrasigma.io.new_cloud import COLOURS, CloudFormat, centre_and_reach, fits, write_chunks
from terrasigma.report.scan import sigma_colours
from terrasigma.scan.surfaces import Surface
from terrasigma.scan.volume import Reference, Volume

_FINE_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class Room:
    xyz: NDArray[np.float64]
    """In the scan's own frame, and in metres."""
    faces: NDArray[np.int32]
    normals: NDArray[np.float64]
    areas: NDArray[np.float64]
    """Square metres, for each vertex."""
    sigma: NDArray[np.float32]
    is_invented: NDArray[np.bool_]
    reference: Reference

    @classmethod
    def of(cls, surface: Surface, sigma: NDArray, volume: Volume) -> Room:
        grid, (normals, areas) = volume.grid, surface.normals_and_areas()
        # The grid of an .sdf file may be a mirror image.
        faces = surface.faces if np.linalg.det(grid.axes) > 0 else surface.faces[:, ::-1]
        return cls(
            grid.to_world(surface.vertices),
            faces,
            normals @ grid.axes,
            areas * grid.voxel**2,
            sigma.astype(np.float32),
            surface.is_invented,
            volume.reference,
        )


def save_mesh(path: Path, room: Room) -> None:
    fields = dict(zip(COLOURS, sigma_colours(room.sigma).T, strict=True))
    fields |= {"sigma": room.sigma, "synthetic": room.is_invented.astype(np.uint8)}
    write_mesh(path, room.xyz / room.reference.metres, room.faces, fields)


def save_cloud(path: Path, room: Room) -> None:
    xyz = room.xyz / room.reference.metres
    offsets, reach = centre_and_reach(np.array([xyz.min(axis=0), xyz.max(axis=0)]))
    scales = np.where(fits(reach, _FINE_STEP), _FINE_STEP, 10 * _FINE_STEP)
    extras = {"sigma": np.dtype(np.float32)}
    form = CloudFormat(scales, offsets, room.reference.wkt, True, extras, date.today())
    fields = dict(zip(COLOURS, 257 * sigma_colours(room.sigma).T.astype(np.uint16), strict=True))
    fields |= dict.fromkeys(("return_number", "number_of_returns"), np.ones(len(xyz), np.uint8))
    write_chunks(path, form, [(xyz, fields | {"sigma": room.sigma, "synthetic": room.is_invented})])
