"""Rasters, labels, photos and volumes that are damaged, or saved as Windows programs save them."""

import shutil
import struct
from pathlib import Path

import cubes
import numpy as np
import pytest
import rasterio
import shapely
from PIL import ExifTags, Image, ImageOps
from pyogrio import raw
from rasterio.windows import Window

from terrasigma import InputError
from terrasigma.io import photos
from terrasigma.io.cube import open_cube
from terrasigma.io.pixel_labels import read_labels
from terrasigma.io.volume_file import read_volume

SPECTRA, CODES = cubes.fields(24, 24)
PIXELS = np.random.default_rng(0).integers(255, size=(64, 80, 3), dtype=np.uint8)
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cubes.write("cube.tif", SPECTRA)


def spectra_in(path):
    with open_cube(path) as cube:
        return cube.read(Window(0, 0, 24, 24), np.flatnonzero(cube.is_good))[0]


def labels_in(path):
    with rasterio.open("cube.tif") as like:
        return read_labels(path, like)


def photo_in(path):
    return photos.read_header(path), photos.read_photo(path)


def save_photo(path, orientation=6):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 28
    place = {1: "N", 2: (52.0, 1.0, 2.0), 3: "E", 4: (1.0, 2.0, 3.0), 16: "T", 17: 90.0}
    exif.get_ifd(ExifTags.IFD.GPSInfo).update(place)
    Image.fromarray(PIXELS).save(path, exif=exif.tobytes())


def save_shapes(path):
    boxes = [shapely.box(500_000 + x, 4_999_970, 500_020 + x, 5_000_000) for x in (0, 22)]
    names = [np.array(["wheat", "water"], object)]
    options = {"geometry_type": "Polygon", "crs": cubes.PLACE["crs"]}
    raw.write(path.with_suffix(".shp"), shapely.to_wkb(boxes), names, ["class"], **options)


def save_envi(path, encoding="ascii", values=SPECTRA, **header):
    cubes.write_envi(path.with_suffix(".img"), values, **header)
    path.write_bytes(path.read_text().encode(encoding))
    return path


KINDS = {
    "cube.hdr": (lambda path: save_envi(path, wavelength=cubes.NANOMETRES), spectra_in),
    "labels.tif": (lambda path: cubes.write(path, np.uint16(CODES), compress="lzw"), labels_in),
    "labels.dbf": (save_shapes, lambda path: labels_in("labels.shp")),
    "labels.prj": (save_shapes, lambda path: labels_in("labels.shp")),
    **{f"photo.{kind}": (save_photo, photo_in) for kind in ("jpg", "tif", "webp", "avif")},
    "depth.npy": (lambda path: np.save(path, np.float32(CODES)), photos.read_depth),
    "room.tsdf": (
        lambda path: shutil.copy(Path(__file__).parents[1] / "scan/stored/format-1.tsdf", path),
        read_volume,
    ),
}


@pytest.mark.parametrize("name", KINDS)
def test_damage_is_read_past_or_refused_in_one_line(name):
    (save, read), path, random = KINDS[name], Path(name), np.random.default_rng(0)
    save(path)
    read(path)
    whole, messages = path.read_bytes(), []
    for turn in range(100):
        data = bytearray(whole if turn % 10 else whole[: random.integers(1, len(whole))])
        # Most of what can go wrong is in a header or a directory, at one end.
        for place in random.integers(-min(len(data), 100), min(len(data), 300), 2):
            data[place] ^= 1 << random.integers(8)
        path.write_bytes(data)
        try:
            read(path)
        except InputError as error:
            messages.append(str(error))
    assert messages
    assert all(path.stem in message and "\n" not in message for message in messages)


def test_an_envi_header_in_windows_1252():
    micrometres = {"wavelength": cubes.NANOMETRES / 1000, "wavelength_units": "µm"}
    with open_cube(save_envi(Path("cube.hdr"), "cp1252", **micrometres)) as cube:
        np.testing.assert_allclose(cube.wavelengths, cubes.NANOMETRES)
    names = ["none", "Forêt", "blé"]
    header = save_envi(Path("labels.hdr"), "cp1252", 1 + (CODES[None] > 5), class_names=names)
    assert labels_in(header).names == {1: "Forêt", 2: "blé"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_envi_header_that_gdal_cannot_read_is_named(encoding):
    with pytest.raises(InputError, match=r"cube\.hdr .* UTF-8 with no byte-order mark"):
        spectra_in(save_envi(Path("cube.hdr"), encoding))


def test_an_envi_cube_with_no_interleave_is_not_guessed():
    header = save_envi(Path("cube.hdr"), interleave="bil")
    header.write_text(header.read_text().replace("interleave = bil", ""))
    with pytest.raises(InputError, match="bsq, bil or bip"):
        spectra_in(header)


def test_a_small_raster_with_a_huge_block_is_refused():
    size = {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"}
    data = cubes.write(Path("bomb.tif"), SPECTRA, **size).read_bytes()
    for tag in (322, 323):
        data = data.replace(*(struct.pack("<HHII", tag, 3, 1, side) for side in (16, 8192)))
    Path("bomb.tif").write_bytes(data)
    with pytest.raises(InputError, match="blocks of 1,536 MB"):
        spectra_in("bomb.tif")


@pytest.mark.parametrize("kind", ["png", "tif", "avif"])
def test_photos_are_turned_as_pillow_turns_them(kind):
    for orientation in range(1, 9):
        save_photo(path := Path(f"photo.{kind}"), orientation)
        header, photo = photo_in(path)
        with Image.open(path) as image:
            np.testing.assert_array_equal(photo, ImageOps.exif_transpose(image))
        assert header.shape == photo.size[::-1]
