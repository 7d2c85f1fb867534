"""`corridor` on real lines, on gaps planted in them, and on simulated lines with exact truth."""

import argparse
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import laspy
import numpy as np
import pyogrio.raw
from line_truth import Truth, surveyed_line, true_clearance
from scipy.spatial import KDTree

import terrasigma
from terrasigma.io.new_cloud import write_cloud
from terrasigma.report.corridor_facts import MISLABELLED, NO_RETURNS

VENDOR_TILES = ["train/nl-ahn4-corridor-12an2-20.laz", "train/nl-ahn4-corridor-12dn1-11.laz"]
TEST_TILE, OWN_TILE = "test/nl-ahn4-corridor-07cz2-14.laz", "validation/ca-quebec-corridor.laz"
OBSTACLE_CODES = {"vegetation": [3, 4, 5], "building": [6, 17], "ground": [2, 9]}
WIRE, BANDS, DENSE = 14, [3, 4, 6, 10, 20], 2.0
# A gap takes in the whole of a bundle, and keeps clear of fittings and of other gaps.
TUBE_METRES, CLEAR_METRES = 0.8, 10


def analysed(tile: Path, scratch: Path, **options):
    """With each conductor's vertices."""
    result = terrasigma.corridor(tile, scratch / "out", units="m", overwrite=True, **options)
    _, _, shapes, [numbers] = pyogrio.raw.read(
        result.geopackage, layer="conductors", columns=["conductor"]
    )
    curves = [np.frombuffer(shape[9:]).reshape(-1, 3) for shape in shapes]
    return result, dict(zip(numbers.tolist(), curves, strict=True))


def finely(vertices: np.ndarray, step: float = 0.05) -> np.ndarray:
    along = np.r_[0, np.linalg.norm(np.diff(vertices, axis=0), axis=1).cumsum()]
    places = np.arange(0, along[-1], step)
    return np.column_stack([np.interp(places, along, axis) for axis in vertices.T])


