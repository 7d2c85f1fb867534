"""Fixtures that read files with PDAL, and skip without it."""

import json
import shutil
import subprocess

import numpy as np
import pytest


@pytest.fixture
def pdal():
    found = shutil.which("pdal")
    if found is None:
        pytest.skip("PDAL, the second reader, is not on the PATH")
    return found


@pytest.fixture
def pdal_points(pdal):
    """All that PDAL reads from a file, with only the options given."""

    def read(path, *options):
        command = [pdal, "translate", path, "STDOUT", "-w", "text", "--writers.text.precision=9"]
        result = subprocess.run([*command, *options], capture_output=True, check=True, text=True)
        names, *rows = result.stdout.replace('"', "").splitlines() or [""]
        fields = [(name, "f8") for name in names.split(",")]
        return np.loadtxt(rows, fields, delimiter=",", ndmin=1) if rows else np.empty(0, fields)

    return read


@pytest.fixture
def pdal_point(pdal):
    """One point of a file, as PDAL reads it."""

    def read(path, index):
        # PDAL ignores the description of extra bytes before LAS 1.4 unless asked.
        command = [pdal, "info", path, "-p", str(index), "--readers.las.use_eb_vlr=true"]
        result = subprocess.run(command, capture_output=True, check=True, text=True)
        return json.loads(result.stdout)["points"]["point"]

    return read
