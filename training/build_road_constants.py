"""Fit the constants of `road` to frames with lidar. See docs/road-results.md."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
from road_frames import fit_constants, load_frames

from terrasigma.road import constants


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    fitted = asdict(fit_constants(load_frames(parser.parse_args().data)))
    text = json.dumps({name: np.round(value, 3).tolist() for name, value in fitted.items()})
    (Path(constants.__file__).parent / "data" / "constants.json").write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
