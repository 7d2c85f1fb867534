"""What a new user is told: the extra to install, and why a first run is slow."""

import re
import shlex
import sys
import tomllib
from importlib import metadata

import numba
import pytest
from manual_pages import ROOT
from packaging.requirements import Requirement

from terrasigma import MissingExtraError
from terrasigma.cli.compiling import telling_of_compilation
from terrasigma.compiled import kernel
from terrasigma.extras import require_extra

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
METADATA = """Name: terrasigma
Requires-Dist: numpy>=2.5
Requires-Dist: pye57>=0.4; python_version >= '3'
Requires-Dist: torch<3,>=2.16; extra == 'road'
Requires-Dist: dask[distributed]; (python_version >= '3') and extra == 'road'
Requires-Dist: onnxruntime; (python_version < '3') and extra == 'road'
Requires-Dist: shapely; extra == 'roofs'
"""


@pytest.mark.skipif(sys.platform == "win32", reason="reads the line as a Unix shell would")
@pytest.mark.parametrize(
    ("installer", "start"),
    [
        ("pip\n", [sys.executable, "-m", "pip", "install"]),
        ("uv", ["uv", "pip", "install", "--python", sys.executable]),
    ],
)
def test_a_missing_extra_gives_a_command_that_needs_no_clone(
    installer, start, tmp_path, monkeypatch
):
    (tmp_path / "METADATA").write_text(METADATA)
    (tmp_path / "INSTALLER").write_text(installer)
    monkeypatch.setattr(metadata, "distribution", lambda _: metadata.Distribution.at(tmp_path))
    with pytest.raises(MissingExtraError) as raised:
        require_extra("road", ("numpy", "absent"), "this")
    finding, command = str(raised.value).split(": ", 1)
    assert finding == "this needs absent, from the extra [road]"
    assert shlex.split(command) == [*start, "dask[distributed]", "torch<3,>=2.16"]


def packages(requirements):
    found = set()
    for needed in map(Requirement, requirements):
        inner = (PROJECT["optional-dependencies"][extra] for extra in needed.extras)
        found |= (
            set().union(*map(packages, inner)) if needed.name == "terrasigma" else {needed.name}
        )
    return found


def test_what_the_code_asks_for_is_in_the_extra_that_it_names():
    sources = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("src/**/*.py"))
    asked = re.findall(r'require_extra\(\s*"(\w+)", \(([^)]*)\)', sources)
    assert len(asked) > 4
    names = {"skimage": "scikit-image", "yaml": "pyyaml"}
    names |= {"distributed": "dask", "huggingface_hub": "transformers"}  # They bring it in.
    for extra, modules in asked:
        wanted = {names.get(module, module) for module in re.findall(r'"(\w+)"', modules)}
        assert wanted <= packages(PROJECT["optional-dependencies"][extra])


def answer():
    return 42


def test_compiling_is_announced_unless_the_cache_saves_it(tmp_path, monkeypatch):
    def notes():
        monkeypatch.setattr(answer, "__qualname__", "answer")
        told = []
        with telling_of_compilation(told.append):
            assert kernel(answer)() == 42
        return told

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    [first] = notes()
    assert "later runs skip this" in first
    assert notes() == []
    # As when neither the package's folder nor the user's can be written to.
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "ZipCacheLocator")
    [always] = notes()
    assert "NUMBA_CACHE_DIR" in always
