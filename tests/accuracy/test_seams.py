"""The result depends on the points alone: not on tiles, buffers, order, workers or a cluster."""

import numpy as np
import pytest
from accuracy.sites import (
    assert_same,
    flown,
    residuals,
    strip_ids,
    surveyed,
    tin,
    write,
    write_table,
)

from terrasigma import accuracy
from terrasigma.lidar.deliveries import parcels
from terrasigma.lidar.positions import samples


class Delivery:
    """Two strips that overlap in the middle, with a void and checkpoints on the seams."""

    def __init__(self, folder, by):
        west, east = (flown(seed, 3, (400, 100)) for seed in (0, 1))
        strips = west[west[:, 0] < 260], np.add(east[east[:, 0] > 140], [0, 0, 0.05])
        xyz, ids = np.vstack(strips), strip_ids(strips)
        kept = np.hypot(*(xyz[:, :2] - (200, 50)).T) > 8
        self.xyz, ids = xyz[kept], ids[kept]
        self.fields = {"gps_time": 900 * ids + self.xyz[:, 0] / 10}
        self.fields |= {"point_source_id": ids * (by == "id")}
        xy = np.array([(x, y) for x in (50, 100, 200, 299.99, 350) for y in (20, 50, 50.01)])
        points = [np.column_stack([xy, tin(self.xyz, xy) - 0.03])]
        points.append(surveyed(self.xyz, np.full(20, 0.03), within=(5, 95)))
        self.csv = write_table(folder / "checkpoints.csv", np.vstack(points))
        self.whole = self.write(folder / "whole.las", np.arange(len(self.xyz)))

    def write(self, path, rows):
        return write(path, self.xyz[rows], **{k: v[rows] for k, v in self.fields.items()})

    def cut(self, folder, side, buffer=0):
        folder.mkdir()
        xy, random = self.xyz[:, :2], np.random.default_rng(0)
        for k, low in enumerate(np.unique(xy // side, axis=0) * side):
            inside = ((xy >= low - buffer) & (xy < low + side + buffer)).all(axis=1)
            self.write(folder / f"t{k}.las", random.permutation(np.flatnonzero(inside)))
        return folder


@pytest.fixture(scope="module", params=["id", "time"])
def delivery(request, tmp_path_factory):
    return Delivery(tmp_path_factory.mktemp("delivery"), request.param)


@pytest.fixture(autouse=True)
def small_parcels(monkeypatch):
    monkeypatch.setattr(parcels, "PARCEL_POINTS", 20_000)


@pytest.mark.parametrize(("side", "buffer", "workers"), [(50, 0, 1), (50, 6, 2), (77, 0, 2)])
def test_tiles_give_the_result_of_one_file(delivery, tmp_path, monkeypatch, side, buffer, workers):
    monkeypatch.setattr(samples, "MOST_PATCHES", 500)
    whole = accuracy(delivery.whole, checkpoints=delivery.csv)
    np.testing.assert_allclose(residuals(whole), 0.03, atol=1e-5)
    assert (whole.voids.count, whole.strip_rmsdz) == (1, pytest.approx(0.05, abs=0.003))
    tiles = delivery.cut(tmp_path / "in", side, buffer)
    assert_same(accuracy(tiles, checkpoints=delivery.csv, workers=workers), whole)


def test_a_damaged_tile_is_named_and_the_rest_measured(delivery, tmp_path):
    tiles = delivery.cut(tmp_path / "in", 100)
    last = (tiles / "t3.las").read_bytes()
    (tiles / "t3.las").unlink()
    expected = accuracy(tiles, checkpoints=delivery.csv)
    (tiles / "t3.las").write_bytes(last[:5000])
    result = accuracy(tiles, checkpoints=delivery.csv)
    assert any("t3.las" in problem.message for problem in result.problems)
    assert result.checkpoints.uncovered
    assert_same(result, expected)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    scratch = {"temporary-directory": str(tmp_path_factory.mktemp("dask"))}
    with (
        pytest.importorskip("dask").config.set(scratch),
        distributed.LocalCluster(n_workers=2, **options) as running,
        distributed.Client(running, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_gives_the_same_result(delivery, cluster, tmp_path):
    tiles, out = delivery.cut(tmp_path / "in", 50, 6), tmp_path / "out"
    remote = accuracy(tiles, out, checkpoints=delivery.csv, scheduler=cluster.scheduler.address)
    assert_same(remote, accuracy(delivery.whole, checkpoints=delivery.csv))
    assert min(cluster.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    assert len([*out.iterdir()]) == 4
