import json

import numpy as np
import pytest
from scipy.special import softmax

from terrasigma.errors import InputError
from terrasigma.uncertainty import (
    Calibration,
    CalibrationWarning,
    decompose_logits,
    expected_calibration_error,
    fit_calibration,
    fit_variance_scale,
)

pytestmark = pytest.mark.filterwarnings("error")


def ensemble(temperature, n=20_000, seed=0):
    """Logits, and labels drawn so that `temperature` calibrates them exactly."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 2, (n, 4)) + rng.normal(0, 1, (3, n, 4))
    labels = rng.multinomial(1, softmax(logits, axis=-1).mean(axis=0)).argmax(axis=1)
    return (logits * temperature).astype(np.float32), labels


@pytest.mark.parametrize("temperature", [0.4, 3.0])
def test_recovers_the_temperature_and_calibrates_new_samples(temperature):
    calibration = fit_calibration(*ensemble(temperature))
    assert calibration.temperature == pytest.approx(temperature, rel=0.05)
    logits, labels = ensemble(temperature, seed=1)
    before, after = (
        expected_calibration_error(result.confidence, result.label == labels)
        for result in (decompose_logits(logits), decompose_logits(logits, calibration))
    )
    assert after < 0.015 < 0.05 < before


def test_partial_labels():
    logits, labels = ensemble(3.0)
    mask = np.eye(4, dtype=bool)[labels]
    assert fit_calibration(logits, mask) == fit_calibration(logits, labels)
    mask[labels >= 2, 2:] = True
    mask[:500], mask[500:1000] = True, False
    assert fit_calibration(logits, mask).temperature == pytest.approx(3, rel=0.05)


def test_weights_count_samples():
    logits, labels = ensemble(3.0, n=2000)
    counts = np.random.default_rng(0).integers(0, 4, 2000)
    repeated = fit_calibration(logits.repeat(counts, axis=1), labels.repeat(counts))
    weighted = fit_calibration(logits, labels, counts)
    assert weighted.temperature == pytest.approx(repeated.temperature, rel=2e-3)


def test_a_temperature_that_does_not_transfer_between_places_is_refused():
    logits, labels = map(np.hstack, zip(ensemble(0.5), ensemble(3.0), strict=True))
    assert fit_calibration(logits, labels).temperature > 1
    with pytest.warns(CalibrationWarning, match="held-out"):
        fitted = fit_calibration(logits, labels, groups=np.repeat(["east", "west"], 20_000))
    assert fitted == Calibration()


@pytest.mark.parametrize("n", [0, 1, 100])
def test_one_place_cannot_be_checked(n):
    logits, labels = ensemble(3.0, n)
    with pytest.warns(CalibrationWarning, match="two places"):
        assert fit_calibration(logits, labels, groups=np.zeros(n)) == Calibration()


def test_variance_scale_is_the_mean_squared_standard_error():
    rng = np.random.default_rng(0)
    mean, variance = rng.normal(size=5000), rng.uniform(0.1, 2, 5000)
    truth = rng.normal(mean, 3 * np.sqrt(variance))
    expected = np.mean((truth - mean) ** 2 / variance)
    assert fit_variance_scale(mean, variance, truth) == pytest.approx(expected, rel=1e-3)
    with pytest.warns(CalibrationWarning, match="bound"):
        assert fit_variance_scale(mean, variance, mean) == 1


def test_calibration_survives_json():
    calibration = Calibration(np.float32(1.5))
    assert Calibration.from_dict(json.loads(json.dumps(calibration.to_dict()))) == calibration


@pytest.mark.parametrize(
    "data",
    [None, {}, {"temperature": 1, "bias": 0}]
    + [{"temperature": value} for value in (0, -1, np.nan, np.inf, "2", True, None)],
)
def test_a_damaged_calibration_is_refused(data):
    with pytest.raises(InputError, match="temperature"):
        Calibration.from_dict(data)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_calibration(np.zeros((1, 2, 3)), [0, 3]), "from 0 to 2"),
        (lambda: fit_calibration(np.zeros((1, 2, 3)), np.ones((2, 2), bool)), "mask"),
        (lambda: fit_calibration(np.zeros((1, 2, 3)), [0, 1], groups=[0]), "groups"),
        (lambda: fit_calibration(np.full((1, 2, 3), np.nan), [0, 1]), "NaN"),
        (lambda: fit_variance_scale([1], [0], [1]), "above 0"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
