"""The command, its files and its page."""

import json
from csv import DictReader
from xml.etree import ElementTree

import numpy as np
import pytest
from accuracy.sites import flown, rms, surveyed, write, write_strips, write_table
from commands import result_of, terrasigma
from pyogrio import list_layers, raw, read_bounds
from report_pages import MARKUP, check_in_chromium, image, rgba, table, text
from scenes import CORNER

from terrasigma import InputError, OutputError, accuracy
from terrasigma.lidar.positions import files
from terrasigma.report.accuracy_maps import GROUND_COLOURS, VOID, scales_of

FIGURES = ("rmse_z", "rmse_v", "rmse_h", "rmse_3d", "strip_rmsdz", "precision")


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    """Everything at once. The void and the poor checkpoints are in the north-west."""
    folder = tmp_path_factory.mktemp("full")
    strips = [flown(0), np.add(flown(1), [0, 0, 0.05])]
    strips = [own[(np.abs(own[:, :2] - (20, 100)) > 5).any(axis=1)] for own in strips]
    points = surveyed(np.vstack(strips), np.zeros(60))
    points[:, 2] -= np.where((points[:, 0] < 40) & (points[:, 1] > 80), 0.2, 0.01)
    points[0] = 125, 60, 0
    measured = (points + CORNER).T[:2] + np.array([[0.03], [-0.04]])
    csv = write_table(folder / "cp.csv", points, "id,x,y,z,measured_x,measured_y", *measured)
    named = csv.read_text().replace("P0,", f"{MARKUP},").replace("P1,", "=1+1,")
    csv.write_text(named)
    tile = write_strips(folder / "site.las", *strips)
    return accuracy(tile, folder / "out", checkpoints=csv, local_m=40, target_z_cm=10)


def test_json_has_the_figures_in_metres_and_nothing_is_written(tile, points, dz, csv, tmp_path):
    write_table(csv, points)
    result = result_of("accuracy", tile, "--checkpoints", csv, "--survey-z-cm", 3, cwd=tmp_path)
    expected = rms(dz), np.hypot(rms(dz), 0.03), None, None, None, pytest.approx(0.02, abs=0.002)
    assert [result[name] for name in FIGURES[:2]] == pytest.approx(expected[:2], abs=1e-6)
    assert tuple(result[name] for name in FIGURES[2:]) == expected[2:]
    assert result["not_tested"].keys() == {"rmse_h", "rmse_3d", "strip_rmsdz"}
    assert ([*tmp_path.iterdir()], [*tile.parent.iterdir()]) == ([csv], [tile])


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--target-z-cm", 10], 0, "meets the 10 cm vertical accuracy class"),
        (["--target-z-cm", 2], 3, "does not meet the 2 cm"),
        (["--quality-level", "QL2"], 4, "Inconclusive: QL2"),
    ],
)
def test_exit_codes_tell_the_verdicts_apart(tile, points, csv, options, code, words):
    run = terrasigma("accuracy", tile, "--checkpoints", write_table(csv, points), *options)
    assert (run.returncode, words in run.stdout) == (code, True)
    assert "Horizontal RMSE, 3D RMSE: not tested" in run.stdout


def test_a_missing_file_is_one_line(tile, csv):
    run = terrasigma("accuracy", tile, "--checkpoints", csv)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert csv.name in run.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_z_cm": -1}, "--target-z-cm takes a number above 0"),
        ({"max_gap_m": np.nan}, "--max-gap-m"),
        ({"local_m": 1e-300}, "--local-m"),
        ({"target_z_cm": 5}, "--target-z-cm .* give --checkpoints"),
        ({"survey_z_cm": 5}, "--survey-z-cm .* give --checkpoints"),
        ({"quality_level": "QL9"}, "one of QL0, QL1"),
        ({"strips": "colour"}, "--strips takes"),
        ({"scheduler": "tcp://127.0.0.1:0"}, "needs -o DIR"),
    ],
)
def test_bad_options_are_refused(tile, options, message):
    with pytest.raises(InputError, match=message):
        accuracy(tile, **options)


