"""Photos, upright and with what their EXIF says; and depth maps."""

import math
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from terrasigma.errors import InputError
from terrasigma.io.cameras import Camera
from terrasigma.io.locations import identity
from terrasigma.io.poses import Pose
from terrasigma.io.rasters import open_raster, reading

SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp", ".bmp", ".avif")
DEPTH_SUFFIXES = (".png", ".tif", ".tiff", ".npy")
MOST_PIXELS, SHORTEST_SIDE, MOST_ASPECT = 100_000_000, 64, 6
PNG_STEPS = 256.0
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "AVIF")
_FILM_DIAGONAL = math.hypot(36, 24)
_MILLIMETRES_IN = {2: 25.4, 3: 10.0, 4: 1.0}
_Tag, _Gps, _Turn = ExifTags.Base, ExifTags.GPS, Image.Transpose
_TURNS = {
    2: _Turn.FLIP_LEFT_RIGHT,
    3: _Turn.ROTATE_180,
    4: _Turn.FLIP_TOP_BOTTOM,
    5: _Turn.TRANSPOSE,
    6: _Turn.ROTATE_270,
    7: _Turn.TRANSVERSE,
    8: _Turn.ROTATE_90,
}


@dataclass(frozen=True)
class PhotoHeader:
    shape: tuple[int, int]
    """Upright."""
    orientation: int
    camera: Camera | None
    pose: Pose | None


def find_photos(sources: Iterable[Path], outputs: Path) -> dict[str, Path]:
    """By a name for its outputs. A folder with no photos gives those of its subfolders."""
    found: dict[object, Path] = {}
    for source in sources:
        paths = [source]
        if source.is_dir():
            inner = (
                own for own in _shown(source) if own.is_dir() and own.resolve() != outputs.resolve()
            )
            paths = _photos_in(source) or [path for own in inner for path in _photos_in(own)]
        elif not source.exists():
            raise InputError(f"{source} does not exist")
        if not paths:
            raise InputError(f"{source} holds no photo ({', '.join(SUFFIXES)})")
        found |= {identity(path): path for path in paths}
    paths = list(found.values())
    stems, folders = [path.stem for path in paths], [path.absolute().parent.name for path in paths]
    in_full = [
        f"{folder}-{path.name.replace('.', '-')}"
        for folder, path in zip(folders, paths, strict=True)
    ]
    for given in (stems, folders, in_full):
        # GDAL cannot write into a folder whose name is not Unicode.
        names = [os.fsencode(name).decode(errors="replace") for name in given]
        if len({name.casefold() for name in names if name.strip(".")}) == len(paths):
            return dict(zip(names, paths, strict=True))
    repeated = Counter(name.casefold() for name in in_full).most_common(1)[0][0]
    raise InputError(f"two photos would both be called {repeated}; rename one")


def companion(folder: Path, names: Iterable[str], suffixes: Sequence[str]) -> Path | None:
    """The first file in `folder` that has one of these names and suffixes."""
    tries = (
        folder / f"{name}{own}"
        for name in names
        for suffix in suffixes
        for own in (suffix, suffix.upper())
    )
    return next((path for path in tries if path.is_file()), None)


def read_header(path: Path) -> PhotoHeader:
    with _opened(path) as image:
        if _is_depth(image):
            raise InputError(
                f"{path} is not an 8-bit photo; if it is a depth map, give it as --depth"
            )
        width, height = image.size
        if not SHORTEST_SIDE <= min(image.size) >= max(image.size) / MOST_ASPECT:
            raise InputError(
                f"{path} is {width} × {height}; each side must be {SHORTEST_SIDE} pixels or more, "
                f"and at most {MOST_ASPECT} times the other"
            )
        orientation, lens, place = _exif(image)
        # Pillow gives a TIFF's size upright already.
        if orientation in (5, 6, 7, 8) and image.format != "TIFF":
            width, height = height, width
        camera = _exif_camera(lens, width, height, f"the EXIF of {path.name}")
        return PhotoHeader((height, width), orientation, camera, _exif_pose(place))


def read_photo(path: Path, at_least: int = MOST_PIXELS) -> Image.Image:
    """Upright RGB. A JPEG may come reduced, though not below `at_least` pixels."""
    with _opened(path) as image:
        shrink = min(math.sqrt(at_least / math.prod(image.size)), 1)
        image.draft("RGB", (math.ceil(image.width * shrink), math.ceil(image.height * shrink)))
        photo = image.convert("RGB")
        # Not `exif_transpose`, which rewrites the other tags and fails on any that are malformed.
        turn = _TURNS.get(_exif(image)[0])
        return photo if turn is None else photo.transpose(turn)


