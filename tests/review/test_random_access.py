"""Views are cut from a few spans of a tile, and are what a search of all of it would give."""

import sqlite3
import threading
from contextlib import closing, contextmanager

import laspy
import numpy as np
import pyproj
import pytest
from audits import write_audit
from reviews import FOOT, RefusedError
from scenes import CORNER, survey, write_survey, write_tile
from scipy.spatial import KDTree

import terrasigma
from terrasigma.io.las import Tile
from terrasigma.lidar.auditing import guide
from terrasigma.lidar.auditing.folder import INDEX, Audit, open_audit
from terrasigma.lidar.reviewing import cutter, open_tiles, tile_store, views
from terrasigma.lidar.reviewing.footprint import Footprint
from terrasigma.lidar.reviewing.freshness import Freshness
from terrasigma.lidar.reviewing.tile_store import TileStore

N_POINTS, SIDE = 60_250, 400
IS_GROUND = np.arange(256) == 2


def field(order="lines", side=SIDE):
    """Level ground, flown diagonally."""
    xyz = np.random.default_rng(0).uniform(0, [side, side, 0], (N_POINTS, 3)).round(2)
    return xyz[np.argsort(xyz[:, 0] + xyz[:, 1])] if order == "lines" else xyz


def audit_of(path, xyz, unit="metre", classification=2):
    """Returns the audit, and its points in metres as laspy and pyproj read them."""
    xyz, options = (
        xyz + CORNER,
        {"classification": classification, "intensity": np.arange(len(xyz))},
    )
    project = pyproj.Transformer.from_crs(32631, 4326, always_xy=True).transform
    if unit == "degree":
        write_tile(path, np.c_[project(*xyz.T)], crs=4326, scales=(1e-8, 1e-8, 0.001), **options)
        xyz = np.c_[project(*laspy.read(path).xyz.T, direction="INVERSE")]
    else:
        size, crs = (FOOT, 2222) if unit == "foot" else (1, 32631)
        xyz = laspy.read(write_tile(path, xyz / size, crs=crs, **options)).xyz * size
    tile = path, np.zeros(len(xyz)), np.full(len(xyz), 2), []
    return write_audit(path.with_name(f"audit of {path.name}"), [tile]), xyz


@contextmanager
def opened(audit):
    """Its tiles, and the store of the only one."""
    with closing(open_tiles.OpenTiles(audit, Freshness(audit), lambda: None)) as tiles:
        yield tiles, tiles.get(*audit.tiles)


@pytest.fixture
def short_spans(monkeypatch):
    monkeypatch.setattr(guide, "SPAN_POINTS", 500)
    monkeypatch.setattr(tile_store, "_PIECE", 300)


@pytest.mark.parametrize(
    ("name", "unit", "order", "side"),
    [
        ("a.las", "metre", "lines", SIDE),
        ("a.las", "foot", "lines", SIDE),
        ("a.las", "degree", "lines", SIDE),
        ("a.las", "metre", "random", SIDE),
        ("a.las", "metre", "lines", 5000),
        ("a.laz", "degree", "lines", SIDE),
    ],
)
def test_a_search_finds_what_one_of_the_whole_tile_does(
    tmp_path, monkeypatch, short_spans, name, unit, order, side
):
    if name == "a.laz":
        monkeypatch.setattr(guide, "SPAN_POINTS", 50_000)
    audit, xyz = audit_of(tmp_path / name, field(order, side), unit)
    random, tree = np.random.default_rng(1), KDTree(xyz)
    with opened(audit) as (tiles, store):
        for row in (0, N_POINTS - 1, *random.integers(N_POINTS, size=25)):
            rows = np.sort(tree.query(xyz[row], [*range(1, random.integers(2, 30))])[1])
            # The intensities are the rows.
            np.testing.assert_array_equal(store.at(rows).intensity, rows)
            bearing, reach = random.uniform([0, 3], [180, 40])
            turned = (xyz[:, 0] + 1j * xyz[:, 1]) * np.exp(1j * np.radians(bearing))
            gaps = np.hypot(
                *(a - a.clip(a[rows].min(), a[rows].max()) for a in (turned.real, turned.imag))
            )
            pieces = list(Footprint(xyz[rows], bearing).near(tiles, store, reach))
            found = np.concatenate([piece.rows for piece in pieces])
            np.testing.assert_array_equal(np.sort(found), np.flatnonzero(gaps < reach))
            np.testing.assert_array_equal(np.hstack([p.points.intensity for p in pieces]), found)
        assert store.n_decoded <= N_POINTS


def test_a_view_decodes_only_the_flight_line_near_it(tmp_path, short_spans):
    audit, xyz = audit_of(tmp_path / "a.las", field())
    row = KDTree(xyz).query(CORNER + np.r_[200, 200, 0])[1]
    # A span's bounding box would cover most of the tile.
    along = np.abs((xyz - xyz[row]) @ [1, 1, 0]) / 2**0.5
    with opened(audit) as (tiles, store):
        views.blind_view(tiles, "a.las", row)
        assert (along < 25).sum() <= store.n_decoded <= (along < 42).sum() < 0.3 * N_POINTS


