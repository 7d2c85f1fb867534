"""Time `review` in Chromium, from a verdict's key to the next finding's pixels. Runs on Linux.

The findings are random 3 m squares of a mosaic: what is timed does not depend on their being wrong.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from mosaic import write_mosaic
from playwright.sync_api import sync_playwright

from terrasigma.io.las import open_tile
from terrasigma.io.las_writer import rewrite_tile
from terrasigma.lidar.auditing import folder as audit
from terrasigma.lidar.schemes import load_scheme
from terrasigma.report.finding import Finding

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from queues import points_found

SQUARE_METRES = 3
# Reading a pixel back waits until the frame has really been drawn.
STOPWATCH = """
window.waits = [];
addEventListener("keydown", (event) => (window.pressed = event.timeStamp), true);
addEventListener("viewdrawn", () => {
  const issued = performance.now() - window.pressed;
  const gl = document.querySelector("#viewer canvas").getContext("webgl2");
  gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
  waits.push([issued, performance.now() - window.pressed]);
});
"""


def write_audited(source: Path, copy: Path) -> tuple[audit.AuditedTile, list[tuple]]:
    """Also returns the rows and a position of each square."""
    tile, squares, done = open_tile(source), [], 0
    with rewrite_tile(tile, copy, audit.FIELDS) as writer:
        for points in tile.chunks():
            writer.write(points, points.classification, np.tile([0.1, 6], (len(points), 1)))
            xyz = points.integer_xyz * tile.scales + tile.offsets
            keys = (xyz[:, :2] // SQUARE_METRES) @ [1e7, 1]
            order = keys.argsort(kind="stable")
            groups = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
            squares += [(rows + done, xyz[rows[0]].tolist()) for rows in groups]
            done += len(points)
    hashes = audit.file_sha256(source), audit.file_sha256(copy)
    bounds = [*tile.mins[:2], *tile.maxs[:2]]
    return audit.AuditedTile(copy.name, str(source), *hashes, done, bounds), squares


def write_folder(folder, copy, tile, squares, n_tiles: int, n_findings: int) -> None:
    """Several tiles are links to one copy, each under a hash of its own."""
    folder.mkdir()
    random, scheme, findings = np.random.default_rng(0), load_scheme("asprs"), []
    others = (replace(tile, name=f"{k}.laz", sha256=str(k)) for k in range(1, n_tiles))
    tiles = [tile, *(replace(other, source=str(folder / "moved away")) for other in others)]
    for each in tiles:
        (folder / each.name).hardlink_to(copy)
    for rank, k in enumerate(random.choice(len(squares), n_findings, replace=False), 1):
        (rows, xyz), seems = squares[k], int(random.choice([5, 6, 14]))
        labels = "a random square", 0, "class 0", seems, scheme.class_name(seems)
        scores, outline = (len(rows), 0.8, 1 / rank), (tuple(xyz[:2]),) * 8
        name = tiles[random.integers(n_tiles)].name
        findings.append((Finding(rank, name, *labels, *scores, *xyz, 3, 3, 1, 90, outline), rows))
    settings = audit.Settings(scheme, scheme.classes, None, None, "none", "", "0")
    audit.write_index(folder / audit.INDEX, settings, tiles, findings)


def sit(browser, folder: Path, n_verdicts: int, pace: float) -> str:
    command = [sys.executable, "-m", "terrasigma", "review", folder, "--no-browser"]
    tab = browser.new_page(viewport={"width": 1440, "height": 900})
    tab.add_init_script(STOPWATCH)
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            announced = time.perf_counter() - start
            tab.goto(url)
            for done in range(n_verdicts + 1):
                while tab.evaluate("waits.length") <= done:
                    time.sleep(0.2)
                if not done:
                    first = time.perf_counter() - start
                if done < n_verdicts:
                    time.sleep(pace)
                    tab.keyboard.press("cdc"[done % 3])
                    time.sleep(0.3)
            status = Path(f"/proc/{server.pid}/status").read_text()
        finally:
            server.terminate()
            server.communicate()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 2**20
    issued, drawn = np.transpose(tab.evaluate("waits.slice(1)"))
    waits = " | ".join(f"{ms:.0f} ms" for ms in (np.median(issued), np.median(drawn), drawn.max()))
    tab.close()
    return f"{announced:.1f} s | {first:.1f} s | {waits} | {peak:.2f} GiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real surveys")
    parser.add_argument("--points", type=int, default=7_000_000)
    parser.add_argument("--density", type=int, choices=(5, 50), default=5)
    parser.add_argument("--verdicts", type=int, default=20)
    parser.add_argument(
        "--case",
        nargs=3,
        type=int,
        action="append",
        metavar=("TILES", "FINDINGS", "SECONDS"),
        help="SECONDS is how long the reviewer looks at each finding",
    )
    arguments = parser.parse_args()

    print("| Simulated queue | Fixed order | Learning | Knowing the false kind |")
    for label, kind in (("One kind is false", "ground"), ("Calibrated", None)):
        found = np.mean([points_found(seed, kind) for seed in range(100, 130)], axis=0)
        print(f"| {label} |", *(f"{points:,.0f} |" for points in found))

    print("| Tiles | Findings | Pace | Address | First | Issued | Drawn | Worst | Memory |")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        source, copy = Path(scratch, "source.laz"), Path(scratch, "0.laz")
        write_mosaic(arguments.data, source, arguments.density, arguments.points)
        tile, squares = write_audited(source, copy)
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        cases = arguments.case or [(1, 1000, 1), (1, 100_000, 1), (100, 1000, 4)]
        for number, (n_tiles, n_findings, pace) in enumerate(cases):
            write_folder(
                folder := Path(scratch, str(number)), copy, tile, squares, n_tiles, n_findings
            )
            figures = sit(browser, folder, arguments.verdicts, pace)
            print(f"| {n_tiles} of {tile.points:,} | {n_findings:,} | {pace} s | {figures} |")
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
