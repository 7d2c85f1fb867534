"""The findings, tiles and problems as layers for QGIS."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyproj
from PIL import ImageColor

from terrasigma.io.geopackage import (
    CommonSystem,
    Layer,
    Ring,
    columns_of,
    text_column,
    write_layers,
)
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
    common = CommonSystem(crs_of_tile)
    qml = page.render("findings.qml", bands=RANK_BANDS, rgb=ImageColor.getrgb)
    outlines = [common.moved(f.outline, f.tile) for f in findings]
    layers = [Layer(LAYER, finding_columns(findings), outlines, qml)]
    if mapped := map_tiles(tiles, problems):
        rings = [common.moved(_ring(tile.bounds), tile.name) for tile in mapped]
        qml = page.render("tiles.qml", risks=RISKS, rgb=ImageColor.getrgb)
        layers.append(Layer("tiles", _tile_columns(mapped), rings, qml))
        layers.append(Layer("problems", columns_of(problems, _PROBLEM_COLUMNS)))
    write_layers(path, layers, common.crs)


def finding_columns(findings: Sequence[Finding]) -> dict[str, np.ndarray]:
    others = text_column([", ".join(finding.other_tiles) for finding in findings])
    return columns_of(findings, _COLUMNS) | {"other_tiles": others}


def _tile_columns(tiles: Sequence[MapTile]) -> dict[str, np.ndarray]:
    columns = columns_of(tiles, _TILE_COLUMNS)
    columns["expected_errors"][columns["assessed"] == 0] = np.nan
    return columns | {"problems": text_column([", ".join(tile.kinds) for tile in tiles])}


def _ring(bounds: Bounds) -> Ring:
    west, south, east, north = bounds
    corners = (west, south), (east, south), (east, north), (west, north)
    return corners if math.isfinite(sum(bounds)) else ()
