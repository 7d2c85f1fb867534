"""`apply`: corrected copies of an audited delivery, with a record of every change."""

import csv
import math
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from terrasigma.errors import OutputError
from terrasigma.io.las import Points, file_sha256, open_tile
from terrasigma.io.las_writer import rewrite_tile
from terrasigma.io.outputs import check_output, whole_folder, writing
from terrasigma.io.tables import Row, WriteRows, csv_table
from terrasigma.lidar import labelling
from terrasigma.lidar.auditing.folder import (
    FIELDS,
    INDEX,
    LABEL_ERROR,
    Audit,
    AuditedTile,
    is_audit,
    open_audit,
)
from terrasigma.lidar.reviewing.judged import AuditVerdicts, Judged
from terrasigma.lidar.reviewing.ledger import Ledger
from terrasigma.progress import Progress, silent
from terrasigma.report.delivery_facts import UNREADABLE

CHANGES, HASHES = "changes.csv", "tiles.csv"
_CHANGE_COLUMNS = (
    *("tile", "row", "x", "y", "z", "old_class", "new_class"),
    *("verdict_id", "reviewer", "time", "reason"),
)
_HASH_COLUMNS = "tile", "points", "changed", "delivered_sha256", "corrected_sha256"
# Our own fields that speak of the written class. The descriptions tell them from others' fields.
_ABOUT_THE_CLASS = {
    "confidence": labelling.FIELDS["confidence"],
    LABEL_ERROR: FIELDS[LABEL_ERROR],
}


@dataclass(frozen=True)
class CorrectedTile:
    output: Path
    points: int
    changed: int
    delivered_sha256: str
    corrected_sha256: str


@dataclass(frozen=True)
class ApplyResult:
    output: Path
    changes_file: Path
    hashes_file: Path
    changed: int
    """Points whose class differs from the delivered one: the rows of `changes_file`."""
    changed_copies: int
    """Those among them that are copies, in one tile's buffer, of another's points."""
    verdicts_applied: int
    """Those that changed a point. One that crosses seams counts once."""
    verdicts_unused: int
    """Those made on other versions of the tiles, or on other tiles."""
    tiles: tuple[CorrectedTile, ...]
    notes: tuple[str, ...]


def apply(
    folder: str | Path,
    output: str | Path,
    *,
    overwrite: bool = False,
    progress: Progress = silent,
) -> ApplyResult:
    """Copy every tile of the audit in `folder` to the folder `output`, as its review corrects it.

    Only confirmed points change. `changes.csv` lists them, and `tiles.csv` the files' hashes.
    """
    audit, output = open_audit(folder), Path(output)
    verdicts, tiles = AuditVerdicts(audit), list(audit.tiles.values())
    with writing(output):
        # "new/../delivery" exists only once "new" does.
        _check_folder(audit, output if output.exists() else output.resolve(), overwrite)
    for done, tile in enumerate(tiles, 1):
        audit.check_unchanged(tile)
        progress("Checking", done, len(tiles))
    check_output(output / CHANGES, overwrite=overwrite)

    corrected = []
    with whole_folder(output, last=HASHES) as staging:
        with csv_table(staging / CHANGES, _CHANGE_COLUMNS) as record:
            corrector = _Corrector(audit, verdicts, record)
            for done, tile in enumerate(tiles, 1):
                changed = corrector.copy(tile, staging / tile.name)
                hashes = tile.sha256, file_sha256(staging / tile.name)
                corrected.append(CorrectedTile(output / tile.name, tile.points, changed, *hashes))
                progress("Writing", done, len(tiles))
        with csv_table(staging / HASHES, _HASH_COLUMNS) as record:
            record(
                (t.output.name, t.points, t.changed, t.delivered_sha256, t.corrected_sha256)
                for t in corrected
            )

    return ApplyResult(
        output,
        output / CHANGES,
        output / HASHES,
        sum(tile.changed for tile in corrected),
        corrector.n_copies,
        len(corrector.applied),
        verdicts.n_unused,
        tuple(corrected),
        (*verdicts.notes(), *corrector.notes()),
    )


def _check_folder(audit: Audit, output: Path, overwrite: bool) -> None:
    """Creates nothing."""
    if not output.exists():
        return
    if not output.is_dir():
        raise OutputError(f"{output} is a file; give a folder for the corrected tiles")
    if is_audit(output):
        held = "an audit" if (output / INDEX).exists() else "a corridor"
        raise OutputError(f"{output} holds {held}; choose another folder for the corrected tiles")
    sources = [path for tile in audit.tiles.values() if (path := Path(tile.source)).exists()]
    homes = {home for path in sources for home in (path.parent, path.resolve().parent)}
    record = _read_record(output / HASHES)
    there = {name: file_sha256(output / name) for name in audit.tiles if (output / name).is_file()}
    # A delivery that was moved here is known by its hashes, unless we recorded such a byte copy.
    is_moved_here = any(
        found == audit.tiles[name].sha256 and (found, found) not in record
        for name, found in there.items()
    )
    if is_moved_here or any(map(output.samefile, homes)):
        raise OutputError(
            f"{output} holds the delivery itself; choose another folder for the corrected tiles"
        )
    written = {corrected for _, corrected in record}
    foreign = [name for name, found in there.items() if found not in written]
    foreign += [name for name in (CHANGES, HASHES) if not record and (output / name).is_file()]
    if foreign:
        raise OutputError(
            f"{output / foreign[0]} is not as `apply` recorded writing it, so it is never "
            "replaced; move it away, or choose another folder for the corrected tiles"
        )
    for name in (*audit.tiles, CHANGES, HASHES):
        check_output(output / name, overwrite=overwrite)


