"""A small hyperspectral scene of square fields, whose every class is known."""

import numpy as np
import rasterio
from rasterio.transform import Affine

CODES, NANOMETRES, FIELD = np.array([3, 10, 500]), np.linspace(450, 1000, 12), 12
PLACE = {"crs": "EPSG:32631", "transform": Affine(2, 0, 500_000, 0, -2, 5_000_000)}
SPECTRA = 1000 + 60 * np.cos(np.outer(np.arange(12), [0.3, 0.6, 0.9]))


def fields(height=48, width=48, seed=0):
    """Spectra so noisy that one pixel is often not enough; and their classes."""
    rows, columns = np.indices((height, width)) // FIELD
    classes = (rows + 2 * columns) % 3
    noise = np.random.default_rng(seed).normal(0, 70, (12, height, width))
    return np.uint16(SPECTRA[:, classes] + noise), CODES[classes]


def write(path, values, nanometres=None, driver="GTiff", **options):
    values = np.array(values, ndmin=3)
    count, height, width = values.shape
    options = PLACE | {"dtype": values.dtype} | options
    with rasterio.open(path, "w", driver, width, height, count, **options) as raster:
        raster.write(values)
        for band, value in enumerate([] if nanometres is None else nanometres, 1):
            raster.update_tags(band, wavelength=value)
    return path


def write_envi(path, values, interleave="bsq", **header):
    """By hand, and big-endian, so that GDAL checks no writing of its own."""
    axes = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}[interleave]
    path.write_bytes(values.transpose(axes).astype(">f4").tobytes())
    header |= dict(zip(("bands", "lines", "samples"), values.shape, strict=True))
    header |= {"data_type": 4, "byte_order": 1, "interleave": interleave}
    lines = [
        f"{key.replace('_', ' ')} = "
        + (f"{{ {' , '.join(map(str, value))} }}" if np.ndim(value) else str(value))
        for key, value in header.items()
    ]
    path.with_suffix(".hdr").write_text("\n".join(["ENVI", *lines, ""]))
    return path


def read(path):
    with rasterio.open(path) as raster:
        return raster.read()
