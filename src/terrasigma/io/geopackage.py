"""Write a GeoPackage of shapes and tables that opens styled in QGIS."""

import shutil
import struct
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
from pyogrio import raw
from pyogrio.errors import DataLayerError, DataSourceError

from terrasigma.errors import OutputError
from terrasigma.io.crs import group_by_crs, horizontal_part, is_placed, same_across
from terrasigma.io.outputs import writing

Ring = Sequence[Sequence[float]]

# GDAL stores this name as the standard's srs_id -1.
_NO_CRS = 'LOCAL_CS["Undefined Cartesian SRS"]'
# Older releases of QGIS warn about later versions, which add nothing that we use.
_OPTIONS = {"VERSION": "1.2"}
_LITTLE_ENDIAN = 1
_KINDS = {"Polygon": 3, "Point": 1, "Point Z": 1001, "LineString": 2, "LineString Z": 1002}


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    columns: Mapping[str, np.ndarray]
    """NaN is null, as is what a masked array hides."""
    rings: Sequence[Ring | bytes] | None = None
    """Each row's corners, not closed, or else its well-known binary. A row with none has no shape,
    and a table has no rings."""
    qml: str = ""
    """Its default style."""
    kind: str = "Polygon"
    """Or "Point" or "LineString"; with " Z" if the corners have heights."""


class CommonSystem:
    """The CRS of most tiles, which a GeoPackage's layers take."""

    def __init__(self, crs_of_tile: Mapping[str, pyproj.CRS | None]) -> None:
        systems = _tiles_by_system(crs_of_tile)
        self.crs = max(systems, key=lambda crs: len(systems[crs]), default=None)
        self._transformers: dict[str, pyproj.Transformer] = {}
        for crs, names in systems.items():
            if self.crs and crs != self.crs:
                transformer = pyproj.Transformer.from_crs(crs, self.crs, always_xy=True)
                self._transformers |= dict.fromkeys(names, transformer)

    def moved(self, ring: Ring, tile: str) -> Ring:
        """From a tile's own coordinates. Heights stay as they are."""
        if not ring or tile not in self._transformers:
            return ring
        corners = np.array(ring, float)
        corners[:, :2] = np.transpose(self._transformers[tile].transform(*corners.T[:2]))
        # A tile's CRS may be wrong for its coordinates.
        return corners.tolist() if np.isfinite(corners).all() else ring


def write_layers(path: Path, layers: Sequence[Layer], crs: pyproj.CRS | None) -> None:
    """The first is the one that programs open by default."""
    styled = [layer for layer in layers if layer.qml]
    names, blanks = text_column([layer.name for layer in styled]), text_column([""] * len(styled))
    style = {
        "f_table_catalog": blanks,
        "f_table_schema": blanks,
        "f_table_name": names,
        "f_geometry_column": text_column(["geom"] * len(styled)),
        "styleName": names,
        "styleQML": text_column([layer.qml for layer in styled]),
        "useAsDefault": np.ones(len(styled), bool),
        **dict.fromkeys(("styleSLD", "description", "owner", "ui"), blanks),
        "update_time": np.array(["now"] * len(styled), "datetime64[s]"),
    }
    # pyogrio reads a path as a URI, so the user's folder might not survive it: "final!" does not.
    with writing(path), tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        # Vendors' WKT often strays from its EPSG code's. GDAL then keeps the WKT, as it should.
        warnings.filterwarnings("ignore", "Passed SRS uses", RuntimeWarning)
        draft = Path(folder) / "draft.gpkg"
        try:
            for layer in layers:
                shapes = None
                if layer.rings is not None:
                    shapes = np.fromiter(
                        map(_well_known_binary, layer.rings, repeat(layer.kind)), object
                    )
                raw.write(
                    draft,
                    shapes,
                    layer.columns.values(),
                    layer.columns,
                    [getattr(column, "mask", None) for column in layer.columns.values()],
                    layer=layer.name,
                    geometry_type=None if shapes is None else layer.kind,
                    crs=crs.to_wkt() if crs else _NO_CRS,
                    dataset_options=_OPTIONS,
                )
            raw.write(
                draft,
                None,
                style.values(),
                style,
                layer="layer_styles",
                layer_options={"FID": "id"},
            )
        except (DataSourceError, DataLayerError) as error:
            raise OutputError(
                f"{path} cannot be written ({error}); check the free space in {draft.parents[1]}"
            ) from error
        shutil.copyfile(draft, path)


def text_column(texts: Sequence[str]) -> np.ndarray:
    """File names need not be valid Unicode, but a GeoPackage's text must."""
    return np.array([text.encode(errors="replace").decode() for text in texts], object)


def columns_of(
    rows: Sequence[object], kinds: Mapping[str, tuple[str, Any]]
) -> dict[str, np.ndarray]:
    """`kinds` gives each column's attribute of a row, and its type."""
    columns = {}
    for name, (field, kind) in kinds.items():
        values = list(map(attrgetter(field), rows))
        columns[name] = text_column(values) if kind is str else np.array(values, kind)
    return columns


def _well_known_binary(ring: Ring | bytes, kind: str) -> bytes | None:
    if not ring:
        return None
    if isinstance(ring, bytes):
        return ring
    counts = [] if kind.startswith("Point") else [len(ring)]
    if kind == "Polygon":
        ring, counts = [*ring, ring[0]], [1, len(ring) + 1]
    head, numbers = [_KINDS[kind], *counts], [*chain(*ring)]
    return struct.pack(f"<B{len(head)}I{len(numbers)}d", _LITTLE_ENDIAN, *head, *numbers)


def _tiles_by_system(crs_of_tile: Mapping[str, pyproj.CRS | None]) -> dict[pyproj.CRS, set[str]]:
    """A tile that nothing places on the Earth is left out, and so taken to be like most others."""
    placed = ((crs, tile) for tile, crs in crs_of_tile.items() if crs)
    groups = group_by_crs(placed, lambda pair: pair[0].srs, lambda a, b: same_across(a[0], b[0]))
    systems = {horizontal_part(own[0][0]).to_2d(): {tile for _, tile in own} for own in groups}
    return {crs: own for crs, own in systems.items() if is_placed(crs)}
