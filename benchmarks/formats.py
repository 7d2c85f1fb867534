"""Time writing COPC, and reading other formats, beside PDAL, as whole processes. Needs `pdal`."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from speed import run

COPC = """
import pathlib, sys
from terrasigma.io.copc import write_copc
from terrasigma.io.las import open_tile
write_copc(open_tile(sys.argv[1]), pathlib.Path(sys.argv[2]))
"""
CONVERT = """
import pathlib, sys
from terrasigma.io.foreign import convert
convert(pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[2]), sys.argv[1])
"""
EXPORTS = {
    "points.csv": ["--writers.text.order=X,Y,Z,Intensity", "--writers.text.keep_unspecified=false"],
    "points.ply": [
        "--writers.ply.storage_mode=little endian",
        "--writers.ply.dims=X,Y,Z,Intensity",
    ],
}


def compare(script: str, source: Path, output: Path, rounds: int) -> None:
    commands = {
        "terrasigma": [sys.executable, "-c", script, source, output],
        "pdal translate": ["pdal", "translate", source, output],
    }
    results = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            results[name].append((*run(command)[:2], output.stat().st_size / 1e6))
    for name, rows in results.items():
        seconds, peak, size = map(statistics.median, zip(*rows, strict=True))
        print(f"{source.name}, {name}: {seconds:.1f} s, {peak:.2f} GiB, {size:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tile", type=Path, help="a large LAZ file")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        compare(COPC, options.tile, scratch / "out.copc.laz", options.rounds)
        for export, settings in EXPORTS.items():
            run(["pdal", "translate", options.tile, scratch / export, *settings])
            compare(CONVERT, scratch / export, scratch / "out.las", options.rounds)


if __name__ == "__main__":
    main()