def read_depth(path: Path, steps: float | None = None) -> NDArray[np.float32]:
    """In metres, with NaN for none. Whole numbers count `steps` a metre, by default KITTI's 256."""
    if not path.is_file():
        raise InputError(f"depth map {path} does not exist")
    if path.suffix.lower() == ".npy":
        try:
            values = np.load(path, mmap_mode="r", allow_pickle=False).squeeze()
        except (ValueError, EOFError, AttributeError, SyntaxError, TokenError, TypeError) as error:
            raise InputError(f"{path} is not a NumPy array of numbers, or is damaged") from error
        check_size(path, values.size)
    elif path.suffix.lower() in (".tif", ".tiff"):
        with open_raster(path) as raster, reading(raster):
            check_size(path, raster.width * raster.height)
            values = raster.read(1, masked=True).filled(0)
            if not steps and raster.scales[0] != 1:
                steps = 1 / raster.scales[0] if raster.scales[0] else None
    else:
        with _opened(path) as image:
            values = np.asarray(image)
    if values.ndim != 2 or values.dtype.kind not in "fiu" or values.itemsize == 1:
        raise InputError(
            f"{path} is not one band of depths; save them as 16-bit PNG, float TIFF or .npy, "
            "not as an 8-bit or coloured picture"
        )
    with np.errstate(all="ignore"):
        metres = np.asarray(values, np.float32) / np.float32(
            steps or (1 if values.dtype.kind == "f" else PNG_STEPS)
        )
    metres[~(np.isfinite(metres) & (metres > 0))] = np.nan
    return metres.astype(np.float32, copy=False)


def read_labels(path: Path) -> NDArray[np.uint8]:
    """A palette picture's indices."""
    with _opened(path) as image:
        return np.asarray(image.getchannel(0))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            check_size(path, math.prod(image.size))
            yield image
    except Image.DecompressionBombError:
        check_size(path, MOST_PIXELS + 1)
    except Image.UnidentifiedImageError as error:
        raise InputError(
            f"{path} is not a {', '.join(_FORMATS[:-1])} or AVIF image; convert it"
        ) from error
    except (OSError, SyntaxError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise InputError(f"{path} cannot be read: {reason}") from error


def check_size(path: Path, pixels: int) -> None:
    if pixels > MOST_PIXELS:
        raise InputError(f"{path} has over {MOST_PIXELS:,} pixels; scale it down")


def _is_depth(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _shown(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _photos_in(folder: Path) -> list[Path]:
    """Depth maps often lie among them. What is damaged stays in, to be named later."""

    def is_photo(path: Path) -> bool:
        if path.name == "classes.png" and path.with_name("depth.tif").exists():
            return False  # An earlier run's.
        try:
            with _opened(path) as image:
                return not _is_depth(image)
        except InputError:
            return path.name != "depth.tif"

    return [
        p for p in _shown(folder) if p.suffix.lower() in SUFFIXES and p.is_file() and is_photo(p)
    ]


def _exif(image: Image.Image) -> tuple[int, Mapping[int, Any], Mapping[int, Any]]:
    """The orientation, and the tags of the lens and of the place. Editors often spoil those."""
    exif = image.getexif()

    def tags(directory: int) -> Mapping[int, Any]:
        try:
            return exif.get_ifd(directory)
        except LookupError, TypeError, ValueError:
            return {}

    turn = _number(exif, _Tag.Orientation)
    return int(turn) if turn in _TURNS else 1, tags(ExifTags.IFD.Exif), tags(ExifTags.IFD.GPSInfo)


def _number(tags: Mapping[int, Any], tag: int) -> float:
    """NaN if it is missing or malformed."""
    try:
        return float(tags[tag])
    except LookupError, TypeError, ValueError, ZeroDivisionError:
        return math.nan


def _exif_camera(tags: Mapping[int, Any], width: int, height: int, source: str) -> Camera | None:
    focal = _number(tags, _Tag.FocalLengthIn35mmFilm) * math.hypot(width, height) / _FILM_DIAGONAL
    if not focal > 0:
        unit = _MILLIMETRES_IN.get(tags.get(_Tag.FocalPlaneResolutionUnit, 2), math.nan)
        focal = _number(tags, _Tag.FocalLength) * _number(tags, _Tag.FocalPlaneXResolution) / unit
        # The sensor's resolution describes the photo as it was taken.
        taken = max(_number(tags, _Tag.ExifImageWidth), _number(tags, _Tag.ExifImageHeight))
        focal *= max(width, height) / taken if taken > 0 else 1
    if not 0 < focal < math.inf:
        return None
    return Camera(focal, focal, width / 2 - 0.5, height / 2 - 0.5, width, height, source=source)


def _exif_pose(tags: Mapping[int, Any]) -> Pose | None:
    """Only with a heading from true north."""
    try:
        longitude, latitude = (
            sum(float(part) / 60**k for k, part in enumerate(tags[angle]))
            * (-1 if tags[side] in "SW" else 1)
            for angle, side in (
                (_Gps.GPSLongitude, _Gps.GPSLongitudeRef),
                (_Gps.GPSLatitude, _Gps.GPSLatitudeRef),
            )
        )
        is_true = tags.get(_Gps.GPSImgDirectionRef, "T") == "T"
        error = _number(tags, _Gps.GPSHPositioningError)
        heading = _number(tags, _Gps.GPSImgDirection)
        # A phone's fix and compass.
        pose = Pose(
            longitude, latitude, heading, sigma_m=error if error > 0 else 5.0, sigma_deg=10.0
        )
    except KeyError, TypeError, ValueError, ZeroDivisionError, InputError:
        return None
    return pose if is_true and abs(latitude) < 90 and (longitude or latitude) else None