def test_a_view_is_the_same_whatever_the_spans(tmp_path, monkeypatch):
    monkeypatch.setattr(views, "AROUND_FINDING", 100)
    monkeypatch.setattr(tile_store, "_PIECE", 300)
    cut = []
    for span_points in (N_POINTS, 333):
        monkeypatch.setattr(guide, "SPAN_POINTS", span_points)
        xyz = field() + np.random.default_rng(2).random((N_POINTS, 3))
        audit, xyz = audit_of(tmp_path / "a.las", xyz)
        rows = np.sort(KDTree(xyz).query(xyz[30_000], 50)[1])
        with opened(audit) as (tiles, store):
            view = views.finding_view(tiles, {store.audited.name: rows}, 70, IS_GROUND)
        cut.append((view.payload, view.subject.heights.tolist()))
    assert cut[0] == cut[1]


def test_the_ground_is_sought_beyond_the_view_if_none_is_in_it(tmp_path, short_spans):
    xyz = field()
    is_roof = np.hypot(*(xyz[:, :2] - 200).T) < 30
    xyz[is_roof, 2] = 7
    audit, xyz = audit_of(tmp_path / "a.las", xyz, classification=np.where(is_roof, 6, 2))
    rows = KDTree(xyz).query(CORNER + np.r_[200, 200, 7], [1])[1]
    with opened(audit) as (tiles, store):
        heights = views.finding_view(
            tiles, {store.audited.name: rows}, 0, IS_GROUND
        ).subject.heights
    np.testing.assert_allclose(heights, 7, atol=0.01)


def test_a_guide_is_the_same_however_the_points_come(tmp_path, short_spans):
    audit, _ = audit_of(tmp_path / "a.las", field())
    [audited] = audit.tiles.values()
    tile, units = audit.open(audited)
    guiding = guide.GuideMaker(tile, units, audited.bounds)
    for points in tile.chunks(777):
        guiding.add(points)
    assert guiding.guide() == audit.guide(audited)


def test_a_real_audit_guides_to_every_point(tmp_path, short_spans):
    scene = survey(size=40)
    folder = terrasigma.audit(write_survey(tmp_path / "a.laz", scene), tmp_path / "audit").folder
    audit, xy = open_audit(folder), laspy.read(tmp_path / "a.laz").xyz[:, :2]
    stored = audit.guide(audit.tiles["a.laz"])
    cells = xy // guide.CELL_METRES
    for cell in np.unique(cells, axis=0):
        spans = np.unique(np.flatnonzero((cells == cell).all(axis=1)) // 500)
        np.testing.assert_array_equal(stored.spans_at((cell[None] + 0.5) * 8), spans)


def test_an_index_without_a_guide_is_refused(audit, serve):
    with closing(sqlite3.connect(audit.folder / INDEX, isolation_level=None)) as database:
        database.execute("DELETE FROM guides")
    with pytest.raises(RefusedError, match=r"no guide to yard\.laz; run `audit --overwrite`"):
        serve(audit).view(rank=1)


@pytest.fixture
def five(yard, tmp_path):
    return yard.audit(tmp_path / "audit", [yard.write(tmp_path / f"{k}.las") for k in range(5)])


def job(key, tile, rows=(0,)):
    def cut(tiles):
        store = tiles.get(f"{tile}.las")
        store.at(np.array(rows))
        return views.View(store.tile.path.name.encode())

    return cutter.Job(key, (f"{tile}.las",), cut)


@pytest.mark.parametrize(("limit", "value"), [("OPEN_TILES", 2), ("OPEN_POINTS", 10_000)])
def test_few_tiles_stay_decoded(five, monkeypatch, limit, value):
    decoded, n_decoded = set(), []

    class Counted(TileStore):
        def at(self, rows):
            decoded.add(self)
            self.callback(decoded.discard, self)
            n_decoded.append(len(decoded))
            return super().at(rows)

    monkeypatch.setattr(open_tiles, "TileStore", Counted)
    monkeypatch.setattr(open_tiles, limit, value)
    jobs = [job(k, k % 5) for k in range(30)]
    with closing(cutter.Cutter(five, Freshness(five))) as working:
        for k, each in enumerate(jobs):
            working.expect(jobs[k:])
            assert working.view(each).payload.decode() == each.tiles[0]
    assert (max(n_decoded), len(n_decoded), decoded) == (2, 30, set())


def test_tiles_are_hashed_once_and_before_their_views_are_cut(five, monkeypatch):
    hashed, are_all_hashed = [], threading.Event()

    def record(_, tile):
        hashed.append(tile.name)
        if len(hashed) == 5:
            are_all_hashed.set()

    monkeypatch.setattr(Audit, "check_unchanged", record)
    monkeypatch.setattr(cutter, "AHEAD", 1)
    jobs = [job(k, k) for k in range(5)]
    with closing(cutter.Cutter(five, Freshness(five))) as working:
        working.expect(jobs)
        assert are_all_hashed.wait(30)
        for each in jobs:
            working.view(each)
    assert hashed == list(five.tiles)


def test_a_view_that_is_needed_sooner_overtakes_a_long_decode(short_spans, five, monkeypatch):
    decoded, read = [], Tile.spans
    slow, urgent = job(0, 0, range(0, 2000, 500)), job(1, 1)

    def spans(tile, chosen, **options):
        decoded.extend((tile.path.stem, span.start) for span in chosen)
        if len(decoded) == 1:
            working.expect([urgent, slow])
        if len(decoded) == 5:
            is_done.set()
        return read(tile, chosen, **options)

    monkeypatch.setattr(Tile, "spans", spans)
    monkeypatch.setattr(tile_store, "_BATCH", 1)
    is_done = threading.Event()
    with closing(cutter.Cutter(five, Freshness(five))) as working:
        working.expect([slow])
        assert is_done.wait(30)
    assert decoded == [("0", 0), ("1", 0), ("0", 500), ("0", 1000), ("0", 1500)]
