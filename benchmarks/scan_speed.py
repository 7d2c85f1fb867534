"""Fusion beside Open3D's."""

import argparse
import json
import subprocess
import time
from pathlib import Path

import psutil

from terrasigma.scan.sources import Reading, open_scan

HERE = Path(__file__).resolve().parent
SCANS = HERE.parents[1] / "shared" / "data" / "scans"
KITCHEN = SCANS / "7scenes_redkitchen"
FUSIONS = [
    (KITCHEN.name, 0.04),
    (KITCHEN.name, 0.02),
    ("hololens_room", 0.04),
    ("sun3d_office", 0.04),
]


def fusion(peer: str) -> None:
    """From the files on, and on one core. Each time is the best of three, in CPU seconds."""
    own = psutil.Process()
    own.cpu_affinity((cores := own.cpu_affinity())[:1])
    for name, voxel in FUSIONS:
        reading, times = Reading(voxel=voxel), []
        for _ in range(3):
            start = time.process_time()
            open_scan(SCANS / name, reading)
            times.append(time.process_time() - start)
        words = [peer, HERE / "scan_open3d.py", SCANS / name, voxel, reading.max_depth]
        told = json.loads(subprocess.check_output(list(map(str, words))).splitlines()[-1])
        others = (
            f"{kind} {own:.2f} s ({own / min(times):.2f}×)" for kind, own in told["seconds"].items()
        )
        print(
            f"{name} at {voxel} m: {min(times):.2f} s; Open3D {told['version']}", *others, sep="  "
        )
    own.cpu_affinity(cores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter that has Open3D")
    fusion(parser.parse_args().python)


if __name__ == "__main__":
    main()
