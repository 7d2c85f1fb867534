"""`audit`: classified tiles in; each label's chance of being wrong, and places to check, out."""

import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from terrasigma import __version__
from terrasigma.errors import OutputError
from terrasigma.io.crs import declared_crs
from terrasigma.io.folders import LAS_SUFFIXES, Paths, single_file, tile_paths
from terrasigma.io.las_writer import check_tile_output
from terrasigma.io.locations import Location, locate, plain
from terrasigma.io.outputs import check_output, make_folder, scratch_beside
from terrasigma.io.tile_index import TileIndex, read_index
from terrasigma.lidar.acceptance.contract import parse_contract, read_contract
from terrasigma.lidar.auditing import folder as layout
from terrasigma.lidar.auditing.checks import check_index, check_tiles
from terrasigma.lidar.auditing.excerpts import excerpts
from terrasigma.lidar.auditing.geopackage import write_findings
from terrasigma.lidar.auditing.inspection import Inspection
from terrasigma.lidar.auditing.job import Job
from terrasigma.lidar.auditing.scores import scores_name
from terrasigma.lidar.auditing.summary import Summary
from terrasigma.lidar.auditing.teaching import recall, teach
from terrasigma.lidar.deliveries.crews import hire
from terrasigma.lidar.deliveries.folder import OutputFolder
from terrasigma.lidar.deliveries.journal import Journal
from terrasigma.lidar.deliveries.members import Source, crs_names, output_name
from terrasigma.lidar.deliveries.run import Run
from terrasigma.lidar.deliveries.systems import crs_problems
from terrasigma.lidar.deliveries.tile_set import TileSet, named
from terrasigma.lidar.model import Model, load_model
from terrasigma.lidar.schemes import Scheme, load_scheme
from terrasigma.progress import Notify, Progress, silent, unheard
from terrasigma.report.audit import render_audit
from terrasigma.report.audit_facts import N_SECTIONS, AuditFacts, CodeSummary, TileSummary
from terrasigma.report.delivery_facts import Problem, problem_lines
from terrasigma.report.finding import Finding

_WORST = 100
_SUMMARIES = layout.INDEX, layout.FINDINGS, layout.REPORT
_NO_SOURCES = (
    "with --findings-only, `review`, `apply`, `accept` and `train` cannot use tiles that are "
    "remote, or not LAS or LAZ"
)
_DATED = (
    "the conventions are those that an earlier run learnt, so that unchanged tiles stay as they "
    "are; --overwrite learns them again"
)


@dataclass(frozen=True)
class AuditResult:
    folder: Path | str
    report: Path | str
    findings_file: Path | str
    points: int
    not_assessed: int
    """Points whose fields are NaN."""
    expected_errors: float
    """The sum of `label_error`: the models' own estimate, not a measurement."""
    points_in_findings: int
    findings: int
    worst_findings: tuple[Finding, ...]
    """The first hundred, by rank. `findings_file` has them all."""
    tiles: tuple[TileSummary, ...]
    codes: tuple[CodeSummary, ...]
    conventions: tuple[str, ...]
    undefined_codes: tuple[int, ...]
    is_unfamiliar: bool
    model: str
    model_sha256: str
    notes: tuple[str, ...]
    problems: tuple[Problem, ...]
    """What the checks of the files found, and the tiles that are left out."""
    skipped: int
    """How many tiles an earlier run had finished."""


