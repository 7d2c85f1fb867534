"""Each checkpoint's residuals, or the reason why it has none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import InputError
from terrasigma.io.checkpoints import CheckpointFile
from terrasigma.io.crs import Unit
from terrasigma.io.units import Units
from terrasigma.lidar.blocks import CELL_METRES
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.positions.job import Tally
from terrasigma.lidar.positions.readings import WAYS, Placing, Reader, Way
from terrasigma.lidar.positions.tin import LONGEST_SIDE, NEAR_CELLS, nothing_found


@dataclass(frozen=True, eq=False)
class Residuals:
    file: CheckpointFile
    frame: int
    """That of most of the covered checkpoints."""
    units: Units
    in_file: NDArray[np.float64]
    """x, y and z in the tiles' own coordinates."""
    in_metres: NDArray[np.float64]
    residuals: NDArray[np.float64]
    sides: NDArray[np.float64]
    uncovered: list[str | None]
    inferred: list[str]


def find_residuals(
    file: CheckpointFile,
    placing: Placing,
    stated: tuple[Unit | None, Unit | None],
    tallies: Sequence[Tally],
    frames: Sequence[Sequence[Member]],
    max_gap: float,
) -> Residuals:
    """A checkpoint that several frames cover is measured in the first."""
    ground = nothing_found(len(WAYS) * len(file.names)).reshape(len(WAYS), -1)
    is_covered, counts = np.zeros(ground.shape, bool), np.zeros(len(frames), int)
    for tally in sorted(tallies, key=lambda tally: tally.frame):
        own = tally.ground
        assert own is not None
        covers = (own["side"] <= LONGEST_SIDE) & (own["gap"] <= max_gap) & ~is_covered
        better = covers | (~is_covered & (own["gap"] < ground["gap"]))
        ground[better], is_covered = own[better], is_covered | covers
        counts[tally.frame] += covers.sum()
    members = frames[frame := int(counts.argmax())]
    units, heights = members[0].units, np.where(is_covered, ground["z"], np.nan)
    reading, inferred = Reader(file, stated, units, heights, bool(placing.reprojection)).choose()
    way = reading.way

    xy, measured = (placing.in_file(own, way, units) for own in (placing.xy, file.measured))
    in_metres = units.from_file(xy)
    with np.errstate(invalid="ignore"):
        across = units.from_file(measured) - in_metres
    across[~np.isfinite(across).all(axis=1)] = np.nan
    chosen, swapped = WAYS.index(way), WAYS.index(Way(not way.is_swapped, way.unit))
    would_fit = np.abs(heights[swapped] - file.xyz[:, 2] * reading.up.size) < 1
    uncovered = [
        None if np.isfinite(dz) else _reason(z, found, fits)
        for dz, z, found, fits in zip(
            reading.dz, file.xyz[:, 2], ground[chosen], would_fit, strict=True
        )
    ]
    if not reading.count and not (np.isfinite(across).any() and np.isnan(file.xyz[:, 2]).all()):
        raise _none_covered(file, uncovered, ground[chosen], tallies, members)
    z = units.heights_to_file(file.xyz[:, 2] * reading.up.size)
    in_file, residuals = np.column_stack([xy, z]), np.column_stack([across, reading.dz])
    sides = ground["side"][chosen]
    return Residuals(file, frame, units, in_file, in_metres, residuals, sides, uncovered, inferred)


def _reason(z: float, found: np.void, fits_swapped: bool) -> str:
    if np.isnan(z):
        return "it has no elevation"
    if fits_swapped:
        return "its x and y seem to be swapped"
    if found["gap"] > NEAR_CELLS * CELL_METRES:
        return f"no ground within {NEAR_CELLS * CELL_METRES} m"
    if np.isnan(found["z"]):
        return f"outside the ground's edge, {found['gap']:.2f} m from its nearest point"
    return (
        f"in a gap in the ground, {found['gap']:.1f} m from the nearest corner of a triangle "
        f"{found['side']:.0f} m long"
    )


def _none_covered(
    file: CheckpointFile,
    reasons: list[str | None],
    ground: NDArray,
    tallies: Sequence[Tally],
    members: Sequence[Member],
) -> InputError:
    if not sum(tally.n_ground for tally in tallies):
        return InputError(
            "the tiles have no ground points to compare the checkpoints with; "
            "run `terrasigma classify` on them first, or give their --scheme"
        )
    if np.isfinite(ground["gap"][k := int(ground["gap"].argmin())]):
        return InputError(
            f"no checkpoint of {file.path} is covered by the ground (the nearest, "
            f"{file.names[k][:40]}: {reasons[k]}); check the tiles, or raise --max-gap-m"
        )
    first = members[0]
    (x, y), (east, north) = file.xyz[0, :2], (first.tile.mins + first.tile.maxs)[:2] / 2
    return InputError(
        f"no checkpoint of {file.path} is covered by the tiles, even with swapped axes or in other "
        f"units: the first is at ({x:.10g}, {y:.10g}), and {first.tile.path.name} at ({east:.10g}, "
        f"{north:.10g}) in {first.units.crs_name or 'no CRS'}; check the tiles, or give "
        "--checkpoint-crs"
    )
