"""Accuracy against checkpoints."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from terrasigma.io.checkpoint_columns import VVA
from terrasigma.lidar.positions.errors import (
    blunders_in,
    errors_of,
    rms,
    rmse_interval,
    with_survey,
)
from terrasigma.lidar.positions.links import squares_of
from terrasigma.lidar.positions.residuals import Residuals
from terrasigma.report.accuracy_facts import (
    FAIL,
    PASS,
    UNTESTED,
    Absolute,
    Checkpoint,
    Errors,
    Horizontal,
    LocalArea,
    Vertical,
)
from terrasigma.report.accuracy_words import LEAST_CHECKPOINTS, centimetres, listed, statement
from terrasigma.report.axes import round_up

_LOCAL_COUNT, _LEAST_TO_MISS = 5, 3
# No survey is this many metres out, up or across.
_OTHER_DATUM, _OTHER_GRID = 1, 10


@dataclass(frozen=True)
class Aims:
    """In metres. NaN where none is given."""

    target_z: float
    target_xy: float
    survey_z: float
    survey_xy: float
    local_side: float


def assess(found: Residuals, aims: Aims) -> Absolute:
    file, (dx, dy, dz) = found.file, found.residuals.T
    is_covered, is_measured = np.isfinite(dz), np.isfinite(dx + dy)
    is_vegetated = np.array([cover == VVA for cover in file.covers])
    survey_z, survey_xy = np.nan_to_num([aims.survey_z, aims.survey_xy]).tolist()
    names = np.array(file.names, object)
    # Vegetated checkpoints have no target, so they are judged among themselves.
    is_high = blunders_in(np.where(is_vegetated, np.nan, dz), aims.target_z)
    is_high |= blunders_in(np.where(is_vegetated, dz, np.nan), math.nan)
    is_east, is_north = (blunders_in(axis, aims.target_xy) for axis in (dx, dy))

    def errors(axis: NDArray, rows: NDArray, is_blunder: NDArray, target: float) -> Errors:
        return errors_of(axis[rows], names[rows].tolist(), is_blunder[rows], target)

    def vertical(rows: NDArray[np.bool_], target: float) -> Vertical | None:
        if not rows.any():
            return None
        own = errors(dz, rows, is_high, target)
        return Vertical(
            own, math.hypot(own.rmse, survey_z), with_survey(own.rmse_interval, survey_z)
        )

    horizontal = None
    if is_measured.any():
        x = errors(dx, is_measured, is_east, aims.target_xy)
        y = errors(dy, is_measured, is_north, aims.target_xy)
        interval = with_survey(rmse_interval(dx[is_measured], dy[is_measured]), survey_xy)
        horizontal = Horizontal(x, y, math.hypot(x.rmse, y.rmse, survey_xy), interval)

    nva = vertical(is_covered & ~is_vegetated, aims.target_z)
    side, areas, local = _local_areas(found, ~is_vegetated, aims)
    columns = zip(
        file.names,
        *found.in_file.T.tolist(),
        file.covers,
        *found.residuals.T.tolist(),
        found.sides.tolist(),
        local.tolist(),
        (is_high | is_east | is_north).tolist(),
        found.uncovered,
        strict=True,
    )
    absolute = Absolute(
        file=file.path.name,
        all=vertical(is_covered, aims.target_z),
        nva=nva,
        vva=vertical(is_covered & is_vegetated, math.nan),
        horizontal=horizontal,
        survey_z=aims.survey_z,
        survey_xy=aims.survey_xy,
        target_z=aims.target_z,
        target_xy=aims.target_xy,
        vertical_verdict=verdict(nva.rmse_v if nva else math.nan, aims.target_z),
        horizontal_verdict=verdict(horizontal.rmse_h if horizontal else math.nan, aims.target_xy),
        statement="",
        reading=tuple(found.inferred),
        local_side=side,
        local_areas=areas,
        points=tuple(Checkpoint(*row) for row in columns),
    )
    return replace(absolute, statement=statement(absolute))


def verdict(measured: float, most: float) -> str:
    if math.isnan(measured + most):
        return UNTESTED
    return PASS if round(measured - most, 9) <= 0 else FAIL


def cautions(absolute: Absolute) -> list[str]:
    notes, points = [], absolute.points
    if untyped := [p.name for p in points if p.cover is None and not p.uncovered]:
        which = listed(untyped) if any(p.cover for p in points) else "the checkpoints"
        notes.append(f"nothing says whether {which} are vegetated, so they count as NVA")
    if absolute.nva and absolute.nva.errors.count < LEAST_CHECKPOINTS:
        count = absolute.nva.errors.count
        notes.append(f"ASPRS asks for {LEAST_CHECKPOINTS} NVA checkpoints, and there are {count}")
    for survey, target in (
        (absolute.survey_z, absolute.target_z),
        (absolute.survey_xy, absolute.target_xy),
    ):
        if 2 * survey > target:
            notes.append(
                f"checkpoints good to {centimetres(survey)} are not twice as accurate as the "
                f"target of {centimetres(target)}, as ASPRS asks"
            )
    if absolute.all and abs(median := absolute.all.errors.median) > _OTHER_DATUM:
        notes.append(
            f"the ground lies {abs(median):,.2f} m {'above' if median > 0 else 'below'} the "
            "checkpoints; do the two share a vertical datum and unit?"
        )
    if (flat := absolute.horizontal) and math.hypot(flat.x.median, flat.y.median) > _OTHER_GRID:
        notes.append(
            f"the measured positions lie {flat.rmse_h:,.0f} m from the surveyed ones; do the two "
            "share a CRS, a unit and the order of their axes?"
        )
    return notes


def _local_areas(
    found: Residuals, is_open: NDArray[np.bool_], aims: Aims
) -> tuple[float, tuple[LocalArea, ...], NDArray]:
    """The paper's equation 5, on squares. Also each checkpoint's square's RMSE."""
    dz, side = found.residuals[:, 2], aims.local_side
    rows, local, areas = np.flatnonzero(np.isfinite(dz)), np.full(len(dz), np.nan), []
    if not len(rows):
        return side, (), local
    side = _fitting_side(found.in_metres[rows]) if math.isnan(side) else side
    corners, square = squares_of(found.in_metres[rows], side)
    groups = np.split(rows[square.argsort()], np.bincount(square).cumsum()[:-1])
    for (x, y), own in zip(found.units.to_file(corners + side / 2).tolist(), groups, strict=True):
        local[own], nva = rms(dz[own]), dz[own[is_open[own]]]
        rmse_v = math.hypot(rms(nva), np.nan_to_num(aims.survey_z))
        misses = len(nva) >= _LEAST_TO_MISS and verdict(rmse_v, aims.target_z) == FAIL
        mean = float(dz[own].mean())
        areas.append(LocalArea(x, y, len(own), rms(dz[own]), mean, len(nva), rmse_v, misses))
    return side, tuple(areas), local


def _fitting_side(xy: NDArray[np.float64]) -> float:
    """The least round one at which most checkpoints have enough others in their square."""
    side, span = 10.0, np.ptp(xy, axis=0).max()
    while side < span:
        square = squares_of(xy, side)[1]
        if np.median(np.bincount(square)[square]) >= _LOCAL_COUNT:
            break
        side = round_up(1.5 * side)
    return side