def audit(
    sources: Paths,
    output: str | Path,
    *,
    scheme: str | Path | Scheme = "asprs",
    contract: str | Path | None = None,
    index: str | Path | None = None,
    findings_only: bool = False,
    model: str | Path | Model | None = None,
    units: str | None = None,
    separate: bool = False,
    workers: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    notify: Notify = unheard,
) -> AuditResult:
    """Check a delivery's files, and find the labels in them that are likely to be wrong.

    The folder `output` gets findings.gpkg, report.html and, unless `findings_only`, a copy of each
    tile with `label_error` and `suggested_class`. Classes that `contract` requires are never
    excused as conventions. `index` lists the tiles that should be there. `overwrite` replaces an
    earlier audit, and keeps its verdicts. The sources and the other options are as for `classify`.
    """
    folder = locate(output)
    paths = named(tile_paths(sources, las_first=True, outputs=folder), output_name)
    stated, loaded = load_scheme(scheme), model if isinstance(model, Model) else load_model(model)
    terms = read_contract(contract) if contract else None
    agreed = None if terms is None else parse_contract(terms, stated, str(contract))
    job = Job(stated, agreed, loaded, units, findings_only)
    listing = read_index(Path(index)) if index else None
    journal, is_one_file = Journal(folder.absolute(), "audit"), bool(single_file(sources))
    is_audit = (folder / layout.INDEX).exists()
    if (folder / layout.CORRIDOR_INDEX).exists() and not is_audit:
        raise OutputError(f"{folder} holds a corridor; choose another folder for the audit")
    if not (is_audit or journal.is_begun()):
        _check_no_tiles(folder)
    if is_audit and is_one_file:
        check_output(folder / layout.INDEX, overwrite=overwrite)
    relative: Callable[[str], str] = scores_name if findings_only else str

    with (
        hire(
            scheduler, workers, memory, scratch_beside(folder / layout.INDEX), progress, notify
        ) as crew,
        TileSet(paths, journal.outputs, crew, progress, notify, journal) as tiles,
        OutputFolder(tiles, journal, relative, hold=is_audit) as outputs,
    ):
        make_folder(folder)
        tiles.open(units, separate, bool if findings_only else partial(_check_copy, folder))
        problems = partial(_problems, job, tiles, _index_problems(listing, tiles))
        if findings_only and any(
            m.tile.stored != m.location or not isinstance(m.location, Path) for m in tiles.usable()
        ):
            tiles.note(_NO_SOURCES)
        tiles.arrange()
        outputs.claim(map(locate, filter(None, [contract, index])), _SUMMARIES, overwrite)
        run, stored = Run(tiles, outputs), None if is_one_file else recall(journal)
        taught = teach(job, run, stored, overwrite, lambda seen: _tell(notify, problems(seen)))
        delivery = taught.delivery
        receipts = run.finish(partial(job.run, delivery), job.measure, taught.options(job))

        summary = Summary(run, receipts, delivery)
        findings, members = tuple(f for f, _ in summary.found), tiles.members.values()
        notes = [*tiles.notes, *summary.notes(), *delivery.conventions.notes()]
        notes += outputs.strangers()
        facts = AuditFacts(
            summary.tiles(),
            summary.codes(),
            delivery.sentences(),
            summary.undefined_codes(),
            delivery.required,
            "given by the program" if isinstance(scheme, Scheme) else Path(scheme).name,
            loaded.name,
            loaded.sha256,
            summary.familiarity.is_low,
            crs_names(members),
            (*notes, *[_DATED] * taught.is_dated),
            __version__,
            problems(taught.inspections),
            Path(index).name if index else None,
        )
        classes = tuple(sorted(delivery.classes, key=lambda c: min(c.codes)))
        about_model = loaded.name, loaded.sha256, __version__
        settings = layout.Settings(stated, classes, units, terms, *about_model, findings_only)
        _write_summaries(run, job, summary, settings, facts)

    overall = facts.overall
    return AuditResult(
        plain(folder),
        plain(folder / layout.REPORT),
        plain(folder / layout.FINDINGS),
        overall.points,
        overall.points - overall.assessed,
        overall.expected_errors,
        overall.in_findings,
        len(findings),
        findings[:_WORST],
        facts.tiles,
        facts.codes,
        facts.conventions,
        facts.undefined_codes,
        facts.is_unfamiliar,
        loaded.name,
        loaded.sha256,
        facts.notes,
        facts.problems,
        run.n_skipped,
    )


def _check_copy(folder: Location, source: Source) -> None:
    check_tile_output(source.tile, folder / source.name)


def _check_no_tiles(folder: Location) -> None:
    if folder.is_dir() and any(path.suffix.lower() in LAS_SUFFIXES for path in folder.iterdir()):
        raise OutputError(
            f"{folder} holds tiles and no audit, so it may be a delivery; choose another folder"
        )


def _index_problems(index: TileIndex | None, tiles: TileSet) -> list[Problem]:
    delivered = {path.name: tiles.stated_bounds(name) for name, path in tiles.paths.items()}
    return check_index(index, delivered, tiles.systems[0].declared.crs) if index else []


def _problems(
    job: Job, tiles: TileSet, of_index: list[Problem], inspections: dict[str, Inspection]
) -> tuple[Problem, ...]:
    own = {tiles.paths[name].name: inspections[name] for name in tiles.members}
    of_points = check_tiles(own, job.scheme, job.contract)
    return (*tiles.problems(), *crs_problems(tiles.systems), *of_index, *of_points)


def _tell(notify: Notify, problems: Iterable[Problem]) -> None:
    for line in re.split(r"\n(?! )", "\n".join(problem_lines(problems))):
        if line:
            notify(" ".join(line.split()))


def _write_summaries(
    run: Run, job: Job, summary: Summary, settings: layout.Settings, facts: AuditFacts
) -> None:
    findings = [finding for finding, _ in summary.found]
    systems = {name: declared_crs(member.tile).crs for name, member in run.tiles.members.items()}
    page = render_audit(facts, findings, excerpts(summary.found[:N_SECTIONS], run, job.measure))
    with ExitStack() as stack:
        # None is renamed until all are whole; and the index, which vouches for the others, last.
        files = {name: stack.enter_context(run.folder.summary_file(name)) for name in _SUMMARIES}
        tiles = summary.audited_tiles()
        layout.write_index(files[layout.INDEX], settings, tiles, summary.found, facts.problems)
        write_findings(files[layout.FINDINGS], findings, systems, facts.tiles, facts.problems)
        files[layout.REPORT].write_text(page, encoding="utf-8")
        run.folder.release()
