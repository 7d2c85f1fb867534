import subprocess
import sys

import numpy as np
import pytest
from commands import result_of, terrasigma
from scenes import labels, write_survey, write_tile

from terrasigma.shell import quoted

HEAVY = [
    "numpy",
    "numba",
    "scipy",
    "pyproj",
    "lazrs",
    "torch",
    "jinja2",
    "PIL",
    "rich",
    "sklearn",
    "pyogrio",
]


@pytest.mark.parametrize(
    "command", ["", "demo", "classify", "audit", "review", "apply", "accept", "train", "evaluate"]
)
def test_help_imports_nothing_heavy(command):
    run = terrasigma(*command.split(), "--help", without=HEAVY)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.startswith("Usage: terrasigma")


def test_the_demo_runs_without_pytorch_and_replaces_nothing_unasked(tmp_path):
    folder = tmp_path / "a démo"
    run = terrasigma("demo", "-o", folder)
    assert run.returncode == 0, run.stderr
    assert run.stdout.splitlines()[-3:] == [
        f"Report: {folder / 'audit' / 'report.html'}",
        f"Next, judge the findings: terrasigma review {quoted(folder / 'audit')}",
        f"Next, measure the error rate: terrasigma accept {quoted(folder / 'audit')}",
    ]
    assert "simulated" in run.stderr
    assert "--overwrite" in terrasigma("demo", "-o", folder).stderr
    scores = terrasigma("evaluate", folder / "classified.laz", folder / "simulated-truth.laz")
    assert scores.stdout.splitlines()[0] in run.stdout
    again = result_of("demo", "-o", folder, "--overwrite")
    assert again["evaluation"]["accuracy"] > 0.9
    assert again["planted_in_findings"] > 0.9 * again["planted"]
    rate = again["acceptance"]["overall"]
    assert rate["lower"] < again["planted"] / again["audited"]["points"] < rate["upper"]
    assert again["acceptance"]["decision"] == "reject"
    assert not (folder / "audit" / "sample.sqlite").exists()


def test_train_classify_and_evaluate_speak_json(tmp_path):
    tile, model, out = (
        write_survey(tmp_path / "a.laz", crs=None),
        tmp_path / "m",
        tmp_path / "b.las",
    )
    options = "--from", "builtin", "--steps", 2, "--distil", 12
    trained = result_of("train", tile, "-o", model, *options, without=[])
    assert (trained["steps"], trained["kept_squares"]) == (2, 12)
    options = ["--model", model, "--keep-classes", "6, 1", "--vegetation-heights", "1,3"]
    classified = result_of("classify", tile, "-o", out, *options)
    assert "metres are assumed" in classified["notes"][0]
    assert classified["not_assessed"] == np.isnan(labels(out)[:, 1]).sum() > 0
    scores = result_of("evaluate", out, tile)
    assert scores["scored"] == classified["points"] - classified["not_assessed"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("classify {0}/missing.laz -o {0}/out.laz", "does not exist"),
        ("classify {0}/cut.las -o {0}/out.laz", "promises"),
        ("classify {0} -o {0}/out.laz", "go to a folder"),
        ("classify {0}/tile.las -o {0}/out.txt", ".las or .laz"),
        ("classify {0}/tile.las -o {0}/out.laz --units yards2", "--units"),
        ("classify {0}/tile.las -o {0}/out.laz --keep-classes water", "takes numbers"),
        ("classify {0}/tile.las -o {0}/out.laz --keep-classes 300", "300 is not a class code"),
        ("classify {0}/tile.las -o {0}/out.laz --model {0}/tile.las", "not a terrasigma model"),
        ("classify {0}/tile.las", "--output"),
        ("train {0}/tile.las -o {0}/model.tsm", "[train]"),
        ("evaluate {0}/tile.las {0}/tile.las --scheme nope", "asprs"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, arguments, cause):
    tile = write_survey(tmp_path / "tile.las")
    (tmp_path / "cut.las").write_bytes(tile.read_bytes()[:-3000])
    run = terrasigma(*(part.format(tmp_path) for part in arguments.split()))
    assert (run.returncode, run.stdout) == (2, "")
    [line] = run.stderr.splitlines()
    assert line.startswith("Error: ")
    assert cause in line
    assert len(list(tmp_path.iterdir())) == 2


def test_a_processor_without_wide_registers_gives_the_same_classes(tmp_path):
    tile = write_survey(tmp_path / "tile.laz")
    result_of("classify", tile, "-o", tmp_path / "here.laz")
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    result_of("classify", tile, "-o", tmp_path / "plain.laz", **plain)
    here, there = labels(tmp_path / "here.laz"), labels(tmp_path / "plain.laz")
    assert (here == there).all(axis=1).mean() > 0.995


def test_a_name_that_the_terminal_cannot_show_is_still_a_success(tmp_path):
    tile = write_survey(tmp_path / "tile.laz")
    run = terrasigma("classify", tile, "-o", tmp_path / "地形.laz", PYTHONIOENCODING="ascii")
    assert (run.returncode, run.stderr) == (0, "")
    assert (tmp_path / "地形.laz").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="limits a file's size with setrlimit")
@pytest.mark.parametrize(("n_points", "limit"), [(30_000, 100_000), (700_000, 10_000_000)])
def test_a_disk_that_fills_gets_one_line_and_leaves_nothing(tmp_path, n_points, limit):
    import resource

    xyz = np.random.default_rng(0).uniform(0, [99, 99, 1], (n_points, 3))
    tile = write_tile(tmp_path / "tile.las", xyz)
    result_of("classify", write_survey(tmp_path / "a.las"), "-o", tmp_path / "compiled.laz")
    before = set(tmp_path.iterdir())
    run = subprocess.run(
        [sys.executable, "-m", "terrasigma", "classify", tile, "-o", tmp_path / "out.laz"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert (run.returncode, len(run.stderr.splitlines())) == (2, 1), run.stderr
    assert "space" in run.stderr
    assert set(tmp_path.iterdir()) == before
