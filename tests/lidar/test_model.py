import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load, save_file

from terrasigma import InputError, classify_points, load_model
from terrasigma.lidar.model import BUILT_IN_PATH
from terrasigma.lidar.network import NETWORK_KINDS, Network

STORED = Path(__file__).parent / "stored"


def test_a_saved_model_is_the_same_model(tmp_path):
    model = load_model()
    model.save(tmp_path / "copy.tsm")
    copy = load_model(tmp_path / "copy.tsm")
    np.testing.assert_equal(copy.learner.stored(), model.learner.stored())
    assert replace(copy, name=model.name, learner=model.learner, sha256=model.sha256) == model


@pytest.mark.parametrize("kind", NETWORK_KINDS)
def test_a_new_network_has_the_same_members_once_stored(kind):
    network = Network.untrained(kind, n_classes=3, seed=0)
    np.testing.assert_equal(
        Network.from_stored(kind, *network.stored()).members(), network.members()
    )


def test_a_model_stored_in_format_1_gives_the_answers_it_gave_then():
    """Users keep their models. Migrate old files in `load_model`; never regenerate these."""
    then = np.load(STORED / "format-1-answers.npz")
    now = classify_points(then["xyz"], *then["returns"], model=STORED / "format-1.tsm")
    assert (now.classification == then["classification"]).mean() > 0.999
    assert np.abs(now.confidence - then["confidence"]).mean() < 1e-4


@pytest.mark.parametrize("name", ["dropout", "tree"])
def test_a_model_stored_in_format_2_gives_the_answers_it_gave_then(name):
    points, then = (np.load(STORED / f"format-{version}-answers.npz") for version in (1, 2))
    model = STORED / f"format-2-{name}.tsm"
    now = classify_points(points["xyz"], *points["returns"], model=model, sets=0.9)
    for field in ("classification", "sets"):
        assert (getattr(now, field) == then[f"{name}_{field}"]).mean() > 0.999
    for field in ("confidence", "epistemic"):
        assert np.abs(getattr(now, field) - then[f"{name}_{field}"]).mean() < 1e-4


def edited(tmp_path, description=(), arrays=()):
    path = tmp_path / "edited.tsm"
    load_model().save(path)
    with safe_open(path, "numpy") as file:
        data = json.loads(file.metadata()["terrasigma"]) | dict(description)
    del data["checksum"]
    save_file(load(path.read_bytes()) | dict(arrays), path, {"terrasigma": json.dumps(data)})
    return path


@pytest.mark.parametrize(
    ("description", "arrays", "cause"),
    [
        ({"format_version": 3}, {}, "upgrade terrasigma"),
        ({"format_version": 0}, {}, "damaged"),
        ({"format_version": float("inf")}, {}, "damaged"),
        ({"calibration": {"temperature": 1e-60}}, {}, "temperature"),
        ({"calibration": {"temperature": 1, "widening": 1e60}}, {}, "widening"),
        ({"cleanup": -1}, {}, "cleanup"),
        ({}, {"prototypes.scale": np.float32([-1])}, "novelty"),
        ({"kind": "spectral"}, {}, "is a 'spectral' model"),
        ({"features": "next"}, {}, "features that this version lacks"),
        ({"required_fields": ["red"]}, {}, "features that this version lacks"),
        ({"classes": [{"name": "a", "codes": [1], "heights": []}]}, {}, "do not fit"),
        ({"learner": "next"}, {}, "learner that this version lacks"),
        ({"learner": "svm"}, {}, "one ONNX graph"),
        ({"cost": {"points": "many"}}, {}, "cannot be used"),
        ({}, {"0/head.bias": np.zeros(48, np.uint8)}, "float32"),
        ({"classes": 3}, {}, "cannot be used"),
        ({"settings": {"architecture": {"channels": [32]}}}, {}, "channels for 4 levels"),
        ({"calibration": {"temperature": -1}}, {}, "temperature"),
        ({}, {"0/head.bias": np.zeros(16, np.float32)}, "do not fit"),
        ({}, {"0/head.bias": np.full(48, np.nan, np.float32)}, "finite"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(tmp_path, description, arrays, cause):
    with pytest.raises(InputError, match=cause):
        load_model(edited(tmp_path, description, arrays))


class LeavesAMark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_other_files_are_refused_and_no_code_runs(tmp_path):
    mark, path = tmp_path / "mark", tmp_path / "model.tsm"
    for data in (pickle.dumps(LeavesAMark(mark)), b"", BUILT_IN_PATH.read_bytes()[:-9]):
        path.write_bytes(data)
        with pytest.raises(InputError, match="not a terrasigma model, or is damaged"):
            load_model(path)
    assert not mark.exists()
