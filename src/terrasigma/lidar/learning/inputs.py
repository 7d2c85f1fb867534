"""The tiles to train on: as labelled, or from an audit's folder, as its review left them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from terrasigma.errors import InputError
from terrasigma.io.folders import Paths, listed, tile_paths
from terrasigma.io.las import Tile, open_tile
from terrasigma.io.units import Units, resolve_units
from terrasigma.lidar.auditing.folder import LABEL_ERROR, Audit, AuditedTile, is_audit, open_audit
from terrasigma.lidar.learning.surveys import DOUBTED, REVIEWED, Marked
from terrasigma.lidar.reviewing.judged import AuditVerdicts
from terrasigma.lidar.schemes import Scheme
from terrasigma.lidar.sources import Measured, from_records, from_tile

DOUBTED_ABOVE = 0.25
"""A label that no verdict settles is not trusted if its `label_error` is higher."""


@dataclass(frozen=True)
class LabelledTile:
    tile: Tile
    units: Units

    def chunks(self) -> Iterator[Measured]:
        return from_tile(self.tile, self.units)


@dataclass(frozen=True)
class ReviewedTile(LabelledTile):
    audited: AuditedTile
    verdicts: AuditVerdicts

    def chunks(self) -> Iterator[Measured]:
        for judged in self.verdicts.chunks(self.audited, self.tile):
            marks = np.where(judged.points.field(LABEL_ERROR) > DOUBTED_ABOVE, DOUBTED, 0)
            marks[judged.settled] = REVIEWED
            measured = replace(from_records(judged.points, self.units), codes=judged.codes)
            yield Marked(**vars(measured), marks=marks.astype(np.uint16))


@dataclass
class Inputs:
    tiles: list[LabelledTile] = field(default_factory=list)
    audits: list[Audit] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[Path]:
        return [labelled.tile.path for labelled in self.tiles]

    def files(self) -> Iterator[Path]:
        """All that an output must not replace."""
        yield from self.paths
        for audit in self.audits:
            yield from audit.folder.glob("*.sqlite")
            yield from (Path(tile.source) for tile in audit.tiles.values())

    def audited_scheme(self) -> Scheme | None:
        """With the height bands of the first audit's delivery."""
        if not self.audits:
            return None
        first, *others = self.audits
        for other in others:
            if other.settings.scheme != first.settings.scheme:
                raise InputError(
                    f"{first.folder} and {other.folder} were audited with different schemes; "
                    "give one --scheme that fits both, or train on one"
                )
        return replace(first.settings.scheme, classes=first.settings.classes)

    def check_unchanged(self) -> None:
        for audit in self.audits:
            for tile in audit.tiles.values():
                audit.check_unchanged(tile)


def open_inputs(sources: Paths, units: str | None) -> Inputs:
    given, inputs, reviewed = listed(sources), Inputs(), {}
    for folder in {Path(s).resolve(): s for s in given if is_audit(s)}.values():
        audit = open_audit(folder)
        verdicts = AuditVerdicts(audit)
        inputs.audits.append(audit)
        inputs.notes += verdicts.notes()
        for audited in audit.tiles.values():
            tile = open_tile(audit.folder / audited.name)
            resolved = resolve_units(tile, units or audit.settings.units)
            reviewed[tile.path.resolve()] = ReviewedTile(tile, resolved, audited, verdicts)
    for path in tile_paths(source for source in given if not is_audit(source)):
        if path.resolve() not in reviewed:
            tile = open_tile(path)
            inputs.tiles.append(LabelledTile(tile, resolve_units(tile, units)))
    inputs.tiles += reviewed.values()
    inputs.notes += [note for t in inputs.tiles for note in (*t.tile.notes, *t.units.notes)]
    return inputs
