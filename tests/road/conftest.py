import json

import pytest
from plain_street import save_frame
from typer.testing import CliRunner

from terrasigma.cli import app


@pytest.fixture
def frame(tmp_path, monkeypatch):
    """The current folder, with photo.png, depth.npy and camera.json."""
    monkeypatch.chdir(tmp_path)
    save_frame(tmp_path)
    return tmp_path


@pytest.fixture
def run():
    def invoke(*arguments):
        done = CliRunner().invoke(
            app, ["road", *map(str, arguments), "--json"], catch_exceptions=False
        )
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout, parse_constant=pytest.fail)

    return invoke
