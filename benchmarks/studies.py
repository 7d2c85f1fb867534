"""Time `corridor`, `objects` and `accuracy` beside `classify` on the same tiles, in one run."""

import argparse
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import laspy
from speed import TERRASIGMA, run

DUTCH, QUEBEC = "train/nl-ahn4-corridor-12dn1-11.laz", "validation/ca-quebec-corridor.laz"
COMMANDS = ["classify", "corridor", "objects", "accuracy"]
API = """
import sys, time, terrasigma
function, tile, first, second = sys.argv[1:]
for output in (first, second):
    start = time.perf_counter()
    getattr(terrasigma, function)(tile, output=output, units="m")
print(time.perf_counter() - start)
"""


def repeat(tile: Path, folder: Path, count: int) -> None:
    """Side by side, so that each tile has neighbours."""
    las = laspy.read(tile)
    step = las.header.maxs[0] - las.header.mins[0] + 0.01
    folder.mkdir()
    for k in range(count):
        las.write(folder / f"{k:03}.laz")
        las.x = las.x + step


def seconds(command: str, tiles: Path, is_warm: bool) -> tuple[float, float]:
    """With peak GiB. Each run has a new output, so that none resumes."""
    with tempfile.TemporaryDirectory() as folder:
        suffix = ".laz" * (command == "classify" and tiles.is_file())
        first, second = (Path(folder, name + suffix) for name in "ab")
        if is_warm:
            _, peak, printed = run([sys.executable, "-c", API, command, tiles, first, second])
            return float(printed), peak
        return run([*TERRASIGMA, command, tiles, "-o", first, "--units", "m"])[:2]


def compare(tiles: Path, commands: list[str], rounds: int, is_warm: bool = False) -> None:
    runs = [{name: seconds(name, tiles, is_warm) for name in commands} for _ in range(rounds)]
    medians = {name: statistics.median(own[name][0] for own in runs) for name in commands}
    print(f"\n{tiles.stem}, {'a second call in Python' if is_warm else 'the command'}")
    for name, median in medians.items():
        peak = max(own[name][1] for own in runs)
        print(f"  {name:10}{median:7.2f} s{median / medians['classify']:6.2f}x{peak:6.2f} GiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds train/ and validation/")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--copies", type=int, default=30, help="of the Dutch tile, in a folder")
    parser.add_argument("--commands", nargs="+", default=COMMANDS[1:], choices=COMMANDS[1:])
    options = parser.parse_args()
    commands, dutch = ["classify", *options.commands], options.data / DUTCH
    with tempfile.TemporaryDirectory() as folder:
        ours, many = Path(folder, "quebec, our classes.laz"), Path(folder, "many Dutch tiles")
        run([*TERRASIGMA, "classify", options.data / QUEBEC, "-o", ours])
        # In another process, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(repeat, dutch, many, options.copies).result()
        for command in commands:
            seconds(command, dutch, is_warm=False)
        for tile in (dutch, ours):
            compare(tile, commands, options.rounds)
            compare(tile, commands, options.rounds, is_warm=True)
        compare(many, commands, options.rounds)


if __name__ == "__main__":
    main()
