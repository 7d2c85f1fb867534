"""What a training run does: its rooms and their folds, its members, and its calibration."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.io.depth_frames import DepthFrames
from terrasigma.progress import Progress, silent
from terrasigma.scan.calibration import Trial
from terrasigma.scan.examples import (
    CHUNK,
    Examples,
    examples_of,
    simulated_scan,
    with_frames_removed,
)
from terrasigma.scan.inventing import propose
from terrasigma.scan.model import ScanModel
from terrasigma.scan.network import Completer
from terrasigma.scan.scoring import MISSING, Truth, is_within, surface_of
from terrasigma.scan.sources import Reading, from_frames
from terrasigma.scan.teaching import Teacher
from terrasigma.scan.upright import axes_of_frames, parse_up
from terrasigma.scan.volume import USUAL_VOXEL

# Simulated rooms of different uses are never the same.
SHARED, FOLDED, HELD_OUT = range(3)
_REAL_SHARE, _FEWEST_GRIDS, _MOST_GRIDS = 0.25, 2, 12


@dataclass(frozen=True, eq=False)
class Course:
    """Rooms are numbered: first the scans, and then the simulated ones."""

    scans: Sequence[DepthFrames]
    simulated: int
    members: int
    reading: Reading
    seed: int
    chunk: tuple[int, ...] = CHUNK

    @property
    def voxel(self) -> float:
        return self.reading.voxel or USUAL_VOXEL

    @property
    def n_rooms(self) -> int:
        return len(self.scans) + self.simulated

    def fold_of(self, rooms: NDArray[np.integer]) -> NDArray[np.integer]:
        return rooms % self.members

    def simulation(self, use: int, number: int, width: int = 128) -> DepthFrames:
        return simulated_scan(3 * self.seed + use, number, width)

    def room(self, number: int) -> Examples:
        """Real rooms are few, so each is laid on several grids."""
        if number >= len(self.scans):
            return self.simulated_room(number, FOLDED)
        frames, random = self.scans[number], np.random.default_rng([self.seed, number])
        axes = axes_of_frames(frames, parse_up(self.reading.up))
        grids = np.clip(_REAL_SHARE * self.simulated / len(self.scans), _FEWEST_GRIDS, _MOST_GRIDS)
        return Examples.joined(
            examples_of(
                frames, axes, number, self.voxel, random, self.reading.max_depth, self.chunk
            )
            for _ in range(int(grids))
        )

    def simulated_room(self, number: int, use: int) -> Examples:
        random = np.random.default_rng([3 * self.seed + use + 1, number])
        return examples_of(
            self.simulation(use, number), np.eye(3), number, self.voxel, random, shape=self.chunk
        )

    def member(
        self,
        number: int,
        teacher: Teacher,
        chosen: NDArray[np.intp],
        start: Completer,
        steps: int,
        is_new: bool,
        checkpoints: Path | None = None,
        progress: Progress = silent,
    ) -> Completer:
        """It sees no chunk of a room in its own fold."""
        own = chosen[self.fold_of(teacher.examples.rooms[chosen]) != number]
        seed = 100 * self.seed + number + 1
        return teacher.teach(
            deepcopy(start),
            own,
            steps,
            seed,
            is_new=is_new,
            checkpoints=checkpoints,
            progress=progress,
        )


def trials(
    model: ScanModel, frames: DepthFrames, reading: Reading, random: np.random.Generator, count: int
) -> Iterator[Trial]:
    """Complete a few thinnings of a held-out room, and judge each by all of its frames."""
    truth = None
    for _ in range(count):
        scan = from_frames(given := with_frames_removed(frames, random), reading)
        grid, proposal = scan.volume.grid, propose(scan, model, reading.max_depth)
        truth = truth or Truth.of(frames, grid, reading.max_depth)
        added = grid.to_world(proposal.surface.vertices[proposal.surface.is_invented])
        errors, seen = truth.errors(added), surface_of(given, grid, reading.max_depth)
        if (is_judged := np.isfinite(errors)).any():
            is_far = ~is_within(seen, added[is_judged], MISSING)
            yield Trial(proposal.signs[is_judged], errors[is_judged], is_far)
