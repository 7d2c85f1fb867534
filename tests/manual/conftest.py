"""The manual's examples run as written, but on tiny files, and briefly."""

import threading
from contextlib import ExitStack
from importlib import import_module

import fsspec
import pytest
from stand_ins import Store, confirm_findings

BRIEF_TRAINING = {
    "lidar.train": {"steps": 2},
    "spectral.training": {"steps": 2},
    "roofs.training": {"steps": 1},
    "scan.training": {"steps": 1, "shared_steps": 0, "simulated": 0},
}


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("stand-ins"))


@pytest.fixture(scope="session")
def depth_model(tmp_path_factory):
    from road.test_models import save_zoedepth

    save_zoedepth(folder := tmp_path_factory.mktemp("zoedepth"))
    return str(folder)


@pytest.fixture
def quickly(monkeypatch, few_prototypes, depth_model):
    def force(module, name, options, then=lambda result: None):
        function = getattr(home := import_module(f"terrasigma.{module}"), name)

        def forced(*arguments, **given):
            then(result := function(*arguments, **given | options))
            return result

        monkeypatch.setattr(home, name, forced)

    for module, options in BRIEF_TRAINING.items():
        force(module, "train", options)
    (stop := threading.Event()).set()
    options = {"stop": stop, "browser": False}
    force("lidar.review", "review", options, lambda result: confirm_findings(result.folder))
    monkeypatch.setitem(import_module("terrasigma.road.models").HUB_NAMES, "zoedepth", depth_model)
    monkeypatch.setattr("terrasigma.scan.training.CHUNK", (6, 6, 4))


class Desk(ExitStack):
    """The current folder. Nothing that an example names is looked for outside it."""

    def __init__(self, store, folder):
        super().__init__()
        self.store, self.folder = store, folder

    def word(self, word, page, is_output):
        """What stands for it: a cluster on loopback, a store in memory, or a path in here."""
        scheme, is_url, rest = word.partition("://")
        if is_url and scheme == "tcp":
            return self._cluster()
        if is_url:
            url, memory = f"memory://{self.folder.name}/{rest}", fsspec.filesystem("memory")
            if not is_output:
                memory.put(str(self.store["delivery"]), url, recursive=True)
                self.callback(memory.rm, f"/{self.folder.name}", recursive=True)
            return url
        if word.startswith("/"):
            word = word.rstrip("/").rpartition("/")[2]
        if not is_output:
            self.store.supply(word, page.stem, self.folder)
        return word

    def _cluster(self):
        from distributed import LocalCluster

        local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
        local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        cluster = LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local)
        return self.enter_context(cluster).scheduler_address


@pytest.fixture
def desk(store, tmp_path, monkeypatch, quickly, windows_files):
    (folder := tmp_path / "relevé d'été").mkdir()
    monkeypatch.chdir(folder)
    with Desk(store, folder) as desk:
        yield desk
