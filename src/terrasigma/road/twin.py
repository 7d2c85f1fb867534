"""Objects on the Earth, with the error of each place, for a digital twin."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyproj
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.geopackage import Layer, text_column, write_layers
from terrasigma.io.poses import Pose
from terrasigma.road.objects import RoadObject
from terrasigma.road.results import COLUMNS, PhotoResult, row_of

# A two-dimensional normal holds 90% within this many sigma.
_ELLIPSE = math.sqrt(-2 * math.log(0.1)) * np.exp(2j * np.pi * np.arange(32) / 32)
# Of an object's bearing in the photo, in radians.
_BEARING_SIGMA = 0.005
_SLACK_DEGREES = 3.0


class Earth:
    """Offsets are laid out on the ellipsoid, so any projection, unit and grid north will do."""

    def __init__(self, crs: object) -> None:
        try:
            self.crs = pyproj.CRS.from_user_input(crs).to_2d()
        except pyproj.exceptions.CRSError as error:
            raise InputError(f"--crs {crs} is not known; give a code such as EPSG:27700") from error
        if not (self.crs.is_projected or self.crs.is_geographic):
            raise InputError(f"--crs {crs} is neither projected nor geographic")
        self._to_degrees = pyproj.Transformer.from_crs(self.crs, 4326, always_xy=True)

    def degrees(self, pose: Pose, name: str = "the camera") -> tuple[float, float]:
        longitude, latitude = self._to_degrees.transform(pose.x, pose.y)
        if not self._covers(longitude, latitude):
            raise InputError(
                f"the pose of {name}, ({pose.x:.10g}, {pose.y:.10g}), lies outside "
                f"{self.crs.name}; check --crs, and that easting or longitude comes first"
            )
        return longitude, latitude

    def is_in_degrees(self, pose: Pose) -> bool:
        """Read as metres, a longitude and latitude would lie at the grid's false origin."""
        is_grid = self.crs.is_projected and self.crs.area_of_use is not None
        return is_grid and self._covers(pose.x, pose.y)

    def _covers(self, longitude: float, latitude: float) -> bool:
        area = self.crs.area_of_use
        west, south, east, north = area.bounds if area else (-180, -90, 180, 90)
        span = east - west + 360 * (east < west) + 2 * _SLACK_DEGREES
        return (
            abs(longitude) <= 360
            and max(south - _SLACK_DEGREES, -90) < latitude < min(north + _SLACK_DEGREES, 90)
            and (longitude - west + _SLACK_DEGREES) % 360 <= span
        )

    def from_degrees(self, longitude: NDArray | float, latitude: NDArray | float) -> tuple:
        return self._to_degrees.transform(longitude, latitude, direction="INVERSE")

    def place(self, pose: Pose, offsets: NDArray[np.complex128]) -> list[list[float]]:
        """From metres to the right + i × forward."""
        east, north = (np.full(len(offsets), angle) for angle in self.degrees(pose))
        bearings = pose.heading + 90 - np.angle(offsets, deg=True)
        longitude, latitude, _ = pyproj.Geod(ellps="WGS84").fwd(east, north, bearings, abs(offsets))
        return np.transpose(self.from_degrees(longitude, latitude)).tolist()


def position_sigmas(own: RoadObject, pose: Pose) -> tuple[float, float]:
    """In metres, along the line of sight and across it."""
    distance, position = own.distance.value, pose.sigma_m or 0
    along = distance * math.hypot(own.shared_sigma, own.own_sigma)
    across = distance * math.hypot(_BEARING_SIGMA, math.radians(pose.sigma_deg or 0))
    return math.hypot(along, position), math.hypot(across, position)


def write_twin(
    path: Path, photos: Sequence[PhotoResult], poses: Mapping[str, Pose], earth: Earth
) -> None:
    placed = [photo for photo in photos if photo.name in poses]
    rows, points, ellipses, outlines = [], [], [], []
    for photo in placed:
        pose = poses[photo.name]
        height = photo.given_height or photo.camera_height
        ground = math.nan if pose.z is None else pose.z - height
        for own in photo.objects:
            centre, (along, across) = complex(own.x, own.y), position_sigmas(own, pose)
            ellipse = (along * _ELLIPSE.real + 1j * across * _ELLIPSE.imag) * centre / abs(centre)
            points.append(earth.place(pose, np.array([centre])))
            ellipses.append(earth.place(pose, centre + ellipse))
            outlines.append(earth.place(pose, np.array(own.outline) @ [1, 1j]))
            bearing = (pose.heading + math.degrees(math.atan2(own.x, own.y))) % 360
            rows.append([*row_of(photo.name, own), along, across, bearing, ground])
    names = (*COLUMNS, "sigma_along_m", "sigma_across_m", "bearing_deg", "road_z_m")
    columns = _columns(names, rows)
    keys = {name: columns[name] for name in ("image", "id", "class")}
    cameras = _columns(
        ("image", "heading_deg", "z_m", "sigma_m", "sigma_deg", "shared_sigma"),
        [
            [photo.name, pose.heading, pose.z, pose.sigma_m, pose.sigma_deg, photo.shared_sigma]
            for photo in placed
            for pose in [poses[photo.name]]
        ],
    )
    stations = [[[poses[photo.name].x, poses[photo.name].y]] for photo in placed]
    layers = [
        Layer("objects", columns, points, kind="Point"),
        Layer("uncertainty", keys, ellipses),
        Layer("outlines", keys, outlines),
        Layer("cameras", cameras, stations, kind="Point"),
    ]
    write_layers(path, layers, earth.crs)


def _columns(names: Sequence[str], rows: Sequence[Sequence]) -> dict[str, np.ndarray]:
    kinds = {"id": int, "points": int, "is_cut": bool}
    return {
        name: text_column(cells)
        if name in ("image", "class")
        else np.array(cells, kinds.get(name, float))
        for k, name in enumerate(names)
        for cells in [[row[k] for row in rows]]
    }
