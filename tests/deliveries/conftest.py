from dataclasses import dataclass

import numpy as np
import pytest
from scenes import FIELDS, survey
from tiling import columns, cut, in_millimetres, write_rows

from terrasigma import audit, classify
from terrasigma.lidar.deliveries import parcels
from terrasigma.simulate.mistakes import spoil


@dataclass
class Whole:
    """The survey as one file."""

    result: object
    values: np.ndarray
    fields: tuple


@pytest.fixture(scope="session")
def scene():
    """A strip far longer than a halo, with mistakes in its classes."""
    full = in_millimetres(survey(size=440, density=1.5, landscape="corridor"))
    middle = np.abs(full.xyz[:, 1] - np.median(full.xyz[:, 1])) < 45
    strip = in_millimetres(type(full)(*(values[middle] for values in vars(full).values())))
    codes = spoil(strip.xyz, strip.classification, np.random.default_rng(0))
    return in_millimetres(strip, classification=np.where(codes == 14, 5, codes))


@pytest.fixture(scope="session")
def whole_file(scene, tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("whole") / "whole.laz", scene)


@pytest.fixture(scope="session")
def classified(whole_file):
    result, fields = (
        classify(whole_file, whole_file.with_name("out.laz")),
        ("classification", *FIELDS),
    )
    return Whole(result, columns(result.output, fields), fields)


@pytest.fixture(scope="session")
def audited(whole_file):
    result, fields = (
        audit(whole_file, whole_file.parent / "audit"),
        ("label_error", "suggested_class"),
    )
    return Whole(result, columns(result.folder / "whole.laz", fields), fields)


@pytest.fixture
def tiles(scene, tmp_path):
    return cut(scene, tmp_path / "in", 50)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def small_parcels(monkeypatch):
    monkeypatch.setattr(parcels, "PARCEL_POINTS", 20_000)
