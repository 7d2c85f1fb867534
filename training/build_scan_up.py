"""Fit the weights by which a cloud's up is told, on simulated rooms; and try them on real ones."""

import numpy as np
from build_scan import CREDITS, SCANS, real_room
from scipy.optimize import minimize
from scipy.special import log_softmax

from terrasigma.io.depth_frames import DepthFrames
from terrasigma.scan.examples import simulated_scan, with_frames_removed
from terrasigma.scan.sources import Reading, from_frames
from terrasigma.scan.upright import cues_of_up

WAYS = np.vstack([np.eye(3)[::-1], -np.eye(3)])
"""The first is up."""


def cases(frames: DepthFrames, random: np.random.Generator) -> list:
    found = []
    for _ in range(4):
        xyz, normals = from_frames(
            with_frames_removed(frames, random), Reading()
        ).volume.crossings()
        found.append([cues_of_up(0.04 * xyz[::9], normals[::9], way) for way in WAYS])
    return found


if __name__ == "__main__":
    random = np.random.default_rng(0)
    simulated = np.concatenate([cases(simulated_scan(5, k, 64), random) for k in range(50)])
    real = np.array([cases(real_room(SCANS / name), random) for name in CREDITS])
    weights = minimize(
        lambda own: -log_softmax(simulated @ own, 1)[:, 0].mean() + 1e-3 * own @ own, np.zeros(8)
    ).x
    print(weights.round(1), "simulated", np.mean((simulated @ weights).argmax(-1) == 0))
    print("real", np.mean((real @ weights).argmax(-1) == 0, axis=1))
    print("by area alone", np.mean((real[..., :3] ** 2).sum(-1).argmax(-1) == 0, axis=1))
