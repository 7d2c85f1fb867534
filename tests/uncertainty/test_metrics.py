import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.calibration import calibration_curve

from terrasigma import uncertainty as u
from terrasigma.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")


def area(confidence, correct, weights=None):
    return u.risk_coverage(confidence, correct, weights).area


BINARY = [u.expected_calibration_error, u.brier_score, u.log_loss, u.error_auroc, area]


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture
def outcomes(rng):
    """Heavily tied confidences, as a file stores them."""
    confidence = rng.integers(1, 64, 3000) / 64
    return confidence, rng.random(3000) < confidence**2


def test_binary_scores_match_scikit_learn(outcomes):
    confidence, correct = outcomes
    assert_allclose(u.brier_score(*outcomes), metrics.brier_score_loss(correct, confidence))
    assert_allclose(u.log_loss(*outcomes), metrics.log_loss(correct, confidence))
    assert_allclose(u.error_auroc(*outcomes), metrics.roc_auc_score(correct, confidence))
    table = u.reliability(*outcomes)
    assert_allclose(
        (table.accuracy, table.confidence),
        calibration_curve(correct, confidence, n_bins=15, strategy="uniform"),
    )


def test_multiclass_scores_match_scikit_learn(rng):
    p, truth, w = rng.dirichlet(np.ones(4), 500), rng.integers(0, 4, 500), rng.random(500)
    guess = p.argmax(axis=1)
    assert_allclose(u.log_loss(p, truth, w), metrics.log_loss(truth, p, sample_weight=w))
    squared = metrics.mean_squared_error(np.eye(4)[truth], p, sample_weight=w)
    assert_allclose(u.brier_score(p, truth, w), 4 * squared)
    confusion = u.confusion_matrix(truth, guess, 4, w)
    assert_allclose(confusion, metrics.confusion_matrix(truth, guess, sample_weight=w))
    scores, each = u.class_scores(confusion), {"average": None, "sample_weight": w}
    assert_allclose(scores.iou, metrics.jaccard_score(truth, guess, **each))
    assert_allclose(scores.precision, metrics.precision_score(truth, guess, **each))
    assert_allclose(scores.recall, metrics.recall_score(truth, guess, **each))


@pytest.mark.parametrize("metric", BINARY)
def test_a_table_of_counts_scores_as_its_samples_do(metric, outcomes):
    rows, counts = np.unique(np.column_stack(outcomes), axis=0, return_counts=True)
    rows, counts = np.vstack([rows, [1, 0]]), np.append(counts, 0)
    for scale in (1, 10**9):
        tabled = metric(rows[:, 0], rows[:, 1] == 1, weights=counts * scale)
        assert_allclose(tabled, metric(*outcomes))


def test_closed_forms():
    confidence, correct = [1, 0.75, 0.75, 0.25], [True, True, False, False]
    assert_allclose(u.expected_calibration_error(confidence, correct), 0.75 / 4)
    assert_allclose(u.error_auroc(confidence, correct), 3.5 / 4)
    curve = u.risk_coverage(confidence, correct)
    assert_allclose(curve.threshold, [1, 0.75, 0.25])
    assert_allclose(curve.coverage, [0.25, 0.75, 1])
    assert_allclose(curve.risk, [0, 1 / 3, 1 / 2])
    assert_allclose(curve.area, 1 / 6 + 1 / 8)
    assert_allclose(u.log_loss([1.0], [False]), 23 * np.log(2))


@pytest.mark.parametrize("metric", BINARY)
def test_no_samples_give_nan(metric):
    assert np.isnan(metric([], []))


def test_undefined_scores_are_nan():
    assert np.isnan(u.error_auroc([0.2, 0.9], [True, True]))
    scores = u.class_scores(u.confusion_matrix([0, 1], [0, 0], 3))
    assert_array_equal(scores.iou, [0.5, 0, np.nan])
    assert_array_equal(scores.precision, [0.5, np.nan, np.nan])
    assert_array_equal(scores.recall, [1, 0, np.nan])


def test_byte_labels_do_not_wrap_and_counts_stay_whole():
    confusion = u.confusion_matrix(np.uint8([255]), np.uint8([254]), 256, weights=[7])
    assert confusion[255, 254] == 7
    assert confusion.dtype == np.int64


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: u.error_auroc([np.nan], [True]), "not assessed"),
        (lambda: u.brier_score([1.5], [True]), "between 0 and 1"),
        (lambda: u.log_loss([0.5], [True, False]), "shape"),
        (lambda: u.log_loss([[0.5, 0.5]], [2]), "from 0 to 1"),
        (lambda: u.risk_coverage([0.5], [True], [-1]), "weights"),
        (lambda: u.reliability([0.5], [True], 0), "bins"),
        (lambda: u.confusion_matrix([-1], [0], 2), "truth"),
        (lambda: u.class_scores([[1, 2]]), "square"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
