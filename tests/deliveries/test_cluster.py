"""A real scheduler and real workers, each in a process of its own, on loopback."""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest
from commands import result_of, terrasigma
from planted_line import Line
from tiling import contents, cut

from terrasigma import InputError, audit, classify, corridor

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.usefixtures("small_parcels")


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.address = folder, f"tcp://127.0.0.1:{free_port()}"
        self.start("scheduler", "--host", self.address, "--dashboard-address", "127.0.0.1:0")
        self.client = self.enter_context(distributed.Client(self.address, set_as_default=False))

    def start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--no-dashboard"]
        process = subprocess.Popen(command, cwd=self.folder, stderr=subprocess.DEVNULL)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def add_worker(self):
        options = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--nthreads", "1"
        return self.start("worker", self.address, *options, "--no-nanny", "--local-directory", ".")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        running.workers = [running.add_worker() for _ in range(2)]
        running.client.wait_for_workers(2, timeout=60)
        yield running


def test_a_cluster_measures_the_same_corridor(cluster, tmp_path):
    line = Line()
    for k in range(-1, 7):
        line.write(tmp_path / "in" / f"{k}.laz", line.xyz[:, 0] // 50 == k)
    local = corridor(tmp_path / "in", tmp_path / "here")
    remote = corridor(tmp_path / "in", tmp_path / "there", scheduler=cluster.address)
    assert len(local.findings) == 2
    for name, table in local.tables.items():
        assert remote.tables[name].read_bytes() == table.read_bytes()


def test_a_cluster_writes_the_same_bytes(cluster, scene, tmp_path, out):
    tiles = cut(scene, tmp_path / "in", 50, 10, mixed=True)
    (tiles.folder / "bad.laz").touch()
    for command in (classify, audit):
        here, there = (out / command.__name__ / name for name in ("here", "there"))
        local = command(tiles.folder, here)
        remote = command(tiles.folder, there, scheduler=cluster.address)
        assert (remote.tiles, remote.problems) == (local.tiles, local.problems)
        assert all(contents(there)[name] == contents(here)[name] for name in tiles.rows)
        assert contents(there).keys() == contents(here).keys()
    counts = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert min(counts.values()) > 0


def test_the_command_takes_relative_paths_and_single_files(cluster, tiles, classified, out):
    there = "--scheduler", cluster.address
    assert len(result_of("classify", "in", "-o", "out", *there, cwd=out.parent)["tiles"]) == 18
    assert tiles.hold(classified.values, out, classified.fields)
    result_of("classify", "in/t0_0.laz", "-o", "one.laz", "--report", *there, cwd=out.parent)
    classify(tiles.folder / "t0_0.laz", out / "one.laz")
    assert (out.parent / "one.laz").read_bytes() == (out / "one.laz").read_bytes()


def test_a_worker_that_is_killed_loses_nothing(cluster, tiles, classified, out):
    def kill_when_writing():
        while not list(out.glob("t*")):
            time.sleep(0.001)
        cluster.workers[0].kill()
        seen.append(len(list(out.glob("t*"))))

    seen = []
    threading.Thread(target=kill_when_writing, daemon=True).start()
    assert not classify(tiles.folder, out, scheduler=cluster.address).problems
    assert seen[0] < len(tiles.rows)
    assert tiles.hold(classified.values, out, classified.fields)
    assert contents(out).keys() == tiles.rows.keys()


def test_no_scheduler_or_no_extra_is_one_line(tiles, out, monkeypatch):
    monkeypatch.setattr("terrasigma.lidar.deliveries.cluster._CONNECT_SECONDS", 0.2)
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(InputError, match="no Dask scheduler answers"):
        classify(tiles.folder, out, scheduler=address)
    arguments = "classify", tiles.folder, "-o", out, "--scheduler", address
    done = terrasigma(*arguments, without=["distributed"])
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "[cluster]" in done.stderr
    assert not os.path.lexists(out)
