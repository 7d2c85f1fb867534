"""An inventory as a GeoPackage, a CSV file and a page."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ImageColor

from terrasigma import __version__
from terrasigma.io.geopackage import CommonSystem, Layer, write_layers
from terrasigma.io.tables import csv_table
from terrasigma.lidar.instances.combining import FITTED_WEIGHTS
from terrasigma.lidar.instances.inventory import Inventory, worst_first
from terrasigma.lidar.instances.measures import Columns
from terrasigma.lidar.instances.outlines import Outlines
from terrasigma.lidar.instances.result import ObjectsResult
from terrasigma.lidar.instances.search import Frame
from terrasigma.report import objects as report
from terrasigma.report import page

_BATCH = 20_000
_DECIMALS = {"x": 8, "y": 8, "z": 3, "height_m": 2, "area_m2": 2, "length_m": 2, "cdm": 2}


def write_geopackage(path: Path, inventory: Inventory) -> None:
    """Shapes are in the CRS of most tiles; `x`, `y` and `z` stay in their own tile's."""
    frames = inventory.frames
    common = CommonSystem({m.name: frame.crs for frame in frames for m in frame.members})

    def placed(frame: Frame, metres: np.ndarray) -> np.ndarray:
        corners, name = frame.units.to_file(metres), frame.members[0].name
        return np.array(common.moved(corners.tolist(), name)) if frames[1:] else corners

    def shapes(outlines: Iterable[Outlines]) -> list[bytes]:
        each = zip(frames, outlines, strict=True)
        moved = (replace(own, corners=placed(frame, own.corners)) for frame, own in each)
        return [shape for own in moved for shape in own.well_known_binary()]

    boxes = [
        placed(frame, box[[[0, 1], [2, 1], [2, 3], [0, 3]]]).tolist() if n_points else ()
        for frame in frames
        for box, n_points in zip(frame.bounds, frame.points, strict=True)
    ]
    qml = page.render("objects.qml", colours=report.KIND_COLOURS, rgb=ImageColor.getrgb)
    outlines = shapes(frame.objects.outlines for frame in frames)
    layers = [
        Layer("objects", inventory.objects, outlines, qml, "MultiPolygon"),
        Layer("tiles", inventory.tiles, boxes),
    ]
    if inventory.references:
        outlines = shapes(reference.outlines for reference in inventory.references)
        layers.append(Layer("reference", inventory.compared, outlines, kind="MultiPolygon"))
    write_layers(path, layers, common.crs)


def write_table(path: Path, objects: Columns) -> None:
    """The worst first."""
    order = worst_first(objects["combined"], objects["points"])
    with csv_table(path, [*objects]) as write:
        for first in range(0, len(order), _BATCH):
            rows = order[first : first + _BATCH]
            write(zip(*(_cells(name, own[rows]) for name, own in objects.items()), strict=True))


def _cells(name: str, values: np.ndarray) -> list:
    if values.dtype.kind != "f":
        return (values.astype(int) if values.dtype == bool else values).tolist()
    cells = values.round(_DECIMALS.get(name, 4)).astype(object)
    cells[np.isnan(values)] = ""
    return cells.tolist()


def write_page(path: Path, inventory: Inventory, result: ObjectsResult) -> None:
    """The maps show the frame with the most objects."""
    counts = [len(frame.objects) for frame in inventory.frames]
    frame, first = inventory.frames[k := int(np.argmax(counts))], sum(counts[:k])
    rows, found = slice(first, first + counts[k]), frame.objects.found
    marked = [(rank, own.id - 1 - first) for rank, own in enumerate(result.worst_objects, 1)]
    drawn = frame.objects.runs, found.xyz[:, :2], inventory.objects["kind"][rows]
    maps = report.draw_maps(*drawn, inventory.objects["combined"][rows], marked)
    html = page.render(
        "objects.html",
        result=result,
        maps=maps,
        is_fitted=result.weights == FITTED_WEIGHTS,
        version=__version__,
        **report.page_parts(result.tiles, result.problems),
    )
    path.write_text(html, encoding="utf-8")
