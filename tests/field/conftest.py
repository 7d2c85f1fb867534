"""Failures that users of other lidar, spectral and photo tools have reported, one test each."""

import laspy
import pytest
from scenes import survey, write_survey
from second_reader import pdal, pdal_point, pdal_points  # noqa: F401

from terrasigma import classify


@pytest.fixture(scope="session")
def scene():
    return survey(size=50, density=4)


@pytest.fixture
def tile(scene, tmp_path):
    """Write the scene with laspy."""
    return lambda name="in.laz", **options: write_survey(tmp_path / name, scene, **options)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.laz"


@pytest.fixture
def classified(out):
    """Classify a file, and read the output with laspy."""

    def run(source, **options):
        run.result = classify(source, out, overwrite=True, **options)
        return laspy.read(out)

    return run
