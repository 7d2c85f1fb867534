"""`demo`: the whole job on a simulated survey."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.io.new_cloud import write_cloud
from terrasigma.io.outputs import check_output, whole_file
from terrasigma.lidar.accept import accept
from terrasigma.lidar.acceptance.sample_file import judge, waiting_points
from terrasigma.lidar.audit import AuditResult, audit
from terrasigma.lidar.auditing.folder import INDEX, open_audit
from terrasigma.lidar.classify import ClassifyResult, classify
from terrasigma.lidar.evaluate import Evaluation, evaluate
from terrasigma.progress import Progress, silent
from terrasigma.report.acceptance_facts import Acceptance
from terrasigma.simulate import Survey, labels, simulate_survey
from terrasigma.simulate.mistakes import mislabel_objects, spoil

# Far from the seeds that the built-in model was trained on.
_SEED = 1_000_000
_CRS, _CORNER = "EPSG:32631", (500_000.0, 5_000_000.0, 0.0)
_SPOILT_SHARE = 0.03
_MOST_ROUNDS = 5


@dataclass(frozen=True)
class DemoResult:
    truth: Path
    classified: ClassifyResult
    evaluation: Evaluation
    delivery: Path
    """The true classes, with mistakes planted in them."""
    planted: int
    """Points whose class is wrong in `delivery`."""
    planted_in_findings: int
    audited: AuditResult
    acceptance: Acceptance
    """With the simulator's truth in the reviewer's place."""
    notes: tuple[str, ...] = ("the scene is simulated, so its figures say little of real surveys",)


def demo(
    folder: str | Path = "terrasigma-demo", *, overwrite: bool = False, progress: Progress = silent
) -> DemoResult:
    """Simulate a survey and classify it. Then plant mistakes in its true classes, audit that
    delivery, and test it for acceptance."""
    names = (
        *("simulated.laz", "simulated-truth.laz", "classified.laz", "delivery.laz"),
        *("acceptance.html", f"audit/{INDEX}", "classified.html"),
    )
    raw, truth, output, delivery, page, index, _ = paths = [Path(folder) / name for name in names]
    for path in paths:
        check_output(path, overwrite=overwrite)
    progress("Simulating", 0, 1)
    survey = simulate_survey(_SEED, size=150, landscape="demo", density=8)
    delivered = _with_mistakes(survey)
    for path, classes in ((raw, 0), (truth, survey.classification), (delivery, delivered)):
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
    evaluation = evaluate(output, truth, progress=progress)

    audited = audit(delivery, index.parent, overwrite=overwrite, progress=progress)
    opened, wrong = open_audit(index.parent), delivered != survey.classification
    found = sum(int(wrong[rows].sum()) for rows in opened.rows(opened.findings()))
    acceptance = _accept_by_truth(index, delivery.name, survey.classification, page)
    return DemoResult(
        truth, classified, evaluation, delivery, int(wrong.sum()), found, audited, acceptance
    )


def _with_mistakes(survey: Survey) -> NDArray[np.uint8]:
    rng, truth = np.random.default_rng(_SEED), survey.classification
    codes = spoil(survey.xyz, truth, rng, _SPOILT_SHARE, speckle=0.1)
    house = mislabel_objects(survey.xyz, truth, rng, [labels.BUILDING], labels.VEGETATION, 0)
    codes[(house != truth) | (truth == labels.WIRE)] = labels.VEGETATION
    return codes


def _accept_by_truth(index: Path, tile: str, truth: NDArray[np.uint8], page: Path) -> Acceptance:
    """On a copy of the audit, which leaves the real one for the user to judge."""
    with tempfile.TemporaryDirectory() as scratch:
        (copy := Path(scratch) / index.parent.name).mkdir()
        for path in (index, index.with_name(tile)):
            shutil.copy(path, copy)
        opened, result = open_audit(copy), accept(copy, seed=_SEED)
        for _ in range(_MOST_ROUNDS):
            if not result.waiting:
                break
            for point in waiting_points(opened):
                name = opened.settings.scheme.class_name(truth[point.row])
                judge(opened, point, name, "the simulator's truth")
            result = accept(copy)
        assert result.report
        with whole_file(page) as partial:
            shutil.copyfile(result.report, partial)
    return replace(result, report=page)
