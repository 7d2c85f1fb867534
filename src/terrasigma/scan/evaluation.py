"""`scan evaluate`: complete a few frames of a scan, and judge that by all of them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from terrasigma.errors import InputError
from terrasigma.progress import Progress, silent
from terrasigma.scan.blocks import Blocks
from terrasigma.scan.completion import prepared
from terrasigma.scan.inventing import propose
from terrasigma.scan.model import ScanModel
from terrasigma.scan.scoring import (
    DistanceErrors,
    Scores,
    Truth,
    distance_errors,
    score,
    surface_of,
)
from terrasigma.scan.sources import Reading, Source, every_nth, frames_of, name_of, open_scan
from terrasigma.scan.surfaces import NOTHING_ADDED, merged_fields

USUAL_EVERY = 20


@dataclass(frozen=True)
class ScanEvaluation:
    frames: int
    given: int
    scores: Scores
    l1: DistanceErrors
    l1_given: DistanceErrors
    """Of the given frames alone, with nothing added."""
    notes: tuple[str, ...]


def evaluate(
    source: Source,
    *,
    model: str | Path | ScanModel = "builtin",
    max_sigma: float | None = None,
    reading: Reading | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> ScanEvaluation:
    """The model is given one frame in `reading.every`; without a `reading`, one in 20."""
    reading = reading or Reading(every=USUAL_EVERY)
    loaded, limit = prepared(model, device, max_sigma)
    frames = frames_of(source, reading)
    if len(given := every_nth(frames, reading.every)) == len(frames):
        raise InputError(f"no frame of {name_of(source)} is left to judge by; raise --every")
    scan = open_scan(frames, reading, progress)
    proposal, volume = propose(scan, loaded, reading.max_depth, progress), scan.volume
    room, truth = proposal.room(loaded, limit), Truth.of(frames, volume.grid, reading.max_depth)
    added, seen = room.xyz[room.is_invented], surface_of(given, volume.grid, reading.max_depth)
    scores = score(truth.points, seen, added, truth.errors(added), room.sigma[room.is_invented])
    l1, l1_given = (
        distance_errors(
            Blocks.of_voxels(*merged_fields(volume, own)[:2], np.nan), volume, truth.volume
        )
        for own in (proposal.fields, NOTHING_ADDED)
    )
    is_known = name_of(source) in [
        name for use in ("scans", "held_out") for name in loaded.training.get(use, ())
    ]
    notes = (f"the model learnt from a scan named {name_of(source)}, which flatters it",) * is_known
    return ScanEvaluation(len(frames), len(given), scores, l1, l1_given, (*scan.notes, *notes))
