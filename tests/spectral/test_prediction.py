"""What `spectral predict` makes of cubes as users have them."""

import numpy as np
import pytest
import rasterio
import torch
from cubes import NANOMETRES, PLACE, SPECTRA, fields, read, write, write_envi
from rasterio.control import GroundControlPoint
from rasterio.enums import ColorInterp
from rasterio.transform import Affine
from sklearn.metrics import roc_auc_score

from terrasigma import InputError, OutputError, spectral
from terrasigma.io.cube import open_cube
from terrasigma.nets.methods import Method
from terrasigma.spectral import windows
from terrasigma.spectral.model import Design, Predictor, SpectralModel

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
SEEN, TRUTH = fields(seed=1)


@pytest.fixture
def clean(predicted, tmp_path):
    return predicted(write(tmp_path / "clean.tif", SEEN, NANOMETRES))


def test_it_beats_the_best_rule_for_single_pixels_and_knows_how_well(trained, clean):
    nearest = np.square(SEEN[:, None] - SPECTRA[..., None, None]).sum(axis=0).argmin(axis=0)
    best_alone = np.mean(np.unique(TRUTH)[nearest] == TRUTH)
    is_right = clean[0] == TRUTH
    assert trained.smooth
    assert 1 - is_right.mean() < (1 - best_alone) / 2
    assert clean[1].mean() == pytest.approx(is_right.mean(), abs=0.06)
    assert roc_auc_score(is_right.ravel(), clean[1].ravel()) > 0.85
    assert 0 <= clean[1:].min() <= (clean[2] + clean[3]).max() <= 1 + 1e-6


def test_the_output_is_a_cog_on_the_cubes_own_rotated_grid(predicted, tmp_path):
    transform = PLACE["transform"] @ Affine.rotation(30)
    predicted(write(tmp_path / "a.tif", fields(600, 40)[0], transform=transform))
    with rasterio.open(tmp_path / "out.tif") as raster:
        assert raster.descriptions == ("class", "confidence", "aleatoric", "epistemic")
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (raster.crs, raster.transform) == (PLACE["crs"], transform)
        assert raster.overviews(1)
        assert set(raster.read(1, out_shape=(300, 20)).ravel()) == {3, 10, 500}
    assert {path.name for path in tmp_path.iterdir()} == {"a.tif", "out.tif"}


def test_control_points_are_kept(predicted, tmp_path):
    points = [GroundControlPoint(k, k % 3, 5e5 + k, 5e6 - k) for k in range(4)]
    predicted(write(tmp_path / "a.tif", SEEN, transform=None, gcps=points))
    with rasterio.open(tmp_path / "out.tif") as raster:
        assert [point.x for point in raster.gcps[0]] == [point.x for point in points]


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_envi_with_other_bands_in_another_order_and_unit(predicted, clean, tmp_path, interleave):
    values = np.concatenate([np.full((1, 48, 48), np.nan), SEEN[::-1] * 10.0])
    header = {"wavelength": [2.2, *NANOMETRES[::-1] / 1000], "bbl": [0] + [1] * 12}
    write_envi(tmp_path / "a.img", values, interleave, reflectance_scale_factor=10, **header)
    assert predicted(tmp_path / "a.hdr") == pytest.approx(clean, abs=1e-3)


@pytest.mark.parametrize(
    ("fill", "bands", "declared", "given"),
    [
        (-9999, np.s_[:], -9999, None),
        (-9999, 4, -9999, None),
        (-9999, 4, None, -9999),
        (np.nan, 4, None, None),
        (np.inf, 4, None, None),
        (-0.005, np.s_[:], None, None),
        (0, np.s_[:], 0, None),
    ],
)
def test_no_data_is_nan_and_spoils_nothing_else(
    predicted, clean, tmp_path, fill, bands, declared, given
):
    values = np.float32(SEEN)
    values[bands, :, :10] = fill
    found = predicted(write(tmp_path / "a.tif", values, nodata=declared), nodata=given)
    assert np.isnan(found[..., :10]).all()
    cropped = predicted(write(tmp_path / "b.tif", SEEN[..., 10:]))
    assert found[..., 10:] == pytest.approx(cropped, abs=1e-3)


def test_an_alpha_band_is_a_mask(predicted, tmp_path):
    alpha = np.uint16(np.indices((1, 48, 48))[2] >= 10)
    cube = write(tmp_path / "a.tif", np.concatenate([SEEN, alpha]), NANOMETRES)
    with rasterio.open(cube, "r+") as raster:
        raster.colorinterp = [*raster.colorinterp[:12], ColorInterp.alpha]
    assert np.array_equal(np.isfinite(predicted(cube)[0]), alpha[0])


def test_a_dark_river_is_not_taken_for_other_units(predicted, tmp_path):
    is_river = np.abs(np.subtract(*np.indices((48, 48)))) < 9
    assert np.isfinite(predicted(write(tmp_path / "a.tif", SEEN / (1 + 99 * is_river)))).all()


def test_a_cube_with_no_data_at_all(trained, tmp_path):
    cube = write(tmp_path / "a.tif", np.zeros_like(SEEN))
    found = spectral.predict(cube, trained.model, tmp_path / "out.tif", report=True)
    assert (found.no_data, len(found.notes)) == (48 * 48, 1)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 300)])
def test_slivers(predicted, tmp_path, shape):
    assert np.isfinite(predicted(write(tmp_path / "a.tif", fields(*shape)[0]))).all()


