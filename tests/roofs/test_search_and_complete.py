import errno

import laspy
import numpy as np
import pytest
from houses import (
    LENGTH,
    SHAPES,
    WIDTH,
    box,
    heights,
    house,
    lattice,
    middle,
    street,
    turned,
    write_footprints,
    write_street,
)
from pyogrio import raw
from report_pages import check_in_chromium, text
from scenes import CORNER, write_tile
from typer.testing import CliRunner

from terrasigma import InputError, OutputError, roofs
from terrasigma.cli import app
from terrasigma.roofs import mended_tiles
from terrasigma.roofs.distances import gaps

HOLE = np.array([1.0, 1.2])


def in_hole(xyz, radius=2.0):
    return np.hypot(*(xyz[:, :2] - HOLE).T) < radius


def added(path):
    las = laspy.read(path)
    is_new = np.asarray(las.synthetic, bool)
    return las.xyz[is_new], np.asarray(las.sigma)[is_new]


@pytest.fixture(scope="module")
def library():
    return {
        f"{shape} {slope}": house(shape, slope=slope, heading=7 * slope, seed=slope)
        for shape in SHAPES
        for slope in (30, 38, 46)
    }


@pytest.mark.parametrize("shape", ["flat", "shed", "gable", "hip"])
def test_part_of_a_roof_finds_roofs_of_its_type(shape, library):
    whole = house(shape, slope=38)
    part = turned(whole[whole[:, 0] + 0.5 * whole[:, 1] < 0], 77)
    matches = roofs.search(library, part, top=3).matches
    assert [match.id.split()[0] for match in matches] == [shape] * 3
    assert matches[0].similarity >= matches[1].similarity >= matches[2].similarity


def test_among_one_type_the_nearest_slope_comes_first():
    gables = {slope: house("gable", slope=slope, seed=slope) for slope in (20, 35, 52)}
    queries = [house("gable", slope=slope + 1, heading=50) for slope in gables]
    assert [match.id for match in roofs.search(gables, queries, top=1).matches] == [
        "20",
        "35",
        "52",
    ]


def test_search_by_file_and_by_id(tmp_path):
    tile, query = (
        write_street(tmp_path / "street.laz"),
        write_tile(tmp_path / "q.las", house("hip")),
    )
    words = [
        "roofs",
        "search",
        tile,
        "--like",
        query,
        "--like",
        3,
        "--top",
        9,
        "-o",
        tmp_path / "out",
    ]
    run = CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)
    assert run.stdout.splitlines()[2].split()[:4] == ["q", "1", "4", "hip"]
    queries, _, ids, *_ = raw.read(tmp_path / "out" / "matches.gpkg", "matches")[3]
    assert sorted(ids[queries == "3"]) == [*"12456"]
    check_in_chromium((tmp_path / "out" / "report.html").read_text("utf-8"), tmp_path, 2 + 6 + 5)
    with pytest.raises(InputError, match="neither a file nor the id"):
        roofs.search(tile, "7")


@pytest.mark.parametrize("shape", ["flat", "shed", "gable"])
def test_a_hole_is_filled_on_the_true_surface(shape):
    whole = house(shape)
    filling = roofs.complete_points(turned(whole[~in_hole(whole)], 63) + CORNER)
    new = turned(filling.xyz - CORNER, -63)
    assert in_hole(new, 2.3).mean() > 0.9
    assert gaps(whole[in_hole(whole)], new).mean() < 0.25
    assert np.median(abs(new[:, 2] - heights(shape, *new[:, :2].T))) < 0.1
    assert len(new) == pytest.approx(in_hole(whole).sum(), rel=0.4)
    assert (gaps(new, whole) < 1.645 * filling.sigma).mean() > 0.8
    assert np.median(filling.sigma) < 0.3


@pytest.mark.parametrize("shape", ["gable", "hip"])
def test_a_whole_roof_gains_nothing(shape):
    assert len(roofs.complete_points(house(shape, heading=20)).xyz) == 0


@pytest.mark.parametrize(("point_format", "unit"), [(1, 1), (6, 0.3048)])
def test_measured_points_stay_as_they_are(point_format, unit, tmp_path):
    whole = house("gable")
    xyz = (whole[~in_hole(whole)] + CORNER) / unit
    fields = {"intensity": np.arange(len(xyz)), "confidence": 0.5, "classification": 6}
    source = write_tile(tmp_path / "a.laz", xyz, crs=None, point_format=point_format, **fields)
    units = "m" if unit == 1 else "ft"
    result = roofs.complete(source, tmp_path / "b.laz", one_per_file=True, units=units, report=True)
    before, after = laspy.read(source), laspy.read(tmp_path / "b.laz")
    assert len(after) == len(before) + result.added
    for name in before.point_format.dimension_names:
        assert np.array_equal(after[name][: len(before)], before[name])
    is_new = np.arange(len(after)) >= len(before)
    assert np.array_equal(after.synthetic, is_new)
    assert np.array_equal(after.sigma > 0, is_new)
    assert np.isnan(after.sigma[~is_new]).all()
    assert np.isnan(after.confidence[is_new]).all()
    assert set(after.classification) == {6}
    assert gaps(after.xyz[is_new] * unit - CORNER, whole).mean() < 0.25
    assert f"{result.added} points were added to 1 of 1 roof" in text(
        result.report.read_text("utf-8")
    )
    again = roofs.complete(tmp_path / "b.laz", tmp_path / "c.laz", one_per_file=True, units=units)
    assert again.added == 0
    assert np.array_equal(laspy.read(tmp_path / "c.laz").sigma, after.sigma, equal_nan=True)
    with pytest.raises(OutputError, match="also an input"):
        roofs.complete(source, source, overwrite=True)


