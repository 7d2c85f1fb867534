"""From an ensemble's samples to uncertainty, its calibration and its scores. Arrays in and out."""

from terrasigma.uncertainty.calibration import Calibration
from terrasigma.uncertainty.classes import ClassUncertainty, decompose, decompose_logits
from terrasigma.uncertainty.conformal import Conformal, fit_conformal
from terrasigma.uncertainty.confusion import ClassScores, class_scores, confusion_matrix
from terrasigma.uncertainty.fitting import (
    CalibrationWarning,
    NoGainWarning,
    fit_calibration,
    fit_variance_scale,
)
from terrasigma.uncertainty.ranking import RiskCoverage, error_auroc, risk_coverage
from terrasigma.uncertainty.regression import (
    RegressionUncertainty,
    decompose_regression,
    interval_score,
)
from terrasigma.uncertainty.scores import (
    Reliability,
    brier_score,
    expected_calibration_error,
    log_loss,
    reliability,
)

__all__ = [
    "Calibration",
    "CalibrationWarning",
    "ClassScores",
    "ClassUncertainty",
    "Conformal",
    "NoGainWarning",
    "RegressionUncertainty",
    "Reliability",
    "RiskCoverage",
    "brier_score",
    "class_scores",
    "confusion_matrix",
    "decompose",
    "decompose_logits",
    "decompose_regression",
    "error_auroc",
    "expected_calibration_error",
    "fit_calibration",
    "fit_conformal",
    "fit_variance_scale",
    "interval_score",
    "log_loss",
    "reliability",
    "risk_coverage",
]
