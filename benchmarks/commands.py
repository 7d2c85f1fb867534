"""Time every command and its Python function on three sizes of input, beside reading and writing.

It prints the table in docs/benchmarks.md.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from speed import TERRASIGMA, run

SIZES = ("small", "usual", "tenfold")
# Training is cut short, so that what depends on the input shows. The rest follows --steps.
JOBS = [
    ("town", "classify town.laz -o {out}.laz", "classify('town.laz', out + '.laz')"),
    ("town", "audit town.laz --scheme ahn -o {out}", "audit('town.laz', out, scheme='ahn')"),
    ("town", "apply audit -o {out}", "apply('audit', out)"),
    ("town", "accept audit", "accept('audit')"),
    (
        "town",
        "evaluate classified.laz town.laz --reference-scheme ahn",
        "evaluate('classified.laz', 'town.laz', reference_scheme='ahn')",
    ),
    ("town", "objects town.laz --scheme ahn -o {out}", "objects('town.laz', out, scheme='ahn')"),
    ("town", "accuracy town.laz -o {out}", "accuracy('town.laz', out)"),
    (
        "town",
        "train town.laz --scheme ahn --from builtin --steps 20 -o {out}.tsm",
        "train('town.laz', out + '.tsm', scheme='ahn', start_from='builtin', steps=20)",
    ),
    ("line", "corridor line.laz --units m -o {out}", "corridor('line.laz', out, units='m')"),
    ("town", "roofs classify town.laz -o {out}", "roofs.classify('town.laz', out)"),
    ("town", "roofs search town.laz --like 1 -o {out}", "roofs.search('town.laz', ['1'], out)"),
    ("town", "roofs complete town.laz -o {out}.laz", "roofs.complete('town.laz', out + '.laz')"),
    (
        "town",
        "roofs train town.laz --labels types.csv --steps 20 -o {out}.tsm",
        "roofs.train('town.laz', out + '.tsm', labels='types.csv', steps=20)",
    ),
    (
        "cube",
        "spectral train cube.img --labels labels.img --steps 20 -o {out}.tsm",
        "spectral.train('cube.img', 'labels.img', out + '.tsm', steps=20)",
    ),
    (
        "cube",
        "spectral predict cube.img --model cube.tsm -o {out}.tif",
        "spectral.predict('cube.img', 'cube.tsm', out + '.tif')",
    ),
    (
        "cube",
        "spectral evaluate classes.tif labels.img",
        "spectral.evaluate('classes.tif', 'labels.img')",
    ),
    ("photos", "road photos -o {out}", "road.measure('photos', out)"),
    ("photos", "road evaluate street photos", "road.evaluate('street', 'photos')"),
    ("room", "scan fuse room -o {out}.tsdf", "scan.fuse('room', out + '.tsdf')"),
    ("room", "scan complete room -o {out}", "scan.complete('room', out)"),
    ("room", "scan evaluate room", "scan.evaluate('room')"),
    (
        "room",
        "scan train room --from builtin --simulated 1 --members 2 --steps 2 -o {out}.tsm",
        "scan.train(['room'], out + '.tsm', start_from='builtin', simulated=1, members=2, steps=2)",
    ),
]
_RESAVE = """
import glob, PIL.Image
for name in glob.glob({!r}):
    PIL.Image.open(name).save(out + '.png', compress_level=1)
"""
_COPY_TILE = """
import laspy
with laspy.open({!r}) as tile, laspy.open(out + '.laz', 'w', header=tile.header) as copy:
    for points in tile.chunk_iterator(1_000_000):
        copy.write_points(points)
"""
COPIES = {
    "town": _COPY_TILE.format("town.laz"),
    "line": _COPY_TILE.format("line.laz"),
    "cube": "import rasterio.shutil; rasterio.shutil.copy('cube.img', out + '.tif')",
    "photos": _RESAVE.format("photos/*/image.jpg"),
    "room": _RESAVE.format("room/depth/*"),
}
# The first call, on the small input, loads the libraries and the kernels.
CALLS = """
import os, sys, time, terrasigma, terrasigma.road, terrasigma.roofs, terrasigma.scan
import terrasigma.spectral
call, scratch, *folders = sys.argv[1:]
for k, folder in enumerate(folders):
    os.chdir(folder)
    if os.path.exists("audit/sample.sqlite"):
        os.remove("audit/sample.sqlite")
    out, start = f"{scratch}{k}", time.perf_counter()
    eval("terrasigma." + call)
    print(time.perf_counter() - start)
"""
INCONCLUSIVE = 4
PYTHON = [sys.executable, "-c"]


def timed(folder: Path, *command: object) -> tuple[float, float, str]:
    """In `folder`, with an output that is new, so that nothing resumes."""
    (folder / "audit" / "sample.sqlite").unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        words = [str(word).replace("{out}", f"{scratch}/out") for word in command]
        return run(words, folder, allowed=INCONCLUSIVE)


def cells(root: Path, floors: dict[str, float], command: str, call: str) -> Iterator[str]:
    # On the largest input, starting up no longer shows, so the command stands for its function.
    sizes = [size for size in floors if size != "tenfold"]
    folders = [root / size for size in ("small", *sizes)]
    printed = timed(root / "small", *PYTHON, CALLS, call, "{out}", *folders)[2]
    calls = dict(zip(sizes, map(float, printed.split()[1:]), strict=True))
    for size, floor in floors.items():
        seconds, peak, _ = timed(root / size, *TERRASIGMA, *command.split())
        last = f"{calls[size]:.2f}" if size in calls else f"{peak:.1f}"
        yield f"{seconds:.1f} ({seconds / floor:.1f}) | {last}"


def compare(root: Path, sizes: list[str], only: tuple[str, ...]) -> None:
    print("For each size: the command's seconds, and over a copy's; then Python's, or peak GiB.")
    floors: dict[str, dict[str, float]] = {}
    for kind, command, call in JOBS:
        name = call.partition("(")[0].replace(".", " ").removesuffix(" measure")
        if not name.startswith(only):
            continue
        if kind not in floors:
            copy = "out = r'{out}'\n" + COPIES[kind]
            floors[kind] = {size: timed(root / size, *PYTHON, copy)[0] for size in sizes}
            print(f"| A copy of the {kind} |", *(f"{s:.1f} | |" for s in floors[kind].values()))
        row = " | ".join(cells(root, floors[kind], command, call))
        print(f"| `{name}` | {row} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds lidar/, road/ and the rest")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=[*SIZES])
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of commands' names")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the inputs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = (options.keep or Path(folder)).absolute()
        for size in {"small", *options.sizes}:
            if not (root / size).exists():
                # In another process, because a child's peak memory starts from its parent's.
                script = Path(__file__).with_name("inputs.py")
                subprocess.run(
                    [sys.executable, script, options.data, root / size, size], check=True
                )
        compare(root, options.sizes, tuple(options.only))


if __name__ == "__main__":
    main()