@pytest.mark.parametrize(
    ("network", "method", "layout"),
    [
        ("pixel", "dropout", {"tiled": True, "blockxsize": 32, "blockysize": 48}),
        ("pixel", "batch", {"interleave": "band"}),
        ("unet-m", "dropout", {}),
    ],
)
def test_windows_leave_no_seams(trained, tmp_path, monkeypatch, network, method, layout):
    """Random weights feel the whole of their reach."""
    old, design = spectral.load_model(trained.model), Design(network, Method(method, 2), False)
    torch.manual_seed(0)
    net = design.method.build(lambda: design.make(12, 3))
    predictor = Predictor(design, old.predictor.view, net, old.predictor.prototypes)
    model = SpectralModel(**vars(old) | {"predictor": predictor})
    cube = write(tmp_path / "a.tif", fields(101, 110)[0], **layout)
    spectral.predict(cube, model, tmp_path / "whole.tif", device="cpu")
    monkeypatch.setattr(windows, "BLOCK", 32)
    monkeypatch.setattr(windows, "_STRIP_BLOCKS", 2)
    monkeypatch.setattr(windows, "_READ_VALUES", 12 * 700)
    spectral.predict(cube, model, tmp_path / "parts.tif", device="cpu")
    whole, parts = read(tmp_path / "whole.tif"), read(tmp_path / "parts.tif")
    assert np.abs(parts[1:] - whole[1:]).max() < 1e-4
    assert np.mean(parts[0] == whole[0]) > 0.999


def test_an_unknown_material_is_epistemic_and_masked(predicted, tmp_path):
    values, is_odd = SEEN.copy(), np.zeros((48, 48), bool)
    is_odd[16:32, 32:] = True
    values[::2, is_odd] += 200
    found = predicted(write(tmp_path / "a.tif", values), mask=tmp_path / "mask.tif")
    assert roc_auc_score(is_odd.ravel(), found[3].ravel()) > 0.98
    assert found[1, is_odd].mean() < 0.5
    assert np.array_equal(read(tmp_path / "mask.tif")[0], is_odd)


@pytest.mark.parametrize(
    ("values", "header", "message"),
    [
        (SEEN[:10], {}, "has 10 bands and the model needs 12; a.img has no wavelengths"),
        (SEEN[:10], {"wavelength": NANOMETRES[:10]}, r"2 of the model's 12 \(950, 1000 nm\)"),
        (SEEN, {"wavelength": NANOMETRES + 25}, "none within 15.0 nm of 12"),
        (SEEN, {"bbl": [1, 0, 0] + [1] * 9}, r"lists as bad 2 of the bands .* \(2, 3\)"),
        (SEEN, {"bbl": [1, 0]}, "needs 12 numbers in bbl"),
        (SEEN / 1e4, {}, "give it the same units"),
    ],
)
def test_a_cube_that_does_not_fit_is_told_how(predicted, tmp_path, values, header, message):
    with pytest.raises(InputError, match=message):
        predicted(write_envi(tmp_path / "a.img", values, **header))
    assert len([*tmp_path.iterdir()]) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize("spoilt", ["byte\xa0order = 1", "bbl\xa0= {", "interleave =\xa0bil"])
def test_a_non_breaking_space_that_would_lose_a_key_is_named(tmp_path, encoding, spoilt):
    header = write_envi(tmp_path / "a.img", SEEN, "bil", bbl=[1] * 12).with_suffix(".hdr")
    harmless = header.read_text() + "description = {\n byte\xa0order = odd}\nsensor\xa0type = A\n"
    header.write_text(harmless, encoding)
    with open_cube(header) as cube:
        assert cube.is_good.all()
    header.write_text(harmless.replace(spoilt.replace("\xa0", " "), spoilt), encoding)
    with pytest.raises(InputError, match=f"non-breaking space at `{spoilt[:3]}"), open_cube(header):
        pass


@pytest.mark.parametrize("name", ["a.tif", "a.img"])
@pytest.mark.parametrize("share", [0, 0.8])
def test_a_file_that_is_cut_short_leaves_nothing(predicted, tmp_path, name, share):
    cube = (write if name == "a.tif" else write_envi)(tmp_path / name, SEEN)
    cube.write_bytes(cube.read_bytes()[: int(share * cube.stat().st_size)])
    with pytest.raises(InputError, match=name):
        predicted(cube)
    assert {path.stem for path in tmp_path.iterdir()} == {"a"}


def test_outputs_replace_no_input_and_nothing_unasked(trained, tmp_path):
    cube, output = write(tmp_path / "a.tif", SEEN), write(tmp_path / "b.tif", SEEN)
    with pytest.raises(OutputError, match="also an input"):
        spectral.predict(cube, trained.model, output, mask=cube, overwrite=True)
    with pytest.raises(OutputError, match="already exists"):
        spectral.predict(cube, trained.model, output)
    assert np.array_equal(read(cube), read(output))


def test_a_real_chip_has_its_bad_bands_and_its_undeclared_fill(real_data):
    [header] = (real_data / "spectral" / "envi_sample").glob("ang20150422*.hdr")
    with open_cube(header) as cube:
        _, is_missing = cube.read(((0, 10), (0, 10)), np.flatnonzero(cube.is_good))
    assert is_missing.any(axis=0).sum() == 60
    assert cube.wavelengths[0] == pytest.approx(346.2995778)
    assert cube.is_good[:8].tolist() == [False] * 7 + [True]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_a_gpu_agrees_with_the_cpu(trained, clean, tmp_path):
    spectral.predict(tmp_path / "clean.tif", trained.model, tmp_path / "gpu.tif", device="cuda")
    assert read(tmp_path / "gpu.tif")[1:] == pytest.approx(clean[1:], abs=0.01)
