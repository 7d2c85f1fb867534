"""Large tiles for timing, pieced together from squares of real surveys."""

from collections import defaultdict
from itertools import cycle, product
from pathlib import Path

import laspy
import numpy as np

SQUARE = 50.0
# Towns, farmland and forest, each flown at no less than the mosaic's density.
SOURCES = {
    5: [
        "train/nl-ahn3-delft-1.laz",
        "train/fr-lidarhd-0484-6633-farmland.laz",
        "validation/br-atlantic-forest.laz",
        "validation/no-holtalen.laz",
        "validation/us-ca-klamath-forest.laz",
    ],
    50: [
        "train/fr-lidarhd-0689-6736-a.laz",
        "train/fr-lidarhd-0689-6736-b.laz",
        "train/nl-ahn4-amsterdam-2496-9727.laz",
    ],
}
COPIED = [
    *("intensity", "return_number", "number_of_returns"),
    *("classification", "gps_time", "point_source_id"),
]
# The most that point formats 0 to 5 hold.
_NARROW = {"return_number": 7, "number_of_returns": 7, "classification": 31}


def _squares(path: Path, density: int, random: np.random.Generator) -> list[dict]:
    """Whole squares, thinned at random to the density and left in the order they were flown."""
    las = laspy.read(path)
    xyz = las.xyz - las.xyz.min(axis=0)
    place = (xyz[:, 0] // SQUARE) * 1000 + xyz[:, 1] // SQUARE
    wanted, squares = int(density * SQUARE**2), []
    for key, count in zip(*np.unique(place, return_counts=True), strict=True):
        if count >= wanted:
            rows = np.sort(random.choice(np.flatnonzero(place == key), wanted, replace=False))
            corner = [key // 1000 * SQUARE, key % 1000 * SQUARE, np.quantile(xyz[rows, 2], 0.02)]
            names = set(COPIED) & set(las.point_format.dimension_names)
            squares.append({"xyz": xyz[rows] - corner} | {n: np.array(las[n])[rows] for n in names})
    return squares


def write_mosaic(
    data: Path, path: Path, density: int, n_points: int, tile_metres: int = 0, point_format: int = 6
) -> None:
    """A square of at least `n_points`: one file, or a folder of tiles with the same points."""
    from pyproj import CRS

    random = np.random.default_rng(0)
    squares = [s for name in SOURCES[density] for s in _squares(data / name, density, random)]
    side = int(np.ceil((n_points / density) ** 0.5 / SQUARE))
    header = laspy.LasHeader(
        version="1.4" if point_format > 5 else "1.2", point_format=point_format
    )
    header.scales, header.offsets = [0.01] * 3, [500_000, 5_000_000, 0]
    header.add_crs(CRS.from_epsg(32631))
    files = defaultdict(list)
    for (row, column), square in zip(product(range(side), repeat=2), cycle(squares)):
        place = [int(k * SQUARE // (tile_metres or 1)) for k in (column, row)]
        file = path / "{:03}_{:03}.laz".format(*place) if tile_metres else path
        files[file].append((row, column, square))
    for file, placed in files.items():
        file.parent.mkdir(exist_ok=True)
        with laspy.open(file, "w", header=header) as writer:
            for row, column, square in placed:
                points = laspy.ScaleAwarePointRecord.zeros(len(square["xyz"]), header=header)
                xyz = square["xyz"] + header.offsets + [column * SQUARE, row * SQUARE, 0]
                points.x, points.y, points.z = xyz.T
                for name in square.keys() - {"xyz"}:
                    is_wide = point_format < 6 and name in _NARROW
                    points[name] = square[name].clip(max=_NARROW[name]) if is_wide else square[name]
                writer.write_points(points)
