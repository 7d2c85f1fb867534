"""The part of `evaluate`'s summary that is about class sets."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from terrasigma.cli.console import table

if TYPE_CHECKING:
    from terrasigma.lidar.evaluate import Evaluation


def describe_sets(result: Evaluation) -> Iterator[str]:
    if not (sets := result.sets):
        return
    yield ""
    if sets.promised:
        percent = f"{100 * sets.promised:g}%"
        yield f"The sets promise {percent} coverage, but only on data like the calibration data."
    rows = [
        [s.name, f"{s.points:,}", f"{s.coverage:.1%}", f"{s.mean_size:.2f}"]
        for s in (*sets.classes, sets.overall)
    ]
    yield from table([["Class", "Points", "Coverage", "Mean set size"], *rows])
