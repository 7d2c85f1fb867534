"""On AHN3's test split, which no model learnt from or was calibrated on."""

import numpy as np
import pytest
from houses import turned
from scenes import CORNER
from sklearn.metrics import average_precision_score

from terrasigma import roofs
from terrasigma.roofs.calibrating import cut_roofs
from terrasigma.roofs.damage import beyond_line
from terrasigma.roofs.distances import gaps
from terrasigma.uncertainty import expected_calibration_error


@pytest.fixture(scope="module")
def split(real_data):
    data = dict(np.load(real_data / "roofs" / "ahn3_roofs.npz"))
    clouds, random = np.split(data["points"], data["offsets"][1:-1]), np.random.default_rng(0)

    def labelled(name, step):
        rows = np.flatnonzero((data["split"] == name) & (data["labels"] >= 0))[::step]
        moved = [turned(clouds[row].astype(float), random.uniform(0, 360)) + CORNER for row in rows]
        return moved, data["class_names"][data["labels"][rows]]

    return labelled


def test_types_beat_the_published_forest_and_are_calibrated(split):
    clouds, names = split("test", 1)
    found = roofs.classify(clouds).roofs
    is_right = np.array([roof.type for roof in found]) == names
    assert is_right.mean() > 0.954
    assert expected_calibration_error([roof.confidence for roof in found], is_right) < 0.03


def test_half_a_roof_finds_its_type(split):
    (library, known), (clouds, names) = split("train", 4), split("test", 3)
    halves = [own[beyond_line(own, 0.5, np.random.default_rng(k))] for k, own in enumerate(clouds)]
    matches = roofs.search(library, halves, top=len(library)).matches
    ranked = known[[int(match.id) - 1 for match in matches]].reshape(len(halves), -1)
    scores = -np.arange(len(library))
    each = [
        average_precision_score(own == name, scores)
        for own, name in zip(ranked, names, strict=True)
    ]
    assert np.mean(each) > 0.91


def test_sigma_covers_the_removed_points(split):
    clouds, _ = split("test", 5)
    fillings = [roofs.complete_points(kept) for kept, _ in cut_roofs(clouds)]
    held = [gaps(f.xyz, whole) < 1.645 * f.sigma for f, whole in zip(fillings, clouds, strict=True)]
    assert 0.85 < np.concatenate(held).mean() < 0.95
