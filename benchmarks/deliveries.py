"""Time folders of tiles against one file, small deliveries against large, and a Dask cluster.

Peak memory comes from `os.wait4`, so this runs on Linux. The cluster is on loopback.
"""

import argparse
import json
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import psutil
from speed import SMALL_TILE, TERRASIGMA, mosaic, run

# Tiny tiles, planned as if they were large: a task to hash each and one to cut its rim, and three
# to a parcel. What the client and the scheduler spend on a tile does not depend on its points.
TINY_TILES = """
import sys, time, numpy as np, terrasigma
from pathlib import Path
from terrasigma.io.new_cloud import write_cloud
from terrasigma.lidar.deliveries import parcels, sweeps, tile_set
folder, side, address = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
(folder / "in").mkdir(parents=True)
for x, y in np.ndindex(side, side):
    xyz = np.array([[1, 1, 0], [999, 999, 0]]) + [500_000 + 1000 * x, 5_000_000 + 1000 * y, 0]
    options = dict(classification=0, return_number=1, number_of_returns=1, crs=32631)
    write_cloud(folder / "in" / f"{x}_{y}.laz", xyz, **options)
parcels.PARCEL_POINTS, sweeps.TASK_POINTS, tile_set.TASK_POINTS = 6, 2, 2
classify = terrasigma.classify
import distributed
start = time.process_time()
classify(folder / "in", folder / "out", scheduler=address, report=True)
print(time.process_time() - start)
"""
# The same delivery in parcels so small that, as in a very large one, most have halos all round.
SMALL_PARCELS = """
import sys, terrasigma.cli
from terrasigma.lidar.deliveries import parcels
parcels.PARCEL_POINTS = int(sys.argv.pop(1))
terrasigma.cli.main()
"""
Make = Callable[..., Path]


def timed(
    command: str, source: Path, *options: object, start=TERRASIGMA
) -> tuple[float, float, int]:
    """Seconds, peak GiB and points, from nothing."""
    with tempfile.TemporaryDirectory(dir=source.parent) as folder:
        output = Path(folder) / ("out.laz" if command == "classify" and source.is_file() else "out")
        seconds, peak, text = run([*start, command, source, "-o", output, "--json", *options])
    return seconds, peak, json.loads(text)["points"]


def medians(jobs: list[Callable[[], tuple]], rounds: int) -> list[list[float]]:
    """Taking turns spreads the machine's moods over all of them."""
    results = [[job() for job in jobs] for _ in range(rounds)]
    return [[*map(statistics.median, zip(*own, strict=True))] for own in zip(*results, strict=True)]


def folders(make: Make, rounds: int) -> None:
    print("\nSeconds for one file, and a folder's time over that")
    for command, density, point_format in [
        *(("classify", density, kind) for density in (5, 50) for kind in (6, 1)),
        *(("audit", density, 6) for density in (5, 50)),
    ]:
        sources = [make(density, 7, side, point_format) for side in (0, 250, 50)]
        [whole, *_], *tiled = medians([partial(timed, command, s) for s in sources], rounds)
        ratios = "; ".join(
            f"{s} m {t[0] / whole:.2f}x" for s, t in zip((250, 50), tiled, strict=True)
        )
        print(
            f"  {command}, {density} a square metre, format {point_format}: {whole:.2f}; {ratios}"
        )


def growth(make: Make, rounds: int) -> None:
    print("\nNanoseconds a point and peak GiB, at 10M and 100M points")
    for density, side in ((5, 500), (50, 250)):
        sources = [make(density, millions, side) for millions in (10, 100)]
        for command in ("classify", "audit"):
            found = medians([partial(timed, command, source) for source in sources], rounds)
            (small, low), (large, high) = ((1e9 * s / n, peak) for s, peak, n in found)
            print(
                f"  {command}, {density} a square metre: {small:.0f} and {large:.0f} "
                f"({large / small:.2f}x); {low:.2f} and {high:.2f} GiB"
            )
        start = [sys.executable, "-c", SMALL_PARCELS, 12_000_000]
        seconds, _, points = timed("classify", sources[1], start=start)
        print(f"  classify, 100M in nine parcels: {1e9 * seconds / points:.0f}")
        for memory in ("600MiB", "800MiB"):
            seconds, peak, points = timed("classify", sources[0], "--memory", memory)
            print(
                f"  classify, 10M, --memory {memory}: {1e9 * seconds / points:.0f}; {peak:.2f} GiB"
            )


@contextmanager
def cluster(n_workers: int, scratch: Path) -> Iterator[tuple[str, psutil.Process]]:
    """Each worker has one thread, and a core of its own."""
    import distributed

    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    with ExitStack() as stack:

        def start(*arguments: str) -> psutil.Process:
            quiet = "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
            command = [sys.executable, "-m", "dask", *arguments, *quiet]
            process = stack.enter_context(psutil.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--host", address)
        options = "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--local-directory"
        for core in psutil.Process().cpu_affinity()[:n_workers]:
            start("worker", address, *options, str(scratch), "--memory-limit", "4GB").cpu_affinity(
                [core]
            )
        with distributed.Client(address) as client:
            client.wait_for_workers(n_workers)
        yield address, scheduler


def workers(make: Make, rounds: int) -> None:
    print("\nSeconds for 40M points on one worker and on two, after a first run")
    for density, side in ((5, 500), (50, 250)):
        source, warm = make(density, 40, side), make(density, 1, 50)

        def on(n_workers: int, source: Path = source, warm: Path = warm) -> tuple:
            with cluster(n_workers, source.parent) as (address, _):
                timed("classify", warm, "--scheduler", address)
                return timed("classify", source, "--scheduler", address)

        (one, _, points), (two, *_) = medians([partial(on, 1), partial(on, 2)], rounds)
        # A cluster cuts even one worker's points in two. Without one there is no cut to pay for.
        uncut, *_ = timed("classify", source, start=["taskset", "1", *TERRASIGMA])
        each = f"{2e9 * two / points:.0f} ns a point for a core; uncut on one core {uncut:.1f}"
        print(f"  {density} a square metre: {one:.1f} and {two:.1f} ({one / two:.2f}x); {each}")


def scheduling(make: Make, rounds: int) -> None:
    print("\nMilliseconds of CPU for each tile, in the client and in the scheduler")
    scratch = make(5, 1, 50).parent
    for side in (20, 70):
        with cluster(2, scratch) as (address, scheduler), tempfile.TemporaryDirectory() as folder:
            before = sum(scheduler.cpu_times()[:2])
            client = float(run([sys.executable, "-c", TINY_TILES, folder, side, address])[2])
            spent = client, sum(scheduler.cpu_times()[:2]) - before
        print(f"  {side**2:,} tiles:", " and ".join(f"{1e3 * s / side**2:.2f}" for s in spent))


def main() -> None:
    parts = {part.__name__: part for part in (folders, growth, workers, scheduling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds train/ and validation/")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=parts, nargs="+", default=[*parts])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the mosaics")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        make = partial(mosaic, options.data, options.keep or Path(folder))
        # So that every kernel is compiled.
        small = Path(shutil.copy(options.data / SMALL_TILE, folder))
        for command in ("classify", "audit"):
            timed(command, small)
            timed(command, make(5, 1, 50))
        for name in options.only:
            parts[name](make, options.rounds)


if __name__ == "__main__":
    main()
