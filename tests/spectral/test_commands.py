"""Training and evaluation from end to end, the model's file, and the pages."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import terrasigma
from cubes import fields, read, write
from report_pages import MARKUP, image, in_chromium, rgba, table, text
from sklearn.metrics import jaccard_score, roc_auc_score
from typer.testing import CliRunner

from terrasigma import InputError, spectral
from terrasigma.cli import app
from terrasigma.io.model_file import read_model, write_model
from terrasigma.report.spectral import FLAG_COLOURS, Overview
from terrasigma.spectral import teaching
from terrasigma.spectral.smoothing import Smoother, contrasts

SEEN, TRUTH = fields(seed=1)


def quick(folder, output, **options):
    options = {"steps": 3, "members": 2, "device": "cpu"} | options
    return spectral.train(folder / "cube.tif", folder / "labels.tif", output, **options)


def test_the_three_commands(folder, tmp_path, monkeypatch):
    def run(*arguments):
        done = CliRunner().invoke(app, ["spectral", *map(str, arguments), "--json"])
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout, parse_constant=pytest.fail)

    monkeypatch.chdir(tmp_path)
    cube, labels = folder / "cube.tif", folder / "labels.tif"
    options = "--steps", 20, "--bad-bands", "1-2,5", "--name", "3=wheat", "--method", "batch"
    trained = run("train", cube, "--labels", labels, "-o", "m.tsm", *options)
    assert (trained["bands"], trained["classes"]) == (9, {"3": "wheat", "10": "10", "500": "500"})
    counts = run("predict", cube, "--model", "m.tsm", "-o", "out.tif")["counts"]
    assert counts == {str(c): (read(tmp_path / "out.tif")[0] == c).sum() for c in (3, 10, 500)}
    assert run("evaluate", "out.tif", labels)["pixels"] == sum(trained["pixels"].values())
    assert {path.name for path in tmp_path.iterdir()} == {"m.tsm", "out.tif"}


def test_a_missing_extra_is_one_line():
    run = terrasigma("spectral", "evaluate", "a.tif", "b.tif", without=("rasterio",))
    assert (run.returncode, run.stderr.count("\n")) == (2, 1)
    assert "the extra [spectral]" in run.stderr


@pytest.mark.parametrize(
    "options",
    [
        {"method": "k-fold", "student": False},
        {"method": "spatial-dropout", "student": False},
        {"method": "batch", "network": "unet-m", "student": False, "steps": 1},
    ],
)
def test_an_ensemble_survives_its_file(folder, tmp_path, options):
    model = quick(folder, tmp_path / "m.tsm", **options).model
    outputs = [spectral.predict(folder / "cube.tif", model, tmp_path / f"{k}.tif") for k in "ab"]
    first, second = (read(own.output) for own in outputs)
    assert np.array_equal(first, second)
    assert np.isfinite(first).all()


def test_a_run_that_was_stopped_goes_on_to_the_same_model(folder, tmp_path, monkeypatch):
    def stop(stage, done, total):
        if stage == "Training" and done == total - 1:
            raise KeyboardInterrupt

    whole = quick(folder, tmp_path / "whole.tsm").model.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        quick(folder, tmp_path / "m.tsm", progress=stop)
    steps, clip = [], torch.nn.utils.clip_grad_norm_
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", lambda *a: steps.append(clip(*a)))
    assert quick(folder, tmp_path / "m.tsm").model.read_bytes() == whole
    assert 0 < len(steps) <= 3 + 2 * 3 + 4
    assert {path.name for path in tmp_path.iterdir()} == {"m.tsm", "whole.tsm"}


def test_distillation_keeps_every_class_and_never_a_held_out_pixel(folder, tmp_path, monkeypatch):
    def watched(teacher, outlook, labels, *rest):
        pairs.append((labels, distilled(teacher, outlook, labels, *rest)))
        return pairs[-1][1]

    pairs, distilled = [], teaching.Teacher._distilled
    monkeypatch.setattr(teaching.Teacher, "_distilled", watched)
    whole, few, every = (quick(folder, tmp_path / f"{n}.tsm", distil=n) for n in (None, 30, 9999))
    assert [own.kept_pixels for own in (whole, few, every)] == [None, 30, sum(few.pixels.values())]
    assert few.held_out.pixels == whole.held_out.pixels == every.kept_pixels
    assert few.model.read_bytes() != whole.model.read_bytes() == every.model.read_bytes()
    assert [(given >= 0).sum() < every.kept_pixels for given, _ in pairs] == [True] * 4 + [False]
    for given, kept in pairs:
        assert np.bincount(kept[kept >= 0]).tolist() == [10] * 3
        assert np.array_equal(kept[kept >= 0], given[kept >= 0])


@pytest.mark.parametrize("old", [["--no-distil"], ["--distil"], ["--distil", "--overwrite"]])
def test_the_old_flags_fail_and_change_no_meaning(folder, tmp_path, old):
    files = folder / "cube.tif", "--labels", folder / "labels.tif", "-o", tmp_path / "m.tsm"
    run = CliRunner().invoke(app, ["spectral", "train", *map(str, files), *old])
    assert run.exit_code == 2
    assert old[0] in run.output
    assert not [*tmp_path.iterdir()]


def test_one_pixel_a_class_trains_but_is_not_calibrated(folder, tmp_path):
    codes = np.zeros_like(TRUTH, np.uint16)
    codes[6, 6::12][:3] = TRUTH[6, 6::12][:3]
    labels = write(tmp_path / "a.tif", codes)
    found = spectral.train(folder / "cube.tif", labels, tmp_path / "m.tsm", steps=5)
    assert found.held_out is None
    assert "not calibrated" in found.notes[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "bagging"}, "choose from plain, deep"),
        ({"network": "vit"}, "choose from pixel, unet-m"),
        ({"names": {0: "a"}}, "codes from 1"),
        ({"seed": 1 << 64}, "--seed from 0"),
        ({"distil": True}, "write student=True"),
        ({"distil": False}, "write student=False"),
        ({"distil": 0}, "--distil must be a whole number"),
        ({"distil": 2}, "would lose some of the 3 classes"),
        ({"members": 1}, "from 2 to 64"),
        ({"bad_bands": [13]}, "from 1 to 12"),
        ({"bad_bands": range(1, 13)}, "every band"),
        ({"device": "cuda:99"}, "not on this machine"),
    ],
)
def test_bad_options_leave_nothing(folder, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        quick(folder, tmp_path / "m.tsm", **options)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    "change",
    [
        {"bands": [0, 99]},
        {"bands": 10**30},
        {"network": "unet-m"},
        {"classes": [[1, "a"]]},
        {"classes": [[9, "a"], [2, "b"], [3, "c"]]},
        {"training": None},
    ],
)
def test_a_damaged_model_is_named(trained, tmp_path, change):
    file = read_model(trained.model, "spectral")
    write_model(tmp_path / "m.tsm", "spectral", file.description | change, file.arrays)
    with pytest.raises(InputError, match="is damaged"):
        spectral.load_model(tmp_path / "m.tsm")


def test_a_stored_model_gives_the_answers_that_it_gave(tmp_path):
    stored = Path(__file__).with_name("stored")
    spectral.predict(
        stored / "cube.tif", stored / "format-2.tsm", tmp_path / "out.tif", device="cpu"
    )
    assert read(tmp_path / "out.tif") == pytest.approx(read(stored / "format-2.tif"), abs=1e-3)


def test_scores_are_scikit_learns_and_the_page_shows_the_errors(predicted, tmp_path):
    found = predicted(cube := write(tmp_path / "a.tif", SEEN))[:, :40]
    truth = np.uint16(TRUTH)
    truth[40:], truth[:3] = 0, 77
    labels, page = write(tmp_path / "b.tif", truth), tmp_path / "page.html"
    scores = spectral.evaluate(tmp_path / "out.tif", labels, report=page, cube=cube)
    is_right = found[0] == truth[:40]
    assert scores.accuracy == is_right.mean()
    assert scores.miou == pytest.approx(
        jaccard_score(truth[:40].ravel(), found[0].ravel(), average="macro")
    )
    assert scores.auroc == pytest.approx(roc_auc_score(is_right.ravel(), found[1].ravel()))
    assert scores.notes == ("the model lacks 77, so those pixels count as wrong",)
    html = page.read_text(encoding="utf-8")
    assert np.array_equal(
        (image(html, "Where it is wrong") == rgba(FLAG_COLOURS[1])).all(2)[:40], ~is_right
    )
    (true, called), n = Counter(
        zip(truth[:40][~is_right], found[0][~is_right], strict=True)
    ).most_common(1)[0]
    assert true == 77
    name = "wheat" if called == 3 else f"class {called:.0f}"
    assert f"Class 77 is called {name} Its commonest mistake, in {n} pixels" in text(html)
    assert [row[1] for row in table(html, "classes")] == ["wheat", "10", "77", "500"]
    with pytest.raises(InputError, match="not an output of `spectral predict`"):
        spectral.evaluate(labels, tmp_path / "out.tif")


def test_the_report_keeps_names_as_text_and_fits_a_phone(trained, folder, tmp_path):
    model = spectral.load_model(trained.model)
    model.classes[3] = MARKUP
    found = spectral.predict(folder / "cube.tif", model, tmp_path / "out.tif", report=True)
    html = found.report.read_text(encoding="utf-8")
    assert f"expects {found.expected_error:.1%} to be wrong" in text(html)
    codes, confidence = read(found.output)[:2]
    most = max((1 - confidence[codes == code]).sum() for code in found.classes)
    assert f"holds {most / (1 - confidence).sum():.0%} of the expected errors" in text(html)
    with in_chromium(html, tmp_path, viewport={"width": 380, "height": 800}) as tab:
        assert tab.locator("#injected").count() == 0
        assert tab.evaluate("[...document.images].map(image => image.naturalWidth)") == [48] * 6
        assert tab.evaluate("document.documentElement.scrollWidth") <= 380


def test_an_overview_is_the_same_from_any_windows():
    layers, overview = np.random.default_rng(0).uniform(size=(1, 2000, 700)), Overview(2000, 700)
    for top in range(0, 2000, 256):
        for left in range(0, 700, 256):
            overview.add(top, left, layers[:, top : top + 256, left : left + 256])
    assert np.array_equal(overview.layers[0], np.float32(layers[0, ::3, ::3]))


def test_smoothing_is_a_box_filter_on_flat_ground_and_stops_at_an_edge():
    guide, spike = torch.zeros(1, 21, 21), torch.zeros(21, 21)
    guide[:, :, 15:], spike[7, 7], spike[:, 15:] = 10, 81, 5
    found = Smoother(contrasts(guide), torch.ones(21, 21, dtype=torch.bool), 1)(spike).numpy()
    kernel = np.convolve([1, 1, 1], [1, 0, 1, 0, 1])
    assert found[4:11, 4:11] == pytest.approx(np.outer(kernel, kernel), abs=1e-5)
    assert found[:, 15:] == pytest.approx(5)
    assert not found[:, 11:15].any()


def test_jasper_ridge_is_not_smoothed(real_data, tmp_path):
    scene = real_data / "spectral" / "jasper_ridge"
    found = spectral.train(
        scene / "cube.tif", scene / "train.tif", tmp_path / "m.tsm", steps=100, members=2
    )
    assert not found.smooth
    assert found.held_out.accuracy > 0.95
