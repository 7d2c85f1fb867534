"""Files are made by laspy, and their headers then damaged at the specification's offsets."""

import json
import struct
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import laspy
import numpy as np
import pyproj
import pytest

from terrasigma.errors import InputError
from terrasigma.io.las import open_tile
from terrasigma.lidar.acceptance.contract import parse_contract
from terrasigma.lidar.auditing import inspection
from terrasigma.lidar.auditing.checks import check_tiles
from terrasigma.lidar.auditing.inspection import Inspection, Inspector
from terrasigma.lidar.deliveries.members import open_source
from terrasigma.lidar.schemes import load_scheme
from terrasigma.report.delivery_facts import CLASSES, DUPLICATES, HEADER

ASPRS = load_scheme("asprs")


@pytest.fixture
def make(tmp_path):
    """By default 100 points in a row, from x = 500 to 509.9."""

    def make(point_format=6, version="1.4", xyz=None, patch=None, crs=None, **dimensions):
        header = laspy.LasHeader(point_format=point_format, version=version)
        header.scales, header.offsets = np.full(3, 0.01), np.array([500.0, 0, 0])
        las = laspy.LasData(header)
        if crs:
            las.header.add_crs(pyproj.CRS(crs))
        xyz = np.arange(100)[:, None] * [10, 1, -1] if xyz is None else xyz
        las.X, las.Y, las.Z = np.transpose(xyz)
        usual = {"classification": 2, "return_number": 1, "number_of_returns": 1}
        for name, values in (usual | dimensions).items():
            las[name] = np.resize(values, len(xyz))
        las.write(path := tmp_path / "a.las")
        data = bytearray(path.read_bytes())
        for offset, (kind, *values) in (patch or {}).items():
            struct.pack_into("<" + kind, data, offset, *values)
        path.write_bytes(data)
        return path

    return make


def inspect(path, size=40):
    tile = open_tile(path)
    with Inspector(tile, path.parent) as inspector, ThreadPoolExecutor(3) as pool:
        list(pool.map(inspector.add, reversed(list(tile.chunks(size)))))
        seen = inspector.finish()
    assert Inspection(**json.loads(json.dumps(asdict(seen), allow_nan=False))) == seen
    return seen


def problems(path, scheme=ASPRS, contract=None):
    contract = contract and parse_contract('overall = "2%"\n' + contract, scheme, "c.toml")
    return check_tiles({path.name: inspect(path)}, scheme, contract)


@pytest.mark.parametrize(("point_format", "version"), [(1, "1.2"), (3, "1.4"), (7, "1.4")])
def test_a_sound_file_has_no_problem(make, point_format, version):
    returns = {"return_number": [1, 2, 7], "number_of_returns": 7}
    assert problems(make(point_format, version, crs=32631, **returns)) == []


@pytest.mark.parametrize("point_format", [1, 6])
@pytest.mark.parametrize("held", [1 << 21, 300], ids=["in memory", "spilled"])
def test_counts_equal_numpys(make, monkeypatch, point_format, held):
    monkeypatch.setattr(inspection, "_HELD_HASHES", held)
    rng = np.random.default_rng(point_format)
    xyz = rng.choice([-(2**31), -1, 0, 1, 2**31 - 1, *range(2, 15)], (5000, 3))
    code, number, of = rng.integers(0, [[32], [8], [8]], (3, 5000))
    withheld, synthetic = rng.random((2, 5000)) < 0.2
    flags = {"withheld": withheld, "synthetic": synthetic, "classification": code}
    xyz[:2000], flags["intensity"] = xyz[0], rng.choice([0, 1, 256], 5000)
    whole = np.c_[xyz, flags["intensity"], number, of][~withheld]
    seen = inspect(
        make(point_format, xyz=xyz, return_number=number, number_of_returns=of, **flags), 700
    )
    measured = ~withheld & ~synthetic
    assert seen.duplicates == len(whole) - len(np.unique(whole, axis=0)) > 500
    assert seen.code_counts.tolist() == np.bincount(code[measured], minlength=256).tolist()
    assert seen.impossible_returns == (measured & ((number == 0) | (number > of))).sum()
    assert (seen.points, seen.header) == (5000, {})


def test_duplicates_are_named_with_their_share(make):
    [problem] = problems(make(xyz=np.array([[1, 2, 3]] * 3 + [[2, 1, 3], [1, 2, 4]])))
    assert (problem.kind, problem.tile, problem.points) == (DUPLICATES, "a.las", 2)
    assert (
        problem.message == "a.las has 2 points (40.00%) with the x, y, z and intensity of another"
    )
    assert inspect(make(xyz=np.zeros((5, 3), int), withheld=True)).duplicates == 0


@pytest.mark.parametrize(("n_repeats", "kinds"), [(2, []), (3, [DUPLICATES])])
def test_a_few_duplicates_in_many_points_are_chance(make, n_repeats, kinds):
    xyz = np.r_[:250_000, :n_repeats][:, None] * [1, 0, 0]
    assert [problem.kind for problem in problems(make(xyz=xyz))] == kinds


def test_another_format_is_not_blamed_for_its_conversion(tmp_path):
    (path := tmp_path / "a.xyz").write_text("x y z class\n1 2 3 12\n4 5 6 8\nnan nan nan 2\n")
    tile = open_source(path, path, "a.laz", None, tmp_path).tile
    assert "no position" in tile.notes[0]
    with Inspector(tile, tmp_path) as inspector:
        inspector.add(*tile.chunks())
        assert check_tiles({path.name: inspector.finish()}, ASPRS, None) == []


