"""Classify a delivery into a folder."""

from collections.abc import Sequence
from dataclasses import replace

from terrasigma import __version__
from terrasigma.io.locations import Location
from terrasigma.lidar.classifying.job import Job
from terrasigma.lidar.classifying.result import ClassifyResult, Sums
from terrasigma.lidar.deliveries.folder import OutputFolder
from terrasigma.lidar.deliveries.journal import Receipt
from terrasigma.lidar.deliveries.members import Member
from terrasigma.lidar.deliveries.run import Run
from terrasigma.lidar.deliveries.studies import problems_of
from terrasigma.lidar.deliveries.tile_set import TileSet
from terrasigma.lidar.sources import from_records
from terrasigma.report.audit_facts import TileSummary
from terrasigma.report.totals import ClassTotals

REPORT = "report.html"


def classify_delivery(
    job: Job,
    tiles: TileSet,
    outputs: OutputFolder,
    given: tuple[Location, Location],
    other_inputs: Sequence[Location],
    *,
    report: bool,
    separate: bool,
    overwrite: bool,
) -> ClassifyResult:
    """`given` is the first input and the output folder, as the user wrote them."""
    first, folder = given
    tiles.open(job.units, separate, lambda tile: job.check_output(tile.tile, folder / tile.name))
    tiles.arrange()
    outputs.claim(other_inputs, [REPORT] * report, overwrite)
    run = Run(tiles, outputs)
    receipts = run.finish(job.run, from_records, job.key)

    members, problems = [*tiles.members.values()], problems_of(tiles)
    sums = Sums(job, members, {name: receipt.facts for name, receipt in receipts.items()})
    sums.notes = [*tiles.notes, *sums.notes, *outputs.strangers()]
    if not report and (folder / REPORT).exists():
        sums.notes.append(f"{folder / REPORT} is from an earlier run; --report writes it again")
    summaries = tuple(_summary(member, receipts[member.name]) for member in members)
    if report:
        from terrasigma.report.delivery import DeliveryFacts, render_delivery

        model, totals = job.model, sums.totals.by_code()
        facts = DeliveryFacts(
            *(summaries, totals, sums.names, sums.familiarity, problems),
            *(model.name, model.sha256, model.calibrated_on),
            *(sums.crs, tuple(sums.notes), __version__),
        )
        with outputs.summary_file(REPORT) as partial:
            partial.write_text(render_delivery(facts), encoding="utf-8")
    result = sums.result(first, folder, folder / REPORT if report else None)
    return replace(result, tiles=summaries, skipped=run.n_skipped, problems=problems)


def _summary(member: Member, receipt: Receipt) -> TileSummary:
    (totals := ClassTotals()).add_rows(receipt.facts["totals"])
    own = totals.overall()
    return TileSummary(
        *(member.name, receipt.source_sha256, own.points, own.errors, 0),
        *(
            tuple(receipt.facts["bounds"]),
            own.assessed,
            member.n_points - own.points,
            member.frame,
            member.tile.path.name,
        ),
    )
