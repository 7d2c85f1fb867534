import numpy as np
import pytest
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score

from terrasigma.geometry.clusters import Footprints, connected, number_rows


@pytest.mark.parametrize("seed", range(4))
def test_groups_are_scipys_components_of_the_voxels_of_each_kind(seed):
    rng = np.random.default_rng(seed)
    xyz, kinds = rng.random((900, 3)) * 40, rng.integers(0, 2, 900)
    grid, cells = np.zeros((3, 20, 20, 20), bool), (2 * kinds, *(xyz // 2).astype(int).T)
    grid[cells] = True
    expected = ndimage.label(grid, np.ones((3, 3, 3, 3)))[0][cells]
    assert adjusted_rand_score(expected, connected(xyz - 1e6, 2, kinds)) == 1


def test_far_strays_stay_alone_and_only_linking_points_link():
    xyz = np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0], [3, 0, 0], [3e7, -3e7, 3e4]], float)
    assert connected(xyz, 1, np.zeros(5, int)).tolist() == [0, 0, 0, 0, 1]
    assert connected(xyz, 1, np.zeros(5, int), np.arange(5) == 0).tolist() == [0, 0, 1, 2, 3]


def test_rows_are_numbered_as_numpy_does_however_wide_their_range():
    rows = np.random.default_rng(0).integers(-2, 2, (500, 4)) * 10**11
    assert (number_rows(*rows.T) == np.unique(rows, axis=0, return_inverse=True)[1]).all()


@pytest.mark.parametrize("degrees", [-80, 0, 30])
def test_a_rectangles_footprint_is_the_rectangle(degrees):
    along, across = np.meshgrid(np.linspace(0, 40, 41), np.linspace(0, 6, 7))
    turned = (along + 1j * across).ravel() * np.exp(1j * np.radians(degrees)) + 5e6
    xy = np.column_stack([np.r_[0, turned.real], np.r_[0, turned.imag]])
    found = Footprints.of(xy, np.array([0, 1]))
    assert found.lengths == pytest.approx([0, 40], abs=1e-6)
    assert found.widths == pytest.approx([0, 6], abs=1e-6)
    assert np.degrees(found.angles[1]) == pytest.approx(degrees)
    assert found.along(xy[1:], np.ones(len(turned), int)) == pytest.approx(
        along.ravel() / 40, abs=1e-6
    )
    corners = found.outlines(0)[1] @ [1, 1j] - 5e6
    assert (corners.conj() * np.roll(corners, -1)).imag.sum() / 2 == pytest.approx(240)
