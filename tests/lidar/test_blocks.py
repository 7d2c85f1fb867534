import numpy as np
import pytest

from terrasigma import InputError
from terrasigma.compiled.workers import Workers
from terrasigma.geometry.ticks import TICK
from terrasigma.io.scratch import Column
from terrasigma.lidar.blocks import VOXEL_BYTES, Block, BlockGrid, point_column


@pytest.fixture
def grid_of():
    with point_column() as column:

        def build(xyz, n_chunks=1):
            grid = BlockGrid(column)
            for part in np.array_split(xyz, n_chunks):
                grid.add(part, np.zeros(len(part), np.uint8), np.ones(len(part), bool))
            return grid

        yield build


def world_xy(block, **rings):
    clouds = [piece.cloud[:, :2] for piece in block.pieces(**rings)]
    return block.corner + np.concatenate([np.empty((0, 2)), *clouds]) * TICK


def in_order(xy):
    return xy[np.lexsort(xy.T)]


def scattered(seed, n, side, corner=(-700_000, 9_900_000, 0)):
    return np.random.default_rng(seed).integers(0, [side * 8, side * 8, 80], (n, 3)) / 8 + corner


@pytest.mark.parametrize(("seed", "n", "side"), [(0, 600_000, 300), (1, 1000, 4000), (2, 1, 9)])
def test_blocks_hold_every_point_once(grid_of, seed, n, side):
    xyz = scattered(seed, n, side)
    with Workers(2) as workers:
        found = np.concatenate(list(grid_of(xyz, 2).map(world_xy, 32, workers, 300_000_000)))
    assert (in_order(found) == in_order(xyz[:, :2])).all()


def test_a_halo_is_exactly_the_points_around_the_block(grid_of):
    xyz = scattered(0, 50_000, 400)
    grid = grid_of(xyz, 5)
    plan = grid.plan(block_bytes=10_000_000)
    assert len(plan) > 8
    for low, high in plan:
        lower, upper = grid.corner(low), grid.corner(high + 1)
        near, far = (
            ((xyz[:, :2] >= lower - m) & (xyz[:, :2] < upper + m)).all(1) for m in (32, 96)
        )
        found = world_xy(Block(grid, low, high, 96), within=96, beyond=32)
        assert (in_order(found) == in_order(xyz[far & ~near, :2])).all()


def test_a_stray_point_costs_one_small_block_and_is_left_off_the_map(grid_of):
    xyz = scattered(0, 5000, 60)
    grid = grid_of(np.concatenate([[[20_000_000, 0, 1e9]], xyz]))
    extents = [Block(grid, low, high, 96).extent for low, high in grid.plan()]
    assert len(extents) == 2
    assert np.max(extents) * TICK <= 96
    assert grid.bulk_bounds() == (*xyz[:, :2].min(axis=0), *xyz[:, :2].max(axis=0))


def test_the_estimate_of_memory_is_close_and_ignores_repeats(grid_of):
    xyz = scattered(0, 200_000, 128)
    grid = grid_of(np.concatenate([xyz, xyz]), 7)
    cells, _ = grid.cells()
    estimate = grid.bytes_within(cells.min(axis=0), cells.max(axis=0))
    halves, metres = (len(np.unique(np.floor(xyz * k), axis=0)) for k in (2, 1))
    assert estimate == pytest.approx((halves + 4 * metres) * VOXEL_BYTES, rel=0.1)


@pytest.mark.parametrize("bad", [[np.nan, 0, 0], [0, 0, np.inf], [0, 4e7, 0]])
def test_coordinates_past_the_limits_are_refused(grid_of, bad):
    with pytest.raises(InputError, match="finite and within 33,552 km"):
        grid_of(np.array([[0, 0, 0], [1, 1, 1], bad], float))


def test_a_column_keeps_rows_written_out_of_order_when_it_moves_to_disk(tmp_path):
    rows = np.arange(6_000_000, dtype=np.int32).reshape(-1, 2)
    with Column((np.int32, 2), tmp_path) as column:
        column.write([(10, 90)], rows[10:100])
        column.write([(100, len(rows) - 100), (0, 10)], np.concatenate([rows[100:], rows[:10]]))
        assert (column.read([(0, len(rows))]) == rows).all()
        assert column.read([(7, 1), (3, 1)]).tolist() == [[14, 15], [6, 7]]
    assert not list(tmp_path.iterdir())
