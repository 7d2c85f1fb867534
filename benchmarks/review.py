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
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
from mosaic import write_mosaic
from playwright.sync_api import sync_playwright

from terrasigma.io.las import open_tile
from terrasigma.io.las_header import HEADER
from terrasigma.io.las_writer import rewrite_tile
from terrasigma.io.units import resolve_units
from terrasigma.lidar.acceptance.sample_file import Round, SamplePoint, add_round
from terrasigma.lidar.auditing import folder as audit
from terrasigma.lidar.auditing.guide import GuideMaker
from terrasigma.lidar.auditing.scores import write_scores
from terrasigma.lidar.schemes import load_scheme
from terrasigma.lidar.sources import CHUNK_POINTS
from terrasigma.lidar.staging import parts
from terrasigma.report.finding import Finding

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from queues import points_found
from reviews import Client

SQUARE_METRES, SMALL_METRES, SAMPLE_POINTS = 3, 50, 1000
HEADING, SWATH_METRES = 40, 1000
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


def file_order(order: str, xy: np.ndarray, density: int) -> np.ndarray:
    """The mosaic itself is written square by square, which is kinder than any flight."""
    random = np.random.default_rng(0)
    if order != "lines":
        return random.permutation(len(xy)) if order == "random" else np.arange(len(xy))
    sin, cos = np.sin(np.radians(HEADING)), np.cos(np.radians(HEADING))
    along, across = xy @ [sin, cos], xy @ [cos, -sin]
    # Swaths overlap by half, so each place is seen from two lines.
    line = (across // (SWATH_METRES / 2)).astype(np.int64) + random.integers(2, size=len(xy))
    sweep = (along * (density / 2) ** 0.5).astype(np.int64) * (line % 2 * 2 - 1)
    step = (across * 100).astype(np.int64) * (sweep % 2 * 2 - 1)
    return np.argsort((line << 48) + (sweep << 24) + step, kind="stable")


def write_audited(source: Path, copy: Path, order: str, density: int) -> tuple:
    """Returns the tile, its guide, and the rows and a position of each square."""
    tile, random = open_tile(source), np.random.default_rng(0)
    [points] = tile.chunks(tile.point_count)
    xy = points.integer_xyz[:, :2] * tile.scales[:2]
    rows = file_order(order, xy, density)
    points, keys = tile.points(points.records[rows]), (xy // SQUARE_METRES @ [1e7, 1])[rows]
    bounds = (*tile.mins[:2], *tile.maxs[:2])
    guiding, seconds = GuideMaker(tile, resolve_units(tile), bounds), []
    GuideMaker(tile, resolve_units(tile), bounds).add(tile.points(points.records[:9]))  # Compile.
    with rewrite_tile(tile, copy, audit.FIELDS) as writer:
        for part in map(tile.points, parts(points.records, CHUNK_POINTS)):
            # Noise, since a constant would decode too quickly.
            scores = np.c_[random.random(len(part)) ** 4 / 2, np.full(len(part), 6)]
            # With only ground and unclassified points, every confirmation is a change.
            writer.write(part, (part.classification == 2) + np.uint8(1), scores)
            seconds.append(timeit(partial(guiding.add, part), number=1))
    seconds.append(timeit(guiding.guide, number=1))
    guide = guiding.guide()
    print(f"Guide: {sum(seconds):.3f} s, {len(guide.cells):,} + {len(guide.png):,} bytes")
    by_key = keys.argsort(kind="stable")
    groups = np.split(by_key, np.flatnonzero(np.diff(keys[by_key])) + 1)
    xyz = points.integer_xyz[[rows[0] for rows in groups]] * tile.scales + tile.offsets
    hashes = audit.file_sha256(source), audit.file_sha256(copy)
    audited = audit.AuditedTile(copy.name, str(source), *hashes, len(points), bounds)
    return audited, guide, list(zip(groups, xyz.tolist(), strict=True))


def write_folder(folder, copy, tile, guide, squares, n_tiles: int, n_findings: int) -> None:
    """Several tiles are links to one copy, each under a hash of its own."""
    folder.mkdir()
    random = np.random.default_rng(0)
    others = (replace(tile, name=f"{k}.laz", sha256=str(k), frame=k) for k in range(1, n_tiles))
    tiles = [tile, *(replace(other, source=str(folder / "moved away")) for other in others)]
    for each in tiles:
        (folder / each.name).hardlink_to(copy)
    chosen = (squares[k] for k in random.choice(len(squares), n_findings, replace=False))
    places = [({tiles[random.integers(n_tiles)].name: rows}, xyz) for rows, xyz in chosen]
    write_index(folder, [(each, guide, b"") for each in tiles], places)
    if not n_findings:
        draws = random.integers([n_tiles, tile.points], size=(SAMPLE_POINTS, 2)).tolist()
        points, one = [SamplePoint(tiles[k].sha256, row) for k, row in draws], np.ones(1, int)
        drawn = Round(1, "", one, one, one * 1.0, np.zeros(len(points), int), points)
        add_round(audit.open_audit(folder), 0, drawn)


def write_small_tiles(folder: Path, copy: Path, n_tiles: int, n_findings: int) -> int:
    """Neighbours on a grid, each the copy's middle under other offsets. Returns a tile's points."""
    folder.mkdir()
    tile, random, side = open_tile(copy), np.random.default_rng(0), int(np.ceil(n_tiles**0.5))
    [points], corner = tile.chunks(tile.point_count), (tile.mins + tile.maxs)[:2] / 2
    xy = points.integer_xyz[:, :2] * tile.scales[:2] + tile.offsets[:2] - corner
    is_inside, first = (xy // SMALL_METRES == 0).all(axis=1), folder / "0.laz"
    points, xy = tile.points(points.records[is_inside]), xy[is_inside]
    with rewrite_tile(tile, first, {}, excerpt=True) as writer:
        writer.write(points, points.classification, np.empty((len(points), 0)))
    data, small, units = bytearray(first.read_bytes()), open_tile(first), resolve_units(tile)
    shifts, tiles, places = np.c_[np.divmod(range(n_tiles), side)] * SMALL_METRES, [], []
    for k, shift in enumerate(shifts):
        np.frombuffer(data, "<f8", 2, HEADER.fields["offsets"][1])[:] = tile.offsets[:2] + shift
        (path := folder / f"{k}.laz").write_bytes(data)
        small.offsets[:2] = tile.offsets[:2] + shift
        bounds = [*(corner + shift), *(corner + shift + SMALL_METRES)]
        (guiding := GuideMaker(small, units, bounds)).add(small.points(points.records))
        hashes = [audit.file_sha256(path)] * 2
        entry = audit.AuditedTile(path.name, str(path), *hashes, len(xy), bounds)
        tiles.append((entry, guiding.guide(), b""))
    for centre in random.choice(shifts, n_findings) + random.choice(xy, n_findings):
        near = np.flatnonzero(abs(shifts + SMALL_METRES / 2 - centre).max(axis=1) < SMALL_METRES)
        gaps = {f"{k}.laz": abs(xy + shifts[k] - centre).max(axis=1) for k in near}
        rows = {name: np.flatnonzero(gap < SQUARE_METRES / 2) for name, gap in gaps.items()}
        places.append(({n: r for n, r in rows.items() if len(r)}, [*(corner + centre), 0]))
    write_index(folder, tiles, places)
    return len(xy)


def write_index(folder: Path, tiles: list, places: list) -> None:
    """`places` holds each finding's rows by tile, and its position."""
    random, scheme, findings = np.random.default_rng(0), load_scheme("asprs"), []
    for rank, (rows, xyz) in enumerate(places, 1):
        (name, *others), seems = rows, int(random.choice([5, 6, 14]))
        labels = "a random square", 0, "class 0", seems, scheme.class_name(seems)
        scores = sum(map(len, rows.values())), 0.8, 1 / rank
        shape = *xyz, 3, 3, 1, 90, (tuple(xyz[:2]),) * 8, tuple(others)
        findings.append((Finding(rank, name, *labels, *scores, *shape), rows))
    settings = audit.Settings(scheme, scheme.classes, None, None, "none", "", "0")
    audit.write_index(folder / audit.INDEX, settings, tiles, findings, ())


def time_scores(copy: Path) -> None:
    """The audit's levels of `label_error`, drawn independently, which is the worst for size."""
    tile, random, path = open_tile(copy), np.random.default_rng(0), copy.with_suffix(".scores")
    [points] = tile.chunks(tile.point_count)
    log_odds = random.normal(-6, 2, len(points)).clip(-9, 7.9) * 15 // 1 / 15
    label_error, codes = (1 / (1 + np.exp(-log_odds))).astype(np.float16), points.classification
    fields = np.c_[label_error, np.where(label_error >= 0.5, 6, codes)].astype(np.float32)
    for _ in range(2):  # The first compiles.
        start = time.perf_counter()
        with write_scores(tile, path) as writer:
            writer.write(points, codes, fields)
    nanoseconds = 1e9 * (time.perf_counter() - start) / len(points)
    print(f"Scores: {nanoseconds:.1f} ns and {path.stat().st_size / len(points):.2f} B a point")


def sit(browser, folder: Path, n_findings: int, n_verdicts: int, pace: float) -> str:
    command = [sys.executable, "-m", "terrasigma", "review", folder, "--no-browser"]
    tab = browser.new_page(viewport={"width": 1440, "height": 900})
    tab.add_init_script(STOPWATCH)
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            tab.goto(url)
            for done in range(n_verdicts + 1):
                while tab.evaluate("waits.length") <= done:
                    if failure := tab.text_content("#failure"):
                        raise RuntimeError(failure)
                    time.sleep(0.2)
                if not done:
                    first = time.perf_counter() - start
                if done < n_verdicts:
                    time.sleep(pace - 0.3)
                    tab.keyboard.press("cdc"[done % 3] if n_findings else "2")
                    time.sleep(0.3)
            jumps = [
                timeit(partial(Client(url).view, rank=rank), number=1)
                for rank in range(n_findings, 0, -1)[:5]
            ]
            status = Path(f"/proc/{server.pid}/status").read_text()
        finally:
            server.terminate()
            server.communicate()
    peak = int(status.partition("VmHWM:")[2].split()[0]) / 2**20
    issued, drawn = np.transpose(tab.evaluate("waits.slice(1)"))
    waits = " | ".join(f"{ms:.0f} ms" for ms in (np.median(issued), np.median(drawn), drawn.max()))
    tab.close()
    jump = f"{np.median(jumps):.2f} s" if jumps else ""
    return f"{first:.1f} s | {waits} | {jump} | {peak:.2f} GiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real surveys")
    parser.add_argument("--points", type=int, default=7_000_000)
    parser.add_argument("--density", type=int, choices=(5, 50), default=5)
    parser.add_argument("--order", choices=("lines", "squares", "random"), default="lines")
    parser.add_argument("--pace", type=float, default=1.3, help="seconds between verdicts")
    parser.add_argument("--verdicts", type=int, default=30)
    parser.add_argument(
        "--case",
        nargs=2,
        type=int,
        action="append",
        metavar=("TILES", "FINDINGS"),
        help="with 0 findings, the blind sample is judged",
    )
    parser.add_argument("--small", action="store_true", help="tiles are neighbours, 50 m wide")
    arguments = parser.parse_args()

    print("| Simulated queue | Fixed order | Learning | Knowing the false kind |")
    for label, kind in (("One kind is false", "ground"), ("Calibrated", None)):
        found = np.mean([points_found(seed, kind) for seed in range(100, 130)], axis=0)
        print(f"| {label} |", *(f"{points:,.0f} |" for points in found))

    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        source, copy = Path(scratch, "source.laz"), Path(scratch, "0.laz")
        write_mosaic(arguments.data, source, arguments.density, arguments.points)
        tile, *about = write_audited(source, copy, arguments.order, arguments.density)
        time_scores(copy)
        print("| Tiles | Findings | First | Issued | Drawn | Worst | Jump | Memory |")
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        cases = arguments.case or [(1, 1000), (500, 1000), (500, 100_000), (500, 0)]
        for number, (n_tiles, n_findings) in enumerate(cases):
            folder = Path(scratch, str(number))
            if arguments.small:
                n_points = write_small_tiles(folder, copy, n_tiles, n_findings)
            else:
                write_folder(folder, copy, tile, *about, n_tiles, n_findings)
                n_points = tile.points
            figures = sit(browser, folder, n_findings, arguments.verdicts, arguments.pace)
            print(f"| {n_tiles} of {n_points:,} | {n_findings:,} | {figures} |", flush=True)
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
