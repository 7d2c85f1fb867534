"""Fusion beside Open3D's; and `scan complete` on the kitchen, and on ten of it side by side."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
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


def tenfold(folder: Path) -> Path:
    """In two rows of five, each where the last one ends, so that they make one surface."""
    scan = open_scan(KITCHEN, Reading())
    extent = np.ptp(np.quantile(scan.volume.crossings()[0], [0.01, 0.99], axis=0), axis=0)
    steps = (scan.volume.grid.voxel * extent[:, None] * scan.axes)[:2]
    images, poses = sorted((KITCHEN / "depth").iterdir()), np.tile(scan.frames.poses, (10, 1, 1, 1))
    (folder / "depth").mkdir(parents=True)
    for copy in range(10):
        poses[copy, :, :3, 3] += divmod(copy, 5) @ steps
        for image in images:
            shutil.copyfile(image, folder / "depth" / f"{copy}{image.name}")
    shutil.copyfile(KITCHEN / "camera.json", folder / "camera.json")
    np.savetxt(folder / "poses.txt", poses.reshape(-1, 16))
    return folder


def completion(label: str, source: Path, output: Path, *options: str) -> None:
    """The whole process."""
    words = [sys.executable, "-m", "terrasigma", "scan", "complete", source, "-o", output]
    start, peak, busy = time.perf_counter(), 0, 0.0
    run = psutil.Popen([*words, *options, "--json", "--overwrite"], stdout=subprocess.PIPE)
    while run.poll() is None:
        with suppress(psutil.Error):
            peak, busy = max(peak, run.memory_info().rss), sum(run.cpu_times()[:2])
        time.sleep(0.02)
    result = json.load(run.stdout)
    print(
        f"{label}: {result['measured_area']:.0f} m² measured, {time.perf_counter() - start:.1f} s, "
        f"{busy:.1f} CPU s, {peak / 2**30:.2f} GiB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--open3d", metavar="PYTHON", help="An interpreter that has Open3D.")
    parser.add_argument("--only-fusion", action="store_true")
    options = parser.parse_args()
    if options.open3d:
        fusion(options.open3d)
    if not options.only_fusion:
        with tempfile.TemporaryDirectory() as name:
            output = Path(name, "out")
            completion("Kitchen, every 20th frame", KITCHEN, output, "--every", "20")
            completion("Kitchen", KITCHEN, output)
            completion("Ten kitchens", tenfold(Path(name, "ten")), output)


if __name__ == "__main__":
    main()
