"""`demo`: the whole job on a simulated survey."""

from dataclasses import dataclass
from pathlib import Path

from terrasigma.io.las_writer import write_cloud
from terrasigma.io.outputs import check_output
from terrasigma.lidar.classify import ClassifyResult, classify
from terrasigma.lidar.evaluate import Evaluation, evaluate
from terrasigma.progress import Progress, silent
from terrasigma.simulate import simulate_survey

# Far from the seeds that the built-in model was trained on.
_SEED = 1_000_000
_CRS, _CORNER = "EPSG:32631", (500_000.0, 5_000_000.0, 0.0)


@dataclass(frozen=True)
class DemoResult:
    truth: Path
    classified: ClassifyResult
    evaluation: Evaluation
    notes: tuple[str, ...] = ("the scene is simulated, so its figures say little of real surveys",)


def demo(
    folder: str | Path = "terrasigma-demo", *, overwrite: bool = False, progress: Progress = silent
) -> DemoResult:
    """Simulate a survey, classify it with a report, and score the result against its truth."""
    names = ("simulated.laz", "simulated-truth.laz", "classified.laz", "classified.html")
    raw, truth, output, _ = paths = [Path(folder) / name for name in names]
    for path in paths:
        check_output(path, overwrite=overwrite)
    progress("Simulating", 0, 1)
    survey = simulate_survey(_SEED, size=150, landscape="demo", density=8)
    for path, classes in ((raw, 0), (truth, survey.classification)):
        write_cloud(
            path,
            survey.xyz + _CORNER,
            classification=classes,
            return_number=survey.return_number,
            number_of_returns=survey.number_of_returns,
            crs=_CRS,
        )
    progress("Simulating", 1, 1)
    classified = classify(raw, output, report=True, overwrite=overwrite, progress=progress)
    return DemoResult(truth, classified, evaluate(output, truth, progress=progress))
