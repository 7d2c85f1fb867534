"""Small tiles share the codec's cores, and must come out as they do alone."""

from contextlib import ExitStack

import laspy
import numpy as np
import pytest
from scenes import CORNER, write_tile

from terrasigma import InputError
from terrasigma.io.las import open_tile, read_together
from terrasigma.io.las_writer import rewrite_tile
from terrasigma.io.laz_writer import Compressor


def random_tile(path, count, point_format):
    random = np.random.default_rng(count)
    xyz, intensity = random.uniform(0, 50, (count, 3)) + CORNER, random.integers(0, 999, count)
    return write_tile(path, xyz, point_format=point_format, intensity=intensity)


@pytest.fixture
def paths(tmp_path):
    kinds = [(1, 1), (700, 1), (50_000, 1), (50_001, 3), (0, 1), (900, 6), (60_000, 6), (800, 0)]
    made = [random_tile(tmp_path / f"{k}.laz", *kind) for k, kind in enumerate(kinds)]
    return [*made, random_tile(tmp_path / "plain.las", 30, 7)]


def test_tiles_read_together_are_those_that_laspy_reads(paths):
    found = read_together([open_tile(path, quick=True) for path in paths])
    for path, points in zip(paths, found, strict=True):
        assert points.records.tobytes() == laspy.read(path).points.array.tobytes()


@pytest.mark.parametrize("point_format", [0, 1, 3])
@pytest.mark.parametrize("error", [-300, -2, -1, 1, 2, 300])
def test_a_count_that_is_off_by_one_point_is_noticed(tmp_path, point_format, error):
    paths = [random_tile(tmp_path / f"{n}.laz", n, point_format) for n in (1000, 1001, 1002)]
    with paths[1].open("r+b") as file:
        file.seek(107)
        file.write((1001 + error).to_bytes(4, "little"))
    tiles = [open_tile(path, quick=True) for path in paths]
    with pytest.raises(InputError):
        read_together(tiles)
    with pytest.raises(InputError, match=f"promises {1001 + error:,} points but it holds 1,001"):
        next(tiles[1].chunks())


def test_tiles_compressed_together_have_the_bytes_that_they_have_alone(paths, tmp_path):
    shared = Compressor()
    for name, compressor in (("alone", None), ("together", shared)):
        (tmp_path / name).mkdir()
        with ExitStack() as stack:
            for tile in map(open_tile, paths):
                copy = rewrite_tile(
                    tile, tmp_path / name / tile.path.name, {}, compressor=compressor
                )
                writer = stack.enter_context(copy)
                for points in tile.chunks(7001 if compressor else 1_000_000):
                    writer.write(points, points.classification, np.empty((len(points), 0)))
    for path in paths:
        alone, together = (tmp_path / name / path.name for name in ("alone", "together"))
        assert alone.read_bytes() == together.read_bytes()
        assert laspy.read(together).points == laspy.read(path).points
