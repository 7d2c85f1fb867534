"""Points that give a method nothing to hold on to."""

import laspy
import numpy as np
from scenes import CORNER, FIELDS
from tiling import columns, in_millimetres, write_rows

from terrasigma import accuracy, classify, classify_points


def test_a_tile_without_ground_stops_the_batch(scene, tmp_path):
    """Crowns take their heights from the ground next door. Far out at sea there is none."""
    scene, folder = in_millimetres(scene), tmp_path / "in"
    folder.mkdir()
    is_plant = np.isin(scene.classification, [3, 4, 5])
    write_rows(folder / "plants.laz", scene, is_plant)
    write_rows(folder / "land.laz", scene, ~is_plant)
    sea = scene.xyz * [1, 1, 0] + [1000, 0, CORNER[2] - 5]
    write_rows(folder / "sea.laz", scene, xyz=sea, classification=9)

    result = classify(folder, tmp_path / "out", keep_classes=[9])
    classify(write_rows(tmp_path / "whole.laz", scene), tmp_path / "expected.laz")
    expected = columns(tmp_path / "expected.laz", ["classification"])[is_plant]
    assert {3, 4, 5} <= set(expected.flat)
    assert (columns(tmp_path / "out/plants.laz", ["classification"]) == expected).all()
    assert result.not_assessed == len(sea)
    assert np.isnan(laspy.read(tmp_path / "out/sea.laz").confidence).all()

    on_land = scene.xyz[scene.classification == 2][100:400:100]
    np.savetxt(table := tmp_path / "checkpoints.txt", np.r_[on_land, sea[:1]], "%.3f")
    dz = [point.dz for point in accuracy(folder, checkpoints=table).checkpoints.points]
    np.testing.assert_allclose(dz, [0, 0, 0, np.nan], atol=0.001)


def test_features_of_coincident_points_turn_nan(scene):
    """Nor do such points, far from the rest, change anything there."""
    coincident, isolated = np.full((500, 3), 400.0), [[800.0, 0, 0]]
    collinear = np.linspace([-400, 0, 0], [-380, 10, 5], 500)
    found = classify_points(np.concatenate([scene.xyz, coincident, collinear, isolated]))
    for name in FIELDS:
        assert ((getattr(found, name) >= 0) & (getattr(found, name) <= 1)).all()
    alone = classify_points(scene.xyz)
    np.testing.assert_array_equal(found.confidence[: len(scene.xyz)], alone.confidence)
