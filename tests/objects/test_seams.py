"""Objects do not depend on how the points are stored, cut or shared out."""

import numpy as np
import pytest
from scenes import CORNER, survey
from tiling import cut, write_rows

from terrasigma.compiled.workers import SERIAL
from terrasigma.lidar.deliveries import parcels
from terrasigma.lidar.instances.finder import Finder, assembled
from terrasigma.lidar.instances.legend import Legend
from terrasigma.lidar.instances.methods import METHODS
from terrasigma.lidar.schemes import load_scheme
from terrasigma.lidar.sources import from_arrays

US_FOOT = 1200 / 3937


@pytest.fixture(scope="module")
def whole(run, scene_file):
    return run(scene_file)


@pytest.fixture
def small_parcels(monkeypatch):
    monkeypatch.setattr(parcels, "PARCEL_POINTS", 30_000)


def assert_same(ours, theirs):
    ours, theirs = ours.layer(), theirs.layer()
    for name in ours.keys() - {"tile"}:
        np.testing.assert_array_equal(ours[name], theirs[name], name)


def test_the_scene_has_every_kind_and_some_doubt(whole):
    assert min(whole.counts.values()) > 0
    assert whole.of("wire")["length_m"].max() > 65
    assert 0 < whole.result.flagged < whole.result.objects


@pytest.mark.usefixtures("small_parcels")
@pytest.mark.parametrize(("side", "buffer"), [(65, 0), (90, 12)])
def test_tiles_give_the_objects_of_one_file(run, scene, whole, tmp_path, side, buffer):
    tiled = run(cut(scene, tmp_path / "in", side, buffer, mixed=True).folder)
    assert_same(tiled, whole)
    tiles = tiled.layer("tiles")
    assert tiles["objects"].sum() == whole.result.objects
    assert tiled.result.points == whole.result.points == len(scene.xyz)


def test_workers_and_order_do_not_matter(run, scene, whole, tmp_path):
    order = np.random.default_rng(0).permutation(len(scene.xyz))
    assert_same(run(write_rows(tmp_path / "a.laz", scene, order), workers=1), whole)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("landscape", ["city", "forest"])
def test_no_method_sees_the_blocks(landscape, method):
    scene, found = survey(size=130, density=3, landscape=landscape), []
    legend = Legend.of(load_scheme("asprs"), "delivered", np.zeros(256, int))
    for block_bytes in (1 << 30, 1 << 20):
        with Finder(block_bytes=block_bytes) as finder:
            returns = scene.return_number, scene.number_of_returns
            for chunk in from_arrays(scene.xyz, *returns, scene.classification):
                finder.add(chunk)
            finder.look(None, legend, SERIAL)
            found.append(finder.cut(method, SERIAL))
    assert len(found[0]) == 1 < 8 < len(found[1])
    ours, theirs = map(assembled, found)
    assert len(ours) > 10
    np.testing.assert_equal(vars(ours.found), vars(theirs.found))
    np.testing.assert_equal(vars(ours.outlines), vars(theirs.outlines))


@pytest.mark.usefixtures("small_parcels")
def test_a_cluster_finds_the_same(run, scene, whole, tmp_path):
    distributed = pytest.importorskip("distributed")
    tiles = cut(scene, tmp_path / "in", 130, 5)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, local_directory=tmp_path, **options) as cluster:
        assert_same(run(tiles.folder, scheduler=cluster.scheduler_address), whole)


def test_feet_give_the_same_sizes_in_metres(run, save, village, found):
    xyz, codes = village
    tile = save((xyz + CORNER) / US_FOOT - CORNER, codes, crs="EPSG:2263+6360")
    feet, metres = run(tile, classes="delivered").layer(), found.layer()
    for name in ("points", "area_m2", "height_m", "length_m"):
        np.testing.assert_allclose(feet[name], metres[name], rtol=0.01, err_msg=name)
    for name in "xyz":
        assert feet[name] * US_FOOT == pytest.approx(metres[name], abs=0.02)


def test_a_damaged_tile_is_named_and_the_rest_stand(run, scene, whole, tmp_path):
    tiles = cut(scene, tmp_path / "in", 130)
    (tiles.folder / "cut.laz").write_bytes((tiles.folder / "t0_0.laz").read_bytes()[:9000])
    (tiles.folder / "empty.laz").touch()
    found = run(tiles.folder)
    assert_same(found, whole)
    assert {"cut.laz", "empty.laz"} <= {problem.tile for problem in found.result.problems}


def test_tiles_in_two_systems_keep_their_own_objects(run, save, village, village_file):
    both = run([village_file, save(*village, crs=32632)], classes="delivered")
    table = both.layer()
    assert table["id"].tolist() == [*range(1, 23)]
    assert np.array_equal(table["x"][:11], table["x"][11:])
    assert not {*table["shape"][:11]} & {*table["shape"][11:]}
