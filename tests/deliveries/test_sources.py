"""Folders, patterns, lists, URLs and other formats."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import laspy
import numpy as np
import pytest
from tiling import columns, contents, cut

from terrasigma import InputError, OutputError, audit, classify
from terrasigma.io import folders
from terrasigma.io.folders import single_file, tile_paths
from terrasigma.lidar.deliveries.bench import parse_memory
from terrasigma.lidar.deliveries.members import output_name
from terrasigma.lidar.deliveries.tile_set import named


@pytest.fixture
def folder(tmp_path):
    for name in ("a.laz", "B.LAS", "c.Copc.LAZ", "d.PLY", "._a.laz", "notes.txt", "deep/e.laz"):
        (path := tmp_path / "in [2024]" / name).parent.mkdir(exist_ok=True)
        path.touch()
    return tmp_path / "in [2024]"


@pytest.fixture
def store():
    memory = fsspec.filesystem("memory")
    yield memory
    memory.store.clear()


def names(*sources, **options):
    return [path.name for path in tile_paths(sources, **options)]


def test_folders_and_patterns_in_any_letter_case(folder):
    assert names(folder) == names(folder / "*") == ["B.LAS", "a.laz", "c.Copc.LAZ", "d.PLY"]
    assert names(folder, las_first=True) == ["B.LAS", "a.laz", "c.Copc.LAZ"]
    assert names(folder / "*.laz", folder / "a.laz") == ["a.laz", "c.Copc.LAZ"]
    assert names(folder / "**" / "[ae].LAZ") == ["a.laz", "e.laz"]
    assert single_file(folder / "a.laz") == folder / "a.laz"
    assert single_file(folder / "a.*") is single_file(folder) is None
    with pytest.raises(InputError, match="matches no"):
        names(folder / "x*.laz")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_list_as_people_save_it(folder, encoding):
    lines = ["Tiles of lot 3", "", f'"{folder / "a.laz"}"', "# B.LAS", " deep\\e.laz ", "gone.laz"]
    (listing := folder / "lot.TXT").write_text("\r\n".join(lines), encoding=encoding)
    assert tile_paths(listing) == [folder / "a.laz", folder / "deep/e.laz", folder / "gone.laz"]
    (points := folder / "points.txt").write_text("x y z\n1 2 3\n")
    assert tile_paths(points) == [points]


def test_too_many_tiles_and_clashing_names_are_refused_at_once(folder, out, monkeypatch):
    (folder / "c.laz").touch()
    with pytest.raises(InputError, match=r"2 tiles are called c\.laz .*c\.Copc"):
        classify(folder, out)
    (folder / "c.laz").rename(folder / "d.laz")
    assert [*named(tile_paths(folder), output_name)][-2:] == ["d.PLY.laz", "d.laz"]
    with pytest.raises(OutputError, match="names a file"):
        classify(folder / "*.laz", out.with_suffix(".laz"))
    monkeypatch.setattr(folders, "MAX_TILES", 3)
    with pytest.raises(InputError, match="over 3, the limit"):
        classify(folder, out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("text", "size"),
    [("4GB", 4e9), ("1,5 GiB", 1.5 * 2**30), ("900m", 9e8), (2, 2e9), (2**30, 2**30)],
)
def test_sizes_of_memory(text, size):
    assert parse_memory(text) == size


@pytest.mark.parametrize("text", ["lots", "-1GB", "1MB", ""])
def test_other_sizes_are_refused(text):
    with pytest.raises(InputError, match="--memory"):
        parse_memory(text)


@pytest.mark.usefixtures("small_parcels")
def test_urls_in_and_out(tiles, store, out):
    for name, data in contents(tiles.folder).items():
        store.pipe(f"/in/{name}", data)
    for command in (classify, audit):
        local, url = out / command.__name__, f"memory://{command.__name__}"
        command(f"file://{tiles.folder}", local.as_uri())
        assert command("memory://in", url).skipped == 0
        stored = {path.rpartition("/")[2] for path in store.ls(url, detail=False)}
        assert stored == {".terrasigma", *contents(local)}
        assert all(store.cat(f"{url}/{name}") == contents(local)[name] for name in tiles.rows)
        assert command("memory://in/*.LAZ", url).skipped == len(tiles.rows)
    result = classify("memory://in/t0_0.laz", "memory://one/a.laz", report=True)
    assert (result.output, store.exists(result.report)) == ("memory://one/a.laz", True)


def test_a_web_server_whose_secrets_are_not_repeated(scene, classified, tmp_path, out):
    pytest.importorskip("aiohttp")
    tiles = cut(scene, tmp_path / "in", 250)
    handler = partial(SimpleHTTPRequestHandler, directory=tiles.folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        root = f"http://me:hunter2@127.0.0.1:{server.server_port}"
        urls = [f"{root}/{name}?signature=hunter2" for name in (*tiles.rows, "gone.laz")]
        results = classify(urls, out / "classes", report=True), audit(urls, out / "audit")
        server.shutdown()
    assert tiles.hold(classified.values, out / "classes", classified.fields)
    assert "gone.laz does not exist" in results[0].problems[0].message
    assert "hunter2" not in repr(results)
    assert not [
        path for path in out.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ]


def test_text_tiles_give_laz_without_seams(scene, classified, tmp_path, out):
    tiles = cut(scene, tmp_path / "in", 250)
    (text := tmp_path / "text").mkdir()
    table = np.column_stack([scene.xyz, scene.return_number, scene.number_of_returns])
    for name, rows in tiles.rows.items():
        header, path = "X Y Z ReturnNumber NumberOfReturns", (text / name).with_suffix(".XYZ")
        np.savetxt(path, table[rows], "%.3f %.3f %.3f %d %d", header=header, comments="")
    classify(text, out)
    assert contents(out).keys() == tiles.rows.keys()
    assert tiles.hold(classified.values, out, classified.fields)
    assert classify(text, out).skipped == len(tiles.rows)
    classify(text / "t0_0.XYZ", tmp_path / "one" / "a.las")
    assert contents(tmp_path / "one").keys() == {"a.las"}


def test_copc_is_written_only_when_named_or_asked_for(scene, classified, tmp_path, out):
    tiles = cut(scene, tmp_path / "in", 250, mixed=True)
    classify(tiles.folder, out, copc=True)
    assert sorted(contents(out)) == ["t0_0.copc.laz", "t1_0.copc.laz"]
    with laspy.CopcReader.open(out / "t1_0.copc.laz") as reader:
        points = reader.query()
    found = np.column_stack([np.asarray(points[name]) for name in classified.fields])
    expected = classified.values[tiles.rows["t1_0.LAZ"]]
    assert (found[np.lexsort(found.T)] == expected[np.lexsort(expected.T)]).all()

    classify(out, tmp_path / "again")
    assert sorted(contents(tmp_path / "again")) == ["t0_0.laz", "t1_0.laz"]
    named = classify(tiles.folder / "t0_0.laz", tmp_path / "one.COPC.laz").output
    assert laspy.read(named).vlrs[0].user_id == "copc"
    assert len(columns(named, classified.fields)) == len(tiles.rows["t0_0.laz"])
    with pytest.raises(OutputError, match=r"must end in \.copc\.laz"):
        classify(named, tmp_path / "plain.laz", copc=True)
