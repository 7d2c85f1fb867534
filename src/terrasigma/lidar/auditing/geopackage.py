"""The findings, tiles and problems as layers for QGIS."""

import math
from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
from PIL import ImageColor

from terrasigma.io.crs import group_by_crs, horizontal_part, same_across
from terrasigma.io.geopackage import Layer, Ring, text_column, write_layers
from terrasigma.report import page
from terrasigma.report.audit_facts import TileSummary
from terrasigma.report.colours import RANK_BANDS
from terrasigma.report.delivery_facts import Bounds, Problem
from terrasigma.report.finding import Finding
from terrasigma.report.tile_risk import RISKS, MapTile, map_tiles

LAYER = "findings"
# Each column's field of `Finding`, and its type.
_COLUMNS = {
    "rank": ("rank", np.int32),
    "reason": ("reason", str),
    "tile": ("tile", str),
    "delivered": ("delivered", np.int32),
    "delivered_name": ("delivered_name", str),
    "suggested": ("suggested", np.int32),
    "suggested_name": ("suggested_name", str),
    "points": ("points", np.int64),
    "probability": ("probability", float),
    "harm": ("harm", float),
    "length_m": ("length", float),
    "width_m": ("width", float),
    "height_m": ("height", float),
    "bearing": ("bearing", float),
    "x": ("x", float),
    "y": ("y", float),
    "z": ("z", float),
}
_TILE_COLUMNS = {
    "tile": ("name", str),
    "risk": ("risk.label", str),
    "error_share": ("summary.error_share", float),
    "expected_errors": ("summary.expected_errors", float),
    "points": ("summary.points", np.int64),
    "assessed": ("summary.assessed", np.int64),
    "buffered": ("summary.buffered", np.int64),
    "findings": ("summary.findings", np.int32),
    "sha256": ("summary.sha256", str),
}
_PROBLEM_COLUMNS = {name: (name, str) for name in ("kind", "tile", "defect", "message")}


def write_findings(
    path: Path,
    findings: Sequence[Finding],
    crs_of_tile: Mapping[str, pyproj.CRS | None],
    tiles: Sequence[TileSummary] = (),
    problems: Sequence[Problem] = (),
) -> None:
    """Outlines are in the CRS of most tiles; `x`, `y` and `z` stay in their own tile's."""
    systems = _tiles_by_system(crs_of_tile)
    common = max(systems, key=lambda crs: len(systems[crs]), default=None)
    transformers: dict[str, pyproj.Transformer] = {}
    for crs, names in systems.items():
        if common and crs != common:
            transformer = pyproj.Transformer.from_crs(crs, common, always_xy=True)
            transformers |= dict.fromkeys(names, transformer)

    def moved(ring: Ring, tile: str) -> Ring:
        if not ring or tile not in transformers:
            return ring
        corners = np.transpose(transformers[tile].transform(*np.transpose(ring)))
        # A tile's CRS may be wrong for its coordinates.
        return corners.tolist() if np.isfinite(corners).all() else ring

    columns = _columns(findings, _COLUMNS)
    columns["other_tiles"] = text_column([", ".join(f.other_tiles) for f in findings])
    qml = page.render("findings.qml", bands=RANK_BANDS, rgb=ImageColor.getrgb)
    layers = [Layer(LAYER, columns, [moved(f.outline, f.tile) for f in findings], qml)]
    if mapped := map_tiles(tiles, problems):
        rings = [moved(_ring(tile.bounds), tile.name) for tile in mapped]
        qml = page.render("tiles.qml", risks=RISKS, rgb=ImageColor.getrgb)
        layers.append(Layer("tiles", _tile_columns(mapped), rings, qml))
        layers.append(Layer("problems", _columns(problems, _PROBLEM_COLUMNS)))
    write_layers(path, layers, common)


def _columns(rows: Sequence[object], kinds: Mapping[str, tuple[str, Any]]) -> dict[str, np.ndarray]:
    columns = {}
    for name, (field, kind) in kinds.items():
        values = list(map(attrgetter(field), rows))
        columns[name] = text_column(values) if kind is str else np.array(values, kind)
    return columns


def _tile_columns(tiles: Sequence[MapTile]) -> dict[str, np.ndarray]:
    columns = _columns(tiles, _TILE_COLUMNS)
    columns["expected_errors"][columns["assessed"] == 0] = np.nan
    return columns | {"problems": text_column([", ".join(tile.kinds) for tile in tiles])}


def _ring(bounds: Bounds) -> Ring:
    west, south, east, north = bounds
    corners = (west, south), (east, south), (east, north), (west, north)
    return corners if math.isfinite(sum(bounds)) else ()


def _tiles_by_system(crs_of_tile: Mapping[str, pyproj.CRS | None]) -> dict[pyproj.CRS, set[str]]:
    """A tile that nothing places on the Earth is left out, and so taken to be like most others."""
    placed = ((crs, tile) for tile, crs in crs_of_tile.items() if crs)
    groups = group_by_crs(placed, lambda pair: pair[0].srs, lambda a, b: same_across(a[0], b[0]))
    systems = {horizontal_part(own[0][0]).to_2d(): {tile for _, tile in own} for own in groups}
    return {crs: own for crs, own in systems.items() if crs.is_projected or crs.is_geographic}
