"""The files that `accuracy` writes."""

import json
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, astuple, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma import __version__
from terrasigma.io.crs import declared_crs
from terrasigma.io.geopackage import CommonSystem, Layer, Ring, columns_of, write_layers
from terrasigma.io.locations import Location
from terrasigma.io.outputs import whole_file
from terrasigma.io.tables import csv_table
from terrasigma.lidar.blocks import CELL_METRES
from terrasigma.lidar.positions.coverage import Cover, Gauge
from terrasigma.lidar.positions.residuals import Residuals
from terrasigma.lidar.positions.squares import density_squares, overlap_squares
from terrasigma.lidar.positions.survey import Frame, Survey
from terrasigma.report.accuracy import render_page
from terrasigma.report.accuracy_facts import AccuracyResult, Checkpoint, LocalArea, Strip, StripPair
from terrasigma.report.accuracy_maps import (
    LAND,
    NOTHING,
    VOID,
    WATER,
    Plan,
    Squares,
    graded_style,
    scales_of,
)

NAMES = RESULT, PAGE, LAYERS, RESIDUALS = (
    "accuracy.json",
    "report.html",
    "accuracy.gpkg",
    "residuals.csv",
)
_MOST_VOIDS = 10_000
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
_KINDS: dict[object, type] = {float: float, int: np.int64, bool: bool}


def write_files(
    folder: Location,
    result: AccuracyResult,
    subject: str,
    survey: Survey,
    gauge: Gauge,
    compared: NDArray,
    found: Residuals | None,
) -> None:
    """Maps are of one frame: that of the checkpoints, or else the largest."""
    frame = max(
        survey.frames,
        key=lambda f: (
            bool(found and found.frame == f.member.frame),
            f.cells["first_returns"].sum(),
        ),
    )
    own = survey.frames.index(frame)
    if survey.frames[1:]:
        cells = set(map(tuple, frame.cells["place"].tolist()))
        places = np.column_stack([compared["x"], compared["y"]]) // CELL_METRES
        compared = compared[[tuple(place) in cells for place in places.tolist()]]
    squares = {
        "density": density_squares(frame, survey.covers(survey.gauge)[own]),
        "rmsdz": overlap_squares(compared),
    }
    cover = survey.covers(gauge)[own]
    plan = Plan(frame.cells, lambda x, y: _ground(cover, x, y), frame.units.from_file, squares)
    with ExitStack() as stack:
        # The last to be entered takes its name first, so the result vouches for the others.
        paths = {name: stack.enter_context(whole_file(folder / name)) for name in NAMES}
        _write_layers(paths[LAYERS], result, survey, gauge, frame, squares)
        _write_residuals(paths[RESIDUALS], result.checkpoints.points if result.checkpoints else ())
        paths[PAGE].write_text(render_page(result, subject, plan, __version__), encoding="utf-8")
        text = json.dumps(asdict(result), default=str)
        plain = json.loads(text, parse_constant=lambda _: None)
        paths[RESULT].write_text(json.dumps(plain, indent=2) + "\n", encoding="utf-8")


def _ground(cover: Cover, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.uint8]:
    keys = cover.keys(x, y)
    kinds = [cover.solid.holds(keys), cover.land.holds(keys), cover.holes.holds(keys)]
    return np.select(kinds, [LAND, VOID, WATER], NOTHING).astype(np.uint8)


def _write_residuals(path: Path, points: Sequence[Checkpoint]) -> None:
    def cell(name: str, value: object) -> str | float:
        if isinstance(value, float):
            return round(value, 9 if name in "xy" else 4) if math.isfinite(value) else ""
        return "" if value is None else str(value)

    names = [field.name for field in fields(Checkpoint)]
    with csv_table(path, names) as write:
        write([*map(cell, names, astuple(point), strict=True)] for point in points)


def _columns(rows: Sequence[object], kind: type) -> dict[str, np.ndarray]:
    """A column for each field of a dataclass."""
    kinds = {f.name: (f.name, _KINDS.get(f.type, object)) for f in fields(kind)}
    return columns_of(rows, kinds)


def _write_layers(
    path: Path,
    result: AccuracyResult,
    survey: Survey,
    gauge: Gauge,
    main: Frame,
    squares: dict[str, Squares],
) -> None:
    frames = [main, *(frame for frame in survey.frames if frame is not main)]
    common = CommonSystem({f.member.name: declared_crs(f.member.tile).crs for f in frames})
    scales, layers = scales_of(result), []

    def moved(rings: NDArray[np.float64]) -> list[Ring]:
        return [
            common.moved(r.tolist() * bool(np.isfinite(r).all()), main.member.name) for r in rings
        ]

    def boxes(corners: NDArray[np.float64], side: float) -> list[Ring]:
        return moved(main.units.to_file(corners.reshape(-1, 1, 2) + _CORNERS * side))

    if absolute := result.checkpoints:
        dots = moved(np.array([[[point.x, point.y]] for point in absolute.points]))
        layers.append(
            Layer("checkpoints", _columns(absolute.points, Checkpoint), dots, kind="Point")
        )
        centres = main.units.from_file(
            np.reshape([(a.x, a.y) for a in absolute.local_areas], (-1, 2))
        )
        rings = boxes(centres - absolute.local_side / 2, absolute.local_side)
        style = graded_style("rmse_z", scales["rmse_z"])
        layers.append(Layer("local_rmse", _columns(absolute.local_areas, LocalArea), rings, style))
    holes = survey.holes(gauge, _MOST_VOIDS) if result.voids else []
    columns = columns_of(holes, {"area": ("void.area", float), "is_water": ("void.is_water", bool)})
    rings = [common.moved(hole.ring.tolist(), hole.frame.member.name) for hole in holes]
    layers.append(Layer("voids", columns, rings))
    for name, own in squares.items():
        style = graded_style(name, scales[name])
        layers.append(Layer(name, {name: own.values}, boxes(own.corners, own.side), style))
    layers.append(Layer("strips", _columns(result.strips, Strip)))
    layers.append(Layer("strip_pairs", _columns(result.strip_pairs, StripPair)))
    write_layers(path, layers, common.crs)
