"""What do a delivery's checks and pages cost? Tiles, findings and points are made up."""

import argparse
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyproj
from playwright.sync_api import sync_playwright

from terrasigma.io.las import open_tile
from terrasigma.io.new_cloud import write_cloud
from terrasigma.io.tile_index import read_index
from terrasigma.lidar.auditing.checks import check_index
from terrasigma.lidar.auditing.geopackage import write_findings
from terrasigma.lidar.auditing.inspection import Inspector
from terrasigma.report.audit import render_audit
from terrasigma.report.audit_facts import AuditFacts, CodeSummary, TileSummary
from terrasigma.report.delivery import DeliveryFacts, render_delivery
from terrasigma.report.delivery_facts import DUPLICATES, HEADER, MISSING, UNREADABLE, Problem
from terrasigma.report.familiarity import Familiarity
from terrasigma.report.finding import Finding
from terrasigma.report.totals import Totals

CRS = pyproj.CRS(32631)
HOVER = """() => {
  const map = document.querySelector(".overview");
  const {x, y, width, height} = map.getBoundingClientRect();
  const start = performance.now();
  for (let k = 0; k < 50; k++) map.dispatchEvent(new PointerEvent("pointermove",
    {clientX: x + width / 2 + k, clientY: y + height / 2}));
  return (performance.now() - start) / 50;
}"""


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def delivery(n_tiles):
    """Squares of 1 km. Every header is wrong, and one tile in a hundred is lost."""
    rng, across = np.random.default_rng(0), round((1.4 * n_tiles) ** 0.5)
    tiles, problems = [], []
    for k in range(n_tiles):
        x, y = 300 + k % across, 5000 + k // across
        name, bounds = f"survey_2026_{x:04}_{y}.laz", 1e3 * np.array([x, y, x + 1, y + 1])
        bounds, points = tuple(bounds.tolist()), int(rng.integers(5e6, 2e7))
        if n_tiles > 1 and (k == n_tiles // 2 or rng.random() < 0.01):
            kind = (MISSING, UNREADABLE)[k % 2]
            problems.append(Problem(kind, name, f"{name} is {kind}", bounds))
            continue
        share = 0.012 * np.exp(np.sin(x / 7) + np.cos(y / 5) + rng.normal(0, 0.5))
        tiles.append(TileSummary(name, rng.bytes(32).hex(), points, share * points, 20, bounds))
        tiles[-1] = replace(tiles[-1], assessed=points)
        problems.append(Problem(HEADER, name, f"{name}: its counts are wrong", defect="bad counts"))
        if k % 3 == 0:
            problems.append(Problem(DUPLICATES, name, f"{name} has {k + 2} duplicates", points=k))
    return tuple(tiles), tuple(problems)


def findings_in(tiles):
    """Twenty a tile, up to 100,000."""
    rng, found = np.random.default_rng(1), []
    labels = "labelled vegetation; looks like a building", 5, "high vegetation", 6, "building"
    for rank, k in enumerate(rng.integers(len(tiles), size=min(20 * len(tiles), 100_000)), 1):
        x, y = (tiles[k].bounds[:2] + rng.uniform(0, 1000, 2)).tolist()
        outline = (x - 2, y - 2), (x + 2, y - 2), (x, y + 2)
        figures = 100, 0.8, 100 / rank, x, y, 9.0, 4, 3, 2, 90
        found.append(Finding(rank, tiles[k].name, *labels, *figures, outline))
    return found


def measure_pages(n_tiles, folder, browser):
    tiles, problems = delivery(n_tiles)
    found, points = findings_in(tiles), sum(tile.points for tile in tiles)
    errors, model = sum(tile.expected_errors for tile in tiles), ("built-in", "0" * 64)
    codes = (CodeSummary(5, "high vegetation", points, points, errors, 100 * len(found)),)
    audit = AuditFacts(
        tiles, codes, (), (), (), "asprs", *model, False, CRS.name, (), "0", problems
    )
    totals = {2: Totals(points, points, 0, errors)}, {2: "ground"}, Familiarity(100, 1)
    plain = tuple(replace(tile, findings=0) for tile in tiles)
    lost = tuple(problem for problem in problems if problem.kind == UNREADABLE)
    classified = DeliveryFacts(plain, *totals, lost, *model, "", CRS.name, (), "0")
    for name, job in {
        "audit": (render_audit, audit, found, []),
        "classify": (render_delivery, classified),
    }.items():
        html, seconds = min((timed(*job) for _ in range(2)), key=lambda pair: pair[1])
        path = folder / f"{name}-{n_tiles}.html"
        path.write_text(html, encoding="utf-8")
        tab = browser.new_page()
        load = timed(tab.goto, path.as_uri())[1]
        print(
            f"{n_tiles:>7,} tiles, {name:<8}: render {seconds:.2f} s, "
            f"{path.stat().st_size / 1e6:.2f} MB, load {load:.2f} s, "
            f"hover {tab.evaluate(HOVER):.1f} ms"
        )
        tab.close()
    systems = {tile.name: CRS for tile in tiles}
    layers = timed(write_findings, folder / "findings.gpkg", found, systems, tiles, problems)[1]
    listed = folder / "index.txt"
    listed.write_text("\n".join(tile.name[12:-4] for tile in tiles))
    delivered = {tile.name: tile.bounds for tile in tiles}
    index = timed(lambda: check_index(read_index(listed), delivered, CRS))[1]
    print(f"{'':>14} findings.gpkg {layers:.2f} s, a list of short names {index:.2f} s")


def measure_inspection(n_points, folder):
    """The same records again and again, each time moved, so that none is a duplicate."""
    size = min(n_points, 1_000_000)
    xyz = np.random.default_rng(2).uniform(0, 100, (size, 3))
    path, ones = folder / f"{n_points}.las", np.ones(size, np.uint8)
    write_cloud(path, xyz, classification=ones, return_number=ones, number_of_returns=ones)
    tile = open_tile(path)
    [points] = tile.chunks()
    tile.point_count, best = n_points, np.inf
    for _ in range(20 if n_points <= size else 1):
        inspector, seconds = timed(Inspector, tile, folder)
        with inspector:
            for _ in range(n_points // size):
                points.integer_xyz[:, 0] += 100_001
                seconds += timed(inspector.add, points)[1]
            best = min(best, seconds + timed(inspector.finish)[1])
    print(f"{n_points:>11,} points: {1e3 * best:,.2f} ms, {1e9 * best / n_points:.1f} ns each")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiles", type=int, nargs="*", default=[12, 5000, 100_000])
    parser.add_argument("--points", type=int, nargs="*", default=[12_000, 10**6, 10**8])
    parser.add_argument("--keep", type=Path, help="a folder for the pages")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, sync_playwright() as driver:
        for n_points in options.points:
            measure_inspection(n_points, Path(name))
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for n_tiles in options.tiles:
            measure_pages(n_tiles, options.keep or Path(name), browser)


if __name__ == "__main__":
    main()
