"""From a scan and a model to a surface with a sigma at each vertex."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from terrasigma.progress import Progress, silent
from terrasigma.scan.blocks import Blocks, Grid
from terrasigma.scan.calibration import signs_of
from terrasigma.scan.cloud_fusion import regridded
from terrasigma.scan.fusion import fuse_frames, seen_through
from terrasigma.scan.model import ScanModel
from terrasigma.scan.prediction import predict, resampled
from terrasigma.scan.rooms import Room
from terrasigma.scan.sources import Scan
from terrasigma.scan.surfaces import Surface, extract_surface
from terrasigma.scan.volume import FREE, USUAL_MAX_DEPTH, Volume

SEEN_THROUGH = 0.04
"""Metres beyond an invented vertex at which one frame's reading rules it out."""
_ALIGNED = np.cos(np.radians(2))


@dataclass(frozen=True, eq=False)
class Proposal:
    """All that an ensemble would add, before what is too unsure is left out."""

    volume: Volume
    fields: Blocks
    surface: Surface
    signs: NDArray[np.float64]
    """For the invented vertices, as calibration takes them."""

    def room(self, model: ScanModel, max_sigma: float) -> Room:
        surface, voxel = self.surface, self.volume.grid.voxel
        sigma = surface.noise * voxel
        sigma[surface.is_invented] = self.volume.widening * model.calibration.sigma(self.signs)
        kept = replace(surface, noise=sigma).only(~surface.is_invented | (sigma <= max_sigma))
        return Room.of(kept, kept.noise, self.volume)


def propose(
    scan: Scan, model: ScanModel, max_depth: float = USUAL_MAX_DEPTH, progress: Progress = silent
) -> Proposal:
    volume, grid = scan.volume, scan.volume.grid
    turn = scan.axes @ grid.axes.T
    is_upright = min(turn[2, 2], np.abs(turn[0]).max()) > _ALIGNED
    if grid.voxel == model.voxel and is_upright and not scan.is_thin:
        fields = predict(model.members, volume, progress=progress)
    else:
        # The network gets an upright copy at its own voxel. What was measured keeps its grid.
        own = Grid(scan.axes, grid.origin, model.voxel)
        copy = fuse_frames(scan.frames, own, max_depth) if scan.frames else regridded(volume, own)
        fields = resampled(predict(model.members, copy, progress=progress), own, grid)
    surface = extract_surface(volume, fields)
    invented, is_kept = surface.vertices[surface.is_invented], ~surface.is_invented
    is_possible = volume.codes.at(np.rint(invented).astype(np.int64)) != FREE
    if scan.frames:
        is_possible &= seen_through(scan.frames, grid.to_world(invented), SEEN_THROUGH) == 0
    is_kept[surface.is_invented] = is_possible
    surface = surface.only(is_kept)
    return Proposal(volume, fields, surface, signs_of(surface, grid.voxel, model.voxel))
