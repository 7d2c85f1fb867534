"""Small surveys for tests, written and read back with laspy as an independent party."""

from functools import cache

import laspy
import numpy as np
import pyproj

from terrasigma.simulate import simulate_survey

CORNER = np.array([500_000.0, 5_000_000.0, 100.0])
FIELDS = ("confidence", "aleatoric", "epistemic")


@cache
def survey(seed=2_000_000, size=80, density=6, landscape="suburb"):
    """Seeds this high were not used to train the built-in model."""
    return simulate_survey(seed, size=size, landscape=landscape, density=density)


def write_tile(path, xyz, *, crs=32631, point_format=6, scales=(0.001,) * 3, **dimensions):
    header = laspy.LasHeader(
        point_format=point_format, version="1.4" if point_format > 5 else "1.2"
    )
    header.scales = scales
    header.offsets = np.floor(np.median(xyz, axis=0)) if len(xyz) else np.zeros(3)
    if crs:
        header.add_crs(pyproj.CRS.from_user_input(crs))
    las = laspy.LasData(header)
    las.x, las.y, las.z = np.transpose(xyz)
    for name, values in dimensions.items():
        if name not in las.point_format.dimension_names:
            las.add_extra_dim(laspy.ExtraBytesParams(name, np.float32))
        las[name] = np.array(np.broadcast_to(values, len(xyz)))
    las.write(path)
    return path


def write_survey(path, scene=None, *, xyz=None, **options):
    scene = scene or survey()
    names = ("classification", "return_number", "number_of_returns")
    dimensions = {name: getattr(scene, name) for name in names}
    return write_tile(path, scene.xyz + CORNER if xyz is None else xyz, **(dimensions | options))


def labels(path):
    """Rows of class and fields."""
    las = laspy.read(path)
    return np.column_stack([np.asarray(las[name]) for name in ("classification", *FIELDS)])
