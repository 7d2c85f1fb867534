"""`scan fuse`: frames or a cloud in; a volume, or its mesh, out."""

from dataclasses import dataclass
from pathlib import Path

from terrasigma.errors import OutputError
from terrasigma.extras import require_extra
from terrasigma.io.outputs import check_output
from terrasigma.progress import Progress, silent
from terrasigma.scan.sources import Reading, Source, files_of, open_scan
from terrasigma.scan.volume_files import lost_in_sdf, save_volume


@dataclass(frozen=True)
class Fusion:
    output: Path
    frames: int
    skipped: int
    """Frames whose pose was lost."""
    voxel: float
    up: tuple[float, ...]
    blocks: int
    free_volume: float
    """Cubic metres that were seen to be empty."""
    notes: tuple[str, ...]


def fuse(
    source: Source,
    output: str | Path,
    *,
    reading: Reading | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> Fusion:
    """The suffix of `output` picks SG-NN's `.sdf`, a `.ply` mesh, or `.tsdf`, which keeps all."""
    suffix = (output := Path(output)).suffix.lower()
    if suffix not in (".tsdf", ".sdf", ".ply"):
        raise OutputError(f"{output} must end in .tsdf, or .sdf for SG-NN, or .ply for a mesh")
    if suffix == ".ply":
        require_extra("scan", ("skimage",), "a mesh")
    check_output(output, inputs=files_of(source), overwrite=overwrite)
    scan = open_scan(source, reading or Reading(), progress)
    volume, frames = scan.volume, scan.frames
    if suffix == ".ply":
        from terrasigma.scan.rooms import Room, save_mesh
        from terrasigma.scan.surfaces import extract_surface

        surface = extract_surface(volume)
        save_mesh(output, Room.of(surface, surface.noise * volume.grid.voxel, volume))
    else:
        save_volume(output, volume, scan.axes)
    return Fusion(
        output,
        len(frames) if frames else 0,
        frames.skipped if frames else 0,
        volume.grid.voxel,
        tuple(scan.axes[2].tolist()),
        len(volume.codes.places),
        volume.free_volume,
        scan.notes + lost_in_sdf(volume) * (suffix == ".sdf"),
    )
