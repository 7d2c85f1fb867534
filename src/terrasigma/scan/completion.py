"""`scan complete`: a partial scan in; a mesh and a cloud with sigma, and a report, out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from terrasigma import __version__
from terrasigma.errors import InputError
from terrasigma.io.outputs import check_output, make_folder, whole_folder
from terrasigma.nets.devices import pick_device
from terrasigma.progress import Progress, silent
from terrasigma.report.scan import render_completion
from terrasigma.scan.inventing import propose
from terrasigma.scan.model import ScanModel, load_model, model_path
from terrasigma.scan.next_views import View, next_views
from terrasigma.scan.rooms import save_cloud, save_mesh
from terrasigma.scan.sources import Reading, Source, files_of, name_of, open_scan
from terrasigma.scan.surfaces import merged_fields
from terrasigma.scan.volume_files import MEAN_FILE, STD_FILE, save_sdf

_NAMES = "mesh.ply", "cloud.laz", MEAN_FILE, STD_FILE, "report.html"


@dataclass(frozen=True)
class Completion:
    """Areas are in square metres."""

    mesh: Path
    cloud: Path
    mean: Path
    std: Path
    report: Path
    frames: int
    skipped: int
    voxel: float
    up: tuple[float, ...]
    measured_points: int
    invented_points: int
    measured_area: float
    invented_area: float
    left_out_area: float
    """Proposed, but less sure than `max_sigma`."""
    median_sigma: float
    """Of invented points, in metres."""
    max_sigma: float
    next_views: tuple[View, ...]
    notes: tuple[str, ...]


def prepared(
    model: str | Path | ScanModel, device: str, max_sigma: float | None
) -> tuple[ScanModel, float]:
    """The model on its device, and the limit to use with it."""
    if max_sigma is not None and not max_sigma >= 0:
        raise InputError(f"--max-sigma must be 0 or more metres, not {max_sigma:g}")
    place, loaded = (
        pick_device(device),
        model if isinstance(model, ScanModel) else load_model(model),
    )
    for member in loaded.members:
        member.to(place)
    return loaded, loaded.calibration.max_sigma if max_sigma is None else max_sigma


def complete(
    source: Source,
    output: str | Path,
    *,
    model: str | Path | ScanModel = "builtin",
    max_sigma: float | None = None,
    reading: Reading | None = None,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
) -> Completion:
    """Measured surface stays put. Invented surface is flagged, and is left out where a frame saw
    through it or where its sigma is over `max_sigma`, which by default is the model's own."""
    reading, folder = reading or Reading(), Path(output)
    loaded, limit = prepared(model, device, max_sigma)
    inputs = files_of(source) + ([] if isinstance(model, ScanModel) else [model_path(model)])
    make_folder(folder)
    for name in _NAMES:
        check_output(folder / name, inputs=inputs, overwrite=overwrite)
    scan = open_scan(source, reading, progress)
    proposal, volume = propose(scan, loaded, reading.max_depth, progress), scan.volume
    room, everything = proposal.room(loaded, limit), proposal.room(loaded, np.inf)
    if room.is_invented.all():
        raise InputError(f"{name_of(source)} shows no surface; check that it is in metres")
    invented, (mesh, cloud, mean, std, report) = room.is_invented, map(folder.joinpath, _NAMES)
    result = Completion(
        *(mesh, cloud, mean, std, report),
        frames=len(scan.frames) if scan.frames else 0,
        skipped=scan.frames.skipped if scan.frames else 0,
        voxel=volume.grid.voxel,
        up=tuple(scan.axes[2].tolist()),
        measured_points=int((~invented).sum()),
        invented_points=int(invented.sum()),
        measured_area=float(room.areas[~invented].sum()),
        invented_area=float(room.areas[invented].sum()),
        left_out_area=float(everything.areas.sum() - room.areas.sum()),
        median_sigma=float(np.median(room.sigma[invented])) if invented.any() else np.nan,
        max_sigma=limit,
        next_views=tuple(next_views(everything, volume, scan.axes)),
        notes=scan.notes,
    )
    label = "in memory" if isinstance(model, ScanModel) else Path(model).name
    with whole_folder(folder, last=report.name) as partial:
        save_mesh(partial / mesh.name, room)
        save_cloud(partial / cloud.name, room)
        voxels, *fields = merged_fields(volume, proposal.fields)
        for path, values in zip((mean, std), fields, strict=True):
            save_sdf(partial / path.name, volume.grid, voxels, values)
        page = render_completion(name_of(source), result, room, scan.axes, label, __version__)
        (partial / report.name).write_text(page, encoding="utf-8")
    return result
