"""Hyperspectral cubes, calibration and photos."""

import json
from dataclasses import replace

import laspy
import numpy as np
import plain_street as plain
import pytest
from cubes import fields, read, write, write_envi
from scipy import ndimage

from terrasigma import InputError, road, spectral
from terrasigma.uncertainty import Calibration, CalibrationWarning, fit_calibration

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
DEPTH, _ = plain.street()


def test_no_data_is_misidentified_and_nothing_is_left(tmp_path):
    """The first bands are all zero, and a strip is filled with a value that varies by band.

    The corners hold real pixels, so they are no guide.
    """
    spectra, codes = fields()
    values, is_fill = np.float32(np.r_[0 * spectra[:2], spectra]), np.zeros(codes.shape, bool)
    is_fill[:, 20:26] = True
    values[2:, is_fill] = -9999 / np.arange(1, 13)[:, None]
    header = {"bbl": [0, 0, *[1] * 12]}
    declared = write_envi(tmp_path / "a.img", values, data_ignore_value=-9999, **header)
    misdeclared = write_envi(tmp_path / "b.img", values, data_ignore_value=0, **header)
    labels = write(tmp_path / "labels.tif", np.uint16(codes), crs=None, transform=None)
    model, out = tmp_path / "model.tsm", tmp_path / "out.tif"
    spectral.train(declared, labels, model, steps=40, members=2, student=False, device="cpu")
    for cube, nodata in [(declared, None), (misdeclared, -9999)]:
        result = spectral.predict(cube, model, out, nodata=nodata, overwrite=True, device="cpu")
        found = read(out)[0]
        np.testing.assert_array_equal(np.isnan(found), is_fill)
        assert result.no_data == is_fill.sum()
        assert (found == codes)[~is_fill].mean() > 0.8


@pytest.mark.parametrize(("choose", "bound"), [(np.argmin, "10"), (np.argmax, "0.1")])
def test_the_fitted_temperature_runs_into_the_millions(choose, bound):
    logits = np.random.default_rng(0).choice([-5.0, 5.0], (1, 20, 30, 1)) * [1, -1]
    with pytest.warns(CalibrationWarning, match=f"bound of {bound};"):
        assert fit_calibration(logits, choose(logits[0], axis=-1)) == Calibration()


@pytest.fixture
def measure(tmp_path):
    """The plain street's photo, with this calibration and depth map."""
    plain.save_frame(tmp_path)

    def run(camera, depth=DEPTH):
        names = "fx", "fy", "cx", "cy", "width", "height"
        stated = {name: getattr(camera, name) for name in names} | {"camera_height_m": 1.5}
        (tmp_path / "camera.json").write_text(json.dumps(stated))
        np.save(tmp_path / "depth.npy", depth)
        out = tmp_path / "out"
        road.measure(tmp_path / "photo.png", out, depth=tmp_path / "depth.npy", overwrite=True)
        return laspy.read(out / "cloud.laz").xyz, read(out / "depth.tif")

    return run


def test_the_cloud_from_a_photo_is_grossly_distorted(measure):
    """The calibration is of the full-size photo, and its focal length may be in millimetres."""
    full = replace(plain.CAMERA, fx=5250, fy=5250, cx=2999.5, cy=2249.5, width=6000, height=4500)
    with pytest.raises(InputError, match="implausible; focal lengths must be in pixels"):
        measure(replace(full, fx=18, fy=18))
    xyz, _ = measure(full)
    on_post = (xyz[:, 2] > 0.5) & (xyz[:, 1] < plain.WALL - 5)
    assert np.median(xyz[on_post, :2], axis=0) == pytest.approx([3, 12], abs=0.15)
    assert xyz[on_post, 2].max() == pytest.approx(plain.POST_HEIGHT, abs=0.2)


def test_noisy_points_trail_from_the_edges_of_objects(measure):
    """And the intervals leave room for a focal length that is a few percent out."""
    smeared = np.exp(ndimage.gaussian_filter(np.log(DEPTH), 1.5))
    n_trailing = ((abs(smeared - 21) < 7) & (abs(DEPTH - 21) > 8.9))[:150].sum()
    assert n_trailing > 500
    xyz, (_, lower, upper) = measure(replace(plain.CAMERA, fx=360, fy=360), smeared)
    assert ((xyz[:, 2] > 0.5) & (abs(xyz[:, 1] - 21) < 7)).sum() < 0.05 * n_trailing
    assert ((lower < DEPTH) & (upper > DEPTH)).mean() > 0.9
