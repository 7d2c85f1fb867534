"""Open GeoTIFF and ENVI rasters, and write Cloud-Optimized GeoTIFFs."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader, DatasetWriter

from terrasigma.errors import InputError, OutputError
from terrasigma.io.decoding import decode_text, encoding_of
from terrasigma.io.outputs import temporary_file

BLOCK = 256
_CACHE_BYTES = 256 << 20
_ENVI_SUFFIXES = ("", ".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".bin", ".envi")
_FAILURES = RasterioError, CPLE_BaseError, UnicodeError
# GDAL holds a whole block to read any of it. Real data never packs as tightly as a bomb does.
_LARGE_BLOCK, _TIGHTEST_PACKING = 512 << 20, 500
_HEADER_START = 1 << 20


@contextmanager
def open_raster(path: str | Path) -> Iterator[DatasetReader]:
    """Only these two drivers, since others may follow a file's links to anywhere."""
    path = _data_file(Path(path))
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        try:
            raster = DatasetReader(path.absolute(), driver=["GTiff", "ENVI"])
        except _FAILURES as error:
            _check_encoding(path)
            raise InputError(
                f"{path} is neither a GeoTIFF nor ENVI data with its .hdr beside it, or is damaged"
            ) from error
        with raster:
            _check_whole(raster, path)
            yield raster


@contextmanager
def reading(raster: DatasetReader) -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        raise InputError(f"{raster.name} is damaged or cut short; copy it again") from error


def band_names(raster: DatasetReader) -> tuple[str | None, ...]:
    """None where there is none, and for all if they are not UTF-8."""
    try:
        return raster.descriptions
    except UnicodeError:
        return (None,) * raster.count


def envi_header(raster: DatasetReader) -> str:
    """Empty for a GeoTIFF. The raster's tags lack every value that is not UTF-8."""
    headers = (Path(name) for name in raster.files if name.lower().endswith(".hdr"))
    return "".join(decode_text(header.read_bytes()) for header in headers)


def is_placed(raster: DatasetReader) -> bool:
    return not raster.transform.is_identity


@contextmanager
def new_cog(
    path: Path,
    like: DatasetReader,
    names: Sequence[str],
    dtype: str,
    nodata: float,
    tags: Mapping[str, str],
) -> Iterator[DatasetWriter]:
    """Yield a plain raster to fill in any order, which is then laid out for the cloud."""
    place: dict[str, Any] = {"crs": like.crs, "transform": like.transform, "rpcs": like.rpcs}
    if not is_placed(like):
        place |= {"transform": None, "gcps": like.gcps[0], "crs": like.gcps[1] or like.crs}
    size = like.width, like.height, len(names)
    with temporary_file(path) as plain, rasterio.Env(GDAL_PAM_ENABLED=False):
        try:
            blocks = {
                "tiled": True,
                "blockxsize": BLOCK,
                "blockysize": BLOCK,
                "bigtiff": "if_safer",
            }
            with rasterio.open(
                plain, "w", "GTiff", *size, dtype=dtype, nodata=nodata, **place, **blocks
            ) as raster:
                raster.descriptions = tuple(names)
                raster.update_tags(**tags)
                yield raster
            # An average of class codes would be no class.
            options = {"compress": "deflate", "level": 1, "resampling": "nearest"}
            rasterio.shutil.copy(
                plain, path, driver="COG", num_threads="all_cpus", bigtiff="if_safer", **options
            )
        except _FAILURES as error:
            raise OutputError(f"{path} cannot be written; check the free space") from error


def _data_file(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}")
    if path.suffix.lower() != ".hdr":
        return path
    names = {path.stem.lower() + suffix for suffix in _ENVI_SUFFIXES}
    found = [own for own in path.parent.iterdir() if own.name.lower() in names and own.is_file()]
    if len(found) != 1:
        raise InputError(
            f"{path} has {len(found) or 'no'} data files beside it; name the data file"
        )
    return found[0]


def _check_encoding(path: Path) -> None:
    for header in (path.with_suffix(".hdr"), path.with_name(f"{path.name}.hdr")):
        if header.is_file():
            with header.open("rb") as file:
                encoding = encoding_of(file.read(_HEADER_START), is_whole=False)
            if encoding != "utf-8":
                raise InputError(
                    f"{header} cannot be used as {encoding} text; "
                    "save it as UTF-8 with no byte-order mark"
                )


def _check_whole(raster: DatasetReader, path: Path) -> None:
    if "complex" in raster.dtypes[0]:
        raise InputError(f"{path} holds complex numbers; give real ones")
    header, pixel = raster.tags(ns="ENVI"), np.dtype(raster.dtypes[0]).itemsize * raster.count
    block = math.prod(raster.block_shapes[0]) * pixel
    if block > max(_LARGE_BLOCK, _TIGHTEST_PACKING * path.stat().st_size):
        raise InputError(
            f"{path} claims blocks of {block >> 20:,} MB, far more than it holds; "
            "copy it again, or save it in small tiles"
        )
    if raster.driver == "ENVI" and header.get("file_compression", "0") == "0":
        # GDAL reads what is missing as zeros.
        size = raster.height * raster.width * pixel
        offset = re.match(r"\d+", header.get("header_offset", ""))
        if path.stat().st_size < size + int(offset[0] if offset else 0):
            raise InputError(f"{path} is shorter than its header says; copy it again")


def write_bands(
    path: Path, bands: np.ndarray, names: Sequence[str], is_shown: np.ndarray | None = None
) -> None:
    """Floats with no place on the Earth. What is not shown keeps its values, beneath a mask."""
    count, height, width = bands.shape
    options = {
        "compress": "deflate",
        "zlevel": 1,
        "predictor": 2,
        "interleave": "band",
        "blockysize": 64,
    }
    with (
        rasterio.Env(GDAL_PAM_ENABLED=False, GDAL_TIFF_INTERNAL_MASK=True),
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
    ):
        try:
            with rasterio.open(
                path, "w", "GTiff", width, height, count, dtype="float32", nodata=np.nan, **options
            ) as raster:
                raster.descriptions = tuple(names)
                raster.write(bands)
                if is_shown is not None:
                    raster.write_mask(is_shown)
        except _FAILURES as error:
            raise OutputError(f"{path} cannot be written; check the free space") from error
