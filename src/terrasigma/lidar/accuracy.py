"""Positional accuracy: against checkpoints, between strips, and as density and voids."""

import math
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from terrasigma.errors import InputError
from terrasigma.io.checkpoints import read_checkpoints
from terrasigma.io.folders import Paths, listed
from terrasigma.io.locations import Location, locate, plain
from terrasigma.lidar.deliveries.members import crs_names
from terrasigma.lidar.deliveries.studies import Study, notes_of, problems_of
from terrasigma.lidar.deliveries.sweeps import walk
from terrasigma.lidar.positions.absolute import Aims, assess, cautions
from terrasigma.lidar.positions.job import Job
from terrasigma.lidar.positions.levels import level_named, load_levels
from terrasigma.lidar.positions.marks import Marker
from terrasigma.lidar.positions.readings import placing_of, stated_units
from terrasigma.lidar.positions.relative import compare_strips
from terrasigma.lidar.positions.residuals import find_residuals
from terrasigma.lidar.positions.standing import Standing
from terrasigma.lidar.positions.strips import AUTO, BY_ID, BY_TIME
from terrasigma.lidar.positions.survey import Survey
from terrasigma.lidar.schemes import Scheme, load_scheme
from terrasigma.progress import Notify, Progress, silent, unheard
from terrasigma.report.accuracy_facts import AccuracyResult


def accuracy(
    sources: Paths,
    output: str | Location | None = None,
    *,
    checkpoints: str | Location | None = None,
    checkpoint_units: str | None = None,
    checkpoint_crs: str | None = None,
    target_z_cm: float | None = None,
    target_xy_cm: float | None = None,
    survey_z_cm: float | None = None,
    survey_xy_cm: float | None = None,
    max_gap_m: float = 10.0,
    local_m: float | None = None,
    quality_level: str | None = None,
    thresholds: str | Path | None = None,
    strips: str = AUTO,
    scheme: str | Path | Scheme = "asprs",
    units: str | None = None,
    separate: bool = False,
    workers: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = unheard,
) -> AccuracyResult:
    """Measure tiles against quality levels, and against `checkpoints` if there are any.

    With an `output` folder it also writes a report, a GeoPackage, the residuals and the result.
    Results are in metres, and NaN where they could not be tested.
    """
    levels = load_levels(thresholds)
    required = None if quality_level is None else level_named(levels, str(quality_level))
    target_z = _positive("--target-z-cm", target_z_cm) / 100
    aims = Aims(
        required.limits.get("rmse_z", math.nan) if required and target_z_cm is None else target_z,
        _positive("--target-xy-cm", target_xy_cm) / 100,
        0.0 if survey_z_cm == 0 else _positive("--survey-z-cm", survey_z_cm) / 100,
        0.0 if survey_xy_cm == 0 else _positive("--survey-xy-cm", survey_xy_cm) / 100,
        _positive("--local-m", local_m),
    )
    max_gap, marker = _positive("--max-gap-m", max_gap_m), Marker.of(load_scheme(scheme))
    if strips not in (AUTO, BY_ID, BY_TIME):
        raise InputError(f"--strips takes {AUTO}, {BY_ID} or {BY_TIME}, not {strips!r}")
    if aims.local_side < 1:
        raise InputError(f"--local-m takes 1 or more, not {local_m}")
    for option, value in {
        "--checkpoint-units": checkpoint_units,
        "--checkpoint-crs": checkpoint_crs,
        "--target-z-cm": target_z_cm,
        "--target-xy-cm": target_xy_cm,
        "--survey-z-cm": survey_z_cm,
        "--survey-xy-cm": survey_xy_cm,
        "--local-m": local_m,
    }.items():
        if checkpoints is None and value is not None:
            raise InputError(f"{option} means nothing without checkpoints; give --checkpoints")
    if scheduler and output is None:
        raise InputError("--scheduler needs -o DIR, a folder that every worker can reach")
    file = None if checkpoints is None else read_checkpoints(locate(checkpoints))
    stated = stated_units(file, checkpoint_units, checkpoint_crs) if file else (None, None)

    with ExitStack() as stack:
        names: Sequence[str] = ()
        if output is None:
            folder = locate(stack.enter_context(tempfile.TemporaryDirectory(prefix="terrasigma-")))
        else:
            # GDAL and the page's libraries load only when there is something to write.
            from terrasigma.lidar.positions import files

            folder, names = locate(output), files.NAMES
        sources = listed(sources)
        study = Study(sources, units, separate, workers, memory, scheduler, progress, notify)
        tiles = stack.enter_context(
            study.tiles(folder, names, overwrite, [file.path] if file else [])
        )
        crs = tiles.systems[0].declared.crs
        placing = placing_of(file, checkpoint_crs, crs) if file else None
        tallies = walk(tiles, Job(marker, strips, placing, tiles.folder), marker, "Measuring")
        survey = Survey(tallies, tiles.layout.frames)
        if not survey.frames:
            raise InputError("the tiles have no points to measure, or only withheld ones")

        found, absolute, notes = None, None, notes_of(tiles)
        if file and placing:
            found = find_residuals(file, placing, stated, tallies, tiles.layout.frames, max_gap)
            absolute = assess(found, aims)
            notes += [*file.notes, *found.inferred, *cautions(absolute)]
        relative = compare_strips(tallies)
        notes += relative.notes
        standing = Standing(survey, relative, absolute, levels, required)
        if standing.voids and standing.voids.count and not any(t.n_water for t in tallies):
            notes.append("no point is classed as water, so water excuses no void")
        rmse_v = absolute.all.rmse_v if absolute and absolute.all else math.nan
        rmse_h = absolute.horizontal.rmse_h if absolute and absolute.horizontal else math.nan
        result = AccuracyResult(
            rmse_z=absolute.all.errors.rmse if absolute and absolute.all else math.nan,
            rmse_v=rmse_v,
            rmse_h=rmse_h,
            rmse_3d=math.hypot(rmse_h, rmse_v),
            strip_rmsdz=relative.rmsdz,
            precision=relative.precision,
            density=standing.density,
            quality_level=standing.best,
            required_level=required.name if required else None,
            verdict=standing.verdict,
            not_tested=dict(standing.not_tested()),
            levels=standing.verdicts,
            checkpoints=absolute,
            strips_by=relative.basis,
            strips=relative.strips,
            strip_pairs=relative.pairs,
            voids=standing.voids,
            area=survey.area if standing.voids else math.nan,
            points=sum(int(tally.strip_points.sum()) for tally in tallies),
            first_returns=survey.first_returns,
            tiles=len(tiles.members),
            crs=crs_names(tiles.members.values()),
            report=None if output is None else plain(folder / files.PAGE),
            notes=tuple(notes),
            problems=problems_of(tiles),
        )
        if output is not None:
            others = len(sources) - 1
            subject = locate(sources[0]).name + f" and {others:,} more" * bool(others)
            files.write_files(
                folder, result, subject, survey, standing.gauge, relative.compared, found
            )
    return result


def _positive(option: str, value: float | None) -> float:
    """NaN if it is not given."""
    if value is not None and not 0 < value < math.inf:
        raise InputError(f"{option} takes a number above 0, not {value}")
    return math.nan if value is None else float(value)
