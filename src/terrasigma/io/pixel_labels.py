"""Classes for some of a raster's pixels, from another raster or from shapes."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from rasterio.crs import CRS
from rasterio.features import rasterize
from rasterio.io import DatasetReader
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform_geom

from terrasigma.errors import InputError
from terrasigma.io.decoding import folded
from terrasigma.io.rasters import envi_header, is_placed, open_raster, reading
from terrasigma.io.shapefiles import LAYER_SUFFIXES, layer_files

CLASSES_TAG = "terrasigma_classes"
MOST_PIXELS, MOST_CLASSES = 250_000_000, 255
LARGEST_CODE = 1 << 24
"""Outputs hold codes as float32."""
_USUAL_FIELDS = ("class", "code", "class_id", "classid", "classvalue", "label", "class_name")
_ANY_CRS = "EPSG:3857"
_ENVI_NAMES = re.compile(r"(?im)^\s*class[\s_]names\s*=\s*\{([^}]*)")


@dataclass(frozen=True, eq=False)
class PixelLabels:
    codes: NDArray[np.int32]
    """0 where there is none."""
    names: dict[int, str]
    """By rising code, for each that occurs. A class with no name has its code's digits."""
    files: list[Path]


def read_labels(
    path: str | Path,
    like: DatasetReader,
    field: str | None = None,
    known: dict[int, str] | None = None,
) -> PixelLabels:
    """`known` names some codes, and gives their codes to shapes that have only names."""
    path, known = Path(path), known or {}
    if like.height * like.width > MOST_PIXELS:
        raise InputError(f"{like.name} has over {MOST_PIXELS:,} pixels; crop it to its labels")
    if path.suffix.lower() in LAYER_SUFFIXES:
        codes, known = _from_shapes(path, like, field, known)
        files = layer_files(path)
    else:
        with open_raster(path) as raster, reading(raster):
            codes, files = _from_raster(raster, like), [*map(Path, raster.files)]
            names = _ENVI_NAMES.search(envi_header(raster))
        listed = (names[1] if names else "").split(",")
        codes, known = _by_name(codes, [" ".join(name.split()) for name in listed], known, path)
    used = np.unique(codes[codes > 0]).tolist()
    if not used:
        raise InputError(f"{path} labels no pixel of {Path(like.name).name}; 0 means unlabelled")
    if len(used) > MOST_CLASSES:
        raise InputError(f"{path} has {len(used):,} classes, and the limit is {MOST_CLASSES}")
    return PixelLabels(codes, {code: known.get(code) or str(code) for code in used}, files)


def _by_name(
    codes: NDArray[np.int32], listed: list[str], known: dict[int, str], path: Path
) -> tuple[NDArray[np.int32], dict[int, str]]:
    """Two files may number the same names differently."""
    own = {folded(name): code for code, name in enumerate(listed) if code}
    if all(own.get(folded(name), code) == code for code, name in known.items()):
        return codes, dict(enumerate(listed)) | known
    new, known = _coded(np.array(["", *listed[1:]], object), known, path)
    return np.where(codes < len(new), new.take(codes, mode="clip"), codes), known


def _crs(raster: DatasetReader) -> CRS | None:
    """ENVI's arbitrary map is none."""
    crs = raster.crs
    return crs if crs and (crs.is_projected or crs.is_geographic) else None


def _as_codes(values: NDArray, source: object) -> NDArray[np.int32]:
    values = np.where(values > 0, values, 0)
    if values.max(initial=0) > LARGEST_CODE or (values % 1).any():
        raise InputError(f"{source} must hold whole class codes, up to {LARGEST_CODE:,}")
    return values.astype(np.int32)