@dataclass
class Gap:
    kind: str
    path: np.ndarray
    length: float
    rows: np.ndarray
    density: float
    """Returns to a metre of its bundle, in and round it."""

    def is_at(self, fault) -> bool:
        place = fault.finding.x, fault.finding.y, fault.finding.z
        middle = self.path[len(self.path) // 2]
        misses = np.linalg.norm(self.path - place, axis=1)
        # A finding with no returns stands on a point beside the gap, maybe metres along the wire.
        heading = (self.path[-1] - self.path[0]) / self.length
        aside = np.linalg.norm(np.cross(place - middle, heading))
        return misses.min() < CLEAR_METRES and aside < 2


def draw_gaps(xyz: np.ndarray, codes: np.ndarray, curves: dict, count: int, rng) -> list[Gap]:
    """Each metre of a whole bundle, or of a lone wire, is as likely as any other."""
    paths = []
    for path in map(finely, curves.values()):
        if all(np.linalg.norm(o - path[len(path) // 2], axis=1).min() > TUBE_METRES for o in paths):
            paths.append(path)
    high = np.flatnonzero(xyz[:, 2] > xyz[codes == WIRE, 2].min() - 1)
    tree, sizes, gaps = KDTree(xyz[high]), np.array([len(path) for path in paths]), []
    for _ in range(20 * count):
        path = paths[rng.choice(len(paths), p=sizes / sizes.sum())]
        length = np.exp(rng.uniform(*np.log([BANDS[0], BANDS[-1]])))
        n_steps, spare = round(length * 20), CLEAR_METRES * 20
        if len(gaps) == count or len(path) <= n_steps + 2 * spare:
            continue
        first = rng.integers(spare, len(path) - n_steps - spare)
        around = KDTree(path[first - spare : first + n_steps + spare])
        if any(around.query(gap.path)[0].min() < 2 for gap in gaps):
            continue
        near = np.unique(np.concatenate(tree.query_ball_point(around.data[::5], TUBE_METRES)))
        near = high[near.astype(int)]
        steps = around.query(xyz[near])[1] - spare
        rows = near[(steps >= 0) & (steps < n_steps)]
        if (codes[rows] == WIRE).any():
            kind = (MISLABELLED, NO_RETURNS)[rng.integers(2)]
            density = (codes[near] == WIRE).sum() / (length + 2 * CLEAR_METRES)
            gaps.append(Gap(kind, path[first : first + n_steps], length, rows, density))
    return gaps


def spoilt(tile: Path, gaps: list[Gap], path: Path, rng) -> Path:
    las = laspy.read(tile)
    codes, is_kept = np.array(las.classification), np.ones(len(las), bool)
    for gap in gaps:
        codes[gap.rows], is_kept[gap.rows] = rng.choice([1, 5]), gap.kind == MISLABELLED
    las.classification = codes
    las[is_kept].write(path)
    return path


def real_line(tile: Path, scratch: Path, rounds: int, seed: int) -> None:
    clean, curves = analysed(tile, scratch)
    counts, kilometres = clean.counts, sum(span.length for span in clean.spans) / 1000
    wire = sum(conductor.length for conductor in clean.conductors) / 1000
    print(
        f"\n{tile.stem}: {counts.spans} spans of {kilometres:.2f} km in all, "
        f"{counts.towers} towers, {counts.conductors} conductors of {wire:.1f} km; "
        f"{counts.assigned_points / counts.wire_points:.1%} assigned at {100 * clean.rms:.1f} cm"
    )
    for fault in clean.findings:
        print(f"  as delivered: {fault.finding.reason}")
    las, rng = laspy.read(tile), np.random.default_rng(seed)
    known = np.reshape([[f.finding.x, f.finding.y, f.finding.z] for f in clean.findings], (-1, 3))
    outcomes, false = defaultdict(list), Counter()
    for _ in range(rounds):
        gaps = draw_gaps(las.xyz, np.array(las.classification), curves, 20, rng)
        found, _ = analysed(spoilt(tile, gaps, scratch / "spoilt.las", rng), scratch)
        for gap in gaps:
            is_right = {f.kind for f in found.findings if gap.is_at(f)} == {gap.kind}
            for key in (
                "all",
                gap.kind,
                f"{'dense' if gap.density >= DENSE else 'sparse'} wire",
                f"from {BANDS[np.searchsorted(BANDS, gap.length) - 1]:2} m",
            ):
                outcomes[key].append(is_right)
        for f in found.findings:
            misses = np.linalg.norm(known - [f.finding.x, f.finding.y, f.finding.z], axis=1)
            if not any(gap.is_at(f) for gap in gaps) and not (misses < 3).any():
                false[f.kind] += 1
    for key, own in sorted(outcomes.items()):
        print(f"  gaps, {key:20}{np.mean(own):7.1%} of {len(own)}")
    print(f"  other new findings: {false.total() / rounds / kilometres:.2f} a km {dict(false)}")


def simulated_lines(seeds: range, landscape: str, size: float, scratch: Path) -> Iterator[tuple]:
    for seed in seeds:
        truth, tile = surveyed_line(seed, landscape, size), scratch / f"{landscape}-{seed}.las"
        if (truth.classes == WIRE).sum() >= 50:
            returns = {"return_number": 1, "number_of_returns": 1}
            write_cloud(tile, truth.xyz, classification=truth.classes, crs=32631, **returns)
            result, curves = analysed(tile, scratch)
            tile.unlink()
            if curves:
                yield truth, result, curves


def intervals(truth: Truth, result, curves: dict) -> Iterator[tuple]:
    """Each of a simulated line's intervals, with what it is of and the truth."""
    strands = truth.strands(curves)
    trees = {
        name: KDTree(truth.exact[np.isin(truth.classes, codes)])
        for name, codes in OBSTACLE_CODES.items()
    }
    for c in result.clearances:
        if c.is_nearest and c.to in trees:
            ends = curves[c.conductor][[0, -1]]
            yield (
                c.to,
                c.distance,
                min(true_clearance(w, ends, trees[c.to]) for w in strands[c.conductor]),
            )
    for c in result.conductors:
        if c.is_whole:
            z = truth.wire_at(curves[c.id][len(curves[c.id]) // 2])[0][:, 2]
            yield "sag", c.sag, (np.linspace(z[0], z[-1], len(z)) - z).max()
            yield "height", c.height, z.min()


def simulated(scratch: Path, n_scenes: int, seed: int) -> None:
    for landscape, size in (("corridor", 260), ("suburb", 160)):
        rows, seeds = defaultdict(list), range(seed, seed + n_scenes)
        for line in simulated_lines(seeds, landscape, size, scratch):
            for name, interval, truth in intervals(*line):
                for key in {name, "any clearance" if name in OBSTACLE_CODES else name}:
                    rows[key].append([interval.lower, interval.upper, truth])
        print(f"\n{n_scenes} simulated scenes of a {landscape}: cover, truth under, median width")
        for key, own in sorted(rows.items()):
            lower, upper, truth = np.transpose(own)
            print(
                f"  {key:14}{np.mean((lower <= truth) & (truth <= upper)):7.1%}"
                f"{np.mean(truth < lower):7.1%}{np.median(upper - lower):7.2f} m of {len(own)}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds train/ and validation/")
    parser.add_argument("--rounds", type=int, default=15, help="of 20 gaps in each real tile")
    parser.add_argument("--scenes", type=int, default=40, help="of each simulated landscape")
    parser.add_argument("--seed", type=int, default=9000)
    parser.add_argument("--test", action="store_true", help="also score the test tile")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if options.rounds:
            terrasigma.classify(options.data / OWN_TILE, own := scratch / "quebec-our-classes.laz")
            for name in [*VENDOR_TILES, *[TEST_TILE] * options.test, own]:
                real_line(options.data / name, scratch, options.rounds, options.seed)
        simulated(scratch, options.scenes, options.seed)


if __name__ == "__main__":
    main()
