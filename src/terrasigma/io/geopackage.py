"""Write a GeoPackage of polygons that opens styled in QGIS."""

import shutil
import struct
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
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


def write_polygons(
    path: Path,
    layer: str,
    rings: Sequence[Ring],
    columns: Mapping[str, np.ndarray],
    crs: pyproj.CRS | None,
    qml: str,
) -> None:
    """`rings` hold x and y, and are not closed. `qml` becomes the layer's default style."""
    style = {
        "f_table_catalog": text_column([""]),
        "f_table_schema": text_column([""]),
        "f_table_name": text_column([layer]),
        "f_geometry_column": text_column(["geom"]),
        "styleName": text_column([layer]),
        "styleQML": text_column([qml]),
        "useAsDefault": np.array([True]),
        **{name: text_column([""]) for name in ("styleSLD", "description", "owner", "ui")},
        "update_time": np.array(["now"], "datetime64[s]"),
    }
    # pyogrio reads a path as a URI, so the user's folder might not survive it: "final!" does not.
    with writing(path), tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        # Vendors' WKT often strays from its EPSG code's. GDAL then keeps the WKT, as it should.
        warnings.filterwarnings("ignore", "Passed SRS uses", RuntimeWarning)
        draft = Path(folder) / "draft.gpkg"
        try:
            raw.write(
                draft,
                np.fromiter(_well_known_binary(rings), object),
                columns.values(),
                columns,
                layer=layer,
                geometry_type="Polygon",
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


def _well_known_binary(rings: Sequence[Ring]) -> Iterator[bytes]:
    for ring in rings:
        n_corners, numbers = len(ring) + 1, chain(*ring, ring[0])
        yield struct.pack(
            f"<BIII{2 * n_corners}d", _LITTLE_ENDIAN, _POLYGON, 1, n_corners, *numbers
        )
