"""The command line in a process of its own, with some packages hidden from it."""

import json
import os
import subprocess
import sys

import pytest

# SciPy cannot cope with None in `sys.modules`, so the packages are hidden from the finder.
_SCRIPT = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in {} else find(name, *rest)
from terrasigma.cli import main; main()"""


def terrasigma(*arguments, without=("torch", "onnx", "laspy"), cwd=None, **environment):
    """By default, as if only the base install were there."""
    return subprocess.run(
        [sys.executable, "-c", _SCRIPT.format(list(without)), *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        cwd=cwd,
        env=os.environ | {"PYTHONUTF8": "1"} | environment,
    )


def result_of(*arguments, **options):
    run = terrasigma(*arguments, "--json", **options)
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout, parse_constant=pytest.fail)
