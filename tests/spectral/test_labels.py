"""Labels as rasters and as shapes, and the part of a cube that training takes."""

import json

import numpy as np
import pyproj
import pytest
import rasterio
from cubes import PLACE, fields, write, write_envi
from rasterio.transform import Affine

from terrasigma import InputError
from terrasigma.io.cube import open_cube
from terrasigma.io.pixel_labels import read_labels
from terrasigma.spectral import scenes

SEEN, TRUTH = fields()


@pytest.fixture
def like(folder):
    with rasterio.open(folder / "cube.tif") as raster:
        yield raster


def shapes(path, *boxes):
    """Each box is its properties, rows and columns. GeoJSON is in degrees."""
    to_degrees, features = pyproj.Transformer.from_crs(32631, 4326, always_xy=True).transform, []
    for properties, (top, bottom), (left, right) in boxes:
        ring = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
        ring = [to_degrees(*PLACE["transform"] @ corner) for corner in ring]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        features.append({"type": "Feature", "properties": properties, "geometry": geometry})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def test_polygons_in_degrees_with_names_in_any_case(like, tmp_path):
    boxes = [("Wheat", (0, 10), (0, 10)), ("corn", (5, 20), (5, 20)), (" wheat ", (30, 35), (0, 5))]
    path = shapes(tmp_path / "a.geojson", *(({"id": 9, "Class": n}, *box) for n, *box in boxes))
    found, expected = read_labels(path, like), np.zeros((48, 48))
    expected[:10, :10] = expected[30:35, :5] = 2
    expected[5:20, 5:20] = 1
    expected[5:10, 5:10] = 0
    assert found.names == {1: "corn", 2: "Wheat"}
    assert np.array_equal(found.codes, expected)
    assert read_labels(path, like, known={7: "wheat"}).names == {7: "wheat", 8: "corn"}


def test_an_unclear_field_must_be_named(like, tmp_path):
    path = shapes(tmp_path / "a.geojson", ({"farm": 1, "crop": "12"}, (0, 2), (0, 3)))
    with pytest.raises(InputError, match="--field: farm, crop"):
        read_labels(path, like)
    assert read_labels(path, like, "CROP").codes.sum() == 6 * 12


def test_a_raster_on_another_grid_with_its_own_no_data(like, tmp_path):
    codes = np.float32(TRUTH[10:30, 4:]).repeat(2, axis=0).repeat(2, axis=1)
    codes[:4] = 255
    transform = PLACE["transform"] @ Affine.translation(4, 10) @ Affine.scale(0.5)
    found = read_labels(write(tmp_path / "a.tif", codes, transform=transform, nodata=255), like)
    expected = np.zeros_like(TRUTH)
    expected[12:30, 4:] = TRUTH[12:30, 4:]
    assert np.array_equal(found.codes, expected)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("codes", "place", "message"),
    [
        (np.uint8(TRUTH[:40]), {"crs": None, "transform": None}, "must be the same size"),
        (np.uint8(TRUTH), {"transform": Affine(2, 0, 9e5, 0, -2, 5e6)}, "labels no pixel"),
        (TRUTH / 7, {}, "whole class codes"),
        (SEEN[:3], {}, "has 3 bands"),
        (SEEN[0], {}, "the limit is 255"),
    ],
)
def test_other_rasters_are_refused(like, tmp_path, codes, place, message):
    with pytest.raises(InputError, match=message):
        read_labels(write(tmp_path / "a.tif", codes, **place), like)


def test_a_large_cube_gives_every_scattered_label_its_own_spectrum(tmp_path, monkeypatch):
    monkeypatch.setattr(scenes, "MOST_PIXELS", 10_000)
    spectra, truth = fields(300, 330)
    spectra[5] = 7
    codes = truth * (np.random.default_rng(0).uniform(size=truth.shape) < 0.0003)
    with open_cube(write(tmp_path / "a.tif", spectra)) as cube:
        given = read_labels(write(tmp_path / "b.tif", np.uint16(codes)), cube.raster)
        scene = scenes.read_scene(cube, given, [1])
    assert scene.is_valid.sum() <= 10_000
    assert scene.bands.used.tolist() == [1, 2, 3, 4, 6, 7, 8, 9, 10, 11]
    for label, code in enumerate(scene.names):
        taken, true = (
            scene.spectra[:, scene.labels == label],
            spectra[scene.bands.used][:, codes == code],
        )
        assert sorted(taken.T.tolist()) == sorted(true.T.tolist())


@pytest.mark.parametrize("seed", range(4))
def test_folds_keep_blocks_whole_and_share_out_a_rare_class(seed):
    blocks = np.arange(40).repeat(25).reshape(40, 25)
    labels = np.random.default_rng(seed).integers(-1, 2, blocks.shape).astype(np.int16)
    labels[::10, 0] = 2
    folds = scenes.folds_of(labels, blocks, 4, seed)
    assert all(len(set(row[row >= 0])) == 1 for row in folds)
    assert sorted(folds[labels == 2]) == [0, 1, 2, 3]
    assert np.array_equal(folds < 0, labels < 0)


@pytest.mark.parametrize(("fill", "dead"), [(0, np.nan), (-9999, 0)])
def test_undeclared_fill_is_not_trained_on_though_a_band_is_dead(tmp_path, fill, dead):
    spectra = np.float32(SEEN)
    spectra[..., :10], spectra[3] = fill, dead
    with open_cube(write(tmp_path / "a.tif", spectra)) as cube:
        given = read_labels(write(tmp_path / "b.tif", np.uint16(TRUTH)), cube.raster)
        scene = scenes.read_scene(cube, given, [])
    assert ((scene.labels >= 0).sum(), len(scene.spectra)) == (48 * 38, 11)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_classification_is_matched_by_its_names(like, tmp_path):
    codes, names = TRUTH[None] % 4, ["Unclassified", "water", "Corn", "wheat"]
    path = write_envi(tmp_path / "a.img", codes, class_names=names, header_offset=0.0)
    assert read_labels(path, like).names == {2: "Corn", 3: "wheat"}
    found = read_labels(path, like, known={2: "wheat", 3: "corn"})
    assert np.array_equal(found.codes, np.choose(codes[0], [0, 0, 3, 2]))


def test_numbers_as_text_are_codes(like, tmp_path):
    boxes = [({"class": text}, (k, k + 1), (0, 1)) for k, text in enumerate(["2", "-1", "7.0"])]
    assert read_labels(shapes(tmp_path / "a.json", *boxes), like).codes[:3, 0].tolist() == [2, 0, 7]