@pytest.mark.parametrize("step", [0, 1], ids=["all the same", "all different"])
def test_memory_does_not_follow_the_tile(make, monkeypatch, step):
    monkeypatch.setattr(inspection, "_HELD_HASHES", 20_000)
    monkeypatch.setattr("terrasigma.io.scratch._IN_MEMORY_BYTES", 1000)
    inspect(path := make(xyz=np.arange(10_000)[:, None] * [step, 0, 0]), 10_000)
    [points] = (tile := open_tile(path)).chunks()
    tile.point_count = 10**6
    tracemalloc.start()
    with Inspector(tile, path.parent) as inspector:
        for _ in range(100):
            points.integer_xyz[:, 1] += step
            inspector.add(points)
        assert inspector.finish().duplicates == (0 if step else 10**6 - 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_500_000  # The hashes alone take 8 MB.


MAX_X, MIN_Z, LEGACY_COUNT, LEGACY_RETURNS, COUNT, RETURNS = 179, 219, 107, 111, 247, 255


@pytest.mark.parametrize(
    ("options", "defect", "words"),
    [
        ({"patch": {MAX_X: ("d", 509.89)}}, None, ""),
        ({"patch": {MAX_X: ("d", 509.91)}}, None, ""),
        ({"patch": {MAX_X: ("d", 509.88)}}, "outside", "x as 509.88, but the points' is 509.9"),
        ({"patch": {MIN_Z: ("d", -5)}}, "wider", "lowest z as -5, but the points' is -0.99"),
        ({"patch": {MIN_Z: ("d", np.nan)}}, "outside", "lowest z as nan"),
        ({"patch": {RETURNS: ("2Q", 100, 3)}}, "by return", "3 points of return 2, but it holds 0"),
        (
            {"point_format": 1, "version": "1.2", "patch": {LEGACY_RETURNS: ("I", 0)}},
            "by return",
            "0 points of return 1, but it holds 100",
        ),
        ({"patch": {LEGACY_COUNT: ("2I", 100, 100)}}, "legacy", "must be 0 in point format 6"),
        ({"point_format": 1, "patch": {LEGACY_COUNT: ("2I", 100, 100)}}, None, ""),
        ({"point_format": 1, "patch": {LEGACY_COUNT: ("2I", 99, 100)}}, "legacy", "differ"),
        ({"patch": {LEGACY_COUNT: ("2I", 100, 100), COUNT: ("2Q", 0, 0)}}, "legacy", "alone"),
        ({"point_format": 3, "version": "1.2", "patch": {25: ("B", 1)}}, "version", "LAS 1.1 has"),
        ({"crs": 32631, "patch": {6: ("H", 0)}}, "WKT", "bit is not set"),
        ({"return_number": [1, 1, 0, 2]}, "impossible", "50 points (50.00%)"),
        ({"xyz": np.empty((0, 3), int)}, "no points", "holds no points"),
    ],
)
def test_a_header_is_compared_with_its_points(make, options, defect, words):
    found = problems(make(**options))
    assert [(p.kind, defect in p.defect) for p in found] == [(HEADER, True)] * bool(defect)
    assert all(words in p.message and "a.las" in p.message for p in found)


def test_tolerated_defects_are_reported(make):
    with (path := make()).open("ab") as file:
        file.write(bytes(7))
    assert "7 bytes of padding" in problems(path)[0].message


@pytest.mark.parametrize(
    ("scheme", "point_format", "allowed", "forbidden"),
    [
        ("asprs", 6, [1, 18, 19, 20, 22], [0, 8, 12, 23, 64]),
        ("asprs", 1, [8, 12, 20], [0, 23]),
        ("ground-only", 1, [1, 7, 12], [0, 6, 20]),
        ("ahn", 6, [26], [0, 5, 12]),
        ("lidarhd", 6, [64, 66, 67], [0, 68]),
        ("dales", 6, [0, 8], [9]),
    ],
)
def test_forbidden_classes_follow_the_scheme(make, scheme, point_format, allowed, forbidden):
    scheme = load_scheme(scheme)
    assert problems(make(point_format, classification=allowed), scheme) == []
    assert problems(make(point_format, classification=forbidden, withheld=True), scheme) == []
    for code in forbidden:
        path = make(point_format, classification=[2, code], synthetic=[0, 0, 1, 1])
        [problem] = problems(path, scheme)
        assert (problem.kind, problem.points) == (CLASSES, 50)
        assert f"of class {code}," in problem.message


def test_a_contract_forbids_and_allows_codes(make):
    path = make(classification=[0, 3, 4, 64])
    [problem] = problems(path, contract="forbidden = [3, 4]\nignore = [0, 64]")
    assert "50 points (50.00%) of classes 3, 4, which the contract forbids" in problem.message
    assert problems(path, contract='forbidden = 3\nrequired = ["vegetation"]')
    with pytest.raises(InputError, match="requires building and forbids its code 6"):
        problems(path, contract='forbidden = [6]\nrequired = ["building"]')
    with pytest.raises(InputError, match="not a class code"):
        problems(path, contract="forbidden = [300]")


def test_random_codes_are_a_few_problems(make):
    found = problems(make(classification=range(0, 200, 2)))
    assert [p.defect for p in found] == ["class 0", "reserved codes", "class 12", "undefined codes"]
