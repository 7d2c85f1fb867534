import numpy as np
import pytest
from accuracy.sites import flown, surveyed, write


@pytest.fixture(scope="session")
def ground():
    return flown()


@pytest.fixture(scope="session")
def tile(ground, tmp_path_factory):
    return write(tmp_path_factory.mktemp("site") / "site.las", ground)


@pytest.fixture(scope="session")
def dz():
    return np.random.default_rng(2).normal(0, 0.04, 40)


@pytest.fixture(scope="session")
def points(ground, dz):
    return surveyed(ground, dz)


@pytest.fixture
def csv(tmp_path):
    return tmp_path / "checkpoints.csv"
