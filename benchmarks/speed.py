"""Time `classify` and `audit` beside peers, as whole processes, in one run. Needs `pdal`.

Peak memory comes from `os.wait4`, so this runs on Linux.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from mosaic import write_mosaic

SMALL_TILE = "train/fr-lidarhd-0689-6736-c.laz"
TERRASIGMA = [sys.executable, "-m", "terrasigma"]
COPY = "import laspy, sys; laspy.read(sys.argv[1]).write(sys.argv[2])"
# Reads the input, then writes the very points that `classify` wrote. Loading those is not timed.
SAME_OUTPUT = """
import laspy, sys, time
laspy.read(sys.argv[1])
start = time.perf_counter()
classified = laspy.read(sys.argv[2])
print(time.perf_counter() - start)
classified.write(sys.argv[3])
"""


def run(
    command: Sequence[object], folder: Path | None = None, allowed: int = 0
) -> tuple[float, float, str]:
    """Seconds, peak GiB and output. `allowed` is an exit code that is no failure."""
    start, words = time.perf_counter(), list(map(str, command))
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, cwd=folder) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, allowed):
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 2**20, output


def compare(tile: Path, scratch: Path, rounds: int) -> None:
    ours, other, python = scratch / "ours.laz", scratch / "other.laz", [sys.executable, "-c"]
    classify = [*TERRASIGMA, "classify", tile, "-o", ours, "--overwrite"]
    audit = [*TERRASIGMA, "audit", tile, "-o", scratch / "audit", "--overwrite"]

    def same_output() -> float:
        seconds, _, loading = run([*python, SAME_OUTPUT, tile, ours, other])
        return seconds - float(loading)

    jobs = {
        "classify": lambda: run(classify)[0],
        "classify --report": lambda: run([*classify, "--report"])[0],
        "audit": lambda: run(audit)[0],
        "pdal translate smrf": lambda: run(["pdal", "translate", tile, other, "smrf"])[0],
        "laspy, same input and output": same_output,
        "laspy copy": lambda: run([*python, COPY, tile, other])[0],
    }
    # Taking turns spreads the machine's moods over all of them.
    times = [{name: job() for name, job in jobs.items()} for _ in range(rounds)]
    medians = {name: statistics.median(t[name] for t in times) for name in jobs}
    print(f"\n{tile.stem}: median seconds of {rounds}, range, and classify's time over each")
    for name, median in medians.items():
        spread = f"{min(t[name] for t in times):.2f} to {max(t[name] for t in times):.2f}"
        print(f"  {name:30}{median:7.2f}  {spread:16}{medians['classify'] / median:6.2f}x")


def mosaic(
    data: Path,
    scratch: Path,
    density: int,
    millions: int,
    tile_metres: int = 0,
    point_format: int = 6,
) -> Path:
    name = f"{millions}M points at {density} a square metre, format {point_format}"
    path = scratch / (f"{name}, in tiles of {tile_metres} m" if tile_metres else f"{name}.laz")
    if path.exists():
        return path
    # In another process, because a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        what = density, millions * 1_000_000, tile_metres, point_format
        pool.submit(write_mosaic, data, path, *what).result()
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds train/ and validation/")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not shutil.which("pdal"):
        raise SystemExit("pdal is not on PATH; install it from conda-forge")
    small = options.data / SMALL_TILE
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        run([*TERRASIGMA, "classify", small, "-o", scratch / "compiled.laz", "--report"])
        run([*TERRASIGMA, "audit", small, "-o", scratch / "audit"])
        compare(small, scratch, options.rounds)
        for density in (5, 50):
            compare(mosaic(options.data, scratch, density, 7), scratch, options.rounds)
        print()
        for density in (5, 50):
            tile = mosaic(options.data, scratch, density, 50)
            output = scratch / f"large-{density}.laz"
            seconds, peak, _ = run([*TERRASIGMA, "classify", tile, "-o", output, "--report"])
            print(f"{tile.stem}, with --report: {seconds:.1f} s, {peak:.2f} GiB at peak")
            seconds, peak, _ = run([*TERRASIGMA, "audit", tile, "-o", scratch / f"audit-{density}"])
            print(f"{tile.stem}, audited: {seconds:.1f} s, {peak:.2f} GiB at peak")


if __name__ == "__main__":
    main()