def test_nothing_is_replaced_unasked_and_an_input_never(tile, points, tmp_path):
    accuracy(tile, tmp_path)
    with pytest.raises(OutputError, match="--overwrite"):
        accuracy(tile, tmp_path)
    before = write_table(csv := tmp_path / "residuals.csv", points).read_text()
    with pytest.raises((InputError, OutputError), match="input"):
        accuracy(tile, tmp_path, checkpoints=csv, overwrite=True)
    assert csv.read_text() == before


def test_a_failed_run_leaves_no_file(tile, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "render_page", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        accuracy(tile, tmp_path)
    assert not [*tmp_path.iterdir()]


def test_the_files_hold_the_result(full):
    folder = full.report.parent
    stored = json.loads((folder / "accuracy.json").read_text(), parse_constant=pytest.fail)
    assert [stored[name] for name in FIGURES] == [getattr(full, name) for name in FIGURES]
    with (folder / "residuals.csv").open(encoding="utf-8-sig") as file:
        outside, *rows = DictReader(file)
    assert (outside["dz"], rows[0]["name"], rows[0]["dy"]) == ("", "'=1+1", "-0.04")
    assert rms([float(row["dz"]) for row in rows]) == pytest.approx(full.rmse_z, abs=1e-4)


def test_the_layers_lie_where_their_things_are(full):
    path = full.report.with_name("accuracy.gpkg")

    def bounds(layer, where):
        [box] = read_bounds(path, layer, where=where)[1].T
        return box - np.tile(CORNER[:2], 2)

    assert {"density", "rmsdz", "strips", "strip_pairs"} <= set(list_layers(path)[:, 0])
    assert bounds("local_rmse", "misses_target") == pytest.approx([0, 80, 40, 120])
    assert bounds("voids", "area > 0") == pytest.approx([15, 95, 25, 105], abs=0.6)
    assert bounds("checkpoints", "dz IS NULL") == pytest.approx([125, 60, 125, 60])
    styles = raw.read(path, "layer_styles", columns=["styleName", "styleQML"])[3]
    for layer, qml in zip(*styles, strict=True):
        field = ElementTree.fromstring(qml).find("renderer-v2").get("attr")
        assert field in raw.read(path, layer)[0]["fields"]


def test_the_page_says_it_and_maps_it_north_up(full):
    html = full.report.read_text(encoding="utf-8")
    for words in ("Horizontal RMSE is 5.0 cm", "Local NVA misses the target in 1 of 9", MARKUP):
        assert words in text(html)
    assert table(html, "checkpoints")[0][:3] == ["NVA", "59", f"{100 * full.rmse_z:.1f}"]
    for name, colour in (
        ("Map of local RMSE", scales_of(full)["rmse_z"].colours[4]),
        ("Map of density and voids", GROUND_COLOURS[VOID]),
    ):
        picture = image(html, name)
        centre = np.argwhere((picture == rgba(colour)).all(axis=2)).mean(axis=0)
        assert (centre < np.divide(picture.shape[:2], 3)).all()


def test_the_page_works_in_chromium(full, tmp_path):
    check_in_chromium(full.report.read_text(encoding="utf-8"), tmp_path, 3)


@pytest.mark.parametrize("returns", [1, 2])
@pytest.mark.parametrize("size", [0.5, 60])
def test_a_page_with_little_to_say(tmp_path, size, returns):
    strips = (flown(seed, size=(size, size)) for seed in (0, 1))
    tile = write_strips(tmp_path / "a.las", *strips, return_number=returns, number_of_returns=2)
    words = text(accuracy(tile, tmp_path / "out").report.read_text(encoding="utf-8"))
    assert "not tested" in words
    assert "nan" not in words.split()


def test_withheld_points_alone_are_refused(ground, tmp_path):
    with pytest.raises(InputError, match="only withheld"):
        accuracy(write(tmp_path / "a.las", ground, withheld=True))
