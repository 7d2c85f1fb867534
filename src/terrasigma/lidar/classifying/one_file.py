"""Classify one file, perhaps with a page on it and the patches most worth labelling."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from terrasigma import __version__
from terrasigma.errors import OutputError
from terrasigma.io.las_writer import TileWriter, rewrite_tile
from terrasigma.io.locations import Location, plain
from terrasigma.io.outputs import check_output, remove_leftovers, whole_file, writing
from terrasigma.io.units import resolve_units
from terrasigma.lidar.class_sets import SET_FIELDS
from terrasigma.lidar.classifying.job import Classified, Job, Tally
from terrasigma.lidar.classifying.result import ClassifyResult, Sums
from terrasigma.lidar.deliveries.bench import Bench
from terrasigma.lidar.deliveries.members import Member, open_source, placed
from terrasigma.lidar.labelling import FIELDS
from terrasigma.lidar.patches import PATCH_FIELD, PatchFinder, locate
from terrasigma.lidar.staging import Parcel
from terrasigma.report.familiarity import SuggestedPatch
from terrasigma.report.points import ClassifiedPoints

_PATCH_FIELD = {PATCH_FIELD: "Number of the patch to label"}


@dataclass(frozen=True)
class OneFile:
    job: Job
    source: Location
    output: Location
    page: Location | None
    excerpt: Location | None
    patch_share: float
    other_inputs: Sequence[Location]
    overwrite: bool

    def absolute(self) -> Self:
        """For a worker, whose current folder is not ours."""
        paths = {k: path.absolute() for k, path in vars(self).items() if isinstance(path, Path)}
        return replace(self, **paths)  # type: ignore[arg-type]

    def __call__(self, bench: Bench) -> ClassifyResult:
        page, excerpt, suggests = self.page, self.excerpt, bool(self.page or self.excerpt)
        with ExitStack() as stack:
            member = self._open(stack, bench)
            tile, units = member.tile, member.units
            run = stack.enter_context(Classified(self.job, Parcel([member]), bench, suggests))
            fields, grid = run.labelling.fields, run.labelling.grid
            partial_page = stack.enter_context(whole_file(page)) if page else None
            if excerpt:
                copy = rewrite_tile(tile, excerpt, fields | _PATCH_FIELD, SET_FIELDS, excerpt=True)
                patch_writer = stack.enter_context(copy)
            # Entered last, so that it is finished first: it is the likeliest to fill the disk.
            writer = stack.enter_context(rewrite_tile(tile, self.output, fields, SET_FIELDS))
            finder = PatchFinder(grid, self.job.model, self.patch_share) if suggests else None
            tally = Tally(run, member, writer)
            for [results] in run.results():
                tally.add(results)
                if finder:
                    finder.add(units.to_metres(results.points), results.rows)
                bench.progress("Writing", results.first_row + len(results.points), tile.point_count)
            suggested, facts = finder.choose() if finder else (), tally.facts()
            sums, n_notes = Sums(self.job, [member], {member.name: facts}), len(writer.notes)
            if excerpt:
                _write_patches(run, member, patch_writer, suggested)
            if page and partial_page:
                html = self._page(run, member, sums, suggested)
                with writing(page):
                    partial_page.write_text(html, encoding="utf-8")
        sums.notes += writer.notes[n_notes:]
        return replace(
            sums.result(self.source, self.output, page),
            patches=tuple(patch.moved(units.to_file) for patch in suggested),
            patches_file=plain(excerpt) if excerpt else None,
        )

    def _open(self, stack: ExitStack, bench: Bench) -> Member:
        path, units, output = self.source, self.job.units, self.output
        remove_leftovers(output.parent, [output.name])
        source = open_source(path, path.absolute(), output.name, units, bench.scratch)
        if source.tile.stored != source.location:
            stack.callback(source.tile.stored.unlink)
        member = placed(source, resolve_units(source.tile, units))
        for written in filter(None, (output, self.excerpt)):
            self.job.check_output(source.tile, written)
        for written in filter(None, (output, self.page, self.excerpt)):
            check_output(written, inputs=[path, *self.other_inputs], overwrite=self.overwrite)
        if self.excerpt and self.excerpt.resolve() == output.resolve():
            raise OutputError(
                f"{self.excerpt} is also the output; choose another name for the patches"
            )
        return member

    def _page(
        self, run: Classified, member: Member, sums: Sums, patches: tuple[SuggestedPatch, ...]
    ) -> str:
        from terrasigma.report.classification import RunFacts, render_classification

        def chunks() -> Iterator[ClassifiedPoints]:
            for [results] in run.results():
                labels, xyz = results.rows, units.to_metres(results.points)
                fields = *labels.fields.T[: len(FIELDS)], labels.novelty
                yield ClassifiedPoints(xyz, labels.codes, *fields)

        units, model = member.units, self.job.model
        facts = RunFacts(
            input_name=self.source.name,
            output_name=self.output.name,
            model_name=model.name,
            model_sha256=model.sha256,
            calibrated_on=model.calibrated_on,
            crs_name=units.crs_name,
            units=f"{units.horizontal} across, {units.vertical} up",
            notes=tuple(sums.notes),
            class_names=sums.names,
            bounds=run.labelling.grid.bulk_bounds(),
            to_file=units.to_file,
            version=__version__,
            patches=patches,
            patches_name=self.excerpt.name if self.excerpt else "",
            given_units=self.job.units or "",
        )
        return render_classification(facts, chunks)


def _write_patches(
    run: Classified, member: Member, writer: TileWriter, patches: Sequence[SuggestedPatch]
) -> None:
    for [results] in run.results():
        points, labels = results.points, results.rows
        rows, numbers = locate(patches, member.units.to_metres(points))
        codes, fields = labels.codes[rows], np.column_stack([labels.fields[rows], numbers])
        codes[numbers == 0], fields[numbers == 0] = 0, np.nan
        writer.write(member.tile.points(points.records[rows]), codes, fields)
