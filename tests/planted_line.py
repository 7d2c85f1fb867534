"""A power line whose every point is known, and made-up facts about longer ones."""

import csv
import math

import numpy as np
from scenes import CORNER, write_tile

from terrasigma.report import corridor_facts as facts
from terrasigma.report.finding import Finding

SPAN, CONSTANT, TOP, OFFSETS = 150, 700, 20, (-4, 0, 4)
SAG = CONSTANT * (math.cosh(SPAN / 2 / CONSTANT) - 1)
TREE_CLEARANCE = 3.0


def wire_height(along):
    return TOP - SAG + CONSTANT * (np.cosh((along % SPAN - SPAN / 2) / CONSTANT) - 1)


class Line:
    """Two spans to the east over level ground, with a tree under the middle of the first.

    In the second, 12 m of one wire is labelled vegetation, and 10 m of another has no returns.
    """

    def __init__(self):
        random = np.random.default_rng(0)
        parts = {"ground": (random.uniform((-20, -20, 0), (320, 20, 0), (60_000, 3)), 2)}
        along = np.tile(np.arange(0.1, 2 * SPAN, 0.25), 3)
        across = np.repeat(OFFSETS, len(along) // 3)
        wires = np.c_[along, across, wire_height(along)] + random.normal(0, 0.02, (len(along), 3))
        is_wrong = (across == -4) & (along > 194) & (along < 206)
        is_lost = (across == 4) & (along > 250) & (along < 260)
        is_lost |= abs(along % SPAN - SPAN / 2) > SPAN / 2 - 1.5
        parts |= {"wire": (wires[~is_wrong & ~is_lost], 14), "wrong": (wires[is_wrong], 5)}
        frame = [
            random.uniform((-0.7, -0.7, 0), (0.7, 0.7, TOP + 2), (3, 700, 3)),
            random.uniform((-0.2, -4.5, TOP + 0.6), (0.2, 4.5, TOP + 1), (3, 150, 3)),
        ]
        towers = np.hstack(frame) + np.outer([0, SPAN, 2 * SPAN], [1, 0, 0])[:, None]
        crown = random.normal(size=(2000, 3))
        crown *= 3 / np.linalg.norm(crown, axis=1, keepdims=True)
        crown += [SPAN / 2, 0, TOP - SAG - TREE_CLEARANCE - 3]
        parts |= {"tower": (towers.reshape(-1, 3), 15), "tree": (crown, 5)}
        sizes = [len(xyz) for xyz, _ in parts.values()]
        order = random.permutation(sum(sizes))
        self.xyz = np.vstack([xyz for xyz, _ in parts.values()])[order].round(3)
        self.codes = np.repeat([code for _, code in parts.values()], sizes)[order]
        self.parts = np.repeat(list(parts), sizes)[order]

    def write(self, path, rows=slice(None), unit=1.0, **options):
        path.parent.mkdir(exist_ok=True)
        options = {"classification": self.codes[rows]} | options
        return write_tile(path, (self.xyz[rows] + CORNER) / unit, **options)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def made_up(n_spans, tile="line.laz"):
    """Like the line, but each span has a tree, 2 m from it in the last and 1 m more in each one
    before. Every span has both faults. The first starts at the survey's edge."""
    towers, spans, wires, clearances, faults, profiles, vertices = [], [], [], [], [], [], {}
    along = np.linspace(0, SPAN - 1e-6, 31)
    curve = np.float32(np.c_[along, CORNER[2] + wire_height(along)])
    ground = np.float32(np.c_[along, np.where((along > 20) & (along < 40), np.nan, CORNER[2])])
    for k in range(1, n_spans + 1):
        x, y, z = (CORNER + np.array([(k - 1) * SPAN, 0, 0])).tolist()
        towers.append(facts.Tower(k, tile, x + SPAN, y, z if k > 1 else math.nan, TOP, 850))
        ends = (x, y), (x + SPAN, y)
        spans.append(facts.Span(k, tile, k - 1 or None, k, SPAN, 90, 3, ends))
        marks, ids, gap = [], range(3 * k - 2, 3 * k + 1), min(2 + n_spans - k, 12)
        for id, offset in zip(ids, OFFSETS, strict=True):
            sag, low = (facts.Interval(v, v - 0.01, v + 0.01) for v in (SAG, z + TOP - SAG))
            wires.append(
                facts.Conductor(id, k, tile, 600, 0.03, SPAN, k > 1, CONSTANT, sag, low, 0)
            )
            vertices[id] = [(x + a, y + offset, height) for a, height in curve.tolist()]
            for to, drop, across in (("vegetation", gap, 0), ("ground", TOP - SAG, offset)):
                wire, obstacle = (
                    (x + 75, y + offset, low.value),
                    (x + 75, y + across, low.value - drop),
                )
                value = math.dist(wire, obstacle)
                distance = facts.Interval(value, value - 0.1, value + 0.2)
                chance = (1 + math.erf((5 - value) / 0.15)) / 2
                clearances.append(
                    facts.Clearance(k, id, tile, to, distance, 5, chance, True, 75, obstacle, wire)
                )
                marks.append((clearances[-1], np.float32([[75, wire[2]], [75, obstacle[2]]])))
        for kind, action, was, start in (
            (facts.MISLABELLED, facts.REWORK, 5, 44),
            (facts.NO_RETURNS, facts.REFLIGHT, 14, 100),
        ):
            height = z + float(wire_height(start + 5))
            ring = (x + start, y - 1), (x + start + 10, y - 1), (x + start + 5, y + 1)
            labels = was, "wire" if was == 14 else "vegetation", 14, "wire"
            where = x + start + 5, y, height, 10, 0.1, 0.3, 90, ring
            finding = Finding(
                len(faults) + 1, tile, f"{kind} in {tile}", *labels, 40, 0.9, 9, *where
            )
            faults.append(facts.Fault(kind, action, k, ids[1], start, start + 10, finding))
        dots = np.vstack([curve, np.float32([[75, z + TOP - SAG - gap]])])
        kinds = np.uint8([facts.KINDS.index("wire")] * len(curve) + [0])
        own = [(fault, fault.finding.z) for fault in faults[-2:]]
        profiles.append(
            facts.Profile(k, ground, dots, kinds, dict.fromkeys(ids, curve), marks, own)
        )
    clearances.sort(key=lambda clearance: -clearance.probability)
    things = map(tuple, (towers, spans, wires, clearances, faults))
    lines = facts.Lines(*things, dict.fromkeys(facts.OBSTACLES, 5.0), 2000, 1990, 0.03)
    return lines, facts.Drawings(tuple(profiles), vertices)
