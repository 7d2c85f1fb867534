"""Windows' ways, as far as another system can play them. mypy rules out Unix's own modules, and the
manual's examples run under `windows_files`."""

import ast
import mmap
import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import typer.core

import terrasigma
from terrasigma import OutputError, cli, shell
from terrasigma.io.locations import locate
from terrasigma.io.outputs import whole_file, whole_folder
from terrasigma.lidar.deliveries.members import output_name

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="plays Windows with Linux's /proc")


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(shell, "IS_WINDOWS", True)


@on_linux
def test_files_in_use_are_noticed(tmp_path, windows_files):
    for name in ("open", "mapped", "closed"):
        (tmp_path / name).write_bytes(b"1")
    with (tmp_path / "mapped").open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False)
    with mapped, (tmp_path / "open").open("rb"), closing(sqlite3.connect(tmp_path / "db")):
        (tmp_path / "closed").replace(tmp_path / "open")
        (tmp_path / "mapped").unlink()
        (tmp_path / "db").rename(tmp_path / "moved")
    with tempfile.TemporaryDirectory(dir=tmp_path) as folder:
        nameless = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    nameless.close()
    assert [Path(own).name for own in windows_files] == ["open", "mapped", "db", Path(folder).name]
    windows_files.clear()


def test_text_never_takes_the_systems_encoding():
    def is_loose(call):
        owner, _, method = ast.unparse(call.func).rpartition(".")
        texts = [own.value for own in call.args[:2] if isinstance(own, ast.Constant)]
        is_text = method in ("read_text", "write_text", "TextIOWrapper") or (
            method == "open" and (texts[:1] in (["r"], ["w"], ["a"], ["x"]) or not call.args)
        )
        is_named = "encoding" in [own.arg for own in call.keywords] or "utf-8" in texts
        # GDAL's modes are not Python's, and a distribution's files are always read as UTF-8.
        return is_text and not is_named and owner not in ("", "rasterio", "distribution")

    loose = [
        f"{path.name}:{node.lineno}"
        for path in Path(terrasigma.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Call) and is_loose(node)
    ]
    assert not loose


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        (r"C:\relevé\out-1", r"C:\relevé\out-1"),
        (r"D:\Lot 2\R&D", r'"D:\Lot 2\R&D"'),
        ("it's", '"it\'s"'),
        ("torch<3,>=2.16", '"torch<3,>=2.16"'),
        ("\\\\nas\\a b\\", '"\\\\nas\\a b\\\\"'),
    ],
)
def test_words_are_quoted_for_cmd(windows, word, expected):
    assert shell.quoted(word) == expected


def test_a_urls_name_cannot_leave_the_output_folder(windows):
    assert output_name(locate(r"memory://in/C:..\a|b.laz")) == "C_.._a_b.laz"


def test_a_file_that_another_program_holds_is_kept_and_the_cause_named(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Access is denied")

    (path := tmp_path / "findings.gpkg").write_bytes(b"old")
    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(OutputError, match="has it open"), whole_file(path) as partial:
        partial.write_bytes(b"new")
    assert {own.name: own.read_bytes() for own in tmp_path.iterdir()} == {path.name: b"old"}


@on_linux
def test_outputs_are_not_drafted_in_a_private_folder(tmp_path):
    """On Windows they would take its permissions with them."""
    (usual := tmp_path / "usual").mkdir()
    with whole_folder(usual, last="") as draft:
        assert draft.stat().st_mode == usual.stat().st_mode


@pytest.mark.parametrize(
    ("command", "expected"), [("road", ["a.jpg", "b.jpg"]), ("classify", ["*.jpg"])]
)
def test_wildcards_are_expanded_for_commands_that_read_no_patterns(
    command, expected, tmp_path, monkeypatch
):
    def note(_, words, **__):
        given.extend(words[1:])
        raise typer.Exit

    given = []
    for name in ("a.jpg", "b.jpg"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["terrasigma", command, "*.jpg"])
    monkeypatch.setattr(typer.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(typer.core.TyperGroup, "make_context", lambda _, *a, **k: note(*a, **k))
    for name in ("gc", "signal"):
        monkeypatch.setattr(cli, name, Mock(Signals=()))
    with pytest.raises(SystemExit):
        cli.main()
    assert sorted(given) == expected
