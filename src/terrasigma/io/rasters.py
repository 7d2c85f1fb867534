"""Open GeoTIFF and ENVI rasters, and write Cloud-Optimized GeoTIFFs."""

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
from terrasigma.io.outputs import temporary_file

BLOCK = 256
_CACHE_BYTES = 256 << 20
_ENVI_SUFFIXES = ("", ".img", ".dat", ".raw", ".bsq", ".bil", ".bip", ".bin", ".envi")
_FAILURES = RasterioError, CPLE_BaseError


@contextmanager
def open_raster(path: str | Path) -> Iterator[DatasetReader]:
    """Only these two drivers, since others may follow a file's links to anywhere."""
    path = _data_file(Path(path))
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        try:
            raster = DatasetReader(path.absolute(), driver=["GTiff", "ENVI"])
        except _FAILURES as error:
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


def _check_whole(raster: DatasetReader, path: Path) -> None:
    if "complex" in raster.dtypes[0]:
        raise InputError(f"{path} holds complex numbers; give real ones")
    header = raster.tags(ns="ENVI")
    if raster.driver == "ENVI" and header.get("file_compression", "0") == "0":
        # GDAL reads what is missing as zeros.
        size = raster.count * raster.height * raster.width * np.dtype(raster.dtypes[0]).itemsize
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
