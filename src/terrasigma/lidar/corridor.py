"""`corridor`: classified tiles in; towers, spans, conductors, clearances and findings out."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from terrasigma import __version__
from terrasigma.errors import InputError
from terrasigma.io.crs import declared_crs
from terrasigma.io.folders import Paths
from terrasigma.io.geopackage import CommonSystem, write_layers
from terrasigma.io.locations import Location, locate, plain
from terrasigma.lidar.auditing.folder import CORRIDOR_INDEX, REPORT
from terrasigma.lidar.corridor_files import folder as layout
from terrasigma.lidar.corridor_files.layers import corridor_layers, write_csv
from terrasigma.lidar.corridor_files.queue import Queue
from terrasigma.lidar.corridor_files.witness import Witness
from terrasigma.lidar.corridors.analysis import Analysis, Options, analyse, parse_limits
from terrasigma.lidar.deliveries.members import Member, crs_names
from terrasigma.lidar.deliveries.studies import Study, notes_of, problems_of
from terrasigma.lidar.schemes import Scheme, load_scheme
from terrasigma.progress import Notify, Progress, silent, unheard
from terrasigma.report.corridor import CorridorFacts, render_corridor
from terrasigma.report.corridor_facts import Clearance, Conductor, Fault, Span, Tower
from terrasigma.report.corridor_summary import PROFILES, Counts, Summary, profile_name
from terrasigma.report.delivery_facts import Problem
from terrasigma.report.profile import render_profile

_NO_REVIEW = "`review`, `apply` and `train` cannot use tiles that are remote, or not LAS or LAZ"


@dataclass(frozen=True)
class CorridorResult:
    folder: Path | str
    report: Path | str
    geopackage: Path | str
    tables: dict[str, Path | str]
    """The CSV files of clearances, conductors, spans, towers and findings."""
    profiles: Path | str
    """The folder with a drawing of each span."""
    counts: Counts
    rms: float
    """Of the assigned wire points' distances from their conductors, in metres."""
    limits: dict[str, float]
    towers: tuple[Tower, ...]
    spans: tuple[Span, ...]
    conductors: tuple[Conductor, ...]
    clearances: tuple[Clearance, ...]
    """The likeliest to be inside its limit first."""
    findings: tuple[Fault, ...]
    """By rank."""
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]


def corridor(
    sources: Paths,
    output: str | Path,
    *,
    limit: float | str | Mapping[str, float] | None = None,
    position_error: float | None = None,
    scheme: str | Path | Scheme = "asprs",
    units: str | None = None,
    separate: bool = False,
    workers: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = unheard,
) -> CorridorResult:
    """Fit the power lines in classified tiles, measure their clearances, and find their faults.

    `limit` is the least clearance: metres, or text such as "15ft" or "vegetation=3,ground=7.5".
    `position_error` is one sigma of a point, in metres; by default it is measured on the wires.
    The folder `output` gets a GeoPackage, tables, profiles, a report and a queue for `review`.
    `overwrite` replaces an earlier run, and keeps its verdicts. The sources and the other options
    are as for `classify`.
    """
    options = Options(load_scheme(scheme), parse_limits(limit), position_error)
    folder = locate(output)
    layout.check_folder(folder, overwrite)
    study = Study(sources, units, separate, workers, memory, scheduler, progress, notify)
    with layout.unmade_on_failure(folder), study.tiles(folder, layout.OUTPUTS, overwrite) as tiles:
        _check_units(tiles.members)
        analysis = analyse(tiles, options, Witness)
        members, lines = tiles.members, analysis.lines
        if any(
            m.tile.stored != m.location or isinstance(plain(m.location), str)
            for m in members.values()
        ):
            tiles.note(_NO_REVIEW)
        facts = CorridorFacts(
            Summary(lines),
            {name: member.units for name, member in members.items()},
            crs_names(members.values()),
            "given by the program" if isinstance(scheme, Scheme) else Path(scheme).name,
            position_error,
            (*notes_of(tiles), *analysis.notes),
            problems_of(tiles),
            __version__,
        )
        with layout.NewFiles(folder) as files:
            # The index vouches for the others.
            index = files.file(CORRIDOR_INDEX)
            queue = Queue(members, analysis.observed, lines.faults, analysis.rows)
            queue.write(index, files.file, options.scheme, units, facts.problems)
            _write_layers(files, analysis, members)
            _write_drawings(files, analysis, facts, progress)
    return _result(folder, facts)


def _check_units(members: Mapping[str, Member]) -> None:
    """A tile that lost its CRS, among others that have one, shares their frame and their units."""
    known = {member.frame for member in members.values() if not member.units.assumed}
    if unknown := [m for m in members.values() if m.n_points and m.frame not in known]:
        more = f" (nor have {len(unknown) - 1:,} more)" * bool(unknown[1:])
        raise InputError(
            f"{unknown[0].tile.path} has no CRS that gives its units{more}, and feet read as "
            "metres would make every clearance wrong; give --units m, ft or us-ft"
        )


def _write_layers(
    files: layout.NewFiles, analysis: Analysis, members: Mapping[str, Member]
) -> None:
    common = CommonSystem({name: declared_crs(m.tile).crs for name, m in members.items()})
    layers = corridor_layers(analysis.lines, analysis.drawings, common)
    write_layers(files.file(layout.GEOPACKAGE), layers, common.crs)
    in_degrees = any(member.units.zone for member in members.values())
    for layer in layers:
        write_csv(files.file(layout.TABLES[layer.name]), layer, in_degrees)


def _write_drawings(
    files: layout.NewFiles, analysis: Analysis, facts: CorridorFacts, progress: Progress
) -> None:
    summary, profiles, shown = facts.summary, analysis.drawings.profiles, {}
    for done, profile in enumerate(profiles, 1):
        svg = render_profile(summary, profile)
        files.file(profile_name(profile.span)).write_bytes(layout.signed(svg.encode()))
        if profile.span in summary.drawn:
            shown[profile.span] = svg
        progress("Drawing", done, len(profiles))
    page = render_corridor(facts, analysis.drawings, shown)
    files.file(REPORT).write_text(page, encoding="utf-8")


def _result(folder: Location, facts: CorridorFacts) -> CorridorResult:
    lines = facts.summary.lines
    return CorridorResult(
        plain(folder),
        plain(folder / REPORT),
        plain(folder / layout.GEOPACKAGE),
        {name: plain(folder / file) for name, file in layout.TABLES.items()},
        plain(folder / PROFILES),
        facts.summary.counts,
        lines.rms,
        lines.limits,
        lines.towers,
        lines.spans,
        lines.conductors,
        lines.clearances,
        lines.faults,
        facts.notes,
        facts.problems,
    )