def test_in_a_tile_nothing_is_added_where_the_ground_was_seen(tmp_path):
    xyz, classes, _ = street()
    is_wet, is_yard = (in_hole(xyz - CORNER - middle(k)) for k in (2, 0))
    xyz[is_yard, 2], classes[is_yard] = CORNER[2], 2
    is_west = xyz[:, 0] < CORNER[0] + middle(2)[0] + HOLE[0]
    (tmp_path / "in").mkdir()
    for name, own in (("west", is_west & ~is_wet), ("east", ~is_west & ~is_wet)):
        write_tile(tmp_path / "in" / f"{name}.laz", xyz[own], classification=classes[own])
    result = roofs.complete(tmp_path / "in", tmp_path / "out", report=True)
    (west, _), (east, _) = (added(tmp_path / "out" / f"{name}.laz") for name in ("west", "east"))
    assert west[:, 0].max() < xyz[~is_west, 0].min() < east[:, 0].min()
    assert in_hole(np.vstack([west, east]) - CORNER - middle(2), 2.3).all()
    assert gaps(xyz[is_wet], np.vstack([west, east])).mean() < 0.25
    check_in_chromium(result.report.read_text("utf-8"), tmp_path, n_images=1)


def test_a_footprint_says_how_far_a_roof_goes(tmp_path):
    xyz, _, owners = street()
    local = xyz - CORNER - middle(2)
    is_lost = (owners == 2) & (local[:, 0] > 2)
    tile = write_street(tmp_path / "a.laz", ~is_lost)
    roofs.complete(
        tile, tmp_path / "b.laz", footprints=write_footprints(tmp_path / "f.gpkg", [box(2)])
    )
    new = added(tmp_path / "b.laz")[0] - CORNER - middle(2)
    assert (abs(new[:, :2]) < [LENGTH / 2 + 0.01, WIDTH / 2 + 0.01]).all()
    assert gaps(local[is_lost], new).mean() < 0.4


def test_a_hole_in_a_very_large_roof():
    x, y = np.random.default_rng(0).uniform(-40, 40, (2, 40_000))
    whole = np.column_stack([x, y, 0.2 * x])
    new = roofs.complete_points(whole[~in_hole(whole, 3)]).xyz
    assert gaps(whole[in_hole(whole, 3)], new).mean() < 0.35
    assert np.median(abs(new[:, 2] - 0.2 * new[:, 0])) < 0.1


def test_a_wide_hole_is_filled_once_and_a_shaded_courtyard_is_not(tmp_path):
    random = np.random.default_rng(0)
    plan = lattice(70, 56, 5, random)
    is_roof = (abs(plan) < [25, 20]).all(axis=1)
    is_wet, is_yard = ((abs(plan - [x, 0]) < 4.5).all(axis=1) for x in (-12, 12))
    is_roof &= ~is_yard
    whole = np.column_stack([plan, 9.0 * is_roof]) + CORNER
    is_seen = ~is_wet & ~(is_yard & (plan[:, 0] > 14))
    low_noise = whole[is_wet][::40] - [0, 0, 30]
    classes = np.r_[np.where(is_roof, 6, 2)[is_seen], [7] * len(low_noise)]
    tile = write_tile(
        tmp_path / "a.laz", np.vstack([whole[is_seen], low_noise]), classification=classes
    )
    twice = write_footprints(tmp_path / "f.gpkg", [(-25, -20, 0, 20), (-25, -20, 1, 20)])
    for footprints in (None, twice):
        roofs.complete(tile, tmp_path / "b.laz", footprints=footprints, overwrite=True)
        new = added(tmp_path / "b.laz")[0]
        assert len(new) == pytest.approx(is_wet.sum(), rel=0.25)
        assert gaps(new, whole[is_wet]).max() < 1


def test_no_tile_appears_unless_all_do(tmp_path, monkeypatch):
    for name in "ab":
        write_tile(tmp_path / f"{name}.laz", house("gable") + CORNER)
    rewrite_tile = mended_tiles.rewrite_tile

    def out_of_space(tile, *arguments, **options):
        if tile.path.name == "b.laz":
            raise OSError(errno.ENOSPC, "No space left")
        return rewrite_tile(tile, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(mended_tiles, "rewrite_tile", out_of_space)
        with pytest.raises(OutputError, match="No space left"):
            roofs.complete(tmp_path, tmp_path / "out", one_per_file=True)
    assert not list((tmp_path / "out").iterdir())
    result = roofs.complete(tmp_path, tmp_path / "out", one_per_file=True)
    assert [len(laspy.read(path)) for path in result.outputs] == [len(house("gable"))] * 2
