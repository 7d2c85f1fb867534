"""The findings as a layer for QGIS."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyproj
from PIL import ImageColor

from terrasigma.io.crs import horizontal_part
from terrasigma.io.geopackage import Ring, text_column, write_polygons
from terrasigma.report import page
from terrasigma.report.colours import RANK_BANDS
from terrasigma.report.finding import Finding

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


def write_findings(
    path: Path, findings: Sequence[Finding], crs_of_tile: Mapping[str, pyproj.CRS | None]
) -> None:
    """Outlines are in the CRS of most tiles; `x`, `y` and `z` stay in their own tile's."""
    columns = {}
    for name, (field, kind) in _COLUMNS.items():
        values = [getattr(finding, field) for finding in findings]
        columns[name] = text_column(values) if kind is str else np.array(values, kind)
    systems = _tiles_by_system(crs_of_tile)
    common = max(systems, key=lambda crs: len(systems[crs]), default=None)
    rings: list[Ring] = [finding.outline for finding in findings]
    for crs, tiles in systems.items():
        if common and crs != common:
            moved = [k for k, finding in enumerate(findings) if finding.tile in tiles]
            transformer = pyproj.Transformer.from_crs(crs, common, always_xy=True)
            for k in moved:
                ring = np.transpose(transformer.transform(*np.transpose(rings[k])))
                # A tile's CRS may be wrong for its coordinates.
                rings[k] = ring.tolist() if np.isfinite(ring).all() else rings[k]
    qml = page.render("findings.qml", bands=RANK_BANDS, rgb=ImageColor.getrgb)
    write_polygons(path, LAYER, rings, columns, common, qml)


def _tiles_by_system(crs_of_tile: Mapping[str, pyproj.CRS | None]) -> dict[pyproj.CRS, set[str]]:
    """A tile that nothing places on the Earth is left out, and so taken to be like most others."""
    # By their text first: a delivery has thousands of tiles, and comparing two systems is slow.
    tiles_by_text, system_of_text = defaultdict(set), {}
    for tile, crs in crs_of_tile.items():
        if crs:
            tiles_by_text[crs.srs].add(tile)
            system_of_text[crs.srs] = crs
    systems: dict[pyproj.CRS, set[str]] = defaultdict(set)
    for text, crs in system_of_text.items():
        flat = horizontal_part(crs).to_2d()
        if flat.is_projected or flat.is_geographic:
            systems[next((s for s in systems if s == flat), flat)] |= tiles_by_text[text]
    return systems
