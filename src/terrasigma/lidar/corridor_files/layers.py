"""A corridor as layers for QGIS, and the same rows as CSV."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageColor

from terrasigma.io.geopackage import CommonSystem, Layer, columns_of
from terrasigma.io.tables import csv_table
from terrasigma.lidar.auditing.geopackage import finding_columns
from terrasigma.report import page
from terrasigma.report.corridor_colours import CHANCES, COLOURS
from terrasigma.report.corridor_facts import Drawings, Fault, Lines


def _interval(name: str) -> dict[str, tuple[str, Any]]:
    parts = {"": "value", "_lower": "lower", "_upper": "upper"}
    return {f"{name}{suffix}_m": (f"{name}.{part}", float) for suffix, part in parts.items()}


# Each column's attribute of a row, and its type.
_TOWER_COLUMNS = {
    "tower": ("id", np.int32),
    "tile": ("tile", str),
    **{axis: (axis, float) for axis in "xyz"},
    "height_m": ("height", float),
    "points": ("points", np.int64),
}
_SPAN_COLUMNS = {
    "length_m": ("length", float),
    "bearing": ("bearing", float),
    "conductors": ("conductors", np.int32),
    "tile": ("tile", str),
}
_CONDUCTOR_COLUMNS = {
    "conductor": ("id", np.int32),
    "span": ("span", np.int32),
    "length_m": ("length", float),
    "is_whole": ("is_whole", bool),
    **_interval("sag"),
    **_interval("height"),
    "constant_m": ("constant", float),
    "swing": ("swing", float),
    "points": ("points", np.int64),
    "rms_m": ("rms", float),
    "tile": ("tile", str),
}
_CLEARANCE_COLUMNS = {
    "span": ("span", np.int32),
    "conductor": ("conductor", np.int32),
    "obstacle": ("to", str),
    **_interval("distance"),
    "limit_m": ("limit", float),
    "probability": ("probability", float),
    "is_nearest": ("is_nearest", bool),
    "along_m": ("along", float),
    "tile": ("tile", str),
}
_FAULT_COLUMNS = {
    "rank": ("finding.rank", np.int32),
    "kind": ("kind", str),
    "action": ("action", str),
}
_STRETCH_COLUMNS = {"start_m": ("start", float), "end_m": ("end", float)}
_DEGREE_DECIMALS = 8


def corridor_layers(lines: Lines, drawings: Drawings, common: CommonSystem) -> list[Layer]:
    """Shapes are in the CRS of most tiles; columns of coordinates stay in their own tile's."""
    towers, spans, wires, clearances = lines.towers, lines.spans, lines.conductors, lines.clearances

    def layer(name: str, kind: str, columns: dict, shapes: Iterable[tuple[Any, str]]) -> Layer:
        values = {"chances": CHANCES, "colours": COLOURS, "rgb": ImageColor.getrgb}
        qml = page.render("corridor.qml", layer=name, **values)
        for column in columns.values():
            if column.dtype.kind == "f":
                column[np.isinf(column)] = np.nan
        return Layer(name, columns, [common.moved(*shape) for shape in shapes], qml, kind)

    of_clearances = (
        columns_of(clearances, _CLEARANCE_COLUMNS)
        | _coordinates(("x", "y", "z"), [c.obstacle for c in clearances])
        | _coordinates(("wire_x", "wire_y", "wire_z"), [c.wire for c in clearances])
    )
    of_spans = (
        columns_of(spans, {"span": ("id", np.int32)})
        | _ids(spans, "start_tower", "end_tower")
        | columns_of(spans, _SPAN_COLUMNS)
        | _coordinates(("start_x", "start_y", "end_x", "end_y"), [s.ends for s in spans])
    )
    of_wires, of_towers = columns_of(wires, _CONDUCTOR_COLUMNS), columns_of(towers, _TOWER_COLUMNS)
    reaches = (((c.wire, c.obstacle), c.tile) for c in clearances)
    curves = ((drawings.vertices[wire.id], wire.tile) for wire in wires)
    outlines = ((fault.finding.outline, fault.finding.tile) for fault in lines.faults)
    return [
        layer("clearances", "LineString Z", of_clearances, reaches),
        layer("conductors", "LineString Z", of_wires, curves),
        layer("spans", "LineString", of_spans, ((span.ends, span.tile) for span in spans)),
        layer("towers", "Point", of_towers, (([(t.x, t.y)], t.tile) for t in towers)),
        layer("findings", "Polygon", _fault_columns(lines.faults), outlines),
    ]


def write_csv(path: Path, layer: Layer, in_degrees: bool) -> None:
    """To the millimetre. What is not known is an empty cell."""

    def cells(name: str, column: np.ndarray) -> list:
        if column.dtype.kind == "b":
            return column.astype(int).tolist()
        if column.dtype.kind != "f":
            return column.tolist()
        is_angle = in_degrees and name.rpartition("_")[2] in ("x", "y")
        rounded = column.round(_DEGREE_DECIMALS if is_angle else 3 + (name == "probability"))
        return np.ma.masked_invalid(rounded + 0).tolist()

    with csv_table(path, list(layer.columns)) as write:
        write(zip(*(cells(*item) for item in layer.columns.items()), strict=True))


def _fault_columns(faults: Sequence[Fault]) -> dict[str, np.ndarray]:
    own = columns_of(faults, _FAULT_COLUMNS) | _ids(faults, "span", "conductor")
    own |= columns_of(faults, _STRETCH_COLUMNS)
    return own | finding_columns([fault.finding for fault in faults])


def _coordinates(names: Sequence[str], places: Sequence[object]) -> dict[str, np.ndarray]:
    return dict(zip(names, np.array(places, float).reshape(-1, len(names)).T.copy(), strict=True))


def _ids(rows: Sequence[object], *fields: str) -> dict[str, np.ndarray]:
    """Of what may be None."""
    columns = {field: list(map(attrgetter(field), rows)) for field in fields}
    return {
        field: np.ma.array([id or 0 for id in ids], np.int32, mask=[id is None for id in ids])
        for field, ids in columns.items()
    }
