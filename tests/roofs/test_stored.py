"""Models as they were first written. Never make them again: users' files must go on opening."""

import json
from pathlib import Path

import numpy as np
import pytest
from houses import ODD, SHAPES, house

from terrasigma import roofs

STORED = Path(__file__).parent / "stored"


def answers():
    clouds = [house(shape, slope=12, density=3) for shape in SHAPES | ODD]
    found = roofs.classify(clouds, model=STORED / "roof-types.tsm").roofs
    whole = house("gable")
    new = roofs.complete_points(whole[whole[:, :2].sum(axis=1) < 3], STORED / "roof-completion.tsm")
    return {
        "types": [roof.type for roof in found],
        "confidence": [roof.confidence for roof in found],
        "filling": [len(new.xyz) / 1000, *new.xyz.mean(axis=0), float(np.median(new.sigma))],
    }


def test_stored_models_give_the_answers_that_they_gave():
    now, then = answers(), json.loads((STORED / "answers.json").read_text())
    assert now["types"] == then["types"]
    assert now["confidence"] == pytest.approx(then["confidence"], abs=0.02)
    assert now["filling"] == pytest.approx(then["filling"], abs=0.03)
