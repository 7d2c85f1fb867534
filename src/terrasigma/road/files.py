"""The files that `road` writes for a photo."""

import math
from collections.abc import Iterable
from datetime import date
from pathlib import Path

import numpy as np
from PIL import Image

from terrasigma import __version__
from terrasigma.io.new_cloud import COLOURS, CloudFormat, write_chunks
from terrasigma.io.rasters import write_bands
from terrasigma.io.tables import csv_table
from terrasigma.report import road as report
from terrasigma.road import classes
from terrasigma.road.analysis import Analysis
from terrasigma.road.distributions import PAPER_FEATURES
from terrasigma.road.results import COLUMNS, PhotoResult, row_of

DEPTH, CLASSES, OBJECTS, REPORT, TWIN = (
    "depth.tif",
    "classes.png",
    "objects.csv",
    "report.html",
    "objects.gpkg",
)
CLOUD, DISTRIBUTIONS = "cloud.laz", "distributions.csv"
OF_A_PHOTO = DEPTH, CLASSES, CLOUD, OBJECTS, DISTRIBUTIONS, REPORT
BANDS = "depth", "lower", "upper"
_DISTRIBUTION_COLUMNS = (
    *("source", "class", "feature", "points", "neighbourhoods", "mean", "sigma"),
    *(f"sigma_{name.replace(' ', '_')}" for name in PAPER_FEATURES),
    *("three_sigma", "best_fit"),
    *(
        f"{family}_{what}"
        for family in ("normal", "beta", "mixture")
        for what in ("confidence", "ks", "p")
    ),
)
# Keeping 11 of a float's 23 bits of fraction errs by 0.02%, and makes the file a third the size.
_DROPPED_BITS = 12


def write_photo(folder: Path, result: PhotoResult, found: Analysis, photo: Image.Image) -> None:
    _write_depth(folder / DEPTH, found)
    _write_cloud(folder / CLOUD, found)
    (folder / CLASSES).write_bytes(report.class_picture(found.labels, classes.NAMES))
    write_objects(folder / OBJECTS, [result])
    with csv_table(folder / DISTRIBUTIONS, _DISTRIBUTION_COLUMNS) as write:
        for own in result.distributions:
            row = [
                own.source,
                own.kind,
                own.feature,
                own.points,
                own.neighbourhoods,
                own.mean,
                own.sigma,
            ]
            row += [*own.sigmas.values(), own.three_sigma, own.best]
            write(
                [
                    _cells(
                        row + [n for fit in own.fits for n in (fit.confidence, fit.ks, fit.p_value)]
                    )
                ]
            )
    lower, upper = found.depth.interval(found.depth.sigma)
    pictures = report.Pictures(
        *(found.photo, found.depth.metres, (upper - lower) / 2, found.depth.points),
        *(found.labels, found.ids, found.is_point, found.labels == classes.SKY),
    )
    html = report.render_photo(result, photo, pictures, classes.NAMES, __version__)
    (folder / REPORT).write_text(html, "utf-8", "replace")


def write_objects(path: Path, photos: Iterable[PhotoResult]) -> None:
    with csv_table(path, COLUMNS) as write:
        write(_cells(row_of(photo.name, own)) for photo in photos for own in photo.objects)


def _cells(row: list) -> list:
    return [
        ("" if math.isnan(cell) else round(cell, 4)) if isinstance(cell, float) else cell
        for cell in row
    ]


def _write_depth(path: Path, found: Analysis) -> None:
    height, width = found.grid.lens.shape
    bands = found.depth.bands((height, width))
    bits = bands.view(np.uint32)
    bits += 1 << _DROPPED_BITS - 1
    bits &= 2**32 - (1 << _DROPPED_BITS)
    is_land = Image.fromarray(found.labels != classes.SKY).resize(
        (width, height), Image.Resampling.NEAREST
    )
    write_bands(path, bands, BANDS, np.asarray(is_land) & np.isfinite(bands[0]))


def _write_cloud(path: Path, found: Analysis) -> None:
    kept = found.is_point
    extras: dict[str, np.ndarray] = {
        "sigma": found.point_sigma[kept],
        "confidence": found.confidence[kept],
    }
    extras["object_id"] = found.ids[kept]
    fields = {
        "classification": np.array(classes.LAS_CODES, np.uint8)[found.labels[kept]],
        **dict.fromkeys(("return_number", "number_of_returns"), np.ones(kept.sum(), np.uint8)),
        **dict(zip(COLOURS, found.photo[kept].T * np.uint16(257), strict=True)),
    }
    types = {name: values.dtype for name, values in extras.items()}
    form = CloudFormat(np.full(3, 0.001), np.zeros(3), "", True, types, date.today())
    write_chunks(
        path, form, [(found.depth.points[:, kept].T, fields | extras)] if kept.any() else []
    )