def _from_raster(raster: DatasetReader, like: DatasetReader) -> NDArray[np.int32]:
    if raster.count != 1:
        raise InputError(f"{raster.name} has {raster.count} bands; labels are one band of codes")
    is_same_crs = not (_crs(raster) and _crs(like)) or raster.crs == like.crs
    is_same_grid = is_same_crs and (~like.transform @ raster.transform).almost_equals(
        like.transform.identity(), 1e-4
    )
    are_placed = all(is_placed(own) and (_crs(own) or not own.crs) for own in (raster, like))
    if are_placed and not (is_same_grid and raster.shape == like.shape):
        source, target = (_ANY_CRS, _ANY_CRS) if is_same_crs else (raster.crs, like.crs)
        grid = {"transform": like.transform, "width": like.width, "height": like.height}
        with WarpedVRT(raster, source, target, nodata=raster.nodata or 0, **grid) as moved:
            return _as_codes(moved.read(1, masked=True).filled(0), raster.name)
    if raster.shape != like.shape:
        raise InputError(
            f"{raster.name} is {raster.width} × {raster.height} pixels and {Path(like.name).name} "
            f"is {like.width} × {like.height}; without georeferencing they must be the same size"
        )
    return _as_codes(raster.read(1, masked=True).filled(0), raster.name)


def _from_shapes(
    path: Path, like: DatasetReader, field: str | None, known: dict[int, str]
) -> tuple[NDArray[np.int32], dict[int, str]]:
    import pyogrio.raw
    import shapely

    if not path.is_file():
        raise InputError(f"{path} does not exist")
    try:
        with warnings.catch_warnings(action="ignore"):
            layers = [name for name, kind in pyogrio.list_layers(path.absolute()) if kind]
            if len(layers) != 1:
                raise InputError(f"{path} has {len(layers)} layers of shapes; give a file with one")
            about, _, shapes, columns = pyogrio.raw.read(path.absolute(), layers[0], force_2d=True)
            shapes = shapely.from_wkb(shapes)
    except (UnicodeError, UnboundLocalError) as error:  # pyogrio gives the second for a CRS.
        raise InputError(
            f"{path} has text that is not in the encoding that it names; export it as UTF-8"
        ) from error
    except (RuntimeError, shapely.errors.ShapelyError) as error:
        raise InputError(
            f"{path} is not a GeoPackage, Shapefile or GeoJSON that can be read"
        ) from error
    codes, known = _coded(columns[_chosen([*about["fields"]], field, path)], known, path)
    is_kept = (codes > 0) & ~shapely.is_missing(shapes) & ~shapely.is_empty(shapes)
    if not is_kept.any():
        return np.zeros(like.shape, np.int32), known
    order = np.flatnonzero(is_kept)[codes[is_kept].argsort()]
    shapes = [shape.__geo_interface__ for shape in shapes[order]]
    if about["crs"] and _crs(like):
        shapes = _moved(shapes, about["crs"], like, path)
    pairs = [*zip(shapes, codes[order].tolist(), strict=True)]
    highest, lowest = (
        rasterize(own, like.shape, transform=like.transform, dtype="int32")
        for own in (pairs, pairs[::-1])
    )
    # Where classes overlap, neither is known.
    return highest * (highest == lowest), known


def _moved(shapes: list[dict], crs: str, like: DatasetReader, path: Path) -> list[dict]:
    from rasterio._err import CPLE_BaseError

    try:
        return transform_geom(crs, like.crs, shapes)
    except CPLE_BaseError as error:
        raise InputError(
            f"the shapes in {path} do not fit its CRS, {crs[:40]}; set that"
        ) from error


def _chosen(fields: list[str], wanted: str | None, path: Path) -> int:
    lower = [name.lower() for name in fields]
    tried = [wanted.lower()] if wanted else [*_USUAL_FIELDS, *lower[: len(lower) == 1]]
    if (name := next((name for name in tried if name in lower), None)) is None:
        raise InputError(
            f"say which field of {path} has the class, with --field: {', '.join(fields)}"
        )
    return lower.index(name)


def _coded(column: NDArray, known: dict[int, str], path: Path) -> tuple[NDArray, dict[int, str]]:
    if column.dtype.kind in "iuf":
        return _as_codes(column, path), known
    texts = [" ".join(str(value or "").split()) for value in column]
    if all(re.fullmatch(r"(-?\d+(\.\d*)?)?", text) for text in texts):
        return _as_codes(np.array([float(text or 0) for text in texts]), path), known
    known, codes = dict(known), {folded(name): code for code, name in known.items()} | {"": 0}
    for text in sorted(texts, key=folded):
        if folded(text) not in codes:
            known[code := max(codes.values()) + 1] = text
            codes[folded(text)] = code
    return np.array([codes[folded(text)] for text in texts], np.int32), known