def _read_record(path: Path) -> set[tuple[str, ...]]:
    """Each tile's delivered and corrected hash. Empty unless the file is our own `HASHES`."""
    if path.is_file():
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = csv.reader(file)
            with suppress(csv.Error):
                if tuple(next(rows, ())) == _HASH_COLUMNS:
                    return {tuple(row[-2:]) for row in rows if len(row) == len(_HASH_COLUMNS)}
    return set()


class _Corrector:
    def __init__(self, audit: Audit, verdicts: AuditVerdicts, record: WriteRows) -> None:
        self._audit, self._verdicts, self._record = audit, verdicts, record
        self.applied: set[int] = set()
        self._blanked: set[str] = set()
        self.n_copies = self._n_moved = self._n_unindexed = 0

    def copy(self, tile: AuditedTile, path: Path) -> int:
        """Returns how many points changed."""
        source = tile.local_las()
        is_same_kind = source and source.suffix.lower() == path.suffix.lower()
        if source and is_same_kind and not self._verdicts.confirms_any(tile):
            shutil.copyfile(source, path)
            return 0
        opened = open_tile(source) if source else self._audit.open(tile)[0]
        buffer, n_changed = self._audit.buffer_rows(tile), 0
        self._n_moved += not source
        dropped = () if source else tuple(FIELDS)
        with rewrite_tile(opened, path, {}, dropped) as writer:
            for judged in self._verdicts.chunks(tile, opened):
                points, settled = judged.points, judged.settled
                differs = judged.codes[settled] != points.classification[settled]
                if differs.any():
                    changed, ids = settled[differs], judged.verdict_ids[differs]
                    self._record(self._changes(tile, judged, changed, ids))
                    self._blanked |= _blank_stale_fields(points, changed).difference(dropped)
                    self.applied.update(ids.tolist())
                    n_changed += len(changed)
                    self.n_copies += int(buffer.holds(judged.first_row + changed).sum())
                writer.write(points, judged.codes, np.empty((len(points), 0)))
        if source and is_same_kind and not n_changed:
            shutil.copyfile(source, path)
        else:
            self._n_unindexed += any(vlr.key[0] == "copc" for vlr in opened.header.vlrs)
        return n_changed

    def _changes(
        self, tile: AuditedTile, judged: Judged, changed: NDArray, ids: NDArray
    ) -> Iterator[Row]:
        points, opened = judged.points, judged.points.tile
        # Two digits finer than the file's steps, for its offsets, and no noise of binary fractions.
        decimals = 2 + math.ceil(-math.log10(np.abs(opened.scales).min()))
        xyz = (points.integer_xyz[changed] * opened.scales + opened.offsets).round(decimals)
        codes = points.classification[changed], judged.codes[changed]
        columns = judged.first_row + changed, *xyz.T, *codes, ids
        for numbers in zip(*(column.tolist() for column in columns), strict=True):
            verdict = self._verdicts.by_id[numbers[-1]]
            yield tile.name, *numbers, verdict.reviewer, verdict.time, verdict.reason

    def notes(self) -> Iterator[str]:
        if not self.applied:
            yield "no confirmed verdict changes a point, so the copies equal the delivery"
        if self._audit.is_corridor and (
            gaps := Ledger(self._audit, self._audit.findings()).reflights()
        ):
            ranks = ", ".join(str(finding.rank) for finding in gaps)
            yield f"these confirmed findings need a reflight, and change no point: {ranks}"
        if self._n_moved:
            yield (
                f"{self._n_moved:,} of the delivered files are no longer where they were audited, "
                "or are remote or not LAS, so their points are taken from the audited copies"
            )
        if lost := [p.tile for p in self._audit.problems() if p.kind == UNREADABLE]:
            yield f"unreadable tiles are left out: {len(lost):,}, such as {lost[0]}"
        if self._n_unindexed:
            yield f"{self._n_unindexed:,} of the tiles were COPC, and are now plain LAZ"
        for name in sorted(self._blanked):
            yield f"the field {name!r} described the old class, so it is NaN on changed points"


def _blank_stale_fields(points: Points, changed: NDArray) -> set[str]:
    """Returns their names."""
    stale = [
        field
        for field in points.tile.extra_fields
        if _ABOUT_THE_CLASS.get(field.name) == field.description
        and field.element == (np.dtype("<f4"), 1)
    ]
    for field in stale:
        points.records[:, field.start : field.end].view("<f4")[changed] = np.nan
    return {field.name for field in stale}
