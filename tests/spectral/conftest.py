import numpy as np
import pytest
from cubes import NANOMETRES, fields, read, write

from terrasigma import spectral


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """With cube.tif, and labels.tif for a fifth of its pixels."""
    folder, (spectra, codes) = tmp_path_factory.mktemp("scene"), fields()
    write(folder / "cube.tif", spectra, NANOMETRES)
    is_known = np.random.default_rng(0).uniform(size=codes.shape) < 0.2
    write(folder / "labels.tif", np.uint16(codes * is_known))
    return folder


@pytest.fixture(scope="session")
def trained(folder):
    paths = (folder / name for name in ("cube.tif", "labels.tif", "model.tsm"))
    return spectral.train(*paths, steps=80, members=2, names={3: "wheat"}, device="cpu")


@pytest.fixture
def predicted(trained, tmp_path):
    def run(cube, **options):
        output = tmp_path / "out.tif"
        spectral.predict(cube, trained.model, output, overwrite=True, device="cpu", **options)
        return read(output)

    return run
