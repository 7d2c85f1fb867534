import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import terrasigma
from terrasigma.cli import console, options
from terrasigma.cli.console import table
from terrasigma.cli.engine import Engine, with_engine

if TYPE_CHECKING:
    from terrasigma.report.accuracy_facts import Absolute, AccuracyResult

_EXIT_CODES = {"fail": console.REJECTED, "inconclusive": console.INCONCLUSIVE}
_LISTED = 8


def _option(metavar: str, text: str, section: str | None = "Checkpoints") -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=section)


@with_engine
def accuracy(
    sources: Annotated[
        list[str], typer.Argument(metavar="IN...", help=f"Tiles: {options.SOURCES_HELP}.")
    ],
    output: Annotated[
        str | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="Write a report, layers and tables here."
        ),
    ] = None,
    checkpoints: Annotated[
        str | None, _option("CSV", "Surveyed points, to compare with the ground class.")
    ] = None,
    checkpoint_units: Annotated[
        str | None,
        _option("UNITS", "Their units: m, cm, mm, ft, us-ft, or a pair such as m,us-ft."),
    ] = None,
    checkpoint_crs: Annotated[
        str | None, _option("CRS", "Their CRS, if not the tiles'. Heights are not transformed.")
    ] = None,
    target_z_cm: Annotated[
        float | None, _option("CM", "The vertical RMSE to meet on open ground (NVA).")
    ] = None,
    target_xy_cm: Annotated[float | None, _option("CM", "The horizontal RMSE to meet.")] = None,
    survey_z_cm: Annotated[
        float | None, _option("CM", "The checkpoints' own vertical RMSE.")
    ] = None,
    survey_xy_cm: Annotated[float | None, _option("CM", "Their own horizontal RMSE.")] = None,
    max_gap_m: Annotated[
        float, _option("M", "A checkpoint further than this from the ground's points is uncovered.")
    ] = 10.0,
    local_m: Annotated[
        float | None,
        _option("M", "The side of the squares of local RMSE. Default: to hold five points."),
    ] = None,
    quality_level: Annotated[
        str | None, _option("NAME", "The level that must be met: QL0, QL1, QL2 or QL3.", None)
    ] = None,
    thresholds: Annotated[
        Path | None, _option("FILE", "Your own quality levels, in TOML.", None)
    ] = None,
    strips: Annotated[
        str,
        _option("BY", "Tell strips apart by point source id or GPS time: auto, id or time.", None),
    ] = "auto",
    scheme: options.Scheme = "asprs",
    *,
    engine: Engine,
) -> None:
    """Measure positional accuracy: at checkpoints, between strips, and as density and voids.

    If a target or a level is given, it exits with 3 when that is missed, and with 4 when part of it
    cannot be tested.
    """
    with engine.running() as shared:
        result = terrasigma.accuracy(
            sources,
            output,
            checkpoints=checkpoints,
            checkpoint_units=checkpoint_units,
            checkpoint_crs=checkpoint_crs,
            target_z_cm=target_z_cm,
            target_xy_cm=target_xy_cm,
            survey_z_cm=survey_z_cm,
            survey_xy_cm=survey_xy_cm,
            max_gap_m=max_gap_m,
            local_m=local_m,
            quality_level=quality_level,
            thresholds=thresholds,
            strips=strips,
            scheme=scheme,
            **shared,
        )
    engine.finish(result, _describe(result))
    raise typer.Exit(_EXIT_CODES.get(result.verdict, 0))


def _describe(result: AccuracyResult) -> Iterator[str]:
    from terrasigma.report import accuracy_words as words

    if result.checkpoints:
        yield from _checkpoints(result, result.checkpoints)
        yield ""
    if result.strip_pairs:
        rmsdz = words.centimetres(result.strip_rmsdz)
        yield f"Between strips, by {result.strips_by}: RMSDz {rmsdz}."
        pairs = words.worst_first(result.strip_pairs)
        rows = [
            [
                f"{pair.second} from {pair.first}{words.surfaces(pair)}",
                f"{pair.patches:,}",
                words.bare(pair.rmsdz),
                words.bare(pair.offset_z, "+"),
                words.bare(pair.offset_z_error),
                words.bare(pair.offset_x, "+"),
                words.bare(pair.offset_y, "+"),
            ]
            for pair in pairs[:_LISTED]
        ]
        yield from table([["cm", "Patches", "RMSDz", "Up", "Std error", "East", "North"], *rows])
        if len(pairs) > _LISTED:
            yield f"and {len(pairs) - _LISTED:,} more that agree better"
        yield ""
    if not math.isnan(result.precision):
        yield f"Precision on smooth surfaces: {words.centimetres(result.precision)}."
    if result.voids:
        yield f"First returns: {words.amount('density', result.density)}."
        yield words.void_sentence(result.voids)
    yield from words.untested(result)
    yield " ".join(words.level_sentence(result)).strip()
    if result.report:
        yield f"Report: {result.report}"
    else:
        yield "Nothing was written. -o DIR adds a report, with maps and tables."


def _checkpoints(result: AccuracyResult, absolute: Absolute) -> Iterator[str]:
    from terrasigma.report import accuracy_words as words

    if absolute.all:
        count, total = absolute.all.errors.count, len(absolute.points)
        rmse = words.centimetres(result.rmse_z)
        yield f"Vertical RMSE: {rmse}, at {count:,} of {total:,} checkpoints."
    if absolute.horizontal:
        flat, whole = map(words.centimetres, (result.rmse_h, result.rmse_3d))
        yield f"Horizontal RMSE: {flat}. 3D RMSE: {whole}."
    rows = [
        [
            name,
            f"{own.count:,}",
            words.bare(own.rmse),
            words.span(own.rmse_interval),
            words.bare(own.mean, "+"),
        ]
        for name, own, _ in words.groups(absolute)
    ]
    yield from table([["cm", "Count", "RMSE", "95% interval", "Mean"], *rows])
    yield from words.warnings(absolute)
    yield from (f"  {point.name}: {point.uncovered}" for point in absolute.uncovered[:_LISTED])
    yield absolute.statement
