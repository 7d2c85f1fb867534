"""These struck at 60 to 82 million points, too many for a test. Each checks the cure instead."""

import os
import struct

import laspy
import numpy as np
import pytest
from scenes import survey
from tiling import columns, cut, in_millimetres, write_rows

from terrasigma import InputError, OutputError, audit, classify
from terrasigma.io import las_writer
from terrasigma.io.las import Tile, open_tile
from terrasigma.lidar import blocks
from terrasigma.lidar.deliveries import parcels, reading


def test_classes_of_a_huge_laz_read_back_as_all_zero(tile, scene, tmp_path, monkeypatch):
    """No call reads the whole file; and classes that really are all zero are not audited."""
    sizes, chunks = [], Tile.chunks

    def watched(*arguments, **options):
        for points in chunks(*arguments, **options):
            sizes.append(len(points))
            yield points

    monkeypatch.setattr(Tile, "chunks", watched)
    monkeypatch.setattr(reading, "CHUNK_POINTS", 3000)
    result = audit(tile(), tmp_path / "audit")
    assert sizes.count(3000) >= len(scene.xyz) // 3000
    assert max(sizes) < len(scene.xyz)
    counted = zip(*np.unique(scene.classification, return_counts=True), strict=True)
    assert {own.code: own.points for own in result.codes} == dict(counted)

    with pytest.raises(InputError, match=r"raw\.laz has only the codes 0"):
        audit(tile("raw.laz", classification=0), tmp_path / "raw")


@pytest.mark.parametrize("point_format", [1, 6])
def test_a_huge_laz_is_written_broken(tile, tmp_path, out, monkeypatch, point_format):
    """The file has another name until it has been reopened and counted."""
    source, finish = tile(point_format=point_format), las_writer.append_evlrs

    def lose_the_end(file, *arguments):
        assert not out.exists()
        finish(file, *arguments)
        file.truncate(file.tell() * 2 // 3)

    monkeypatch.setattr(las_writer, "append_evlrs", lose_the_end)
    with pytest.raises(OutputError, match=r"out\.laz did not read back as written"):
        classify(source, out)
    assert list(tmp_path.iterdir()) == [source]


def test_a_batch_never_finishes_on_its_biggest_tiles(tmp_path, monkeypatch):
    """Blocks follow the memory that is allowed, not the tile; and a stopped run resumes."""
    scene = in_millimetres(survey(size=100, density=1))
    tiles, out = cut(scene, tmp_path / "in", 51), tmp_path / "out"
    budgets, plan = [], blocks.BlockGrid.plan

    def watched(grid, budget, *arguments, **options):
        budgets.append(budget)
        return plan(grid, budget, *arguments, **options)

    def stop(*_):
        if any(out.glob("*.laz")):
            raise KeyboardInterrupt

    monkeypatch.setattr(blocks.BlockGrid, "plan", watched)
    monkeypatch.setattr(parcels, "PARCEL_POINTS", 1000)
    with pytest.raises(KeyboardInterrupt):
        classify(tiles.folder, out, memory="600MiB", workers=1, progress=stop)
    assert max(budgets) <= 150 << 20
    assert 0 < classify(tiles.folder, out).skipped < len(tiles.rows)
    classify(write_rows(tmp_path / "whole.laz", scene), tmp_path / "expected.laz")
    assert tiles.hold(columns(tmp_path / "expected.laz", ["confidence"]), out, ["confidence"])


@pytest.mark.skipif(os.name == "nt", reason="the file would not be sparse, and so take 4.5 GB")
def test_the_biggest_tiles_overflow_32_bit_offsets(tile):
    """Of 150 million points only the last are stored; the file is a hole before them."""
    path, n_points = tile("huge.las"), 150_000_000
    las, start = laspy.read(path), open_tile(path).header.fields["points_start"].item()
    with path.open("r+b") as file:
        file.seek(247)
        file.write(struct.pack("<Q", n_points))
        assert file.seek(start + 30 * (n_points - len(las))) > 2**32
        file.write(las.points.array.tobytes())
    [last] = open_tile(path).spans([range(n_points - len(las), n_points)])
    path.unlink()
    np.testing.assert_array_equal(last.classification, las.classification)
    np.testing.assert_array_equal(last.integer_xyz.T, [las.X, las.Y, las.Z])
