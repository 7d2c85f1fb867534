"""Distilled chunks against as many random ones, and against all: errors and ensemble spread.

Every ensemble has the same start and takes the same number of steps, so only the data differs.
It is scored on chunks of other simulated rooms, and of real ones that no model here trains on.
"""

import argparse
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from terrasigma.nets.devices import pick_device
from terrasigma.scan.course import HELD_OUT, Course
from terrasigma.scan.evidence import Evidence, by_cell, is_occupied
from terrasigma.scan.examples import Examples
from terrasigma.scan.model import load_model
from terrasigma.scan.network import DISTANCE, OCCUPANCY, generate, new_member
from terrasigma.scan.sources import Reading, frames_of
from terrasigma.scan.teaching import Teacher
from terrasigma.scan.volume import STEP, TRUNCATION, UNSEEN
from terrasigma.uncertainty.distillation import distil

SCANS = Path(__file__).resolve().parents[2] / "shared" / "data" / "scans"
TRAINING = "hololens_room", "tum_fr1_rpy", "tum_fr3_cabinet", "synthetic_iclnuim_livingroom"
REAL = "7scenes_redkitchen", "sun3d_office"
CHUNK = 8, 8, 8
MEASURES = "l1", "IoU", "spread"


@torch.inference_mode()
def measure(members: list, teacher: Teacher) -> np.ndarray:
    """In voxels that only the fuller scan saw: l1 near its surface, and the IoU of occupancy.

    The spread is the members' standard deviation, on the surface that they add.
    """
    sums = np.zeros((3, 2))
    for row in range(0, len(teacher.examples), 2):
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


def test_sets(device: torch.device) -> dict[str, Teacher]:
    scans = [frames_of(SCANS / name, Reading()) for name in REAL]
    course = Course(scans, 0, 2, Reading(), 0, CHUNK)
    sets = {
        "simulated": [course.simulated_room(k, HELD_OUT) for k in range(2)],
        "real": [*map(course.room, range(len(REAL)))],
    }
    return {name: Teacher(Examples.joined(rooms), device, 1) for name, rooms in sets.items()}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="It embeds the chunks, and members begin as its own.")
    usual = {"rooms": 16, "keep": 20, "members": 3, "steps": 40, "batch": 1, "seeds": 3}
    for name, value in usual.items():
        parser.add_argument(f"--{name}", type=int, default=value)
    parser.add_argument("--anew", action="store_true", help="Begin from nothing, as on a GPU.")
    parser.add_argument("--device", default="auto")
    return parser.parse_args()


def main() -> None:
    options = parse()
    device, scans = pick_device(options.device), [frames_of(SCANS / n, Reading()) for n in TRAINING]
    course = Course(scans, options.rooms, options.members, Reading(max_depth=3), 7, CHUNK)
    teacher = Teacher(
        Examples.joined(map(course.room, range(course.n_rooms))), device, options.batch
    )
    trained = [own.to(device) for own in load_model(options.model).members[: options.members]]
    everything, tests = np.arange(len(teacher.examples)), test_sets(device)
    embeddings, found = teacher.embeddings(trained[0], everything), defaultdict(list)
    print(
        vars(options),
        f"{len(everything)} chunks",
        {k: len(v.examples.rooms[::2]) for k, v in tests.items()},
    )

    def record(kind: str, members: list) -> None:
        for name, test in tests.items():
            found[name, kind].append(measure(members, test))
            print(kind, name, found[name, kind][-1].round(3), flush=True)

    record("before", trained)
    for seed in range(options.seeds):
        subsets = {
            "distilled": distil(embeddings, options.keep, seed=seed),
            "random": np.random.default_rng(seed).choice(everything, options.keep, replace=False),
            "all": everything,
        }
        new = [new_member(100 * seed + k) for k in range(options.members)]
        starts, teach = new if options.anew else trained, replace(course, seed=seed).member
        for kind, rows in subsets.items():
            how = options.steps, options.anew
            record(kind, [teach(k, teacher, rows, own, *how) for k, own in enumerate(starts)])
    for (name, kind), rows in sorted(found.items()):
        means, spreads = np.mean(rows, axis=0), np.std(rows, axis=0, ddof=len(rows) > 1)
        figures = zip(MEASURES, means, spreads, strict=True)
        print(f"{name:10}{kind:10}", *(f"{n} {m:.3f} ± {s:.3f}" for n, m, s in figures), sep="  ")


if __name__ == "__main__":
    main()
