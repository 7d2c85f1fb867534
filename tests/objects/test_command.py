"""The command, its files and its page."""

import csv
import shutil

import numpy as np
import pyogrio
import pytest
from commands import result_of, terrasigma
from report_pages import check_in_chromium, image, rgba, table, text
from scenes import write_tile

from terrasigma import InputError, TerrasigmaError, objects
from terrasigma.lidar.instances import files
from terrasigma.report.objects import KIND_COLOURS

OUTPUTS = ["objects.csv", "objects.gpkg", "report.html"]


def rows_of(folder):
    with (folder / "objects.csv").open(encoding="utf-8-sig", newline="") as file:
        return [*csv.DictReader(file)]


def test_the_command_takes_what_accuracy_writes(village_file, tmp_path):
    lines = [f"{500_000 + x},5000030,100.3" for x in (5, 35, 45, 80, 110)]
    (tmp_path / "points.csv").write_text("\n".join(["x,y,z", *lines]))
    terrasigma("accuracy", village_file, "--checkpoints", "points.csv", "-o", "a", cwd=tmp_path)
    options = "--accuracy", "a/accuracy.json", "--weights", "equal", "--threshold", "0.01"
    result = result_of("objects", village_file, "-o", "out", *options, cwd=tmp_path)
    assert [own["objects"] for own in result["kinds"]] == [3, 4, 2, 2]
    assert result["threshold"] == 0.01
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == OUTPUTS
    sigmas = [float(row["sigma_m"]) for row in rows_of(tmp_path / "out")]
    assert sigmas == pytest.approx([0.3] * 11, abs=0.02)


def test_the_command_says_what_it_found_and_replaces_nothing(village_file, tmp_path):
    arguments = "objects", village_file, "-o", tmp_path, "--reference", village_file
    first, second = terrasigma(*arguments), terrasigma(*arguments)
    assert first.stdout.startswith("11 objects;")
    assert "Of 3 reference buildings, 0 missed" in first.stdout
    assert (first.returncode, second.stdout) == (0, "")
    assert second.returncode
    [line] = second.stderr.splitlines()
    assert "--overwrite" in line


@pytest.mark.parametrize(
    ("options", "finding"),
    [
        ({"method": "ransac"}, "--method .* model-fitting"),
        ({"classes": "ours"}, "--classes .* delivered"),
        ({"threshold": 20}, "from 0 to 1"),
        ({"threshold": float("nan")}, "from 0 to 1"),
        ({"combine": "paper", "weights": "equal"}, "one or the other"),
        ({"accuracy": "missing.json"}, "missing.json cannot be read"),
        ({"reference_scheme": "ahn"}, "needs --reference"),
    ],
)
def test_bad_options_are_refused_before_any_work(village_file, tmp_path, options, finding):
    with pytest.raises(InputError, match=finding):
        objects(village_file, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_reference_is_never_overwritten(found, village_file, tmp_path):
    reference = shutil.copy(found.folder / "objects.gpkg", tmp_path)
    with pytest.raises(TerrasigmaError, match="input"):
        objects(village_file, tmp_path, reference=reference, overwrite=True)


def test_a_failure_leaves_no_output(village_file, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "write_page", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        objects(village_file, tmp_path)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("count", [0, 1])
def test_a_tile_with_hardly_a_point_has_no_objects(run, tmp_path, village_file, count):
    tile = write_tile(tmp_path / "a.laz", np.ones((count, 3)))
    found = run(tile, reference=village_file)
    assert (found.result.objects, found.result.points, rows_of(found.folder)) == (0, count, [])
    assert np.isnan(found.result.tiles[0].combined)


def test_the_table_and_the_layer_agree(found):
    layer, rows = found.layer(), rows_of(found.folder)
    assert pyogrio.read_info(found.folder / "objects.gpkg", "objects")["crs"] == "EPSG:32631"
    assert [*rows[0]] == [*layer][:-1]
    combined = [float(row["combined"]) for row in rows]
    assert (np.diff(combined) <= 0.01).all()
    assert combined == pytest.approx([layer["combined"][int(r["id"]) - 1] for r in rows], abs=1e-4)
    assert {row["length_m"] for row in rows if row["kind"] != "wire"} == {""}


def test_the_page_shows_the_result(found):
    assert "Of 11 objects" in text(found.page)
    assert [row[:2] for row in table(found.page, "kinds")] == [
        ["Building", "3"],
        ["Tree", "4"],
        ["Pole", "2"],
        ["Wire", "2"],
    ]
    picture = image(found.page, "Objects by kind")
    rows = {
        kind: np.nonzero((picture == rgba(colour)).all(axis=2))[0]
        for kind, colour in KIND_COLOURS.items()
    }
    assert len(rows["building"]) == pytest.approx(820 * 4, rel=0.1)
    # North is up.
    assert rows["tree"].mean() < rows["building"].mean()


def test_a_files_name_stays_text(run, village_file, tmp_path):
    name = '=1+1 <b id="injected">{{ 7 * 7 }}.laz'
    found = run(shutil.copy(village_file, tmp_path / name), reference=village_file)
    assert {row["tile"] for row in rows_of(found.folder)} == {f"'{name}"}
    assert name in text(found.page)
    check_in_chromium(found.page, tmp_path, n_images=2)
