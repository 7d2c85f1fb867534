"""The table that `evaluate --model` prints: a column for each model."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from terrasigma.cli.console import figure, table

if TYPE_CHECKING:
    from terrasigma.lidar.compare import Comparison, ModelScore

_SOURCES_SHOWN = 6


def describe_comparison(result: Comparison) -> Iterator[str]:
    sets = list(dict.fromkeys(score.sources for score in result.models))
    classes = list(dict.fromkeys(name for score in result.models for name in score.iou))
    columns = [_column(score, sets.index(score.sources) + 1, classes) for score in result.models]
    yield from table([[row, *(column[row] for column in columns)] for row in columns[0]])
    yield ""
    for number, sources in enumerate(sets, 1):
        more = f"; and {len(sources) - _SOURCES_SHOWN} more" * (len(sources) > _SOURCES_SHOWN)
        yield f"Set {number}: {'; '.join(sources[:_SOURCES_SHOWN]) or 'not recorded'}{more}"
    if len(result.references) > 1:
        yield f"Accuracy and uncertainty are means over {len(result.references)} references."


def _column(score: ModelScore, training_set: int, classes: list[str]) -> dict[str, str]:
    points, seconds = score.training_points, score.training_seconds
    return {
        "Model": score.model,
        "Learner": score.learner,
        "Trained on": f"set {training_set}",
        "Training points": "-" if points is None else f"{points:,}",
        "Accuracy": f"{score.accuracy:.1%}",
        "Mean IoU": figure(score.miou),
        **{f"  IoU {name}": figure(score.iou.get(name, math.nan)) for name in classes},
        "ECE": figure(score.ece),
        "Log loss": figure(score.log_loss),
        "Error AUROC": figure(score.auroc),
        "Mean aleatoric": figure(score.aleatoric),
        "Mean epistemic": figure(score.epistemic),
        "Points a second": f"{score.points_per_second:,.0f}",
        "File size, MB": f"{score.file_bytes / 1e6:.2f}",
        "Training time, s": "-" if math.isnan(seconds) else f"{seconds:,.0f}",
    }
