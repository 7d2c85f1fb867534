import gc
import os
from pathlib import Path

import open_files
import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# Dask would sample each worker's stack a hundred times a second, for a dashboard that is off.
os.environ.setdefault("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")


def pytest_collection_finish():
    """What has been imported stays, so searching it for cycles again and again is a waste."""
    gc.freeze()


@pytest.fixture
def few_prototypes(monkeypatch):
    """For lidar models of a step or two, whose time would go on a novelty that nothing checks."""
    monkeypatch.setattr("terrasigma.lidar.learning.fit._PROTOTYPE_POINTS", 2000)
    monkeypatch.setattr("terrasigma.lidar.learning.fit._PROTOTYPE_CROPS", (4, 4))


@pytest.fixture(scope="session")
def real_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("real survey data is not part of the repository: ../shared/data is missing")
    return SHARED_DATA


@pytest.fixture
def windows_files():
    """Windows cannot rename, replace or remove a file that is open or mapped. The test fails on
    any try, even one whose error the code would pass over."""
    if not Path("/proc/self/maps").exists():
        yield []
        return
    with open_files.watched() as refused:
        yield refused
    assert not refused
