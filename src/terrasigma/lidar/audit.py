"""`audit`: classified tiles in; each label's chance of being wrong, and places to check, out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from terrasigma import __version__
from terrasigma.compiled.workers import Workers
from terrasigma.errors import InputError, OutputError
from terrasigma.io.crs import declared_crs
from terrasigma.io.folders import Paths, tile_paths
from terrasigma.io.las import Tile, open_tile
from terrasigma.io.las_writer import check_tile_output
from terrasigma.io.outputs import check_output, whole_folder, writing
from terrasigma.io.units import resolve_units
from terrasigma.lidar.acceptance.contract import parse_contract, read_contract
from terrasigma.lidar.auditing import folder as layout
from terrasigma.lidar.auditing.geopackage import write_findings
from terrasigma.lidar.auditing.run import Run
from terrasigma.lidar.auditing.summary import Summary
from terrasigma.lidar.model import Model, load_model
from terrasigma.lidar.schemes import Scheme, load_scheme
from terrasigma.progress import Progress, silent
from terrasigma.report.audit import render_audit
from terrasigma.report.audit_facts import AuditFacts, CodeSummary, TileSummary
from terrasigma.report.finding import Finding

_WORST = 100


@dataclass(frozen=True)
class AuditResult:
    folder: Path
    report: Path
    findings_file: Path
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


def audit(
    sources: Paths,
    output: str | Path,
    *,
    scheme: str | Path | Scheme = "asprs",
    contract: str | Path | None = None,
    model: str | Path | Model | None = None,
    units: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
) -> AuditResult:
    """Find the labels that are likely to be wrong in classified LAS or LAZ files, or folders.

    The folder `output` gets a copy of each tile with `label_error` and `suggested_class`,
    findings.gpkg and report.html. Classes that `contract` requires are never excused as
    conventions. `overwrite` replaces an earlier audit, and keeps its verdicts.
    """
    folder, tiles = Path(output), [open_tile(path) for path in tile_paths(sources)]
    stated, loaded = load_scheme(scheme), model if isinstance(model, Model) else load_model(model)
    terms = read_contract(contract) if contract else None
    agreed = None if terms is None else parse_contract(terms, stated, str(contract))
    resolved = [resolve_units(tile, units) for tile in tiles]
    stale = _check_outputs(tiles, folder, overwrite)

    summary = Summary(stated)
    with whole_folder(folder, last=layout.INDEX) as staging, Workers(workers) as pool:
        run = Run(stated, loaded, agreed, staging, pool, progress)
        delivery = run.audit(list(zip(tiles, resolved, strict=True)), summary)
        if not any(code.assessed for code in summary.codes()):
            raise InputError(
                f"no point could be assessed; the scheme needs two or more of the model's classes, "
                f"which are {', '.join(loaded.class_names)}"
            )
        found = summary.ranked()
        findings = tuple(finding for finding, _ in found)
        classes = sorted(delivery.classes, key=lambda c: min(c.codes))
        settings = layout.Settings(
            stated, tuple(classes), units, terms, loaded.name, loaded.sha256, __version__
        )
        layout.write_index(staging / layout.INDEX, settings, summary.audited_tiles(), found)
        systems = {layout.copy_name(tile.path): declared_crs(tile).crs for tile in tiles}
        write_findings(staging / layout.FINDINGS, findings, systems)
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
            ", ".join(dict.fromkeys(filter(None, (u.crs_name for u in resolved)))) or None,
            (*summary.notes(), *delivery.conventions.notes(), *stale),
            __version__,
        )
        with writing(folder / layout.REPORT):
            page = render_audit(facts, findings, summary.excerpts())
            (staging / layout.REPORT).write_text(page, encoding="utf-8")

    overall = facts.overall
    return AuditResult(
        folder,
        folder / layout.REPORT,
        folder / layout.FINDINGS,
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
    )


def _check_outputs(tiles: Sequence[Tile], folder: Path, overwrite: bool) -> list[str]:
    """Returns a note on other tiles in the folder, if there are any."""
    if not tiles:
        raise InputError("there is nothing to audit; give one or more LAS or LAZ files")
    names = [layout.copy_name(tile.path) for tile in tiles]
    # Some disks do not tell letter cases apart.
    [(name, count)] = Counter(name.casefold() for name in names).most_common(1)
    if count > 1:
        raise InputError(f"{count} tiles are called {name}; rename them, or audit them apart")
    if folder.exists() and not folder.is_dir():
        raise OutputError(f"{folder} is a file; give a folder for the audit")
    others = {path.name for path in folder.glob("*.[lL][aA][sSzZ]")}
    if others and not layout.is_audit(folder):
        raise OutputError(
            f"{folder} holds tiles and no audit, so it may be a delivery; choose another folder"
        )
    for tile, name in zip(tiles, names, strict=True):
        check_tile_output(tile, folder / name)
        check_output(folder / name, inputs=[tile.path], overwrite=overwrite)
    for name in (layout.INDEX, layout.FINDINGS, layout.REPORT):
        check_output(folder / name, overwrite=overwrite)
    left = sorted(others.difference(names))
    return [f"{folder} also holds tiles that are not in this audit, such as {n}" for n in left[:1]]
