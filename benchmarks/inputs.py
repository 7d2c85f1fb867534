"""Inputs for every command in three sizes, made by repeating real files side by side."""

import shutil
import sys
from pathlib import Path

import laspy
import numpy as np
import rasterio

import terrasigma
from terrasigma import road, roofs, spectral
from terrasigma.lidar.auditing.folder import open_audit
from terrasigma.lidar.reviewing.verdicts import CONFIRMED, Verdict, add_verdict
from terrasigma.scan.sources import Reading, open_scan

TOWN, LINE = "lidar/train/nl-ahn3-delft-2.laz", "lidar/train/nl-ahn4-corridor-12an2-20.laz"
GROUND = 2
CUBE, ROOM = "spectral/jasper_ridge", "scans/sun3d_office"
# How many of each. The small ones are the files themselves.
COPIES = {
    "small": {"town": 1, "line": 1, "cube": 1, "photos": 2, "room": 1},
    "usual": {"town": 15, "line": 5, "cube": 64, "photos": 3, "room": 2},
    "tenfold": {"town": 150, "line": 50, "cube": 640, "photos": 30, "room": 20},
}


def places(count: int, size: np.ndarray) -> np.ndarray:
    """The corners of `count` rectangles that make about a square."""
    rows = min(
        (n for n in range(1, count + 1) if count % n == 0),
        key=lambda n: abs(n * size[1] - count // n * size[0]),
    )
    return np.array([(x, y) for y in range(rows) for x in range(count // rows)])


def repeat_tile(source: Path, path: Path, count: int) -> None:
    las = laspy.read(source)
    stored = np.array([las.X, las.Y])
    size = np.ptp(stored, axis=1) + 1
    with laspy.open(path, "w", header=las.header) as writer:
        for place in places(count, size):
            las.X, las.Y = stored + (place * size)[:, None]
            writer.write_points(las.points)


def repeat_raster(source: Path, path: Path, count: int) -> None:
    with rasterio.open(source) as raster:
        tile = raster.read()
    n_bands, height, width = tile.shape
    across, down = places(count, np.array([width, height])).max(axis=0) + 1
    size, row = (width * across, height * down, n_bands), np.tile(tile, across)
    with rasterio.open(path, "w", "ENVI", *size, dtype=tile.dtype, interleave="bil") as large:
        for k in range(down):
            large.write(row, window=((k * height, (k + 1) * height), (0, size[0])))


def repeat_room(source: Path, folder: Path, count: int) -> None:
    """Each starts where the last one ends, so that they make one surface."""
    scan = open_scan(source, Reading())
    extent = np.ptp(np.quantile(scan.volume.crossings()[0], [0.01, 0.99], axis=0), axis=0)
    steps = (scan.volume.grid.voxel * extent[:, None] * scan.axes)[:2]
    poses = np.tile(scan.frames.poses, (count, 1, 1, 1))
    (folder / "depth").mkdir(parents=True)
    for copy, place in enumerate(places(count, extent)):
        poses[copy, :, :3, 3] += place @ steps
        for image in (source / "depth").iterdir():
            shutil.copyfile(image, folder / "depth" / f"{copy:03}{image.name}")
    shutil.copyfile(source / "camera.json", folder / "camera.json")
    np.savetxt(folder / "poses.txt", poses.reshape(-1, 16))


def reviewed_audit(tile: Path, folder: Path) -> None:
    terrasigma.audit(tile, folder, scheme="ahn")
    audit = open_audit(folder)
    findings = audit.findings()[:20]
    for finding, rows in zip(findings, audit.rows(findings), strict=True):
        codes = np.full(len(rows), GROUND, np.uint8)
        facts = CONFIRMED, rows, rows, codes, finding.reason, "benchmark"
        add_verdict(audit.folder, Verdict(audit.tiles[finding.tile].sha256, *facts))


def write_inputs(data: Path, folder: Path, size: str) -> None:
    copies = COPIES[size]
    folder.mkdir()
    repeat_tile(data / TOWN, folder / "town.laz", copies["town"])
    repeat_tile(data / LINE, folder / "line.laz", copies["line"])
    terrasigma.classify(folder / "town.laz", folder / "classified.laz")
    reviewed_audit(folder / "town.laz", folder / "audit")
    found = roofs.classify(folder / "town.laz").roofs
    types = (f"{roof.id},{'even' if k % 2 else 'odd'}\n" for k, roof in enumerate(found))
    (folder / "types.csv").write_text("id,type\n" + "".join(types))
    for name in ("cube", "labels"):
        repeat_raster(data / CUBE / f"{name}.tif", folder / f"{name}.img", copies["cube"])
    spectral.train(
        data / CUBE / "cube.tif", data / CUBE / "train.tif", folder / "cube.tsm", steps=20
    )
    spectral.predict(folder / "cube.img", folder / "cube.tsm", folder / "classes.tif")
    repeat_room(data / ROOM, folder / "room", copies["room"])
    frames = sorted(path.parent for path in (data / "road").glob("*/depth.png"))
    for frame in frames[: copies["photos"]]:
        shutil.copytree(frame, folder / "photos" / frame.name)
    road.measure(folder / "photos", folder / "street", depth=data / "road/zoedepth_pred")


if __name__ == "__main__":
    write_inputs(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
