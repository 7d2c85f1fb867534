"""Time the roofs commands beside `classify` on the Delft tiles, in one run."""

import argparse
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from speed import TERRASIGMA, run
from studies import repeat

API = """
import sys, time, terrasigma, terrasigma.roofs
function, tiles, *outputs = sys.argv[1:]
for output in outputs:
    start = time.perf_counter()
    eval(function)(tiles, output)
print(time.perf_counter() - start)
"""
COMMANDS = {
    "classify": ["classify"],
    "roofs classify": ["roofs", "classify"],
    "roofs classify, raw": ["roofs", "classify", "--classes", "model"],
    "roofs search": ["roofs", "search", "--like", "1"],
    "roofs complete": ["roofs", "complete"],
}
FUNCTIONS = ["terrasigma.classify", "terrasigma.roofs.classify"]


def seconds(name, tiles):
    """With peak GiB. Each run has a new output, so that none resumes."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "a"), Path(folder, "b")
        if name in COMMANDS:
            return run([*TERRASIGMA, *COMMANDS[name], tiles, "-o", outputs[0]])[:2]
        _, peak, printed = run([sys.executable, "-c", API, name, tiles, *outputs])
        return float(printed), peak


def compare(title, names, tiles, rounds):
    runs = [[seconds(name, tiles) for name in names] for _ in range(rounds)]
    medians = [statistics.median(own[k][0] for own in runs) for k in range(len(names))]
    print(f"\n{title}")
    for name, median, (_, peak) in zip(names, medians, runs[-1], strict=True):
        print(f"  {name:28}{median:7.2f} s{median / medians[0]:6.2f}x{peak:6.2f} GiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds train/")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--copies", type=int, default=20, help="of one tile, in a folder")
    options = parser.parse_args()
    delft = options.data / "train" / "nl-ahn3-delft-*.laz"
    compare("Delft, the commands", [*COMMANDS], delft, options.rounds)
    compare("Delft, a second call in Python", FUNCTIONS, delft, options.rounds)
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as apart:
        copies = Path(folder, "copies")
        apart.submit(
            repeat, delft.with_name("nl-ahn3-delft-1.laz"), copies, options.copies
        ).result()
        compare(f"{options.copies} copies of one tile", [*COMMANDS], copies, 1)


if __name__ == "__main__":
    main()
