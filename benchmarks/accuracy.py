"""Score a model on surveys and simulated scenes that it was not trained on.

The test tiles are for reporting. To choose between models, pass --skip-test.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import laspy
import numpy as np

import terrasigma
from terrasigma.simulate import LANDSCAPES, simulate_survey
from terrasigma.uncertainty import class_scores, confusion_matrix

FIGURES = ["ground", "vegetation", "building", "miou", "ece", "auroc"]
CORRIDOR = "nl-ahn4-corridor-07cz2-14.laz"
# Files, and the classes that they label well.
VALIDATION = {
    "us-co-lake.laz": ["water"],
    "ca-quebec-topography.laz": ["water"],
    "br-atlantic-forest.laz": ["ground"],
    "de-semantickitti-000700.laz": ["ground", "vegetation", "building"],
}
FIRST_SEED, SCENES_EACH = 3_000_000, 6


def show(name: str, values) -> None:
    print(f"{name:40}", *(f"{v:>11}" if isinstance(v, str) else f"{v:11.3f}" for v in values))


def by_class(tile: Path, scheme: str, names: list[str], model, output: Path) -> None:
    terrasigma.classify(tile, output, model=model, overwrite=True)
    for c in terrasigma.evaluate(output, tile, reference_scheme=scheme).classes:
        if c.name in names:
            show(f"{tile.stem} {c.name}", [c.iou, c.precision, c.recall])
    las = laspy.read(output)
    means = (f"{name} {np.nanmean(las[name]):.4f}" for name in ("confidence", "epistemic"))
    print("    mean", *means)


def simulated(model) -> None:
    index, table = np.zeros(256, int), 0
    for k, point_class in enumerate(model.classes):
        index[list(point_class.codes)] = k
    for k, landscape in enumerate([name for name in LANDSCAPES if name != "demo"] * SCENES_EACH):
        s = simulate_survey(FIRST_SEED + k, landscape=landscape)
        found = terrasigma.classify_points(s.xyz, s.return_number, s.number_of_returns, model=model)
        pairs = index[s.classification], index[found.classification]
        table += confusion_matrix(*pairs, len(model.classes))
    scores = class_scores(table)
    for k, name in enumerate(model.class_names):
        show(f"simulated {name}", [scores.iou[k], scores.precision[k], scores.recall[k]])


def test_tiles(data: Path, model, output: Path) -> None:
    scorer, rows = data.parents[1] / "tools" / "score_lidar.py", []
    by_class(data / "test" / CORRIDOR, "ahn", ["ground", "water", "wire", "tower"], model, output)
    show("", FIGURES)
    for tile in sorted(set((data / "test").glob("*.laz")) - {data / "test" / CORRIDOR}):
        terrasigma.classify(tile, output, model=model, overwrite=True)
        scores = json.loads(subprocess.check_output([sys.executable, scorer, output, tile]))
        rows.append([scores.get(name, np.nan) for name in FIGURES])
        show(tile.stem, rows[-1])
    show("mean", np.nanmean(rows, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds test/ and validation/")
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--skip-test", action="store_true")
    options = parser.parse_args()
    model = terrasigma.load_model(options.model)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "out.laz"
        show("", ["iou", "precision", "recall"])
        simulated(model)
        for name, classes in VALIDATION.items():
            by_class(options.data / "validation" / name, "asprs", classes, model, output)
        if not options.skip_test:
            test_tiles(options.data, model, output)


if __name__ == "__main__":
    main()
