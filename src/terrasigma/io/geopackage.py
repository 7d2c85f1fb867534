"""Write a GeoPackage of polygons and tables that opens styled in QGIS."""

import shutil
import struct
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyproj
from pyogrio import raw
from pyogrio.errors import DataLayerError, DataSourceError

from terrasigma.errors import OutputError
from terrasigma.io.outputs import writing

Ring = Sequence[Sequence[float]]

# GDAL stores this name as the standard's srs_id -1.
_NO_CRS = 'LOCAL_CS["Undefined Cartesian SRS"]'
# Older releases of QGIS warn about later versions, which add nothing that we use.
_OPTIONS = {"VERSION": "1.2"}
_LITTLE_ENDIAN, _POLYGON = 1, 3


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    columns: Mapping[str, np.ndarray]
    rings: Sequence[Ring] | None = None
    """Of x and y, and not closed. A row with an empty one has no shape, and a table has none."""
    qml: str = ""
    """Its default style."""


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
                    shapes = np.fromiter(map(_well_known_binary, layer.rings), object)
                raw.write(
                    draft,
                    shapes,
                    layer.columns.values(),
                    layer.columns,
                    layer=layer.name,
                    geometry_type=None if shapes is None else "Polygon",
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


def _well_known_binary(ring: Ring) -> bytes | None:
    if not ring:
        return None
    n_corners, numbers = len(ring) + 1, chain(*ring, ring[0])
    return struct.pack(f"<BIII{2 * n_corners}d", _LITTLE_ENDIAN, _POLYGON, 1, n_corners, *numbers)
