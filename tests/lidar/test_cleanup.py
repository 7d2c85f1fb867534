from dataclasses import dataclass, replace

import numpy as np
import pytest

from terrasigma import classify_points
from terrasigma.lidar.learner import Scores
from terrasigma.lidar.model import Model
from terrasigma.lidar.schemes import PointClass
from terrasigma.uncertainty import Conformal

CLASSES = (PointClass("ground", (2,)), PointClass("building", (6,)))


@dataclass
class ByHeight:
    """A point's height in metres is its probability of being a building."""

    kind = "test"
    n_classes = 2

    def predictor(self, block, workers):
        def predict(cloud):
            building = cloud[:, 2] / np.float32(1024)
            logits = np.log(np.column_stack([1 - building, building]), dtype=np.float32)
            return Scores(logits[None], None, cloud[:, 0] >> 11, np.empty((len(cloud), 0)))

        return predict


def voxel_of(first_x, heights):
    return np.column_stack(
        [np.linspace(0.1, 1.9, len(heights)) + first_x, [1] * len(heights), heights]
    )


@pytest.fixture
def model():
    return Model(CLASSES, ByHeight(), conformal=Conformal({0.9: (0.9, 0.9)}))


def test_a_doubtful_loner_takes_its_voxels_class_and_a_sure_one_does_not(model):
    xyz = voxel_of(0, [0.625, 0.9375, *[0.125] * 17])
    found = classify_points(xyz, model=model, sets=0.9)
    assert found.classification.tolist() == [2, 6, *[2] * 17]
    ground, building = 0.375 * (17 + 1.9) ** 0.5, 0.625 * (1 + 1.9) ** 0.5
    assert found.confidence[:3] == pytest.approx(
        [ground / (ground + building), 0.9375, 0.875], 0.02
    )
    assert found.sets[:3].tolist() == [[True, True], [False, True], [True, False]]


def test_votes_stay_in_their_voxel_and_a_model_may_do_without(model):
    xyz = np.concatenate([voxel_of(0, [0.625, *[0.125] * 17]), voxel_of(2, [0.625] * 3)])
    assert classify_points(xyz, model=model).classification[[0, -1]].tolist() == [2, 6]
    assert classify_points(xyz, model=replace(model, cleanup=0)).classification[0] == 6
