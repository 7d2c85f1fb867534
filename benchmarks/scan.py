"""The built-in scan model on rooms that it never learnt from, beside the extension of planes."""

import argparse
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from terrasigma.io.depth_frames import DepthFrames
from terrasigma.scan.blocks import Blocks
from terrasigma.scan.fusion import seen_through
from terrasigma.scan.inventing import SEEN_THROUGH, propose
from terrasigma.scan.model import load_model
from terrasigma.scan.points import planes, thinned
from terrasigma.scan.scoring import (
    MISSING,
    RIGHT,
    Truth,
    distance_errors,
    is_within,
    score,
    surface_of,
)
from terrasigma.scan.sources import Reading, every_nth, frames_of, open_scan
from terrasigma.scan.surfaces import NOTHING_ADDED, merged_fields
from terrasigma.uncertainty.regression import HALF_WIDTH

SCANS = Path(__file__).resolve().parents[2] / "shared" / "data" / "scans"
ROOMS = "7scenes_redkitchen", "sun3d_office"
READING = Reading(every=20)


def readings(frames: DepthFrames) -> KDTree:
    """The frames' own points, one to 2 cm: a truth that owes nothing to our fusion."""

    def points(k: int) -> np.ndarray:
        depth, pose = frames.depth(k)[::2, ::2], frames.poses[k]
        local = (depth[..., None] * frames.camera.rays[::2, ::2])[(depth > 0) & (depth < 5)]
        return local @ pose[:3, :3].T + pose[:3, 3]

    return KDTree(thinned(map(points, range(len(frames))), 0.02))


def extended_planes(given: DepthFrames, seen: KDTree, reach: float) -> np.ndarray:
    """The plane through each flat point, out to `reach`, wherever no frame saw through it."""
    xyz = thinned([seen.data], 0.06)
    normals, roughness, _ = planes(xyz)
    xyz, normals = xyz[roughness < 0.01], normals[roughness < 0.01]
    along = np.cross(normals, [0.6, 0.64, 0.48])
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    steps = np.outer(np.linspace(0, reach, 4)[1:], np.exp(2j * np.pi * np.arange(8) / 8)).ravel()
    added = thinned((xyz + s.real * along + s.imag * np.cross(normals, along) for s in steps), 0.04)
    return added[~is_within(seen, added, 0.03) & (seen_through(given, added, SEEN_THROUGH) == 0)]


def show(label: str, figures: object) -> None:
    pairs = vars(figures).items()
    print(f"  {label}:", ", ".join(f"{k} {round(v, 3)}" for k, v in pairs), flush=True)


def show_misses(frames: DepthFrames, true: KDTree, seen: KDTree, added: KDTree) -> None:
    missing = true.data[~is_within(seen, true.data, MISSING)]
    is_found, away = is_within(added, missing, RIGHT), seen.query(missing)[0]
    agreeing = seen_through(frames, missing, -0.03) - seen_through(frames, missing, 0.03)
    for label, is_in in {
        "within 15 cm of the given surface": away <= 0.15,
        "further": away > 0.15,
        "that five frames or more agree on": agreeing >= 5,
        "that fewer do": agreeing < 5,
    }.items():
        print(f"  missing surface {label}: {is_in.mean():.0%}, recall {is_found[is_in].mean():.3f}")


def report(name: str, model_name: str) -> None:
    model, frames = load_model(model_name), frames_of(SCANS / name, READING)
    given, scan = every_nth(frames, READING.every), open_scan(frames, READING)
    volume, proposal = scan.volume, propose(scan, model)
    truth = Truth.of(frames, volume.grid, READING.max_depth)
    seen, limit = surface_of(given, volume.grid, READING.max_depth), model.calibration.max_sigma
    print(f"{name}: {len(given)} of {len(frames)} frames; up is {scan.axes[2].round(2)}")

    def show_scores(label: str, xyz: np.ndarray, sigma: np.ndarray) -> None:
        show(label, score(truth.points, seen, xyz, truth.errors(xyz), sigma))

    for most in (0.03, np.inf, limit):
        room = proposal.room(model, most)
        added, sigma = room.xyz[room.is_invented], room.sigma[room.is_invented]
        show_scores(f"sigma up to {most:.3f}", added, sigma)
    show_misses(frames, truth.points, seen, KDTree(added))
    raw = readings(frames)
    errors = raw.query(added)[0]
    errors[(errors > RIGHT) & (seen_through(frames, added, RIGHT) == 0)] = np.nan
    show("the same, by raw readings", score(raw, readings(given), added, errors, sigma))
    errors, sigma = truth.errors(room.xyz[~room.is_invented]), room.sigma[~room.is_invented]
    print(f"  measured points within their intervals: {np.mean(errors <= HALF_WIDTH * sigma):.3f}")
    for label, fields in (("l1", proposal.fields), ("l1 with nothing added", NOTHING_ADDED)):
        guess = Blocks.of_voxels(*merged_fields(volume, fields)[:2], np.nan)
        show(label, distance_errors(guess, volume, truth.volume))
    for reach in (0.1, 0.15):
        added = extended_planes(given, seen, reach)
        show_scores(f"planes out to {reach} m", added, np.ones(len(added)))
    cloud = open_scan(seen.data, Reading())
    room = propose(cloud, model).room(model, limit)
    label = f"as a bare cloud, whose up is {cloud.axes[2].round(2)}"
    show_scores(label, room.xyz[room.is_invented], room.sigma[room.is_invented])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rooms", nargs="*", default=ROOMS)
    parser.add_argument("--model", default="builtin")
    options = parser.parse_args()
    for room_name in options.rooms:
        report(room_name, options.model)
