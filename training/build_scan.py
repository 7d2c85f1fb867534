"""Build the built-in scan model, in two runs of `scan train`.

Only four real rooms may train it, which is too few to spare some for calibration. So the first run
learns from simulated rooms alone, and is calibrated on all four; the second goes on with the four,
each in its own fold, and keeps that calibration.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from terrasigma import scan
from terrasigma.io.depth_frames import DepthFrames, open_frames
from terrasigma.scan.model import BUILTIN

SCANS = Path(__file__).resolve().parents[2] / "shared" / "data" / "scans"
# TUM's depths bend by more than 5 cm beyond this, so there they can neither teach nor judge.
TUM_RANGE = 3.0
CREDITS = {
    "hololens_room": "DeepVideoMVS sample data (ETH Zurich and Microsoft), MIT",
    "tum_fr1_rpy": "TUM RGB-D (Sturm et al.), CC BY 4.0",
    "tum_fr3_cabinet": "TUM RGB-D (Sturm et al.), CC BY 4.0",
    "synthetic_iclnuim_livingroom": "ICL-NUIM (Handa et al.; Choi, Zhou, Koltun), CC BY 3.0",
}


def real_room(folder: Path) -> DepthFrames:
    frames = open_frames(folder)

    def nearby(number: int):
        return (depth := frames.load(number)) * (depth < TUM_RANGE)

    return replace(frames, load=nearby) if folder.name.startswith("tum") else frames


def build(scans: Path, scratch: Path, output: Path, device: str) -> None:
    rooms, first = [real_room(scans / name) for name in CREDITS], scratch / "simulated.tsm"
    if not first.exists():
        print(scan.train([], first, hold_out=rooms, simulated=30, steps=60, device=device))
    options = {"simulated": 20, "steps": 50, "seed": 1, "device": device, "overwrite": True}
    print(scan.train(rooms, output, start_from=first, **options))
    model = scan.load_model(output)
    model.training.update(scans=[*CREDITS], credits=CREDITS)
    model.save(output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="For the first run's model, and checkpoints.")
    parser.add_argument("--scans", type=Path, default=SCANS)
    parser.add_argument("--output", type=Path, default=BUILTIN)
    parser.add_argument("--device", default="auto")
    given = parser.parse_args()
    build(given.scans, given.scratch, given.output, given.device)
