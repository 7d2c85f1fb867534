"""`corridor` from end to end: its folder, its refusals and what it prints."""

import errno
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from commands import result_of, terrasigma
from planted_line import TREE_CLEARANCE, Line, read_csv
from pyogrio import read_info
from scenes import CORNER

from terrasigma import InputError, OutputError, corridor
from terrasigma.lidar.corridor_files.folder import OUTPUTS

FOOT = 0.3048


@pytest.fixture(scope="module")
def line():
    return Line()


@pytest.fixture
def tile(line, tmp_path):
    return line.write(tmp_path / "line.laz")


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_every_output_says_the_same(tile, tmp_path):
    found = result_of("corridor", tile, "-o", out := tmp_path / "out", "--limit", "4")
    profiles = [f"profiles/span-{span['id']:04}.svg" for span in found["spans"]]
    assert set(contents(out)) == {*OUTPUTS, *profiles, "scores/line.laz.scores"}
    for name, path in found["tables"].items():
        rows = read_csv(out / path)
        assert (
            len(rows) == len(found[name]) == read_info(found["geopackage"], layer=name)["features"]
        )
    counts = found["counts"]
    assert [counts[k] for k in ("spans", "likely_inside", "rework", "reflight")] == [2, 1, 1, 1]
    worst = min(read_csv(out / "clearances.csv"), key=lambda row: float(row["distance_m"]))
    assert (worst["obstacle"], worst["limit_m"]) == ("vegetation", "4.0")
    assert float(worst["distance_m"]) == pytest.approx(TREE_CLEARANCE, abs=0.1)
    drawn = ElementTree.parse(out / f"profiles/span-{int(worst['span']):04}.svg").getroot()
    shown = f"{min(c['distance']['value'] for c in found['clearances']):.2f}\u00a0m"
    assert shown in "".join(drawn.itertext())
    assert shown in (out / "report.html").read_text(encoding="utf-8")


def test_the_summary_and_a_bad_tile(line, tmp_path):
    line.write(tmp_path / "tiles" / "line.laz")
    (tmp_path / "tiles" / "broken.laz").write_bytes(b"LASF")
    limits = "--limit", "vegetation=4", "--limit", "ground=7.5"
    run = terrasigma("corridor", "tiles", "-o", "my out", *limits, cwd=tmp_path)
    assert run.returncode == 2
    assert "Error: the other tiles are done, but" in run.stderr
    for words in (
        "2 spans, 3 towers and 6 conductors",
        "vegetation 4 m, building 5 m, ground 7.5 m, other 4 m): 1 place likely",
        "cannot prove compliance",
        "1 for rework and 1 for reflight",
        "terrasigma review 'my out'",
    ):
        assert words in run.stdout
    assert "1 tile could not be read" in (tmp_path / "my out" / "report.html").read_text("utf-8")


def test_no_crs_needs_units_and_feet_then_give_metres(line, tmp_path):
    tile = line.write(tmp_path / "feet.laz", unit=FOOT, crs=None)
    with pytest.raises(InputError, match=r"feet\.laz has no CRS.*give --units"):
        corridor(tile, tmp_path / "new" / "out")
    assert not (tmp_path / "new").exists()
    result = corridor(tile, tmp_path / "out", units="ft")
    worst = min(result.clearances, key=lambda clearance: clearance.distance.value)
    assert worst.distance.value == pytest.approx(TREE_CLEARANCE, abs=0.1)
    assert worst.obstacle[0] * FOOT == pytest.approx(CORNER[0] + 75, abs=1)


def test_a_tile_that_lost_its_crs_takes_its_neighbours_but_a_far_one_does_not(line, tmp_path):
    is_west = line.xyz[:, 0] < 100
    line.write(tmp_path / "tiles" / "west.laz", is_west)
    line.write(tmp_path / "tiles" / "east.laz", ~is_west, crs=None)
    assert corridor(tmp_path / "tiles", tmp_path / "out").counts.spans == 2
    line.write(tmp_path / "tiles" / "far.laz", unit=FOOT, crs=None)
    with pytest.raises(InputError, match=r"far\.laz has no CRS that gives its units, and"):
        corridor(tmp_path / "tiles", tmp_path / "other")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"position_error": -1}, "--position-error"),
        ({"position_error": np.nan}, "--position-error"),
        ({"limit": "near"}, "--limit"),
        ({"scheme": "ground-only"}, "wire"),
    ],
)
def test_a_refused_run_leaves_nothing(tile, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        corridor(tile, tmp_path / "out", **options)
    assert [path.name for path in tmp_path.iterdir()] == [tile.name]


def test_overwrite_removes_what_is_stale_and_nothing_of_the_users(line, tile, tmp_path):
    out = tmp_path / "out"
    corridor(tile, out)
    first = contents(out)
    with pytest.raises(OutputError, match="already exists; pass --overwrite"):
        corridor(tile, out)
    assert contents(out) == first

    svg = first["profiles/span-0002.svg"]
    users = {
        "profiles/keep.svg": svg,
        "profiles/span-0007.svg": svg.replace(b"Span 2", b"Edited"),
        "scores/mine.scores": b"3-1",
        "notes.txt": b"",
    }
    for name, content in users.items():
        (out / name).write_bytes(content)
    corridor(line.write(tmp_path / "half.laz", line.xyz[:, 0] < 150), out, overwrite=True)
    now = contents(out)
    assert now.keys() == {*OUTPUTS, *users, "profiles/span-0001.svg", "scores/half.laz.scores"}
    assert now.items() >= users.items()


@pytest.mark.parametrize("name", ["spans.csv", "profiles/span-0001.svg", "profiles"])
def test_a_users_file_is_not_replaced_unasked(tile, tmp_path, name):
    (path := tmp_path / "out" / name).parent.mkdir(parents=True)
    path.write_bytes(b"mine")
    with pytest.raises(OutputError, match=path.name):
        corridor(tile, tmp_path / "out")
    assert contents(tmp_path / "out") == {name: b"mine"}


def test_a_failure_at_the_last_file_replaces_none(tile, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    corridor(tile, tmp_path / "old")
    before = contents(tmp_path / "old")
    monkeypatch.setattr("terrasigma.lidar.corridor.render_corridor", full)
    for name in ("old", "new"):
        with pytest.raises(OutputError, match="No space left"):
            corridor(tile, tmp_path / name, limit=9, overwrite=True)
    assert contents(tmp_path / "old") == before
    assert not (tmp_path / "new").exists()


def test_urls_in_and_out(tile, tmp_path):
    memory = pytest.importorskip("fsspec").filesystem("memory")
    root = f"memory://{tmp_path.name}"
    memory.put(str(tile), f"{root}/line.laz")
    shutil.copy(tile, tmp_path / "first.laz")
    corridor(tmp_path / "first.laz", f"{root}/out")
    result = corridor(f"{root}/line.laz", f"{root}/out", overwrite=True)
    assert any("cannot use tiles that are remote" in note for note in result.notes)
    names = {name.partition("/out/")[2] for name in memory.find(f"{root}/out")}
    profiles = {"profiles/span-0001.svg", "profiles/span-0002.svg"}
    assert names == {*OUTPUTS, *profiles, "scores/line.laz.scores"}
    memory.rm(root, recursive=True)
