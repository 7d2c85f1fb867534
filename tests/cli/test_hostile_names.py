"""Names of files, classes and people stay text in all that the lidar commands write and print."""

import csv
import json
import os
import re
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from judging import judge
from scenes import CORNER, survey, write_survey
from typer.testing import CliRunner

from terrasigma import load_model
from terrasigma.cli import app, console
from terrasigma.lidar.acceptance import sample_file
from terrasigma.lidar.auditing.folder import open_audit

# It opens a script, and leaves an attribute in either kind of quotes. Windows forbids some of it.
NAME = "=cmd|' injected='\" injected=\"<script>[bold]&amp;{{7}}"
NAME = re.sub(r'[<>|"]', "", NAME) if os.name == "nt" else NAME
CLASS = "@sum(1)</script></title><b injected>[/bold]]]>'\""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.attributes, self.words = set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        if not self.cdata_elem or self.cdata_elem == "title":
            self.words += data


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The folder of all outputs, and what each command printed."""
    folder, scene = tmp_path_factory.mktemp("names"), survey(size=90, density=4, landscape="demo")
    tiles, out, printed = folder / NAME, folder / "out", {}
    tiles.mkdir()
    codes = np.where(
        (scene.classification == 6) & (scene.xyz[:, 0] < np.median(scene.xyz[:, 0])),
        5,
        scene.classification,
    )
    tile = write_survey(tiles / f"{NAME}.laz", scene, classification=codes)
    write_survey(tiles / f"{NAME} far.laz", survey(size=30), xyz=survey(size=30).xyz + CORNER + 500)

    model = load_model()
    classes = tuple(replace(c, name=CLASS) if c.name == "other" else c for c in model.classes)
    replace(model, classes=classes).save(own_model := folder / f"{NAME}.tsm")
    (scheme := folder / f"{NAME}.toml").write_text(
        "[classes]\nground = 2\nvegetation = {codes = [3, 4, 5], heights = [0.5, 2]}\n"
        f"building = 6\nwire = 14\ntower = 15\n{json.dumps(CLASS)} = 1\n"
    )
    with (checkpoints := folder / f"{NAME}.csv").open("w", newline="") as file:
        ground = (scene.xyz + CORNER)[scene.classification == 2][::2000]
        csv.writer(file).writerows([("id", *"xyz"), *((NAME, *xyz) for xyz in ground)])
    with (index := folder / f"{NAME}.txt").open("w", newline="") as file:
        csv.writer(file).writerows([[tile.name], [f"{NAME} lost.laz"]])

    def run(label, *arguments):
        done = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
        assert done.exit_code in (0, 3, 4), done.output
        printed[label] = done.output

    run("one", "classify", tile, "-o", out / "one" / tile.name, "--report", "--model", own_model)
    run("many", "classify", tiles, "-o", out / "many", "--report", "--model", own_model)
    run("evaluate", "evaluate", out / "one" / tile.name, tile, "--scheme", scheme)
    run("audit", "audit", tiles, "-o", out / "audit", "--scheme", scheme, "--index", index)
    audit = open_audit(out / "audit")
    run("draw", "accept", audit.folder, "--samples", 10, "--seed", 0)
    for point in sample_file.waiting_points(audit):
        sample_file.judge(audit, point, CLASS, NAME)
    run("accept", "accept", audit.folder, "--samples", 0)
    judge(audit, tile.name, "confirmed", [0, 1], code=1, reviewer=NAME, reason=CLASS)
    run("apply", "apply", audit.folder, "-o", out / "apply")
    for command in ("corridor", "objects"):
        run(command, command, tiles, "-o", out / command, "--scheme", scheme)
    run("accuracy", "accuracy", tiles, "-o", out / "accuracy", "--checkpoints", checkpoints)
    return out, printed


def test_pages_show_them_and_run_nothing(results):
    out, _ = results
    pages = {path.relative_to(out).parts[:-1]: Page(path) for path in out.rglob("*.html")}
    assert len(pages) == 7
    for where, page in pages.items():
        assert not [name for name in page.attributes if "injected" in name], where
        assert NAME in page.words, where
    for where in [("one",), ("many",), ("audit",), ("audit", "acceptance")]:
        assert CLASS in pages[where].words.lower(), where


def test_no_cell_of_a_table_is_a_formula(results):
    out, _ = results
    named = set()
    for path in out.rglob("*.csv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells = {cell for row in csv.reader(file) for cell in row}
        assert not [cell for cell in cells if re.match(r"\s*([=+@]|-(?![\d.e-]+$))", cell)], path
        named |= {path.parent.name for cell in cells if cell.startswith(f"'{NAME}")}
    assert named >= {"apply", "objects", "accuracy"}


def test_no_qgis_style_holds_them(results):
    """A style's expressions are code, so escaping them for XML would not be enough."""
    out, _ = results
    styles = []
    for path in out.rglob("*.gpkg"):
        with closing(sqlite3.connect(path)) as database:
            styles += [qml for (qml,) in database.execute("SELECT styleQML FROM layer_styles")]
    assert len(styles) >= 4
    for style in styles:
        assert ElementTree.fromstring(style).tag == "qgis"
        assert "injected" not in style


def test_the_console_prints_them_as_they_are(results):
    _, printed = results
    for label in ("one", "audit"):
        assert NAME in printed[label], label
    for label in ("one", "many", "evaluate", "accept"):
        assert CLASS in printed[label], label


def test_a_progress_bar_shows_them_as_they_are(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with console.progress_bars() as progress:
        progress("Classifying: [bold]mine[/].tsm", 1, 2)
    assert "[bold]mine[/].tsm" in capsys.readouterr().err
