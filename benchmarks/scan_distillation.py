"""Distilled chunks against as many random ones, and against all: errors and ensemble spread.

Every ensemble starts from nothing and takes the same number of steps, so only the data differs.
It is scored on chunks of other simulated rooms, and of real ones that no model here trains on.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from terrasigma.nets.devices import pick_device
from terrasigma.scan.course import HELD_OUT, Course
from terrasigma.scan.evidence import Evidence, by_cell, is_occupied
from terrasigma.scan.examples import Examples
from terrasigma.scan.model import load_model
from terrasigma.scan.network import DISTANCE, OCCUPANCY, USUAL_WIDTH, generate, new_member
from terrasigma.scan.sources import Reading, frames_of
from terrasigma.scan.teaching import Teacher
from terrasigma.scan.volume import STEP, TRUNCATION, UNSEEN

SCANS = Path(__file__).resolve().parents[2] / "shared" / "data" / "scans"
REAL = "7scenes_redkitchen", "sun3d_office"
CHUNK = 8, 8, 8
MEASURES = "l1", "IoU", "spread"


@torch.inference_mode()
def measure(members: list, teacher: Teacher) -> np.ndarray:
    """In voxels that only the fuller scan saw: l1 near its surface, and the IoU of occupancy.

    The spread is the members' standard deviation, on the surface that they add.
    """
    sums = np.zeros((3, 2))
    for row in range(len(teacher.examples)):
        given, fuller = teacher.chunks(np.array([row]))
        seen, target = Evidence(given), by_cell(fuller).view(-1, 8)
        *_, finest = generate(members, seen)
        ids, distances = finest.cells.ids, finest.outputs[..., DISTANCE]
        is_added = torch.zeros_like(target, dtype=torch.bool)
        is_added[ids] = finest.outputs[..., OCCUPANCY].sigmoid().mean(0) > 0.5
        guess = torch.full(target.shape, TRUNCATION, device=target.device)
        guess[ids] = distances.mean(0).abs().clamp(max=TRUNCATION)
        is_new = (seen.codes.view(-1, 8) == UNSEEN) & (target != UNSEEN)
        is_true, is_added = is_occupied(target) & is_new, is_added & is_new
        errors = torch.where(is_added, guess, TRUNCATION)[is_true] - STEP * target[is_true].abs()
        pairs = [
            (errors.abs().sum(), is_true.sum()),
            ((is_true & is_added).sum(), (is_true | is_added).sum()),
            (distances.std(0)[is_added[ids]].sum(), is_added.sum()),
        ]
        sums += [[float(own) for own in pair] for pair in pairs]
    return sums[:, 0] / sums[:, 1].clip(1)


def subsets(teacher: Teacher, guide: torch.nn.Module, keep: int, seed: int) -> dict:
    everything = np.arange(len(teacher.examples))
    return {
        "distilled": teacher.distilled(guide, everything, keep, seed),
        "random": np.sort(np.random.default_rng(seed).choice(everything, keep, replace=False)),
        "all": everything,
    }


def ensemble(teacher: Teacher, chosen: np.ndarray, seed: int, options: argparse.Namespace) -> list:
    course = Course([], options.rooms, options.members, Reading(), seed)
    starts = [new_member(100 * seed + k, options.width) for k in range(options.members)]
    return [
        course.member(k, teacher, chosen, start, options.steps, is_new=True)
        for k, start in enumerate(starts)
    ]


def test_sets() -> dict[str, Examples]:
    scans = [frames_of(SCANS / name, Reading()) for name in REAL]
    course = Course(scans, 0, 2, Reading(), 0, CHUNK)
    return {
        "simulated": Examples.joined(course.simulated_room(k, HELD_OUT) for k in range(2)),
        "real": Examples.joined(map(course.room, range(len(REAL)))),
    }


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    usual = {"rooms": 40, "keep": 30, "members": 3, "steps": 250, "batch": 1, "seeds": 3}
    for name, value in (usual | {"width": USUAL_WIDTH // 2}).items():
        parser.add_argument(f"--{name}", type=int, default=value)
    parser.add_argument("--guide", default="builtin", help="The model that embeds the chunks.")
    parser.add_argument("--device", default="auto")
    return parser.parse_args()


def main() -> None:
    options = parse()
    device, course = pick_device(options.device), Course([], options.rooms, 2, Reading(), 0, CHUNK)
    examples = Examples.joined(map(course.room, range(options.rooms)))
    teacher, guide = Teacher(examples, device, options.batch), load_model(options.guide).members[0]
    tests = {name: Teacher(own, device, 1) for name, own in test_sets().items()}
    print(vars(options), f"{len(examples)} chunks", {k: len(v.examples) for k, v in tests.items()})
    found = defaultdict(list)
    for seed in range(options.seeds):
        for kind, chosen in subsets(teacher, guide, options.keep, seed).items():
            members = ensemble(teacher, chosen, seed, options)
            for name, test in tests.items():
                found[name, kind].append(measure(members, test))
                print(seed, kind, name, found[name, kind][-1].round(3), flush=True)
    for (name, kind), rows in sorted(found.items()):
        means, spreads = np.mean(rows, axis=0), np.std(rows, axis=0, ddof=len(rows) > 1)
        figures = zip(MEASURES, means, spreads, strict=True)
        print(f"{name:10}{kind:10}", *(f"{n} {m:.3f} ± {s:.3f}" for n, m, s in figures), sep="  ")


if __name__ == "__main__":
    main()
