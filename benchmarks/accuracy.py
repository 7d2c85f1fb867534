"""Score a model on the test surveys, with the scoring tool that comes with them.

These tiles are for reporting. Choose between models on validation/ instead.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import terrasigma

FIGURES = ["ground", "vegetation", "building", "miou", "ece", "auroc"]
CORRIDOR = "nl-ahn4-corridor-07cz2-14.laz"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds test/")
    parser.add_argument("--model", default="builtin")
    options = parser.parse_args()
    scorer = options.data.parents[1] / "tools" / "score_lidar.py"
    tiles = sorted(set((options.data / "test").glob("*.laz")) - {options.data / "test" / CORRIDOR})
    print(f"{'':24}", *(f"{name:>11}" for name in FIGURES))
    with tempfile.TemporaryDirectory() as folder:
        output, rows = Path(folder) / "out.laz", {}
        for tile in tiles:
            terrasigma.classify(tile, output, model=options.model, overwrite=True)
            scores = json.loads(subprocess.check_output([sys.executable, scorer, output, tile]))
            rows[tile.stem] = [scores.get(name, np.nan) for name in FIGURES]
        rows["mean"] = np.nanmean(list(rows.values()), axis=0)
        for name, row in rows.items():
            print(f"{name:24}", *(f"{value:11.3f}" for value in row))

        corridor = options.data / "test" / CORRIDOR
        terrasigma.classify(corridor, output, model=options.model, overwrite=True)
        print(f"\n{corridor.stem}: IoU, precision and recall")
        for c in terrasigma.evaluate(output, corridor, reference_scheme="ahn").classes:
            print(f"{c.name:24}", *(f"{value:11.3f}" for value in (c.iou, c.precision, c.recall)))


if __name__ == "__main__":
    main()
